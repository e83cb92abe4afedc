package maintenance

import (
	"context"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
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
