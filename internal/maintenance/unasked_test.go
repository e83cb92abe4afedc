package maintenance_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func unasked(t testing.TB, g *testkit.Graph, key string) contract.TableOutcome {
	run := g.NewRun()
	run.Tables, run.Bounds.Unasked = []string{key}, true
	result, err := run.Run(t.Context())
	require.NoError(t, err)
	return result.Outcome.Tables[0]
}

func TestUnaskedRunsAfterEachAppendKeepFilesFewAndRewriteLittle(t *testing.T) {
	t.Parallel()
	g, random := testkit.NewGraph(t, "nodes: {A: {index: false, properties: {v: long}}}"), rand.New(rand.NewPCG(1, 2))
	var appended, written uint64
	for round := range 150 {
		var lines []string
		for row := range 200 {
			lines = append(lines, nodeLine("node:A", fmt.Sprint(round, "-", row), random.Int()))
		}
		before := g.Status()["node:A"].Bytes
		g.Load(0, lines...)
		appended += g.Status()["node:A"].Bytes - before
		written += unasked(t, g, "node:A").BytesWritten
		require.LessOrEqual(t, g.Status()["node:A"].Fragments, uint64(12))
	}
	require.Less(t, written, 4*appended)
}

func TestAnUnaskedRunLeavesANamedTableToItsWriters(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	head := f.add(f.pairs(`[{"k":1}]`), f.pairs(`[{"k":2}]`), f.pairs(`[{"k":3}]`), f.pairs(`[{"k":4}]`), f.pairs(`[{"k":5}]`))
	require.Contains(t, unasked(t, f.Graph, foreignKey).Detail, "quiet period")

	f.alter(table.NewSetPropertiesUpdate(map[string]string{"graphkeep.quiet-seconds": "0"}))
	ahead := f.add(f.pairs(`[{"k":6}]`))
	f.alter(table.NewSetSnapshotRefUpdate("audit", ahead, table.BranchRef, 0, 0, 0),
		table.NewSetSnapshotRefUpdate(table.MainBranch, head, table.BranchRef, 0, 0, 0))
	require.Contains(t, unasked(t, f.Graph, foreignKey).Detail, `branch "audit" is ahead`)

	f.alter(table.NewRemoveSnapshotRefUpdate("audit"), table.NewSetPropertiesUpdate(map[string]string{"graphkeep.enabled": "false"}))
	require.Equal(t, contract.TableUnchanged, unasked(t, f.Graph, foreignKey).Outcome)
	f.alter(table.NewRemovePropertiesUpdate([]string{"graphkeep.enabled"}))
	require.Equal(t, contract.TableOptimized, unasked(t, f.Graph, foreignKey).Outcome)
}

func TestAnUnaskedRunMergesFewerThanFiveFilesIfItsCeilingHoldsNoMore(t *testing.T) {
	t.Parallel()
	g := testkit.NewGraph(t, "nodes: {A: {index: false, properties: {v: long}}}")
	for n := range 6 {
		g.Load(0, nodeLine("node:A", fmt.Sprint(n), n))
	}
	run := g.NewRun()
	run.Bounds.Unasked, run.Bounds.Partial, run.Bounds.MaxSourceFragments = true, true, new(int64(3))
	result, err := run.Run(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 3, result.Outcome.Tables[0].FragmentsRemoved)
}
