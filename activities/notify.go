package activities

import (
	"context"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/metrics"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/webhook"
)

// Notifier holds the activity that sends webhooks.
type Notifier struct {
	Operations *operations.Service
	Receiver   *webhook.Receiver
}

// Notice names an operation. What is sent comes from the record, so that no workflow can have its own words signed.
type Notice struct {
	Graph       string `json:"graph"`
	OperationID string `json:"operation_id"`
}

// SendWebhook makes one attempt.
func (n *Notifier) SendWebhook(ctx context.Context, notice Notice) error {
	log := n.Operations.Log.With("operation_id", notice.OperationID)
	operation, err := n.Operations.Find(ctx, notice.Graph, notice.OperationID)
	if err != nil {
		return failure(ctx, log, err)
	}
	if operation == nil || webhook.TypeOf(operation) == "" {
		return temporal.NewNonRetryableApplicationError("the history has no such failure", NotAdmitted, nil)
	}
	err = n.Receiver.Send(ctx, operation)
	metrics.CountWebhook(err == nil)
	if err != nil {
		log.WarnContext(ctx, "webhook not delivered", "attempt", activity.GetInfo(ctx).Attempt, "error", err)
		public := fault.Public(err)
		return temporal.NewApplicationError(public.Message, string(public.Code))
	}
	log.InfoContext(ctx, "webhook delivered")
	return nil
}
