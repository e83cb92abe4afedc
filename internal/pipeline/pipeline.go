// Package pipeline runs work ahead of a consumer that needs the results in order.
package pipeline

import (
	"context"
	"iter"
	"sync"
)

// Ahead yields work's result for each item, in order. At most window results
// are being computed or waiting, so one slow item does not make memory grow.
// No goroutine outlives the iteration.
func Ahead[T, R any](ctx context.Context, items []T, window int, work func(context.Context, T) (R, error)) iter.Seq2[R, error] {
	type result struct {
		value R
		err   error
	}
	return func(yield func(R, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()

		var queue []chan result
		for next := 0; next < len(items) || len(queue) > 0; queue = queue[1:] {
			for ; next < len(items) && len(queue) < max(window, 1); next++ {
				item, done := items[next], make(chan result, 1)
				queue = append(queue, done)
				running.Go(func() {
					value, err := work(ctx, item)
					done <- result{value, err}
				})
			}
			if first := <-queue[0]; !yield(first.value, first.err) {
				return
			}
		}
	}
}

// Map returns work's result for each item, or the first error in item order.
func Map[T, R any](ctx context.Context, items []T, window int, work func(context.Context, T) (R, error)) ([]R, error) {
	results := make([]R, 0, len(items))
	for result, err := range Ahead(ctx, items, window, work) {
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}
