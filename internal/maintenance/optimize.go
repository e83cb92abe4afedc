// Package maintenance is the engine of optimize and cleanup. An optimize is
// three steps over a small Cursor: Plan, Rewrite until the cursor is done, and
// Publish. Each may run in another process than the one before, and any number
// of times. The package knows neither Temporal nor HTTP.
package maintenance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sort"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
)

// ErrCancelled, as the cause of a context's end, stops a run at its next safe boundary.
var ErrCancelled = errors.New("the operation was cancelled")

// Optimize is one run.
type Optimize struct {
	Graph  *graph.Graph
	Bounds Bounds
	// Tables are visited in the order given, and their sidecars verified. If it
	// is nil, all are visited, in key order.
	Tables []string
	// About goes into the run's commit. Its Nonce must be set, and unique to the run.
	About graph.About
	Log   *slog.Logger
	// Progress, if set, is told when the run moves to another table.
	Progress func(contract.Progress)

	order []graph.Entry
}

// Cursor is all that a run carries from step to step. It holds no path and does not grow.
type Cursor struct {
	// Commit is what the rewrites read. Epoch is main's when it was the head.
	Commit  string `json:"commit"`
	Epoch   uint64 `json:"epoch"`
	StartAt string `json:"start_at,omitzero"`
	// Deadline is when the run stops starting tables.
	Deadline time.Time `json:"deadline"`
	// Next is how many of the Total tables have been visited.
	Next  int `json:"next"`
	Total int `json:"total"`
	// Stop, if set, is why the tables from Next on are deferred.
	Stop contract.DeferReason `json:"stop,omitzero"`
	// Journal names the latest page of results in storage.
	Journal       string `json:"journal,omitzero"`
	SourceBytes   int64  `json:"source_bytes"`
	ArtifactBytes int64  `json:"artifact_bytes"`
	ComputeMS     uint64 `json:"compute_ms"`
}

// Done reports whether the run is ready for Publish.
func (c Cursor) Done() bool { return c.Stop != "" || c.Next == c.Total }

// Progress counts the tables visited.
func (c Cursor) Progress() contract.Progress {
	return contract.Progress{TablesDone: uint64(c.Next), TablesTotal: uint64(c.Total)}
}

// Plan pins the head and fixes the order of the tables. A run over all of them
// starts at startAt, or the key after it, and wraps.
func (o *Optimize) Plan(ctx context.Context, startAt string) (cursor Cursor, err error) {
	err = o.Graph.View(ctx, func(ref graph.Ref, head *graph.Commit) error {
		cursor, o.order = Cursor{Commit: head.ID, Epoch: ref.Epoch, Deadline: time.Now().UTC().Add(o.Bounds.GateHold)}, nil
		if o.Tables == nil {
			cursor.StartAt = startAt
		}
		return o.loadOrder(ctx, cursor)
	})
	if err != nil {
		return Cursor{}, err
	}
	cursor.Total = len(o.order)
	if cursor.StartAt != "" && cursor.Total > 0 {
		cursor.StartAt = o.order[0].Key
	}
	// Clean tables at the front need no step of their own, so a run with nothing to do has none.
	for o.Tables == nil && !cursor.Done() && o.Bounds.clean(o.order[cursor.Next]) {
		o.advance(&cursor)
	}
	return cursor, nil
}

// advance moves past the current table, and stops the run if its time is up.
func (o *Optimize) advance(cursor *Cursor) {
	if cursor.Next++; cursor.Next < cursor.Total && !time.Now().Before(cursor.Deadline) {
		cursor.Stop = contract.DeferGateHoldLimit
	}
	if o.Progress != nil {
		o.Progress(cursor.Progress())
	}
}

func (o *Optimize) loadOrder(ctx context.Context, cursor Cursor) error {
	if o.order != nil {
		return nil
	}
	commit, err := o.Graph.Commit(ctx, cursor.Commit)
	if err != nil {
		return err
	}
	if o.Tables != nil {
		o.order, err = Select(ctx, o.Graph, commit, o.Tables)
		return err
	}
	entries, err := o.Graph.Entries(ctx, commit)
	if err != nil {
		return err
	}
	first := sort.Search(len(entries), func(i int) bool { return entries[i].Key >= cursor.StartAt })
	o.order = slices.Concat(entries[first:], entries[:first])
	return nil
}

// Select finds the tables that a request names, and refuses a list that is
// empty, repeats a key or has an unknown one.
func Select(ctx context.Context, g *graph.Graph, commit *graph.Commit, keys []string) ([]graph.Entry, error) {
	if len(keys) == 0 {
		return nil, fault.Invalid("tables is empty; leave it out to optimize every table")
	}
	seen := map[string]bool{}
	return pipeline.Map(ctx, keys, 1, func(ctx context.Context, key string) (graph.Entry, error) {
		if seen[key] {
			return graph.Entry{}, fault.Invalid("tables names %q twice", key)
		}
		seen[key] = true
		entry, found, err := g.Lookup(ctx, commit, key)
		if err == nil && !found {
			err = fault.Invalid("tables names %.160q, which graph %q does not have; a key looks like node:Person", key, g.Name)
		}
		return entry, err
	})
}

// Run is a whole optimize in this process, with no record.
func (o *Optimize) Run(ctx context.Context) (Result, error) {
	cursor, err := o.Plan(ctx, "")
	for err == nil && !cursor.Done() {
		cursor, err = o.Rewrite(ctx, cursor)
	}
	if err != nil {
		return Result{}, err
	}
	return o.Publish(ctx, cursor, Unrecorded{})
}

// explain gives a table's failure in words that may be recorded, and logs the rest.
func explain(ctx context.Context, log *slog.Logger, key string, err error) string {
	public := fault.Report(ctx, log.With("table", key), err)
	if public.CorrelationID == "" {
		return fault.Cut(public.Message)
	}
	suffix := fmt.Sprintf(" (correlation id %s)", public.CorrelationID)
	return fault.Cut(public.Message + suffix)
}

func milliseconds(d time.Duration) uint64 { return uint64(max(d, 0).Milliseconds()) }
