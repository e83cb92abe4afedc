package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// ErrUnconditional means that an object store does not keep the promise of Put.
const ErrUnconditional fault.Condition = "the object store does not enforce conditional writes " +
	"(If-None-Match and If-Match), so it cannot hold a root"

// probeDir holds the short-lived objects with which a process tries the conditions out.
const probeDir = "probes/"

// quirks are the ways in which a store that can hold a root differs from Amazon S3.
type quirks struct {
	// bareETags is set if If-Match takes an ETag only without its quotes.
	bareETags bool
	// revives is set unless the store was seen to refuse If-Match on a deleted object.
	revives bool
}

// unconditionalError is ErrUnconditional, with the step of the probe that showed it.
type unconditionalError struct{ step string }

func (e unconditionalError) Error() string {
	return fmt.Sprintf("%s: it %s; upgrade it, check that no proxy drops those headers, or keep the root elsewhere",
		ErrUnconditional, e.step)
}

// Unwrap gives the whole text first, since a caller is told of the first condition only.
func (e unconditionalError) Unwrap() []error {
	return []error{fault.Condition(e.Error()), ErrUnconditional}
}

// checkConditions proves, once, that the store enforces conditions. Some accept
// the headers and ignore them, which would let two commits overwrite each other.
func (s *S3) checkConditions(ctx context.Context) error {
	if s.quirks.Load() != nil {
		return nil
	}
	select {
	case s.checking <- struct{}{}:
		defer func() { <-s.checking }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if s.quirks.Load() != nil {
		return nil
	}
	p := &probe{S3: s, key: probeDir + rand.Text()}
	err := p.run(ctx)
	if errors.Is(err, ErrUnknown) {
		// The doubt is about the probe. The caller's own write was never sent.
		return s.failure(ctx, "try conditional writes at", probeDir, err)
	}
	if err == nil {
		s.quirks.Store(&p.found)
	}
	return err
}

// probe tries conditional writes on one object. As a Store, it makes its puts with the quirks found so far.
type probe struct {
	*S3
	key   string
	found quirks
	// writes is the content of the object, so that each version differs.
	writes int
}

func (p *probe) Put(ctx context.Context, key string, data []byte, from Version) (Version, error) {
	return p.put(ctx, key, data, from, p.found)
}

func (p *probe) run(ctx context.Context) error {
	last, err := p.tryConditions(ctx)
	if err == nil {
		err = p.tryDeleted(ctx, last)
	}
	if err != nil {
		p.tidy(ctx)
	}
	return err
}

func (p *probe) tidy(ctx context.Context) {
	_ = p.delete(WithPatience(ctx, tidyingPatience), []string{p.key}) // nothing reads a probe that stays
}

// tryConditions returns the object's last version.
func (p *probe) tryConditions(ctx context.Context) (Version, error) {
	first, err := p.mustWrite(ctx, Absent, "If-None-Match: * on a new key")
	if err != nil {
		return Absent, err
	}
	if err := p.mustRefuse(ctx, Absent, "If-None-Match: * on an object that exists"); err != nil {
		return Absent, err
	}
	second, err := p.mustWrite(ctx, first, "If-Match with the current ETag")
	if errors.Is(err, ErrUnconditional) {
		p.found.bareETags = true
		second, err = p.mustWrite(ctx, first, "If-Match with the current ETag, in quotes or bare")
	}
	if err != nil {
		return Absent, err
	}
	return second, p.mustRefuse(ctx, first, "If-Match with an old ETag")
}

// tryDeleted finds out whether DeleteSwapped has to leave a tombstone.
func (p *probe) tryDeleted(ctx context.Context, last Version) error {
	p.found.revives = true
	// A writer may lack the right to delete. It then leaves one byte behind.
	undeleted := p.delete(ctx, []string{p.key})
	if undeleted != nil {
		return nil
	}
	_, err := p.write(ctx, last)
	switch {
	case errors.Is(err, ErrRefused):
		p.found.revives = false
		return nil
	case err == nil:
		p.tidy(ctx)
	}
	return err
}

func (p *probe) write(ctx context.Context, from Version) (Version, error) {
	p.writes++
	return Replace(ctx, p, p.key, fmt.Append(nil, p.writes), from)
}

func (p *probe) mustWrite(ctx context.Context, from Version, request string) (Version, error) {
	version, err := p.write(ctx, from)
	switch {
	case errors.Is(err, ErrRefused) && !errors.Is(err, ErrUnknown):
		return Absent, unconditionalError{"refused " + request}
	case errors.Is(err, ErrUnconditional):
		return Absent, unconditionalError{"does not implement " + request}
	case err == nil && version == Absent:
		return Absent, unconditionalError{"gave no ETag after " + request}
	}
	return version, err
}

func (p *probe) mustRefuse(ctx context.Context, from Version, request string) error {
	_, err := p.write(ctx, from)
	switch {
	case err == nil:
		return unconditionalError{"accepted " + request}
	case errors.Is(err, ErrRefused):
		return nil
	}
	return err
}
