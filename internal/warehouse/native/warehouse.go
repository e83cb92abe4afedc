// Package native makes a graph a warehouse. It holds the rules on where a graph's tables may have
// files, and the one way in which a run's work reaches main.
package native

import (
	"context"
	"fmt"
	"math"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/rules"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tablekey"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

type graphWarehouse struct {
	graph *graph.Graph
	rules rules.Set
}

// Warehouse returns a graph as a warehouse, in which a publication is one commit. all are the cluster's rules.
func Warehouse(g *graph.Graph, all ...contract.Rule) warehouse.Warehouse {
	return graphWarehouse{g, rules.For(g.Name, all)}
}

func (graphWarehouse) Atomic() bool { return true }

func (w graphWarehouse) Rules() rules.Set { return w.rules }

func (w graphWarehouse) Name() string { return w.graph.Name }

func (w graphWarehouse) Staging() storage.Store { return w.graph.Store }

func (w graphWarehouse) Uncached() warehouse.Warehouse {
	return graphWarehouse{w.graph.Uncached(), w.rules}
}

func (w graphWarehouse) Pin(ctx context.Context) (warehouse.Pin, error) {
	ref, err := w.graph.Ref(ctx)
	return warehouse.Pin{Commit: ref.Head, Epoch: ref.Epoch}, err
}

func (w graphWarehouse) Reclaimed(ctx context.Context, pin warehouse.Pin) bool {
	ref, err := w.graph.Ref(ctx)
	return err == nil && ref.Epoch != pin.Epoch
}

func (w graphWarehouse) List(ctx context.Context, pin warehouse.Pin, asked []string) ([]warehouse.Listing, error) {
	commit, err := w.graph.Commit(ctx, pin.Commit)
	if err != nil {
		return nil, err
	}
	chosen, entries, err := Choose(ctx, w.graph, commit, asked)
	if err != nil {
		return nil, err
	}
	listings := make([]warehouse.Listing, len(chosen))
	for i, choice := range chosen {
		e := entries[choice.Key]
		byRule, _ := w.rules.Resolve(e.Key, nil) // only a property can be invalid
		listings[i] = warehouse.Listing{
			Named: choice.Named,
			TableStatus: contract.TableStatus{
				TypeKey: e.Key, Rows: uint64(e.Rows), Fragments: uint64(e.Fragments), DeletedRows: uint64(e.DeletedRows),
				Bytes: uint64(e.Bytes), UnindexedRows: uint64(e.UnindexedRows),
				MetadataLocation: w.graph.Store.Location(e.Metadata),
			},
			MustLoad:          e.Irregular || e.UnindexedRows+e.UnlinkedRows > 0,
			MayHaveWork:       e.DeleteFiles > 0 || e.Rules < graph.CountingRules || byRule.ClusterBy != "",
			HasForeignDeletes: e.DeleteFiles > 0 && e.Declared == "",
			PairBytes:         e.PairBytes, TargetBytes: e.TargetBytes,
		}
	}
	return listings, nil
}

// Choose returns the tables of a commit that a request selects, and at least their entries, by key.
func Choose(ctx context.Context, g *graph.Graph, commit *graph.Commit, asked []string) ([]tablekey.Choice, map[string]graph.Entry, error) {
	entries := map[string]graph.Entry{}
	source := tablekey.Source{Description: fmt.Sprintf("graph %q", g.Name)}
	source.Has = func(key string) (found bool, err error) {
		entries[key], found, err = g.Lookup(ctx, commit, key)
		return found, err
	}
	source.All = func() (keys []string, _ error) {
		all, err := g.Entries(ctx, commit)
		for _, entry := range all {
			keys, entries[entry.Key] = append(keys, entry.Key), entry
		}
		return keys, err
	}
	chosen, err := source.Choose(asked)
	return chosen, entries, err
}

func (w graphWarehouse) Load(ctx context.Context, pin warehouse.Pin, key string) (*tables.Table, error) {
	commit, err := w.graph.Commit(ctx, pin.Commit)
	if err != nil {
		return nil, err
	}
	entry, found, err := w.graph.Lookup(ctx, commit, key)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, warehouse.Replaced
	}
	t, err := Open(ctx, w.graph, entry)
	if err != nil {
		return nil, err
	}
	return t.Table, nil
}

// Decide takes the gate, which swaps main: after that the claimed commit is in history or never
// will be. It does so in the run's name, so the run does not wait for a gate that it left closed.
func (w graphWarehouse) Decide(ctx context.Context, nonce string, claim record.Claim) (record.Verdict, error) {
	held, err := w.graph.TakeGate(ctx, nonce, graph.MinLease)
	if err != nil {
		return record.InDoubt, fault.Internal(err, "main cannot be written")
	}
	w.graph.ReleaseGate(ctx, held)
	if held.Expired(claim) {
		return record.Lost, nil
	}
	search, err := w.graph.Find(ctx, claim, held.Head, math.MaxUint64)
	switch {
	case err != nil:
		return record.InDoubt, err
	case search.Landed:
		return record.Landed, nil
	}
	return record.Lost, nil
}
