package graph_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

func TestChangedNamesACommitsTablesAndOpensOnlyTheirPages(t *testing.T) {
	t.Parallel()
	g := emptyGraph(t)
	_, parent, err := g.Head(t.Context())
	require.NoError(t, err)
	for i, step := range []struct {
		first, count int
		drop         bool
		// pages, if set, is how many must be read.
		pages int64
	}{
		{first: 0, count: 60},
		{first: 60, count: 10},   // the root splits
		{first: 65, count: 4200}, // and splits again
		{first: 2000, count: 1, pages: 4},
		{first: 3000, count: 1, drop: true, pages: 4},
		{first: 1, count: 2500, drop: true},
	} {
		var keys []string
		var updates []graph.Update
		for n := range step.count {
			entry := graph.Entry{Key: fmt.Sprintf("t%05d", step.first+n), Metadata: fmt.Sprint(i)}
			keys = append(keys, entry.Key)
			updates = append(updates, graph.Update{Entry: entry, Drop: step.drop})
		}
		made, err := commit(g.Adopt(), updates...)
		require.NoError(t, err)

		var pages atomic.Int64
		reader := g.other()
		reader.faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
			if strings.Contains(call.Key, "catalog/") {
				pages.Add(1)
			}
			return do()
		})
		changed, err := reader.Changed(t.Context(), parent, made)
		require.NoError(t, err)
		require.Equal(t, keys, changed, "step %d", i)
		if step.pages > 0 {
			require.Equal(t, step.pages, pages.Load(), "step %d", i)
		}
		parent = made
	}
}
