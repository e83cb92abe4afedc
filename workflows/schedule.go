package workflows

import (
	"fmt"
	"net/url"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
)

// launcher only names an activity, as acts does.
var launcher *activities.Launcher

// Launch is one firing of a schedule. It waits for a slot, submits the operation under a new id, and ends without
// waiting for the run. One that is skipped ends as Canceled, with the firing as the detail.
func Launch(ctx workflow.Context, standing operations.Standing) (firing contract.Firing, err error) {
	display, info := displayOf(ctx), workflow.GetInfo(ctx)
	for firing.Outcome = contract.FiringPending; firing.Outcome == contract.FiringPending; {
		var wait operations.Wait
		if display.current {
			// After a fault here, the submission finds out what is wrong and says so.
			_ = execute(ctx, bounded, "Wait for a slot", launcher.AwaitSlot, standing).Get(ctx, &wait)
		}
		if ctx.Err() != nil && display.current {
			return firing, ctx.Err()
		}
		if wait.Paused {
			firing = operations.PausedFiring
		} else if firing, err = submit(ctx, standing, wait.Free); err != nil {
			return firing, err
		}
	}
	firing.At = info.WorkflowStartTime.UTC()
	if firing.Outcome == contract.FiringSkipped && display.current {
		workflow.SetCurrentDetails(ctx, "Skipped: "+literal(firing.Reason))
		display.showOutcome(ctx, OutcomeSkipped)
		return firing, temporal.NewCanceledError(firing)
	}
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("Operation [%s](/namespaces/%s/workflows/%[1]s)",
		firing.OperationID, url.PathEscape(info.Namespace)))
	return firing, nil
}

func submit(ctx workflow.Context, standing operations.Standing, mayWait bool) (firing contract.Firing, err error) {
	var id string
	if err := workflow.SideEffect(ctx, func(workflow.Context) any { return record.NewOwnID() }).Get(&id); err != nil {
		return firing, err
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: "Submit " + id, StartToCloseTimeout: time.Minute, RetryPolicy: retries(bounded),
	})
	submitted := workflow.ExecuteActivity(ctx, launcher.SubmitScheduled, standing, id, mayWait)
	if err := submitted.Get(ctx, &firing); err != nil {
		firing = contract.Firing{Outcome: contract.FiringUnknown, OperationID: id, Reason: failureOf(err).Reason}
	}
	return firing, nil
}
