package dataset

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/dataset/rows"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const (
	// exportBytes is about what an export holds.
	exportBytes = 16 << 20
	// An export writes its lines once it has writeBytes of them.
	writeBytes = 256 << 10
)

// viewAt is graph.View of the commit that at names, by its id or a time. If at is empty, that is the head.
func viewAt(ctx context.Context, g *graph.Graph, at string, read func(*graph.Commit) error) error {
	return g.View(ctx, func(ref graph.Ref, _ *graph.Commit) error {
		commit, err := g.Retained(ctx, ref, cmp.Or(at, ref.Head))
		if err != nil {
			return err
		}
		return read(commit)
	})
}

// Export writes the rows of one commit as load lines: nodes, then edges. It first waits for its share of memory.
func Export(ctx context.Context, g *graph.Graph, request contract.ExportRequest, out io.Writer) error {
	ctx, release, err := budget.Exports.Take(ctx, exportBytes)
	if err != nil {
		return err
	}
	defer release()
	var entries []graph.Entry
	err = viewAt(ctx, g, request.At, func(commit *graph.Commit) (err error) {
		entries, err = exported(ctx, g, commit, request.Tables)
		return err
	})
	if err != nil {
		return err
	}

	var lines []byte
	open := func(ctx context.Context, entry graph.Entry) (*native.Table, error) { return native.Open(ctx, g, entry) }
	for t, err := range pipeline.Ahead(ctx, entries, tableWorkers, open) {
		if err != nil {
			return err
		}
		encoder := rows.NewEncoder(t.Type)
		err := t.Scan(ctx, func(batch arrow.RecordBatch) (err error) {
			for row := range int(batch.NumRows()) {
				if lines, err = encoder.Append(lines, batch, row); err != nil {
					return err
				}
				if len(lines) < writeBytes && row < int(batch.NumRows())-1 {
					continue
				}
				if _, err := out.Write(lines); err != nil {
					return err
				}
				lines = lines[:0]
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func exported(ctx context.Context, g *graph.Graph, commit *graph.Commit, keys []string) (entries []graph.Entry, err error) {
	if len(keys) == 0 {
		entries, err = g.Entries(ctx, commit)
	} else {
		entries, err = pipeline.Map(ctx, slices.Compact(slices.Sorted(slices.Values(keys))), 1, func(ctx context.Context, key string) (graph.Entry, error) {
			return declaredEntry(ctx, g, commit, key)
		})
	}
	entries = slices.DeleteFunc(entries, func(entry graph.Entry) bool { return entry.Declared == "" })
	// "node" sorts after "edge", so the first letters go in reverse.
	slices.SortStableFunc(entries, func(a, b graph.Entry) int { return cmp.Compare(b.Key[0], a.Key[0]) })
	return entries, err
}

// Get returns one row as a load line.
func Get(ctx context.Context, g *graph.Graph, request contract.GetRequest) (line []byte, err error) {
	err = viewAt(ctx, g, request.At, func(commit *graph.Commit) error {
		t, err := openDeclared(ctx, g, commit, request.Table)
		if err != nil {
			return err
		}
		found, err := index.NewFinder([]string{request.ID}).Find(ctx, t.Table)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return fault.NotFound("%s has no row with the id %.200q", t.Key, request.ID)
		}
		batch, err := t.ReadRow(ctx, found[0].Fragment, found[0].Position)
		if err != nil {
			return err
		}
		line, err = rows.NewEncoder(t.Type).Append(nil, batch, 0)
		return err
	})
	return line, err
}

// Neighbors returns the far end of each of a node's edges in one table.
func Neighbors(ctx context.Context, g *graph.Graph, request contract.NeighborsRequest) (neighbors contract.Neighbors, err error) {
	direction := cmp.Or(request.Direction, contract.DirectionOut)
	if direction != contract.DirectionOut && direction != contract.DirectionIn {
		return neighbors, fault.Invalid("direction %.40q is not out or in", direction)
	}
	err = viewAt(ctx, g, request.At, func(commit *graph.Commit) error {
		t, err := openDeclared(ctx, g, commit, request.Table)
		if err != nil {
			return err
		}
		if !t.Type.IsEdge() {
			return fault.Invalid("%s holds nodes; neighbors needs an edge table", t.Key)
		}
		neighbors.IDs, err = index.Neighbors(ctx, t.Table, request.ID, direction == contract.DirectionIn)
		return err
	})
	return neighbors, err
}
