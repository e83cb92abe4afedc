package budget_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestWorkWaitsForItsShareOrItsCancellation(t *testing.T) {
	testkit.SetBudget(t, 800)
	synctest.Test(t, func(t *testing.T) {
		_, release, err := budget.Tasks.Take(t.Context(), 300)
		require.NoError(t, err)
		ended := make(chan error, 2)
		wait := func(ctx context.Context) {
			_, _, err := budget.Tasks.Take(ctx, 200)
			ended <- err
		}
		doomed, cancel := context.WithCancelCause(t.Context())
		go wait(doomed)
		go wait(t.Context())
		synctest.Wait()
		require.Empty(t, ended)

		cause := errors.New("no longer wanted")
		cancel(cause)
		require.ErrorIs(t, <-ended, cause)
		release()
		release()
		require.NoError(t, <-ended)
	})
}

// synctest fails a test in which all work waits.
func TestOversizedNestedAndUnrelatedWorkDoesNotWait(t *testing.T) {
	testkit.SetBudget(t, 800)
	synctest.Test(t, func(t *testing.T) {
		for _, pool := range []budget.Pool{budget.Tasks, budget.Exports, budget.Loads, budget.LongLines} {
			inner, _, err := pool.Take(t.Context(), 1<<40)
			require.NoError(t, err)
			_, _, err = pool.Take(inner, 1<<40)
			require.NoError(t, err)
		}
	})
}
