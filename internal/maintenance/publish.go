package maintenance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// Publish puts all the staged work that still fits into one commit. With none, it publishes
// nothing. With record.ErrCancelled, the result holds the outcome that the run would have had.
func (o *Optimize) Publish(ctx context.Context, cursor Cursor, ledger record.Ledger) (_ record.Result, err error) {
	lasting := context.WithoutCancel(ctx)
	if err := o.loadOrder(lasting, cursor); err != nil {
		return record.Result{}, err
	}
	if o.Book != nil {
		return o.closeBook(lasting, cursor)
	}
	p := &publisher{run: o, cursor: cursor}
	o.known, o.readPages = nil, map[string]bool{}
	if p.results, err = o.readJournal(lasting, cursor.Journal); err != nil {
		return record.Result{}, err
	}
	result := record.Result{Input: cursor.Commit, Timings: contract.Timings{ComputeMS: &cursor.ComputeMS}}
	err = record.ErrCancelled
	if cursor.Stop != contract.DeferCancelled {
		var published warehouse.Published
		published, err = o.Warehouse.Publish(ctx, warehouse.Publication{
			Pin: cursor.Pin, About: o.About, Changes: p.changes(), Hold: o.Bounds.GateHold,
			Ledger: ledger, Result: result, Outcome: p.outcome,
		})
		result, o.needed, o.known = published.Result, published.Needed, append(o.known, published.Written...)
	}
	if errors.Is(err, record.ErrCancelled) {
		result.Outcome = p.outcome(ctx, nil)
	}
	return result, err
}

// publisher keeps the tables' outcomes true to the latest rebase of each.
type publisher struct {
	run    *Optimize
	cursor Cursor

	mu      sync.Mutex
	results map[string]tableResult
	// latest is the table that the last rebase made.
	latest *tables.Table
}

func (p *publisher) changes() (changes []warehouse.Change) {
	named := map[string]bool{}
	for _, listed := range p.run.order {
		if listed.Named {
			named[listed.TypeKey] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.results)) {
		result := p.results[key]
		if result.Staged == nil {
			continue
		}
		rebase := func(ctx context.Context, current *tables.Table, stage *tables.Stage) (*tables.Table, []string, error) {
			if err := checkBranches(current, named[key]); err != nil {
				return nil, nil, err
			}
			return p.rebase(ctx, current, stage, result)
		}
		changes = append(changes, warehouse.Change{Key: key, UUID: result.Staged.UUID, Files: result.Staged.Files, Rebase: rebase})
	}
	return changes
}

// rebase is given the table's result as the journal has it.
func (p *publisher) rebase(ctx context.Context, current *tables.Table, stage *tables.Stage, result tableResult) (*tables.Table, []string, error) {
	rebased, err := compact.Rebase(ctx, current, stage, result.Staged)
	if err != nil {
		return nil, nil, err
	}
	outcome := &result.Outcome
	outcome.FragmentsRemoved, outcome.FragmentsAdded = rebased.Removed, rebased.Added
	outcome.BytesWritten, outcome.DeleteFilesRemoved = rebased.AddedBytes, rebased.RemovedDeletes
	outcome.Effect = rebased.Effect
	if lost := rebased.Conflicts; len(lost) > 0 {
		outcome.TasksDeferred += uint64(len(lost))
		outcome.Detail = fmt.Sprintf("%s %s left for a later run: %s",
			plural.Count(len(lost), "task"), plural.Word(len(lost), "was", "were"), lost[0])
	}
	if head := rebased.Table.Metadata.CurrentSnapshot(); p.run.Book != nil && current.Metadata.SnapshotByID(head.SnapshotID) == nil {
		outcome.PublishedSnapshot = uint64(head.SnapshotID)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.results[outcome.TypeKey], p.latest = result, rebased.Table
	return rebased.Table, rebased.Files, nil
}

func (p *publisher) outcome(ctx context.Context, refused map[string]error) contract.Outcome {
	p.refuse(ctx, refused)
	return p.run.outcome(p.cursor, p.results)
}

func (p *publisher) refuse(ctx context.Context, refused map[string]error) {
	for key, err := range refused {
		if result := p.results[key]; result.Staged != nil {
			p.results[key] = tableResult{Outcome: p.run.unpublishable(ctx, p.cursor.Pin, result.Outcome, err)}
		}
	}
}
