package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/internal/webhook"
)

// notifier only names an activity, as acts does.
var notifier *activities.Notifier

// Notify delivers the webhook of one operation, and keeps trying for a day.
func Notify(ctx workflow.Context, notice activities.Notice) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:             "Send the webhook",
		StartToCloseTimeout: 2 * webhook.SendTimeout, ScheduleToCloseTimeout: 24 * time.Hour,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 10 * time.Minute},
	})
	return workflow.ExecuteActivity(ctx, notifier.SendWebhook, notice).Get(ctx, nil)
}
