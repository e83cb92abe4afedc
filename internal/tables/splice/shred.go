package splice

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/parquet-go/parquet-go/format"
)

// slots are the levels of a column so far, on the way from a batch's rows down to a leaf.
type slots struct {
	// at is each slot's place in the current array, or -1 once a null or an empty list has ended it.
	at                     []int32
	repetition, definition []uint8
	// depth counts the lists and maps passed.
	depth uint8
	// dense says that there was no list and no null so far, so that each slot's place is its own number.
	dense bool
}

// shredder turns nested Arrow arrays into Parquet's flat columns.
type shredder struct {
	leaves []leaf
	pages  []page
}

// shred returns a page for each column of a batch, which must have the schema that leaves were made from.
func shred(leaves []leaf, batch arrow.RecordBatch) ([]page, error) {
	s, count := shredder{leaves: leaves}, int(batch.NumRows())
	rows := slots{at: make([]int32, count), definition: make([]uint8, count), dense: true}
	for i := range rows.at {
		rows.at[i] = int32(i)
	}
	for _, column := range batch.Columns() {
		if err := s.field(column, 0, rows); err != nil {
			return nil, err
		}
	}
	if len(s.pages) != len(leaves) {
		return nil, fmt.Errorf("a batch has %d columns, and the file %d", len(s.pages), len(leaves))
	}
	return s.pages, nil
}

// field shreds the array that is the next leaf's nth node.
func (s *shredder) field(column arrow.Array, node int, in slots) error {
	l := &s.leaves[len(s.pages)]
	optional, nulls := l.nodes[node].RepetitionType.V == format.Optional, column.NullN() > 0
	in.dense = in.dense && !nulls
	if in.dense && optional {
		in.definition = bytes.Repeat([]byte{in.definition[0] + 1}, len(in.at))
	} else if optional || nulls {
		in.at, in.definition = slices.Clone(in.at), slices.Clone(in.definition)
		for i, at := range in.at {
			switch null := at >= 0 && nulls && column.IsNull(int(at)); {
			case null && !optional:
				return fmt.Errorf("the required column %q holds a null", l.nodes[node].Name)
			case null:
				in.at[i] = -1
			case at >= 0 && optional:
				in.definition[i]++
			}
		}
	}
	switch c := column.(type) {
	case *array.Struct:
		for i := range c.NumField() {
			if err := s.field(c.Field(i), node+1, in); err != nil {
				return err
			}
		}
		return nil
	case *array.Map:
		// The repeated node is the pair itself.
		return s.field(c.ListValues(), node+1, in.expand(c))
	case array.ListLike:
		return s.field(c.ListValues(), node+2, in.expand(c))
	}
	return s.leaf(l, column, in)
}

// expand gives each element of a list a slot of its own.
func (in slots) expand(list array.ListLike) slots {
	out := slots{depth: in.depth + 1}
	add := func(at int32, repetition, definition uint8) {
		out.at, out.repetition, out.definition = append(out.at, at), append(out.repetition, repetition), append(out.definition, definition)
	}
	for i, at := range in.at {
		var repetition uint8
		if in.depth > 0 {
			repetition = in.repetition[i]
		}
		var first, end int64
		if at >= 0 {
			first, end = list.ValueOffsets(int(at))
		}
		if first == end {
			add(-1, repetition, in.definition[i])
		}
		for element := first; element < end; element++ {
			add(int32(element), repetition, in.definition[i]+1)
			repetition = out.depth
		}
	}
	return out
}

func (s *shredder) leaf(l *leaf, column arrow.Array, in slots) error {
	p := page{count: len(in.at), repetition: in.repetition, values: &values{width: l.width}}
	if l.maxDefinition > 0 {
		p.definition = in.definition
	}
	if extension, ok := column.(array.ExtensionArray); ok {
		column = extension.Storage()
	}
	add, size := appender(l, column, p.values)
	if add == nil {
		return fmt.Errorf("the column %q cannot hold values of type %s", l.element().Name, column.DataType())
	}
	if in.dense && l.addAll(column, p.values) {
		p.present = p.count
		s.pages = append(s.pages, p)
		return nil
	}
	p.values.data = make([]byte, 0, size)
	for _, at := range in.at {
		if at >= 0 {
			add(int(at))
			p.present++
		}
	}
	s.pages = append(s.pages, p)
	return nil
}

// addAll gives an empty list all the values of a column without nulls, if the column is of one of the commonest types.
func (l *leaf) addAll(column arrow.Array, to *values) bool {
	data := column.Data()
	switch c := column.(type) {
	case *array.String:
		return l.addAll(array.NewBinaryData(data), to)
	case *array.Binary:
		offsets, all := c.ValueOffsets(), c.ValueBytes()
		plain, ends := make([]byte, len(all)+4*c.Len()), make([]int32, c.Len())
		var end, longest int32
		for i := range ends {
			size := offsets[i+1] - offsets[i]
			little.PutUint32(plain[end:], uint32(size))
			CopyOver(plain[end+4:], all[offsets[i]-offsets[0]:], int(size))
			end += 4 + size
			ends[i], longest = end, max(longest, 4+size)
		}
		to.data, to.ends, to.longest = plain, ends, int(longest)
	case *array.Decimal128:
		if l.kind != format.Int64 {
			return false
		}
		numbers := make([]uint64, c.Len())
		for i, value := range c.Values() {
			numbers[i] = value.LowBits()
		}
		to.data = arrow.GetBytes(numbers)
	case *array.Int32, *array.Int64, *array.Float32, *array.Float64, *array.Date32, *array.Timestamp:
		to.data = data.Buffers()[1].Bytes()[data.Offset()*l.width:][:data.Len()*l.width]
	default:
		return false
	}
	return true
}

// CopyOver copies the first size bytes, and may overwrite some more. For short values of many sizes, that
// is several times quicker than an exact copy.
func CopyOver(to, from []byte, size int) {
	const block = 16
	if size > block || len(to) < block || len(from) < block {
		copy(to, from[:size])
		return
	}
	carried := [block]byte(from)
	*(*[block]byte)(to) = carried
}

// appender returns the function that adds one of a column's values to a list, and the room that all take.
func appender(l *leaf, column arrow.Array, to *values) (add func(i int), size int) {
	size = l.width * column.Len()
	switch c := column.(type) {
	case *array.Boolean:
		return func(i int) {
			var value byte
			if c.Value(i) {
				value = 1
			}
			to.data = append(to.data, value)
		}, size
	case *array.String:
		return appender(l, array.NewBinaryData(c.Data()), to)
	case *array.Binary:
		if c.Len() > 0 {
			size = len(c.ValueBytes()) + 4*c.Len()
		}
		return func(i int) { to.add(c.Value(i)) }, size
	}
	fixed, ok := column.DataType().(arrow.FixedWidthDataType)
	if !ok {
		return nil, 0
	}
	data, width := column.Data(), fixed.Bytes()
	value := func(i int) []byte { return data.Buffers()[1].Bytes()[(data.Offset()+i)*width:][:width] }
	switch {
	case fixed.ID() == arrow.DECIMAL128:
		return func(i int) { to.data = l.appendDecimal(to.data, decimal(value(i))) }, size
	case width == l.width:
		return func(i int) { to.data = append(to.data, value(i)...) }, size
	}
	return nil, 0
}
