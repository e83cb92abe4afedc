package tables

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
)

// metadataExpansion is about how many times its size a metadata file takes in memory.
const metadataExpansion = 8

// Table is one state of an Iceberg table. It is immutable, and safe for concurrent use.
type Table struct {
	Key string
	// MetadataKey is where the graph's store keeps this state's metadata file.
	MetadataKey string
	Metadata    table.Metadata
	// Type is nil if no schema declares the table.
	Type *graph.Type

	graph   *graph.Graph
	uuid    string
	schema  *iceberg.Schema
	props   iceberg.Properties
	mapping func() iceberg.NameMapping
	pinned  pinned

	mu       sync.Mutex
	contents *Contents
}

// Open reads the table that a commit's entry pins.
func Open(ctx context.Context, g *graph.Graph, entry graph.Entry) (_ *Table, err error) {
	defer func() {
		if err != nil {
			err = fault.Internal(err, "the metadata of table %q cannot be read", entry.Key)
		}
	}()
	defer guard(&err)
	metadata, err := cache.Load(g.Cache, cacheKey(g, "metadata", entry.Metadata), func() (table.Metadata, int, error) {
		data, err := ReadMetadata(ctx, g, entry.Metadata)
		if err != nil {
			return nil, 0, err
		}
		metadata, err := table.ParseMetadataBytes(data)
		return metadata, len(data) * metadataExpansion, damaged(err)
	})
	if err != nil {
		return nil, err
	}
	t := newTable(g, entry.Key, entry.Metadata, metadata)
	t.pinned = pinnedBy(entry, metadata)
	if entry.Declared != "" {
		t.Type, err = typeFormat.Decode([]byte(t.props[typeProperty]))
	}
	return t, err
}

func newTable(g *graph.Graph, key, metadataKey string, metadata table.Metadata) *Table {
	return &Table{
		Key: key, MetadataKey: metadataKey, Metadata: metadata,
		graph: g, uuid: metadata.TableUUID().String(), schema: metadata.CurrentSchema(), props: metadata.Properties(),
		mapping: sync.OnceValue(metadata.NameMapping),
	}
}

// Store stages metadata as the state of the table under key.
func Store(ctx context.Context, stage *Stage, key string, metadata table.Metadata) (*Table, error) {
	data, err := json.Marshal(metadata)
	if err != nil {
		return nil, fmt.Errorf("encode table metadata: %w", err)
	}
	t := newTable(stage.graph, key, newKey(metadata.TableUUID().String(), "metadata", ".metadata.json"), metadata)
	return t, stage.write(ctx, t.MetadataKey, data)
}

// UUID tells this table from another that had or will have its key.
func (t *Table) UUID() string { return t.uuid }

// Schema is the table's current schema.
func (t *Table) Schema() *iceberg.Schema { return t.schema }

// MetadataLocation is where other programs find this state.
func (t *Table) MetadataLocation() string { return t.graph.Store.Location(t.MetadataKey) }

// builder starts the table's next metadata. A declared table keeps no log of
// earlier states: the graph's commits are its history.
func (t *Table) builder() (*table.MetadataBuilder, error) {
	previous := t.MetadataLocation()
	if t.Type != nil {
		previous = ""
	}
	builder, err := table.MetadataBuilderFromBase(t.Metadata, previous)
	if err != nil {
		return nil, fmt.Errorf("start table metadata: %w", err)
	}
	return builder, nil
}

// successor stages what builder holds as the table's next state.
func (t *Table) successor(ctx context.Context, stage *Stage, builder *table.MetadataBuilder, contents *Contents) (*Table, error) {
	metadata, err := builder.Build()
	if err != nil {
		return nil, fmt.Errorf("build table metadata: %w", err)
	}
	next, err := Store(ctx, stage, t.Key, metadata)
	if err != nil {
		return nil, err
	}
	next.Type, next.contents, next.pinned = t.Type, contents, t.pinned
	return next, nil
}

// Update returns the catalog update that pins this state. files are the staged
// files that it reaches.
func (t *Table) Update(ctx context.Context, files []string) (graph.Update, error) {
	counts, err := t.counts(ctx)
	if err != nil {
		return graph.Update{}, err
	}
	entry := graph.Entry{Key: t.Key, UUID: t.uuid, Metadata: t.MetadataKey, Home: t.graph.Home, Counts: counts}
	if t.Type != nil {
		entry.Declared = t.Type.Digest()
	}
	return graph.Update{Entry: entry, Files: files}, nil
}

func (t *Table) counts(ctx context.Context) (graph.Counts, error) {
	contents, err := t.Contents(ctx)
	if err != nil {
		return graph.Counts{}, err
	}
	counts := graph.Counts{
		Fragments:   int64(len(contents.Fragments)),
		DeleteFiles: int64(len(contents.Deletes)),
		TargetBytes: t.TargetBytes(),
		Rules:       graph.CountingRules,
		Irregular:   t.Rewritable(contents) != nil || contents.ManifestWork() != "",
	}
	smallest := map[Partition]int64{}
	for _, fragment := range contents.Fragments {
		counts.Rows += fragment.Rows
		counts.Bytes += fragment.Bytes
		if t.Lacks(KeyIndex, fragment) {
			counts.UnindexedRows += fragment.Rows
		}
		if t.Lacks(Adjacency, fragment) {
			counts.UnlinkedRows += fragment.Rows
		}
		counts.Irregular = counts.Irregular || fragment.Rows == 0 || fragment.Displaced || t.Unexamined(fragment)

		least, seen := smallest[fragment.Partition]
		if pair := max(least, fragment.Bytes, 1); seen && (counts.PairBytes == 0 || pair < counts.PairBytes) {
			counts.PairBytes = pair
		}
		if !seen || fragment.Bytes < least {
			smallest[fragment.Partition] = fragment.Bytes
		}
	}
	for _, deletes := range contents.Deletes {
		counts.Bytes += deletes.Bytes
		if deletes.Positional() {
			counts.DeletedRows += deletes.Rows
		}
	}
	counts.Rows = max(counts.Rows-counts.DeletedRows, 0)
	return counts, nil
}

// TargetBytes is the table's own target file size, or 0 if it sets none.
func (t *Table) TargetBytes() int64 {
	return int64(max(t.props.GetInt(table.WriteTargetFileSizeBytesKey, 0), 0))
}

// relocated returns where a location inside the graph is now, and whether that is elsewhere.
func (t *Table) relocated(location string) (here string, moved bool) {
	key, inside := KeyOf(t.graph, location)
	here = t.graph.Store.Location(key)
	return here, inside && respell(location) != here
}

// Rewritable says why the table cannot be rewritten correctly, if it cannot.
func (t *Table) Rewritable(contents *Contents) error {
	if version := t.Metadata.Version(); version != 2 {
		return fault.Invalid("the table has Iceberg format version %d, and only version 2 can be rewritten", version)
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
		case seen[file.Path]:
			return fault.Invalid("the table lists the file %.100q twice, and deletes may apply to only one of its entries", path.Base(file.Path))
		case file.Rows < 0:
			return fault.Invalid("the manifest entry of the file %.100q does not say how many rows it holds", path.Base(file.Path))
		case !file.isParquet():
			return fault.Invalid("the table holds %.16q files, and only Parquet can be rewritten", file.Data.FileFormat())
		case len(file.Data.KeyMetadata()) > 0:
			return fault.Invalid("the table holds encrypted files")
		}
		seen[file.Path] = true
	}
	return nil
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
		for id, steps := parents[ref.SnapshotID], 0; id != nil && steps < len(parents); id, steps = parents[*id], steps+1 {
			if *id == head.SnapshotID {
				return name, true
			}
		}
	}
	return "", false
}
