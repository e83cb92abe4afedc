// Package dataset moves rows in and out of a graph: loads, mutations, deletes and rollbacks,
// and the reads. The command line on a root and the server both call it.
package dataset

import (
	"context"
	"strings"

	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// declaredEntry finds a table that the graph's schema declares.
func declaredEntry(ctx context.Context, g *graph.Graph, commit *graph.Commit, key string) (graph.Entry, error) {
	entry, found, err := g.Lookup(ctx, commit, key)
	switch {
	case err != nil:
		return entry, err
	case !found && !strings.Contains(key, ":"):
		return entry, fault.Invalid("%.160q is not a table key; a key looks like node:Person or edge:Knows", key)
	case !found:
		return entry, fault.Invalid("graph %q has no table %.160q; `graphkeep status` lists its tables", g.Name, key)
	case entry.Declared == "":
		return entry, fault.Invalid("table %q is not a node or edge table; use an Iceberg client for it", key)
	}
	return entry, nil
}

func openDeclared(ctx context.Context, g *graph.Graph, commit *graph.Commit, key string) (*native.Table, error) {
	entry, err := declaredEntry(ctx, g, commit, key)
	if err != nil {
		return nil, err
	}
	return native.Open(ctx, g, entry)
}

// positionsOf turns found rows into the set that a delete file lists.
func positionsOf(found []index.Row) tables.Positions {
	positions := tables.Positions{}
	for _, row := range found {
		positions.Add(row.Fragment.Path, row.Position)
	}
	return positions
}
