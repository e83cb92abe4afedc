package operations

import (
	"cmp"
	"context"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// admissionSlack covers the attempts of an admission that a worker began just before its deadline.
const admissionSlack = 20 * time.Second

// Submit admits an operation once, however often it is called with its id.
func (s *Service) Submit(
	ctx context.Context, site cluster.Site, actor, id string, request contract.OperationRequest,
) (contract.OperationEnvelope, error) {
	return s.submit(ctx, site, actor, id, request, func(*maintenance.Bounds) {})
}

// Unasked limits a run that the autopilot chose, beyond the server's own bounds.
type Unasked struct {
	MaxBytes int64
	RunFor   time.Duration
}

// SubmitUnasked is Submit for the autopilot.
func (s *Service) SubmitUnasked(
	ctx context.Context, site cluster.Site, actor, id string, request contract.OperationRequest, limits Unasked,
) (contract.OperationEnvelope, error) {
	within := func(ceiling *int64) *int64 { return new(min(*cmp.Or(ceiling, &limits.MaxBytes), limits.MaxBytes)) }
	return s.submit(ctx, site, actor, id, request, func(b *maintenance.Bounds) {
		b.Unasked, b.Partial = true, true
		b.MaxSourceBytes, b.RunSourceBytes = within(cmp.Or(b.MaxSourceBytes, b.RunSourceBytes)), within(b.RunSourceBytes)
		b.RunFor = min(cmp.Or(b.RunFor, b.GateHold), limits.RunFor)
	})
}

func (s *Service) submit(
	ctx context.Context, site cluster.Site, actor, id string, request contract.OperationRequest,
	tighten func(*maintenance.Bounds),
) (contract.OperationEnvelope, error) {
	s.admitting.RLock()
	defer s.admitting.RUnlock()
	order := Order{Submission: record.Submission{
		OperationID: id, Graph: site.Name, Lifetime: site.Lifetime, Actor: actor, Request: request,
		Terms: record.Terms{Slots: int(s.Settings.Slots)},
	}}
	operation, err := s.screen(ctx, site, &order)
	if operation == nil && err == nil {
		tighten(&order.Bounds)
		operation, err = s.admitInTurn(ctx, order)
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
	return nil, view.Admissible(order.Submission, time.Now())
}

func (s *Service) complete(ctx context.Context, site cluster.Site, order *Order) error {
	order.Attached = site.Attached()
	if err := kinds[order.Request.Kind].complete(s.Settings, site, order); err != nil {
		return err
	}
	switch err := s.checkTables(ctx, site, order); {
	case err == nil, isRefusal(err) && !warehouse.Halts(err):
		return err
	case site.Attached():
		return fault.Because(fault.Unavailable("the tables cannot be looked up: %s", fault.Public(err).Message), err)
	default:
		return fault.Because(fault.Unavailable("the graph cannot be read"), err)
	}
}

func isRefusal(err error) bool {
	return fault.Is(err, contract.CodeBadRequest) || fault.Is(err, contract.CodeForbidden)
}

// admitInTurn lets one submission of this process at a time go to Temporal. Of
// many that race for a slot, the others then get a definite 429 from the record.
func (s *Service) admitInTurn(ctx context.Context, order Order) (*contract.Operation, error) {
	s.makeTurn.Do(func() { s.turn = make(chan struct{}, 1) })
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-time.After(s.Settings.AdmissionTimeout):
		return nil, fault.New(contract.CodeTooManyRequests, "the server is busy admitting other submissions")
	}
	current, err := s.Cluster.Record.Read(ctx)
	if err != nil {
		return nil, err
	}
	if entry, err := current.Retained(order.Submission); entry != nil || err != nil {
		return view{Record: current}.project(entry), err
	}
	if err := current.Admissible(order.Submission, time.Now()); err != nil {
		return nil, err
	}
	if err := s.checkRunner(ctx); err != nil {
		return nil, err
	}
	// The second half is for a worker whose clock is ahead.
	order.AdmitBy = time.Now().UTC().Add(2 * s.Settings.AdmissionTimeout)
	// A caller who hangs up must not leave an admission that Drain cannot see.
	ctx = context.WithoutCancel(ctx)
	if err := s.grant(ctx, order.pass()); err != nil {
		return nil, err
	}
	defer s.revoke(ctx, order.pass())
	return s.start(ctx, order)
}

func (s *Service) checkRunner(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	if err := s.checkStamp(ctx); err != nil {
		return err
	}
	if err := s.Runner.Ready(ctx); err != nil {
		return fault.Because(fault.Unavailable("Temporal cannot be reached, so nothing was accepted"), err)
	}
	return nil
}

func (s *Service) start(ctx context.Context, order Order) (*contract.Operation, error) {
	deadline, cancel := context.WithTimeout(ctx, s.Settings.AdmissionTimeout)
	defer cancel()
	admission, startErr := s.Runner.Start(deadline, order)
	if admission.Refusal != nil {
		return nil, admission.Refusal
	}
	if admission.Operation != nil {
		return admission.Operation, nil
	}

	ctx, cancel = context.WithTimeout(ctx, 2*runnerTimeout)
	defer cancel()
	current, readErr := s.Cluster.Record.Read(ctx)
	if readErr == nil {
		if entry, err := current.Retained(order.Submission); entry != nil || err != nil {
			return view{Record: current}.project(entry), err
		}
	}
	if startErr == nil {
		return nil, fault.New(contract.CodeTooManyRequests,
			"the cluster is admitting another request under the id %s", order.OperationID)
	}
	if readErr == nil && s.withdraw(ctx, order.OperationID) {
		return nil, fault.Unavailable("no worker took the submission within %s, so nothing was accepted",
			s.Settings.AdmissionTimeout)
	}
	latest := order.AdmitBy.Add(admissionSlack)
	unknown := fault.New(contract.CodeOutcomeUnknown,
		"the submission got no definite answer, and may still be accepted until %s; look up %s",
		latest.Format(time.RFC3339), order.OperationID)
	unknown.AdmissionDeadline = &latest
	return nil, fault.Because(unknown, startErr)
}

// withdraw ends the workflow of a submission that the record does not have, and reports whether no worker ever saw it.
func (s *Service) withdraw(ctx context.Context, id string) bool {
	unseen, err := s.Runner.Withdraw(ctx, id)
	if err != nil {
		s.Log.WarnContext(ctx, "the submission is left to its deadline", "operation_id", id, "error", err)
	}
	return unseen
}
