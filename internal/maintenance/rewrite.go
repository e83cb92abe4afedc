package maintenance

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// One call of Rewrite starts tables for a time slice: long enough that a step's
// overhead does not count, and so that no run has more than about maxSlices.
const (
	minSlice  = 5 * time.Second
	maxSlices = 1000
)

// Rewrite stages tables, one at a time and under no lock, for one time slice.
// If ctx ends with record.ErrCancelled, it returns a cursor that is stopped.
func (o *Optimize) Rewrite(ctx context.Context, cursor Cursor) (Cursor, error) {
	s, lasting := &slice{run: o, cursor: o.catchUp(cursor), started: time.Now()}, context.WithoutCancel(ctx)
	if err := o.loadOrder(lasting, cursor); err != nil {
		return cursor, err
	}
	o.loadIdle(lasting)
	err := s.rewrite(ctx)
	o.saveIdle(lasting)
	// A commit in doubt outweighs a cancellation.
	if errors.Is(context.Cause(ctx), record.ErrCancelled) && (o.Book == nil || o.Book.Standing() == nil) {
		s.cursor.Stop, err = contract.DeferCancelled, nil
	}
	// Also after an error, so that the record says which table stopped the run, and the next run can start behind it.
	if o.Book != nil && o.Book.Standing() == nil {
		err = cmp.Or(err, o.Book.Flush(lasting))
	}
	if err == nil && len(s.results) > 0 {
		s.cursor.Journal, err = o.appendJournal(lasting, cursor.Journal, s.results)
	}
	if err != nil {
		// No cursor will ever lead to them.
		o.delete(ctx, s.written)
		return cursor, err
	}
	s.cursor.ComputeMS += record.Milliseconds(time.Since(s.started))
	return s.cursor, nil
}

// slice is one call of Rewrite.
type slice struct {
	run     *Optimize
	cursor  Cursor
	started time.Time
	results []tableResult
	// written holds the files of those results that only this call knows of.
	written []string
}

func (s *slice) rewrite(ctx context.Context) error {
	if s.cursor.Spread != nil {
		work, err := s.run.gather(ctx, s.cursor)
		if err := s.conclude(ctx, work, err); err != nil || s.over() {
			return err
		}
	}
	for plan, err := range s.run.plans(ctx, s.cursor) {
		if err := s.visit(ctx, plan, err); err != nil || s.over() {
			return err
		}
	}
	return nil
}

func (s *slice) over() bool {
	length := max(minSlice, s.run.runFor()/maxSlices)
	return s.cursor.Done() || s.cursor.Spread != nil || time.Since(s.started) > length
}

// visit deals with the table at the cursor, given the result of planning it.
func (s *slice) visit(ctx context.Context, plan *compact.Plan, err error) error {
	o := s.run
	if plan == nil && err == nil && ctx.Err() == nil {
		if o.Book != nil {
			o.Book.Add(contract.TableOutcome{TypeKey: o.order[s.cursor.Next].TypeKey, Outcome: contract.TableUnchanged})
		}
		o.advance(&s.cursor)
		return nil
	}
	work := &tableWork{Started: time.Now(), Outcome: contract.TableOutcome{TypeKey: o.order[s.cursor.Next].TypeKey}}
	if plan != nil {
		err = plan.Examine(ctx, o.Log)
	}
	if plan == nil || err != nil {
		return s.conclude(ctx, work, err)
	}
	if !o.Bounds.allow(&s.cursor, plan, &work.Outcome) {
		if s.cursor.Stop != "" {
			return nil
		}
		return s.conclude(ctx, work, nil)
	}
	if err := plan.Split(ctx); err != nil {
		return s.conclude(ctx, work, err)
	}
	work.Staged = plan.Start()
	if batches := divide(plan.Tasks); o.Spreads && len(batches) > 1 {
		s.cursor.Spread, err = o.storePlan(ctx, plan.Table, work, batches)
		if err != nil {
			return s.conclude(ctx, work, err)
		}
		s.cursor.Spreads++
		return nil
	}
	err = o.executeHere(ctx, s.cursor, plan, work)
	if err != nil || ctx.Err() != nil {
		o.delete(ctx, work.Staged.Files)
	} else {
		s.written = append(s.written, work.Staged.Files...)
	}
	return s.conclude(ctx, work, err)
}

// conclude notes a table's result, and moves on. A fault of that table alone is its
// outcome; only a fault that others would meet too is an error.
func (s *slice) conclude(ctx context.Context, work *tableWork, err error) error {
	if s.run.ofTheRun(ctx, err) {
		return cmp.Or(context.Cause(ctx), err)
	}
	var result tableResult
	if err == nil {
		result = work.result(&s.cursor, s.run.Bounds.ArtifactBytes)
	} else {
		result.Outcome = s.run.unpublishable(ctx, s.cursor.Pin, work.Outcome, err)
	}
	result.Outcome.DurationMS = record.Milliseconds(time.Since(work.Started))
	if s.run.Book == nil {
		s.results = append(s.results, result)
	} else if err := s.publishTable(ctx, result); err != nil {
		return err
	}
	s.run.advance(&s.cursor)
	return nil
}

// ofTheRun reports whether work must stop for a reason that is not its table's.
func (o *Optimize) ofTheRun(ctx context.Context, err error) bool {
	// The tables of an outside catalog may each have a store, and rights, of their own.
	unwritable := errors.Is(err, tables.ErrUnwritable) && o.Warehouse.Atomic()
	return ctx.Err() != nil || unwritable || errors.Is(err, errJournal) || warehouse.Halts(err)
}

// unpublishable is the outcome of a table that met err. A file that a cleanup took
// since the run began is a conflict, and no fault of the table.
func (o *Optimize) unpublishable(ctx context.Context, pin warehouse.Pin, outcome contract.TableOutcome, err error) contract.TableOutcome {
	if conflict, is := errors.AsType[tables.Conflict](err); is {
		return deferred(outcome, contract.DeferConflict, string(conflict))
	}
	if warehouse.Lost(ctx, o.Warehouse, pin, err) {
		return deferred(outcome, contract.DeferConflict, string(warehouse.Reclaimed))
	}
	return record.Undone(outcome, contract.TableFailed, "", explain(ctx, o.Log, outcome.TypeKey, err))
}

func deferred(outcome contract.TableOutcome, reason contract.DeferReason, detail string) contract.TableOutcome {
	return record.Undone(outcome, contract.TableDeferred, reason, detail)
}
