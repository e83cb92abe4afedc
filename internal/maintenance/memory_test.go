package maintenance_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/testkit"
)

// tinyBudget gives each buffer 4 KiB.
const tinyBudget = 64 << 10

// pairsOf spells rows of pairSchema whose keys have six digits, and so sort as their text does.
func pairsOf(t *testing.T, keys []int, value string) string {
	type pair struct {
		K int    `json:"k"`
		V string `json:"v"`
	}
	rows := make([]pair, len(keys))
	for i, key := range keys {
		rows[i] = pair{100_000 + key, value}
	}
	return jsonOf(t, rows)
}

func TestEqualityKeysBeyondTheBudgetDeleteTheSameRows(t *testing.T) {
	testkit.SetBudget(t, tinyBudget)
	f, random := newForeign(t, pairSchema, nil), rand.New(rand.NewPCG(1, 2))
	for round := range 3 {
		// A delete spares the rows of its own commit, and of later ones.
		rows := f.pairs(pairsOf(t, random.Perm(1000)[:600], fmt.Sprint(round)))
		f.add(rows, f.deleteKeys(pairsOf(t, random.Perm(1000)[:400], "")))
	}
	before := f.scan()
	require.Less(t, len(before), 1500)
	f.expectOptimized()
	require.Equal(t, slices.Sorted(slices.Values(before)), slices.Sorted(slices.Values(f.scan())))
	require.Len(t, f.files(), 1)
}

func TestASortOfMoreRunsThanOneMergeTakes(t *testing.T) {
	testkit.SetBudget(t, tinyBudget)
	f := newForeign(t, pairSchema, nil)
	f.setOrder(table.SortField{
		SourceIDs: []int{1}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst,
	})
	for keys := range slices.Chunk(rand.New(rand.NewPCG(1, 2)).Perm(6000), 3000) {
		f.add(f.pairs(pairsOf(t, keys, "a value")))
	}
	before := f.scan()
	f.expectOptimized()
	require.Equal(t, slices.Sorted(slices.Values(before)), f.scan())
}
