package maintenance

import (
	"context"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Status describes the head's tables, and says which of them a run within
// bounds would work on. With locations it adds where their metadata is.
func Status(ctx context.Context, g *graph.Graph, bounds Bounds, locations bool) (status contract.Status, err error) {
	err = g.View(ctx, func(_ graph.Ref, head *graph.Commit) error {
		entries, err := g.Entries(ctx, head)
		if err != nil {
			return err
		}
		status = contract.Status{Graph: g.Name, Commit: head.ID}
		status.Tables, err = pipeline.Map(ctx, entries, int(bounds.PlanningConcurrency), func(ctx context.Context, entry graph.Entry) (contract.TableStatus, error) {
			table := contract.TableStatus{
				TypeKey: entry.Key, Rows: uint64(entry.Rows), Fragments: uint64(entry.Fragments), DeletedRows: uint64(entry.DeletedRows),
				Bytes: uint64(entry.Bytes), UnindexedRows: uint64(entry.UnindexedRows), NeedsOptimize: bounds.dirty(entry),
			}
			if locations {
				table.MetadataLocation = g.Store.Location(entry.Metadata)
			}
			if entry.Declared == "" && entry.DeleteFiles > 0 && countRows(ctx, g, entry, &table) != nil {
				table.NeedsOptimize = true
			}
			if !table.NeedsOptimize {
				// A table that cannot be planned needs a run too, which will say why.
				plan, err := bounds.plan(ctx, g, entry, false)
				table.NeedsOptimize = plan != nil || err != nil
			}
			return table, context.Cause(ctx)
		})
		return err
	})
	return status, err
}

// countRows corrects a commit's counts for another engine's deletes, which may name a row
// twice, name a file that is gone, or go by value.
func countRows(ctx context.Context, g *graph.Graph, entry graph.Entry, status *contract.TableStatus) error {
	t, err := tables.Open(ctx, g, entry)
	if err != nil {
		return err
	}
	contents, err := t.Contents(ctx)
	if err != nil {
		return err
	}
	status.RowsUpperBound = slices.ContainsFunc(contents.Fragments, t.Equality(contents.Deletes).MayApply)
	live, err := t.LiveRows(ctx)
	if err != nil {
		return err
	}
	var stored int64
	for _, fragment := range contents.Fragments {
		stored += fragment.Rows
	}
	status.Rows, status.DeletedRows = uint64(max(live, 0)), uint64(stored-live)
	return nil
}
