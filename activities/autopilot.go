package activities

import (
	"context"

	"go.temporal.io/sdk/activity"

	"github.com/graphkeep/graphkeep/internal/autopilot"
)

// Pilot holds the activity of the autopilot, which acts as a front end does.
type Pilot struct{ Autopilot *autopilot.Service }

// Pass is one look at a graph. A worker that stops leaves it to the next at once, since the root has all its state.
func (p *Pilot) Pass(attempt context.Context, subject autopilot.Subject) (autopilot.Next, error) {
	ctx, end := context.WithCancel(attempt)
	defer end()
	go func() {
		defer end()
		_ = beat(ctx, func() error { return heartbeat(ctx, activity.GetClient(ctx), nil) }) // either end stops the pass
	}()
	go func() {
		defer end()
		select {
		case <-ctx.Done():
		case <-activity.GetWorkerStopChannel(attempt):
		}
	}()
	next, err := p.Autopilot.Pass(ctx, subject)
	if err != nil && ctx.Err() == nil {
		return next, failure(ctx, p.Autopilot.Operations.Log.With("graph", subject.Graph), err)
	}
	return next, nil
}
