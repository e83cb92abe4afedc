package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	// Heartbeats carry the progress that lookups show. Temporal Cloud bills each, so those of a long step grow rarer.
	firstHeartbeat, heartbeatInterval = 500 * time.Millisecond, 2500 * time.Millisecond
	// heartbeatPatience leaves time for more heartbeats before Temporal gives up on the attempt.
	heartbeatPatience = 3 * time.Second

	errAbandoned fault.Condition = "Temporal has given up on this attempt"
)

// Heartbeats is the part of a Temporal client that a running activity uses.
type Heartbeats interface {
	RecordActivityHeartbeat(ctx context.Context, taskToken []byte, details ...any) error
}

// beat heartbeats until ctx ends or Temporal gives up on the attempt, and returns which it was.
func beat(ctx context.Context, once func() error) error {
	for pause := firstHeartbeat; ; pause = min(pause+pause/4, heartbeatInterval) {
		if err := storage.Sleep(ctx, pause); err != nil {
			return err
		}
		if err := once(); err != nil {
			return err
		}
	}
}

// heartbeat fails only on Temporal's own word that the attempt is over. The SDK's
// RecordHeartbeat cancels the attempt if one call takes a second, so a busy
// Temporal would throw away long rewrites and use up the run's attempts. Going on
// unheard is safe: the record, not Temporal, decides whether an attempt may act.
func heartbeat(attempt context.Context, to Heartbeats, progress *contract.Progress) error {
	ctx, cancel := context.WithTimeout(attempt, heartbeatPatience)
	defer cancel()
	err := to.RecordActivityHeartbeat(ctx, activity.GetInfo(ctx).TaskToken, progress)
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone || temporal.IsCanceledError(err) ||
		errors.Is(err, activity.ErrActivityPaused) || errors.Is(err, activity.ErrActivityReset) {
		return errAbandoned
	}
	return nil
}
