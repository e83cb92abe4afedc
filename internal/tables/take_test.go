package tables

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
)

// Each column is a slice of a longer one, as the pieces of a sort are.
func commonColumns(t *testing.T) (columns []arrow.Array) {
	const integers = `[9, -2147483648, 0, 2147483647]`
	for of, values := range map[arrow.DataType]string{
		arrow.PrimitiveTypes.Int32:                     integers,
		arrow.PrimitiveTypes.Int64:                     integers,
		arrow.PrimitiveTypes.Float32:                   integers,
		arrow.PrimitiveTypes.Float64:                   integers,
		arrow.FixedWidthTypes.Date32:                   integers,
		arrow.FixedWidthTypes.Timestamp_us:             integers,
		arrow.FixedWidthTypes.Timestamp_ns:             integers,
		&arrow.Decimal128Type{Precision: 12, Scale: 2}: integers,
		arrow.BinaryTypes.String:                       `["x", "", "a\u0000é", "` + strings.Repeat("long", 20) + `"]`,
		arrow.BinaryTypes.Binary:                       `["AA==", "AP8=", "", "/w=="]`,
	} {
		whole, _, err := array.FromJSON(memory.DefaultAllocator, of, strings.NewReader(values))
		require.NoError(t, err)
		columns = append(columns, array.NewSlice(whole, 1, 4))
	}
	return columns
}

func TestTakeCopiesTheRowsThatItIsGiven(t *testing.T) {
	var columns [][]arrow.Array
	for _, column := range commonColumns(t) {
		columns = append(columns, []arrow.Array{column, array.NewSlice(column, 1, 3)})
	}
	pair := arrow.StructOf(arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true})
	for of, values := range map[arrow.DataType]string{
		arrow.Null:                                  `[null, null, null, null]`,
		arrow.FixedWidthTypes.Boolean:               `[false, true, null, false]`,
		arrow.PrimitiveTypes.Int64:                  `[1, null, 3, 4]`,
		arrow.BinaryTypes.String:                    `["x", "", null, "y"]`,
		&arrow.FixedSizeBinaryType{ByteWidth: 3}:    `["AAAA", "AAAB", null, "AAAC"]`,
		extensions.NewUUIDType():                    `[null, "00000000-0000-4000-8000-00000000000a", null, "10000000-0000-4000-8000-00000000000b"]`,
		pair:                                        `[{"n": 0}, {"n": 1}, null, {"n": null}]`,
		arrow.ListOf(pair):                          `[[{"n": 0}], [], null, [null, {"n": 2}]]`,
		arrow.MapOf(arrow.BinaryTypes.String, pair): `[[], [{"key": "k", "value": {"n": 1}}], null, []]`,
	} {
		whole, _, err := array.FromJSON(memory.DefaultAllocator, of, strings.NewReader(values))
		require.NoError(t, err)
		columns = append(columns, []arrow.Array{array.NewSlice(whole, 1, 4), array.NewSlice(whole, 0, 2)})
	}
	rows := []pick{{0, 1}, {1, 1}, {0, 2}, {0, 0}, {1, 0}, {0, 1}}
	for _, chunks := range columns {
		var wanted []arrow.Array
		for _, p := range rows {
			wanted = append(wanted, array.NewSlice(chunks[p.chunk], int64(p.row), int64(p.row+1)))
		}
		joined, err := array.Concatenate(wanted, memory.DefaultAllocator)
		require.NoError(t, err)
		taken, err := take(chunks, rows)
		require.NoError(t, err)
		require.True(t, array.Equal(joined, taken), "%s: %s, not %s", taken.DataType(), taken, joined)

		none, err := take(chunks, nil)
		require.NoError(t, err)
		require.Zero(t, none.Len())
	}
}

func TestAValueHasOneKeyInAColumnAndOutOfIt(t *testing.T) {
	for _, column := range commonColumns(t) {
		for row := range column.Len() {
			require.Equal(t, appendKey(nil, literalAt(column, row).Any()), appendKeyAt(nil, column, row), column.DataType())
		}
	}
}
