package workers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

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

// Ready fails if Temporal cannot be reached, or lacks the namespace.
func (t *Temporal) Ready(ctx context.Context) error {
	_, err := t.Identity(ctx)
	if errors.As(err, new(*serviceerror.NamespaceNotFound)) {
		return errors.Join(fault.Condition("its namespace is gone"), err)
	}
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
		if isInvalid(err) && t.hasAttributes.Swap(false) {
			slog.WarnContext(ctx, "workflows go without search attributes until the next start", "error", err)
		}
		if _, failed := errors.AsType[*temporal.ApplicationError](err); failed && !closedEarly(err) {
			break
		}
	}
	if errors.As(err, new(*serviceerror.PermissionDenied)) {
		// One of the SDK's repeats may have been the first to be denied.
		if _, describeErr := t.client.DescribeWorkflowExecution(ctx, order.OperationID, ""); isGone(describeErr) {
			return operations.Admission{Refusal: fault.Report(ctx, slog.Default(), fault.Because(errDenied, err))}, nil
		}
	}
	return admission, err
}

var errDenied = fault.Unavailable("Temporal denies Update-With-Start, so nothing was accepted; " +
	"check its version, its setting frontend.enableExecuteMultiOperation, and this server's rights")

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
			TypedSearchAttributes:    t.attributes(order.Graph, order.Actor),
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

// Withdraw ends the workflow under an id, and reports whether it had one that no worker ever saw.
func (t *Temporal) Withdraw(ctx context.Context, id string) (unseen bool, err error) {
	described, err := t.client.DescribeWorkflowExecution(ctx, id, "")
	info := described.GetWorkflowExecutionInfo()
	if err != nil || info.GetCloseTime() != nil {
		return false, ignoreGone(err)
	}
	run := record.Run{OperationID: id, RunID: info.GetExecution().GetRunId()}
	if err := t.terminate(ctx, run, "the submission was not admitted in time"); err != nil {
		return false, err
	}
	events := t.client.GetWorkflowHistory(ctx, id, run.RunID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		event, err := events.Next()
		if err != nil || event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_STARTED {
			return false, err
		}
	}
	return true, nil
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

// Unpause lets the steps of a run, and its tables' tasks, go on if they were paused with Temporal's tools.
func (t *Temporal) Unpause(ctx context.Context, run record.Run) error {
	return ignoreGone(t.unpause(ctx, run.OperationID, run.RunID))
}

func (t *Temporal) unpause(ctx context.Context, id, runID string) error {
	described, err := t.client.DescribeWorkflowExecution(ctx, id, runID)
	for _, pending := range described.GetPendingActivities() {
		if pending.GetPaused() && err == nil {
			_, err = t.client.WorkflowService().UnpauseActivity(ctx, &workflowservice.UnpauseActivityRequest{
				Namespace: t.namespace, Execution: described.GetWorkflowExecutionInfo().GetExecution(),
				Activity: &workflowservice.UnpauseActivityRequest_Id{Id: pending.GetActivityId()},
			})
		}
	}
	for _, child := range described.GetPendingChildren() {
		err = errors.Join(err, t.unpause(ctx, child.GetWorkflowId(), ""))
	}
	return err
}

// EndLeftovers terminates the workflows of a server that was the whole cluster
// and has stopped, so that none resumes. It must return before a worker polls.
func (t *Temporal) EndLeftovers(ctx context.Context, keeper *record.Keeper) error {
	var leftovers []record.Run
	// Listings lag, so the record is what finds the runs that matter. Without a
	// readable record no run can act.
	if current, err := keeper.Read(ctx); err == nil {
		for _, entry := range current.Running() {
			leftovers = append(leftovers, entry.Run())
		}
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
