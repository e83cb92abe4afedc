// Package pipeline runs work ahead of a consumer that needs the results in order.
package pipeline

import (
	"context"
	"fmt"
	"iter"
	"runtime/debug"
	"sync"
)

// Ahead yields work's result for each item, in order. At most window results
// are being computed or waiting, so one slow item does not make memory grow.
// No goroutine outlives the iteration. A panic of work is that item's error.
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
					var r result
					defer func() { done <- r }()
					defer Recover(&r.err)
					r.value, r.err = work(ctx, item)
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

// Recover, when deferred, turns a panic into an error, so that one table's fault does not end the process.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
	}
}
