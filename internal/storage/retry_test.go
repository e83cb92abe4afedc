package storage

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAnOutageIsWaitedOutForAsLongAsTheCallerAllows(t *testing.T) {
	const longestPause = 3200 * time.Millisecond
	for name, c := range map[string]struct {
		// An outage of 0 never ends.
		outage, patience, deadline, cancelAt time.Duration
		earliest, latest                     time.Duration
	}{
		"half a second": {outage: time.Second / 2, earliest: time.Second / 2, latest: 2 * time.Second},
		"half a minute": {outage: 30 * time.Second, earliest: 30 * time.Second, latest: 30*time.Second + longestPause},
		"lasting":       {earliest: 2*time.Minute - longestPause, latest: 2 * time.Minute},
		"less patience": {patience: time.Second, earliest: time.Second / 4, latest: time.Second},
		"a deadline":    {deadline: 5 * time.Second, earliest: time.Second, latest: 5*time.Second - 1},
		"cancelled":     {cancelAt: time.Minute, earliest: time.Minute, latest: time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			switch {
			case c.patience > 0:
				ctx = WithPatience(ctx, c.patience)
			case c.deadline > 0:
				var stop context.CancelFunc
				ctx, stop = context.WithTimeout(ctx, c.deadline)
				defer stop()
			case c.cancelAt > 0:
				time.AfterFunc(c.cancelAt, cancel)
			}
			started, counted, sent := time.Now(), Retries(), 0
			err := NewRetrier(ObjectStore, worthRepeating).Do(ctx, func() error {
				sent++
				if c.outage == 0 || time.Since(started) < c.outage {
					return errFailing
				}
				return nil
			})
			require.Equal(t, c.outage == 0, err != nil, name)
			require.WithinRange(t, time.Now(), started.Add(c.earliest), started.Add(c.latest), name)
			require.EqualValues(t, sent-1, Retries()-counted, name)
		})
	}
}

// overloaded is a store whose every put meets a passing fault.
type overloaded struct{ Store }

func (overloaded) Put(ctx context.Context, _ string, _ []byte, _ Version) (Version, error) {
	err := NewRetrier(ObjectStore, worthRepeating).Do(ctx, func() error { return errFailing })
	return Absent, fmt.Errorf("%w: %w", ErrUnknown, err)
}

func TestReplaceWaitsOutAnOutageOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		_, err := Replace(t.Context(), overloaded{}, "x", nil, Absent)
		require.ErrorIs(t, err, ErrUnknown)
		require.Less(t, time.Since(started), usualPatience+time.Second)
	})
}
