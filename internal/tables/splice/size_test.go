package splice_test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

var texts = oneColumn(arrow.BinaryTypes.String, 1, true)

// keys returns rows that are drawn from some random keys, or that cycle through them.
func keys(seed uint64, distinct, length, rows int, cycle bool) arrow.RecordBatch {
	noise, pool := rand.NewChaCha8([32]byte{byte(seed)}), make([]string, distinct)
	for i := range pool {
		key := make([]byte, length/2)
		_, _ = noise.Read(key)
		pool[i] = hex.EncodeToString(key)
	}
	builder, random := array.NewRecordBuilder(memoryPool, texts), rand.New(rand.NewPCG(uint64(rows), 0))
	for row := range rows {
		if !cycle {
			row = random.IntN(distinct)
		}
		builder.Field(0).(*array.StringBuilder).Append(pool[row%distinct])
	}
	return builder.NewRecordBatch()
}

func TestNoFileIsLargerThanItsSources(t *testing.T) {
	for _, c := range []struct {
		distinct, length, rows int
		disjoint, cycle        bool
		groups                 int
	}{
		{distinct: 2, length: 8, rows: 50_000, groups: 1},
		{distinct: 5000, length: 36, rows: 50_000, groups: 1},
		{distinct: 500, length: 2000, rows: 5000, groups: 1},
		{distinct: 70_000, length: 16, rows: 90_000, cycle: true, groups: 1},
		{distinct: 20_000, length: 36, rows: 20_000, cycle: true, disjoint: true, groups: 1},
		// Joined, these would take four bits for each row in place of one.
		{distinct: 2, length: 8, rows: 100_000, disjoint: true},
		{distinct: 40_000, length: 36, rows: 100_000, disjoint: true},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			var files [][]byte
			var batches []arrow.RecordBatch
			var before int
			for i := range 5 {
				var seed uint64
				if c.disjoint {
					seed = uint64(i)
				}
				batches = append(batches, keys(seed, c.distinct, c.length, c.rows+i, c.cycle))
				files = append(files, encode(t, texts, batches[i:], parquet.WithCompression(compress.Codecs.Zstd),
					parquet.WithDictionaryPageSizeLimit(2<<20), parquet.WithDictionaryCostFallbackFor("n", false)))
				before += len(files[i])
			}
			byPages, err := join(texts, zstd, files)
			require.NoError(t, err)
			byBatches, err := write(texts, zstd, func(_ *splice.Layout, w *splice.Writer) (err error) {
				for i, batch := range batches {
					origin := splice.Origin{BytesPerRow: float64(len(files[i])) / float64(batch.NumRows())}
					err = errors.Join(err, w.Begin(context.Background(), origin), w.Write(context.Background(), batch))
				}
				return err
			})
			require.NoError(t, err)
			for _, joined := range [][]byte{byPages, byBatches} {
				require.LessOrEqual(t, float64(len(joined)), 1.05*float64(before))
				if stored, _ := open(t, joined, 1); c.groups > 0 {
					require.Equal(t, c.groups, stored.NumRowGroups())
				}
			}
		})
	}
}

func TestOptionsShapeTheFile(t *testing.T) {
	source := numbers(t, arrow.PrimitiveTypes.Int64, 1)
	joined, err := join(longs, splice.Options{
		GroupBytes: 50_000, PageBytes: 4096, Columns: map[int]splice.ColumnOptions{1: {BloomRate: 0.01}},
	}, [][]byte{source})
	require.NoError(t, err)
	stored, _ := open(t, joined, 1)
	require.Equal(t, 4, stored.NumRowGroups())

	indexes, err := stored.GetPageIndexReader().RowGroup(0)
	require.NoError(t, err)
	offsets, err := indexes.GetOffsetIndex(0)
	require.NoError(t, err)
	for _, page := range offsets.GetPageLocations() {
		require.LessOrEqual(t, page.CompressedPageSize, int32(4096*5/4))
	}

	filters, err := stored.GetBloomFilterReader().RowGroup(0)
	require.NoError(t, err)
	filter, err := filters.GetColumnBloomFilter(0)
	require.NoError(t, err)
	typed, strangers := metadata.TypedBloomFilter[int64]{BloomFilter: filter}, 0
	for i := range int64(5000) {
		require.True(t, typed.Check(i*7919))
		if typed.Check(i*7919 + 1) {
			strangers++
		}
	}
	require.Less(t, strangers, 100)
}

func TestAnInflatedFileShrinksToItsSourcesSize(t *testing.T) {
	var batches []arrow.RecordBatch
	var before int
	compressed := parquet.WithCompression(compress.Codecs.Zstd)
	for i := range 6 {
		batches = append(batches, keys(uint64(i), 800, 1000, 4000, false))
		before += len(encode(t, texts, batches[i:], compressed))
	}
	inflated := encode(t, texts, batches, compressed, parquet.WithDictionaryDefault(false), parquet.WithDataPageSize(256<<10), parquet.WithBatchSize(64))
	require.Greater(t, len(inflated), 3*before)
	healed, err := join(texts, splice.Options{Codec: compress.Codecs.Zstd, Reencode: true}, [][]byte{inflated})
	require.NoError(t, err)
	require.LessOrEqual(t, float64(len(healed)), 1.05*float64(before))
}

func TestALargeDictionaryOfNumbersStaysOnlyIfItIsSmaller(t *testing.T) {
	const rows = 400_000
	random := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		value   func(row int64) int64
		indexed bool
	}{
		"ascending keys, each four times": {func(row int64) int64 { return row / 4 }, false},
		"scattered keys":                  {func(int64) int64 { return random.Int64N(20_000) * 0x1e3779b97f4a7c15 }, true},
	} {
		column := array.NewInt64Builder(memoryPool)
		for row := range int64(rows) {
			column.Append(c.value(row))
		}
		batch := array.NewRecordBatch(longs, []arrow.Array{column.NewArray()}, rows)
		written, err := write(longs, zstd, func(_ *splice.Layout, w *splice.Writer) error { return w.Write(t.Context(), batch) })
		require.NoError(t, err)
		stored, _ := open(t, written, rows)
		chunk, err := stored.MetaData().RowGroup(0).ColumnChunk(0)
		require.NoError(t, err)
		require.Equal(t, c.indexed, chunk.HasDictionaryPage(), name)
	}
}
