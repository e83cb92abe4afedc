package maintenance_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestAColumnHasBoundsOnlyIfTheyCoverEveryValue(t *testing.T) {
	t.Parallel()
	g := testkit.NewGraph(t, "nodes: {A: {properties: {long: string, nan: double, short: string, number: double}}}")
	line := func(id, long, nan string) string {
		return fmt.Sprintf(`{"type":"A","id":%q,"data":{"long":%q,"nan":%s,"short":"s","number":1.5}}`, id, long, nan)
	}
	requireBounded := func(want ...int) iceberg.DataFile {
		contents, err := g.HeadTable("node:A").Contents(t.Context())
		require.NoError(t, err)
		last := contents.Fragments[len(contents.Fragments)-1].Data
		require.Equal(t, want, slices.Sorted(maps.Keys(last.LowerBoundValues())))
		require.Equal(t, want, slices.Sorted(maps.Keys(last.UpperBoundValues())))
		return last
	}
	g.Load(0, line("1", "a", "1"))
	requireBounded(1, 2, 3, 4, 5)
	g.Load(0, line("2", "m", "2"), line("3", strings.Repeat("z", 5000), `"NaN"`))
	requireBounded(1, 2, 4, 5)
	g.Optimize()
	last := requireBounded(1, 2, 4, 5)
	require.Equal(t, "a", string(last.LowerBoundValues()[2]))
	require.Equal(t, strings.Repeat("z", 15)+"{", string(last.UpperBoundValues()[2]))
	require.Equal(t, map[int]int64{3: 1, 5: 0}, last.NaNValueCounts())
}
