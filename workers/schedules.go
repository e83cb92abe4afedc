package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	// launcherType is the Temporal type of a firing's workflow.
	launcherType = "launch"
	// catchUpWindow is how late Temporal may start a firing after it was away.
	catchUpWindow = 5 * time.Minute
	firingsShown  = 5

	stoppedInTemporal = "the firing was stopped in Temporal"
)

func scheduleID(lifetime, name string) string { return "graphkeep-" + lifetime + "-" + name }

// CreateSchedule implements operations.Scheduler.
func (t *Temporal) CreateSchedule(ctx context.Context, standing operations.Standing) error {
	definition := standing.Definition
	var spec client.ScheduleSpec
	if definition.EverySeconds != nil {
		spec.Intervals = []client.ScheduleIntervalSpec{{Every: time.Duration(*definition.EverySeconds) * time.Second}}
	} else {
		spec.CronExpressions = []string{definition.Cron}
	}
	id := scheduleID(standing.Lifetime, definition.Name)
	note := fmt.Sprintf("%s of graph %s, as %s", definition.Request.Kind, standing.Graph, standing.Actor)
	attributes := t.attributes(standing.Graph, standing.Actor)
	_, err := t.client.ScheduleClient().Create(ctx, client.ScheduleOptions{
		ID: id, Spec: spec, CatchupWindow: catchUpWindow,
		// One launcher at a time: all the times that were missed come to one firing at most.
		Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP,
		Note:    note, TypedSearchAttributes: attributes,
		Action: &client.ScheduleWorkflowAction{
			ID: id, Workflow: launcherType, Args: []any{standing}, TaskQueue: t.taskQueue,
			TypedSearchAttributes: attributes,
			StaticSummary:         fmt.Sprintf("Schedule `%s` of graph `%s`", definition.Name, standing.Graph),
		},
	})
	if isInvalid(err) && definition.Cron != "" {
		return operations.ErrBadCron
	} else if err != nil && !errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		return fmt.Errorf("create schedule: %w", err)
	}
	// Temporal's listings lag, and both the limit and the caller's next request rely on them.
	for {
		names, err := t.ScheduleNames(ctx, standing.Lifetime)
		if err != nil || slices.Contains(names, definition.Name) {
			return err
		}
		if err := storage.Sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}

// ScheduleNames implements operations.Scheduler.
func (t *Temporal) ScheduleNames(ctx context.Context, lifetime string) (names []string, err error) {
	entries, err := t.client.ScheduleClient().List(ctx, client.ScheduleListOptions{})
	for err == nil && entries.HasNext() {
		var entry *client.ScheduleListEntry
		if entry, err = entries.Next(); err != nil {
			break
		}
		if name, ours := strings.CutPrefix(entry.ID, scheduleID(lifetime, "")); ours {
			names = append(names, name)
		}
	}
	return names, err
}

// Standings implements operations.Scheduler.
func (t *Temporal) Standings(ctx context.Context, lifetime string) (standings []operations.Standing, err error) {
	names, err := t.ScheduleNames(ctx, lifetime)
	for _, name := range names {
		described, err := t.client.ScheduleClient().GetHandle(ctx, scheduleID(lifetime, name)).Describe(ctx)
		if isGone(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		if standing, ours := standingOf(described.Schedule.Action); ours {
			standings = append(standings, standing)
		}
	}
	return standings, err
}

// ControlSchedule implements operations.Scheduler.
func (t *Temporal) ControlSchedule(
	ctx context.Context, lifetime, name string, verb operations.ScheduleVerb, by string,
) (err error) {
	handle := t.client.ScheduleClient().GetHandle(ctx, scheduleID(lifetime, name))
	switch verb {
	case operations.PauseSchedule:
		err = handle.Pause(ctx, client.SchedulePauseOptions{Note: "paused by " + by})
	case operations.ResumeSchedule:
		err = handle.Unpause(ctx, client.ScheduleUnpauseOptions{Note: "resumed by " + by})
	case operations.RunSchedule:
		err = handle.Trigger(ctx, client.ScheduleTriggerOptions{Overlap: enums.SCHEDULE_OVERLAP_POLICY_BUFFER_ONE})
	}
	return scheduleError(err)
}

// Schedule implements operations.Scheduler.
func (t *Temporal) Schedule(ctx context.Context, lifetime, name string) (contract.Schedule, error) {
	described, err := t.client.ScheduleClient().GetHandle(ctx, scheduleID(lifetime, name)).Describe(ctx)
	if err != nil {
		return contract.Schedule{}, scheduleError(err)
	}
	standing, ours := standingOf(described.Schedule.Action)
	if !ours {
		return contract.Schedule{}, operations.ErrNoSchedule
	}
	info := described.Info
	schedule := contract.Schedule{
		Definition: standing.Definition, Graph: standing.Graph, Principal: standing.Actor,
		Paused: described.Schedule.State.Paused, Missed: uint64(info.NumActionsMissedCatchupWindow + info.NumActionsSkippedOverlap),
	}
	if info.LastUpdateAt.After(info.CreatedAt) {
		schedule.Definition.Cron, schedule.Definition.EverySeconds = timingOf(described.Schedule.Spec)
	}
	if len(info.NextActionTimes) > 0 && !schedule.Paused {
		schedule.NextAt = new(info.NextActionTimes[0].UTC())
	}
	slices.Reverse(info.RecentActions)
	schedule.Firings, err = pipeline.Map(ctx, info.RecentActions[:min(len(info.RecentActions), firingsShown)], firingsShown, t.firing)
	return schedule, err
}

// standingOf is false of a schedule whose action someone replaced with Temporal's own tools.
func standingOf(action client.ScheduleAction) (standing operations.Standing, ours bool) {
	launch, ok := action.(*client.ScheduleWorkflowAction)
	if !ok || len(launch.Args) != 1 {
		return standing, false
	}
	payload, ok := launch.Args[0].(*common.Payload)
	ours = ok && converter.GetDefaultDataConverter().FromPayload(payload, &standing) == nil
	return standing, ours
}

// firing reads a launcher's result, which needs no worker.
func (t *Temporal) firing(ctx context.Context, action client.ScheduleActionResult) (contract.Firing, error) {
	firing := contract.Firing{Outcome: contract.FiringUnknown}
	id, run := action.StartWorkflowResult.WorkflowID, action.StartWorkflowResult.FirstExecutionRunID
	described, err := t.client.DescribeWorkflowExecution(ctx, id, run)
	switch status := described.GetWorkflowExecutionInfo().GetStatus(); {
	case err != nil:
		firing.Reason = "Temporal no longer retains the firing"
	case status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING:
		firing.Outcome = contract.FiringPending
	case status == enums.WORKFLOW_EXECUTION_STATUS_COMPLETED:
		err = t.client.GetWorkflow(ctx, id, run).Get(ctx, &firing)
	case status == enums.WORKFLOW_EXECUTION_STATUS_CANCELED:
		err = t.client.GetWorkflow(ctx, id, run).Get(ctx, nil)
		if skipped, ok := errors.AsType[*temporal.CanceledError](err); ok && skipped.HasDetails() {
			err = skipped.Details(&firing)
		} else if ok {
			firing.Reason, err = stoppedInTemporal, nil
		}
	default:
		firing.Reason = stoppedInTemporal
	}
	firing.At = action.ScheduleTime.UTC()
	return firing, ignoreGone(err)
}

// DeleteSchedule implements operations.Scheduler.
func (t *Temporal) DeleteSchedule(ctx context.Context, lifetime, name string) error {
	return scheduleError(t.client.ScheduleClient().GetHandle(ctx, scheduleID(lifetime, name)).Delete(ctx))
}

func scheduleError(err error) error {
	if isGone(err) {
		return operations.ErrNoSchedule
	}
	return err
}
