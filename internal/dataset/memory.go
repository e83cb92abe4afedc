package dataset

import (
	"context"

	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/dataset/rows"
)

const (
	// A load whose commits are under smallLoad needs no share, and so never waits behind a slow client.
	smallLoad = 1 << 20
	// bufferCopies and lineCopies say how often input is copied on its way to a file.
	bufferCopies = 4
	lineCopies   = 8
)

// bufferBytes bounds the input that a load holds, over all its tables, before it writes some out.
func bufferBytes() int64 { return budget.Fit(128<<20) / bufferCopies }

// shares is the memory that a load has taken. It keeps them to its end.
type shares map[budget.Pool]func()

// forBuffer waits for the memory to collect rows in.
func (s shares) forBuffer(ctx context.Context) error {
	return s.take(ctx, budget.Loads, bufferCopies*bufferBytes())
}

// forLongLine waits for the memory to load a line of any length.
func (s shares) forLongLine(ctx context.Context) error {
	if err := s.forBuffer(ctx); err != nil {
		return err
	}
	return s.take(ctx, budget.LongLines, lineCopies*rows.MaxLineBytes)
}

func (s shares) take(ctx context.Context, pool budget.Pool, bytes int64) error {
	if s[pool] != nil {
		return nil
	}
	_, release, err := pool.Take(ctx, bytes)
	if err == nil {
		s[pool] = release
	}
	return err
}

func (s shares) release() {
	for _, release := range s {
		release()
	}
}
