package pipeline_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/pipeline"
)

// countTo makes a producer that sends the numbers below a bound, and then returns an error.
func countTo(bound int, last error) func(func(int) error) error {
	return func(send func(int) error) error {
		for n := range bound {
			if err := send(n); err != nil {
				return err
			}
		}
		return last
	}
}

func TestAPipeKeepsOrderAndReportsItsProducersError(t *testing.T) {
	for _, last := range []error{nil, errors.New("cut short")} {
		var got []int
		err := pipeline.Pipe(t.Context(), 2, countTo(5, last), func(n int) error {
			got = append(got, n)
			return nil
		})
		require.Equal(t, last, err)
		require.Equal(t, []int{0, 1, 2, 3, 4}, got)
	}
}

func TestAConsumersFailureEndsItsProducer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full := errors.New("the disk is full")
		require.Equal(t, full, pipeline.Pipe(t.Context(), 2, countTo(1<<60, nil), func(int) error { return full }))
		err := pipeline.Pipe(t.Context(), 2, countTo(1<<60, nil), func(int) error { panic("out of range") })
		require.ErrorContains(t, err, "out of range")
	})
}
