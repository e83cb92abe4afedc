package rows

import (
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/oklog/ulid/v2"

	"github.com/graphkeep/graphkeep/internal/graph"
)

// Most Parquet files already have the table's types. Their rows are copied, which spares writing and parsing a line
// for each. Nothing is refused here: rows that are in any doubt go by lines, whose rules then judge them.

// readyColumns returns the batch's column for each of the table's, and nil where it has none.
// It returns no slice at all unless every row is valid as it stands.
func readyColumns(batch arrow.RecordBatch, e *Encoder, declared *graph.Type) []arrow.Array {
	given := map[string]arrow.Array{}
	for _, m := range slices.Concat(e.keys, e.properties) {
		if given[m.fills] != nil {
			return nil
		}
		given[m.fills] = batch.Column(m.column)
	}
	var ready []arrow.Array
	for _, wanted := range declared.Columns() {
		column := given[wanted.Name]
		var valid bool
		switch {
		case column == nil:
			valid = wanted.Type.Nullable || wanted.Name == graph.IDColumn && declared.IsEdge()
		case isKey(declared, wanted.Name):
			valid = holdsKeys(column)
		default:
			valid = !wanted.Type.List && (wanted.Type.Nullable || column.NullN() == 0) && holds(column, wanted.Type.Scalar)
		}
		if !valid {
			return nil
		}
		ready = append(ready, column)
	}
	return ready
}

func holdsKeys(column arrow.Array) bool {
	switch c := column.(type) {
	case *array.Int64:
		return c.NullN() == 0
	case *array.String:
		return c.NullN() == 0 && every(c, func(id string) bool { return fitsKey(len(id)) && utf8.ValidString(id) })
	}
	return false
}

func holds(column arrow.Array, scalar graph.Scalar) bool {
	switch c := column.(type) {
	case *array.String:
		return scalar == graph.String && every(c, utf8.ValidString)
	case *array.Binary:
		return scalar == graph.Blob
	case *array.Boolean:
		return scalar == graph.Bool
	case *array.Int32:
		return scalar == graph.Int || scalar == graph.Long
	case *array.Int64:
		return scalar == graph.Long
	case *array.Float32:
		// A line gives every NaN the same bits.
		return scalar == graph.Float && every(c, func(x float32) bool { return !math.IsNaN(float64(x)) })
	case *array.Float64:
		return scalar == graph.Double && every(c, func(x float64) bool { return !math.IsNaN(x) })
	case *array.Date32:
		return scalar == graph.Date && every(c, func(day arrow.Date32) bool { return fitsYear(day.ToTime()) })
	case *array.Timestamp:
		return scalar == graph.Timestamp && c.DataType().(*arrow.TimestampType).Unit == arrow.Microsecond &&
			every(c, func(at arrow.Timestamp) bool { return fitsYear(time.UnixMicro(int64(at))) })
	}
	return false
}

// every reports whether all the values of a column pass a test. Its nulls do.
func every[T any](column interface {
	arrow.Array
	Value(int) T
}, test func(T) bool,
) bool {
	for i := range column.Len() {
		if column.IsValid(i) && !test(column.Value(i)) {
			return false
		}
	}
	return true
}

// Ready reports whether Batch.Copy takes the rows.
func (c *Columns) Ready() bool { return c.ready != nil }

// LacksIDs reports whether Batch.Copy mints the rows' ids.
func (c *Columns) LacksIDs() bool { return c.Ready() && c.ready[0] == nil }

// Copy adds one of some rows that are ready, as Append would add its line. It returns its id, and about its size.
func (b *Batch) Copy(from *Columns, row int) (id string, size int) {
	const cellBytes = 16
	for i, column := range from.ready {
		switch to := b.builder.Field(i); {
		case column == nil && i == 0:
			to.(*array.StringBuilder).Append(ulid.Make().String())
		case column == nil || column.IsNull(row):
			to.AppendNull()
		default:
			size += copyValue(to, column, row)
		}
	}
	ids := b.builder.Field(0).(*array.StringBuilder)
	return string(ids.BinaryBuilder.Value(ids.Len() - 1)), size + cellBytes*len(from.ready)
}

// copyValue returns the size of a value that has no fixed one.
func copyValue(to array.Builder, column arrow.Array, row int) (size int) {
	switch c := column.(type) {
	case *array.String:
		to.(*array.StringBuilder).Append(c.Value(row))
		return c.ValueLen(row)
	case *array.Binary:
		to.(*array.BinaryBuilder).Append(c.Value(row))
		return c.ValueLen(row)
	case *array.Boolean:
		to.(*array.BooleanBuilder).Append(c.Value(row))
	case *array.Int32:
		copyInteger(to, int64(c.Value(row)))
	case *array.Int64:
		copyInteger(to, c.Value(row))
	case *array.Float32:
		to.(*array.Float32Builder).Append(c.Value(row))
	case *array.Float64:
		to.(*array.Float64Builder).Append(c.Value(row))
	case *array.Date32:
		to.(*array.Date32Builder).Append(c.Value(row))
	case *array.Timestamp:
		to.(*array.TimestampBuilder).Append(c.Value(row))
	}
	return 0
}

func copyInteger(to array.Builder, n int64) {
	switch to := to.(type) {
	case *array.Int32Builder:
		to.Append(int32(n))
	case *array.Int64Builder:
		to.Append(n)
	case *array.StringBuilder:
		to.Append(strconv.FormatInt(n, 10))
	}
}
