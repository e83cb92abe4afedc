// Package activities adapts Graphkeep's engine and record to Temporal. Each
// activity may run any number of times, even beside an earlier attempt of
// itself: it acts only while the record says that its run holds the slot.
package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// watchInterval is how often a running activity looks for a cancellation.
const watchInterval = 250 * time.Millisecond

// Activities holds what every activity of a worker needs.
type Activities struct {
	Cluster *cluster.Cluster
	Log     *slog.Logger
	// Tasks is how many tasks of a small table run at once. 0 is one for each core.
	Tasks int
	// CheckPass, if set, refuses an order that did not come through a front end.
	CheckPass func(context.Context, operations.Order) error
	// Heartbeats, if set, stands in for the worker's client. Temporal's test environment has none that works.
	Heartbeats Heartbeats
}

// runOf names the workflow run that really scheduled the activity. After a reset
// that is not the run which the replayed history started in.
func runOf(ctx context.Context) record.Run {
	execution := activity.GetInfo(ctx).WorkflowExecution
	return record.Run{OperationID: execution.ID, RunID: execution.RunID}
}

// session is one attempt of an activity of the run that holds the slot.
type session struct {
	run      record.Run
	entry    *record.Entry
	resumeAt string
	site     cluster.Site
	// book is set by takeOver, on an attached catalog.
	book     *record.Book
	keeper   *record.Keeper
	log      *slog.Logger
	beats    Heartbeats
	progress atomic.Pointer[contract.Progress]
	// stoppable also ends, with record.ErrCancelled, when the operation is cancelled.
	stoppable context.Context
}

// step runs body for the run that holds the slot. If it does not, or no longer
// does afterwards, step returns the operation as the record has it.
func (a *Activities) step(ctx context.Context, run record.Run, body func(context.Context, *session) error) (*contract.Operation, error) {
	s := &session{run: run, keeper: a.Cluster.Record, beats: cmp.Or[Heartbeats](a.Heartbeats, activity.GetClient(ctx))}
	s.log = a.Log.With("operation_id", s.run.OperationID)
	ctx, release := untilHandover(ctx)
	defer release()
	current, err := s.keeper.Read(ctx)
	if err == nil && current.Holds(s.run) {
		s.entry = current.Held(s.run)
		s.resumeAt = current.Resume[s.entry.SchemaIdentityDomain]
		onSite := func(ctx context.Context, s *session) error {
			state, err := a.Cluster.State(ctx)
			if err != nil {
				return err
			}
			s.site = a.Cluster.SiteAt(state, s.entry.Graph, s.entry.SchemaIdentityDomain)
			return body(ctx, s)
		}
		if err = s.watched(ctx, onSite); err == nil || errors.Is(err, record.ErrNotActive) {
			current, err = s.keeper.Read(ctx)
		}
	}
	if err != nil && errors.Is(context.Cause(ctx), errHandover) {
		return nil, handOver(ctx, s.log)
	} else if err != nil {
		return nil, failure(ctx, s.log, err)
	}
	if current.Holds(s.run) {
		return nil, nil
	}
	entry := current.Find(s.run.OperationID)
	if entry == nil || entry.Run() != s.run {
		return nil, temporal.NewNonRetryableApplicationError("the record did not admit this run, so it does nothing", NotAdmitted, nil)
	}
	s.log.InfoContext(ctx, "operation left the slot", "kind", entry.Request.Kind, "graph", entry.Graph, "state", entry.State,
		"published_commit", entry.PublishedCommit, "reason", entry.Reason)
	return &entry.Operation, nil
}

// watched runs body while it heartbeats and watches the record.
func (s *session) watched(attempt context.Context, body func(context.Context, *session) error) (err error) {
	// Left to Temporal, a panic's text and stack would go into the history.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	ctx, end := context.WithCancelCause(attempt)
	stoppable, stop := context.WithCancelCause(ctx)
	s.stoppable = stoppable
	var background sync.WaitGroup
	defer background.Wait()
	defer end(nil)
	defer stop(nil)

	// Apart, so that slow storage does not look like a dead worker.
	background.Go(func() { end(beat(ctx, func() error { return heartbeat(ctx, s.beats, s.progress.Load()) })) })
	background.Go(func() { s.watch(ctx, end, stop) })
	if s.entry.Cause != "" {
		stop(record.ErrCancelled)
	}
	err = body(ctx, s)
	if err != nil && errors.Is(context.Cause(ctx), record.ErrNotActive) {
		return record.ErrNotActive
	}
	return err
}

// watch calls end if the run loses its slot, and stop if it is cancelled.
func (s *session) watch(ctx context.Context, end, stop context.CancelCauseFunc) {
	for storage.Sleep(ctx, watchInterval) == nil {
		switch current, err := s.keeper.Read(ctx); {
		case err != nil:
		case !current.Holds(s.run):
			end(record.ErrNotActive)
		case current.Held(s.run).Cause != "":
			stop(record.ErrCancelled)
		}
	}
}

func (s *session) update(ctx context.Context, transition func(*record.Record) error) error {
	_, err := s.keeper.Update(ctx, transition)
	return err
}

func (s *session) warehouse() warehouse.Warehouse { return s.site.Warehouse(s.entry.Nonce) }

func (s *session) report(progress contract.Progress) { s.progress.Store(&progress) }

func (s *session) about() warehouse.About {
	return warehouse.About{Actor: s.entry.Principal, Kind: string(s.entry.Request.Kind), OperationID: s.entry.OperationID, Nonce: s.entry.Nonce}
}

// NotAdmitted is the type of the error that ends a run which the record does not know.
const NotAdmitted = "NotAdmitted"

// failure words an error for a workflow's history, with its correlation id as
// the detail. The log has the rest.
func failure(ctx context.Context, log *slog.Logger, err error) error {
	public := fault.Report(ctx, log, err)
	if errors.Is(err, graph.ErrDeleted) {
		return temporal.NewNonRetryableApplicationError(record.ReasonGraphDeleted, string(public.Code), nil, public.CorrelationID)
	}
	return temporal.NewApplicationError(public.Message, string(public.Code), public.CorrelationID)
}
