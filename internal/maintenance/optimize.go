// Package maintenance is one optimize over a warehouse: the order of its tables, its budgets, its
// journal and its outcome. A run is three steps over a small Cursor: Plan, Rewrite until the
// cursor is done, and Publish. Each may run in another process than the one before, and any number
// of times. The package knows neither Temporal nor HTTP.
package maintenance

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sort"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// Optimize is one run.
type Optimize struct {
	Warehouse warehouse.Warehouse
	Bounds    Bounds
	// Tables selects the tables to visit, in order. If it is nil, all are visited, in key order.
	Tables []string
	// Options makes the run a rewrite. They have passed CheckRewrite.
	Options *contract.RewriteOptions
	// About goes into the run's commit. Its Nonce must be set, and unique to the run.
	About warehouse.About
	Log   *slog.Logger
	// Progress, if set, is told when the run moves to another table, and when a task ends.
	Progress func(contract.Progress)
	// Tasks is how many tasks this process runs at once. 0 is one for each core.
	Tasks int
	// Spreads lets Rewrite stop at a large table with its plan stored, for other processes to share.
	Spreads bool
	// Book is needed by the steps of a run on a warehouse that is not atomic, and is otherwise nil.
	Book *record.Book
	// Memo, if set, keeps from run to run which tables needed nothing.
	Memo storage.Store

	order []warehouse.Listing
	idle  *idleTables
	// ownPages holds the journal pages that this value wrote. A cleanup spares only a recorded run's journal.
	ownPages map[string]*journalPage
	// These are from the last Publish: the files that it knew of, those that its commit needs, and the journal's parts that it read.
	known     []string
	needed    []string
	readPages map[string]bool
}

// Cursor is all that a run carries from step to step. It holds no path and does not grow.
type Cursor struct {
	// Pin is what the rewrites read.
	warehouse.Pin
	StartAt string `json:"start_at,omitzero"`
	// Deadline is when the run stops starting tables.
	Deadline time.Time `json:"deadline"`
	// Next is how many of the Total tables have been visited.
	Next  int `json:"next"`
	Total int `json:"total"`
	// Spread, if set, is the stored plan of the next table. Rewrite does those of its tasks that nobody has.
	Spread *Spread `json:"spread,omitzero"`
	// Spreads counts the tables whose plans were stored. Each costs the workflow's history a few steps.
	Spreads int `json:"spreads,omitzero"`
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

// Progress counts the tables visited, and the tasks of a spread one.
func (c Cursor) Progress() contract.Progress {
	progress := contract.Progress{TablesDone: uint64(c.Next), TablesTotal: uint64(c.Total)}
	if s := c.Spread; s != nil {
		progress.Table, progress.TasksTotal, progress.BytesTotal = s.Table, s.Tasks, s.Bytes
	}
	return progress
}

// Plan pins the warehouse and fixes the order of the tables. A run over all of them
// starts at startAt, or the key after it, and wraps.
func (o *Optimize) Plan(ctx context.Context, startAt string) (cursor Cursor, err error) {
	err = warehouse.View(ctx, o.Warehouse, func(pin warehouse.Pin) error {
		cursor, o.order = Cursor{Pin: pin, Deadline: time.Now().UTC().Add(o.runFor())}, nil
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
		cursor.StartAt = o.order[0].TypeKey
	}
	// Clean tables at the front need no step of their own, so a run with nothing to do has none.
	for !cursor.Done() && o.clean(o.order[cursor.Next]) {
		o.advance(&cursor)
	}
	return cursor, nil
}

// runFor is how long the run keeps starting tables.
func (o *Optimize) runFor() time.Duration {
	switch {
	case o.Options == nil:
		return cmp.Or(o.Bounds.RunFor, o.Bounds.GateHold)
	case o.Options.RunForMS != nil:
		return time.Duration(*o.Options.RunForMS) * time.Millisecond
	}
	// Nothing resumes a rewrite, so the bound that is set for every optimize does not cut one short.
	return o.Bounds.GateHold
}

// advance moves past the current table, and stops the run if its time or its steps are used up.
func (o *Optimize) advance(cursor *Cursor) {
	cursor.Next, cursor.Spread = cursor.Next+1, nil
	if cursor.Stop == "" && cursor.Next < cursor.Total && (!time.Now().Before(cursor.Deadline) || cursor.Spreads >= maxSlices) {
		cursor.Stop = contract.DeferGateHoldLimit
	}
	o.report(cursor.Progress())
}

func (o *Optimize) report(progress contract.Progress) {
	if o.Progress != nil {
		o.Progress(progress)
	}
}

func (o *Optimize) loadOrder(ctx context.Context, cursor Cursor) (err error) {
	switch {
	case o.order != nil:
	case o.Book != nil:
		o.order, err = o.bookedOrder(ctx, cursor)
	default:
		o.order, err = o.list(ctx, cursor)
	}
	return err
}

func (o *Optimize) list(ctx context.Context, cursor Cursor) ([]warehouse.Listing, error) {
	listed, err := o.Warehouse.List(ctx, cursor.Pin, o.Tables)
	if err != nil {
		return nil, err
	}
	for i := range listed {
		listed[i].Named = listed[i].Named && !o.Bounds.Unasked
	}
	// A run over named tables has no StartAt.
	first := sort.Search(len(listed), func(i int) bool { return listed[i].TypeKey >= cursor.StartAt })
	return slices.Concat(listed[first:], listed[:first]), nil
}

// Run is a whole optimize in this process, with no record.
func (o *Optimize) Run(ctx context.Context) (result record.Result, err error) {
	if !o.Warehouse.Atomic() {
		return o.runApiece(ctx)
	}
	cursor, err := o.rewriteAll(ctx)
	ledger := &claimCount{}
	if err == nil {
		result, err = o.Publish(ctx, cursor, ledger)
	}
	// With no record, nothing keeps the history that proves a claim lost. So its files are left to a cleanup.
	if ledger.claims == 0 || ledger.claims == 1 && result.Commit != "" {
		o.Discard(ctx)
	}
	return result, err
}

func (o *Optimize) rewriteAll(ctx context.Context) (Cursor, error) {
	cursor, err := o.Plan(ctx, "")
	for err == nil && !cursor.Done() {
		cursor, err = o.Rewrite(ctx, cursor)
	}
	return cursor, err
}

// claimCount is the ledger of a run with no record.
type claimCount struct {
	record.Unrecorded
	claims int
}

func (c *claimCount) Claim(context.Context, record.Claim, record.Result) error {
	c.claims++
	return nil
}

// explain gives a table's failure in words that may be recorded, and logs the rest.
func explain(ctx context.Context, log *slog.Logger, key string, err error) string {
	return fault.Detail(ctx, log.With("table", key), err)
}
