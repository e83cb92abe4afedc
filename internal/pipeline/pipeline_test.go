package pipeline_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/pipeline"
)

func TestAheadKeepsOrderAndItsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		items, got := []int64{9, 1, 7, 2, 8, 3, 4}, []int64{}
		for item, err := range pipeline.Ahead(t.Context(), items, 3, func(_ context.Context, item int64) (int64, error) {
			started.Add(1)
			time.Sleep(time.Duration(item) * time.Second)
			return item, nil
		}) {
			require.NoError(t, err)
			synctest.Wait()
			require.EqualValues(t, min(len(got)+3, len(items)), started.Load())
			got = append(got, item)
		}
		require.Equal(t, items, got)
	})
}

func TestMapReturnsTheFirstErrorAndEndsTheRest(t *testing.T) {
	var ended atomic.Bool
	_, err := pipeline.Map(t.Context(), []int{0, 1, 2}, 3, func(ctx context.Context, item int) (int, error) {
		if item == 2 {
			<-ctx.Done()
			ended.Store(true)
		}
		return 0, fmt.Errorf("item %d", item)
	})
	require.EqualError(t, err, "item 0")
	require.True(t, ended.Load())
}

func TestAPanicIsItsItemsError(t *testing.T) {
	_, err := pipeline.Map(t.Context(), []int{1, 0}, 2, func(_ context.Context, divisor int) (int, error) { return 1 / divisor, nil })
	require.ErrorContains(t, err, "divide by zero")
}
