package native

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// GateTries bounds how often a run loses main to others before it gives
// up. It loses only by outlasting its lease, which doubles each time.
const GateTries = 8

// RunCommit is the one way in which a run's work reaches main: under the gate, and claimed first.
type RunCommit struct {
	Graph  *graph.Graph
	Txn    *graph.Txn
	About  warehouse.About
	Ledger record.Ledger
	// Hold bounds each wait of the writers.
	Hold time.Duration
	// Draft returns the run's updates to head, and its outcome if they land. It is
	// called before the gate is taken and again after, and keeps what still holds.
	Draft func(ctx context.Context, ref graph.Ref, head *graph.Commit) ([]graph.Update, contract.Outcome, error)

	result record.Result
	held   time.Duration
}

// Make commits the draft, unless it is empty, and adds that to the run's result so far.
func (c *RunCommit) Make(ctx context.Context, result record.Result) (record.Result, error) {
	c.result = result
	for try := range GateTries {
		err := c.try(ctx, min(c.Hold, graph.UsualLease<<try))
		if !errors.Is(err, graph.ErrMoved) && !errors.Is(err, graph.ErrCondemned) {
			c.result.Timings.GateHoldMS = new(record.Milliseconds(c.held))
			return c.result, err
		}
	}
	return c.result, fault.Conflict("other commits kept coming before the run could publish within its gate hold; raise the hold")
}

func (c *RunCommit) try(ctx context.Context, lease time.Duration) error {
	var updates []graph.Update
	err := c.Graph.View(ctx, func(ref graph.Ref, head *graph.Commit) (err error) {
		updates, c.result.Outcome, err = c.Draft(ctx, ref, head)
		return err
	})
	if err != nil || len(updates) == 0 {
		return err
	}
	if err := c.Txn.Sync(ctx, graph.FilesOf(updates)); err != nil {
		return err
	}
	return c.underGate(ctx, lease)
}

// HeldFor is how long the gate that ref shows has kept writers waiting.
func HeldFor(ref graph.Ref) time.Duration {
	return min(time.Since(ref.Gate.Since), time.Duration(ref.Gate.LeaseMS)*time.Millisecond)
}

func (c *RunCommit) underGate(ctx context.Context, lease time.Duration) error {
	ref, err := c.Graph.TakeGate(ctx, c.About.Nonce, lease)
	if err != nil {
		return fault.Internal(err, "main cannot be written")
	}
	defer func() {
		if c.result.Commit == "" {
			c.Graph.ReleaseGate(ctx, ref)
		}
		c.held += HeldFor(ref)
	}()

	head, err := c.Graph.Commit(ctx, ref.Head)
	if err != nil {
		return err
	}
	var updates []graph.Update
	updates, c.result.Outcome, err = c.Draft(ctx, ref, head)
	if err != nil || len(updates) == 0 {
		return err
	}
	commit, err := c.Txn.Prepare(ctx, ref, head, graph.About(c.About), updates)
	if err != nil {
		return err
	}
	// If this attempt dies, the record has the hold up to here.
	c.result.Timings.GateHoldMS = new(record.Milliseconds(c.held + HeldFor(ref)))
	if err := c.Ledger.Claim(ctx, commit.Claim(), c.result); err != nil {
		return err
	}

	// A claim is seen through, whatever happens to the caller.
	ctx = context.WithoutCancel(ctx)
	switch err := c.Graph.Advance(ctx, ref, commit); {
	case err == nil:
		c.result.Commit = commit.ID
		return nil
	case errors.Is(err, graph.ErrInDoubt):
		return err
	default:
		return cmp.Or(c.Ledger.Withdraw(ctx, commit.Claim()), err)
	}
}
