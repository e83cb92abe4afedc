package catalog

import (
	"context"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// Creation describes a new table.
type Creation struct {
	Name       string                        `json:"name"`
	Location   string                        `json:"location"`
	Schema     *iceberg.Schema               `json:"schema"`
	Spec       *iceberg.UnboundPartitionSpec `json:"partition-spec"`
	Order      *table.UnboundSortOrder       `json:"write-order"`
	Properties iceberg.Properties            `json:"properties"`
	// Stage asks only for the metadata. A later change that asserts creation makes the table.
	Stage bool `json:"stage-create"`
}

// Create makes an empty table in a namespace.
func (c Catalog) Create(ctx context.Context, n Namespace, request Creation) (Loaded, error) {
	id := Identifier{n, request.Name}
	if err := id.checkWritable(); err != nil {
		return Loaded{}, err
	}
	if request.Schema == nil {
		return Loaded{}, fault.Invalid("a new table needs a schema")
	}
	spec, order, tableUUID := iceberg.UnpartitionedSpec, table.UnsortedSortOrder, uuid.New()
	if request.Spec != nil {
		spec = &request.Spec.PartitionSpec
	}
	if request.Order != nil {
		order = request.Order.SortOrder
	}
	location, err := c.place(ctx, tableUUID, request.Location)
	if err != nil {
		return Loaded{}, err
	}
	properties := newProperties(request.Properties)
	var metadata table.Metadata
	err = attempt(func() (err error) {
		metadata, err = table.NewMetadataWithUUID(request.Schema, spec, order, location, properties, tableUUID)
		return err
	}, "the schema, partition spec, sort order and properties do not make a valid table of format version 1, 2 or 3")
	if err != nil {
		return Loaded{}, err
	}
	admitted, err := c.admit(ctx, id, nil, metadata)
	if err != nil {
		return Loaded{}, err
	}
	free := func(head *graph.Commit) error { return c.checkFree(ctx, head, id) }
	if !request.Stage {
		return c.add(ctx, admitted, free)
	}
	if err := c.view(ctx, free); err != nil {
		return Loaded{}, err
	}
	return describe("", metadata)
}

// add commits a table that depends on nothing at the head but what check examines.
func (c Catalog) add(ctx context.Context, admitted *native.Admitted, check func(head *graph.Commit) error) (Loaded, error) {
	var added *native.Table
	err := c.commit(ctx, func(ctx context.Context, head *graph.Commit) (_ []graph.Update, err error) {
		var update graph.Update
		if err = check(head); err == nil {
			added, update, err = admitted.Stage(ctx)
		}
		return []graph.Update{update}, err
	})
	if err != nil {
		return Loaded{}, err
	}
	return describe(added.MetadataLocation, added.Metadata)
}

// holder returns the key of the table that has a UUID, and with it a directory, or "" if none has.
// A table keeps its metadata there, so only a directory that holds some costs a look through the catalog.
func (c Catalog) holder(ctx context.Context, head *graph.Commit, tableUUID string) (string, error) {
	if used, err := native.HasMetadata(ctx, c.Graph, tableUUID); err != nil || !used {
		return "", err
	}
	entries, err := c.Graph.Entries(ctx, head)
	for _, entry := range entries {
		if entry.UUID == tableUUID {
			return entry.Key, nil
		}
	}
	return "", err
}

// checkUnclaimed refuses a UUID that a client chose if another table has it.
func (c Catalog) checkUnclaimed(ctx context.Context, head *graph.Commit, id Identifier, tableUUID string) error {
	holder, err := c.holder(ctx, head, tableUUID)
	if holder != "" && holder != id.Key() {
		return sharedUUID(holder, id.Key())
	}
	return err
}

func sharedDirectory(holder string) error {
	return fault.Invalid("the table's location is the directory of table %q, and two tables may not share one; "+
		"leave the location out", holder)
}

func sharedUUID(holder, claimant string) error {
	return fault.Invalid("table %q has the UUID that %q would have, and two tables may not share one", holder, claimant)
}

// admit checks all that a client can put in a table's metadata.
func (c Catalog) admit(ctx context.Context, id Identifier, base *native.Table, metadata table.Metadata) (*native.Admitted, error) {
	if base != nil && metadata.TableUUID().String() != base.UUID() {
		return nil, fault.Invalid("the UUID of table %q cannot change", id.Key())
	}
	if err := c.checkPlaced(id, metadata); err != nil {
		return nil, err
	}
	return native.Admit(ctx, c.Graph, id.Key(), base, metadata)
}
