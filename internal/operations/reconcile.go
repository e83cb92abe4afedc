package operations

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// view is the record with what Temporal adds about the running operations.
type view struct {
	*record.Record
	progress map[record.Run]*contract.Progress
}

// cancelledPatience is how long a cancelled run waits for a worker, which would delete what it wrote.
const cancelledPatience = 10 * time.Second

// project returns what a caller sees of an entry, or nil for none.
func (v view) project(entry *record.Entry) *contract.Operation {
	if entry == nil {
		return nil
	}
	operation := entry.Operation
	if v.Holds(entry.Run()) {
		operation.Progress = v.progress[entry.Run()]
	}
	return &operation
}

// reconcile reads the record, after writing into it what has become certain: that
// a run has ended, or that a publication in doubt did or did not land.
// If something cannot be found out or written, the record stands, and is still true.
func (s *Service) reconcile(ctx context.Context) (v view, err error) {
	if s.Cluster.Record == nil {
		return v, ErrStandalone
	}
	if v.Record, err = s.Cluster.Record.Read(ctx); err != nil {
		return v, err
	}
	apply := func(id string, transition func(*record.Record), err error) {
		if err == nil && transition != nil {
			var next *record.Record
			if next, err = s.Cluster.Record.Update(ctx, func(r *record.Record) error { transition(r); return nil }); err == nil {
				v.Record = next
			}
		}
		if err != nil && ctx.Err() == nil {
			s.Log.WarnContext(ctx, "the operation's state cannot be brought up to date", "operation_id", id, "error", err)
		}
	}
	v.progress = map[record.Run]*contract.Progress{}
	sightings := s.observe(ctx, v.Running())
	// Runs share the workers. While one has a worker, the tasks of another only wait their turn.
	deserted := !slices.ContainsFunc(sightings, func(seen sighting) bool { return !seen.Unattended })
	for _, seen := range sightings {
		v.progress[seen.entry.Run()] = seen.Progress
		transition, err := s.judge(ctx, seen, deserted)
		apply(seen.entry.OperationID, transition, err)
	}
	for _, entry := range v.Unresolved {
		search := s.search
		if entry.Tally != nil {
			search = s.look
		}
		transition, err := search(ctx, entry)
		apply(entry.OperationID, transition, err)
	}
	return v, nil
}

// sighting is what Temporal says of a running operation, or why it says nothing.
type sighting struct {
	Observation
	entry *record.Entry
	err   error
}

// stopping reports whether a run was cancelled in time to publish nothing.
func stopping(entry *record.Entry) bool {
	return entry.Cause != "" && entry.State != contract.StatePublishing
}

func (s *Service) observe(ctx context.Context, running []*record.Entry) []sighting {
	ctx, cancel := context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	sightings := make([]sighting, len(running))
	var asking sync.WaitGroup
	for i, entry := range running {
		patience := s.Settings.WorkerAbsence
		if stopping(entry) {
			patience = min(patience, cancelledPatience)
		}
		asking.Go(func() {
			observed, err := s.Runner.Observe(ctx, entry.Run(), patience)
			sightings[i] = sighting{observed, entry, err}
		})
	}
	asking.Wait()
	return sightings
}

// judge returns the transition that frees a run's slot, or nil if the run goes on.
func (s *Service) judge(ctx context.Context, seen sighting, deserted bool) (func(*record.Record), error) {
	ctx, cancel := context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	run := seen.entry.Run()
	switch {
	case seen.err != nil:
		return nil, seen.err
	case seen.Ended && s.Sole:
		// After a crash of the whole cluster a run is interrupted, even one that was being cancelled.
		return func(r *record.Record) { r.Interrupt(run) }, s.checkStamp(ctx)
	case seen.Ended:
		return func(r *record.Record) { r.GiveUp(run) }, s.checkStamp(ctx)
	case seen.Unattended && (deserted || stopping(seen.entry)):
		if err := s.Runner.GiveUp(ctx, run); err != nil {
			return nil, err
		}
		return func(r *record.Record) { r.GiveUp(run) }, s.checkStamp(ctx)
	case seen.entry.Cause != "":
		return nil, s.Runner.Unpause(ctx, run)
	}
	return nil, nil
}

// checkStamp stops a process that outlived a rebind. Its Temporal knows nothing of the root's runs any more.
func (s *Service) checkStamp(ctx context.Context) error {
	state, err := s.Cluster.State(ctx)
	if err == nil && state.Bindings[cluster.TemporalRole] != s.Stamp {
		err = fault.Unavailable("the root was rebound to another Temporal after this server started; restart the server")
	}
	return err
}

// search reads one page of history for a publication in doubt. While main is
// still at the claimed parent, the commit may land yet, and nothing is decided.
func (s *Service) search(ctx context.Context, entry *record.Entry) (func(*record.Record), error) {
	g := s.Cluster.Lifetime(entry.Graph, entry.SchemaIdentityDomain)
	ref, err := g.Ref(ctx)
	if errors.Is(err, graph.ErrDeleted) {
		// A graph that the cluster still has was damaged, and may be put back.
		if state, err := s.Cluster.State(ctx); err == nil && state.Graphs[g.Name] != g.Lifetime {
			return func(r *record.Record) { r.ForgetGraph(g.Lifetime) }, nil
		}
	}
	if err != nil || ref.Head == entry.Claim.Parent {
		return nil, err
	}
	if ref.Expired(*entry.Claim) {
		return func(r *record.Record) { r.Settle(entry, record.Search{}) }, nil
	}
	from := ref.Head
	if entry.Resolution != nil {
		from = entry.Resolution.Cursor
	}
	found, err := g.Find(ctx, *entry.Claim, from, uint64(s.Settings.ResolutionWalkLimit))
	return func(r *record.Record) { r.Settle(entry, found) }, err
}

// look is search for a commit to a table of an attached catalog.
func (s *Service) look(ctx context.Context, entry *record.Entry) (func(*record.Record), error) {
	state, err := s.Cluster.State(ctx)
	if err != nil {
		return nil, err
	}
	site := s.Cluster.SiteAt(state, entry.Graph, entry.SchemaIdentityDomain)
	if !site.Attached() {
		return func(r *record.Record) { r.ForgetGraph(site.Lifetime) }, nil
	}
	ctx, cancel := context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	// Every lookup and submission in the cluster waits for this, so a catalog that is away is asked once.
	verdict, err := site.Catalog("").Look(storage.WithPatience(ctx, 0), entry.Nonce, *entry.Claim)
	return func(r *record.Record) { r.SettleTable(entry.OperationID, verdict) }, err
}
