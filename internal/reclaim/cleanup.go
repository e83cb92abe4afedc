// Package reclaim decides which snapshots and commits are retained, and deletes the files that none of them needs.
package reclaim

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/rules"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// Cleanup expires the snapshots of a graph's catalog tables, drops old commits, and deletes the files that no retained
// commit reaches. A table that is damaged keeps all its files and is listed as failed; the others are still cleaned.
type Cleanup struct {
	Graph *graph.Graph
	// A commit is dropped if it is outside the newest Keep and older than OlderThanMS.
	Keep, OlderThanMS *uint64
	// RetainLast, if set, is how many snapshots a branch keeps, in place of its table's count and of Keep.
	RetainLast *uint64
	// Tables, unless it is nil, selects the only tables that lose snapshots or files.
	Tables []string
	Rules  rules.Set
	// Confirm is false for a preview, which writes nothing.
	Confirm bool
	// Grace spares young files that no commit ever reached. It saves slow writers a
	// retry; what keeps them safe is the epoch.
	Grace time.Duration
	// Progress, if set, is told how many of the files to delete are gone.
	Progress func(contract.Progress)
	About    warehouse.About
	// Runs returns the recorded runs on the graph that have not ended.
	Runs func(context.Context) ([]OpenRun, error)
	// Ledger is told of the commit that expires snapshots. It is nil for a direct run.
	Ledger record.Ledger
	// Published is that commit, if an earlier attempt of the same operation landed it.
	Published string
	// Earlier is the outcome that earlier attempts of the same operation noted. This one counts on from it.
	Earlier contract.Outcome
	// Note, if set, is given the result so far whenever something was removed.
	Note func(context.Context, record.Result) error
	// Log, if set, is told what the outcome of a failed table may not hold, such as a file's path.
	Log *slog.Logger

	scope scope
}

// OpenRun is what cleanup must leave for a run that has not ended.
type OpenRun struct {
	Nonce string
	// Input is a commit that the run still needs, such as the one that it is rewriting.
	Input string
	// Since is set while the run may have pinned a commit and not said which. It needs each head since then.
	Since time.Time
	// Claim is its commit that may have landed, if any.
	Claim *record.Claim
}

// Run previews or performs the cleanup. With an error, the result still counts what was removed.
func (c *Cleanup) Run(ctx context.Context) (record.Result, error) {
	// A cleanup is what frees a full disk, so it may use the room that was held back.
	ctx = storage.WithReserve(ctx)
	// A cached copy would hide that a retained commit is damaged, and the last whole one would go.
	c = new(*c)
	c.Graph = c.Graph.Uncached()
	started := time.Now()
	result := record.Result{Commit: c.Published, Outcome: record.CleanupOutcome(!c.Confirm)}
	if earlier := c.Earlier; c.Confirm && earlier.CommitsRemoved != nil {
		result.Outcome = tally(result.Outcome, *earlier.CommitsRemoved, *earlier.FilesRemoved, *earlier.BytesRemoved)
	}
	if c.Published != "" {
		result.Outcome = withExpired(result.Outcome, c.Earlier)
	}
	err := c.Graph.View(ctx, func(_ graph.Ref, head *graph.Commit) (err error) {
		c.scope, err = scopeOf(ctx, c.Graph, head, c.Tables)
		return err
	})
	if err != nil {
		return result, cmp.Or(context.Cause(ctx), err)
	}
	result, refused, err := c.expire(ctx, result)
	if errors.Is(err, graph.ErrInDoubt) {
		return result, err
	}
	if err != nil {
		return result, cmp.Or(context.Cause(ctx), err)
	}
	var s *sweep
	err = c.Graph.View(ctx, func(ref graph.Ref, head *graph.Commit) (err error) {
		if result.Commit == "" {
			result.Input = head.ID
		}
		s, err = c.mark(ctx, ref, head, refused)
		return err
	})
	if err != nil {
		return result, cmp.Or(context.Cause(ctx), err)
	}
	if !c.Confirm {
		result.Outcome = withExpired(result.Outcome, s.rehearsed)
	}
	result.Outcome = c.withFailures(ctx, result.Outcome, s.live.doubts)
	result.Outcome = c.withFailures(ctx, result.Outcome, s.refused)
	if c.Confirm {
		result.Timings.GateHoldMS = new(*cmp.Or(result.Timings.GateHoldMS, new(uint64)) + record.Milliseconds(s.held))
	}
	ctx, deletes := storage.WatchDeletes(ctx)
	err = s.remove(ctx, &result)
	result.Outcome = withWarning(result.Outcome, deletes)
	result.Timings.ComputeMS = new(record.Milliseconds(time.Since(started)))
	return result, err
}

// mark finds the garbage and, unless this is a preview, condemns it. refused holds the tables whose
// snapshots could not expire.
func (c *Cleanup) mark(ctx context.Context, ref graph.Ref, head *graph.Commit, refused doubts) (_ *sweep, err error) {
	s := &sweep{Cleanup: c, start: ref, refused: doubts{}}
	if !c.Confirm {
		head, refused, err = s.rehearse(ctx, head)
		if err != nil {
			return nil, err
		}
	}
	err = s.survey(ctx, head, refused)
	if err != nil || !c.Confirm {
		return s, err
	}
	return s, s.condemn(ctx)
}
