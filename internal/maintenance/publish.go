package maintenance

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// rebaseWorkers is how many tables are rebased at once.
const rebaseWorkers = 16

// Publish puts every staged table that still fits the head into one commit.
// With none, it publishes nothing. With ErrCancelled, the result holds the
// outcome that the run would have had.
func (o *Optimize) Publish(ctx context.Context, cursor Cursor, ledger Ledger) (Result, error) {
	lasting := context.WithoutCancel(ctx)
	if err := o.loadOrder(lasting, cursor); err != nil {
		return Result{}, err
	}
	results, err := o.readJournal(lasting, cursor.Journal)
	if err != nil {
		return Result{}, err
	}
	d := &drafter{run: o, cursor: cursor, txn: o.Graph.BeginAt(cursor.Epoch), results: results, rebased: map[string]rebased{}}
	for _, result := range results {
		if result.Staged != nil {
			d.txn.Synced(result.Staged.Files)
		}
	}
	p := publication{graph: o.Graph, txn: d.txn, about: o.About, ledger: ledger, hold: o.Bounds.GateHold, draft: d.draft}
	p.result.Input, p.result.Timings.ComputeMS = cursor.Commit, &cursor.ComputeMS

	result, err := p.result, ErrCancelled
	if cursor.Stop != contract.DeferCancelled {
		result, err = p.run(ctx)
	}
	if errors.Is(err, ErrCancelled) {
		result.Outcome = o.outcome(cursor, results)
	}
	return result, err
}

// drafter keeps a run's staged tables rebased on the head.
type drafter struct {
	run     *Optimize
	cursor  Cursor
	txn     *graph.Txn
	results map[string]tableResult
	rebased map[string]rebased
}

// rebased is a staged table's update, which holds while base is the head's
// state of the table and no cleanup has passed.
type rebased struct {
	base   string
	epoch  uint64
	update graph.Update
	err    error
}

func (d *drafter) draft(ctx context.Context, ref graph.Ref, head *graph.Commit) ([]graph.Update, contract.Outcome, error) {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(d.results)), func(key string) bool { return d.results[key].Staged == nil })
	fresh, err := pipeline.Map(ctx, keys, rebaseWorkers, func(ctx context.Context, key string) (rebased, error) {
		return d.rebase(ctx, ref, head, key)
	})
	if err != nil {
		return nil, contract.Outcome{}, err
	}
	var updates []graph.Update
	for i, key := range keys {
		if d.rebased[key] = fresh[i]; fresh[i].err == nil {
			updates = append(updates, fresh[i].update)
		} else {
			d.results[key] = tableResult{Outcome: d.run.setback(ctx, d.cursor.Epoch, d.results[key].Outcome, fresh[i].err)}
		}
	}
	return updates, d.run.outcome(d.cursor, d.results), nil
}

// rebase returns a fault of the one table inside its result, and others as an error.
func (d *drafter) rebase(ctx context.Context, ref graph.Ref, head *graph.Commit, key string) (rebased, error) {
	entry, _, err := d.run.Graph.Lookup(ctx, head, key)
	if err != nil {
		return rebased{}, err
	}
	if known, ok := d.rebased[key]; ok && known.base == entry.Metadata && known.epoch == ref.Epoch {
		return known, nil
	}
	staged := d.results[key].Staged
	if lost, err := d.txn.Lost(ctx, ref, staged.Files); err != nil || len(lost) > 0 {
		return rebased{err: reclaimed}, err
	}
	update, err := staged.rebase(ctx, d.run.Graph, entry, d.run.Tables != nil)
	if ctx.Err() != nil || errors.Is(err, tables.ErrUnwritable) {
		return rebased{}, cmp.Or(context.Cause(ctx), err)
	}
	return rebased{entry.Metadata, ref.Epoch, update, err}, nil
}
