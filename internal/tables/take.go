package tables

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// takeRows copies the given rows of a batch, in that order.
func takeRows(ctx context.Context, batch arrow.RecordBatch, rows []int32) (_ arrow.RecordBatch, err error) {
	columns := make([]arrow.Array, batch.NumCols())
	for i, column := range batch.Columns() {
		if columns[i], err = take(ctx, column, rows); err != nil {
			return nil, fmt.Errorf("select rows: %w", err)
		}
	}
	return array.NewRecordBatch(batch.Schema(), columns, int64(len(rows))), nil
}

// take walks nested columns itself, because Arrow's kernel does not take every nesting.
// It also takes the commonest columns without nulls, several times quicker than the kernel.
func take(ctx context.Context, column arrow.Array, rows []int32) (_ arrow.Array, err error) {
	isNull := func(i int) bool { return column.IsNull(int(rows[i])) }
	switch c := column.(type) {
	case *array.Struct:
		children := make([]arrow.Array, c.NumField())
		for i := range children {
			if children[i], err = take(ctx, c.Field(i), rows); err != nil {
				return nil, err
			}
		}
		return assemble(c.DataType(), len(rows), isNull, nil, children...), nil
	case array.ListLike:
		offsets, inner := make([]int32, len(rows)+1), []int32{}
		for i, row := range rows {
			for at, end := c.ValueOffsets(int(row)); at < end; at++ {
				inner = append(inner, int32(at))
			}
			offsets[i+1] = int32(len(inner))
		}
		elements, err := take(ctx, c.ListValues(), inner)
		if err != nil {
			return nil, err
		}
		return assemble(c.DataType(), len(rows), isNull, offsets, elements), nil
	case array.ExtensionArray:
		storage, err := take(ctx, c.Storage(), rows)
		if err != nil {
			return nil, err
		}
		return retype(storage, c.DataType()), nil
	}
	if column.NullN() == 0 && len(rows) > 0 {
		switch c := column.(type) {
		case *array.String, *array.Binary:
			return takeBytes(c.DataType(), array.NewBinaryData(c.Data()), rows), nil
		case *array.Int32, *array.Float32, *array.Date32:
			return takeFixed[uint32](c, rows), nil
		case *array.Int64, *array.Float64, *array.Timestamp:
			return takeFixed[uint64](c, rows), nil
		case *array.Decimal128:
			return takeFixed[decimal128.Num](c, rows), nil
		}
	}
	return compute.TakeArray(ctx, column, flatColumn(arrow.PrimitiveTypes.Int32, len(rows), arrow.GetBytes(rows)))
}

func takeFixed[T uint32 | uint64 | decimal128.Num](column arrow.Array, rows []int32) arrow.Array {
	from, taken := arrow.GetValues[T](column.Data(), 1), make([]T, len(rows))
	for i, row := range rows {
		taken[i] = from[row]
	}
	return flatColumn(column.DataType(), len(rows), arrow.GetBytes(taken))
}

func takeBytes(form arrow.DataType, column *array.Binary, rows []int32) arrow.Array {
	offsets, ends := column.ValueOffsets(), make([]int32, len(rows)+1)
	for i, row := range rows {
		ends[i+1] = ends[i] + offsets[row+1] - offsets[row]
	}
	all, taken := column.ValueBytes(), make([]byte, ends[len(rows)])
	for i, row := range rows {
		splice.CopyOver(taken[ends[i]:], all[offsets[row]-offsets[0]:], int(ends[i+1]-ends[i]))
	}
	return flatColumn(form, len(rows), arrow.GetBytes(ends), taken)
}

// flatColumn makes a column without nulls of its buffers.
func flatColumn(form arrow.DataType, rows int, contents ...[]byte) arrow.Array {
	buffers := []*memory.Buffer{nil}
	for _, content := range contents {
		buffers = append(buffers, memory.NewBufferBytes(content))
	}
	return array.MakeFromData(array.NewData(form, rows, buffers, nil, 0, 0))
}
