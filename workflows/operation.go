// Package workflows holds Graphkeep's Temporal workflows. Their code is
// deterministic, and their histories must replay in every later release: guard
// any change to the order of their steps with workflow.GetVersion.
package workflows

import (
	"encoding/json"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/operations"
)

// The names by which Temporal clients address an operation's workflow.
const (
	// AdmitUpdate takes a request digest, and answers an admission.
	AdmitUpdate = "admit"
	// CancelSignal takes an optional CancelRequest.
	CancelSignal = "cancel"
	// RecordQuery answers the operation as the workflow knows it.
	RecordQuery = "record"
)

// CancelRequest is the payload of CancelSignal.
type CancelRequest struct {
	By string `json:"by,omitzero"`
}

// anonymous stands for whoever cancels through Temporal without an actor's id.
const anonymous = "temporal"

// acts only names activities; Temporal never calls through it.
var acts *activities.Activities

// operation is the state of one workflow.
type operation struct {
	order operations.Order
	display
	// requested is set by the first update that asks for this order's admission.
	requested bool
	admitted  *activities.Admitted
	// admitErr is set if the admission has no definite answer.
	admitErr error
	record   *contract.Operation
}

// run is what every kind shares: admission, cancellation, and a true end for
// the record. steps returns the operation once it has left the slot.
func run(ctx workflow.Context, order operations.Order, steps func(workflow.Context, *operation) (*contract.Operation, error)) (Summary, error) {
	o := &operation{order: order, display: displayOf(ctx)}
	// Temporal's own cancel must stop the run as any other does, not abandon its activities.
	cancellable := ctx
	ctx, _ = workflow.NewDisconnectedContext(ctx)

	if err := o.admit(ctx); err != nil {
		return Summary{}, err
	}
	if !o.admitted.Owner {
		return Summary{}, o.declined(ctx)
	}
	workflow.Go(ctx, func(ctx workflow.Context) { o.relayCancellation(ctx, cancellable.Done()) })
	ended, err := steps(ctx, o)
	if err != nil {
		err = execute(ctx, untilDone, "Free the slot", acts.RecordFailure, failureOf(err)).Get(ctx, &ended)
	}
	if err != nil {
		return Summary{}, err
	}
	o.record = ended
	summary := summaryOf(ended)
	workflow.SetCurrentDetails(ctx, summary.details())
	o.showOutcome(ctx, summary.outcome())
	switch {
	case ended.State == contract.StateCancelled && o.current:
		return summary, temporal.NewCanceledError(summary)
	case ended.State == contract.StateCancelled && cancellable.Err() != nil:
		return summary, cancellable.Err()
	case ended.State != contract.StateSucceeded && ended.State != contract.StateCancelled:
		return summary, temporal.NewNonRetryableApplicationError(ended.Reason, string(ended.State), nil)
	}
	return summary, nil
}

// admit swaps the operation into the record, and answers the updates that wait
// for that. Only a submission's update leads to it, so a workflow that someone
// starts again or resets by hand admits nothing.
func (o *operation) admit(ctx workflow.Context) error {
	err := errors.Join(
		workflow.SetQueryHandler(ctx, RecordQuery, func() (*contract.Operation, error) { return o.record, nil }),
		workflow.SetUpdateHandler(ctx, AdmitUpdate, o.answer))
	if err != nil {
		return err
	}
	// The update usually comes with the start, and a timer would then only clutter the history.
	if !o.requested || !o.current {
		if _, err := workflow.AwaitWithTimeout(ctx, 10*time.Second, func() bool { return o.requested }); err != nil {
			return err
		}
	}
	if !o.requested {
		return temporal.NewNonRetryableApplicationError("no submission asked for this run; submit operations through Graphkeep", activities.NotAdmitted, nil)
	}

	var admitted activities.Admitted
	request := activities.AdmitRequest{Order: o.order, StartedAs: workflow.GetInfo(ctx).OriginalRunID}
	o.admitErr = workflow.ExecuteLocalActivity(local(ctx, "Record the operation", 3), acts.Admit, request).Get(ctx, &admitted)
	o.admitted, o.record = &admitted, admitted.Operation
	return errors.Join(o.admitErr, workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) }))
}

func (o *operation) answer(ctx workflow.Context, digest string) (operations.Admission, error) {
	if digest != o.order.Digest() {
		return operations.Admission{}, nil
	}
	o.requested = true
	if err := workflow.Await(ctx, func() bool { return o.admitted != nil }); err != nil {
		return operations.Admission{}, err
	}
	return o.admitted.Admission, o.admitErr
}

// words describes a step as it is on the operation's graph or attached catalog.
func (o *operation) words(onGraph, onCatalog string) string {
	if o.order.Attached {
		return onCatalog
	}
	return onGraph
}

// declined keeps the workflow from completing, so that one which did is always one that ran.
func (o *operation) declined(ctx workflow.Context) error {
	reason := "another run has this operation"
	if o.admitted.Refusal != nil {
		reason = o.admitted.Refusal.Message
	}
	if o.current {
		o.showOutcome(ctx, OutcomeSkipped)
		return temporal.NewCanceledError(Summary{Reason: reason})
	}
	return temporal.NewNonRetryableApplicationError(reason, activities.NotAdmitted, nil)
}

// relayCancellation records the first cancellation that comes through Temporal.
func (o *operation) relayCancellation(ctx workflow.Context, cancelled workflow.Channel) {
	var request CancelRequest
	workflow.NewSelector(ctx).
		AddReceive(cancelled, func(workflow.ReceiveChannel, bool) {}).
		AddReceive(workflow.GetSignalChannel(ctx, CancelSignal), func(signals workflow.ReceiveChannel, _ bool) {
			// A payload of any shape still cancels.
			var payload json.RawMessage
			signals.ReceiveAsync(&payload)
			_ = json.Unmarshal(payload, &request)
		}).
		Select(ctx)
	if access.CheckActor(request.By) != nil {
		request.By = anonymous
	}
	var recorded *contract.CancellationRequest
	// It is retried until the workflow ends, so there is no error to handle.
	_ = workflow.ExecuteLocalActivity(local(ctx, "Record the cancellation", untilDone), acts.RecordCancellation, request.By).Get(ctx, &recorded)
	if recorded != nil {
		o.record.CancellationRequest = recorded
	}
}

func failureOf(err error) activities.Failure {
	failure := activities.Failure{Reason: "the workers stopped answering"}
	if temporal.IsPanicError(err) {
		failure.Reason = "an internal error occurred"
	} else if cause, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		failure.Reason = cause.Message()
		_ = cause.Details(&failure.CorrelationID) // not every failure has one
	}
	return failure
}
