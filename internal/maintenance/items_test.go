package maintenance_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// The graph of items has an edge table, a node table with an index and one without.
const (
	itemSchema = `
nodes:
  Item: {properties: {v: long}}
  Tag: {index: false, properties: {v: long}}
edges:
  Link: {from: Item, to: Item, properties: {v: long}}
`
	linkTable, itemTable, tagTable = "edge:Link", "node:Item", "node:Tag"
)

var itemTables = []string{linkTable, itemTable, tagTable}

func nodeLine(table, id string, v int) string {
	return fmt.Sprintf(`{"type":%q,"id":%q,"data":{"v":%d}}`, strings.TrimPrefix(table, "node:"), id, v)
}

func linkLine(id, from, to string, v int) string {
	return fmt.Sprintf(`{"edge":"Link","id":%q,"from":%q,"to":%q,"data":{"v":%d}}`, id, from, to, v)
}

// itemGraph has the rows r0 to r29 in three fragments of each table. Link rN leads from n(N%3) to nN.
func itemGraph(t testing.TB) *testkit.Graph {
	g := testkit.NewGraph(t, itemSchema)
	var lines []string
	for i := range 30 {
		id := fmt.Sprint("r", i)
		lines = append(lines, nodeLine(itemTable, id, i), nodeLine(tagTable, id, i), linkLine(id, fmt.Sprint("n", i%3), fmt.Sprint("n", i), i))
	}
	g.Load(30, lines...)
	return g
}

// stageAll takes a run up to its publication.
func stageAll(t require.TestingT, run *maintenance.Optimize) maintenance.Cursor {
	cursor, err := run.Plan(context.Background(), "")
	for err == nil && !cursor.Done() {
		cursor, err = run.Rewrite(context.Background(), cursor)
	}
	require.NoError(t, err)
	return cursor
}

func publishAll(t testing.TB, run *maintenance.Optimize, cursor maintenance.Cursor) record.Result {
	result, err := run.Publish(t.Context(), cursor, record.Unrecorded{})
	require.NoError(t, err)
	return result
}

func runAll(t testing.TB, run *maintenance.Optimize) record.Result {
	return publishAll(t, run, stageAll(t, run))
}

// statesOf gives each table's outcome, or the reason for which it was deferred.
func statesOf(tables []contract.TableOutcome) string {
	var states []string
	for _, table := range tables {
		if table.Outcome == contract.TableDeferred {
			states = append(states, string(table.Reason))
		} else {
			states = append(states, string(table.Outcome))
		}
	}
	return strings.Join(states, " ")
}

// getLine returns nothing for an id that does not exist.
func getLine(t require.TestingT, g *testkit.Graph, table, id string) string {
	line, err := dataset.Get(context.Background(), g.Graph, contract.GetRequest{Table: table, ID: id})
	if !fault.Is(err, contract.CodeNotFound) {
		require.NoError(t, err)
	}
	return strings.TrimSpace(string(line))
}

func neighborsOf(t require.TestingT, g *testkit.Graph, node string, direction contract.Direction) []string {
	found, err := dataset.Neighbors(context.Background(), g.Graph, contract.NeighborsRequest{Table: linkTable, ID: node, Direction: direction})
	require.NoError(t, err)
	return found.IDs
}

// newCleanup is confirmed and has no grace.
func newCleanup(g *testkit.Graph, keep uint64) *reclaim.Cleanup {
	return &reclaim.Cleanup{
		Graph: g.Graph, Keep: &keep, Confirm: true, About: warehouse.About{Nonce: graph.NewID()}, Runs: g.Cluster.OpenRuns(g.Graph, ""),
	}
}

func cleanUp(t require.TestingT, cleanup *reclaim.Cleanup) contract.Outcome {
	result, err := cleanup.Run(context.Background())
	require.NoError(t, err)
	return result.Outcome
}

// storedFiles returns the size of each of the graph's files.
func storedFiles(t testing.TB, g *testkit.Graph) map[string]int64 {
	sizes := map[string]int64{}
	for object, err := range g.Store.List(t.Context(), "") {
		require.NoError(t, err)
		sizes[object.Key] = object.Size
	}
	return sizes
}

// stallAt runs meanwhile once, just before g's first call of the verb on a key that holds part.
func stallAt(t testing.TB, g *testkit.Graph, verb storagetest.Verb, part string, meanwhile func()) {
	var stalled atomic.Bool
	g.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == verb && strings.Contains(call.Key, part) && !stalled.Swap(true) {
			meanwhile()
		}
		return do()
	})
	t.Cleanup(func() { require.True(t, stalled.Load(), "no %s of %s", verb, part) })
}

// edited returns sorted lines less those that hold a removed text, and with the added ones.
func edited(lines, removed []string, added ...string) []string {
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return slices.ContainsFunc(removed, func(text string) bool { return strings.Contains(line, text) })
	})
	return slices.Sorted(slices.Values(append(lines, added...)))
}
