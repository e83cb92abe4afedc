package maintenance_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	icebergio "github.com/apache/iceberg-go/io"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// litteredGraph has old commits, an abandoned run, and a head with sidecars and a delete file.
func litteredGraph(t testing.TB) *testkit.Graph {
	g := itemGraph(t)
	stageAll(t, g.NewRun())
	g.Optimize()
	g.Delete(itemTable, "r1")
	return g
}

// expectOnlyWhatTheHeadReaches takes for needed what a cold reader opens to read the head in every way.
func expectOnlyWhatTheHeadReaches(t *testing.T, g *testkit.Graph, rows []string) {
	t.Helper()
	var mu sync.Mutex
	g, opened := g.Reopen(), map[string]bool{}
	g.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		mu.Lock()
		defer mu.Unlock()
		opened[strings.TrimPrefix(call.Key, graph.Prefix(g.Lifetime))] = true
		return do()
	})
	require.Equal(t, rows, g.Export(""))
	expectLookups(t, g)
	require.Len(t, g.Log(), 1)
	g.Faults.Intercept(nil)
	require.Equal(t, slices.Sorted(maps.Keys(opened)), slices.Sorted(maps.Keys(storedFiles(t, g))))
	ref, err := g.Ref(t.Context())
	require.NoError(t, err)
	require.Empty(t, ref.Condemned)
}

// removedSince counts the files of before that are gone, and their bytes.
func removedSince(t *testing.T, g *testkit.Graph, before map[string]int64) (removed [2]uint64) {
	now := storedFiles(t, g)
	for key, size := range before {
		if _, kept := now[key]; !kept {
			removed[0], removed[1] = removed[0]+1, removed[1]+uint64(size)
		}
	}
	return removed
}

func TestCleanupLeavesExactlyWhatTheHeadReaches(t *testing.T) {
	t.Parallel()
	g := litteredGraph(t)
	rows, before, head := g.Export(""), storedFiles(t, g), g.Log()[0].Commit
	cleanup := newCleanup(g, 1)
	cleanup.Confirm = false
	preview := cleanUp(t, cleanup)
	require.True(t, *preview.Previewed)
	require.Equal(t, before, storedFiles(t, g))

	outcome := cleanUp(t, newCleanup(g, 1))
	preview.Previewed = new(false)
	require.Equal(t, preview, outcome)
	require.EqualValues(t, 5, *outcome.CommitsRemoved)
	require.Equal(t, removedSince(t, g, before), [2]uint64{*outcome.FilesRemoved, *outcome.BytesRemoved})
	require.Equal(t, head, g.Log()[0].Commit)
	expectOnlyWhatTheHeadReaches(t, g, rows)
	require.Equal(t, record.CleanupOutcome(false), cleanUp(t, newCleanup(g, 1)))
	require.Equal(t, testkit.ByValue(t, rows), testkit.IcebergRows(t, slices.Collect(maps.Values(g.Status()))...))
}

func TestCleanupKilledAtEachWriteCanRunAgain(t *testing.T) {
	t.Parallel()
	original := litteredGraph(t)
	rows := original.Export("")
	for _, lands := range []bool{false, true} {
		for last := int64(1); ; last++ {
			root, err := storage.NewLocal(t.TempDir())
			require.NoError(t, err)
			require.NoError(t, os.CopyFS(root.Location(""), os.DirFS(original.Faults.Location(""))))
			g := testkit.OpenGraph(t, root)
			doomed := g.Reopen()
			var writes atomic.Int64
			doomed.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
				if writes.Load() >= last {
					return os.ErrClosed
				}
				if !call.Mutates() || writes.Add(1) < last {
					return do()
				}
				if lands {
					require.NoError(t, do())
				}
				return os.ErrClosed
			})
			killed := newCleanup(doomed, 1)
			if _, err := killed.Run(t.Context()); err == nil {
				require.Greater(t, last, int64(7))
				break
			}
			require.Equal(t, rows, g.Reopen().Export(""))
			again := newCleanup(g.Reopen(), 1)
			again.About = killed.About // so that it need not wait out a gate
			cleanUp(t, again)
			expectOnlyWhatTheHeadReaches(t, g, rows)
		}
	}
}

func TestACleanupThatFailsAndIsRetriedCountsAllThatItRemoved(t *testing.T) {
	t.Parallel()
	g := litteredGraph(t)
	before := storedFiles(t, g)
	g.Faults.Intercept(func(ctx context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Delete {
			require.NoError(t, g.Faults.Store.Delete(ctx, []string{call.Key}))
			return os.ErrPermission
		}
		return do()
	})
	var noted contract.Outcome
	for attempt := range 3 {
		if attempt == 2 {
			g.Faults.Intercept(nil)
		}
		cleanup := newCleanup(g, 1)
		cleanup.Earlier, cleanup.Note = noted, func(_ context.Context, result record.Result) error {
			noted = result.Outcome
			return nil
		}
		result, err := cleanup.Run(t.Context())
		require.Equal(t, attempt < 2, err != nil)
		require.Equal(t, noted, result.Outcome)
		require.EqualValues(t, 5, *noted.CommitsRemoved)
		require.Equal(t, removedSince(t, g, before), [2]uint64{*noted.FilesRemoved, *noted.BytesRemoved})
	}
}

func TestACommitGoesOnlyIfItIsOutsideKeepAndOld(t *testing.T) {
	t.Parallel()
	g := litteredGraph(t)
	const none, hour = -1, 3_600_000
	for _, c := range []struct{ keep, olderThanMS, dropped int }{
		{none, none, 0}, {2, none, 4}, {0, none, 5}, {100, none, 0}, {none, 0, 5}, {none, hour, 0}, {2, hour, 0}, {2, 0, 4},
	} {
		cleanup := newCleanup(g, uint64(c.keep))
		if cleanup.Confirm = false; c.keep == none {
			cleanup.Keep = nil
		}
		if c.olderThanMS != none {
			cleanup.OlderThanMS = new(uint64(c.olderThanMS))
		}
		require.EqualValues(t, c.dropped, *cleanUp(t, cleanup).CommitsRemoved, "%+v", c)
	}
}

func TestGraceSparesOnlyYoungFilesThatNoCommitReached(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	g.Optimize()
	rows, before := g.Export(""), storedFiles(t, g)
	strays := []string{"tables/stray/young", "tables/stray/old"}
	for _, key := range strays {
		require.NoError(t, os.MkdirAll(path.Dir(g.Store.Location(key)), 0o700))
		require.NoError(t, os.WriteFile(g.Store.Location(key), nil, 0o600))
	}
	for key := range before {
		if strings.HasPrefix(key, "runs/") {
			strays = append(strays, key)
		}
	}
	for _, key := range strays[1:] {
		require.NoError(t, os.Chtimes(g.Store.Location(key), time.Time{}, time.Now().Add(-2*time.Hour)))
	}
	cleanup := newCleanup(g, 1)
	cleanup.Grace = time.Hour
	cleanUp(t, cleanup)
	require.NoError(t, os.Remove(g.Store.Location(strays[0])))
	expectOnlyWhatTheHeadReaches(t, g, rows)
}

// stalledLedger calls claimed between a run's claim and its swap.
type stalledLedger struct {
	record.Unrecorded
	claimed func(record.Claim) error
}

func (l stalledLedger) Claim(_ context.Context, candidate record.Claim, _ record.Result) error {
	return l.claimed(candidate)
}

func TestCleanupSparesRetainedCommitsIndexesAndADoubtfulRun(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	g.Optimize()
	old, oldRows := g.Log()[0].Commit, g.Export("")
	for i := range 3 {
		g.Delete(itemTable, fmt.Sprint("r", i))
	}
	run := g.NewRun()
	cursor, doubtful := stageAll(t, run), reclaim.OpenRun{Nonce: run.About.Nonce}
	_, err := run.Publish(t.Context(), cursor, stalledLedger{claimed: func(candidate record.Claim) error {
		doubtful.Claim = &candidate
		return os.ErrClosed
	}})
	require.ErrorIs(t, err, os.ErrClosed)
	cleanUp := func(keep uint64) {
		cleanup := newCleanup(g.Reopen(), keep)
		cleanup.Runs = func(context.Context) ([]reclaim.OpenRun, error) { return []reclaim.OpenRun{doubtful}, nil }
		require.NotZero(t, *cleanUp(t, cleanup).CommitsRemoved)
	}
	cleanUp(4)
	require.Equal(t, oldRows, g.Reopen().Export(old))
	require.Zero(t, fragmentsRead(t, g))

	rows := g.Export("")
	g.Delete(tagTable, "r1")
	g.Delete(tagTable, "r2")
	cleanUp(1)
	cold := g.Reopen()
	require.Equal(t, doubtful.Claim.Parent, cold.Log()[2].Commit, "history reaches back to the claim's parent")
	claimed, err := cold.Commit(t.Context(), doubtful.Claim.Commit)
	require.NoError(t, err)
	ref, err := cold.Ref(t.Context())
	require.NoError(t, err)
	require.NoError(t, cold.Advance(t.Context(), ref, claimed))
	require.Equal(t, rows, cold.Export(""), "the claimed commit is whole")
	require.Zero(t, fragmentsRead(t, cold))
}

func TestACommitThatLandsDuringACleanupKeepsItsFiles(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	rows, run := g.Export(""), g.Reopen().NewRun()
	cursor := stageAll(t, run)
	stallAt(t, g, storagetest.Put, graph.RefKey, func() { require.NotEmpty(t, publishAll(t, run, cursor).Commit) })
	cleanUp(t, newCleanup(g, 1))
	require.Equal(t, rows, g.Reopen().Export(""))
	require.Zero(t, fragmentsRead(t, g))
}

func TestARunWhoseFilesACleanupTookDefersItsTables(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	rows, run := g.Export(""), g.NewRun()
	cursor := stageAll(t, run)
	stallAt(t, g, storagetest.Put, graph.RefKey, func() { cleanUp(t, newCleanup(g.Reopen(), 1)) })
	result := publishAll(t, run, cursor)
	require.Equal(t, "conflict conflict conflict", statesOf(result.Outcome.Tables))
	require.Empty(t, result.Commit)
	require.Equal(t, rows, g.Reopen().Export(""))
}

// damage overwrites a file of the head, after g has read it.
func damage(t *testing.T, g *testkit.Graph, file func(*testing.T, *testkit.Graph) string) {
	t.Helper()
	g.Export("")
	require.NoError(t, os.WriteFile(file(t, g), []byte("damaged"), 0o600))
}

// tableFiles finds each kind of metadata of the head's tag table.
var tableFiles = map[string]func(*testing.T, *testkit.Graph) string{
	"metadata": func(_ *testing.T, g *testkit.Graph) string { return g.Status()[tagTable].MetadataLocation },
	"manifest list": func(_ *testing.T, g *testkit.Graph) string {
		return g.HeadTable(tagTable).Metadata.CurrentSnapshot().ManifestList
	},
	"manifest": func(t *testing.T, g *testkit.Graph) string {
		manifests, err := g.HeadTable(tagTable).Metadata.CurrentSnapshot().Manifests(icebergio.LocalFS{})
		require.NoError(t, err)
		return manifests[0].FilePath()
	},
}

func TestCleanupDeletesNothingIfARetainedCommitIsDamaged(t *testing.T) {
	t.Parallel()
	g := litteredGraph(t)
	damage(t, g, func(_ *testing.T, g *testkit.Graph) string {
		return g.Store.Location(graph.CommitKey(g.Log()[0].Commit))
	})
	before := storedFiles(t, g)
	_, err := newCleanup(g, 1).Run(t.Context())
	require.ErrorIs(t, err, storage.ErrDamaged)
	require.Equal(t, before, storedFiles(t, g))
}

func TestARunThatNamesATableFindsDamageToWhatWasReadBefore(t *testing.T) {
	t.Parallel()
	for name, file := range tableFiles {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := litteredGraph(t)
			damage(t, g, file)
			run := g.NewRun()
			run.Tables = []string{tagTable}
			result, err := run.Run(t.Context())
			require.NoError(t, err)
			require.Equal(t, contract.TableFailed, result.Outcome.Tables[0].Outcome)
		})
	}
}
