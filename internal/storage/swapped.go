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

// errRepeatRefused goes with ErrUnknown if a put was refused after an earlier copy of it may have landed.
var errRepeatRefused = errors.New("a repeat of it was refused")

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
	end := patienceEnd(ctx)
	version, doubt := store.Put(ctx, key, data, from)
	if !errors.Is(doubt, ErrUnknown) {
		return version, doubt
	}
	moved := errors.Is(doubt, errRepeatRefused)
	for try := 0; try < doubtRetries && !moved; try++ {
		if Sleep(ctx, 10*time.Millisecond<<try) != nil {
			break
		}
		// The puts share one patience, or a lasting outage would be waited out five times.
		version, err := store.Put(WithPatience(ctx, time.Until(end)), key, data, from)
		if err == nil {
			return version, nil
		}
		moved = errors.Is(err, ErrRefused) || errors.Is(err, errRepeatRefused)
	}
	if !moved {
		return Absent, doubt
	}
	// Without this read, a caller that starts over after a refusal never gets past a store that loses every answer.
	now, version, err := store.Get(ctx, key)
	if err == nil && bytes.Equal(now, data) {
		return version, nil
	}
	return Absent, fmt.Errorf("%w: %w", ErrRefused, doubt)
}
