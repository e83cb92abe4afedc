package storage

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	// usualPatience is how long a request is repeated after its first passing fault, unless the context says otherwise.
	usualPatience = 2 * time.Minute
	// warningInterval keeps the many requests that meet one outage from flooding the log.
	warningInterval = 10 * time.Second
)

type patienceKey struct{}

// WithPatience sets how long each request under ctx is repeated after a passing fault. It is for callers on whom
// somebody waits. Unlike a deadline it cuts no request short, so it never puts a write in doubt by itself.
func WithPatience(ctx context.Context, patience time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, patience)
}

// patienceEnd is when a request that fails now is given up.
func patienceEnd(ctx context.Context) time.Time {
	patience, set := ctx.Value(patienceKey{}).(time.Duration)
	if !set {
		patience = usualPatience
	}
	end := time.Now().Add(patience)
	deadline, set := ctx.Deadline()
	if set && deadline.Before(end) {
		return deadline
	}
	return end
}

var retries atomic.Uint64

// Retries counts the requests to object stores that this process has repeated.
func Retries() uint64 { return retries.Load() }

// Retrier repeats the requests to one service.
type Retrier struct {
	// service is how the log names it.
	service string
	// passing reports whether a failed attempt is worth another.
	passing func(err error, attempt int) bool
	// maxAttempts is 0 if only time limits them.
	maxAttempts int
	pause       func(attempt int) time.Duration
	warned      atomic.Pointer[time.Time]
}

// ObjectStore is the service whose repeated requests Retries counts.
const ObjectStore = "the object store"

// NewRetrier returns a Retrier that repeats a request for as long as passing says so, within the context's patience.
func NewRetrier(service string, passing func(err error, attempt int) bool) *Retrier {
	return &Retrier{service: service, passing: passing, pause: backoff}
}

// backoff is the pause after a failed attempt: about 75 ms at first, and at most 3.2 s.
func backoff(attempt int) time.Duration {
	least := 25 * time.Millisecond << min(attempt, 6)
	return least + rand.N(least)
}

// Do calls send until it ends without a passing fault, or until ctx or its patience ends, and returns send's last
// error. It starts no pause that would outlast a deadline, so that the caller learns of the fault in time to report it.
func (r *Retrier) Do(ctx context.Context, send func() error) error {
	var end time.Time
	for attempt := 1; ; attempt++ {
		err := send()
		if err == nil || ctx.Err() != nil || attempt == r.maxAttempts || !r.passing(err, attempt) {
			return err
		}
		if attempt == 1 {
			end = patienceEnd(ctx)
		}
		pause := r.pause(attempt)
		if pause >= time.Until(end) {
			return err
		}
		r.warn(ctx, err, end)
		if Sleep(ctx, pause) != nil {
			return err
		}
		if r.service == ObjectStore {
			retries.Add(1)
		}
	}
}

func (r *Retrier) warn(ctx context.Context, err error, end time.Time) {
	last := r.warned.Load()
	if last != nil && time.Since(*last) < warningInterval {
		return
	}
	if r.warned.CompareAndSwap(last, new(time.Now())) {
		slog.WarnContext(ctx, "a request to "+r.service+" failed, and will be repeated",
			"for_up_to", time.Until(end).Round(time.Second).String(), "error", err.Error())
	}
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
