package splice_test

import (
	"bytes"
	"context"
	"errors"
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

	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

var (
	memoryPool = memory.DefaultAllocator
	codecs     = []compress.Compression{
		compress.Codecs.Zstd, compress.Codecs.Uncompressed, compress.Codecs.Snappy, compress.Codecs.Gzip, compress.Codecs.Lz4Raw, compress.Codecs.Brotli,
		compress.Codecs.Lz4,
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
	w, err := pqarrow.NewFileWriter(schema, &out, parquet.NewWriterProperties(append(options, parquet.WithRootRepetition(parquet.Repetitions.Required))...), pqarrow.DefaultWriterProps())
	require.NoError(t, err)
	for _, batch := range batches {
		require.NoError(t, w.WriteBuffered(batch))
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

// numbered gives each field an id by its place, as an Iceberg table would.
func numbered(fields ...arrow.Field) *arrow.Schema {
	var last int
	var number func(arrow.Field) arrow.Field
	number = func(field arrow.Field) arrow.Field {
		last++
		field.Metadata = fieldID(last)
		switch of := field.Type.(type) {
		case *arrow.MapType:
			field.Type = arrow.MapOfFields(number(of.KeyField()), number(of.ItemField()))
		case *arrow.ListType:
			field.Type = arrow.ListOfField(number(of.ElemField()))
		case *arrow.StructType:
			inner := of.Fields()
			for i := range inner {
				inner[i] = number(inner[i])
			}
			field.Type = arrow.StructOf(inner...)
		}
		return field
	}
	out := make([]arrow.Field, len(fields))
	for i, field := range fields {
		out[i] = number(field)
	}
	return arrow.NewSchema(out, nil)
}

func fieldID(id int) arrow.Metadata {
	return arrow.MetadataFrom(map[string]string{"PARQUET:field_id": fmt.Sprint(id)})
}

// errUnproven is a written file that fails its audit.
var errUnproven = errors.New("the audit disagrees with the writer")

// write returns the file that feed makes, once it has passed its audit.
func write(schema *arrow.Schema, options splice.Options, feed func(*splice.Layout, *splice.Writer) error) ([]byte, error) {
	var out bytes.Buffer
	layout, err := splice.NewLayout(schema)
	if err != nil {
		return nil, err
	}
	w, err := layout.NewWriter(&out, options)
	if err != nil {
		return nil, err
	}
	if err := feed(layout, w); err != nil {
		return nil, err
	}
	written, err := w.Close(context.Background())
	if err != nil {
		return nil, err
	}
	found, err := splice.Audit(context.Background(), bytes.NewReader(out.Bytes()), int64(out.Len()))
	if err != nil || !found.SameRows(written) {
		return nil, fmt.Errorf("%w: %v", errUnproven, err) //nolint:errorlint // it may be nil
	}
	return out.Bytes(), nil
}

func appendFile(layout *splice.Layout, w *splice.Writer, data []byte, dropped *roaring64.Bitmap) error {
	source, err := layout.Open(bytes.NewReader(data), int64(len(data)), func(int) bool { return true })
	if err != nil {
		return err
	}
	return w.Append(context.Background(), source, dropped)
}

var zstd = splice.Options{Codec: compress.Codecs.Zstd}

// join merges files. dropped may be shorter than files.
func join(schema *arrow.Schema, options splice.Options, files [][]byte, dropped ...*roaring64.Bitmap) ([]byte, error) {
	dropped = append(slices.Clone(dropped), make([]*roaring64.Bitmap, len(files))...)
	return write(schema, options, func(layout *splice.Layout, w *splice.Writer) error {
		for i, data := range files {
			if err := appendFile(layout, w, data, dropped[i]); err != nil {
				return err
			}
		}
		return nil
	})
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
	schema *arrow.Schema
	files  [][]byte
	// batches holds the rows of each file.
	batches []arrow.RecordBatch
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
	s.batches = append(s.batches, batch)
	s.files, s.dropped = append(s.files, encode(t, s.schema, []arrow.RecordBatch{batch}, options...)), append(s.dropped, dropped)
}

func TestASplicedFileEqualsItsRowsWrittenAtOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var fields []arrow.Field
		for i, of := range rapid.SliceOfN(rapid.SampledFrom(types), 1, 3).Draw(t, "types") {
			fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: of, Nullable: rapid.Bool().Draw(t, "nullable")})
		}
		s, codec := &sample{schema: numbered(fields...)}, rapid.SampledFrom(codecs).Draw(t, "codec")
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
		options := splice.Options{
			Codec: codec, Reencode: random.IntN(4) == 0, GroupBytes: []int64{0, 0, 20_000}[random.IntN(3)], GroupRows: []int64{0, 0, 777}[random.IntN(3)],
			PageBytes: []int{0, 0, 500}[random.IntN(3)], PageRows: []int{0, 0, 33}[random.IntN(3)], DictionaryBytes: []int{0, 0, 100}[random.IntN(3)],
			Columns: map[int]splice.ColumnOptions{1: {BloomRate: []float64{0, 0.01}[random.IntN(2)]}},
		}
		joined, err := write(s.schema, options, func(layout *splice.Layout, w *splice.Writer) (err error) {
			for i, batch := range s.batches {
				if half := batch.NumRows() / 2; random.IntN(3) == 0 {
					err = errors.Join(err, w.Begin(context.Background(), splice.Origin{Dropped: s.dropped[i], BytesPerRow: float64(random.IntN(3))}),
						w.Write(context.Background(), batch.NewSlice(0, half)), w.Write(context.Background(), batch.NewSlice(half, batch.NumRows())))
				} else {
					err = errors.Join(err, appendFile(layout, w, s.files[i], s.dropped[i]))
				}
			}
			return err
		})
		require.NoError(t, err)
		gotFile, got := open(t, joined, 1<<20)
		wantFile, want := open(t, encode(t, s.schema, s.kept), 1<<20)
		require.Equal(t, wantFile.NumRows(), gotFile.NumRows())
		if wantFile.NumRows() == 0 {
			return
		}
		require.True(t, want.Next() && got.Next(), got.Err())
		require.True(t, spell(want.RecordBatch()) == spell(got.RecordBatch()), "the rows differ")

		// The audit has checked the statistics of every row group. Those of a single one are also as tight as Arrow's.
		for column := 0; gotFile.NumRowGroups() == 1 && column < wantFile.MetaData().Schema.NumColumns(); column++ {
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
	s, random := &sample{schema: numbered(fields...)}, rand.New(rand.NewPCG(1, 1))
	compressed := parquet.WithCompression(compress.Codecs.Zstd)
	s.add(t, generator{random, 30, 10}, 500, 10, compressed)
	s.add(t, generator{random, 1 << 40, 10}, 10_000, 0, compressed, parquet.WithDictionaryDefault(false))
	s.add(t, generator{random, 1, 100}, 50, 0, compressed)
	joined, err := join(s.schema, zstd, s.files, s.dropped...)
	require.NoError(t, err)
	got, want := filepath.Join(t.TempDir(), "got.parquet"), filepath.Join(t.TempDir(), "want.parquet")
	require.NoError(t, os.WriteFile(got, joined, 0o600))
	require.NoError(t, os.WriteFile(want, encode(t, s.schema, s.kept), 0o600))
	require.Equal(t, "pyarrow True\nduckdb True\n", string(testkit.Python(t, "testdata/same_rows.py", got, want)))
}

func oneColumn(of arrow.DataType, id int, nullable bool) *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{{Name: "n", Type: of, Nullable: nullable, Metadata: fieldID(id)}}, nil)
}

func rowsOf(t require.TestingT, schema *arrow.Schema, text string) []arrow.RecordBatch {
	batch, _, err := array.RecordFromJSON(memoryPool, schema, strings.NewReader(text))
	require.NoError(t, err)
	return []arrow.RecordBatch{batch}
}

func numbers(t require.TestingT, of arrow.DataType, id int, options ...parquet.WriterProperty) []byte {
	values := make([]string, 20_000)
	for i := range values {
		values[i] = fmt.Sprintf(`{"n":%d}`, i*7919)
	}
	schema := oneColumn(of, id, false)
	return encode(t, schema, rowsOf(t, schema, "["+strings.Join(values, ",")+"]"), append(options, parquet.WithDictionaryDefault(false))...)
}

var longs = oneColumn(arrow.PrimitiveTypes.Int64, 1, false)

func TestAFileThatMeansSomethingElseIsUnsuited(t *testing.T) {
	nullable := oneColumn(arrow.PrimitiveTypes.Int64, 1, true)
	for name, source := range map[string][]byte{
		"another field": numbers(t, arrow.PrimitiveTypes.Int64, 2),
		"no field id":   numbers(t, arrow.PrimitiveTypes.Int64, -1),
		"another type":  numbers(t, arrow.PrimitiveTypes.Float64, 1),
		"unsigned":      numbers(t, arrow.PrimitiveTypes.Uint64, 1),
		"a timestamp":   numbers(t, arrow.FixedWidthTypes.Timestamp_ms, 1),
		"a null":        encode(t, nullable, rowsOf(t, nullable, `[{"n":1},{"n":null}]`)),
	} {
		_, err := join(longs, zstd, [][]byte{source})
		require.ErrorIs(t, err, splice.ErrUnsuited, name)
	}
}

func TestALargePageIsCopiedButNeverUnchecked(t *testing.T) {
	// At another level than the output's, so that compressing it again would change it.
	source := numbers(t, arrow.PrimitiveTypes.Int64, 1, parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(19))
	middle := len(source) / 2
	joined, err := join(longs, zstd, [][]byte{source, source})
	require.NoError(t, err)
	require.Equal(t, 2, bytes.Count(joined, source[middle:middle+1000]))

	uncompressed, err := join(longs, splice.Options{}, [][]byte{source})
	require.NoError(t, err)
	for _, damaged := range [][]byte{source, uncompressed} {
		damaged[middle] ^= 1
		_, err = join(longs, zstd, [][]byte{damaged})
		require.ErrorIs(t, err, storage.ErrDamaged)
	}
}
