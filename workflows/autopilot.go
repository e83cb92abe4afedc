package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/internal/autopilot"
)

const (
	// AutopilotType is the Temporal type of Autopilot.
	AutopilotType = "autopilot"
	// WakeSignal cuts its pause short.
	WakeSignal = "wake"
	// autopilotEvents is about the most that one of its histories holds.
	autopilotEvents = 500
)

// pilot only names an activity, as acts does.
var pilot *activities.Pilot

// Autopilot makes passes over a graph until one finds that it is off. It carries nothing from one to the next.
func Autopilot(ctx workflow.Context, subject autopilot.Subject) error {
	wake := workflow.GetSignalChannel(ctx, WakeSignal)
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: "Look for work, and see it through", StartToCloseTimeout: 24 * time.Hour, HeartbeatTimeout: heartbeatTimeout,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: time.Minute},
	})
	for workflow.GetInfo(ctx).GetCurrentHistoryLength() < autopilotEvents {
		// The pass will see whatever these announced.
		for wake.Len() > 0 {
			wake.ReceiveAsync(nil)
		}
		var next autopilot.Next
		if err := workflow.ExecuteActivity(ctx, pilot.Pass, subject).Get(ctx, &next); err != nil {
			return err
		}
		switch {
		case wake.Len() > 0:
		case next.Stop:
			return nil
		case next.Pause > 0:
			wake.ReceiveWithTimeout(ctx, next.Pause, nil)
		}
	}
	return workflow.NewContinueAsNewError(ctx, AutopilotType, subject)
}
