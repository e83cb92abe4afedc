// Package graph keeps one graph's history: immutable commits, each pinning the
// Iceberg metadata of every table, and the ref "main", the one swapped object
// that names the head and carries the writers' gate and cleanup's epoch.
package graph

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// RefKey is where a graph keeps its ref.
const RefKey = "refs/main.json"

var refFormat = storage.Format[Ref]{Name: "ref", Version: 1}

// ErrDeleted is the cause of every error that comes from a graph with no ref.
var ErrDeleted = errors.New("the graph has no ref")

// Graph is one lifetime of a named graph.
type Graph struct {
	Name     string
	Lifetime string
	// Store holds this graph's objects and nothing else.
	Store storage.Store
	// Outside holds the places beyond the root where the operator lets tables have files.
	// Only the cleanup of a table that allows it changes anything there.
	Outside []storage.Store
	// Home is a digest of where that is.
	Home string
	// Cache is shared between graphs, so each key holds a lifetime.
	Cache *cache.Cache

	// turn lines up this process's writers, which would otherwise only spoil each other's swaps.
	turn chan struct{}
}

// Prefix is the part of a root that belongs to one lifetime of a graph.
func Prefix(lifetime string) string { return "graphs/" + lifetime + "/" }

// Open returns a handle on a graph without reading it.
func Open(root storage.Store, objects *cache.Cache, name, lifetime string) *Graph {
	return &Graph{
		Name:     name,
		Lifetime: lifetime,
		Store:    storage.Sub(root, Prefix(lifetime)),
		Home:     fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(root.Location(Prefix(lifetime))))),
		Cache:    objects,
		turn:     make(chan struct{}, 1),
	}
}

// uncachedBytes is the budget of the cache that Uncached starts.
const uncachedBytes = 64 << 20

// Uncached returns a handle that remembers nothing that was read or written before.
// It is for work that must notice an object which storage has since lost or damaged.
func (g *Graph) Uncached() *Graph {
	fresh := *g
	fresh.Cache = cache.New(uncachedBytes)
	return &fresh
}

// Ref is the state of main at one moment.
type Ref struct {
	Counter uint64 `json:"counter"`
	Head    string `json:"head"`
	// Floor is the depth of the oldest retained commit.
	Floor uint64 `json:"floor"`
	// Epoch counts the cleanups that condemned files.
	Epoch uint64 `json:"epoch"`
	// Condemned names the lists whose files are not all deleted yet.
	Condemned []string `json:"condemned,omitempty"`
	Gate      *Gate    `json:"gate,omitzero"`

	version storage.Version
}

// Ref reads main.
func (g *Graph) Ref(ctx context.Context) (Ref, error) {
	data, version, err := g.Store.Get(ctx, RefKey)
	if errors.Is(err, fs.ErrNotExist) {
		return Ref{}, fault.Because(fault.NotFound("graph %q was deleted", g.Name), ErrDeleted)
	}
	if err != nil {
		return Ref{}, fault.Internal(err, "main cannot be read")
	}
	ref, err := refFormat.Decode(data)
	if err != nil {
		return Ref{}, fault.Internal(err, "main cannot be read")
	}
	ref.version = version
	return *ref, nil
}

// swap writes next if main is still at the version that next was read at. Its
// errors are those of storage.Replace.
func (g *Graph) swap(ctx context.Context, next Ref) (Ref, error) {
	next.Counter++
	data, err := refFormat.Encode(&next)
	if err != nil {
		return Ref{}, err
	}
	if next.version, err = storage.Replace(ctx, g.Store, RefKey, data, next.version); err != nil {
		return Ref{}, fmt.Errorf("swap main: %w", err)
	}
	return next, nil
}

// Create makes the graph's first commit, unless it has one.
func (g *Graph) Create(ctx context.Context, about About, updates []Update) error {
	commit, err := (&Txn{graph: g}).Prepare(ctx, Ref{}, nil, about, updates)
	if err != nil {
		return err
	}
	if _, err = g.swap(ctx, Ref{Head: commit.ID}); errors.Is(err, storage.ErrRefused) {
		return nil
	}
	return err
}

// Destroy deletes the graph: the ref first, so that nothing can commit any more.
func (g *Graph) Destroy(ctx context.Context) error {
	if err := g.Store.DeleteSwapped(ctx, RefKey); err != nil {
		return fmt.Errorf("delete main: %w", err)
	}
	return storage.DeleteAll(ctx, g.Store, "", RefKey)
}

// NewID returns a name that is never used again, in this process or another.
func NewID() string { return storage.NewID() }

// ReadObject reads an immutable JSON object of the graph through the cache.
func ReadObject[T any](ctx context.Context, g *Graph, format storage.Format[T], key string) (*T, error) {
	return cache.Load(g.Cache, g.Store.Location(key), func() (*T, int, error) {
		data, err := g.Store.Read(ctx, key)
		if err != nil {
			return nil, 0, fmt.Errorf("read %s: %w", format.Name, err)
		}
		value, err := format.Decode(data)
		return value, 2 * len(data), err
	})
}

// WriteObject creates an immutable JSON object of the graph. It is not durable until synced.
func WriteObject[T any](ctx context.Context, g *Graph, format storage.Format[T], key string, value *T) error {
	data, err := format.Encode(value)
	if err != nil {
		return err
	}
	if err := storage.Write(ctx, g.Store, key, data); err != nil {
		return fmt.Errorf("write %s: %w", format.Name, err)
	}
	g.Cache.Put(g.Store.Location(key), value, 2*len(data))
	return nil
}
