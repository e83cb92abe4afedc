package storage

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// ErrUnconditional means that an object store does not keep the promise of Put.
const ErrUnconditional fault.Condition = "the object store does not enforce conditional writes (If-None-Match and If-Match), so it cannot hold a root"

// probeDir holds the short-lived objects with which a process tries the conditions out.
const probeDir = "probes/"

// Get implements Store.
func (s *S3) Get(ctx context.Context, key string) ([]byte, Version, error) {
	got, err := s.get(ctx, key, nil)
	return got.data, got.version, err
}

// Put implements Store.
func (s *S3) Put(ctx context.Context, key string, data []byte, from Version) (Version, error) {
	if err := s.checkConditions(ctx); err != nil {
		return Absent, err
	}
	return s.put(ctx, key, data, from)
}

// put sends a request again only if the last one definitely wrote nothing. The
// SDK's own retry would meet the first copy, and report a write that landed as refused.
func (s *S3) put(ctx context.Context, key string, data []byte, from Version) (Version, error) {
	name, err := s.name(key)
	if err != nil {
		return Absent, err
	}
	for attempt := 1; ; attempt++ {
		input := &s3.PutObjectInput{Bucket: &s.bucket, Key: name, Body: bytes.NewReader(data)}
		if from == Absent {
			input.IfNoneMatch = new("*")
		} else {
			input.IfMatch = new(string(from))
		}
		wire := &watchedClient{HTTPClient: s.client.Options().HTTPClient}
		answer, err := s.client.PutObject(ctx, input, func(o *s3.Options) { o.Retryer, o.HTTPClient = aws.NopRetryer{}, wire })
		if err == nil {
			return Version(aws.ToString(answer.ETag)), nil
		}
		_, rejected := rejections[codeOf(err)]
		switch status := statusOf(err); {
		case rejected:
			return Absent, s.failure(ctx, "put", key, err)
		case status == http.StatusPreconditionFailed, status == http.StatusNotFound && from != Absent:
			return Absent, ErrRefused
		case codeOf(err) == "ConditionalRequestConflict":
			// Another write was in flight. It may have failed too, so this is no refusal yet.
			err = fmt.Errorf("%w: %w", errContended, err)
		case status == http.StatusNotImplemented:
			return Absent, s.failure(ctx, "put", key, fmt.Errorf("%w: %w", ErrUnconditional, err))
		case wire.connected.Load():
			return Absent, fmt.Errorf("%w: %w", ErrUnknown, s.failure(ctx, "put", key, err))
		}
		if attempt == s3Attempts || Sleep(ctx, backoff(attempt)) != nil {
			return Absent, s.failure(ctx, "put", key, err)
		}
	}
}

// watchedClient notes whether a request got a connection. Without one, nothing left.
type watchedClient struct {
	s3.HTTPClient
	connected atomic.Bool
}

func (c *watchedClient) Do(request *http.Request) (*http.Response, error) {
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { c.connected.Store(true) }}
	return c.HTTPClient.Do(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
}

// checkConditions proves, once, that the store enforces conditions. Some accept
// the headers and ignore them, which would let two commits overwrite each other.
func (s *S3) checkConditions(ctx context.Context) error {
	if s.checked.Load() {
		return nil
	}
	select {
	case s.checking <- struct{}{}:
		defer func() { <-s.checking }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for attempt := 1; !s.checked.Load(); attempt++ {
		err := s.probe(ctx, probeDir+rand.Text())
		if s.checked.Store(err == nil); errors.Is(err, ErrUnknown) {
			if attempt < s3Attempts && Sleep(ctx, backoff(attempt)) == nil {
				continue
			}
			// The doubt is about the probe. The caller's own write was never sent.
			err = s.failure(ctx, "try conditional writes at", probeDir, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *S3) probe(ctx context.Context, key string) error {
	var err error
	step := 0
	expect := func(from Version, refusal bool) (version Version) {
		if step++; err != nil {
			return Absent
		}
		version, err = s.put(ctx, key, fmt.Append(nil, step), from)
		switch refused := errors.Is(err, ErrRefused); {
		case err != nil && !refused:
		case refused != refusal, !refused && version == Absent:
			err = ErrUnconditional
		default:
			err = nil
		}
		return version
	}
	first := expect(Absent, false)
	expect(Absent, true)
	second := expect(first, false)
	expect(first, true)
	// A writer may lack the right to delete. It then leaves one byte behind.
	if s.delete(ctx, []string{key}) == nil && err == nil {
		if expect(second, true); err != nil {
			_ = s.delete(ctx, []string{key})
		}
	}
	return err
}
