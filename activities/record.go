package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// AdmitRequest is the input of Admit.
type AdmitRequest struct {
	operations.Order
	// StartedAs is the run that the workflow's history began in. A reset makes another.
	StartedAs string `json:"started_as"`
}

// Admitted is the record's answer to a workflow's first step.
type Admitted struct {
	operations.Admission
	// Owner is true if the operation is this run's to carry out.
	Owner bool `json:"owner"`
}

// Admit swaps the operation into the record for this run, or says why not.
// A refusal is a result; an error means that the outcome is not known.
func (a *Activities) Admit(ctx context.Context, request AdmitRequest) (Admitted, error) {
	submission := request.Submission
	run, nonce := runOf(ctx), graph.NewID()
	log := a.Log.With("operation_id", run.OperationID)
	var entry *record.Entry
	var refusal, unpassed error
	if a.CheckPass != nil {
		unpassed = a.CheckPass(ctx, request.Order)
	}
	_, err := a.Cluster.Record.Update(ctx, func(r *record.Record) error {
		// Read after the record, so that a deployment which closes the graph later spoils the swap.
		state, err := a.Cluster.State(ctx)
		switch {
		case err != nil:
			return err
		case submission.OperationID != run.OperationID || request.StartedAs != run.RunID:
			refusal = fault.Invalid("this workflow run was not started by a submission of its operation")
		case r.Find(run.OperationID) == nil && state.Graphs[submission.Graph] != submission.Lifetime:
			refusal = fault.Unavailable("a deployment has closed graph %q", submission.Graph)
		case r.Find(run.OperationID) == nil && unpassed != nil:
			refusal = unpassed
		default:
			entry, refusal = r.Admit(submission, run.RunID, nonce, time.Now())
		}
		return refusal
	})
	refused := refusal != nil && errors.Is(err, refusal) || errors.Is(err, record.ErrNotWritten)
	// A passing fault does not show that the record has moved, so an earlier attempt's write may land yet.
	doubted := fault.Is(err, contract.CodeServiceUnavailable) && activity.GetInfo(ctx).Attempt > 1
	if refused && !doubted {
		return Admitted{Admission: operations.Admission{Refusal: fault.Report(ctx, log, err)}}, nil
	}
	if err != nil {
		return Admitted{}, failure(ctx, log, err)
	}
	if entry.Run() == run {
		log.InfoContext(ctx, "operation accepted", "kind", entry.Request.Kind, "graph", entry.Graph, "actor", entry.Principal)
	}
	return Admitted{operations.Admission{Operation: &entry.Operation}, entry.Run() == run}, nil
}

// RecordCancellation swaps a cancellation that came through Temporal into the
// record, which is where every step looks for one. It returns the first request
// that the record took, if the run still holds the slot.
func (a *Activities) RecordCancellation(ctx context.Context, by string) (*contract.CancellationRequest, error) {
	run, now := runOf(ctx), time.Now()
	current, err := a.Cluster.Record.Update(ctx, func(r *record.Record) error {
		if !r.Holds(run) {
			return nil
		}
		return r.Cancel(run.OperationID, record.CancelledBy(by), now)
	})
	if err != nil {
		return nil, failure(ctx, a.Log.With("operation_id", run.OperationID), err)
	}
	if !current.Holds(run) {
		return nil, nil
	}
	return current.Held(run).CancellationRequest, nil
}

// Failure is why a run gave up, in words that the record may hold.
type Failure struct {
	Reason        string `json:"reason"`
	CorrelationID string `json:"correlation_id,omitzero"`
}

// RecordFailure frees the slot of a run that gave up. If a commit of the run may
// have landed it tries to find out, and otherwise leaves that in doubt.
func (a *Activities) RecordFailure(ctx context.Context, cause Failure) (*contract.Operation, error) {
	return a.step(ctx, runOf(ctx), func(ctx context.Context, s *session) error {
		landed, err := s.decideClaim(ctx, cause)
		if err == nil {
			err = s.takeOver(ctx)
		}
		if landed || errors.Is(err, record.ErrNotWritten) {
			return err
		}
		if err != nil {
			s.log.WarnContext(ctx, "the publication is in doubt", "error", err)
		}
		err = s.update(ctx, func(r *record.Record) error { return r.Fail(s.run, cause.Reason, cause.CorrelationID) })
		if err == nil && (s.entry.Request.Kind != contract.KindCleanup || s.site.Attached()) {
			s.discardIfUnpublished(ctx, a.optimizeOf(s, OptimizeStep{}))
		}
		return err
	})
}

// decideClaim deals with a commit to a graph that an earlier attempt claimed: it finishes
// the operation if the commit landed, and otherwise withdraws the claim.
func (s *session) decideClaim(ctx context.Context, cause Failure) (landed bool, err error) {
	claim := s.entry.Claim
	if claim == nil || s.entry.Tally != nil {
		return false, nil
	}
	verdict, err := s.warehouse().Decide(ctx, s.entry.Nonce, *claim)
	if err != nil {
		return false, err
	}
	if verdict == record.Landed {
		return true, s.update(ctx, func(r *record.Record) error { return r.FinishLanded(s.run, *claim, cause.Reason, cause.CorrelationID) })
	}
	return false, s.Withdraw(ctx, *claim)
}

// takeOver makes this attempt the only one that may publish to an attached catalog, and
// settles the commit that an earlier one left in doubt. On a graph it does nothing.
func (s *session) takeOver(ctx context.Context) (err error) {
	if !s.site.Attached() {
		return nil
	}
	s.book, err = s.keeper.OpenBook(ctx, s.run, storage.Sub(s.site.Journal(), warehouse.RunPrefix(s.entry.Nonce)))
	if err != nil || s.book.Standing() == nil {
		return err
	}
	verdict, err := s.warehouse().Decide(ctx, s.entry.Nonce, *s.book.Standing())
	if err != nil {
		return err
	}
	return s.book.Decide(ctx, verdict)
}

// Claim implements record.Ledger.
func (s *session) Claim(ctx context.Context, claim record.Claim, result record.Result) error {
	return s.update(ctx, func(r *record.Record) error { return r.Claim(s.run, claim, result) })
}

// Withdraw implements record.Ledger.
func (s *session) Withdraw(ctx context.Context, claim record.Claim) error {
	return s.update(ctx, func(r *record.Record) error { return r.Withdraw(s.run, claim) })
}

func (s *session) start(ctx context.Context, input string) error {
	now := time.Now()
	return s.update(ctx, func(r *record.Record) error { return r.Start(s.run, input, now) })
}

func (s *session) finish(ctx context.Context, result record.Result) error {
	return s.update(context.WithoutCancel(ctx), func(r *record.Record) error { return r.Finish(s.run, result) })
}
