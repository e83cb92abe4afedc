package testkit

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// HeadTable opens a table of the head.
func (g *Graph) HeadTable(key string) *native.Table {
	ctx := context.Background()
	_, head, err := g.Head(ctx)
	require.NoError(g.t, err)
	entry, _, err := g.Lookup(ctx, head, key)
	require.NoError(g.t, err)
	opened, err := native.Open(ctx, g.Graph, entry)
	require.NoError(g.t, err)
	return opened
}

// AddFragments appends many fragments in one commit, far sooner than a load
// for each would. fill gives each its rows, whose ids must be new.
func (g *Graph) AddFragments(key string, count int, fill func(fragment int, rows *array.RecordBuilder)) {
	_, err := g.BeginAt(0).Commit(context.Background(), graph.About{Actor: "test"}, func(ctx context.Context, _ *graph.Commit) ([]graph.Update, error) {
		t, stage, change := g.HeadTable(key), tables.NewStage(), tables.Change{Operation: table.OpAppend}
		form, err := t.ArrowSchema()
		require.NoError(g.t, err)
		for fragment := range count {
			rows := array.NewRecordBuilder(memory.DefaultAllocator, form)
			fill(fragment, rows)
			w, err := t.NewWriter(ctx, stage, nil)
			require.NoError(g.t, err)
			require.NoError(g.t, w.WriteGroup(rows.NewRecordBatch()))
			file, err := w.Close()
			require.NoError(g.t, err)
			change.Add = append(change.Add, tables.Additions(file)...)
		}
		t, err = t.Apply(ctx, stage, change)
		require.NoError(g.t, err)
		update, err := t.Update(ctx, stage.Keys())
		return []graph.Update{update}, err
	})
	require.NoError(g.t, err)
}
