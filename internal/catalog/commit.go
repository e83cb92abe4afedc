package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const (
	maxChanges   = 1000
	maxUpdates   = 10_000
	tableWorkers = 8
)

// Change is what a client requires of one table, and the updates to make if all of it holds.
type Change struct {
	Identifier   Identifier    `json:"identifier"`
	Requirements []requirement `json:"requirements"`
	Updates      []update      `json:"updates"`
}

// needs says what each update that can fail must satisfy.
var needs = map[string]string{
	table.UpdateAddSchema:            "its types and defaults must suit the table's format version",
	table.UpdateAddSnapshot:          "its id must be new, and its time no more than a minute before the table's last change",
	table.UpdateAddSortOrder:         "its fields must suit the current schema",
	table.UpdateAddSpec:              "its fields must suit the current schema",
	table.UpdateRemoveProperties:     "it must name no reserved property",
	table.UpdateRemoveSchemas:        "it must leave the current schema",
	table.UpdateRemoveSnapshotRef:    "the branch or tag must exist",
	table.UpdateRemoveSnapshots:      "it must leave the current snapshot",
	table.UpdateRemoveSpec:           "it must leave the default spec",
	table.UpdateSetCurrentSchema:     "the schema must exist",
	table.UpdateSetDefaultSortOrder:  "the sort order must exist",
	table.UpdateSetDefaultSpec:       "the spec must exist",
	table.UpdateSetProperties:        "it must name no reserved property",
	table.UpdateSetSnapshotRef:       "the snapshot must exist, and the retention must suit a branch or tag",
	table.UpdateUpgradeFormatVersion: "the version may only rise, to 3 at most",
}

// changed is a table after a change. update is nil if the change left it as it was.
type changed struct {
	table  *native.Table
	update *graph.Update
}

// Commit makes one change, and returns the table after it.
func (c Catalog) Commit(ctx context.Context, change Change) (Loaded, error) {
	results, err := c.transact(ctx, []Change{change})
	if err != nil {
		return Loaded{}, err
	}
	return describe(results[0].table.MetadataLocation, results[0].table.Metadata)
}

// Transact makes all the changes in one graph commit, or none.
func (c Catalog) Transact(ctx context.Context, changes []Change) error {
	_, err := c.transact(ctx, changes)
	return err
}

func (c Catalog) transact(ctx context.Context, changes []Change) (results []changed, err error) {
	if err := checkChanges(changes); err != nil {
		return nil, err
	}
	err = c.commit(ctx, func(ctx context.Context, head *graph.Commit) (updates []graph.Update, err error) {
		results, err = pipeline.Map(ctx, changes, tableWorkers, func(ctx context.Context, change Change) (changed, error) {
			return c.stage(ctx, head, change)
		})
		holders := map[string]string{}
		for _, result := range results {
			if holder, shared := holders[result.table.UUID()]; shared {
				return nil, sharedUUID(holder, result.table.Key)
			}
			holders[result.table.UUID()] = result.table.Key
			if result.update != nil {
				updates = append(updates, *result.update)
			}
		}
		return updates, err
	})
	if errors.Is(err, graph.ErrCondemned) || errors.Is(err, native.ErrMissing) {
		err = fault.Because(CommitFailed.Mark(fault.Conflict("a file that the commit names was never written, or a cleanup took it; "+
			"write it again, and raise GRAPHKEEP_CLEANUP_GRACE_SECONDS if writes take longer than that")), err)
	}
	return results, err
}

func checkChanges(changes []Change) error {
	if len(changes) == 0 || len(changes) > maxChanges {
		return fault.Invalid("a transaction changes 1 to %d tables", maxChanges)
	}
	seen := map[string]bool{}
	for _, change := range changes {
		if err := change.Identifier.checkWritable(); err != nil {
			return err
		}
		key := change.Identifier.Key()
		if seen[key] {
			return fault.Invalid("the transaction changes table %q twice", key)
		}
		seen[key] = true
		if len(change.Requirements)+len(change.Updates) > maxUpdates {
			return fault.Invalid("a change has at most %d requirements and updates", maxUpdates)
		}
	}
	return nil
}

// stage writes the metadata that a change makes of its table at head.
func (c Catalog) stage(ctx context.Context, head *graph.Commit, change Change) (changed, error) {
	id := change.Identifier
	base, err := c.base(ctx, head, change)
	if err != nil {
		return changed{}, err
	}
	if err := checkSnapshots(base, change); err != nil {
		return changed{}, err
	}
	metadata, err := c.apply(base, change)
	switch {
	case err != nil:
		return changed{}, err
	case metadata == nil:
		return changed{table: base}, base.ArchiveOldMetadata(ctx, base.Metadata)
	}
	if base == nil {
		if err := c.checkUnclaimed(ctx, head, id, metadata.TableUUID().String()); err != nil {
			return changed{}, err
		}
	}
	admitted, err := c.admit(ctx, id, base, metadata)
	if err != nil {
		return changed{}, err
	}
	// This comes before the commit, since a client may delete old metadata files as soon as it is answered.
	if base != nil {
		if err := base.ArchiveOldMetadata(ctx, metadata); err != nil {
			return changed{}, err
		}
	}
	next, update, err := admitted.Stage(ctx)
	return changed{next, &update}, err
}

// base returns the table that a change starts from, which is nil if the change
// creates it, once the change's requirements hold.
func (c Catalog) base(ctx context.Context, head *graph.Commit, change Change) (base *native.Table, err error) {
	id := change.Identifier
	entry, found, err := c.Graph.Lookup(ctx, head, id.Key())
	var metadata table.Metadata
	switch {
	case err != nil:
	case found:
		if base, err = native.Open(ctx, c.Graph, entry); err == nil {
			metadata = base.Metadata
		}
	case slices.ContainsFunc(change.Requirements, func(r requirement) bool { return r.GetType() == table.AssertCreate().GetType() }):
		_, err = c.namespace(ctx, head, id.Namespace)
	default:
		err = noSuchTable(id)
	}
	if err != nil {
		return nil, err
	}
	for _, r := range change.Requirements {
		if r.Validate(metadata) != nil {
			return nil, unmet(id, r)
		}
	}
	return base, nil
}

// apply returns the metadata after a change's updates, and nil if they change nothing.
func (c Catalog) apply(base *native.Table, change Change) (metadata table.Metadata, err error) {
	key := change.Identifier.Key()
	var builder *table.MetadataBuilder
	if base == nil {
		builder, err = blank(change)
	} else {
		builder, err = table.MetadataBuilderFromBase(base.Metadata, base.MetadataLocation)
	}
	if err != nil {
		return nil, err
	}
	for i, u := range change.Updates {
		err := attempt(func() error {
			parsed, err := u.parse()
			if err != nil {
				return err
			}
			return parsed.Apply(builder)
		}, "update %d of table %q, %s, is refused: %s", i+1, key, u.Action, cmp.Or(needs[u.Action], "it must suit the table"))
		if err != nil {
			return nil, err
		}
	}
	if !builder.HasChanges() {
		return nil, nil
	}
	err = attempt(func() (err error) {
		metadata, err = c.build(base, builder)
		return err
	}, "the updates leave table %q without a schema, partition spec, sort order and snapshots that fit each other", key)
	return metadata, err
}

// build finishes the metadata of a change, with what a client may leave to the catalog.
func (c Catalog) build(base *native.Table, builder *table.MetadataBuilder) (table.Metadata, error) {
	metadata, err := builder.Build()
	if err != nil {
		return nil, err
	}
	metadata, err = keepSequence(base, metadata)
	if err != nil || base != nil || metadata.Location() != "" {
		return metadata, err
	}
	placing := table.NewSetLocationUpdate(c.ownDirectory(metadata.TableUUID()))
	return table.UpdateTableMetadata(metadata, []table.Update{placing}, "")
}

// blank starts the metadata of a table that a change creates, in the first format version that it names.
func blank(change Change) (*table.MetadataBuilder, error) {
	version := table.DefaultFormatVersion
	if i := slices.IndexFunc(change.Updates, func(u update) bool { return u.Action == table.UpdateUpgradeFormatVersion }); i >= 0 {
		version = change.Updates[i].FormatVersion
	}
	builder, err := table.NewMetadataBuilder(version)
	if err != nil {
		return nil, fault.Invalid("format version %d is not 1, 2 or 3", version)
	}
	return builder, builder.SetUUID(uuid.New())
}
