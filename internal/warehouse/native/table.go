package native

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// metadataExpansion is about how many times its size a metadata file takes in memory.
const metadataExpansion = 8

// Table is one state of a table of a graph. It is immutable, and safe for concurrent use.
type Table struct {
	*tables.Table
	// MetadataKey is where the graph's store keeps this state's metadata file.
	MetadataKey string
	// Type is nil if no schema declares the table.
	Type *graph.Type

	graph *graph.Graph
	// pinned is the counts of the entry that the table was opened from, if it was.
	pinned graph.Counts
}

// Open reads the table that a commit's entry pins.
func Open(ctx context.Context, g *graph.Graph, entry graph.Entry) (*Table, error) {
	metadata, err := cache.Load(g.Cache, cacheKey(g, "metadata", entry.Metadata), func() (table.Metadata, int, error) {
		data, err := ReadMetadata(ctx, g, entry.Metadata)
		if err != nil {
			return nil, 0, err
		}
		metadata, err := tables.ParseMetadata(data)
		return metadata, len(data) * metadataExpansion, err
	})
	if err != nil {
		return nil, unreadableMetadata(entry, err)
	}
	return pinnedBy(g, entry, metadata)
}

func unreadableMetadata(entry graph.Entry, err error) error {
	return fault.Internal(err, "the metadata of table %q cannot be read", entry.Key)
}

// pinnedBy returns the table of an entry, whose metadata has been read.
func pinnedBy(g *graph.Graph, entry graph.Entry, metadata table.Metadata) (_ *Table, err error) {
	var declared *graph.Type
	if entry.Declared != "" {
		declared, err = typeFormat.Decode([]byte(metadata.Properties()[typeProperty]))
	}
	if err != nil {
		return nil, unreadableMetadata(entry, err)
	}
	state := stateOf(g, entry.Key, metadata, declared)
	state.MetadataLocation = g.Store.Location(entry.Metadata)
	if current := metadata.CurrentSnapshot(); current != nil {
		state.Counted = tables.Counted{
			List: current.ManifestList, DataFiles: entry.Fragments, DeleteFiles: entry.DeleteFiles, Bytes: entry.Bytes,
		}
	}
	return &Table{tables.New(state), entry.Metadata, declared, g, entry.Counts}, nil
}

func stateOf(g *graph.Graph, key string, metadata table.Metadata, declared *graph.Type) tables.State {
	state := tables.State{
		Key: key, Metadata: metadata, Files: newFiles(g, metadata, declared != nil),
		Cache: g.Cache, Scope: g.Lifetime, Private: declared != nil,
	}
	if declared != nil && declared.Indexed {
		state.Indexes = append(state.Indexes, string(index.Keys))
	}
	if declared != nil && declared.IsEdge() {
		state.Indexes = append(state.Indexes, string(index.Adjacency))
	}
	return state
}

// cacheKey holds the graph's lifetime, so that no graph is served what only another may read.
func cacheKey(g *graph.Graph, form, key string) string { return g.Lifetime + " " + form + " " + key }

// own is the prefix of the keys of the only objects of the graph that the table may name.
func (t *Table) own() string { return Directory(t.UUID()) + "/" }

// Store stages metadata as the state of a catalog table.
func Store(ctx context.Context, g *graph.Graph, stage *tables.Stage, key string, metadata table.Metadata) (*Table, error) {
	return store(ctx, g, stage, tables.New(stateOf(g, key, metadata, nil)), nil)
}

// store stages the metadata file of a table that has none yet.
func store(ctx context.Context, g *graph.Graph, stage *tables.Stage, t *tables.Table, declared *graph.Type) (*Table, error) {
	data, err := json.Marshal(t.Metadata)
	if err != nil {
		return nil, fmt.Errorf("encode table metadata: %w", err)
	}
	// The catalog looks for metadata files here, wherever the table keeps its manifests.
	key := Directory(t.UUID()) + "/metadata/" + storage.NewID() + metadataSuffix
	t.MetadataLocation = g.Store.Location(key)
	return &Table{Table: t, MetadataKey: key, Type: declared, graph: g}, stage.Write(ctx, t.Files, key, data)
}

// Succeed stages next, which a change made of t, as the table's next state.
func (t *Table) Succeed(ctx context.Context, stage *tables.Stage, next *tables.Table) (*Table, error) {
	return store(ctx, t.graph, stage, next, t.Type)
}

// Apply stages the table's next state, without the indexes of the files that the change removes.
func (t *Table) Apply(ctx context.Context, stage *tables.Stage, change tables.Change) (*Table, error) {
	index.Record(t.Table, &change, nil)
	next, err := t.Table.Apply(ctx, stage, change)
	if err != nil {
		return nil, err
	}
	return t.Succeed(ctx, stage, next)
}

// Expire stages the table without some snapshots, and without some branches and tags.
func (t *Table) Expire(ctx context.Context, stage *tables.Stage, ids []int64, refs ...string) (*Table, error) {
	next, err := t.Table.Expire(ids, refs...)
	if err != nil {
		return nil, err
	}
	return t.Succeed(ctx, stage, next)
}

// Update returns the update of the graph that pins this state. files are the staged files that it reaches.
func (t *Table) Update(ctx context.Context, files []string) (graph.Update, error) {
	counts, err := t.counts(ctx)
	if err != nil {
		return graph.Update{}, err
	}
	return t.update(counts, files), nil
}

func (t *Table) update(counts graph.Counts, files []string) graph.Update {
	entry := graph.Entry{Key: t.Key, UUID: t.UUID(), Metadata: t.MetadataKey, Home: t.graph.Home, Counts: counts}
	if t.Type != nil {
		entry.Declared = t.Type.Digest()
	}
	return graph.Update{Entry: entry, Files: files}
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", storage.ErrDamaged, err)
}
