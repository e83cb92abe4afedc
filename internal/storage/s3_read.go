package storage

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	// tailBytes come with the request that opens an object: Parquet files and sidecars are read from the end.
	tailBytes = 64 << 10
	// The rest is fetched in blocks, of which an open object keeps a few for each column being read.
	blockBytes  = 1 << 20
	blocksKept  = 48
	blocksAhead = 2
)

// fetched is an object, or a range of it.
type fetched struct {
	data    []byte
	version Version
	// size is that of the whole object.
	size int64
}

func (s *S3) get(ctx context.Context, key string, byteRange *string) (got fetched, err error) {
	name, err := s.name(key)
	if err != nil {
		return fetched{}, err
	}
	err = s.retry.do(ctx, func() (err error) {
		got, err = s.sendGet(ctx, name, byteRange)
		return err
	})
	if err != nil {
		return fetched{}, s.failure(ctx, "get", key, err)
	}
	return got, nil
}

func (s *S3) sendGet(ctx context.Context, name, byteRange *string) (fetched, error) {
	answer, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: name, Range: byteRange})
	if codeOf(err) == "InvalidRange" {
		// An empty object has no range at all.
		return fetched{}, nil
	}
	if err != nil {
		return fetched{}, err
	}
	body := bytes.NewBuffer(make([]byte, 0, min(max(aws.ToInt64(answer.ContentLength), 0), partBytes)+bytes.MinRead))
	size, err := body.ReadFrom(answer.Body)
	_ = answer.Body.Close() // the read has the error
	if err != nil {
		return fetched{}, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	_, total, ranged := strings.Cut(aws.ToString(answer.ContentRange), "/")
	if ranged {
		size, err = strconv.ParseInt(total, 10, 64)
	}
	return fetched{body.Bytes(), Version(aws.ToString(answer.ETag)), size}, err
}

// Read implements Store.
func (s *S3) Read(ctx context.Context, key string) ([]byte, error) {
	got, err := s.get(ctx, key, nil)
	return got.data, err
}

// Open implements Store. It sends no HEAD, whose 404 does not tell a missing bucket from a missing object.
func (s *S3) Open(ctx context.Context, key string) (Reader, error) {
	tail, err := s.get(ctx, key, new(fmt.Sprintf("bytes=-%d", tailBytes)))
	if err != nil {
		return nil, err
	}
	r := &s3Reader{store: s, key: key, tail: tail.data, tailAt: tail.size - int64(len(tail.data))}
	r.ctx, r.cancel = context.WithCancel(ctx)
	return r, nil
}

type s3Reader struct {
	store  *S3
	key    string
	tail   []byte
	tailAt int64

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

func (r *s3Reader) Size() int64 { return r.tailAt + int64(len(r.tail)) }

func (r *s3Reader) Close() error {
	r.cancel()
	r.fetching.Wait()
	return nil
}

func (r *s3Reader) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, fmt.Errorf("read %s at %d: %w", r.key, offset, fs.ErrInvalid)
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
func (r *s3Reader) block(index int64) *block {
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

func (r *s3Reader) find(index int64) int {
	return slices.IndexFunc(r.blocks, func(b *block) bool { return b.index == index })
}

func (r *s3Reader) touch(index int64) *block {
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

func (r *s3Reader) fill(b *block) {
	defer close(b.ready)
	start := b.index * blockBytes
	end := min(start+blockBytes, r.tailAt)
	got, err := r.store.get(r.ctx, r.key, new(fmt.Sprintf("bytes=%d-%d", start, end-1)))
	if err == nil && (got.size != r.Size() || int64(len(got.data)) != end-start) {
		err = fmt.Errorf("%w: %s changed while it was read", ErrDamaged, r.store.Location(r.key))
	}
	if b.data, b.err = got.data, err; err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.blocks = slices.DeleteFunc(r.blocks, func(kept *block) bool { return kept == b })
	}
}
