package dataset_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

func rollBack(t *testing.T, g *testkit.Graph, to string, tables ...string) contract.RollbackResult {
	t.Helper()
	rollback := dataset.Rollback{Actor: "test", Request: contract.RollbackRequest{To: to, Tables: tables}}
	result, err := rollback.Run(t.Context(), g.Graph)
	require.NoError(t, err)
	return result
}

func deploy(t *testing.T, g *testkit.Graph, schema string) {
	_, err := cluster.Apply(t.Context(), g.Cluster.Store, "test", contract.DeploymentRequest{
		Graphs: []contract.GraphDeclaration{{Name: testkit.GraphName, Schema: schema}},
		Policy: "permit (principal, action, resource);",
	})
	require.NoError(t, err)
}

func requireSound(t *testing.T, g *testkit.Graph) {
	checked, err := maintenance.Verify(t.Context(), native.Warehouse(g.Graph), contract.VerifyRequest{Deep: true}, g.NewRun().Log)
	require.NoError(t, err)
	require.True(t, checked.Sound, "%+v", checked)
}

// Every step may come while an optimize has staged its work and not yet published it.
func TestARollbackBringsBackAnyCommitsRows(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		g := testkit.NewGraphIn(r, t.TempDir(), "nodes: {Item: {properties: {n: int}}}")
		g.Load(2, item("0", 0), item("1", 0), item("2", 0), item("3", 0))
		ids := rapid.SampledFrom(strings.Fields("0 1 2 3 4"))
		step := func(n int) {
			switch rapid.IntRange(0, 3).Draw(r, "step") {
			case 0:
				g.Load(0, item(ids.Draw(r, "id"), n))
			case 1:
				g.Delete("node:Item", ids.Draw(r, "id"))
			case 2:
				g.Optimize()
			default:
				to := rapid.SampledFrom(g.Log()).Draw(r, "to").Commit
				rollBack(t, g, to)
				require.Equal(r, g.Export(to), g.Export(""))
			}
		}
		step(1)
		step(2)
		run := g.NewRun()
		cursor, err := run.Plan(t.Context(), "")
		require.NoError(r, err)
		cursor, err = run.Rewrite(t.Context(), cursor)
		require.NoError(r, err)
		step(3)
		step(4)
		want := g.Export("")
		_, err = run.Publish(t.Context(), cursor, record.Unrecorded{})
		require.NoError(r, err)
		g.CleanUp(0)
		require.Equal(r, want, g.Reopen().Export(""))
		requireSound(t, g)
	})
}

func TestNumbersWidenAndARollbackKeepsTheSchema(t *testing.T) {
	g := testkit.NewGraph(t, "nodes: {A: {properties: {i: int, f: float, l: list<int>}}}")
	line := func(id, i string) string {
		return fmt.Sprintf(`{"type":"A","id":%q,"data":{"i":%s,"f":0.5,"l":[%[2]s]}}`, id, i)
	}
	g.Load(1, line("a", "-7"), line("b", "8"))
	before := g.Log()[0].Commit
	deploy(t, g, "nodes: {A: {properties: {i: long?, f: double, l: list<long>}}, Item: {properties: {n: int}}}")
	wide := []string{line("a", "-7"), line("b", "8"), line("c", "9007199254740993"), item("x", 1)}
	g.Load(0, wide[2:]...)
	require.Equal(t, wide, g.Export(""))
	g.Optimize()
	require.Equal(t, wide, g.Reopen().Export(""))
	requireSound(t, g)

	require.Equal(t, []string{"node:Item"}, rollBack(t, g, before, "node:Item").Tables)
	require.Equal(t, wide[:3], g.Export(""))
	require.Equal(t, []string{"node:A"}, rollBack(t, g, before).Tables)
	require.Equal(t, g.Export(before), g.Export(""))
	require.Empty(t, rollBack(t, g, before).Commit)
	g.Load(0, wide[2:]...)
	require.Equal(t, wide, g.Export(""))
}

func TestAReadAtATimeSeesTheHeadOfThatTime(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	g.Load(1, item("a", 1), item("a", 2))
	log := g.Log()
	for at, n := range map[string]int{
		log[1].Commit: 1,
		log[0].CreatedAt.Add(-1).Format("2006-01-02T15:04:05.000000000Z07:00"): 1,
		log[0].CreatedAt.In(time.FixedZone("", 3600)).Format(time.RFC3339):     2,
	} {
		line, err := dataset.Get(t.Context(), g.Graph, contract.GetRequest{Table: "node:Item", ID: "a", At: at})
		require.NoError(t, err)
		require.Equal(t, item("a", n)+"\n", string(line), at)
	}
	_, err := dataset.Neighbors(t.Context(), g.Graph, contract.NeighborsRequest{Table: "edge:Link", At: "2001-01-01T00:00:00Z"})
	require.ErrorContains(t, err, "no commit as old as")
}

func TestPagesOfAnySizeHoldEachLiveRowOnce(t *testing.T) {
	g := testkit.NewGraph(t, loadSchema)
	var lines, gone []string
	for n := range 3000 {
		lines = append(lines, item(strconv.Itoa(n), n))
		if n%7 == 0 || n > 2900 {
			gone = append(gone, strconv.Itoa(n))
		}
	}
	g.Load(1400, lines...)
	g.Delete("node:Item", gone...)
	request := contract.ReadKnowledgeRequest{Table: "node:Item"}
	for _, request.Limit = range []uint64{33, 1200, uint64(len(g.Export("")))} {
		var read []string
		for more := true; more; more = request.Cursor != nil {
			page, err := dataset.ReadPage(t.Context(), g.Graph, request)
			require.NoError(t, err)
			require.NotEmpty(t, page.Rows)
			for _, row := range page.Rows {
				read = append(read, fmt.Sprintf(`{"type":"Item","id":%s,"data":{"n":%s}}`, row[0], row[1]))
			}
			request.Cursor = page.Cursor
		}
		require.Equal(t, g.Export(""), testkit.SortedLines(strings.Join(read, "\n")))
	}

	request.Limit = 1
	page, err := dataset.ReadPage(t.Context(), g.Graph, request)
	require.NoError(t, err)
	request.Cursor = page.Cursor
	_, err = dataset.ReadPage(t.Context(), g.Graph, contract.ReadKnowledgeRequest{Table: "node:All", Cursor: page.Cursor})
	require.ErrorContains(t, err, `not from a page of "node:All"`)
	g.Optimize()
	g.CleanUp(0)
	_, err = dataset.ReadPage(t.Context(), g.Graph, request)
	require.ErrorContains(t, err, "CURSOR_EXPIRED")
}
