package graph_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

// condemnedKeys reads the lists as another process would.
func (h handle) condemnedKeys(t *testing.T, lists []string) (all []string) {
	for _, list := range lists {
		keys, err := h.other().ReadCondemned(t.Context(), list)
		require.NoError(t, err)
		all = append(all, keys...)
	}
	return all
}

func TestOnlyAListWithASparedFileIsWrittenUnderTheGate(t *testing.T) {
	t.Parallel()
	keys := make([]string, 50_000)
	for i := range keys {
		keys[i] = fmt.Sprint(i)
	}
	for spared := range 2 {
		g, ctx := emptyGraph(t), t.Context()
		draft, err := g.DraftCondemned(ctx, g.ref(t), keys)
		require.NoError(t, err)
		stale := g.ref(t)
		_, err = commit(g.Adopt(), pin("a"))
		require.NoError(t, err)

		var writes atomic.Int64
		g.faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
			if call.Verb == storagetest.Write {
				writes.Add(1)
			}
			return do()
		})
		_, err = draft.Condemn(ctx, stale, 0, map[string]bool{keys[0]: spared == 1})
		require.ErrorIs(t, err, graph.ErrMoved)
		held, err := g.TakeGate(ctx, "cleanup", graph.UsualLease)
		require.NoError(t, err)
		lists, err := draft.Condemn(ctx, held, 0, nil)
		require.NoError(t, err)
		require.EqualValues(t, spared, writes.Load())
		require.Equal(t, lists, g.ref(t).Condemned)
		require.Equal(t, keys[spared:], g.condemnedKeys(t, lists))
	}
}

func TestADraftThatAnotherCleanupDeletedIsWrittenAgain(t *testing.T) {
	t.Parallel()
	g, ctx := emptyGraph(t), t.Context()
	require.NoError(t, storage.Write(ctx, g.Store, "doomed", nil))
	draft, err := g.DraftCondemned(ctx, g.ref(t), []string{"doomed"})
	require.NoError(t, err)

	rival := g.other()
	lists, err := rival.Condemn(ctx, rival.ref(t), 0, storagetest.Keys(t, g.Store, "condemned/"))
	require.NoError(t, err)
	require.NoError(t, rival.Retire(ctx, lists[0], nil))

	_, err = draft.Condemn(ctx, g.ref(t), 0, nil)
	require.NoError(t, err)
	_, err = commit(g.other().Adopt(), pin("a", "doomed"))
	require.ErrorIs(t, err, graph.ErrCondemned)
}
