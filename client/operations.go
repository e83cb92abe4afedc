package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/graphkeep/graphkeep/contract"
)

const (
	// maxIndefiniteLookups is how many lookups in a row may go without a definite answer.
	maxIndefiniteLookups = 5
	// unknownLookups is how often an id whose response was lost is looked for, since its admission may be under way.
	unknownLookups = 3
	// requestTimeout bounds one request while following an operation, so that silence counts as a lost response.
	requestTimeout = time.Minute
	firstPause     = 10 * time.Millisecond
	failurePause   = 400 * time.Millisecond
	longestPause   = time.Second
)

// NewOperationID mints an id. Keep it before you submit: it is how you learn what happened.
func NewOperationID() string { return ulid.MustNew(ulid.Now(), rand.Reader).String() }

// SubmitOptimize sends one submission. Optimize also deals with a lost response.
func (g *Graph) SubmitOptimize(ctx context.Context, request contract.OptimizeRequest) (contract.OperationEnvelope, error) {
	return call[contract.OperationEnvelope](ctx, g.client, http.MethodPost, g.path+"/operations/optimize", request)
}

// SubmitRewrite sends one submission. Rewrite also deals with a lost response.
func (g *Graph) SubmitRewrite(ctx context.Context, request contract.RewriteRequest) (contract.OperationEnvelope, error) {
	return call[contract.OperationEnvelope](ctx, g.client, http.MethodPost, g.path+"/operations/rewrite", request)
}

// SubmitCleanup sends one submission. Cleanup also deals with a lost response.
func (g *Graph) SubmitCleanup(ctx context.Context, request contract.CleanupRequest) (contract.OperationEnvelope, error) {
	return call[contract.OperationEnvelope](ctx, g.client, http.MethodPost, g.path+"/operations/cleanup", request)
}

// Lookup reads an operation's record.
func (g *Graph) Lookup(ctx context.Context, id string) (contract.OperationEnvelope, error) {
	return call[contract.OperationEnvelope](ctx, g.client, http.MethodGet, g.path+"/operations/"+url.PathEscape(id), nil)
}

// Cancel asks an operation to stop at its next safe boundary.
func (g *Graph) Cancel(ctx context.Context, id string) (contract.OperationEnvelope, error) {
	return call[contract.OperationEnvelope](ctx, g.client, http.MethodPost, g.path+"/operations/"+url.PathEscape(id)+"/cancel", nil)
}

// Operations lists the graph's retained operations, newest first.
func (g *Graph) Operations(ctx context.Context) (contract.OperationList, error) {
	return call[contract.OperationList](ctx, g.client, http.MethodGet, g.path+"/operations", nil)
}

// WaitOptions adjusts how an operation is followed. The context bounds the
// wait, never the operation.
type WaitOptions struct {
	// NoWait returns as soon as the record is known to hold the operation.
	NoWait bool
	// OnUpdate, if set, is called with each record read.
	OnUpdate func(*contract.Operation)
}

// UndecidedError means that the operation's end is not known. It may have run,
// or may yet: look its id up later, and do not take this for a failure.
type UndecidedError struct {
	OperationID string
	Cause       error
}

// Error says why the operation's end is not known.
func (e *UndecidedError) Error() string {
	return fmt.Sprintf("the end of operation %s is not known: %v", e.OperationID, e.Cause)
}

// Unwrap returns a *contract.Error about the operation, and then the cause. The
// cause may be a lookup's refusal, which says nothing of the operation's effects.
func (e *UndecidedError) Unwrap() []error {
	return []error{&contract.Error{
		Message: e.Error(), Code: contract.CodeOutcomeUnknown,
		Disposition: contract.Disposition{Effects: contract.EffectsUnknown, Action: contract.RemedyReconcile},
	}, e.Cause}
}

// Optimize submits once and waits for the terminal record, which may say that
// the run failed. After a lost response it looks the id up, and never submits
// again. The error is a *UndecidedError, returned with the last answer, or else
// a refusal that had no effect.
func (g *Graph) Optimize(ctx context.Context, request contract.OptimizeRequest, options WaitOptions) (contract.OperationEnvelope, error) {
	return g.run(ctx, request.OperationID, options, func(ctx context.Context) (contract.OperationEnvelope, error) {
		return g.SubmitOptimize(ctx, request)
	})
}

// Rewrite is Optimize for a rewrite.
func (g *Graph) Rewrite(ctx context.Context, request contract.RewriteRequest, options WaitOptions) (contract.OperationEnvelope, error) {
	return g.run(ctx, request.OperationID, options, func(ctx context.Context) (contract.OperationEnvelope, error) {
		return g.SubmitRewrite(ctx, request)
	})
}

// Cleanup is Optimize for a cleanup.
func (g *Graph) Cleanup(ctx context.Context, request contract.CleanupRequest, options WaitOptions) (contract.OperationEnvelope, error) {
	return g.run(ctx, request.OperationID, options, func(ctx context.Context) (contract.OperationEnvelope, error) {
		return g.SubmitCleanup(ctx, request)
	})
}

// Wait follows an operation that was submitted before. Any error is a *UndecidedError.
func (g *Graph) Wait(ctx context.Context, id string, options WaitOptions) (contract.OperationEnvelope, error) {
	return g.follow(ctx, id, options, contract.OperationEnvelope{}, 1)
}

func (g *Graph) run(ctx context.Context, id string, options WaitOptions, submit func(context.Context) (contract.OperationEnvelope, error)) (contract.OperationEnvelope, error) {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := submit(bounded)
	if refusal, ok := errors.AsType[*contract.Error](err); ok && refusal.Disposition.Effects == contract.EffectsNone {
		return contract.OperationEnvelope{}, err
	} else if err != nil {
		answer = contract.OperationEnvelope{}
	}
	refusal, _ := errors.AsType[*contract.Error](err)
	answer, err = g.follow(ctx, id, options, answer, unknownLookups)
	undecided, ok := errors.AsType[*UndecidedError](err)
	if ok && answer.Operation == nil && refusal != nil && refusal.AdmissionDeadline != nil {
		undecided.Cause = fmt.Errorf("%w; unless it is accepted by %s, it never runs",
			undecided.Cause, refusal.AdmissionDeadline.Format(time.RFC3339))
	}
	return answer, err
}

// follow looks an id up until its operation is terminal. last is the latest
// answer, if any; patience is how many answers of unknown end the wait.
func (g *Graph) follow(ctx context.Context, id string, options WaitOptions, last contract.OperationEnvelope, patience int) (contract.OperationEnvelope, error) {
	var pause time.Duration
	for indefinite := 0; ; {
		if last.Operation != nil {
			if options.OnUpdate != nil {
				options.OnUpdate(last.Operation)
			}
			if options.NoWait || last.Operation.State.Terminal() {
				return last, nil
			}
			pause, patience = min(max(pause+pause/4, firstPause), longestPause), 1
		}
		select {
		case <-ctx.Done():
			return last, &UndecidedError{id, context.Cause(ctx)}
		case <-time.After(pause):
		}

		bounded, cancel := context.WithTimeout(ctx, requestTimeout)
		answer, err := g.Lookup(bounded, id)
		cancel()
		switch {
		case ctx.Err() != nil && err != nil:
		case err != nil:
			if indefinite++; isDefinite(err) || indefinite == maxIndefiniteLookups {
				return last, &UndecidedError{id, fmt.Errorf("the lookup failed: %w", err)}
			}
			pause = max(pause, failurePause)
		case answer.Operation == nil:
			if patience--; patience == 0 {
				return answer, &UndecidedError{id, errors.New("the record does not hold the id, which does not prove that it never ran")}
			}
			last, indefinite, pause = answer, 0, failurePause
		default:
			last, indefinite = answer, 0
		}
	}
}

// isDefinite reports whether asking again would get the same refusal.
func isDefinite(err error) bool {
	refusal, ok := errors.AsType[*contract.Error](err)
	return ok && (refusal.Disposition.Action == contract.RemedyFix || refusal.Disposition.Action == contract.RemedyRefresh)
}
