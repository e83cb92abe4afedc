package activities

import (
	"context"

	"go.temporal.io/sdk/activity"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/metrics"
	"github.com/graphkeep/graphkeep/internal/operations"
)

// Launcher holds the activity of a schedule's firing, which acts as a front end does.
type Launcher struct{ Operations *operations.Service }

// SubmitScheduled passes one firing through admission.
func (l *Launcher) SubmitScheduled(ctx context.Context, standing operations.Standing, id string) (contract.Firing, error) {
	kind := standing.Definition.Request.Kind
	log := l.Operations.Log.With("operation_id", id, "schedule", standing.Definition.Name, "graph", standing.Graph, "kind", kind, "actor", standing.Actor)
	firing, err := l.Operations.Fire(ctx, standing, id)
	if firing.Outcome == contract.FiringSkipped && activity.GetInfo(ctx).Attempt > 1 {
		// An earlier attempt's submission may still be on its way to the record.
		firing.Outcome, firing.OperationID = contract.FiringUnknown, id
	}
	switch {
	case err != nil:
		metrics.CountFiring(kind, contract.Firing{Outcome: contract.FiringUnknown})
		log.WarnContext(ctx, "schedule firing got no answer", "error", err)
		return firing, failure(ctx, log, err)
	case firing.Outcome != contract.FiringSubmitted:
		log.WarnContext(ctx, "schedule firing refused", "outcome", firing.Outcome, "code", firing.Code, "reason", firing.Reason)
	default:
		log.InfoContext(ctx, "schedule fired")
	}
	metrics.CountFiring(kind, firing)
	return firing, nil
}
