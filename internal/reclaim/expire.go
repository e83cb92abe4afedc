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
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// expiryHold bounds how long writers wait for the commit that expires snapshots.
const expiryHold = time.Minute

// expiry takes out of catalog tables the snapshots and refs that they no longer keep.
type expiry struct {
	*Cleanup
	// horizon, unless it is nil, spares the snapshots of the newest commits.
	horizon *horizon
	// due says that some table has something to lose.
	due bool
	// drafts holds each table state's draft, or nil if it needs none, until the epoch changes.
	drafts map[string]*tableDraft
	epoch  uint64
	// whole says of each table that was looked at, by UUID, whether the snapshots that it keeps have all their files.
	whole map[string]bool
	// refused holds the tables whose snapshots are due and cannot expire.
	refused doubts
	mu      sync.Mutex
}

// tableDraft is one table's part of the commit, and what the table loses by it.
type tableDraft struct {
	update graph.Update
	due    Due
}

// policy lets the flags that drop commits lengthen a table's own retention, and never shorten it.
func (c *Cleanup) policy() Policy {
	policy := Policy{RetainLast: c.RetainLast, StagedAge: icebergAge}
	if c.Keep == nil && c.OlderThanMS == nil {
		policy.DefaultAge = DefaultRetention
	}
	if c.OlderThanMS != nil {
		policy.LeastAge = millisecondsOf(*c.OlderThanMS)
	}
	if c.Keep != nil && c.RetainLast == nil {
		policy.LeastCount = *c.Keep
	}
	return policy
}

func (c *Cleanup) planExpiry(ctx context.Context, ref graph.Ref, head *graph.Commit) (*expiry, error) {
	e := &expiry{Cleanup: c, whole: map[string]bool{}, refused: doubts{}}
	entries, err := catalogEntries(ctx, c.Graph, head)
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(entry graph.Entry) bool { return !c.scope.has(entry.UUID) })
	if len(entries) == 0 {
		return e, nil
	}
	keep := c.policy().LeastCount
	// The one commit that stays would be the cleanup's own, which makes no snapshot.
	if keep <= 1 {
		return e, e.vetAll(ctx, entries)
	}
	// That commit pushes one more out of the newest. If that one's snapshots
	// stayed, each cleanup would leave the next a reason to commit.
	for _, newest := range []uint64{keep, keep - 1} {
		e.horizon, err = horizonOf(ctx, c.Graph, ref, head, newest)
		if err != nil {
			return nil, err
		}
		err = e.vetAll(ctx, entries)
		if err != nil || !e.due {
			return e, err
		}
	}
	return e, nil
}

func (e *expiry) vetAll(ctx context.Context, entries []graph.Entry) error {
	due, err := pipeline.Map(ctx, entries, reachWorkers, e.vet)
	e.due = slices.Contains(due, true)
	return err
}

// vet reports whether a table has snapshots or refs to expire, and may lose them. One that would be left damaged
// keeps them all, since they are what it can be rolled back to.
func (e *expiry) vet(ctx context.Context, entry graph.Entry) (bool, error) {
	e.mu.Lock()
	whole, vetted := e.whole[entry.UUID]
	e.mu.Unlock()
	if vetted {
		return whole, nil
	}
	next, _, err := e.expired(ctx, inScratch(e.Graph), entry, tables.NewStage())
	if next == nil {
		return false, err
	}
	_, listing, err := list(ctx, e.Graph, native.Directory(entry.UUID)+"/")
	if err != nil {
		return false, err
	}
	err = newReach(e.Graph, listing).addFiles(ctx, next)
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

// expired stages a table without what is due. It returns nil if nothing is, or nothing can go.
func (e *expiry) expired(
	ctx context.Context, g *graph.Graph, entry graph.Entry, stage *tables.Stage,
) (next *native.Table, due Due, err error) {
	t, err := native.Open(ctx, g, entry)
	if err != nil {
		return nil, Due{}, unlessOfOneTable(err)
	}
	due, err = e.dueIn(ctx, t)
	if err == nil && !due.Empty() {
		next, err = t.Expire(ctx, stage, due.Snapshots, due.Refs...)
	}
	if err == nil {
		return next, due, nil
	}
	if !ofOneTable(err) {
		return nil, Due{}, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.refused.add(entry, err)
	return nil, Due{}, nil
}

func (e *expiry) dueIn(ctx context.Context, t *native.Table) (Due, error) {
	own, err := e.Rules.Resolve(t.Key, t.Properties())
	if err != nil || !e.scope.takes(t.UUID(), own) {
		return Due{}, err
	}
	due, err := e.policy().Due(t.Metadata, time.Now())
	if err != nil {
		return Due{}, err
	}
	if e.horizon != nil {
		due.Snapshots = e.horizon.older(t, due.Snapshots)
	}
	if len(due.Snapshots) > 0 {
		due.Snapshots, err = t.SpareWitnesses(ctx, due.Snapshots)
	}
	return due, err
}

// draft returns the updates to head, and an outcome that lists what they take from each table.
// It decides by the tables of head, so a tag that was set meanwhile holds its snapshot.
func (e *expiry) draft(
	ctx context.Context, ref graph.Ref, head *graph.Commit,
) (updates []graph.Update, expired contract.Outcome, _ error) {
	entries, err := catalogEntries(ctx, e.Graph, head)
	if err != nil {
		return nil, expired, err
	}
	entries = slices.DeleteFunc(entries, func(entry graph.Entry) bool { return !e.whole[entry.UUID] })
	if e.drafts == nil || e.epoch != ref.Epoch {
		e.drafts, e.epoch = map[string]*tableDraft{}, ref.Epoch
	}
	drafts, err := pipeline.Map(ctx, entries, reachWorkers, e.draftTable)
	if err != nil {
		return nil, expired, err
	}
	for i, draft := range drafts {
		e.drafts[stateOf(entries[i])] = draft
		if draft == nil {
			continue
		}
		updates = append(updates, draft.update)
		record.List(&expired, contract.TableOutcome{
			TypeKey: entries[i].Key, Outcome: contract.TableOptimized,
			SnapshotsExpired: new(uint64(len(draft.due.Snapshots))), RefsExpired: uint64(len(draft.due.Refs)),
		})
	}
	return updates, expired, nil
}

func stateOf(entry graph.Entry) string { return entry.Metadata + " " + entry.Key }

func (e *expiry) draftTable(ctx context.Context, entry graph.Entry) (*tableDraft, error) {
	if known, ok := e.drafts[stateOf(entry)]; ok {
		return known, nil
	}
	stage := tables.NewStage()
	next, due, err := e.expired(ctx, e.Graph, entry, stage)
	if next == nil {
		return nil, err
	}
	// The current snapshot is the same, and so are the counts.
	entry.Metadata = next.MetadataKey
	return &tableDraft{graph.Update{Entry: entry, Files: stage.Keys()}, due}, nil
}

// expire publishes the commit that expires snapshots, if any does, and adds it to result.
// It also returns the tables whose snapshots are due and cannot expire.
func (c *Cleanup) expire(ctx context.Context, result record.Result) (record.Result, doubts, error) {
	if !c.Confirm {
		return result, nil, nil
	}
	var e *expiry
	ledger := cmp.Or[record.Ledger](c.Ledger, record.Unrecorded{})
	commit := native.RunCommit{Graph: c.Graph, About: c.About, Hold: expiryHold, Ledger: ledger}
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
	if !e.due || c.Published != "" {
		return result, e.refused, nil
	}
	commit.Draft = func(
		ctx context.Context, ref graph.Ref, head *graph.Commit,
	) ([]graph.Update, contract.Outcome, error) {
		updates, expired, err := e.draft(ctx, ref, head)
		return updates, withExpired(result.Outcome, expired), err
	}
	published, err := commit.Make(ctx, planned)
	if published.Commit == "" {
		published.Outcome = result.Outcome
	}
	return published, e.refused, err
}

// rehearse makes that commit in memory for a preview, where the sweep can read it. It returns
// the head that there would be, and the tables whose snapshots are due and cannot expire.
func (s *sweep) rehearse(ctx context.Context, head *graph.Commit) (*graph.Commit, doubts, error) {
	s.Cleanup = new(*s.Cleanup)
	s.Graph = inScratch(s.Graph)
	e, err := s.planExpiry(ctx, s.start, head)
	if err != nil {
		return nil, nil, err
	}
	updates, expired, err := e.draft(ctx, s.start, head)
	if err == nil && len(updates) > 0 {
		head, err = s.Graph.Begin(s.start).Prepare(ctx, s.start, head, graph.About(s.About), updates)
	}
	s.rehearsed = expired
	return head, e.refused, err
}
