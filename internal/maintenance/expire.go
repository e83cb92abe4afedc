package maintenance

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// expiryHold bounds how long writers wait for the commit that expires snapshots.
const expiryHold = time.Minute

// expiry takes out of catalog tables the snapshots that dropped commits made.
type expiry struct {
	graph *graph.Graph
	// old holds those snapshots, by table UUID.
	old map[string]map[int64]bool
	// drafts holds each table state's update, or nil if it needs none, until the epoch changes.
	drafts map[string]*graph.Update
	epoch  uint64
}

// planExpiry returns nil if no snapshot expires.
func (c *Cleanup) planExpiry(ctx context.Context, ref graph.Ref, head *graph.Commit) (*expiry, error) {
	entries, err := catalogEntries(ctx, c.Graph, head)
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	e := &expiry{graph: c.Graph}
	if e.old, err = c.oldSnapshots(ctx, ref, head, 0); err != nil {
		return nil, err
	}
	due, err := pipeline.Map(ctx, entries, reachWorkers, func(ctx context.Context, entry graph.Entry) (bool, error) {
		_, ids, err := e.due(ctx, entry)
		return len(ids) > 0, err
	})
	if err != nil || !slices.Contains(due, true) {
		return nil, err
	}
	// The commit pushes one more out of the newest Keep. If that one's snapshots
	// stayed, each cleanup would leave the next a reason to commit.
	e.old, err = c.oldSnapshots(ctx, ref, head, 1)
	return e, err
}

func catalogEntries(ctx context.Context, g *graph.Graph, commit *graph.Commit) ([]graph.Entry, error) {
	entries, err := g.Entries(ctx, commit)
	return slices.DeleteFunc(slices.Clone(entries), func(entry graph.Entry) bool { return entry.Declared != "" }), err
}

// oldSnapshots returns the snapshots of the newest commit to be dropped. What
// cannot be read of it is left to a later cleanup, so that it can still be dropped.
func (c *Cleanup) oldSnapshots(ctx context.Context, ref graph.Ref, head *graph.Commit, coming uint64) (map[string]map[int64]bool, error) {
	runs, err := c.Runs(ctx)
	if err != nil {
		return nil, err
	}
	oldest, err := c.oldestRetained(ctx, ref, head, runs, coming)
	if err != nil || oldest != nil && oldest.Depth <= ref.Floor {
		return nil, err
	}
	dropped := head
	if oldest != nil {
		if dropped, err = c.Graph.Commit(ctx, oldest.Parent); err != nil {
			return nil, err
		}
	}
	entries, err := catalogEntries(ctx, c.Graph, dropped)
	if err != nil {
		return nil, unlessLost(err)
	}
	snapshots, err := pipeline.Map(ctx, entries, reachWorkers, func(ctx context.Context, entry graph.Entry) (map[int64]bool, error) {
		t, err := tables.Open(ctx, c.Graph, entry)
		if err != nil {
			return nil, unlessLost(err)
		}
		ids := map[int64]bool{}
		for _, snapshot := range t.Metadata.Snapshots() {
			ids[snapshot.SnapshotID] = true
		}
		return ids, nil
	})
	old := map[string]map[int64]bool{}
	for i, ids := range snapshots {
		old[entries[i].UUID] = ids
	}
	return old, err
}

func unlessLost(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, storage.ErrDamaged) {
		return nil
	}
	return err
}

func (e *expiry) due(ctx context.Context, entry graph.Entry) (*tables.Table, []int64, error) {
	if len(e.old[entry.UUID]) == 0 {
		return nil, nil, nil
	}
	t, err := tables.Open(ctx, e.graph, entry)
	if err != nil {
		return nil, nil, err
	}
	return t, t.Expirable(e.old[entry.UUID]), nil
}

// draft decides by the tables of head, so a tag that was set meanwhile holds its snapshot.
func (e *expiry) draft(ctx context.Context, ref graph.Ref, head *graph.Commit) (updates []graph.Update, _ error) {
	entries, err := catalogEntries(ctx, e.graph, head)
	if err != nil {
		return nil, err
	}
	if e.drafts == nil || e.epoch != ref.Epoch {
		e.drafts, e.epoch = map[string]*graph.Update{}, ref.Epoch
	}
	state := func(entry graph.Entry) string { return entry.Metadata + " " + entry.Key }
	drafts, err := pipeline.Map(ctx, entries, rebaseWorkers, func(ctx context.Context, entry graph.Entry) (*graph.Update, error) {
		if known, ok := e.drafts[state(entry)]; ok {
			return known, nil
		}
		t, ids, err := e.due(ctx, entry)
		if len(ids) == 0 {
			return nil, err
		}
		stage := tables.NewStage(e.graph)
		next, err := t.Expire(ctx, stage, ids)
		if err != nil {
			return nil, err
		}
		// The current snapshot is the same, and so are the counts.
		entry.Metadata = next.MetadataKey
		return &graph.Update{Entry: entry, Files: stage.Keys()}, nil
	})
	if err != nil {
		return nil, err
	}
	for i, update := range drafts {
		if e.drafts[state(entries[i])] = update; update != nil {
			updates = append(updates, *update)
		}
	}
	return updates, nil
}

// expire publishes the commit that expires snapshots, if any does, and adds it to result.
func (c *Cleanup) expire(ctx context.Context, result Result) (Result, error) {
	var e *expiry
	p := publication{graph: c.Graph, about: c.About, ledger: cmp.Or[Ledger](c.Ledger, Unrecorded{}), hold: expiryHold, result: result}
	err := c.Graph.View(ctx, func(ref graph.Ref, head *graph.Commit) (err error) {
		p.txn, p.result.Input = c.Graph.Begin(ref), head.ID
		e, err = c.planExpiry(ctx, ref, head)
		return err
	})
	if e == nil || err != nil {
		return result, err
	}
	p.draft = func(ctx context.Context, ref graph.Ref, head *graph.Commit) ([]graph.Update, contract.Outcome, error) {
		updates, err := e.draft(ctx, ref, head)
		return updates, result.Outcome, err
	}
	return p.run(ctx)
}

// rehearse makes that commit in memory for a preview. It returns the head that
// there would be, and a cleanup that can read it.
func (c *Cleanup) rehearse(ctx context.Context, ref graph.Ref, head *graph.Commit) (*Cleanup, *graph.Commit, error) {
	rehearsal, g := *c, *c.Graph
	g.Store, rehearsal.Graph = &scratch{Store: g.Store}, &g
	e, err := rehearsal.planExpiry(ctx, ref, head)
	if e == nil || err != nil {
		return c, head, err
	}
	updates, err := e.draft(ctx, ref, head)
	if err == nil && len(updates) > 0 {
		head, err = g.Begin(ref).Prepare(ctx, ref, head, c.About, updates)
	}
	return &rehearsal, head, err
}
