package activities

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestHeartbeatsOfALongStepGrowRare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		count, last, longest := 0, time.Now(), time.Duration(0)
		err := beat(ctx, func() error {
			count, last, longest = count+1, time.Now(), max(longest, time.Since(last))
			return nil
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Less(t, count, 1500)
		require.Less(t, 2*longest+heartbeatPatience, 10*time.Second, "one lost heartbeat must not end the attempt")
	})
}
