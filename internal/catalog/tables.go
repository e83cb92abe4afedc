package catalog

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// Loaded is one state of a table, as a client is told it.
type Loaded struct {
	// MetadataLocation is empty for a table whose creation is only staged.
	MetadataLocation string          `json:"metadata-location,omitempty"`
	Metadata         json.RawMessage `json:"metadata"`
}

func describe(location string, metadata table.Metadata) (Loaded, error) {
	encoded, err := json.Marshal(metadata)
	if err != nil {
		return Loaded{}, fmt.Errorf("encode table metadata: %w", err)
	}
	return Loaded{location, encoded}, nil
}

// table finds a table that must exist.
func (c Catalog) table(ctx context.Context, head *graph.Commit, id Identifier) (graph.Entry, error) {
	if err := id.check(); err != nil {
		return graph.Entry{}, err
	}
	entry, found, err := c.Graph.Lookup(ctx, head, id.Key())
	if err == nil && !found {
		err = noSuchTable(id)
	}
	return entry, err
}

// checkFree refuses a name that is taken, or whose namespace is missing.
func (c Catalog) checkFree(ctx context.Context, head *graph.Commit, id Identifier) error {
	if _, err := c.namespace(ctx, head, id.Namespace); err != nil {
		return err
	}
	_, found, err := c.Graph.Lookup(ctx, head, id.Key())
	if found {
		return tableExists(id)
	}
	return err
}

// Tables lists a namespace's tables, and returns the next page's token if there is one.
func (c Catalog) Tables(ctx context.Context, n Namespace, page Page) (ids []Identifier, next string, err error) {
	after, err := page.after()
	if err != nil {
		return nil, "", err
	}
	var names []string
	err = c.view(ctx, func(head *graph.Commit) (err error) {
		if _, err = c.namespace(ctx, head, n); err == nil {
			names, next, err = page.take(c.Graph.TablesFrom(ctx, head, n.prefix(), after))
		}
		return err
	})
	ids = make([]Identifier, len(names))
	for i, name := range names {
		ids[i] = Identifier{n, name}
	}
	return ids, next, err
}

// Exists returns nil if the table does.
func (c Catalog) Exists(ctx context.Context, id Identifier) error {
	return c.view(ctx, func(head *graph.Commit) error {
		_, err := c.table(ctx, head, id)
		return err
	})
}

// Load returns a table's state at the head.
func (c Catalog) Load(ctx context.Context, id Identifier) (loaded Loaded, err error) {
	err = c.view(ctx, func(head *graph.Commit) error {
		entry, err := c.table(ctx, head, id)
		if err != nil {
			return err
		}
		loaded.MetadataLocation = c.Graph.Store.Location(entry.Metadata)
		loaded.Metadata, err = native.ReadMetadata(ctx, c.Graph, entry.Metadata)
		if err != nil {
			return fault.Internal(err, "the metadata of table %q cannot be read", entry.Key)
		}
		return nil
	})
	return loaded, err
}

// Drop removes a table. Its files in the graph go with the cleanup that drops its last commit.
func (c Catalog) Drop(ctx context.Context, id Identifier) error {
	if err := id.checkWritable(); err != nil {
		return err
	}
	return c.commit(ctx, func(ctx context.Context, head *graph.Commit) ([]graph.Update, error) {
		entry, err := c.table(ctx, head, id)
		return []graph.Update{{Entry: entry, Drop: true}}, err
	})
}

// Rename gives a table another name or namespace. No file moves.
func (c Catalog) Rename(ctx context.Context, from, to Identifier) error {
	for _, id := range []Identifier{from, to} {
		if err := id.checkWritable(); err != nil {
			return err
		}
	}
	return c.commit(ctx, func(ctx context.Context, head *graph.Commit) ([]graph.Update, error) {
		entry, err := c.table(ctx, head, from)
		if err != nil {
			return nil, err
		}
		renamed := entry
		renamed.Key = to.Key()
		return []graph.Update{{Entry: entry, Drop: true}, {Entry: renamed}}, c.checkFree(ctx, head, to)
	})
}
