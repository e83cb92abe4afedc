package storage

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
)

const (
	// TailBytes come with the request that opens an object: Parquet files and sidecars are read from the end.
	TailBytes = 64 << 10
	// The rest is fetched in blocks, of which an open object keeps a few for each column being read.
	blockBytes  = 1 << 20
	blocksKept  = 48
	blocksAhead = 2
)

// Fetch reads a range of an object, and also returns the size of the whole.
type Fetch func(ctx context.Context, offset, length int64) (data []byte, size int64, err error)

// NewBlockReader reads a remote object in blocks, and ahead of a reader that goes through it in order.
// tail is the end of the object, if the caller has that already.
func NewBlockReader(ctx context.Context, location string, size int64, tail []byte, fetch Fetch) Reader {
	r := &blockReader{fetch: fetch, location: location, tail: tail, tailAt: size - int64(len(tail))}
	r.ctx, r.cancel = context.WithCancel(ctx)
	return r
}

type blockReader struct {
	fetch    Fetch
	location string
	tail     []byte
	tailAt   int64

	ctx      context.Context
	cancel   context.CancelFunc
	fetching sync.WaitGroup

	mu sync.Mutex
	// blocks ends with the one used last.
	blocks []*block
}

type block struct {
	index int64
	ready chan struct{}
	data  []byte
	err   error
}

func (r *blockReader) Size() int64 { return r.tailAt + int64(len(r.tail)) }

func (r *blockReader) Close() error {
	r.cancel()
	r.fetching.Wait()
	return nil
}

func (r *blockReader) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, fmt.Errorf("read %s at %d: %w", r.location, offset, fs.ErrInvalid)
	}
	for n < len(p) {
		switch at := offset + int64(n); {
		case at >= r.Size():
			return n, io.EOF
		case at >= r.tailAt:
			n += copy(p[n:], r.tail[at-r.tailAt:])
		default:
			b := r.block(at / blockBytes)
			if <-b.ready; b.err != nil {
				return n, b.err
			}
			n += copy(p[n:], b.data[at%blockBytes:])
		}
	}
	return n, nil
}

// block returns a block that is there or on its way. For a reader that comes
// from the block before, it also sends for the next ones.
func (r *blockReader) block(index int64) *block {
	r.mu.Lock()
	defer r.mu.Unlock()
	wanted := r.touch(index)
	if r.find(index-1) >= 0 {
		for next := index + 1; next <= index+blocksAhead && next*blockBytes < r.tailAt; next++ {
			r.touch(next)
		}
	}
	return wanted
}

func (r *blockReader) find(index int64) int {
	return slices.IndexFunc(r.blocks, func(b *block) bool { return b.index == index })
}

func (r *blockReader) touch(index int64) *block {
	if i := r.find(index); i >= 0 {
		b := r.blocks[i]
		r.blocks = append(slices.Delete(r.blocks, i, i+1), b)
		return b
	}
	if len(r.blocks) == blocksKept {
		r.blocks = slices.Delete(r.blocks, 0, 1)
	}
	b := &block{index: index, ready: make(chan struct{})}
	r.blocks = append(r.blocks, b)
	r.fetching.Go(func() { r.fill(b) })
	return b
}

func (r *blockReader) fill(b *block) {
	defer close(b.ready)
	start := b.index * blockBytes
	end := min(start+blockBytes, r.tailAt)
	data, size, err := r.fetch(r.ctx, start, end-start)
	if err == nil && (size != r.Size() || int64(len(data)) != end-start) {
		err = fmt.Errorf("%w: %s changed while it was read", ErrDamaged, r.location)
	}
	b.data, b.err = data, err
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.blocks = slices.DeleteFunc(r.blocks, func(kept *block) bool { return kept == b })
	}
}
