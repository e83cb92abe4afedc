package cluster_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const (
	schema = "edges:\n  E: {from: A, to: A}\nnodes:\n  A: {properties: {n: int}}\n  B: {properties: {s: string}}\n"
	policy = "permit (principal, action, resource);"
	row    = `{"type":"A","id":"1","data":{"n":1}}`
)

// declare makes a request of pairs of name and schema.
func declare(pairs ...string) contract.DeploymentRequest {
	request := contract.DeploymentRequest{Policy: policy, AllowDelete: true}
	for i := 0; i < len(pairs); i += 2 {
		request.Graphs = append(request.Graphs, contract.GraphDeclaration{Name: pairs[i], Schema: pairs[i+1]})
	}
	return request
}

func apply(t *testing.T, g *testkit.Graph, request contract.DeploymentRequest) []contract.Change {
	t.Helper()
	result, err := g.Reopen().Cluster.Apply(t.Context(), "test", request)
	require.NoError(t, err)
	current, err := g.Reopen().Cluster.Record.Read(t.Context())
	require.NoError(t, err)
	require.Nil(t, current.Deployment)
	return result.Changes
}

func TestADeploymentThatWouldLoseDataWritesNothing(t *testing.T) {
	g := testkit.NewGraph(t, schema)
	g.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Mutates() {
			t.Errorf("%s of %s", call.Verb, call.Key)
		}
		return do()
	})
	edited := func(from, to string) contract.DeploymentRequest {
		return declare("g", strings.Replace(schema, from, to, 1))
	}
	for says, request := range map[string]contract.DeploymentRequest{
		"lose its rows; nothing was changed": edited("  B: {properties: {s: string}}\n", ""),
		"lose its values":                    edited("n: int", "m: int?"),
		"cannot become string":               edited("n: int", "n: string"),
		"question mark":                      edited("n: int", "n: int, m: int"),
		"lead from A to A":                   edited("to: A", "to: B"),
		"declared twice":                     declare("g", schema, "g", schema),
		"graph name":                         declare("g", schema, "../h", schema),
		"--allow-delete":                     {Policy: policy},
		"Cedar":                              {Policy: "permit"},
	} {
		_, err := g.Cluster.Apply(t.Context(), "test", request)
		require.ErrorContains(t, err, says)
		require.True(t, fault.Is(err, contract.CodeBadRequest), says)
	}
}

func TestADeploymentIsFinishedAfterACrashAtEachWrite(t *testing.T) {
	request := declare("g", strings.Replace(schema, "n: int", "n: int?, m: string?", 1)+"  C: {}\n", "new", "nodes: {N: {}}")
	request.Policy += "\n"
	for writes, crashed := int32(0), true; crashed; writes++ {
		g := testkit.NewGraph(t, schema)
		g.Load(0, row)
		apply(t, g, declare("g", schema, "old", "nodes: {N: {}}"))
		before, err := g.Cluster.State(t.Context())
		require.NoError(t, err)
		var made atomic.Int32
		g.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
			if call.Mutates() && made.Add(1) > writes {
				return syscall.EIO
			}
			return do()
		})
		_, _ = g.Cluster.Apply(t.Context(), "test", request) // a process that dies reports nothing
		crashed, g = made.Load() > writes, g.Reopen()

		apply(t, g, request)
		require.Empty(t, apply(t, g, request))
		after, err := g.Cluster.State(t.Context())
		require.NoError(t, err)
		require.Equal(t, []string{"g", "new"}, after.Names())
		require.Len(t, g.Log(), 3, "the schema changes in one commit")
		require.Contains(t, g.Export("")[0], `"n":1`)
		g.Load(0, `{"type":"A","id":"2","data":{"m":"x"}}`, `{"type":"C","id":"1","data":{}}`)
		for object := range g.Faults.List(t.Context(), graph.Prefix(before.Graphs["old"])) {
			require.Fail(t, "the deleted graph left a file", object.Key)
		}
	}
}

// meanwhile runs something once, when a deployment has been recorded and is about to read main.
func meanwhile(g *testkit.Graph, do func()) {
	var begun atomic.Bool
	var once sync.Once
	g.Faults.Intercept(func(_ context.Context, call storagetest.Call, proceed func() error) error {
		if call.Verb == storagetest.Put && call.Key == record.Key {
			begun.Store(true)
		} else if begun.Load() && strings.HasSuffix(call.Key, graph.RefKey) {
			once.Do(do)
		}
		return proceed()
	})
}

func TestAStalledDeploymentDoesNotUndoALaterOne(t *testing.T) {
	g := testkit.NewGraph(t, schema)
	meanwhile(g, func() { require.Len(t, apply(t, g, declare("g", schema)), 1) })
	_, err := g.Cluster.Apply(t.Context(), "test", declare("g", strings.Replace(schema, "A: {", "A: {index: false, ", 1)))
	require.ErrorContains(t, err, "overtook")
	require.Equal(t, contract.EffectsUnknown, fault.Public(err).Disposition.Effects)
	require.Empty(t, apply(t, g, declare("g", schema)))
}

func TestADeploymentThatCanNeverFinishDoesNotStayOutstanding(t *testing.T) {
	g := testkit.NewGraph(t, schema)
	meanwhile(g, func() {
		// Another writer takes the key of the new type for a table that no schema declares.
		other := g.Reopen()
		_, err := other.Adopt().Commit(t.Context(), graph.About{}, func(ctx context.Context, _ *graph.Commit) ([]graph.Update, error) {
			stage := tables.NewStage()
			table, err := native.Create(ctx, other.Graph, stage, graph.Type{Key: "node:C"})
			require.NoError(t, err)
			update, err := table.Update(ctx, stage.Keys())
			update.Entry.Declared = ""
			return []graph.Update{update}, err
		})
		require.NoError(t, err)
	})
	_, err := g.Cluster.Apply(t.Context(), "test", declare("g", schema+"  C: {}\n"))
	require.ErrorContains(t, err, "no longer fits")
	require.Empty(t, apply(t, g, declare("g", schema)))
}
