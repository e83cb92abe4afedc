package splice_test

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/internal/splice"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

var (
	memoryPool = memory.DefaultAllocator
	codecs     = []compress.Compression{
		compress.Codecs.Zstd, compress.Codecs.Uncompressed, compress.Codecs.Snappy, compress.Codecs.Gzip, compress.Codecs.Lz4Raw, compress.Codecs.Brotli,
	}
	types = []arrow.DataType{
		arrow.FixedWidthTypes.Boolean, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64,
		arrow.BinaryTypes.String, &arrow.Decimal128Type{Precision: 30, Scale: 2}, &arrow.FixedSizeBinaryType{ByteWidth: 3},
		arrow.ListOf(arrow.PrimitiveTypes.Float64), arrow.ListOf(arrow.ListOf(arrow.BinaryTypes.String)), arrow.MapOf(arrow.PrimitiveTypes.Int32, arrow.FixedWidthTypes.Boolean),
		arrow.StructOf(arrow.Field{Name: "a", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, arrow.Field{Name: "b", Type: arrow.BinaryTypes.String}),
	}
)

// generator draws values. With few distinct ones, writers use dictionaries.
type generator struct {
	*rand.Rand
	distinct, nullPercent int64
}

func (g generator) append(builder array.Builder, nullable bool) {
	if nullable && g.Int64N(100) < g.nullPercent {
		builder.AppendNull()
		return
	}
	n := g.Int64N(g.distinct) - g.distinct/2
	float := float64(n) / 4
	if n%17 == 1 {
		float = []float64{math.NaN(), math.Copysign(0, -1), math.Inf(1)}[g.IntN(3)]
	}
	switch b := builder.(type) {
	case *array.BooleanBuilder:
		b.Append(n%3 == 0)
	case *array.Int32Builder:
		b.Append(int32(n))
	case *array.Int64Builder:
		b.Append(n)
	case *array.Float32Builder:
		b.Append(float32(float))
	case *array.Float64Builder:
		b.Append(float)
	case *array.StringBuilder:
		b.Append(strings.Repeat(fmt.Sprint("é", n), int(uint64(n)%3)))
	case *array.Decimal128Builder:
		b.Append(decimal128.FromI64(n))
	case *array.FixedSizeBinaryBuilder:
		b.Append([]byte{byte(n), byte(n >> 8), 0})
	case *array.StructBuilder:
		b.Append(true)
		g.append(b.FieldBuilder(0), true)
		g.append(b.FieldBuilder(1), false)
	case *array.MapBuilder:
		b.Append(true)
		for key := range g.Int32N(3) {
			b.KeyBuilder().(*array.Int32Builder).Append(key)
			g.append(b.ItemBuilder(), true)
		}
	case *array.ListBuilder:
		b.Append(true)
		for range g.IntN(4) {
			g.append(b.ValueBuilder(), true)
		}
	}
}

func (g generator) batch(schema *arrow.Schema, rows int) arrow.RecordBatch {
	builder := array.NewRecordBuilder(memoryPool, schema)
	for i, field := range schema.Fields() {
		for range rows {
			g.append(builder.Field(i), field.Nullable)
		}
	}
	return builder.NewRecordBatch()
}

func encode(t require.TestingT, schema *arrow.Schema, batches []arrow.RecordBatch, options ...parquet.WriterProperty) []byte {
	var out bytes.Buffer
	w, err := pqarrow.NewFileWriter(schema, &out, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps())
	require.NoError(t, err)
	for _, batch := range batches {
		require.NoError(t, w.WriteBuffered(batch))
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

func join(template []byte, codec compress.Compression, files [][]byte, dropped []*roaring64.Bitmap) ([]byte, error) {
	var out bytes.Buffer
	w, err := splice.NewWriter(&out, template, splice.Codec{Kind: codec, Level: compress.DefaultCompressionLevel})
	if err != nil {
		return nil, err
	}
	for i, data := range files {
		source, err := w.Open(bytes.NewReader(data), int64(len(data)))
		if err == nil {
			err = w.Append(context.Background(), source, dropped[i])
		}
		if err != nil {
			return nil, err
		}
	}
	_, err = w.Close(context.Background())
	return out.Bytes(), err
}

func open(t require.TestingT, data []byte, batchSize int64) (*file.Reader, pqarrow.RecordReader) {
	stored, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	columns, err := pqarrow.NewFileReader(stored, pqarrow.ArrowReadProperties{BatchSize: batchSize}, memoryPool)
	require.NoError(t, err)
	records, err := columns.GetRecordReader(context.Background(), nil, nil)
	require.NoError(t, err)
	return stored, records
}

// spell tells apart all values that differ, NaNs and the two zeros included.
func spell(batch arrow.RecordBatch) string { return fmt.Sprint(batch.Columns()) }

type sample struct {
	schema  *arrow.Schema
	files   [][]byte
	dropped []*roaring64.Bitmap
	// kept holds the surviving rows, in runs.
	kept []arrow.RecordBatch
}

func (s *sample) add(t require.TestingT, g generator, rows, dropPercent int, options ...parquet.WriterProperty) {
	batch, dropped, start := g.batch(s.schema, rows), roaring64.New(), 0
	for row := range rows + 1 {
		if row == rows || g.IntN(10_000) < dropPercent*100 || dropPercent == 1 && row == 0 {
			if dropped.Add(uint64(row)); row > start {
				s.kept = append(s.kept, batch.NewSlice(int64(start), int64(row)))
			}
			start = row + 1
		}
	}
	s.files, s.dropped = append(s.files, encode(t, s.schema, []arrow.RecordBatch{batch}, options...)), append(s.dropped, dropped)
}

func TestASplicedFileEqualsItsRowsWrittenAtOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var fields []arrow.Field
		for i, of := range rapid.SliceOfN(rapid.SampledFrom(types), 1, 3).Draw(t, "types") {
			fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: of, Nullable: rapid.Bool().Draw(t, "nullable")})
		}
		s, codec := &sample{schema: arrow.NewSchema(fields, nil)}, rapid.SampledFrom(codecs).Draw(t, "codec")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		for range 1 + random.IntN(4) {
			g := generator{random, []int64{1, 40, 1 << 40}[random.IntN(3)], []int64{0, 20, 20, 100}[random.IntN(4)]}
			s.add(t, g, []int{0, 1, 100, 100, 9000}[random.IntN(5)], []int{0, 0, 0, 1, 10, 100}[random.IntN(6)],
				parquet.WithCompression([]compress.Compression{codec, codec, codecs[random.IntN(4)]}[random.IntN(3)]),
				parquet.WithDictionaryDefault(random.IntN(2) == 0), parquet.WithDictionaryPageSizeLimit(1<<(10+random.IntN(10))),
				parquet.WithDataPageVersion([]parquet.DataPageVersion{parquet.DataPageV1, parquet.DataPageV1, parquet.DataPageV2}[random.IntN(3)]),
				parquet.WithDataPageSize(1<<(12+random.IntN(6))), parquet.WithMaxRowGroupLength([]int64{60, 5000, 1 << 20}[random.IntN(3)]),
				parquet.WithPageIndexEnabled(true))
		}
		joined, err := join(encode(t, s.schema, nil), codec, s.files, s.dropped)
		require.NoError(t, err)
		gotFile, got := open(t, joined, 1<<20)
		wantFile, want := open(t, encode(t, s.schema, s.kept), 1<<20)
		require.Equal(t, wantFile.NumRows(), gotFile.NumRows())
		if wantFile.NumRows() == 0 {
			return
		}
		require.True(t, want.Next() && got.Next(), got.Err())
		require.True(t, spell(want.RecordBatch()) == spell(got.RecordBatch()), "the rows differ")

		for column := range wantFile.MetaData().Schema.NumColumns() {
			want := statistics(t, wantFile, column)
			if want.nulls == want.values {
				want.bounds = "" // arrow-go gives a boolean column of nulls the bounds true to false
			}
			if holdsNaN(t, wantFile, column) {
				want.bounds = ""
			}
			require.Equal(t, want, statistics(t, gotFile, column), "column %d", column)
		}
		row := random.Int64N(gotFile.NumRows())
		_, seeking := open(t, joined, 1)
		require.NoError(t, seeking.SeekToRow(row))
		require.True(t, seeking.Next(), seeking.Err())
		require.Equal(t, spell(want.RecordBatch().NewSlice(row, row+1)), spell(seeking.RecordBatch()))
	})
}

func holdsNaN(t require.TestingT, stored *file.Reader, column int) bool {
	reader, err := stored.RowGroup(0).Column(column)
	require.NoError(t, err)
	const most = 1 << 17
	definition, repetition := make([]int16, most), make([]int16, most)
	switch reader := reader.(type) {
	case *file.Float32ColumnChunkReader:
		values := make([]float32, most)
		_, _, err = reader.ReadBatch(most, values, definition, repetition)
		require.NoError(t, err)
		return slices.ContainsFunc(values, func(x float32) bool { return math.IsNaN(float64(x)) })
	case *file.Float64ColumnChunkReader:
		values := make([]float64, most)
		_, _, err = reader.ReadBatch(most, values, definition, repetition)
		require.NoError(t, err)
		return slices.ContainsFunc(values, math.IsNaN)
	}
	return false
}

type chunkStatistics struct {
	values, nulls int64
	bounds        string
}

func statistics(t require.TestingT, stored *file.Reader, column int) chunkStatistics {
	chunk, err := stored.MetaData().RowGroup(0).ColumnChunk(column)
	require.NoError(t, err)
	stats, err := chunk.Statistics()
	require.NoError(t, err)
	require.NotNil(t, stats)
	if !stats.HasMinMax() {
		return chunkStatistics{values: chunk.NumValues(), nulls: stats.NullCount()}
	}
	return chunkStatistics{chunk.NumValues(), stats.NullCount(), fmt.Sprintf("%x to %x", stats.EncodeMin(), stats.EncodeMax())}
}

func TestPyarrowAndDuckDBReadASplicedFile(t *testing.T) {
	var fields []arrow.Field
	for i, of := range types {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: of, Nullable: i%2 == 0})
	}
	s, random := &sample{schema: arrow.NewSchema(fields, nil)}, rand.New(rand.NewPCG(1, 1))
	zstd := parquet.WithCompression(compress.Codecs.Zstd)
	s.add(t, generator{random, 30, 10}, 500, 10, zstd)
	s.add(t, generator{random, 1 << 40, 10}, 10_000, 0, zstd, parquet.WithDictionaryDefault(false))
	s.add(t, generator{random, 1, 100}, 50, 0, zstd)
	joined, err := join(encode(t, s.schema, nil), compress.Codecs.Zstd, s.files, s.dropped)
	require.NoError(t, err)
	got, want := filepath.Join(t.TempDir(), "got.parquet"), filepath.Join(t.TempDir(), "want.parquet")
	require.NoError(t, os.WriteFile(got, joined, 0o600))
	require.NoError(t, os.WriteFile(want, encode(t, s.schema, s.kept), 0o600))
	require.Equal(t, "pyarrow True\nduckdb True\n", string(testkit.Python(t, "testdata/same_rows.py", got, want)))
}

func numbers(of arrow.DataType, id int, options ...parquet.WriterProperty) func(*testing.T) []byte {
	return func(t *testing.T) []byte {
		schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: of, Metadata: arrow.MetadataFrom(map[string]string{"PARQUET:field_id": fmt.Sprint(id)})}}, nil)
		values := make([]string, 20_000)
		for i := range values {
			values[i] = fmt.Sprint(i * 7919)
		}
		column, _, err := array.FromJSON(memoryPool, of, strings.NewReader("["+strings.Join(values, ",")+"]"))
		require.NoError(t, err)
		batch := array.NewRecordBatch(schema, []arrow.Array{column}, int64(len(values)))
		return encode(t, schema, []arrow.RecordBatch{batch}, append(options, parquet.WithDictionaryDefault(false))...)
	}
}

func TestAFileThatMeansSomethingElseIsUnsuited(t *testing.T) {
	template := numbers(arrow.PrimitiveTypes.Int64, 1)(t)
	for name, source := range map[string]func(*testing.T) []byte{
		"another field":   numbers(arrow.PrimitiveTypes.Int64, 2),
		"a narrower type": numbers(arrow.PrimitiveTypes.Int32, 1),
		"unsigned":        numbers(arrow.PrimitiveTypes.Uint64, 1),
		"a timestamp":     numbers(arrow.FixedWidthTypes.Timestamp_ms, 1),
		"delta encoding":  numbers(arrow.PrimitiveTypes.Int64, 1, parquet.WithEncoding(parquet.Encodings.DeltaBinaryPacked)),
	} {
		_, err := join(template, compress.Codecs.Zstd, [][]byte{source(t)}, []*roaring64.Bitmap{nil})
		require.ErrorIs(t, err, splice.ErrUnsuited, name)
	}
}

func TestALargePageIsCopiedButNeverUnchecked(t *testing.T) {
	// At another level than the output's, so that compressing it again would change it.
	source := numbers(arrow.PrimitiveTypes.Int64, 1, parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(19))(t)
	middle := len(source) / 2
	joined, err := join(source, compress.Codecs.Zstd, [][]byte{source}, []*roaring64.Bitmap{nil})
	require.NoError(t, err)
	require.True(t, bytes.Contains(joined, source[middle:middle+1000]))

	uncompressed, err := join(source, compress.Codecs.Uncompressed, [][]byte{source}, []*roaring64.Bitmap{nil})
	require.NoError(t, err)
	for _, damaged := range [][]byte{source, uncompressed} {
		damaged[middle] ^= 1
		_, err = join(joined, compress.Codecs.Zstd, [][]byte{damaged}, []*roaring64.Bitmap{nil})
		require.ErrorIs(t, err, storage.ErrDamaged)
	}
}
