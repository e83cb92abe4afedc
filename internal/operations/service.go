package operations

import (
	"cmp"
	"context"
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
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// runnerTimeout bounds a call to Temporal that an answer does not depend on.
const runnerTimeout = 2 * time.Second

var (
	errStandalone = fault.Conflict("a standalone server has no operation record; run the command on its root, or serve a cluster")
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
}

// Scope is the operations that one caller can see.
type Scope struct {
	Graph string
	Kinds map[contract.OperationKind]bool
}

func (s Scope) holds(entry *record.Entry) bool {
	return entry != nil && entry.Graph == s.Graph && s.Kinds[entry.Request.Kind]
}

func envelope(operation *contract.Operation) contract.OperationEnvelope {
	if operation == nil {
		return contract.OperationEnvelope{Lookup: contract.LookupUnknown}
	}
	return contract.OperationEnvelope{Lookup: contract.LookupFound, Operation: operation, InProgress: !operation.State.Terminal()}
}

// Submit admits an operation once, however often it is called with its id.
func (s *Service) Submit(ctx context.Context, site cluster.Site, actor, id string, request contract.OperationRequest) (contract.OperationEnvelope, error) {
	s.admitting.RLock()
	defer s.admitting.RUnlock()
	order := Order{Submission: record.Submission{OperationID: id, Graph: site.Name, Lifetime: site.Lifetime, Actor: actor, Request: request}}
	operation, err := s.screen(ctx, site, &order)
	if operation == nil && err == nil {
		operation, err = s.start(ctx, order)
	}
	return envelope(operation), err
}

// screen answers repeats and plain refusals from the record, so that they start
// no workflow. It returns nil, nil for an order that is ready to start.
func (s *Service) screen(ctx context.Context, site cluster.Site, order *Order) (*contract.Operation, error) {
	if s.Draining() {
		return nil, ErrDraining
	}
	if _, err := record.MintedMS(order.OperationID); err != nil {
		return nil, err
	}
	view, err := s.reconcile(ctx)
	if err != nil {
		return nil, err
	}
	if entry, err := view.Retained(order.Submission); entry != nil || err != nil {
		return view.project(entry), err
	}
	if err := s.complete(ctx, site, order); err != nil {
		return nil, err
	}
	if err := view.Admissible(order.OperationID, time.Now()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	if err := s.checkStamp(ctx); err != nil {
		return nil, err
	}
	if err := s.Runner.Ready(ctx); err != nil {
		return nil, fault.Because(fault.Unavailable("Temporal cannot be reached, so nothing was accepted"), err)
	}
	return nil, nil
}

func (s *Service) complete(ctx context.Context, site cluster.Site, order *Order) error {
	order.Attached = site.Attached()
	if err := kinds[order.Request.Kind].complete(s.Settings, site, order); err != nil {
		return err
	}
	switch err := checkTables(ctx, site, order.Request.Tables); {
	case err == nil, fault.Is(err, contract.CodeBadRequest) && !warehouse.Halts(err):
		return err
	case site.Attached():
		return fault.Because(fault.Unavailable("the tables cannot be looked up: %s", fault.Public(err).Message), err)
	default:
		return fault.Because(fault.Unavailable("the graph cannot be read"), err)
	}
}

func (s *Service) start(ctx context.Context, order Order) (*contract.Operation, error) {
	// A caller who hangs up must not leave an admission that Drain cannot see.
	ctx = context.WithoutCancel(ctx)
	deadline, cancel := context.WithTimeout(ctx, s.Settings.AdmissionTimeout)
	defer cancel()
	admission, startErr := s.Runner.Start(deadline, order)
	if admission.Refusal != nil {
		return nil, admission.Refusal
	}
	if admission.Operation != nil {
		return admission.Operation, nil
	}

	ctx, cancel = context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	if current, err := s.Cluster.Record.Read(ctx); err == nil {
		if entry, err := current.Retained(order.Submission); entry != nil || err != nil {
			return view{Record: current}.project(entry), err
		}
	}
	if startErr == nil {
		return nil, fault.New(contract.CodeTooManyRequests, "the cluster is admitting another request under the id %s", order.OperationID)
	}
	return nil, fault.Because(fault.Unknown("the submission got no definite answer, and may still be accepted; look up %s", order.OperationID), startErr)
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
	if err == nil && current.Active != nil && current.Active.OperationID == id {
		// The run watches the record, so a lost signal only leaves its history poorer.
		ctx, cancel := context.WithTimeout(ctx, runnerTimeout)
		defer cancel()
		if err := s.Runner.Signal(ctx, current.Active.Run(), cancellation.By); err != nil {
			s.Log.DebugContext(ctx, "the cancel signal was not delivered", "operation_id", id, "error", err)
		}
	}
	return current, err
}

// Draining reports whether Drain was called.
func (s *Service) Draining() bool { return s.draining.Load() }

// Drain refuses further submissions, and waits for those under way.
func (s *Service) Drain() {
	s.draining.Store(true)
	s.admitting.Lock()
	defer s.admitting.Unlock()
}

// CancelForShutdown cancels the active operation and waits for it to end. It is
// for a server that is the whole cluster, after Drain.
func (s *Service) CancelForShutdown(ctx context.Context) error {
	for cancelled := false; ; cancelled = true {
		view, err := s.reconcile(ctx)
		if err != nil || view.Active == nil {
			return err
		}
		if !cancelled {
			_, err = s.cancel(ctx, view.Active.OperationID, record.Shutdown)
		}
		if err = cmp.Or(err, storage.Sleep(ctx, 25*time.Millisecond)); err != nil {
			return err
		}
	}
}
