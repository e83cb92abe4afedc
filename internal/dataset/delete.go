package dataset

import (
	"context"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
)

// Delete removes rows by id in one commit. An id that does not exist is no error.
func Delete(
	ctx context.Context, g *graph.Graph, actor string, request contract.DeleteRequest,
) (contract.DeleteResult, error) {
	l := newLoader(Load{Actor: actor, LoadQuery: contract.LoadQuery{Mode: contract.LoadMerge}}, g, "delete")
	defer l.close()
	pending, err := l.pending(ctx, request.Table)
	if err != nil {
		return contract.DeleteResult{Graph: g.Name}, err
	}
	for _, id := range request.IDs {
		pending.remove(id)
	}
	err = l.commit(ctx, condition{})
	return contract.DeleteResult{Graph: g.Name, Deleted: pending.displaced, Commit: l.result.Commit}, err
}
