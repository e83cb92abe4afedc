package workers

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/workflows"
)

// Observe describes a run, which needs no worker.
func (t *Temporal) Observe(
	ctx context.Context, run record.Run, patience time.Duration,
) (observed operations.Observation, err error) {
	described, err := t.client.DescribeWorkflowExecution(ctx, run.OperationID, run.RunID)
	if err != nil {
		return operations.Observation{Ended: isGone(err)}, ignoreGone(err)
	}
	if info := described.GetWorkflowExecutionInfo(); info.GetCloseTime() != nil {
		return operations.Observation{Ended: true}, nil
	}
	for _, pending := range described.GetPendingActivities() {
		// An activity that has not heartbeated yet has no progress to show.
		_ = converter.GetDefaultDataConverter().FromPayloads(pending.GetHeartbeatDetails(), &observed.Progress)
	}
	observed.Unattended = waited(described) > patience
	for _, child := range described.GetPendingChildren() {
		progress, idle, err := t.observeTasks(ctx, child.GetWorkflowId(), patience)
		if ignoreGone(err) != nil {
			return observed, err
		}
		observed.Progress, observed.Unattended = progress, observed.Unattended || idle
	}
	return observed, nil
}

// GiveUp implements operations.Runner.
func (t *Temporal) GiveUp(ctx context.Context, run record.Run) error {
	return t.terminate(ctx, run, "no worker took the run up")
}

// waited is how long a workflow has had work waiting, and none of its activities has had a worker.
func waited(described *workflowservice.DescribeWorkflowExecutionResponse) time.Duration {
	var forWorkflow time.Duration
	if task := described.GetPendingWorkflowTask(); task.GetState() == enums.PENDING_WORKFLOW_TASK_STATE_SCHEDULED {
		forWorkflow = time.Since(task.GetScheduledTime().AsTime())
	}
	var forActivities []time.Duration
	for _, pending := range described.GetPendingActivities() {
		if pending.GetState() != enums.PENDING_ACTIVITY_STATE_SCHEDULED || pending.GetScheduledTime() == nil {
			return forWorkflow
		}
		forActivities = append(forActivities, time.Since(pending.GetScheduledTime().AsTime()))
	}
	if len(forActivities) == 0 {
		return forWorkflow
	}
	return max(forWorkflow, slices.Min(forActivities))
}

// observeTasks describes the workflow of a table's tasks. Those wait long for busy workers, and a
// worker is between two for a moment, so the workflow is idle only if its history is still too.
func (t *Temporal) observeTasks(ctx context.Context, id string, patience time.Duration) (progress *contract.Progress, idle bool, err error) {
	described, err := t.client.DescribeWorkflowExecution(ctx, id, "")
	if err != nil {
		return nil, false, err
	}
	info := described.GetWorkflowExecutionInfo()
	// There is no memo until the workflow's first step.
	_ = converter.GetDefaultDataConverter().FromPayload(info.GetMemo().GetFields()[workflows.ProgressMemo], &progress)
	if waited(described) <= patience {
		return progress, false, nil
	}
	latest, err := t.client.WorkflowService().GetWorkflowExecutionHistoryReverse(ctx, &workflowservice.GetWorkflowExecutionHistoryReverseRequest{
		Namespace: t.namespace, Execution: info.GetExecution(), MaximumPageSize: 1,
	})
	events := latest.GetHistory().GetEvents()
	return progress, len(events) > 0 && time.Since(events[0].GetEventTime().AsTime()) > patience, err
}
