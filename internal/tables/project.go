package tables

import (
	"context"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// projection gives one file's columns the form of a table's fields, by Iceberg's
// rules. Whatever it cannot carry over exactly is an error.
type projection struct {
	// constants are the file's identity partition values, by source field.
	constants map[int]any
	// nullByPartition holds the source fields of those that are null.
	nullByPartition []int
	// complete holds for a delete file, in which a missing column cannot mean null.
	complete bool
	// defaults says that the table's version allows them.
	defaults bool
}

func (t *Table) projectionOf(file *File) projection {
	p := projection{constants: map[int]any{}, complete: file.Data.ContentType() != iceberg.EntryContentData}
	p.defaults = t.Version().HasDefaults()
	if spec := t.Metadata.PartitionSpecByID(file.Partition.Spec); spec != nil && spec.NumFields() > 0 {
		values := file.Data.Partition()
		for _, field := range spec.Fields() {
			switch _, identity := field.Transform.(iceberg.IdentityTransform); {
			case identity && values[field.FieldID] != nil:
				p.constants[field.SourceID()] = values[field.FieldID]
			case identity:
				p.nullByPartition = append(p.nullByPartition, field.SourceID())
			}
		}
	}
	return p
}

func storedID(field arrow.Field) (id int, found bool) {
	text, _ := field.Metadata.GetValue(table.ArrowParquetFieldIDKey)
	id, err := strconv.Atoi(text)
	return id, err == nil && id >= 0
}

// find returns the index of the stored field with an id, or -1, and the name
// mapping of its children. The mapping speaks only for fields that have no id.
func find(stored []arrow.Field, mapping []iceberg.MappedField, id int) (int, []iceberg.MappedField, error) {
	var mapped iceberg.MappedField
	if i := slices.IndexFunc(mapping, func(m iceberg.MappedField) bool { return m.ID() == id }); i >= 0 {
		mapped = mapping[i]
	}
	byName, unnamed := -1, false
	for i, field := range stored {
		switch own, has := storedID(field); {
		case has && own == id:
			return i, mapped.Fields, nil
		case !has && slices.Contains(mapped.Names, field.Name):
			byName = i
		case !has && len(mapping) == 0:
			unnamed = true
		}
	}
	if unnamed {
		return -1, nil, fault.Invalid("a file has columns without field ids, " +
			"and the table has no name mapping for them")
	}
	return byName, mapped.Fields, nil
}

// group is the columns of a batch or of a struct.
type group struct {
	fields  []arrow.Field
	columns []arrow.Array
	rows    int
	mapping []iceberg.MappedField
	// absent reports a row in which the group is null.
	absent func(row int) bool
}

func never(int) bool { return false }

func (p projection) group(
	ctx context.Context, wanted []iceberg.NestedField, form []arrow.Field, from group,
) ([]arrow.Array, error) {
	columns := make([]arrow.Array, len(wanted))
	for i, field := range wanted {
		at, mapping, err := find(from.fields, from.mapping, field.ID)
		if err != nil {
			return nil, err
		}
		// Iceberg puts a file's partition value before a column that only the name mapping finds.
		if _, constant := p.constants[field.ID]; constant && at >= 0 {
			if _, byID := storedID(from.fields[at]); !byID {
				at = -1
			}
		}
		if at < 0 {
			columns[i], err = p.missing(ctx, field, form[i].Type, from)
		} else {
			columns[i], err = p.column(ctx, field, form[i].Type, from.columns[at], mapping, from.absent)
		}
		if err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// leavesNull reports whether a field that the file lacks is null in all its rows.
func (p projection) leavesNull(field iceberg.NestedField) bool {
	for id := range p.constants {
		if pathTo([]iceberg.NestedField{field}, id) != nil {
			return false
		}
	}
	return field.InitialDefault == nil && !p.complete
}

// missing makes a column that the file lacks.
func (p projection) missing(
	ctx context.Context, field iceberg.NestedField, form arrow.DataType, from group,
) (arrow.Array, error) {
	if value, found := p.constants[field.ID]; found {
		column := array.NewBuilder(memory.DefaultAllocator, form)
		for range from.rows {
			appendValue(column, value)
		}
		return column.NewArray(), nil
	}
	if inner, ok := field.Type.(*iceberg.StructType); ok {
		for id := range p.constants {
			if pathTo(inner.FieldList, id) != nil {
				empty := group{rows: from.rows, absent: from.absent}
				children, err := p.group(ctx, inner.FieldList, form.(*arrow.StructType).Fields(), empty)
				return assemble(form, from.rows, never, nil, children...), err
			}
		}
	}
	switch {
	case p.complete:
		return nil, fault.Invalid("a delete file lacks the column %.64q", field.Name)
	case field.InitialDefault == nil, slices.Contains(p.nullByPartition, field.ID):
		return p.nulls(field, form, from.rows, from.absent)
	case !p.defaults:
		return nil, fault.Invalid("the column %.64q has a default value, which needs format version 3", field.Name)
	}
	if inner, ok := field.Type.(*iceberg.StructType); ok {
		// A struct's default only says that it is there. Its fields have their own.
		empty := group{rows: from.rows, absent: from.absent}
		children, err := p.group(ctx, inner.FieldList, form.(*arrow.StructType).Fields(), empty)
		return assemble(form, from.rows, never, nil, children...), err
	}
	return defaults(field, form, from.rows)
}

func (p projection) nulls(
	field iceberg.NestedField, form arrow.DataType, rows int, absent func(int) bool,
) (arrow.Array, error) {
	builder := array.NewBuilder(memory.DefaultAllocator, form)
	builder.AppendNulls(rows)
	column := builder.NewArray()
	return column, checkRequired(field, column, absent)
}

// checkRequired refuses a null that Parquet would store as some value.
func checkRequired(field iceberg.NestedField, column arrow.Array, absent func(int) bool) error {
	if field.Required && column.NullN() > 0 {
		for row := range column.Len() {
			if column.IsNull(row) && !absent(row) {
				return fault.Invalid("a file has no value for the required column %.64q", field.Name)
			}
		}
	}
	return nil
}

func (p projection) column(
	ctx context.Context, field iceberg.NestedField, form arrow.DataType, stored arrow.Array,
	mapping []iceberg.MappedField, absent func(int) bool,
) (arrow.Array, error) {
	if stored.DataType().ID() == arrow.NULL {
		return p.nulls(field, form, stored.Len(), absent)
	}
	// Arrow takes a variant that holds a null for a missing one.
	if variants, ok := stored.(*extensions.VariantArray); ok {
		stored = variants.Storage()
	}
	if err := checkRequired(field, stored, absent); err != nil {
		return nil, err
	}
	// The parts of a list or a map are known by their place, whatever their names and ids.
	part := func(part iceberg.NestedField, form arrow.DataType, values arrow.Array) (arrow.Array, error) {
		_, inner, _ := find(nil, mapping, part.ID)
		return p.column(ctx, part, form, values, inner, never)
	}
	switch wanted := field.Type.(type) {
	case *iceberg.StructType:
		if s, ok := stored.(*array.Struct); ok {
			isAbsent := func(row int) bool { return s.IsNull(row) || absent(row) }
			inner := group{s.DataType().(*arrow.StructType).Fields(), nil, s.Len(), mapping, isAbsent}
			for i := range s.NumField() {
				inner.columns = append(inner.columns, s.Field(i))
			}
			children, err := p.group(ctx, wanted.FieldList, form.(*arrow.StructType).Fields(), inner)
			return assemble(form, s.Len(), s.IsNull, nil, children...), err
		}
	case iceberg.VariantType:
		if column, err := wholeVariants(stored, form); column != nil || err != nil {
			return column, err
		}
	case *iceberg.ListType:
		if list, ok := stored.(*array.List); ok {
			elements, err := part(wanted.ElementField(), form.(*arrow.ListType).Elem(), list.ListValues())
			if err != nil {
				return nil, err
			}
			return retype(list, form, elements.Data()), nil
		}
	case *iceberg.MapType:
		if pairs, ok := stored.(*array.Map); ok {
			mapForm := form.(*arrow.MapType)
			keys, err := part(wanted.KeyField(), mapForm.KeyType(), pairs.Keys())
			if err != nil {
				return nil, err
			}
			items, err := part(wanted.ValueField(), mapForm.ItemType(), pairs.Items())
			if err != nil {
				return nil, err
			}
			return retype(pairs, form, assemble(mapForm.Elem(), keys.Len(), never, nil, keys, items).Data()), nil
		}
	default:
		column, related := widen(ctx, stored, form)
		if column != nil {
			return column, nil
		}
		if related {
			return nil, fault.Invalid(
				"a file stores the column %.64q as %.64s, with values that its type %.64s cannot hold exactly",
				field.Name, stored.DataType(), field.Type)
		}
	}
	return nil, fault.Invalid("a file stores the column %.64q as %.64s, which Iceberg does not read as its type %.64s",
		field.Name, stored.DataType(), field.Type)
}

// widen converts a primitive column, if every value stays what it is, and is nil otherwise.
// related is false if no values of the stored type could be converted.
func widen(ctx context.Context, stored arrow.Array, form arrow.DataType) (_ arrow.Array, related bool) {
	if extension, ok := stored.(array.ExtensionArray); ok {
		stored = extension.Storage()
	}
	if extension, ok := form.(arrow.ExtensionType); ok {
		if !arrow.TypeEqual(stored.DataType(), extension.StorageType()) {
			return nil, false
		}
		return retype(stored, form), true
	}
	from, to := stored.DataType(), form.ID()
	castable := arrow.IsInteger(from.ID()) && arrow.IsInteger(to) || from.ID() == arrow.FLOAT32 && to == arrow.FLOAT64
	switch from := from.(type) {
	case *arrow.TimestampType:
		// Readers take the count since the epoch as it is, with a zone or without.
		if zoned, ok := form.(*arrow.TimestampType); ok {
			stored, castable = retype(stored, &arrow.TimestampType{Unit: from.Unit, TimeZone: zoned.TimeZone}), true
		}
	case *arrow.Date32Type:
		wide, ok := form.(*arrow.TimestampType)
		castable = ok && wide.TimeZone == ""
	case *arrow.Time32Type, *arrow.Time64Type:
		castable = to == arrow.TIME64
	case *arrow.Decimal128Type:
		wide, ok := form.(*arrow.Decimal128Type)
		if ok && wide.Scale == from.Scale && wide.Precision >= from.Precision {
			return retype(stored, form), true
		}
	case *arrow.StringType, *arrow.BinaryType:
		if to == arrow.STRING || to == arrow.BINARY {
			return retype(stored, form), true
		}
	case *arrow.FixedSizeBinaryType:
		castable = to == arrow.BINARY
	}
	if arrow.TypeEqual(stored.DataType(), form) {
		return stored, true
	}
	if !castable {
		return nil, false
	}
	cast, err := compute.CastArray(ctx, stored, compute.SafeCastOptions(form))
	if err != nil {
		return nil, true
	}
	return cast, true
}

// retype gives a column's buffers another type, and other children.
func retype(column arrow.Array, form arrow.DataType, children ...arrow.ArrayData) arrow.Array {
	data := column.Data()
	return array.MakeFromData(array.NewData(form, data.Len(), data.Buffers(), children, column.NullN(), data.Offset()))
}

// assemble makes a struct, or with offsets a list or a map. Without children it returns nil.
func assemble(
	form arrow.DataType, rows int, isNull func(int) bool, offsets []int32, children ...arrow.Array,
) arrow.Array {
	if len(children) == 0 {
		return nil
	}
	valid, nulls := make([]byte, bitutil.BytesForBits(int64(rows))), 0
	for row := range rows {
		if isNull(row) {
			nulls++
		} else {
			bitutil.SetBit(valid, row)
		}
	}
	buffers := []*memory.Buffer{memory.NewBufferBytes(valid)}
	if offsets != nil {
		buffers = append(buffers, memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(offsets)))
	}
	data := make([]arrow.ArrayData, len(children))
	for i, child := range children {
		data[i] = child.Data()
	}
	return array.MakeFromData(array.NewData(form, rows, buffers, data, nulls, 0))
}
