package tables

import (
	"cmp"
	"fmt"
	"path"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

// State is what a warehouse knows of one state of a table.
type State struct {
	Key      string
	Metadata table.Metadata
	// MetadataLocation is where other programs find this state. It is empty until the warehouse has stored it.
	MetadataLocation string
	Files            Files
	// Cache keeps parsed files under keys that start with Scope, so that no table is served what only another may read.
	Cache *cache.Cache
	Scope string
	// Private says that only Graphkeep writes the table, and that its warehouse keeps its history.
	// Its metadata then holds one snapshot, and no log.
	Private bool
	// Indexes names the kinds of index that each of its data files should have.
	Indexes []string
	Counted Counted
}

// Table is one state of an Iceberg table. It is immutable, and safe for concurrent use.
type Table struct {
	State

	uuid    string
	schema  *iceberg.Schema
	props   iceberg.Properties
	mapping func() iceberg.NameMapping

	mu       sync.Mutex
	contents *Contents
}

// New reads nothing.
func New(state State) *Table {
	metadata, schema := state.Metadata, state.Metadata.CurrentSchema()
	if manifestfile.Version(metadata.Version()).HasUnknowns() {
		schema = iceberg.NewSchemaWithIdentifiers(schema.ID, schema.IdentifierFieldIDs, withoutUnknowns(schema.Fields())...)
	}
	return &Table{
		State: state, uuid: metadata.TableUUID().String(), schema: schema,
		props: metadata.Properties(), mapping: sync.OnceValue(metadata.NameMapping),
	}
}

// ParseMetadata decodes a metadata file.
func ParseMetadata(data []byte) (_ table.Metadata, err error) {
	defer guard(&err)
	metadata, err := table.ParseMetadataBytes(data)
	return metadata, damaged(err)
}

// UUID tells this table from another that had or will have its key.
func (t *Table) UUID() string { return t.uuid }

// Version is the table's format version.
func (t *Table) Version() manifestfile.Version { return manifestfile.Version(t.Metadata.Version()) }

// Schema is the table's current schema, less the columns that are never stored.
func (t *Table) Schema() *iceberg.Schema { return t.schema }

// Properties are the table's, which the caller must not modify.
func (t *Table) Properties() iceberg.Properties { return t.props }

// Builder starts the table's next metadata.
func (t *Table) Builder() (*table.MetadataBuilder, error) {
	previous := t.MetadataLocation
	if t.Private {
		previous = ""
	}
	builder, err := table.MetadataBuilderFromBase(t.Metadata, previous)
	if err != nil {
		return nil, fmt.Errorf("start table metadata: %w", err)
	}
	return builder, nil
}

// successor returns the state that builder holds. contents is nil if they are yet to be read.
func (t *Table) successor(builder *table.MetadataBuilder, contents *Contents) (*Table, error) {
	metadata, err := builder.Build()
	if err != nil {
		return nil, fmt.Errorf("build table metadata: %w", err)
	}
	state := t.State
	state.Metadata, state.MetadataLocation = metadata, ""
	next := New(state)
	next.contents = contents
	return next, nil
}

// Conflict says why staged work no longer fits its table. It is nobody's fault, and a later run tries again.
type Conflict string

func (c Conflict) Error() string { return string(c) }

// TargetBytes is the table's own target file size, or 0 if it sets none.
func (t *Table) TargetBytes() int64 {
	return int64(max(t.props.GetInt(table.WriteTargetFileSizeBytesKey, 0), 0))
}

// Rewritable says why the table cannot be rewritten correctly, if it cannot.
func (t *Table) Rewritable(contents *Contents) error {
	if !t.Version().Known() {
		return fault.Invalid("the table has Iceberg format version %d, which this release does not know", t.Version())
	}
	if err := cmp.Or(t.checkTypes(), t.checkDefaults()); err != nil {
		return err
	}
	encrypted := t.props["encryption.key-id"] != ""
	for range t.Metadata.EncryptionKeys() {
		encrypted = true
	}
	if encrypted {
		return fault.Invalid("the table is encrypted")
	}
	seen := map[string]bool{}
	for _, file := range contents.Files() {
		switch {
		case seen[file.ID()]:
			return fault.Invalid("the table lists the file %.100q twice, "+
				"and deletes may apply to only one of its entries", path.Base(file.Path))
		case file.Rows < 0:
			return fault.Invalid("the manifest entry of the file %.100q does not say how many rows it holds",
				path.Base(file.Path))
		case !file.readable() && (!file.Vector() || !t.Version().HasVectors()):
			return fault.Invalid("the table holds %.16q files, and only Parquet and Avro can be rewritten",
				file.Data.FileFormat())
		case len(file.Data.KeyMetadata()) > 0:
			return fault.Invalid("the table holds encrypted files")
		}
		seen[file.ID()] = true
	}
	return contents.checkVectors()
}

// BranchAhead returns the name of a branch that main could be fast-forwarded to, if there is one.
// Any commit to main would prevent that.
func (t *Table) BranchAhead() (name string, found bool) {
	head := t.Metadata.CurrentSnapshot()
	parents := map[int64]*int64{}
	for _, snapshot := range t.Metadata.Snapshots() {
		parents[snapshot.SnapshotID] = snapshot.ParentSnapshotID
	}
	for name, ref := range t.Metadata.Refs() {
		if head == nil || ref.SnapshotRefType != table.BranchRef || name == table.MainBranch {
			continue
		}
		// A client's parents may form a loop.
		id := parents[ref.SnapshotID]
		for steps := 0; id != nil && steps < len(parents); id, steps = parents[*id], steps+1 {
			if *id == head.SnapshotID {
				return name, true
			}
		}
	}
	return "", false
}
