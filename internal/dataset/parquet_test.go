package dataset_test

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func drawColumn[T any](t *rapid.T, to interface {
	array.Builder
	Append(T)
}, rows int, values ...T,
) arrow.Array {
	for range rows {
		if rapid.IntRange(0, 15).Draw(t, "null") == 7 {
			to.AppendNull()
		} else {
			to.Append(rapid.SampledFrom(values).Draw(t, "value"))
		}
	}
	return to.NewArray()
}

func drawParquet(t *rapid.T) []byte {
	rows, heap := rapid.IntRange(1, 3).Draw(t, "rows"), memory.DefaultAllocator
	micros := &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}
	texts := func() arrow.Array {
		return drawColumn(t, array.NewStringBuilder(heap), rows, "a", "é\n", "b", "", "\xff")
	}
	ints := func() arrow.Array { return drawColumn[int32](t, array.NewInt32Builder(heap), rows, 1, math.MinInt32) }
	longs := func() arrow.Array {
		return drawColumn[int64](t, array.NewInt64Builder(heap), rows, 2, -3, math.MaxInt64)
	}
	floats := func() arrow.Array {
		return drawColumn(t, array.NewFloat32Builder(heap), rows, 0.1, float32(math.Inf(-1)), float32(math.NaN()))
	}
	doubles := func() arrow.Array {
		return drawColumn(t, array.NewFloat64Builder(heap), rows, 0.1, math.Copysign(0, -1), math.NaN())
	}
	var fields []arrow.Field
	var columns []arrow.Array
	add := func(name string, kinds ...func() arrow.Array) {
		if name == "id" || rapid.Bool().Draw(t, name) {
			column := rapid.SampledFrom(kinds).Draw(t, "kind")()
			fields = append(fields, arrow.Field{Name: name, Type: column.DataType(), Nullable: true})
			columns = append(columns, column)
		}
	}
	add("id", texts, longs, ints)
	add("s", texts)
	add("i", ints, longs)
	add("l", longs, ints)
	add("f", floats, doubles)
	add("d", doubles, floats)
	add("b", func() arrow.Array { return drawColumn(t, array.NewBooleanBuilder(heap), rows, true, false) })
	add("raw", func() arrow.Array {
		return drawColumn(t, array.NewBinaryBuilder(heap, arrow.BinaryTypes.Binary), rows, []byte{0, 0xff}, []byte{})
	})
	add("day", func() arrow.Array {
		return drawColumn[arrow.Date32](t, array.NewDate32Builder(heap), rows, -1, 2_932_896, 2_932_897)
	})
	add("at", func() arrow.Array {
		return drawColumn[arrow.Timestamp](t, array.NewTimestampBuilder(heap, micros), rows, -1, 1<<50, 1<<60)
	})
	schema := arrow.NewSchema(fields, nil)
	table := array.NewTableFromRecords(schema, []arrow.RecordBatch{array.NewRecordBatch(schema, columns, int64(rows))})
	var file bytes.Buffer
	require.NoError(t, pqarrow.WriteTable(table, &file, 10, nil, pqarrow.DefaultWriterProps()))
	return file.Bytes()
}

// Under an idempotency key every row goes by way of a line.
func TestParquetThatIsCopiedLoadsAsItsLinesWould(t *testing.T) {
	copied, spelled := testkit.NewGraph(t, loadSchema), testkit.NewGraph(t, loadSchema)
	loads, taken := 0, 0
	rapid.Check(t, func(rt *rapid.T) {
		file := drawParquet(rt)
		load := func(g *testkit.Graph, key string) error {
			query := contract.LoadQuery{Mode: contract.LoadOverwrite, Table: "node:All", IdempotencyKey: key}
			input := dataset.Input{Name: "f.parquet", Reader: bytes.NewReader(file)}
			_, err := loadInputs(t, g, dataset.Load{LoadQuery: query}, input)
			return err
		}
		loads++
		err := load(copied, "")
		require.Equal(rt, fmt.Sprint(load(spelled, fmt.Sprint("key-", loads))), fmt.Sprint(err))
		if err == nil {
			taken++
			require.Equal(rt, spelled.Export(""), copied.Export(""))
		}
	})
	require.Greater(t, taken, loads/20)
	require.Less(t, taken, loads)
}
