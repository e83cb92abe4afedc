package tables

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// pick is a row of one of a column's chunks.
type pick struct{ chunk, row int32 }

// takeRows copies some rows of a batch, which is the only chunk, in that order.
func takeRows(batch arrow.RecordBatch, rows []pick) (_ arrow.RecordBatch, err error) {
	columns := make([]arrow.Array, batch.NumCols())
	for i, column := range batch.Columns() {
		if columns[i], err = take([]arrow.Array{column}, rows); err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(batch.Schema(), columns, int64(len(rows))), nil
}

// take copies rows from chunks of one type. Arrow's kernel does not take every nesting, and joins the chunks first.
func take(chunks []arrow.Array, rows []pick) (_ arrow.Array, err error) {
	form := chunks[0].DataType()
	isNull := func(i int) bool { return chunks[rows[i].chunk].IsNull(int(rows[i].row)) }
	switch first := chunks[0].(type) {
	case *array.Null:
		return array.NewNull(len(rows)), nil
	case *array.Struct:
		children := make([]arrow.Array, first.NumField())
		for i := range children {
			fields := ofEach(chunks, func(c *array.Struct) arrow.Array { return c.Field(i) })
			if children[i], err = take(fields, rows); err != nil {
				return nil, err
			}
		}
		return assemble(form, len(rows), isNull, nil, children...), nil
	case array.ListLike:
		offsets, inner := make([]int32, len(rows)+1), []pick{}
		for i, p := range rows {
			for at, end := chunks[p.chunk].(array.ListLike).ValueOffsets(int(p.row)); at < end; at++ {
				inner = append(inner, pick{p.chunk, int32(at)})
			}
			offsets[i+1] = int32(len(inner))
		}
		elements, err := take(ofEach(chunks, array.ListLike.ListValues), inner)
		if err != nil {
			return nil, err
		}
		return assemble(form, len(rows), isNull, offsets, elements), nil
	case array.ExtensionArray:
		storage, err := take(ofEach(chunks, array.ExtensionArray.Storage), rows)
		if err != nil {
			return nil, err
		}
		return retype(storage, form), nil
	}
	contents, err := takeValues(chunks, rows)
	if err != nil {
		return nil, err
	}
	var valid []byte
	if slices.ContainsFunc(chunks, func(c arrow.Array) bool { return c.NullN() > 0 }) {
		valid = bitmapOf(len(rows), func(i int) bool { return !isNull(i) })
	}
	return flatColumn(form, len(rows), valid, contents...), nil
}

// ofEach calls part with each chunk, as the type that they all have.
func ofEach[Chunk arrow.Array, Part any](chunks []arrow.Array, part func(Chunk) Part) []Part {
	parts := make([]Part, len(chunks))
	for i, chunk := range chunks {
		parts[i] = part(chunk.(Chunk))
	}
	return parts
}

// takeValues returns the buffers of a flat column, apart from that of its nulls.
func takeValues(chunks []arrow.Array, rows []pick) ([][]byte, error) {
	switch form := chunks[0].DataType().(type) {
	case *arrow.StringType, *arrow.BinaryType:
		return takeBytes(chunks, rows), nil
	case *arrow.BooleanType:
		isSet := func(i int) bool { return chunks[rows[i].chunk].(*array.Boolean).Value(int(rows[i].row)) }
		return [][]byte{bitmapOf(len(rows), isSet)}, nil
	case arrow.FixedWidthDataType:
		return [][]byte{takeFixed(chunks, form.Bytes(), rows)}, nil
	}
	return nil, fmt.Errorf("rows of type %s cannot be selected", chunks[0].DataType())
}

func bitmapOf(count int, isSet func(int) bool) []byte {
	bitmap := make([]byte, bitutil.BytesForBits(int64(count)))
	for i := range count {
		if isSet(i) {
			bitutil.SetBit(bitmap, i)
		}
	}
	return bitmap
}

// itemsOf returns a column's second buffer from its first row on: values, or offsets, of that width.
func itemsOf(column arrow.Array, width int) []byte {
	if column.Len() == 0 {
		return nil
	}
	return column.Data().Buffers()[1].Bytes()[column.Data().Offset()*width:]
}

func takeFixed(chunks []arrow.Array, width int, rows []pick) []byte {
	switch width {
	case 4:
		return takeWords[uint32](chunks, width, rows)
	case 8:
		return takeWords[uint64](chunks, width, rows)
	case 16:
		return takeWords[decimal128.Num](chunks, width, rows)
	}
	from, taken := ofEach(chunks, func(c arrow.Array) []byte { return itemsOf(c, width) }), make([]byte, len(rows)*width)
	for i, p := range rows {
		copy(taken[i*width:][:width], from[p.chunk][int(p.row)*width:])
	}
	return taken
}

func takeWords[T uint32 | uint64 | decimal128.Num](chunks []arrow.Array, width int, rows []pick) []byte {
	from := ofEach(chunks, func(c arrow.Array) []T { return arrow.GetData[T](itemsOf(c, width)) })
	taken := make([]T, len(rows))
	for i, p := range rows {
		taken[i] = from[p.chunk][p.row]
	}
	return arrow.GetBytes(taken)
}

func takeBytes(chunks []arrow.Array, rows []pick) [][]byte {
	offsets := ofEach(chunks, func(c arrow.Array) []int32 { return arrow.GetData[int32](itemsOf(c, 4)) })
	contents := ofEach(chunks, func(c arrow.Array) []byte {
		if content := c.Data().Buffers()[2]; content != nil {
			return content.Bytes()
		}
		return nil
	})
	starts, ends := make([]int32, len(rows)), make([]int32, len(rows)+1)
	for i, p := range rows {
		span := offsets[p.chunk][p.row:][:2]
		starts[i], ends[i+1] = span[0], ends[i]+span[1]-span[0]
	}
	taken := make([]byte, ends[len(rows)])
	for i, p := range rows {
		splice.CopyOver(taken[ends[i]:], contents[p.chunk][starts[i]:], int(ends[i+1]-ends[i]))
	}
	return [][]byte{arrow.GetBytes(ends), taken}
}

// flatColumn makes a column of its buffers. valid is nil if it has no nulls.
func flatColumn(form arrow.DataType, rows int, valid []byte, contents ...[]byte) arrow.Array {
	buffers, nulls := []*memory.Buffer{nil}, 0
	if valid != nil {
		buffers[0], nulls = memory.NewBufferBytes(valid), rows-bitutil.CountSetBits(valid, 0, rows)
	}
	for _, content := range contents {
		buffers = append(buffers, memory.NewBufferBytes(content))
	}
	return array.MakeFromData(array.NewData(form, rows, buffers, nil, nulls, 0))
}
