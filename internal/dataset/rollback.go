package dataset

import (
	"context"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// Rollback gives tables the rows that they had at an earlier commit, in a new one.
type Rollback struct {
	Actor   string
	Request contract.RollbackRequest
	// Authorize, if set, may refuse the tables that differ.
	Authorize func(keys ...string) error
}

// Run makes no commit if nothing differs.
func (r Rollback) Run(ctx context.Context, g *graph.Graph) (contract.RollbackResult, error) {
	result := contract.RollbackResult{Graph: g.Name}
	ref, err := g.Ref(ctx)
	if err != nil {
		return result, err
	}
	earlier, err := g.Retained(ctx, ref, r.Request.To)
	if err != nil {
		return result, err
	}
	result.To = earlier.ID
	build := func(ctx context.Context, head *graph.Commit) ([]graph.Update, error) {
		updates, err := r.updates(ctx, g, earlier, head)
		result.Tables = nil
		for _, update := range updates {
			result.Tables = append(result.Tables, update.Entry.Key)
		}
		return updates, err
	}
	commit, err := restaging(func() (*graph.Commit, error) {
		return g.Begin(ref).Commit(ctx, graph.About{Actor: r.Actor, Kind: "rollback"}, build)
	})
	if commit != nil {
		result.Commit = commit.ID
	}
	return result, err
}

func (r Rollback) updates(ctx context.Context, g *graph.Graph, earlier, head *graph.Commit) ([]graph.Update, error) {
	// The files that come back are safe while their commit is retained, and a cleanup that drops it spoils our swap.
	ref, err := g.Ref(ctx)
	if err != nil {
		return nil, err
	}
	if earlier.Depth < ref.Floor {
		return nil, fault.Conflict("a cleanup has just dropped commit %s", earlier.ID)
	}
	keys := slices.Compact(slices.Sorted(slices.Values(r.Request.Tables)))
	if len(keys) == 0 {
		if keys, err = g.Changed(ctx, earlier, head); err != nil {
			return nil, err
		}
	}
	if r.Authorize != nil && len(keys) > 0 {
		if err := r.Authorize(keys...); err != nil {
			return nil, err
		}
	}
	updates, err := pipeline.Map(ctx, keys, tableWorkers, func(ctx context.Context, key string) (graph.Update, error) {
		return restore(ctx, g, earlier, head, key)
	})
	return withoutEmpty(updates), err
}

func restore(ctx context.Context, g *graph.Graph, earlier, head *graph.Commit, key string) (graph.Update, error) {
	now, exists, err := g.Lookup(ctx, head, key)
	if err != nil {
		return graph.Update{}, err
	}
	then, existed, err := g.Lookup(ctx, earlier, key)
	switch {
	case err != nil:
		return graph.Update{}, err
	case !exists && !existed:
		return graph.Update{}, fault.Invalid("graph %q has no table %.160q", g.Name, key)
	case existed && then.UUID != now.UUID:
		return graph.Update{}, fault.Conflict("table %q was dropped or renamed since that commit, "+
			"which a rollback cannot undo; name the tables to roll back with --tables", key)
	case !existed && now.Declared == "":
		// It may be an old table under a new name, or one that was registered with its rows.
		return graph.Update{}, nil
	}
	t, err := native.Open(ctx, g, now)
	if err != nil {
		return graph.Update{}, err
	}
	var was *native.Table
	if existed {
		if was, err = native.Open(ctx, g, then); err != nil {
			return graph.Update{}, err
		}
	}
	stage := tables.NewStage()
	if t, err = t.Restore(ctx, stage, was); t == nil || err != nil {
		return graph.Update{}, err
	}
	return t.Update(ctx, stage.Keys())
}
