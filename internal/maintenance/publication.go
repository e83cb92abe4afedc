package maintenance

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
)

// publicationTries bounds how often a run loses main to others before it gives
// up. It loses only by outlasting its lease, which doubles each time.
const publicationTries = 8

// Ledger is where a run says, before it swaps main, which commit may land. It
// holds one claim at most, so a run publishes once at most, however many
// attempts of it are alive.
type Ledger interface {
	// Claim durably records that the candidate may land, and the result if it
	// does. It fails if another claim stands, and with ErrCancelled if the run
	// was cancelled before its first claim.
	Claim(ctx context.Context, candidate graph.Candidate, result Result) error
	// Withdraw removes the claim of a candidate that is proven never to land.
	Withdraw(ctx context.Context, candidate graph.Candidate) error
}

// Unrecorded is the Ledger of a direct run, which has one attempt and no record.
type Unrecorded struct{}

// Claim implements Ledger.
func (Unrecorded) Claim(context.Context, graph.Candidate, Result) error { return nil }

// Withdraw implements Ledger.
func (Unrecorded) Withdraw(context.Context, graph.Candidate) error { return nil }

// Decide ends the doubt about a claimed candidate: taking the gate swaps main,
// after which the candidate is in history or never will be. holder is the
// run's nonce, so the run does not wait for a gate that it left closed.
func Decide(ctx context.Context, g *graph.Graph, holder string, candidate graph.Candidate) (landed bool, err error) {
	held, err := g.TakeGate(ctx, holder, graph.MinLease)
	if err != nil {
		return false, fault.Internal(err, "main cannot be written")
	}
	g.ReleaseGate(ctx, held)
	if candidate.Expired(held) {
		return false, nil
	}
	search, err := g.Find(ctx, candidate, held.Head, math.MaxUint64)
	return search.Landed, err
}

// publication is the one way in which a run's work reaches main.
type publication struct {
	graph  *graph.Graph
	txn    *graph.Txn
	about  graph.About
	ledger Ledger
	// hold bounds each wait of the writers.
	hold time.Duration
	// draft returns the run's updates to head, and its outcome if they land. It is
	// called before the gate is taken and again after, and keeps what still holds.
	draft func(ctx context.Context, ref graph.Ref, head *graph.Commit) ([]graph.Update, contract.Outcome, error)

	result Result
	held   time.Duration
}

func (p *publication) run(ctx context.Context) (Result, error) {
	for try := range publicationTries {
		var updates []graph.Update
		err := p.graph.View(ctx, func(ref graph.Ref, head *graph.Commit) (err error) {
			updates, p.result.Outcome, err = p.draft(ctx, ref, head)
			return err
		})
		if err == nil && len(updates) > 0 {
			if err = p.txn.Sync(ctx, graph.FilesOf(updates)); err == nil {
				err = p.underGate(ctx, min(p.hold, graph.UsualLease<<try))
			}
		}
		if !errors.Is(err, graph.ErrMoved) && !errors.Is(err, graph.ErrCondemned) {
			p.result.Timings.GateHoldMS = new(milliseconds(p.held))
			return p.result, err
		}
	}
	return p.result, fault.Conflict("other commits kept coming before the run could publish within its gate hold; raise the hold")
}

// heldFor is how long the gate that ref shows has kept writers waiting.
func heldFor(ref graph.Ref) time.Duration {
	return min(time.Since(ref.Gate.Since), time.Duration(ref.Gate.LeaseMS)*time.Millisecond)
}

func (p *publication) underGate(ctx context.Context, lease time.Duration) error {
	ref, err := p.graph.TakeGate(ctx, p.about.Nonce, lease)
	if err != nil {
		return fault.Internal(err, "main cannot be written")
	}
	defer func() {
		if p.result.Commit == "" {
			p.graph.ReleaseGate(ctx, ref)
		}
		p.held += heldFor(ref)
	}()

	head, err := p.graph.Commit(ctx, ref.Head)
	if err != nil {
		return err
	}
	updates, outcome, err := p.draft(ctx, ref, head)
	if p.result.Outcome = outcome; err != nil || len(updates) == 0 {
		return err
	}
	commit, err := p.txn.Prepare(ctx, ref, head, p.about, updates)
	if err != nil {
		return err
	}
	// If this attempt dies, the record has the hold up to here.
	p.result.Timings.GateHoldMS = new(milliseconds(p.held + heldFor(ref)))
	if err := p.ledger.Claim(ctx, commit.Candidate(), p.result); err != nil {
		return err
	}

	// A claim is seen through, whatever happens to the caller.
	ctx = context.WithoutCancel(ctx)
	switch err := p.graph.Advance(ctx, ref, commit); {
	case err == nil:
		p.result.Commit = commit.ID
		return nil
	case errors.Is(err, graph.ErrInDoubt):
		return err
	default:
		return cmp.Or(p.ledger.Withdraw(ctx, commit.Candidate()), err)
	}
}
