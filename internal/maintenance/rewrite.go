package maintenance

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// One call of Rewrite starts tables for a time slice: long enough that a step's
// overhead does not count, and so that no run has more than about maxSlices.
const (
	minSlice  = 5 * time.Second
	maxSlices = 1000
)

// plans yields the plan of each table from the cursor on, working ahead.
func (o *Optimize) plans(ctx context.Context, cursor Cursor) iter.Seq2[*tablePlan, error] {
	g, named := o.Graph, o.Tables != nil
	if named {
		g = g.Afresh()
	}
	return pipeline.Ahead(ctx, o.order[cursor.Next:], int(o.Bounds.PlanningConcurrency)+1,
		func(ctx context.Context, entry graph.Entry) (*tablePlan, error) {
			return o.Bounds.plan(ctx, g, entry, named)
		})
}

// Rewrite stages tables, one at a time and under no lock, for one time slice.
// If ctx ends with ErrCancelled, it returns a cursor that is stopped.
func (o *Optimize) Rewrite(ctx context.Context, cursor Cursor) (Cursor, error) {
	started, lasting := time.Now(), context.WithoutCancel(ctx)
	if err := o.loadOrder(lasting, cursor); err != nil {
		return cursor, err
	}
	var results []tableResult
	for plan, err := range o.plans(ctx, cursor) {
		result, err := o.visit(ctx, &cursor, plan, err)
		if errors.Is(context.Cause(ctx), ErrCancelled) {
			cursor.Stop = contract.DeferCancelled
		} else if err = cmp.Or(context.Cause(ctx), err); err != nil {
			return cursor, err
		}
		if cursor.Stop != "" {
			break
		}
		if result != nil {
			results = append(results, *result)
		}
		if o.advance(&cursor); cursor.Done() || time.Since(started) > max(minSlice, o.Bounds.GateHold/maxSlices) {
			break
		}
	}
	var err error
	if len(results) > 0 {
		cursor.Journal, err = o.keep(lasting, cursor.Journal, results)
	}
	cursor.ComputeMS += milliseconds(time.Since(started))
	return cursor, err
}

// visit stages the table at the cursor. A fault of that table alone is its
// outcome; only a fault that others would meet too is an error.
func (o *Optimize) visit(ctx context.Context, cursor *Cursor, plan *tablePlan, err error) (*tableResult, error) {
	if plan == nil && err == nil {
		return nil, nil
	}
	started := time.Now()
	result := &tableResult{Outcome: contract.TableOutcome{TypeKey: o.order[cursor.Next].Key}}
	if err == nil {
		err = plan.examine(ctx, o.Bounds, o.Log)
	}
	if err == nil && o.admit(cursor, plan, &result.Outcome) {
		err = o.stage(ctx, cursor, plan, result)
	}
	if ctx.Err() != nil || errors.Is(err, tables.ErrUnwritable) {
		return nil, err
	}
	if err != nil {
		*result = tableResult{Outcome: o.setback(ctx, cursor.Epoch, result.Outcome, err)}
	}
	result.Outcome.DurationMS = milliseconds(time.Since(started))
	return result, nil
}

// admit applies the bounds to a table. If it may be rewritten, the outcome says
// what that will do; otherwise the outcome or the cursor says why not.
func (o *Optimize) admit(cursor *Cursor, plan *tablePlan, outcome *contract.TableOutcome) bool {
	outcome.SourceBytes = uint64(plan.bytes)
	if detail := o.Bounds.exceeded(plan.measures); detail != "" {
		*outcome = deferred(*outcome, contract.DeferResourceLimit, detail)
		return false
	}
	if o.Bounds.overBudget(cursor.SourceBytes, plan.bytes) {
		// As for each table after it, the outcome is the cursor's reason alone.
		cursor.Stop, outcome.SourceBytes = contract.DeferByteBudget, 0
		return false
	}
	cursor.SourceBytes += plan.bytes
	outcome.Outcome, outcome.FragmentsRemoved, outcome.FragmentsAdded = contract.TableOptimized, uint64(plan.fragments), plan.outputs()
	return true
}

// setback is the outcome of a table that met err. A file that a cleanup took
// since the run began is a conflict, and no fault of the table.
func (o *Optimize) setback(ctx context.Context, epoch uint64, outcome contract.TableOutcome, err error) contract.TableOutcome {
	if reason, ok := errors.AsType[conflict](err); ok {
		return deferred(outcome, contract.DeferConflict, string(reason))
	}
	if errors.Is(err, fs.ErrNotExist) {
		if ref, err := o.Graph.Ref(ctx); err == nil && ref.Epoch != epoch {
			return deferred(outcome, contract.DeferConflict, string(reclaimed))
		}
	}
	return undone(outcome, contract.TableFailed, "", explain(ctx, o.Log, outcome.TypeKey, err))
}

func deferred(outcome contract.TableOutcome, reason contract.DeferReason, detail string) contract.TableOutcome {
	return undone(outcome, contract.TableDeferred, reason, detail)
}

// keep makes results and their files durable, because the next step may run
// after this machine has lost power.
func (o *Optimize) keep(ctx context.Context, previous string, results []tableResult) (string, error) {
	page, err := o.appendJournal(ctx, previous, results)
	if err != nil {
		return "", err
	}
	keys := []string{o.journalKey(page)}
	for _, result := range results {
		if result.Staged != nil {
			keys = append(keys, result.Staged.Files...)
		}
	}
	err = o.Graph.Store.Sync(ctx, keys)
	if errors.Is(err, fs.ErrNotExist) {
		// A cleanup took some. Publish finds out which, so save the others.
		err = nil
		for _, key := range keys {
			if failure := o.Graph.Store.Sync(ctx, []string{key}); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
	}
	if err != nil {
		return "", fault.Internal(err, "staged files cannot be made durable")
	}
	return page, nil
}

// DryRun reports what a run would do now, apart from running out of time. It writes nothing.
func (o *Optimize) DryRun(ctx context.Context) (contract.DryRun, error) {
	cursor, err := o.Plan(ctx, "")
	if err != nil {
		return contract.DryRun{}, err
	}
	report := contract.DryRun{Graph: o.Graph.Name, Commit: cursor.Commit, Tables: []contract.TableOutcome{}}
	cursor.Next, cursor.Stop = 0, ""
	for plan, err := range o.plans(ctx, cursor) {
		outcome := contract.TableOutcome{TypeKey: o.order[len(report.Tables)].Key, Outcome: contract.TableUnchanged}
		switch {
		case ctx.Err() != nil:
			return report, context.Cause(ctx)
		case err != nil:
			outcome = o.setback(ctx, cursor.Epoch, outcome, err)
		case plan != nil && cursor.Stop == "" && o.admit(&cursor, plan, &outcome):
			outcome.Detail = plan.reasons()
		}
		if cursor.Stop != "" {
			outcome = deferred(outcome, cursor.Stop, "")
		}
		report.Tables = append(report.Tables, outcome)
	}
	return report, nil
}
