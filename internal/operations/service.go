package operations

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/config"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// runnerTimeout bounds a call to Temporal that an answer does not depend on.
const runnerTimeout = 2 * time.Second

var (
	// ErrStandalone refuses what needs a record.
	ErrStandalone = fault.Conflict("a standalone server has no operation record; run the command on its root, or serve a cluster")
	// ErrDraining refuses new work on a server that is stopping.
	ErrDraining = fault.Unavailable("the server is shutting down")
)

// Service is one front end. Any number may serve a cluster.
type Service struct {
	Cluster *cluster.Cluster
	// Runner is nil on a standalone server.
	Runner   Runner
	Settings *config.Settings
	Log      *slog.Logger
	// Sole says that this process is the whole cluster, so no other can take a firing that it refuses.
	Sole bool
	// Stamp names the Temporal behind Runner, as the root's stamp does.
	Stamp string

	draining atomic.Bool
	// admitting is held for reading by each submission, so that Drain can wait them out.
	admitting sync.RWMutex
	// turn holds a value while a submission is with Temporal.
	turn     chan struct{}
	makeTurn sync.Once
	// savings maps the place of each ended operation that was read to its saving.
	savings sync.Map
}

func envelope(operation *contract.Operation) contract.OperationEnvelope {
	if operation == nil {
		return contract.OperationEnvelope{Lookup: contract.LookupUnknown}
	}
	return contract.OperationEnvelope{Lookup: contract.LookupFound, Operation: operation, InProgress: !operation.State.Terminal()}
}

// Lookup answers what the record holds under an id.
func (s *Service) Lookup(ctx context.Context, scope Scope, id string) (contract.OperationEnvelope, error) {
	view, err := s.reconcile(ctx)
	if err != nil || !scope.holds(view.Find(id)) {
		return envelope(nil), err
	}
	return envelope(view.project(view.Find(id))), nil
}

// List returns the retained operations, the last accepted first.
func (s *Service) List(ctx context.Context, scope Scope) (list contract.OperationList, err error) {
	view, err := s.reconcile(ctx)
	if err != nil {
		return list, err
	}
	for _, entry := range view.Entries() {
		if scope.holds(entry) {
			list.Operations = append(list.Operations, *view.project(entry))
		}
	}
	slices.SortStableFunc(list.Operations, func(a, b contract.Operation) int { return b.AcceptedAt.Compare(a.AcceptedAt) })
	return list, nil
}

// Cancel durably asks an operation to stop.
func (s *Service) Cancel(ctx context.Context, scope Scope, actor, id string) (contract.OperationEnvelope, error) {
	current, err := s.reconcile(ctx)
	if err != nil || !scope.holds(current.Find(id)) {
		return envelope(nil), err
	}
	if current.Record, err = s.cancel(ctx, id, record.CancelledBy(actor)); err != nil {
		return envelope(nil), err
	}
	return envelope(current.project(current.Find(id))), nil
}

func (s *Service) cancel(ctx context.Context, id string, cancellation record.Cancellation) (*record.Record, error) {
	now := time.Now()
	current, err := s.Cluster.Record.Update(ctx, func(r *record.Record) error { return r.Cancel(id, cancellation, now) })
	if err != nil {
		return nil, err
	}
	if entry := current.Find(id); entry != nil && current.Holds(entry.Run()) {
		// The run watches the record, so a lost signal only leaves its history poorer.
		ctx, cancel := context.WithTimeout(ctx, runnerTimeout)
		defer cancel()
		err := errors.Join(s.Runner.Signal(ctx, entry.Run(), cancellation.By), s.Runner.Unpause(ctx, entry.Run()))
		if err != nil {
			s.Log.DebugContext(ctx, "the cancel signal was not delivered", "operation_id", id, "error", err)
		}
	}
	return current, nil
}

// Left returns the operation of a run that has left its slot, or nil.
func (s *Service) Left(ctx context.Context, run record.Run) *contract.Operation {
	ctx, cancel := context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	view, err := s.reconcile(ctx)
	if err != nil || view.Holds(run) {
		return nil
	}
	if entry := view.Find(run.OperationID); entry != nil && entry.Run() == run {
		return view.project(entry)
	}
	return nil
}

// Ended returns the ended operations that the record retains, after settling what can be.
func (s *Service) Ended(ctx context.Context) ([]*record.Entry, error) {
	view, err := s.reconcile(ctx)
	if err != nil {
		return nil, err
	}
	return view.Terminal, nil
}

// Draining reports whether Drain was called.
func (s *Service) Draining() bool { return s.draining.Load() }

// Drain refuses further submissions, and waits for those under way.
func (s *Service) Drain() {
	s.draining.Store(true)
	s.admitting.Lock()
	defer s.admitting.Unlock()
}

// CancelForShutdown cancels the running operations and waits for them to end. It is
// for a server that is the whole cluster, after Drain.
func (s *Service) CancelForShutdown(ctx context.Context) error {
	for {
		view, err := s.reconcile(ctx)
		if err != nil || len(view.Running()) == 0 {
			return err
		}
		for _, entry := range view.Running() {
			if entry.Cause != "" {
				continue
			}
			if _, err := s.cancel(ctx, entry.OperationID, record.Shutdown); err != nil {
				return err
			}
		}
		if err := storage.Sleep(ctx, 25*time.Millisecond); err != nil {
			return err
		}
	}
}
