// Package native makes a graph a warehouse. It holds the rules on where a graph's tables may have
// files, and the one way in which a run's work reaches main.
package native

import (
	"context"
	"math"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

type graphWarehouse struct{ graph *graph.Graph }

// Warehouse returns a graph as a warehouse, in which a publication is one commit.
func Warehouse(g *graph.Graph) warehouse.Warehouse { return graphWarehouse{g} }

func (w graphWarehouse) Name() string { return w.graph.Name }

func (w graphWarehouse) Staging() storage.Store { return w.graph.Store }

func (w graphWarehouse) Uncached() warehouse.Warehouse { return graphWarehouse{w.graph.Uncached()} }

func (w graphWarehouse) Pin(ctx context.Context) (warehouse.Pin, error) {
	ref, err := w.graph.Ref(ctx)
	return warehouse.Pin{Commit: ref.Head, Epoch: ref.Epoch}, err
}

func (w graphWarehouse) Reclaimed(ctx context.Context, pin warehouse.Pin) bool {
	ref, err := w.graph.Ref(ctx)
	return err == nil && ref.Epoch != pin.Epoch
}

func (w graphWarehouse) List(ctx context.Context, pin warehouse.Pin, keys []string) ([]warehouse.Listing, error) {
	entries, err := w.entries(ctx, pin, keys)
	if err != nil {
		return nil, err
	}
	listings := make([]warehouse.Listing, len(entries))
	for i, e := range entries {
		listings[i] = warehouse.Listing{
			TableStatus: contract.TableStatus{
				TypeKey: e.Key, Rows: uint64(e.Rows), Fragments: uint64(e.Fragments), DeletedRows: uint64(e.DeletedRows),
				Bytes: uint64(e.Bytes), UnindexedRows: uint64(e.UnindexedRows),
				MetadataLocation: w.graph.Store.Location(e.Metadata),
			},
			MustLoad:          e.Irregular || e.UnindexedRows+e.UnlinkedRows > 0,
			MayHaveWork:       e.DeleteFiles > 0 || e.Rules < graph.CountingRules,
			HasForeignDeletes: e.DeleteFiles > 0 && e.Declared == "",
			PairBytes:         e.PairBytes, TargetBytes: e.TargetBytes,
		}
	}
	return listings, nil
}

func (w graphWarehouse) entries(ctx context.Context, pin warehouse.Pin, keys []string) ([]graph.Entry, error) {
	commit, err := w.graph.Commit(ctx, pin.Commit)
	if err != nil {
		return nil, err
	}
	if keys == nil {
		return w.graph.Entries(ctx, commit)
	}
	if len(keys) == 0 {
		return nil, fault.Invalid("tables is empty; leave it out to take every table")
	}
	entries, seen := make([]graph.Entry, len(keys)), map[string]bool{}
	for i, key := range keys {
		if seen[key] {
			return nil, fault.Invalid("tables names %q twice", key)
		}
		entries[i], seen[key], err = w.graph.Lookup(ctx, commit, key)
		if err != nil {
			return nil, err
		}
		if !seen[key] {
			return nil, fault.Invalid("tables names %.160q, which graph %q does not have; a key looks like node:Person",
				key, w.graph.Name)
		}
	}
	return entries, nil
}

func (w graphWarehouse) Load(ctx context.Context, pin warehouse.Pin, key string) (*tables.Table, error) {
	entries, err := w.entries(ctx, pin, []string{key})
	if err != nil {
		return nil, err
	}
	t, err := Open(ctx, w.graph, entries[0])
	if err != nil {
		return nil, err
	}
	return t.Table, nil
}

// Decide takes the gate, which swaps main: after that the claimed commit is in history or never
// will be. It does so in the run's name, so the run does not wait for a gate that it left closed.
func (w graphWarehouse) Decide(ctx context.Context, nonce string, claim record.Claim) (landed bool, err error) {
	held, err := w.graph.TakeGate(ctx, nonce, graph.MinLease)
	if err != nil {
		return false, fault.Internal(err, "main cannot be written")
	}
	w.graph.ReleaseGate(ctx, held)
	if held.Expired(claim) {
		return false, nil
	}
	search, err := w.graph.Find(ctx, claim, held.Head, math.MaxUint64)
	return search.Landed, err
}
