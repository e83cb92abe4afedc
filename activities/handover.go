package activities

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/graphkeep/graphkeep/internal/storage"
)

// HandedOver is the type of the error with which a stopping worker gives a step
// back. The workflow schedules the step anew, so it costs the run no attempt.
const HandedOver = "HandedOver"

// handoverGrace lets a step that is nearly done finish on a stopping worker.
const handoverGrace = 2 * time.Second

var errHandover = errors.New("the worker is stopping")

// untilHandover returns a context that ends, with errHandover, soon after the worker is told to stop.
func untilHandover(attempt context.Context) (_ context.Context, release func()) {
	ctx, end := context.WithCancelCause(attempt)
	go func() {
		select {
		case <-ctx.Done():
		case <-activity.GetWorkerStopChannel(attempt):
			if storage.Sleep(ctx, handoverGrace) == nil {
				end(errHandover)
			}
		}
	}()
	return ctx, func() { end(nil) }
}

func handOver(ctx context.Context, log *slog.Logger) error {
	log.InfoContext(ctx, "handing the operation over to another worker")
	return temporal.NewApplicationErrorWithOptions(errHandover.Error(), HandedOver,
		temporal.ApplicationErrorOptions{NonRetryable: true, Category: temporal.ApplicationErrorCategoryBenign})
}
