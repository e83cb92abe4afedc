package tables

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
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
	rows := []int32{1, 2, 0, 1, 2, 1}
	for _, column := range commonColumns(t) {
		taken, err := take(t.Context(), column, rows)
		require.NoError(t, err)
		require.Equal(t, len(rows), taken.Len())
		for i, row := range rows {
			require.Equal(t, literalAt(column, int(row)), literalAt(taken, i), column.DataType())
		}
	}
}

func TestAValueHasOneKeyInAColumnAndOutOfIt(t *testing.T) {
	for _, column := range commonColumns(t) {
		for row := range column.Len() {
			require.Equal(t, appendKey(nil, literalAt(column, row).Any()), appendKeyAt(nil, column, row), column.DataType())
		}
	}
}
