package testkit

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/warehouse"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// GraphName is the one graph of a test's cluster.
const GraphName = "g"

// Graph is a real graph in a cluster of its own. Its methods fail the test on any error.
type Graph struct {
	*graph.Graph
	Cluster *cluster.Cluster
	// Faults stands between this handle and the root.
	Faults *storagetest.Faulty

	t require.TestingT
}

// NewGraph makes a cluster with one graph in a temporary directory.
func NewGraph(t testing.TB, schema string) *Graph { return NewGraphIn(t, t.TempDir(), schema) }

// NewGraphIn is NewGraph in a given directory, for a property test's t.
func NewGraphIn(t require.TestingT, dir, schema string) *Graph {
	store, err := storage.NewLocal(dir)
	require.NoError(t, err)
	_, err = cluster.Apply(context.Background(), store, "test", contract.DeploymentRequest{
		Graphs: []contract.GraphDeclaration{{Name: GraphName, Schema: schema}}, Policy: "permit (principal, action, resource);",
	})
	require.NoError(t, err)
	return OpenGraph(t, store)
}

// OpenGraph opens the graph of a test's cluster.
func OpenGraph(t require.TestingT, store storage.Store) *Graph {
	g := &Graph{Faults: storagetest.NewFaulty(store), t: t}
	var err error
	g.Cluster, err = cluster.Open(context.Background(), g.Faults)
	require.NoError(t, err)
	state, err := g.Cluster.State(context.Background())
	require.NoError(t, err)
	g.Graph, err = g.Cluster.Graph(state, GraphName)
	require.NoError(t, err)
	return g
}

// Reopen returns the graph as another process would see it: with no cache, and no faults.
func (g *Graph) Reopen() *Graph { return OpenGraph(g.t, g.Faults.Store) }

// Bounds are limits that no test reaches by accident.
func Bounds() maintenance.Bounds {
	return maintenance.Bounds{GateHold: time.Hour, TargetFileBytes: 128 << 20, DeletedPercent: 10, PlanningConcurrency: 8, ArtifactBytes: 1 << 30}
}

// TryLoad loads lines, in one commit if batchRows is 0.
func (g *Graph) TryLoad(mode contract.LoadMode, batchRows uint64, lines ...string) (contract.LoadResult, error) {
	load := dataset.Load{Actor: "test", LoadQuery: contract.LoadQuery{Mode: mode, BatchRows: batchRows}, TargetBytes: Bounds().TargetFileBytes}
	return load.Run(context.Background(), g.Graph, func(yield func(dataset.Input, error) bool) {
		yield(dataset.Input{Name: "input", Reader: strings.NewReader(strings.Join(lines, "\n"))}, nil)
	})
}

// Load merges lines, in one commit if batchRows is 0.
func (g *Graph) Load(batchRows uint64, lines ...string) {
	_, err := g.TryLoad(contract.LoadMerge, batchRows, lines...)
	require.NoError(g.t, err)
}

// Delete removes rows, and returns how many existed.
func (g *Graph) Delete(table string, ids ...string) uint64 {
	result, err := dataset.Delete(context.Background(), g.Graph, "test", contract.DeleteRequest{Table: table, IDs: ids})
	require.NoError(g.t, err)
	return result.Deleted
}

// Export returns the sorted lines of a commit, or of the head if at is empty.
func (g *Graph) Export(at string) []string {
	var out bytes.Buffer
	require.NoError(g.t, dataset.Export(context.Background(), g.Graph, contract.ExportRequest{At: at}, &out))
	return SortedLines(out.String())
}

// SortedLines splits text into its lines, and sorts them.
func SortedLines(text string) []string {
	return slices.Sorted(strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' }))
}

// NewRun returns an optimize of every table, to adjust and then run.
func (g *Graph) NewRun() *maintenance.Optimize {
	return &maintenance.Optimize{
		Warehouse: native.Warehouse(g.Graph), Bounds: Bounds(), Log: slog.New(slog.DiscardHandler),
		About: warehouse.About{Actor: "test", Kind: string(contract.KindOptimize), Nonce: graph.NewID()},
	}
}

// Optimize runs an optimize of every table.
func (g *Graph) Optimize() record.Result {
	result, err := g.NewRun().Run(context.Background())
	require.NoError(g.t, err)
	return result
}

// CleanUp drops every commit but the head, and deletes what that does not reach and the grace does not spare.
func (g *Graph) CleanUp(grace time.Duration) {
	cleanup := reclaim.Cleanup{
		Graph: g.Graph, Keep: new(uint64(1)), Confirm: true, Grace: grace,
		Runs: func(context.Context) ([]reclaim.OpenRun, error) { return nil, nil },
	}
	_, err := cleanup.Run(context.Background())
	require.NoError(g.t, err)
}

// Status describes the head's tables, by key.
func (g *Graph) Status() map[string]contract.TableStatus {
	status, err := maintenance.Status(context.Background(), native.Warehouse(g.Graph), Bounds(), true)
	require.NoError(g.t, err)
	byKey := map[string]contract.TableStatus{}
	for _, table := range status.Tables {
		byKey[table.TypeKey] = table
	}
	return byKey
}

// Log returns main's commits, newest first.
func (g *Graph) Log() []contract.Commit {
	log, err := dataset.Log(context.Background(), g.Graph, contract.LogQuery{})
	require.NoError(g.t, err)
	return log.Commits
}
