package native

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// rebaseWorkers is how many tables are rebased at once.
const rebaseWorkers = 16

func (w graphWarehouse) Publish(ctx context.Context, p warehouse.Publication) (warehouse.Published, error) {
	r := &rebaser{Publication: p, graph: w.graph, txn: w.graph.BeginAt(p.Pin.Epoch), refused: map[string]error{}}
	for i := range p.Changes {
		r.txn.Synced(p.Changes[i].Files)
		r.open = append(r.open, &rebased{change: &p.Changes[i]})
	}
	commit := RunCommit{Graph: w.graph, Txn: r.txn, About: p.About, Ledger: p.Ledger, Hold: p.Hold, Draft: r.draft}
	result, err := commit.Make(ctx, p.Result)
	published := warehouse.Published{Result: result, Written: r.written}
	if result.Commit != "" {
		published.Needed = graph.FilesOf(r.updates())
	}
	return published, err
}

// rebaser keeps a publication's changes rebased on the head.
type rebaser struct {
	warehouse.Publication
	graph *graph.Graph
	txn   *graph.Txn

	open    []*rebased
	refused map[string]error
	written []string
}

// rebased is a change's update, which holds while base is the head's state of the table and no cleanup has passed.
type rebased struct {
	change *warehouse.Change
	base   string
	epoch  uint64
	update graph.Update
	// refusal is the change's own fault. written holds the files of the latest rebase, until they are collected.
	refusal error
	written []string
}

func (r *rebaser) updates() []graph.Update {
	updates := make([]graph.Update, len(r.open))
	for i, table := range r.open {
		updates[i] = table.update
	}
	return updates
}

func (r *rebaser) draft(ctx context.Context, ref graph.Ref, head *graph.Commit) ([]graph.Update, contract.Outcome, error) {
	_, err := pipeline.Map(ctx, r.open, rebaseWorkers, func(ctx context.Context, table *rebased) (struct{}, error) {
		return struct{}{}, r.refresh(ctx, ref, head, table)
	})
	for _, table := range r.open {
		r.written, table.written = append(r.written, table.written...), nil
	}
	if err != nil {
		return nil, contract.Outcome{}, err
	}
	for _, table := range r.open {
		if table.refusal != nil {
			r.refused[table.change.Key] = table.refusal
		}
	}
	r.open = slices.DeleteFunc(r.open, func(table *rebased) bool { return table.refusal != nil })
	return r.updates(), r.Outcome(ctx, r.refused), nil
}

// refresh keeps a fault of the one table as its refusal, and returns any other.
func (r *rebaser) refresh(ctx context.Context, ref graph.Ref, head *graph.Commit, table *rebased) error {
	entry, _, err := r.graph.Lookup(ctx, head, table.change.Key)
	if err != nil {
		return err
	}
	if entry.UUID != table.change.UUID {
		table.refusal = warehouse.Replaced
		return nil
	}
	if table.base == entry.Metadata && table.epoch == ref.Epoch {
		return nil
	}
	lost, err := r.txn.Lost(ctx, ref, table.change.Files)
	if err != nil {
		return err
	}
	if len(lost) > 0 {
		table.refusal = warehouse.Reclaimed
		return nil
	}
	stage := tables.NewRewriteStage()
	update, err := r.rebase(ctx, entry, table.change, stage)
	table.written = stage.Keys()
	if ctx.Err() != nil || errors.Is(err, tables.ErrUnwritable) {
		return cmp.Or(context.Cause(ctx), err)
	}
	table.base, table.epoch, table.update, table.refusal = entry.Metadata, ref.Epoch, update, err
	return nil
}

func (r *rebaser) rebase(ctx context.Context, entry graph.Entry, change *warehouse.Change, stage *tables.Stage) (graph.Update, error) {
	current, err := Open(ctx, r.graph, entry)
	if err != nil {
		return graph.Update{}, err
	}
	changed, needed, err := change.Rebase(ctx, current.Table, stage)
	if err != nil {
		return graph.Update{}, err
	}
	next, err := current.Succeed(ctx, stage, changed)
	if err != nil {
		return graph.Update{}, err
	}
	return next.Update(ctx, slices.Concat(needed, stage.Keys()))
}
