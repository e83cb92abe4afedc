package reclaim

import (
	"context"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/rules"
	"github.com/graphkeep/graphkeep/internal/tablekey"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// scope holds, by UUID, the tables of a graph that a request selects. If it is nil, the request is for all.
type scope map[string]tablekey.Choice

func scopeOf(ctx context.Context, g *graph.Graph, head *graph.Commit, asked []string) (scope, error) {
	if asked == nil {
		return nil, nil
	}
	chosen, entries, err := native.Choose(ctx, g, head, asked)
	selected := scope{}
	for _, choice := range chosen {
		selected[entries[choice.Key].UUID] = choice
	}
	return selected, err
}

func (s scope) has(tableUUID string) bool {
	_, selected := s[tableUUID]
	return selected || s == nil
}

// takes reports whether a table is selected, and either enabled or asked for by name.
func (s scope) takes(tableUUID string, own rules.Table) bool {
	return s.has(tableUUID) && (own.Enabled || s[tableUUID].Named)
}

// spares reports whether an object is in the directory of a table that is not selected.
func (s scope) spares(key string) bool {
	owner := native.OwnerOf(key)
	return owner != "" && !s.has(owner)
}
