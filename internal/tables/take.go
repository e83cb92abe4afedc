package tables

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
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
	indices := array.NewInt32Builder(memory.DefaultAllocator)
	indices.AppendValues(rows, nil)
	return compute.TakeArray(ctx, column, indices.NewArray())
}
