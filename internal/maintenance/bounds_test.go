package maintenance_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func dryRun(t testing.TB, run *maintenance.Optimize) []contract.TableOutcome {
	report, err := run.DryRun(t.Context())
	require.NoError(t, err)
	return report.Tables
}

func TestEachCeilingDefersOnlyATableAboveIt(t *testing.T) {
	t.Parallel()
	g := testkit.NewGraph(t, "nodes:\n  Big: {properties: {body: blob}}\n  Small: {properties: {v: long}}")
	random, body := rand.NewChaCha8([32]byte{}), make([]byte, 1000)
	for i := range 4 {
		_, _ = random.Read(body)
		g.Load(0, fmt.Sprintf(`{"type":"Big","id":"b%d","data":{"body":"base64:%s"}}`, i, base64.StdEncoding.EncodeToString(body)))
	}
	contents, err := g.HeadTable("node:Big").Contents(t.Context())
	require.NoError(t, err)
	bytes, blobs := int64(g.Status()["node:Big"].Bytes), int64(0)
	for _, fragment := range contents.Fragments {
		blobs += fragment.Data.ColumnSizes()[2]
	}
	require.Greater(t, blobs, int64(4000))
	g.Delete("node:Big", "b0")

	for _, c := range []struct {
		measure string
		value   int64
		set     func(*maintenance.Bounds, *int64)
	}{
		{"source_fragments", 4, func(b *maintenance.Bounds, n *int64) { b.MaxSourceFragments = n }},
		{"source_rows", 4, func(b *maintenance.Bounds, n *int64) { b.MaxSourceRows = n }},
		{"source_bytes", bytes, func(b *maintenance.Bounds, n *int64) { b.MaxSourceBytes = n }},
		{"source_bytes", bytes, func(b *maintenance.Bounds, n *int64) { b.RunSourceBytes = n }},
		{"blob_bytes", blobs, func(b *maintenance.Bounds, n *int64) { b.MaxBlobBytes = n }},
		{"index_rows", 3, func(b *maintenance.Bounds, n *int64) { b.MaxIndexRows = n }},
	} {
		g.Load(0, nodeLine("node:Small", "s", 1))
		run := g.NewRun()
		c.set(&run.Bounds, &c.value)
		require.Equal(t, contract.TableOptimized, dryRun(t, run)[0].Outcome, c.measure)
		c.set(&run.Bounds, new(c.value-1))
		outcome := runAll(t, run).Outcome
		require.Equal(t, "resource_limit optimized", statesOf(outcome.Tables), c.measure)
		require.Equal(t, fmt.Sprintf("%s is %d, above the ceiling of %d", c.measure, c.value, c.value-1), outcome.Tables[0].Detail)
		require.Empty(t, outcome.ResumeAt)
		require.EqualValues(t, 4, g.Status()["node:Big"].Fragments)
	}
}

func TestBoundedRunsResumeUntilEveryTableIsDone(t *testing.T) {
	t.Parallel()
	for reason, bound := range map[string]func(*maintenance.Bounds, int64){
		"byte_budget":     func(b *maintenance.Bounds, largest int64) { b.RunSourceBytes = &largest },
		"gate_hold_limit": func(b *maintenance.Bounds, _ int64) { b.GateHold = 0 },
	} {
		t.Run(reason, func(t *testing.T) {
			g, resumeAt := itemGraph(t), ""
			want, largest := g.Export(""), int64(g.Status()[linkTable].Bytes)
			for i, key := range itemTables {
				run := g.NewRun()
				bound(&run.Bounds, largest)
				cursor, err := run.Plan(t.Context(), resumeAt)
				require.NoError(t, err)
				cursor, err = run.Rewrite(t.Context(), cursor)
				require.NoError(t, err)
				outcome := publishAll(t, run, cursor).Outcome
				require.Equal(t, resumeAt, outcome.StartAt)
				require.Equal(t, key, outcome.Tables[0].TypeKey)
				require.Equal(t, contract.TableOutcome{
					TypeKey: key, Outcome: contract.TableOptimized, FragmentsRemoved: 3, FragmentsAdded: 1,
					DurationMS: outcome.Tables[0].DurationMS, SourceBytes: outcome.Tables[0].SourceBytes,
					BytesWritten: g.Status()[key].Bytes,
					Effect: &contract.TableEffect{
						FilesBefore: 3, FilesAfter: 1, BytesBefore: outcome.Tables[0].SourceBytes, BytesAfter: g.Status()[key].Bytes,
					},
				}, outcome.Tables[0])
				if resumeAt = outcome.ResumeAt; i < 2 {
					require.Equal(t, "optimized "+reason+" "+reason, statesOf(outcome.Tables))
					require.Equal(t, itemTables[i+1], resumeAt)
				}
			}
			require.Empty(t, g.Optimize().Commit)
			require.Equal(t, want, g.Export(""))
		})
	}
}

func TestARunOverNamedTablesLeavesNoResumePosition(t *testing.T) {
	t.Parallel()
	run := itemGraph(t).NewRun()
	run.Tables, run.Bounds.GateHold = []string{tagTable, linkTable}, 0
	outcome := runAll(t, run).Outcome
	require.Equal(t, "optimized gate_hold_limit", statesOf(outcome.Tables))
	require.Equal(t, tagTable, outcome.Tables[0].TypeKey)
	require.Empty(t, outcome.ResumeAt)
}

func TestALargeFragmentIsRewrittenAtTheDeletedThreshold(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	g.Optimize()
	for i, want := range []contract.TableState{contract.TableUnchanged, contract.TableUnchanged, contract.TableOptimized} {
		g.Delete(itemTable, fmt.Sprint("r", i))
		run := g.NewRun()
		run.Bounds.TargetFileBytes = 1024
		require.Equal(t, want == contract.TableOptimized, runAll(t, run).Outcome.Tables[1].FragmentsRemoved == 1)
		require.EqualValues(t, (i+1)%3, g.Status()[itemTable].DeletedRows)
	}
}

func TestPlanningRunsAheadByItsConcurrency(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	status := g.Status()
	g = g.Reopen() // the run must read the metadata itself
	run := g.NewRun()
	run.Bounds.PlanningConcurrency = 1
	var mu sync.Mutex
	var events []string
	ahead := make(chan struct{})
	g.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		event := ""
		switch location := g.Faults.Location(call.Key); {
		case location == status[itemTable].MetadataLocation:
			close(ahead)
		case location == status[tagTable].MetadataLocation:
			event = "plan the third"
		case call.Verb == storagetest.Write && strings.HasSuffix(location, ".adjacency"):
			<-ahead
			event = "finish the first"
		}
		mu.Lock()
		defer mu.Unlock()
		if event != "" {
			events = append(events, event)
		}
		return do()
	})
	stageAll(t, run)
	require.Equal(t, []string{"finish the first", "plan the third"}, events)
}

func TestADryRunPredictsTheRunAndWritesNothing(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	g.Delete(itemTable, "r1", "r2")
	run, before := g.NewRun(), storedFiles(t, g)
	run.Bounds.MaxIndexRows, run.Bounds.RunSourceBytes = new(int64(29)), new(int64(g.Status()[linkTable].Bytes))
	g.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Mutates() {
			t.Errorf("%s of %s", call.Verb, call.Key)
		}
		return do()
	})
	predicted := dryRun(t, run)
	require.True(t, g.Status()[tagTable].NeedsOptimize)
	require.Equal(t, before, storedFiles(t, g))
	require.Equal(t, "resource_limit optimized byte_budget", statesOf(predicted))
	require.Equal(t,
		"rewrite 3 small or partly deleted fragments, drop 2 deleted rows, fold 1 delete file, index 28 rows",
		predicted[1].Detail)

	g.Faults.Intercept(nil)
	actual := runAll(t, run).Outcome.Tables
	predicted[1].Detail, actual[0].DurationMS, actual[1].DurationMS = "", 0, 0
	// A dry run does not predict these.
	predicted[1].BytesWritten, predicted[1].DeleteFilesRemoved = g.Status()[itemTable].Bytes, 1
	// It expects rows to take the room that they did, which tiny files overstate.
	require.Greater(t, predicted[1].Effect.BytesAfter, predicted[1].BytesWritten)
	predicted[1].Effect.BytesAfter = predicted[1].BytesWritten
	require.Equal(t, predicted, actual)
	require.False(t, g.Status()[itemTable].NeedsOptimize)
}
