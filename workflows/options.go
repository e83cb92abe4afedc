package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
)

// The attempts that a step gets. A lasting fault ends the run, but recording
// that end is tried until it works, because only then is the slot free.
const (
	bounded   = 5
	untilDone = 0
)

// heartbeatTimeout is how long a dead worker goes unnoticed.
const heartbeatTimeout = 10 * time.Second

func retries(attempts int32) *temporal.RetryPolicy {
	return &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 5 * time.Second, MaximumAttempts: attempts}
}

// execute runs a step, and shows it as what the workflow is doing.
func execute(ctx workflow.Context, attempts int32, summary string, activity, input any) workflow.Future {
	workflow.SetCurrentDetails(ctx, summary)
	return attempt(ctx, attempts, summary, activity, input)
}

// attempt runs an activity. One that a stopping worker hands over starts again with all its attempts.
func attempt(ctx workflow.Context, attempts int32, summary string, activity, input any) workflow.Future {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: summary,
		// One table can take any time. The heartbeat is what finds a dead worker.
		StartToCloseTimeout: 7 * 24 * time.Hour,
		HeartbeatTimeout:    heartbeatTimeout,
		RetryPolicy:         retries(attempts),
	})
	for {
		step := workflow.ExecuteActivity(ctx, activity, input)
		if failure, ok := errors.AsType[*temporal.ApplicationError](step.Get(ctx, nil)); !ok || failure.Type() != activities.HandedOver {
			return step
		}
	}
}

func local(ctx workflow.Context, summary string, attempts int32) workflow.Context {
	options := workflow.LocalActivityOptions{Summary: summary, StartToCloseTimeout: 5 * time.Second, RetryPolicy: retries(attempts)}
	return workflow.WithLocalActivityOptions(ctx, options)
}
