package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/operations"
)

// launcher only names an activity, as acts does.
var launcher *activities.Launcher

// Launch is one firing of a schedule. It mints an id, submits the operation
// under it, and ends without waiting for the run.
func Launch(ctx workflow.Context, standing operations.Standing) (firing contract.Firing, err error) {
	var id string
	if err := workflow.SideEffect(ctx, func(workflow.Context) any { return graph.NewID() }).Get(&id); err != nil {
		return firing, err
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: "Submit " + id, StartToCloseTimeout: 30 * time.Second, RetryPolicy: retries(bounded),
	})
	if err := workflow.ExecuteActivity(ctx, launcher.SubmitScheduled, standing, id).Get(ctx, &firing); err != nil {
		firing = contract.Firing{Outcome: contract.FiringUnknown, OperationID: id, Reason: failureOf(err).Reason}
	}
	firing.At = workflow.GetInfo(ctx).WorkflowStartTime.UTC()
	return firing, nil
}
