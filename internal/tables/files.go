// Package tables reads and changes Iceberg v2 tables of Parquet files
// ("fragments"). A change writes new files and returns the table as it would
// then be; nothing takes effect until a graph commit pins the result.
package tables

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"strings"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// readers is how many small files are fetched at once.
const readers = 32

// KeyOf returns the key in g's store of a location that Iceberg metadata names.
// It goes by the graph's lifetime, which is unique, and not by the root's own
// path, so a root that was moved still finds its files.
func KeyOf(g *graph.Graph, location string) (key string, inside bool) {
	_, key, inside = strings.Cut(location, "/"+graph.Prefix(g.Lifetime))
	return key, inside && fs.ValidPath(key)
}

// own is the prefix of the keys of the only objects of the graph that the table may name.
func (t *Table) own() string { return Directory(t.uuid) + "/" }

// resolve finds the store that holds a location, if the table may read it.
func (t *Table) resolve(location string) (storage.Store, string, error) {
	// No client writes a declared table, so its paths need no look at the disk.
	if key, inside := KeyOf(t.graph, location); inside && t.Type != nil && strings.HasPrefix(key, t.own()) {
		return t.graph.Store, key, nil
	}
	store, key, err := locate(t.graph, t.own(), location)
	return store, key, refuse("a file that the table names", location, err)
}

func (t *Table) readFile(ctx context.Context, location string) ([]byte, error) {
	store, key, err := t.resolve(location)
	if err != nil {
		return nil, err
	}
	return store.Read(ctx, key)
}

func (t *Table) openFile(ctx context.Context, location string) (storage.Reader, error) {
	store, key, err := t.resolve(location)
	if err != nil {
		return nil, err
	}
	return store.Open(ctx, key)
}

// inMemory is a file that was fetched whole.
type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

// guard turns a decoder's panic on a damaged file into an error.
func guard(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", storage.ErrDamaged, cause)
	}
}
