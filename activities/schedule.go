package activities

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/metrics"
	"github.com/graphkeep/graphkeep/internal/operations"
)

// Launcher holds the activity of a schedule's firing, which acts as a front end does.
type Launcher struct{ Operations *operations.Service }

// AwaitSlot waits until a slot is free, or the next firing is due.
func (l *Launcher) AwaitSlot(ctx context.Context, standing operations.Standing) (operations.Wait, error) {
	log := l.Operations.Log.With("schedule", standing.Definition.Name, "graph", standing.Graph)
	ctx, release := untilHandover(ctx)
	defer release()
	go func() {
		defer release()
		_ = beat(ctx, func() error { return heartbeat(ctx, activity.GetClient(ctx), nil) }) // either end stops the wait
	}()
	wait, err := l.Operations.AwaitSlot(ctx, standing)
	switch {
	case err != nil && errors.Is(context.Cause(ctx), errHandover):
		return wait, handOver(ctx, log)
	case err != nil:
		return wait, failure(ctx, log, err)
	case wait.Paused:
		log.InfoContext(ctx, operations.PausedFiring.Reason)
	}
	return wait, nil
}

// SubmitScheduled passes one firing through admission. If it may wait, one that finds no slot stays pending.
func (l *Launcher) SubmitScheduled(
	ctx context.Context, standing operations.Standing, id string, mayWait bool,
) (contract.Firing, error) {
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
	case mayWait && firing.Outcome == contract.FiringSkipped && firing.Code == contract.CodeTooManyRequests:
		return contract.Firing{Outcome: contract.FiringPending}, nil
	case firing.Outcome != contract.FiringSubmitted:
		log.WarnContext(ctx, "schedule firing refused", "outcome", firing.Outcome, "code", firing.Code, "reason", firing.Reason)
	default:
		log.InfoContext(ctx, "schedule fired")
	}
	metrics.CountFiring(kind, firing)
	return firing, nil
}
