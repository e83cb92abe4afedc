package maintenance_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

func TestRowsDeletedOrReplacedDuringARewriteStayGone(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	g.Delete(itemTable, "r0", "r11", "r12", "r25")
	want, run := g.Export(""), g.NewRun()
	cursor := stageAll(t, run)
	g.Delete(itemTable, "r1", "r13", "r29")
	g.Load(0, nodeLine(itemTable, "r20", -1), nodeLine(itemTable, "r11", -1))
	// This one lands after the rebase that comes before the gate.
	stallAt(t, g, storagetest.Put, graph.RefKey, func() { g.Reopen().Delete(itemTable, "r26") })
	require.Equal(t, "optimized optimized optimized", statesOf(publishAll(t, run, cursor).Outcome.Tables))

	want = edited(want, []string{`Item","id":"r1"`, `Item","id":"r13"`, `Item","id":"r29"`, `Item","id":"r20"`, `Item","id":"r26"`},
		nodeLine(itemTable, "r20", -1), nodeLine(itemTable, "r11", -1))
	require.Equal(t, want, g.Export(""))
	require.Empty(t, getLine(t, g, itemTable, "r13"))
	require.Equal(t, nodeLine(itemTable, "r20", -1), getLine(t, g, itemTable, "r20"))
	status := g.Status()
	require.EqualValues(t, 5, status[itemTable].DeletedRows)
	require.Equal(t, testkit.ByValue(t, want), testkit.IcebergRows(t, status[linkTable], status[itemTable], status[tagTable]))
}

func TestATableThatKeepsTakingDeletesIsStillOptimized(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	other, deleted, gated := g.Reopen(), 0, false
	var mu sync.Mutex
	// A delete lands before each write of the run, up to its first try for the gate.
	g.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		mu.Lock()
		defer mu.Unlock()
		if call.Mutates() && !gated {
			require.EqualValues(t, 1, other.Delete(itemTable, fmt.Sprint("r", deleted)))
			deleted, gated = deleted+1, call.Verb == storagetest.Put
		}
		return do()
	})
	require.Equal(t, "optimized optimized optimized", statesOf(g.Optimize().Outcome.Tables))
	require.Greater(t, deleted, 10)
	require.Len(t, other.Export(""), 90-deleted)
	require.Equal(t, nodeLine(itemTable, fmt.Sprint("r", deleted), deleted), getLine(t, other, itemTable, fmt.Sprint("r", deleted)))
}

func TestAWriterFindsItsRowAgainAfterARewrite(t *testing.T) {
	t.Parallel()
	for name, replacement := range map[string][]string{"delete": nil, "upsert": {nodeLine(itemTable, "r17", -1)}} {
		t.Run(name, func(t *testing.T) {
			g := itemGraph(t)
			g.Delete(itemTable, "r2")
			want := edited(g.Export(""), []string{`Item","id":"r17"`}, replacement...)
			stallAt(t, g, storagetest.Put, graph.RefKey, func() { require.NotEmpty(t, g.Reopen().Optimize().Commit) })
			if replacement == nil {
				require.EqualValues(t, 1, g.Delete(itemTable, "r17"))
			} else {
				g.Load(0, replacement...)
			}
			require.Equal(t, want, g.Export(""))
		})
	}
}

func TestOfTwoRunsOnTheSameFragmentsOnePublishes(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	want, late := g.Export(""), g.NewRun()
	cursor, first := stageAll(t, late), g.Reopen().NewRun()
	first.Tables = []string{itemTable, linkTable}
	stallAt(t, g, storagetest.Put, graph.RefKey, func() { runAll(t, first) })
	result := publishAll(t, late, cursor)
	require.Equal(t, "conflict conflict optimized", statesOf(result.Outcome.Tables))
	require.Zero(t, result.Outcome.Tables[0].FragmentsAdded)
	require.Equal(t, contract.ArtifactUnchanged, result.Outcome.Artifact.Outcome)
	require.Equal(t, want, g.Export(""))
}

func TestAWriterThatStallsAcrossACleanup(t *testing.T) {
	t.Parallel()
	stalls := map[string]storagetest.Call{
		"before its metadata": {Verb: storagetest.Write, Key: ".metadata.json"},
		"before its sync":     {Verb: storagetest.Sync},
		"before its swap":     {Verb: storagetest.Put, Key: graph.RefKey},
	}
	for name, at := range stalls {
		stalled := func(t *testing.T, grace time.Duration) (*testkit.Graph, []string) {
			g := itemGraph(t)
			cleanup := newCleanup(g.Reopen(), 1)
			cleanup.Grace = grace
			stallAt(t, g, at.Verb, at.Key, func() { cleanUp(t, cleanup) })
			return g, g.Export("")
		}
		t.Run("a delete stages again "+name, func(t *testing.T) {
			g, before := stalled(t, 0)
			require.EqualValues(t, 1, g.Delete(itemTable, "r7"))
			require.Equal(t, edited(before, []string{`Item","id":"r7"`}), g.Reopen().Export(""))
		})
		t.Run("a load that lost its rows fails "+name, func(t *testing.T) {
			g, before := stalled(t, 0)
			_, err := g.TryLoad(contract.LoadMerge, 0, nodeLine(itemTable, "r7", -1))
			require.ErrorIs(t, err, graph.ErrCondemned)
			require.Equal(t, before, g.Reopen().Export(""))
		})
		t.Run("grace spares a load "+name, func(t *testing.T) {
			g, before := stalled(t, time.Hour)
			g.Load(0, nodeLine(itemTable, "new", -1))
			require.Equal(t, edited(before, nil, nodeLine(itemTable, "new", -1)), g.Reopen().Export(""))
		})
	}
}

func TestACondemnedFileIsLostBeforeItIsDeleted(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	before, janitor := g.Export(""), g.Reopen()
	janitor.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Delete {
			return os.ErrPermission
		}
		return do()
	})
	stallAt(t, g, storagetest.Put, graph.RefKey, func() {
		_, err := newCleanup(janitor, 1).Run(t.Context())
		require.ErrorIs(t, err, os.ErrPermission)
	})
	_, err := g.TryLoad(contract.LoadMerge, 0, nodeLine(itemTable, "r7", -1))
	require.ErrorIs(t, err, graph.ErrCondemned)
	cleanUp(t, newCleanup(g, 1))
	require.Equal(t, before, g.Reopen().Export(""))
}

func TestALoadRefusesATableThatWasCreatedAgain(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	stallAt(t, g, storagetest.Put, graph.RefKey, func() {
		other := g.Reopen()
		_, err := other.Adopt().Commit(t.Context(), graph.About{}, func(ctx context.Context, _ *graph.Commit) ([]graph.Update, error) {
			stage := tables.NewStage()
			created, err := native.Create(ctx, g.Graph, stage, graph.Type{Key: tagTable})
			require.NoError(t, err)
			update, err := created.Update(ctx, stage.Keys())
			return []graph.Update{update}, err
		})
		require.NoError(t, err)
	})
	_, err := g.TryLoad(contract.LoadMerge, 0, nodeLine(tagTable, "r7", -1))
	require.ErrorContains(t, err, "dropped and created again")
	require.Zero(t, g.Status()[tagTable].Rows)
}

func TestTheGateIsOpenWhileTablesAreRewrittenAndFirstRebased(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	other := g.Reopen()
	var writes, gated atomic.Int32
	g.Faults.Intercept(func(ctx context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Write && strings.Contains(call.Key, "/tables/") {
			writes.Add(1)
			if ref, err := other.Ref(ctx); err != nil || ref.Gate != nil {
				gated.Add(1)
			}
		}
		return do()
	})
	require.NotEmpty(t, g.Optimize().Commit)
	require.Positive(t, writes.Load())
	require.Zero(t, gated.Load())
}

func TestGateHoldIsWhatAWriterWaited(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	run := g.NewRun()
	cursor := stageAll(t, run)
	const stall = 50 * time.Millisecond
	var writing sync.WaitGroup
	var deleted contract.DeleteResult
	var err error
	stallAt(t, g, storagetest.Write, "commits/", func() {
		other := g.Reopen()
		writing.Go(func() {
			deleted, err = dataset.Delete(t.Context(), other.Graph, "test", contract.DeleteRequest{Table: itemTable, IDs: []string{"r1"}})
		})
		time.Sleep(stall)
	})
	started := time.Now()
	result := publishAll(t, run, cursor)
	require.LessOrEqual(t, *result.Timings.GateHoldMS, uint64(time.Since(started).Milliseconds()))
	require.GreaterOrEqual(t, *result.Timings.GateHoldMS, uint64(stall.Milliseconds()))
	writing.Wait()
	require.NoError(t, err)
	require.Equal(t, []string{deleted.Commit, result.Commit}, []string{g.Log()[0].Commit, g.Log()[1].Commit}, "the writer waited")
}

func TestATableWhoseRowCountWouldChangeIsNotPublished(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	g.Optimize()
	g.Delete(itemTable, "r1")
	g.Delete(itemTable, "r2")
	g.Delete(tagTable, "r1", "r2", "r3", "r4")
	want, run := g.Export(""), g.NewRun()
	run.Bounds.TargetFileBytes = 1024
	cursor := stageAll(t, run)

	// The run folds two delete files into one. Make it forget that one.
	journal := g.Store.Location("runs/" + run.About.Nonce + "/" + cursor.Journal + ".json")
	page, err := os.ReadFile(journal)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(journal, regexp.MustCompile(`"residue":\[.*?\]`).ReplaceAll(page, []byte(`"residue":[]`)), 0o600))
	resumed := g.Reopen().NewRun()
	resumed.About = run.About
	outcome := publishAll(t, resumed, cursor).Outcome
	require.Equal(t, "unchanged failed optimized", statesOf(outcome.Tables))
	require.Contains(t, outcome.Tables[1].Detail, "holds 30 rows and its sources hold 28")
	require.Equal(t, want, g.Export(""))
}

func TestAClaimBelowRetainedHistoryNeverLanded(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	claim := record.Claim{Commit: graph.NewID(), Parent: g.Log()[3].Commit, Depth: 1}
	cleanUp(t, newCleanup(g, 1))
	verdict, err := native.Warehouse(g.Reopen().Graph).Decide(t.Context(), "run", claim)
	require.NoError(t, err)
	require.Equal(t, record.Lost, verdict)
}

func TestASlowSourceHoldsBackTheReadsAfterIt(t *testing.T) {
	t.Parallel()
	const fragments, window = 200, 32
	g := eventGraph(t, false, fragments, 10)
	contents, err := g.HeadTable(eventTable).Contents(t.Context())
	require.NoError(t, err)
	var paths []string
	for _, fragment := range contents.Fragments {
		paths = append(paths, fragment.Path)
	}
	var fetched, fetchedAtRelease atomic.Int64
	full := make(chan struct{})
	g.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		switch i := slices.Index(paths, g.Faults.Location(call.Key)); {
		case i == 0:
			<-full
			time.Sleep(100 * time.Millisecond) // time for an unbounded reader to run on
			fetchedAtRelease.Store(fetched.Load())
		case i > 0 && fetched.Add(1) == window-1:
			close(full)
		}
		return do()
	})
	require.Equal(t, "optimized", statesOf(g.Optimize().Outcome.Tables))
	require.EqualValues(t, window-1, fetchedAtRelease.Load())
	require.EqualValues(t, 10*fragments, g.Status()[eventTable].Rows)
}
