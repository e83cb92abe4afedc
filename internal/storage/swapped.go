package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"
)

// doubtRetries is how often a put without a definite answer is sent again.
const doubtRetries = 4

// Replace is Put for callers that can recognise their own write. It repeats a
// put that got no definite answer, which is safe because the condition lets
// one copy land at most. The result is one of:
//
//   - nil: written, or in doubt and then found to hold data;
//   - ErrRefused: the object has moved past from, so no copy can land any more;
//   - ErrRefused and ErrUnknown: the same, but a copy may be what moved it;
//   - ErrUnknown alone: a copy may have landed or may land yet;
//   - another error: not written.
func Replace(ctx context.Context, store Store, key string, data []byte, from Version) (Version, error) {
	version, doubt := store.Put(ctx, key, data, from)
	if !errors.Is(doubt, ErrUnknown) {
		return version, doubt
	}
	for try := range doubtRetries {
		if Sleep(ctx, 10*time.Millisecond<<try) != nil {
			break
		}
		version, err := store.Put(ctx, key, data, from)
		if err == nil {
			return version, nil
		}
		if errors.Is(err, ErrRefused) {
			// Otherwise a caller that starts over after a refusal never gets past a store that loses every answer.
			if now, version, err := store.Get(ctx, key); err == nil && bytes.Equal(now, data) {
				return version, nil
			}
			return Absent, fmt.Errorf("%w: %w", ErrRefused, doubt)
		}
	}
	return Absent, doubt
}

// Sleep waits between attempts, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
