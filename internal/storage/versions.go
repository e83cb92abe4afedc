package storage

import (
	"context"
	"sync/atomic"
)

// DeleteWatch learns what became of the objects that were deleted under a context.
type DeleteWatch struct{ kept atomic.Bool }

type deleteWatchKey struct{}

// WatchDeletes returns a context whose deletes the watch is told of.
func WatchDeletes(ctx context.Context) (context.Context, *DeleteWatch) {
	watch := &DeleteWatch{}
	return context.WithValue(ctx, deleteWatchKey{}, watch), watch
}

// VersionsKept reports whether an S3 bucket only hid a deleted object, which then still takes up room.
func (w *DeleteWatch) VersionsKept() bool { return w.kept.Load() }

func noteVersionKept(ctx context.Context) {
	if watch, ok := ctx.Value(deleteWatchKey{}).(*DeleteWatch); ok {
		watch.kept.Store(true)
	}
}
