package system

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	temporalclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/workflows"
)

// found returns the ids, in order, of the workflows that Temporal's listing finds by a query.
func (r *rig) found(query string) (ids []string) {
	r.t.Helper()
	page, err := r.temporal().ListWorkflow(r.t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: query})
	require.NoError(r.t, err)
	for _, info := range page.GetExecutions() {
		ids = append(ids, info.GetExecution().GetWorkflowId())
	}
	slices.Sort(ids)
	return ids
}

// requireFound waits, since a listing lags.
func (r *rig) requireFound(query string, ids ...string) {
	r.t.Helper()
	r.until(fmt.Sprint(query, " found ", ids), func() bool { return slices.Equal(r.found(query), ids) })
}

// running counts the workflows that a query finds, and that have an activity of a type in hand.
func (r *rig) running(query, activity string) (count int) {
	for _, id := range r.found(query) {
		described, err := r.temporal().DescribeWorkflowExecution(r.t.Context(), id, "")
		require.NoError(r.t, err)
		for _, pending := range described.GetPendingActivities() {
			if pending.GetActivityType().GetName() == activity && pending.GetLastHeartbeatTime() != nil {
				count++
			}
		}
	}
	return count
}

// steps names the activities and timers of a workflow's history.
func (r *rig) steps(id string) (names []string) {
	for _, event := range r.history(id, "") {
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
			names = append(names, scheduled.GetActivityType().GetName())
		} else if event.GetEventType() == enums.EVENT_TYPE_TIMER_STARTED {
			names = append(names, "timer")
		}
	}
	return names
}

func TestTemporalShowsHowEachRunEnded(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	ctx, ui := t.Context(), r.temporal()

	cancelled := r.submitUntil(r.faults.stallBefore(writesFragment))
	r.cancel(cancelled)
	require.True(t, temporal.IsCanceledError(r.awaitWorkflow(cancelled)))
	require.Equal(t, []string{"PlanTables", "RewriteTables", "RecordEnd"}, r.steps(cancelled))

	held := r.faults.stallBefore(takesGate)
	terminated := r.submitUntil(held)
	r.terminate(terminated)
	require.Equal(t, contract.StateInterrupted, r.queried(terminated).State)
	held.release()

	r.faults.fail(writesFragment, syscall.ENOSPC)
	failed := r.submit()
	require.ErrorContains(t, r.awaitWorkflow(failed), "the disk is full")
	r.faults.intercept(nil)
	succeeded := r.submit()
	require.NoError(t, r.awaitWorkflow(succeeded))
	require.Equal(t, []string{"PlanTables", "RewriteTables", "PublishCommit"}, r.steps(succeeded))

	r.fragment()
	breakTable(t, r.data, "node:Person")
	partial := r.submit()
	var summary workflows.Summary
	require.NoError(t, ui.GetWorkflow(ctx, partial, "").Get(ctx, &summary))
	require.Equal(t, &workflows.Tables{Count: 1, Keys: []string{"node:Person"}}, summary.Failed)

	r.requireFound("GraphkeepGraph = 'g' AND GraphkeepActor = 'scheduler'", cancelled, terminated, failed, succeeded, partial)
	require.Empty(t, r.found("GraphkeepGraph = 'h'"))
	for outcome, id := range map[string]string{
		"cancelled": cancelled, "failed": failed, "succeeded": succeeded, "partial": partial,
	} {
		r.requireFound(fmt.Sprintf("GraphkeepOutcome = '%s'", outcome), id)
	}

	t.Log("a schedule")
	r.createSchedule("janitor", `{"name":"a","cron":"0 0 29 2 *","request":{"kind":"cleanup"}}`)
	handle := ui.ScheduleClient().GetHandle(ctx, "graphkeep-"+r.data.Lifetime+"-a")
	require.NoError(t, handle.Update(ctx, temporalclient.ScheduleUpdateOptions{
		DoUpdate: func(input temporalclient.ScheduleUpdateInput) (*temporalclient.ScheduleUpdate, error) {
			schedule := input.Description.Schedule
			schedule.Spec = &temporalclient.ScheduleSpec{Intervals: []temporalclient.ScheduleIntervalSpec{{Every: 8000 * time.Hour}}}
			return &temporalclient.ScheduleUpdate{Schedule: &schedule}, nil
		},
	}))
	definition := r.schedules("janitor")[0].Definition
	require.Empty(t, definition.Cron)
	require.EqualValues(t, 8000*3600, *definition.EverySeconds)
	require.NoError(t, handle.Trigger(ctx, temporalclient.ScheduleTriggerOptions{}))
	r.await(r.awaitSubmitted())

	deployment := declaring(testSchema, "g")
	deployment.Policy = strings.ReplaceAll(testPolicy, "janitor", "another")
	r.deploy(deployment)
	_, err := r.graph("operator").RunSchedule(ctx, "a")
	require.NoError(t, err)
	r.awaitSkipped(contract.CodeForbidden)
	r.until("the firing was listed as skipped", func() bool {
		return len(r.found("GraphkeepGraph = 'g' AND GraphkeepOutcome = 'skipped' AND ExecutionStatus = 'Canceled'")) == 1
	})
}

func TestACancelReachesAStepThatNoWorkerHas(t *testing.T) {
	t.Parallel()
	temporal := spareTemporal(t)
	together(t, map[string]func(*testing.T){
		"paused": func(t *testing.T) {
			r := newRig(t, temporal)
			id, ui := r.submitUntil(r.faults.stallBefore(writesFragment)), r.temporal()
			_, err := ui.WorkflowService().PauseActivity(t.Context(), &workflowservice.PauseActivityRequest{
				Namespace: "default", Execution: &common.WorkflowExecution{WorkflowId: id},
				Activity: &workflowservice.PauseActivityRequest_Type{Type: "RewriteTables"},
			})
			require.NoError(t, err)
			r.until("the worker let the step go", func() bool {
				described, err := ui.DescribeWorkflowExecution(t.Context(), id, "")
				require.NoError(t, err)
				return described.GetPendingActivities()[0].GetState() == enums.PENDING_ACTIVITY_STATE_PAUSED
			})
			r.cancel(id)
			r.requireEnd(id, contract.StateCancelled, "cancelled by scheduler")
			r.requireRecovered()
		},
		"the worker has gone": func(t *testing.T) {
			r := newRig(t, temporal)
			id := r.submitUntil(r.faults.stallBefore(writesFragment))
			require.Zero(t, r.signal(syscall.SIGTERM))
			r.flags = append(r.flags, "--no-worker")
			r.serve()
			r.cancel(id)
			r.requireEnd(id, contract.StateCancelled, "cancelled by scheduler")
		},
	})
}
