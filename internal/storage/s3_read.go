package storage

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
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
	err = s.retry.Do(ctx, func() (err error) {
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
	tail, err := s.get(ctx, key, new(fmt.Sprintf("bytes=-%d", TailBytes)))
	if err != nil {
		return nil, err
	}
	fetch := func(ctx context.Context, offset, length int64) ([]byte, int64, error) {
		got, err := s.get(ctx, key, new(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1)))
		return got.data, got.size, err
	}
	return NewBlockReader(ctx, s.Location(key), tail.size, tail.data, fetch), nil
}
