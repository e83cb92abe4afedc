package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// tombstone is the content of a deleted swapped object, on a store that would let a put bring a missing one back.
const tombstone = `{"format":"tombstone","version":1,"body":{}}`

// Get implements Store.
func (s *S3) Get(ctx context.Context, key string) ([]byte, Version, error) {
	got, err := s.get(ctx, key, nil)
	if string(got.data) == tombstone {
		return nil, Absent, fmt.Errorf("get %s: %w", s.Location(key), fs.ErrNotExist)
	}
	return got.data, got.version, err
}

// DeleteSwapped implements Store. Some stores ignore If-Match on a missing object. There the object is
// replaced with a tombstone, whose version no writer holds because Get never gives it out.
func (s *S3) DeleteSwapped(ctx context.Context, key string) error {
	if err := s.checkConditions(ctx); err != nil {
		return err
	}
	if !s.quirks.Load().revives {
		return s.delete(ctx, []string{key})
	}
	for {
		_, version, err := s.Get(ctx, key)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil {
			_, err = Replace(ctx, s, key, []byte(tombstone), version)
		}
		if !errors.Is(err, ErrRefused) {
			return err
		}
	}
}

// Put implements Store.
func (s *S3) Put(ctx context.Context, key string, data []byte, from Version) (Version, error) {
	if err := s.checkConditions(ctx); err != nil {
		return Absent, err
	}
	return s.put(ctx, key, data, from, *s.quirks.Load())
}

// put repeats a request also if the last one may have landed, which is safe because the condition lets one copy land
// at most. From then on only success is certain: a refusal may be the work of the earlier copy.
func (s *S3) put(ctx context.Context, key string, data []byte, from Version, q quirks) (version Version, err error) {
	name, err := s.name(key)
	if err != nil {
		return Absent, err
	}
	if q.bareETags {
		from = Version(strings.Trim(string(from), `"`))
	}
	inDoubt := false
	err = s.retry.Do(ctx, func() (err error) {
		wire := &watchedClient{HTTPClient: s.client.Options().HTTPClient}
		version, err = s.sendPut(ctx, wire, name, data, from)
		inDoubt = inDoubt || wire.connected.Load() && !turnedAway(err)
		return err
	})
	switch {
	case err == nil:
		return version, nil
	case inDoubt && conditionFailed(err, from):
		return Absent, fmt.Errorf("%w: put %s: %w", ErrUnknown, s.Location(key), errRepeatRefused)
	case inDoubt:
		return Absent, fmt.Errorf("%w: %w", ErrUnknown, s.failure(ctx, "put", key, err))
	case conditionFailed(err, from):
		return Absent, ErrRefused
	case statusOf(err) == http.StatusNotImplemented:
		err = fmt.Errorf("%w: %w", ErrUnconditional, err)
	}
	return Absent, s.failure(ctx, "put", key, err)
}

func (s *S3) sendPut(ctx context.Context, via s3.HTTPClient, name *string, data []byte, from Version) (Version, error) {
	input := &s3.PutObjectInput{Bucket: &s.bucket, Key: name, Body: bytes.NewReader(data)}
	if from == Absent {
		input.IfNoneMatch = new("*")
	} else {
		input.IfMatch = new(string(from))
	}
	answer, err := s.client.PutObject(ctx, input, func(o *s3.Options) { o.HTTPClient = via })
	if err != nil {
		return Absent, err
	}
	return Version(aws.ToString(answer.ETag)), nil
}

// conditionFailed reports whether the store said that the object is not at version from.
func conditionFailed(err error, from Version) bool {
	_, rejected := rejections[codeOf(err)]
	status := statusOf(err)
	return !rejected && (status == http.StatusPreconditionFailed || status == http.StatusNotFound && from != Absent)
}

// turnedAway reports whether the answer to a put proves that this request wrote nothing. A conflict with another
// write in flight does, but is no refusal yet: the other may have failed too.
func turnedAway(err error) bool {
	_, rejected := rejections[codeOf(err)]
	return rejected || blamesRequest(err) || errors.Is(storeCause(err), errContended) ||
		statusOf(err) == http.StatusNotImplemented
}

// watchedClient notes whether a request got a connection. Without one, nothing left.
type watchedClient struct {
	s3.HTTPClient
	connected atomic.Bool
}

func (c *watchedClient) Do(request *http.Request) (*http.Response, error) {
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { c.connected.Store(true) }}
	answer, err := c.HTTPClient.Do(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err == nil && answer.StatusCode == http.StatusPreconditionFailed {
		// MinIO hangs up after this answer without saying so, which would leave the next put on the connection
		// in doubt. A body that is closed unread keeps the connection out of the pool, and the status says enough.
		_ = answer.Body.Close()
		answer.Body = http.NoBody
	}
	return answer, err
}
