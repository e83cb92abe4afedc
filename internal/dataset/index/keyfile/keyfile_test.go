package keyfile_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/internal/dataset/index/keyfile"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func build(t require.TestingT, entries []keyfile.Match) []byte {
	builder := keyfile.NewBuilder()
	defer builder.Close()
	for _, entry := range entries {
		require.NoError(t, builder.Add(entry.Key[:len(entry.Key)/2], entry.Key[len(entry.Key)/2:], entry.Row, entry.Value))
	}
	var file bytes.Buffer
	require.NoError(t, builder.Write(context.Background(), &file, "subject"))
	return file.Bytes()
}

func find(file []byte, keys ...string) ([]keyfile.Match, error) {
	return keyfile.Find(bytes.NewReader(file), int64(len(file)), "subject", keys)
}

func check(file []byte, subject string) error {
	return keyfile.Check(bytes.NewReader(file), int64(len(file)), subject)
}

func TestFindAgreesWithAScan(t *testing.T) {
	key := rapid.StringOfN(rapid.SampledFrom([]rune("a\x00é")), 0, 3, -1)
	rapid.Check(t, func(t *rapid.T) {
		// Long values spread one key's entries over several blocks.
		var entries, want []keyfile.Match
		for row, key := range rapid.SliceOfN(key, 0, 200).Draw(t, "keys") {
			size := rapid.SampledFrom([]int{0, 1, 9000, 40_000}).Draw(t, "size")
			entries = append(entries, keyfile.Match{Key: key, Row: int64(row) << 30, Value: strings.Repeat(fmt.Sprint(row%10), size)})
		}
		asked := slices.Compact(slices.Sorted(slices.Values(rapid.SliceOf(key).Draw(t, "asked"))))
		for _, key := range asked {
			for _, entry := range entries {
				if entry.Key == key {
					want = append(want, entry)
				}
			}
		}
		file := build(t, entries)
		found, err := find(file, asked...)
		require.NoError(t, err)
		require.Equal(t, want, found)
		require.NoError(t, check(file, "subject"))
	})
}

func TestAnEntryMayBeLargerThanABlock(t *testing.T) {
	entries := []keyfile.Match{{Key: "a", Row: 2}, {Key: strings.Repeat("b", 3<<20), Row: 1, Value: "v"}, {Key: "c"}}
	found, err := find(build(t, entries), entries[0].Key, entries[1].Key, entries[2].Key)
	require.NoError(t, err)
	require.True(t, slices.Equal(entries, found))
}

func TestDamageIsAnErrorAndNeverAWrongAnswer(t *testing.T) {
	entries := []keyfile.Match{{Key: "a", Row: 7, Value: strings.Repeat("x", 40_000)}, {Key: "b", Row: 3, Value: "y"}}
	file := build(t, entries)
	require.Error(t, check(file, "another subject"))
	for i := range file {
		_, err := find(file[:i], "a", "b")
		require.Error(t, err, "cut at %d", i)
		for bit := range 8 {
			flipped := bytes.Clone(file)
			flipped[i] ^= 1 << bit
			found, err := find(flipped, "a", "b")
			require.True(t, err != nil || slices.Equal(entries, found), "bit %d of byte %d", bit, i)
			require.Equal(t, err == nil, check(flipped, "subject") == nil)
		}
	}
}

func TestAFileIsTheSameInAnyMemory(t *testing.T) {
	entries := make([]keyfile.Match, 20_000)
	for row := range entries {
		entries[row] = keyfile.Match{Key: fmt.Sprint(row * 7919 % 5000), Row: int64(row), Value: fmt.Sprint(row)}
	}
	whole := build(t, entries)
	testkit.SetBudget(t, 64<<10)
	require.Equal(t, whole, build(t, entries))
}
