package spill_test

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/internal/budget/spill"
	_ "github.com/graphkeep/graphkeep/internal/testkit" // seeds property tests
)

func TestTheOrderIsTheSameInAnyMemory(t *testing.T) {
	text := rapid.SliceOfN(rapid.ByteMax(1), 0, 10)
	rapid.Check(t, func(t *rapid.T) {
		sorter := spill.NewSorter(rapid.Int64Range(1, 1000).Draw(t, "limit"))
		defer sorter.Close()
		var want []spill.Record
		for _, number := range rapid.SliceOfDistinct(rapid.Int64(), rapid.ID).Draw(t, "numbers") {
			record := spill.Record{Key: text.Draw(t, "key"), Number: number, Value: text.Draw(t, "value")}
			require.NoError(t, sorter.Add(record))
			want = append(want, record)
		}
		slices.SortFunc(want, func(a, b spill.Record) int {
			return cmp.Or(bytes.Compare(a.Key, b.Key), cmp.Compare(a.Number, b.Number))
		})
		require.NoError(t, sorter.Drain(t.Context(), func(got spill.Record) error {
			require.Equal(t, string(want[0].Key), string(got.Key))
			require.Equal(t, want[0].Number, got.Number)
			require.Equal(t, string(want[0].Value), string(got.Value))
			want = want[1:]
			return nil
		}))
		require.Empty(t, want)
	})
}

func TestOnlyASortOverItsLimitNeedsTheDisk(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	sorter := spill.NewSorter(100)
	defer sorter.Close()
	require.NoError(t, sorter.Add(spill.Record{Key: make([]byte, 10)}))
	require.ErrorContains(t, sorter.Add(spill.Record{Key: make([]byte, 100)}), "temporary file")
}
