package spill_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/internal/budget/spill"
)

func TestOrderIsAStableSortOfKeysOfAnyLength(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		shared, longest := rapid.IntRange(0, 300).Draw(t, "shared"), rapid.IntRange(1, 40).Draw(t, "longest")
		keys := make([][]byte, rapid.SampledFrom([]int{0, 1, 24, 25, 300, 3000}).Draw(t, "count"))
		want := make([]int32, len(keys))
		for i := range keys {
			keys[i], want[i] = make([]byte, shared), int32(i)
			for range random.IntN(longest + 1) {
				keys[i] = append(keys[i], []byte{0, 0, 0, 1, 8, 0xff}[random.IntN(6)])
			}
		}
		slices.SortStableFunc(want, func(a, b int32) int { return bytes.Compare(keys[a], keys[b]) })
		require.Equal(t, want, spill.Order(len(keys), func(number int32) []byte { return keys[number] }))
	})
}
