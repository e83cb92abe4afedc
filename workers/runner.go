package workers

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/workflows"
)

var _ operations.Runner = (*Temporal)(nil)

// Ready fails if Temporal cannot be reached.
func (t *Temporal) Ready(ctx context.Context) error {
	_, err := t.client.WorkflowService().GetSystemInfo(ctx, &workflowservice.GetSystemInfoRequest{})
	return err
}

// Start runs an order's workflow, or joins the one under its id, and waits for its admission.
func (t *Temporal) Start(ctx context.Context, order operations.Order) (admission operations.Admission, err error) {
	// The workflow that a submission joins may be closing, having been refused.
	// Asking again is safe: the record, not Temporal, makes an id run once.
	for range 3 {
		if admission, err = t.start(ctx, order); err == nil || ctx.Err() != nil {
			break
		}
		if _, failed := errors.AsType[*temporal.ApplicationError](err); failed && !closedEarly(err) {
			break
		}
	}
	return admission, err
}

func closedEarly(err error) bool {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && failure.Type() == "AcceptedUpdateCompletedWorkflow"
}

func (t *Temporal) start(ctx context.Context, order operations.Order) (admission operations.Admission, err error) {
	kind := string(order.Request.Kind)
	handle, err := t.client.UpdateWithStartWorkflow(ctx, client.UpdateWithStartWorkflowOptions{
		StartWorkflowOperation: t.client.NewWithStartWorkflowOperation(client.StartWorkflowOptions{
			ID:                       order.OperationID,
			TaskQueue:                t.taskQueue,
			WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
			Memo:                     map[string]any{"graph": order.Graph, "actor": order.Actor},
			StaticSummary:            kind + " of graph " + order.Graph,
		}, kind, order),
		UpdateOptions: client.UpdateWorkflowOptions{
			UpdateID:     graph.NewID(),
			UpdateName:   workflows.AdmitUpdate,
			Args:         []any{order.Digest()},
			WaitForStage: client.WorkflowUpdateStageCompleted,
		},
	})
	if err == nil {
		err = handle.Get(ctx, &admission)
	}
	return admission, err
}

// isGone is true only of Temporal's own word that there is no such run.
func isGone(err error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return gone
}

func ignoreGone(err error) error {
	if isGone(err) {
		return nil
	}
	return err
}

func (t *Temporal) terminate(ctx context.Context, run record.Run, reason string) error {
	return ignoreGone(t.client.TerminateWorkflow(ctx, run.OperationID, run.RunID, reason))
}

// Signal tells a run of a cancellation.
func (t *Temporal) Signal(ctx context.Context, run record.Run, by string) error {
	return t.client.SignalWorkflow(ctx, run.OperationID, run.RunID, workflows.CancelSignal, workflows.CancelRequest{By: by})
}

// EndLeftovers terminates the workflows of a server that was the whole cluster
// and has stopped, so that none resumes. It must return before a worker polls.
func (t *Temporal) EndLeftovers(ctx context.Context, keeper *record.Keeper) error {
	var leftovers []record.Run
	// Listings lag, so the record is what finds the run that matters. Without a
	// readable record no run can act.
	if current, err := keeper.Read(ctx); err == nil && current.Active != nil {
		leftovers = append(leftovers, current.Active.Run())
	} else if fault.Is(err, contract.CodeServiceUnavailable) {
		return err
	}
	// A launcher may go on: it submits under the id that it has, and so learns what became of it.
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("ExecutionStatus = 'Running' AND TaskQueue = '%s' AND WorkflowType != '%s'", t.taskQueue, launcherType)}
	for more := true; more; {
		page, err := t.client.ListWorkflow(ctx, request)
		if err != nil {
			return fmt.Errorf("list leftover workflows: %w", err)
		}
		for _, info := range page.GetExecutions() {
			leftovers = append(leftovers, record.Run{OperationID: info.GetExecution().GetWorkflowId(), RunID: info.GetExecution().GetRunId()})
		}
		request.NextPageToken = page.GetNextPageToken()
		more = len(request.NextPageToken) > 0
	}
	for _, run := range leftovers {
		if err := t.terminate(ctx, run, "the server stopped"); err != nil {
			return fmt.Errorf("end leftover workflow %s: %w", run.OperationID, err)
		}
	}
	return nil
}
