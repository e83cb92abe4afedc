package index_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

const docTable = "node:Doc"

func expectDoc(t *testing.T, g *testkit.Graph, id, line string) {
	t.Helper()
	got, err := dataset.Get(t.Context(), g.Graph, contract.GetRequest{Table: docTable, ID: id})
	require.NoError(t, err, "%.80q", id)
	require.JSONEq(t, line, string(got))
}

func docRowGroups(t *testing.T, g *testkit.Graph) int {
	contents, err := g.HeadTable(docTable).Contents(t.Context())
	require.NoError(t, err)
	stored, err := file.OpenParquetFile(contents.Fragments[0].Path, false)
	require.NoError(t, err)
	defer func() { _ = stored.Close() }()
	return stored.NumRowGroups()
}

func TestGetFindsARowInAnyPageOfAnyRowGroup(t *testing.T) {
	if testing.Short() {
		t.Skip("loads more than half a million rows")
	}
	t.Parallel()
	g := testkit.NewGraph(t, `
nodes:
  Doc:
    properties:
      kind: string
      note: string?
      flag: bool?
      tags: list<string>?
      counts: list<long>
      point: vector<2>?
`)
	// A rewrite joins row groups up to 1<<20 rows.
	const rows = 1<<20 + 1000
	line := func(i int) string {
		data := fmt.Sprintf(`"kind":"k%d","counts":[%s]`, i%5, strings.TrimSuffix(strings.Repeat(fmt.Sprint(i, ","), i%4), ","))
		for n, optional := range []string{fmt.Sprintf(`"note":"n%d"`, i), fmt.Sprintf(`"flag":%t`, i%11 < 5), fmt.Sprintf(`"tags":["a","t%d"]`, i%9), fmt.Sprintf(`"point":[%d,0.5]`, i)} {
			if name, _, _ := strings.Cut(optional, ":"); i%(n+2) == 0 {
				optional = name + ":null"
			}
			data += "," + optional
		}
		return fmt.Sprintf(`{"type":"Doc","id":"d%d","data":{%s}}`, i, data)
	}
	lines := make([]string, rows)
	for i := range lines {
		lines[i] = line(i)
	}
	g.Load(0, lines...)
	random := rand.New(rand.NewPCG(1, 2))
	// First as the loader laid the rows out, then as a rewrite does.
	for _, deleted := range []string{"", "d7"} {
		g.Delete(docTable, deleted)
		g.Optimize()
		require.Greater(t, docRowGroups(t, g), 1)
		probes := []int{0, 1, 8, 1023, 1024, 1<<20 - 1, 1 << 20, rows - 1}
		for range 100 {
			probes = append(probes, random.IntN(rows))
		}
		for _, i := range probes {
			expectDoc(t, g, fmt.Sprint("d", i), lines[i])
		}
	}
}

func TestBoundsOnIDsHideNoRow(t *testing.T) {
	t.Parallel()
	var ids []string
	for _, prefix := range []string{
		"a", "é", "\U0010FFFF", "\uD7FF", strings.Repeat("p", 63), strings.Repeat("p", 64), strings.Repeat("日", 21), strings.Repeat("日", 64),
		strings.Repeat("\U0010FFFF", 70), strings.Repeat("\uD7FF", 70), strings.Repeat("\x7f", 70), strings.Repeat("0", 1020), strings.Repeat("~", 1020),
	} {
		ids = append(ids, prefix, prefix+"a", prefix+"語", prefix+"\U0010FFFF")
	}
	line := func(id string, v int) string { return fmt.Sprintf(`{"type":"Doc","id":"%s","data":{"v":%d}}`, id, v) }
	g := testkit.NewGraph(t, "nodes:\n  Doc: {properties: {v: long}}")
	random := rand.New(rand.NewPCG(1, 2))
	for v, batchRows := range []uint64{4, 1, 2, 3, 0} {
		var lines []string
		for _, id := range ids {
			lines = append(lines, line(id, v))
		}
		g.Load(batchRows, lines...)
		require.Len(t, g.Export(""), len(ids), "an upsert missed the row that it replaces")
		if v == 3 {
			g.Optimize()
		}
		for _, id := range ids {
			expectDoc(t, g, id, line(id, v))
		}
		random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	}
}

func TestBoundsCoverEveryRowGroup(t *testing.T) {
	t.Parallel()
	g := testkit.NewGraph(t, "nodes:\n  Doc: {properties: {text: string}}")
	line := func(id, text string) string {
		return fmt.Sprintf(`{"type":"Doc","id":%q,"data":{"text":%q}}`, id, text)
	}
	ids, lines := []string{strings.Repeat("a", 1020), strings.Repeat("z", 1020), "b", "y"}, []string{}
	for i := range 70 {
		lines = append(lines, line(fmt.Sprint("m", i), strings.Repeat("x", 512<<10)))
	}
	for _, id := range ids {
		lines = append(lines, line(id, ""))
	}
	g.Load(0, lines...)
	require.Greater(t, docRowGroups(t, g), 1)
	for _, id := range ids {
		expectDoc(t, g, id, line(id, ""))
	}
}
