package graph_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	_ "github.com/graphkeep/graphkeep/internal/testkit" // seeds property tests
)

// handle is a graph with a cache and faults of its own, as in another process.
type handle struct {
	*graph.Graph
	faults *storagetest.Faulty
}

func open(root storage.Store) handle {
	faults := storagetest.NewFaulty(root)
	return handle{graph.Open(faults, cache.New(64<<20), "g", "life"), faults}
}

func (h handle) other() handle { return open(h.faults.Store) }

func emptyGraph(t *testing.T) handle {
	root, err := storage.NewLocal(t.TempDir())
	require.NoError(t, err)
	h := open(root)
	require.NoError(t, h.Create(t.Context(), graph.About{}, nil))
	return h
}

func (h handle) ref(t require.TestingT) graph.Ref {
	ref, err := h.Ref(context.Background())
	require.NoError(t, err)
	return ref
}

func commit(txn *graph.Txn, updates ...graph.Update) (*graph.Commit, error) {
	return txn.Commit(context.Background(), graph.About{}, func(context.Context, *graph.Commit) ([]graph.Update, error) { return updates, nil })
}

func pin(key string, files ...string) graph.Update {
	return graph.Update{Entry: graph.Entry{Key: key}, Files: files}
}

func TestTheCatalogAgreesWithAMap(t *testing.T) {
	t.Parallel()
	g := emptyGraph(t)
	g.faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Sync {
			return nil
		}
		return do()
	})
	key := func(n int) string { return fmt.Sprintf("t%05d", n) }
	rapid.Check(t, func(t *rapid.T) {
		ctx, model := t.Context(), map[string]graph.Entry{}
		var head *graph.Commit
		for step := range rapid.IntRange(1, 6).Draw(t, "steps") {
			// A run of keys, long enough to fill or empty pages at each of three levels.
			first, count := rapid.IntRange(0, 5000).Draw(t, "first"), rapid.SampledFrom([]int{1, 1, 2, 63, 64, 65, 65, 300, 300, 4200}).Draw(t, "count")
			stride, drop := rapid.IntRange(1, 2).Draw(t, "stride"), rapid.IntRange(0, 2).Draw(t, "drop") == 0
			var updates []graph.Update
			for i := range count {
				entry := graph.Entry{Key: key(first + (count-1-i)*stride), Metadata: fmt.Sprint(step)}
				if updates, model[entry.Key] = append(updates, graph.Update{Entry: entry, Drop: drop}), entry; drop {
					delete(model, entry.Key)
				}
			}
			var err error
			head, err = g.BeginAt(0).Prepare(ctx, graph.Ref{}, head, graph.About{}, updates)
			require.NoError(t, err)
			for n := max(first-70, 0); n < first+count*stride+70; n += 1 + count/100 {
				entry, found, err := g.Lookup(ctx, head, key(n))
				if err != nil || entry != model[key(n)] || found != (entry.Key != "") {
					t.Fatalf("lookup of %s: %+v, %t, %v", key(n), entry, found, err)
				}
			}
		}
		entries, err := g.other().Entries(ctx, head)
		require.NoError(t, err)
		require.True(t, slices.EqualFunc(slices.Sorted(maps.Keys(model)), entries, func(key string, entry graph.Entry) bool { return model[key] == entry }))
	})
}

func TestAOneTableWriteCostsOnePageALevel(t *testing.T) {
	t.Parallel()
	g := emptyGraph(t)
	var updates []graph.Update
	for i := range 10_000 {
		updates = append(updates, pin(fmt.Sprint(i)))
	}
	_, err := commit(g.Adopt(), updates...)
	require.NoError(t, err)
	var pages atomic.Int64
	g = g.other()
	g.faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb != storagetest.Sync && strings.Contains(call.Key, "catalog/") {
			pages.Add(1)
		}
		return do()
	})
	_, err = commit(g.Adopt(), pin("5000"))
	require.NoError(t, err)
	require.EqualValues(t, 4, pages.Load(), "two read and two written")
}

func TestRacingWritersEachCommitOnceWhateverRepliesAreLost(t *testing.T) {
	t.Parallel()
	g := emptyGraph(t)
	const writers, each = 4, 10
	var writing sync.WaitGroup
	for seed := range uint64(writers) {
		writer, random := g.other(), rand.New(rand.NewPCG(seed, 0))
		writer.faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
			err := do()
			if call.Verb == storagetest.Put && err == nil && random.IntN(3) == 0 {
				return storage.ErrUnknown
			}
			return err
		})
		writing.Go(func() {
			for range each {
				_, err := writer.Adopt().Commit(t.Context(), graph.About{}, func(ctx context.Context, head *graph.Commit) ([]graph.Update, error) {
					entry, _, err := writer.Lookup(ctx, head, "counter")
					entry.Key, entry.Rows = "counter", entry.Rows+1
					return []graph.Update{{Entry: entry}}, err
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	writing.Wait()
	_, head, err := g.Head(t.Context())
	require.NoError(t, err)
	entry, _, err := g.Lookup(t.Context(), head, "counter")
	require.NoError(t, err)
	require.EqualValues(t, writers*each, entry.Rows)
	require.EqualValues(t, writers*each, head.Depth)
}

func TestAWriterWaitsUntilTheGateOpensOrExpires(t *testing.T) {
	for _, c := range []struct{ lease, release, wait time.Duration }{
		{5 * time.Second, 2 * time.Second, 2 * time.Second},
		{5 * time.Second, time.Minute, 5 * time.Second},
		{0, time.Minute, graph.MinLease},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, started := emptyGraph(t), time.Now()
			held, err := g.TakeGate(t.Context(), "run", c.lease)
			require.NoError(t, err)
			defer time.AfterFunc(c.release, func() { g.ReleaseGate(t.Context(), held) }).Stop()
			landed, err := commit(g.other().Adopt(), pin("a"))
			require.NoError(t, err)
			require.InDelta(t, c.wait, time.Since(started), float64(30*time.Millisecond))

			require.ErrorIs(t, g.Advance(t.Context(), held, &graph.Commit{ID: "late", Depth: 1}), graph.ErrMoved)
			g.ReleaseGate(t.Context(), held)
			require.Equal(t, landed.ID, g.ref(t).Head)
			require.Nil(t, g.ref(t).Gate)
		})
	}
}

func TestOnlyFilesThatACleanupCondemnedAreLost(t *testing.T) {
	t.Parallel()
	g, ctx := emptyGraph(t), t.Context()
	stale := g.ref(t)
	for _, key := range []string{"doomed", "spared"} {
		require.NoError(t, storage.Write(ctx, g.Store, key, []byte(key)))
	}
	lists, err := g.Condemn(ctx, stale, 0, []string{"doomed"})
	require.NoError(t, err)
	_, err = g.Condemn(ctx, stale, 0, []string{"spared"})
	require.ErrorIs(t, err, graph.ErrMoved)

	for range 2 {
		for _, txn := range []*graph.Txn{g.other().Begin(stale), g.other().Adopt()} {
			_, err = commit(txn, pin("a", "spared", "doomed"))
			require.ErrorIs(t, err, graph.ErrCondemned)
			_, err = commit(txn, pin("a", "spared"))
			require.NoError(t, err)
		}
		require.NoError(t, g.other().Retire(ctx, lists[0], nil))
	}
	require.NoFileExists(t, g.Store.Location("doomed"))
	require.Empty(t, g.ref(t).Condemned)
	require.EqualValues(t, 1, g.ref(t).Epoch)
}

func TestFindGoesOnWhereItsLimitStoppedIt(t *testing.T) {
	t.Parallel()
	g := emptyGraph(t)
	var commits []*graph.Commit
	for range 5 {
		landed, err := commit(g.Adopt(), pin("a"))
		require.NoError(t, err)
		commits = append(commits, landed)
	}
	for id, landed := range map[string]bool{commits[1].ID: true, "loser": false} {
		candidate := record.Claim{Commit: id, Parent: commits[0].ID, Depth: 2}
		search, err := g.Find(t.Context(), candidate, commits[4].ID, 3)
		require.NoError(t, err)
		require.Equal(t, record.Search{Next: commits[1].ID, Visited: 3}, search)
		search, err = g.Find(t.Context(), candidate, search.Next, 3)
		require.NoError(t, err)
		require.Equal(t, record.Search{Landed: landed, Visited: 1}, search)
	}
}
