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

// put repeats a request also if the last one may have landed, which is safe because the condition lets one copy land
// at most. From then on only success is certain: a refusal may be the work of the earlier copy.
func (s *S3) put(ctx context.Context, key string, data []byte, from Version) (version Version, err error) {
	name, err := s.name(key)
	if err != nil {
		return Absent, err
	}
	inDoubt := false
	err = s.retry.Do(ctx, func() (err error) {
		wire := &watchedClient{HTTPClient: s.client.Options().HTTPClient}
		version, err = s.sendPut(ctx, wire, name, data, from)
		inDoubt = inDoubt || wire.connected.Load() && !turnedAway(err, from)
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
func turnedAway(err error, from Version) bool {
	_, rejected := rejections[codeOf(err)]
	return rejected || conditionFailed(err, from) || errors.Is(storeCause(err), errContended) ||
		statusOf(err) == http.StatusNotImplemented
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
	if s.checked.Load() {
		return nil
	}
	err := s.probe(ctx, probeDir+rand.Text())
	if errors.Is(err, ErrUnknown) {
		// The doubt is about the probe. The caller's own write was never sent.
		return s.failure(ctx, "try conditional writes at", probeDir, err)
	}
	s.checked.Store(err == nil)
	return err
}

// unchecked is a store whose puts do not wait for the probe.
type unchecked struct{ *S3 }

func (u unchecked) Put(ctx context.Context, key string, data []byte, from Version) (Version, error) {
	return u.put(ctx, key, data, from)
}

func (s *S3) probe(ctx context.Context, key string) error {
	var err error
	step := 0
	expect := func(from Version, refusal bool) (version Version) {
		step++
		if err != nil {
			return Absent
		}
		version, err = Replace(ctx, unchecked{s}, key, fmt.Append(nil, step), from)
		switch refused := errors.Is(err, ErrRefused); {
		case refused && refusal:
			err = nil
		case refused && !errors.Is(err, ErrUnknown), err == nil && (refusal || version == Absent):
			err = ErrUnconditional
		}
		return version
	}
	first := expect(Absent, false)
	expect(Absent, true)
	second := expect(first, false)
	expect(first, true)
	if err == nil {
		// A writer may lack the right to delete. It then leaves one byte behind.
		undeleted := s.delete(ctx, []string{key})
		if undeleted != nil {
			return nil
		}
		expect(second, true)
	}
	if err != nil {
		_ = s.delete(WithPatience(ctx, tidyingPatience), []string{key})
	}
	return err
}
