package pipeline

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Pipe runs a producer beside the consumer of what it sends, of which at most depth items wait.
// It returns the first error of either, when both have ended. A panic is an error too.
func Pipe[T any](ctx context.Context, depth int, produce func(send func(T) error) error, consume func(T) error) error {
	running, ctx := errgroup.WithContext(ctx)
	items := make(chan T, depth)
	running.Go(func() (err error) {
		defer close(items)
		defer Recover(&err)
		return produce(func(item T) error {
			select {
			case items <- item:
			case <-ctx.Done():
			}
			return context.Cause(ctx)
		})
	})
	running.Go(func() (err error) {
		defer Recover(&err)
		for item := range items {
			if err := consume(item); err != nil {
				return err
			}
		}
		return nil
	})
	return running.Wait()
}
