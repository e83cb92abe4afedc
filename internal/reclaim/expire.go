package reclaim

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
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
	// whole says of each table that was looked at, by UUID, whether the snapshots that it keeps have all their files.
	whole map[string]bool
	// refused holds the tables whose snapshots are due and cannot expire.
	refused doubts
	mu      sync.Mutex
}

// planExpiry returns an expiry with no old snapshots if none expires.
func (c *Cleanup) planExpiry(ctx context.Context, ref graph.Ref, head *graph.Commit) (*expiry, error) {
	e := &expiry{graph: c.Graph, whole: map[string]bool{}, refused: doubts{}}
	entries, err := catalogEntries(ctx, c.Graph, head)
	if err != nil || len(entries) == 0 {
		return e, err
	}
	// The commit pushes one more out of the newest Keep. If that one's snapshots
	// stayed, each cleanup would leave the next a reason to commit.
	for _, coming := range []uint64{0, 1} {
		e.old, err = c.oldSnapshots(ctx, ref, head, coming)
		if err != nil {
			return nil, err
		}
		due, err := pipeline.Map(ctx, entries, reachWorkers, e.vet)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(due, true) {
			e.old = nil
			break
		}
	}
	return e, nil
}

// vet reports whether a table has snapshots to expire, and may lose them. One that would be left damaged
// keeps them all, since they are what it can be rolled back to.
func (e *expiry) vet(ctx context.Context, entry graph.Entry) (bool, error) {
	e.mu.Lock()
	whole, vetted := e.whole[entry.UUID]
	e.mu.Unlock()
	if vetted {
		return whole, nil
	}
	next, err := e.expired(ctx, inScratch(e.graph), entry, tables.NewStage())
	if next == nil {
		return false, err
	}
	_, listing, err := list(ctx, e.graph, native.Directory(entry.UUID)+"/")
	if err != nil {
		return false, err
	}
	err = newReach(e.graph, listing).addFiles(ctx, next)
	if err != nil && !ofOneTable(err) {
		return false, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.whole[entry.UUID] = err == nil
	// The survey judges a missing file, which a client or another cleanup may just have taken with good reason.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		e.refused.add(entry, err)
	}
	return err == nil, nil
}

func catalogEntries(ctx context.Context, g *graph.Graph, commit *graph.Commit) ([]graph.Entry, error) {
	entries, err := g.Entries(ctx, commit)
	return slices.DeleteFunc(slices.Clone(entries), func(entry graph.Entry) bool { return entry.Declared != "" }), err
}

// oldSnapshots returns the snapshots of the newest commit to be dropped. What
// cannot be read of it is left to a later cleanup, so that it can still be dropped.
func (c *Cleanup) oldSnapshots(
	ctx context.Context, ref graph.Ref, head *graph.Commit, coming uint64,
) (map[string]map[int64]bool, error) {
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
	idsOf := func(ctx context.Context, entry graph.Entry) (map[int64]bool, error) {
		t, err := native.Open(ctx, c.Graph, entry)
		if err != nil {
			return nil, unlessOfOneTable(err)
		}
		ids := map[int64]bool{}
		for _, snapshot := range t.Metadata.Snapshots() {
			ids[snapshot.SnapshotID] = true
		}
		return ids, nil
	}
	snapshots, err := pipeline.Map(ctx, entries, reachWorkers, idsOf)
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

// expired stages a table without the snapshots that are due. It returns nil if none is, or none can go.
func (e *expiry) expired(ctx context.Context, g *graph.Graph, entry graph.Entry, stage *tables.Stage) (*native.Table, error) {
	if len(e.old[entry.UUID]) == 0 {
		return nil, nil
	}
	t, err := native.Open(ctx, g, entry)
	if err != nil {
		return nil, unlessOfOneTable(err)
	}
	due, err := Policy{StagedAge: icebergAge}.Due(t.Metadata, time.Now())
	ids := slices.DeleteFunc(due.Snapshots, func(id int64) bool { return !e.old[entry.UUID][id] })
	if len(ids) > 0 {
		ids, err = t.SpareWitnesses(ctx, ids)
	}
	var next *native.Table
	if len(ids) > 0 {
		next, err = t.Expire(ctx, stage, ids)
	}
	if !ofOneTable(err) {
		return next, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.refused.add(entry, err)
	return nil, nil
}

// draft decides by the tables of head, so a tag that was set meanwhile holds its snapshot.
func (e *expiry) draft(ctx context.Context, ref graph.Ref, head *graph.Commit) (updates []graph.Update, _ error) {
	entries, err := catalogEntries(ctx, e.graph, head)
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(entry graph.Entry) bool { return !e.whole[entry.UUID] })
	if e.drafts == nil || e.epoch != ref.Epoch {
		e.drafts, e.epoch = map[string]*graph.Update{}, ref.Epoch
	}
	drafts, err := pipeline.Map(ctx, entries, reachWorkers, e.draftTable)
	if err != nil {
		return nil, err
	}
	for i, update := range drafts {
		e.drafts[stateOf(entries[i])] = update
		if update != nil {
			updates = append(updates, *update)
		}
	}
	return updates, nil
}

func stateOf(entry graph.Entry) string { return entry.Metadata + " " + entry.Key }

func (e *expiry) draftTable(ctx context.Context, entry graph.Entry) (*graph.Update, error) {
	if known, ok := e.drafts[stateOf(entry)]; ok {
		return known, nil
	}
	stage := tables.NewStage()
	next, err := e.expired(ctx, e.graph, entry, stage)
	if next == nil {
		return nil, err
	}
	// The current snapshot is the same, and so are the counts.
	entry.Metadata = next.MetadataKey
	return &graph.Update{Entry: entry, Files: stage.Keys()}, nil
}

// expire publishes the commit that expires snapshots, if any does, and adds it to result.
// It also returns the tables whose snapshots are due and cannot expire.
func (c *Cleanup) expire(ctx context.Context, result record.Result) (record.Result, doubts, error) {
	if !c.Confirm {
		return result, nil, nil
	}
	var e *expiry
	commit := native.RunCommit{Graph: c.Graph, About: c.About, Hold: expiryHold, Ledger: cmp.Or[record.Ledger](c.Ledger, record.Unrecorded{})}
	planned := result
	err := c.Graph.View(ctx, func(ref graph.Ref, head *graph.Commit) (err error) {
		commit.Txn, planned.Input = c.Graph.Begin(ref), head.ID
		e, err = c.planExpiry(ctx, ref, head)
		return err
	})
	if err != nil {
		return result, nil, err
	}
	// An operation publishes once. A later attempt plans only to learn which tables were refused.
	if e.old == nil || c.Published != "" {
		return result, e.refused, nil
	}
	commit.Draft = func(ctx context.Context, ref graph.Ref, head *graph.Commit) ([]graph.Update, contract.Outcome, error) {
		updates, err := e.draft(ctx, ref, head)
		return updates, result.Outcome, err
	}
	published, err := commit.Make(ctx, planned)
	return published, e.refused, err
}

// rehearse makes that commit in memory for a preview. It returns a cleanup that can read it,
// the head that there would be, and the tables whose snapshots are due and cannot expire.
func (c *Cleanup) rehearse(
	ctx context.Context, ref graph.Ref, head *graph.Commit,
) (*Cleanup, *graph.Commit, doubts, error) {
	rehearsal := new(*c)
	rehearsal.Graph = inScratch(c.Graph)
	e, err := rehearsal.planExpiry(ctx, ref, head)
	if err != nil {
		return nil, nil, nil, err
	}
	updates, err := e.draft(ctx, ref, head)
	if err == nil && len(updates) > 0 {
		head, err = rehearsal.Graph.Begin(ref).Prepare(ctx, ref, head, graph.About(c.About), updates)
	}
	return rehearsal, head, e.refused, err
}
