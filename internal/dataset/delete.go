package dataset

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Delete removes rows by id in one commit. An id that does not exist is no error.
func Delete(ctx context.Context, g *graph.Graph, actor string, request contract.DeleteRequest) (contract.DeleteResult, error) {
	result := contract.DeleteResult{Graph: g.Name}
	ref, err := g.Ref(ctx)
	if err != nil {
		return result, err
	}
	finder := index.NewFinder(slices.Clone(request.IDs))
	build := func(ctx context.Context, head *graph.Commit) ([]graph.Update, error) {
		t, err := openDeclared(ctx, g, head, request.Table)
		if err != nil {
			return nil, err
		}
		found, err := finder.Find(ctx, t.Table)
		if result.Deleted = uint64(len(found)); err != nil || len(found) == 0 {
			return nil, err
		}
		stage := tables.NewStage()
		deletes, err := t.WriteDeletes(ctx, stage, nil, positionsOf(found))
		if err != nil {
			return nil, err
		}
		if t, err = t.Apply(ctx, stage, tables.Change{Operation: table.OpDelete, Add: tables.Additions(deletes...)}); err != nil {
			return nil, err
		}
		update, err := t.Update(ctx, stage.Keys())
		return []graph.Update{update}, err
	}
	commit, err := restaging(func() (*graph.Commit, error) {
		return g.Begin(ref).Commit(ctx, graph.About{Actor: actor, Kind: "delete"}, build)
	})
	if commit != nil {
		result.Commit = commit.ID
	}
	return result, err
}
