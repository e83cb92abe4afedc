package maintenance_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset/rows"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const (
	personKey    = "node:Person"
	personSchema = "nodes: {Person: {properties: {name: string}}}"
)

func personLine(n int, name string) string {
	return fmt.Sprintf(`{"type":"Person","id":"p%d","data":{"name":%q}}`, n, name)
}

// personLines have names that do not compress, so that a fragment's size follows its rows.
func personLines(from, to int) (lines []string) {
	for n := from; n < to; n++ {
		random := rand.New(rand.NewPCG(uint64(n), 0))
		lines = append(lines, personLine(n, fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64())))
	}
	return lines
}

// personExpect checks the head's rows by our reader and, where it is installed, by PyIceberg.
func personExpect(t *testing.T, g *testkit.Graph, want ...[]string) {
	t.Helper()
	rows := testkit.ByValue(t, slices.Concat(want...))
	require.Equal(t, rows, testkit.ByValue(t, g.Reopen().Export("")))
	require.EqualValues(t, len(rows), g.Status()[personKey].Rows)
	t.Run("PyIceberg", func(t *testing.T) {
		if testing.Short() {
			t.Skip("starts Python")
		}
		require.Equal(t, rows, testkit.IcebergRows(t, g.Status()[personKey]))
	})
}

// personFragment commits one fragment with a row group for each list of lines.
func personFragment(t *testing.T, g *testkit.Graph, groups ...[]string) {
	ref, head, err := g.Head(t.Context())
	require.NoError(t, err)
	entry, _, err := g.Lookup(t.Context(), head, personKey)
	require.NoError(t, err)
	person, err := native.Open(t.Context(), g.Graph, entry)
	require.NoError(t, err)
	schema, err := person.ArrowSchema()
	require.NoError(t, err)
	stage, batch, parser := tables.NewStage(), rows.NewBatch(person.Type, schema), &rows.Parser{}
	writer, err := person.NewWriter(t.Context(), stage, nil)
	require.NoError(t, err)
	for _, lines := range groups {
		for _, text := range lines {
			line, err := parser.Parse([]byte(text))
			require.NoError(t, err)
			_, _, err = batch.Append(parser, line, "")
			require.NoError(t, err)
		}
		require.NoError(t, writer.WriteGroup(batch.Take()))
	}
	file, err := writer.Close()
	require.NoError(t, err)
	require.Len(t, file.SplitOffsets(), len(groups))
	person, err = person.Apply(t.Context(), stage, tables.Change{Operation: table.OpAppend, Add: tables.Additions(file)})
	require.NoError(t, err)
	update, err := person.Update(t.Context(), stage.Keys())
	require.NoError(t, err)
	commit, err := g.Begin(ref).Prepare(t.Context(), ref, head, graph.About{Actor: "test"}, []graph.Update{update})
	require.NoError(t, err)
	require.NoError(t, g.Advance(t.Context(), ref, commit))
}

func TestRowsAppendedDuringARewriteSurvive(t *testing.T) {
	t.Parallel()
	g := testkit.NewGraph(t, personSchema)
	g.Load(10, personLines(0, 50)...)
	run := g.NewRun()
	cursor, err := run.Plan(t.Context(), "")
	require.NoError(t, err)
	cursor, err = run.Rewrite(t.Context(), cursor)
	require.NoError(t, err)

	g.Reopen().Load(10, personLines(50, 70)...)
	result, err := run.Publish(t.Context(), cursor, record.Unrecorded{})
	require.NoError(t, err)
	require.Equal(t, contract.TableOptimized, result.Outcome.Tables[0].Outcome)
	require.EqualValues(t, 3, g.Status()[personKey].Fragments)
	personExpect(t, g, personLines(0, 70))
}

func TestASharedDeleteFileStillCoversTheFragmentThatStays(t *testing.T) {
	t.Parallel()
	g := testkit.NewGraph(t, personSchema)
	g.Load(0, personLines(0, 2000)...)
	large := int64(g.Status()[personKey].Bytes)
	g.Load(0, personLines(2000, 2010)...)
	require.EqualValues(t, 2, g.Delete(personKey, "p0", "p2009"))

	run := g.NewRun()
	run.Bounds.TargetFileBytes = large
	result, err := run.Run(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 1, result.Outcome.Tables[0].FragmentsRemoved)
	require.EqualValues(t, 1, g.Status()[personKey].DeletedRows)
	personExpect(t, g, personLines(1, 2009))
}

func TestFragmentsAfterAnEmptyOrWhollyDeletedOneAreRead(t *testing.T) {
	t.Parallel()
	g := testkit.NewGraph(t, personSchema)
	personFragment(t, g)
	g.Load(3, personLines(0, 12)...)
	g.Delete(personKey, "p0", "p1", "p2")
	personExpect(t, g, personLines(3, 12))

	require.EqualValues(t, 5, g.Optimize().Outcome.Tables[0].FragmentsRemoved)
	require.EqualValues(t, 1, g.Status()[personKey].Fragments)
	personExpect(t, g, personLines(3, 12))
}

func TestADeletedRowInTheThirdRowGroupIsTheOneThatGoes(t *testing.T) {
	t.Parallel()
	g := testkit.NewGraph(t, personSchema)
	personFragment(t, g, personLines(0, 100), personLines(100, 200), personLines(200, 300), personLines(300, 400))
	require.EqualValues(t, 1, g.Delete(personKey, "p250"))
	g.Optimize()
	require.Zero(t, g.Status()[personKey].DeletedRows)
	personExpect(t, g, personLines(0, 250), personLines(251, 400))
}

func TestSourcesWithDifferentDictionariesKeepTheirValues(t *testing.T) {
	t.Parallel()
	g := testkit.NewGraph(t, personSchema)
	var lines []string
	for fragment, names := range [][]string{{"red", "green"}, {"green", "red"}, {"blue"}, {"", "grün", "red"}} {
		for n := range 3000 {
			lines = append(lines, personLine(fragment*3000+n, names[n%len(names)]))
		}
	}
	g.Load(3000, lines...)
	require.EqualValues(t, 4, g.Optimize().Outcome.Tables[0].FragmentsRemoved)
	personExpect(t, g, lines)
}

func TestRunsConverge(t *testing.T) {
	t.Parallel()
	for percent, fragments := range map[int64]uint64{60: 6, 45: 3, 10: 1} {
		g := testkit.NewGraph(t, personSchema)
		g.Load(1000, personLines(0, 6000)...)
		target := int64(g.Status()[personKey].Bytes) / 6 * 100 / percent
		published := func() bool {
			run := g.NewRun()
			run.Bounds.TargetFileBytes = target
			result, err := run.Run(t.Context())
			require.NoError(t, err)
			return result.Commit != ""
		}
		require.True(t, published(), "the first run builds the index at least")
		require.False(t, published(), "six fragments at %d%% of the target", percent)
		require.Equal(t, fragments, g.Status()[personKey].Fragments)
	}
}

func TestATableThatCannotBeOpenedFailsAlone(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(t *testing.T, broken *native.Table){
		"metadata is garbage": func(t *testing.T, broken *native.Table) {
			require.NoError(t, os.WriteFile(broken.MetadataLocation, []byte("{"), 0o600))
		},
		"the manifest list is missing": func(t *testing.T, broken *native.Table) {
			require.NoError(t, os.Remove(broken.Metadata.CurrentSnapshot().ManifestList))
		},
		"a fragment is cut short": func(t *testing.T, broken *native.Table) {
			contents, err := broken.Contents(t.Context())
			require.NoError(t, err)
			require.NoError(t, os.Truncate(contents.Fragments[1].Path, contents.Fragments[1].Bytes/2))
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := testkit.NewGraph(t, "nodes: {A: {}, B: {}, C: {}, D: {}, E: {}}")
			var lines []string
			for n := range 15 {
				lines = append(lines, fmt.Sprintf(`{"type":"%c","id":"%d"}`, 'A'+n%5, n))
			}
			g.Load(5, lines...)
			_, head, err := g.Head(t.Context())
			require.NoError(t, err)
			entry, _, err := g.Lookup(t.Context(), head, "node:C")
			require.NoError(t, err)
			broken, err := native.Open(t.Context(), g.Graph, entry)
			require.NoError(t, err)
			damage(t, broken)

			result := g.Reopen().Optimize()
			require.Equal(t, head.ID, *g.Log()[0].Parent)
			status := g.Status()
			for i, key := range slices.Sorted(maps.Keys(status)) {
				outcome := result.Outcome.Tables[i]
				if key == "node:C" {
					require.Equal(t, contract.TableFailed, outcome.Outcome)
					require.Regexp(t, `of table "node:C" cannot be read: a stored .* \(correlation id \w+\)$`, outcome.Detail)
					require.EqualValues(t, 3, status[key].Fragments)
				} else {
					require.Equal(t, contract.TableOptimized, outcome.Outcome)
					require.EqualValues(t, 1, status[key].Fragments)
				}
			}
		})
	}
}
