package testkit

import (
	"context"

	"go.temporal.io/sdk/activity"
)

// Heartbeats hands activities' heartbeats to Temporal's test environment, whose own client ends the process when used.
type Heartbeats struct{}

// RecordActivityHeartbeat implements activities.Heartbeats.
func (Heartbeats) RecordActivityHeartbeat(ctx context.Context, _ []byte, details ...any) error {
	activity.RecordHeartbeat(ctx, details...)
	return nil
}
