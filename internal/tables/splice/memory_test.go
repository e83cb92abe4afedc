package splice_test

import (
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/tables/splice"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

var (
	indexed  = []parquet.WriterProperty{parquet.WithDictionaryCostFallbackFor("n", false)}
	prefixed = []parquet.WriterProperty{
		parquet.WithDictionaryDefault(false), parquet.WithEncoding(parquet.Encodings.DeltaByteArray),
	}
)

func TestABatchIsSizedByItsDecodedRows(t *testing.T) {
	rows := []arrow.RecordBatch{keys(1, 1, 10_000, 1000, true)}
	for _, options := range [][]parquet.WriterProperty{indexed, prefixed, {parquet.WithDictionaryDefault(false)}} {
		stored, _ := open(t, encode(t, texts, rows, options...), 1)
		fitting, err := splice.BatchRows(stored, []int{0}, 200_000)
		require.NoError(t, err)
		require.InDelta(t, 20, fitting, 1)
	}
}

func TestAPageThatRepeatsMoreThanFitsIsLeftToAGeneralReader(t *testing.T) {
	files := [][]byte{encode(t, texts, []arrow.RecordBatch{keys(1, 1, 1000, 1000, true)}, prefixed...)}
	_, err := join(texts, zstd, files)
	require.NoError(t, err)
	testkit.SetBudget(t, 1<<20)
	_, err = join(texts, zstd, files)
	require.ErrorIs(t, err, splice.ErrUnsuited)
}

func TestRowGroupsKeepWithinTheBudget(t *testing.T) {
	const buffer = 64 << 10
	testkit.SetBudget(t, 16*buffer)
	for name, rows := range map[string]arrow.RecordBatch{
		"a large row group":       keys(1, 2000, 500, 2000, true),
		"long values that repeat": keys(1, 4, 500, 2000, true),
	} {
		t.Run(name, func(t *testing.T) {
			source := encode(t, texts, []arrow.RecordBatch{rows}, indexed...)
			expanded := splice.Options{Columns: map[int]splice.ColumnOptions{1: {NoDictionary: true}}}
			joined, err := join(texts, expanded, [][]byte{source, source}, roaring64.BitmapOf(0))
			require.NoError(t, err)
			stored, records := open(t, joined, rows.NumRows()-1)
			for i := range stored.NumRowGroups() {
				require.LessOrEqual(t, stored.RowGroup(i).ByteSize(), int64(2*buffer))
			}
			require.Equal(t, 2*rows.NumRows()-1, stored.NumRows())
			require.True(t, records.Next())
			require.Equal(t, spell(rows.NewSlice(1, rows.NumRows())), spell(records.RecordBatch()))
		})
	}
}
