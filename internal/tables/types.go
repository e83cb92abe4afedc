package tables

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// The types of version 3 pass through a rewrite as what they are stored as: a variant as its two strings of bytes, and
// a shape as its well-known binary. Only the Parquet schema says what they are. No file stores an unknown.

// withoutUnknowns leaves out the fields of that type, but for those whose list, map or struct would be left empty.
func withoutUnknowns(fields []iceberg.NestedField) []iceberg.NestedField {
	unknown := func(field iceberg.NestedField) bool { return field.Type.Equals(iceberg.UnknownType{}) }
	known := slices.DeleteFunc(slices.Clone(fields), unknown)
	if len(known) == 0 {
		return fields
	}
	for i := range known {
		known[i].Type = knownParts(known[i].Type)
	}
	return known
}

func knownParts(kind iceberg.Type) iceberg.Type {
	switch kind := kind.(type) {
	case *iceberg.StructType:
		return &iceberg.StructType{FieldList: withoutUnknowns(kind.FieldList)}
	case *iceberg.ListType:
		list := *kind
		list.Element = knownParts(kind.Element)
		return &list
	case *iceberg.MapType:
		pairs := *kind
		pairs.ValueType = knownParts(kind.ValueType)
		return &pairs
	}
	return kind
}

// checkTypes refuses a table with an unknown that cannot be left out.
func (t *Table) checkTypes() error {
	for _, id := range primitiveIDs(t.schema.Fields(), true) {
		if kind, _ := t.schema.FindTypeByID(id); kind.Equals(iceberg.UnknownType{}) {
			name, _ := t.schema.FindColumnName(id)
			return fault.Invalid("the column %.64q has the type unknown, and its list, map or struct has no other", name)
		}
	}
	return nil
}

// asStored replaces Arrow's types for variants and shapes, at any depth.
func asStored(field arrow.Field) arrow.Field {
	switch kind := field.Type.(type) {
	case *extensions.UUIDType:
	case arrow.ExtensionType:
		field.Type = kind.StorageType()
	case *arrow.StructType:
		fields := kind.Fields()
		for i := range fields {
			fields[i] = asStored(fields[i])
		}
		field.Type = arrow.StructOf(fields...)
	case *arrow.ListType:
		field.Type = arrow.ListOfField(asStored(kind.ElemField()))
	case *arrow.MapType:
		field.Type = arrow.MapOfFields(asStored(kind.KeyField()), asStored(kind.ItemField()))
	}
	return field
}

// annotations gives the Parquet logical types that asStored has hidden, by field id.
func annotations(schema *iceberg.Schema) (map[int]format.LogicalTypeValue, error) {
	logical := map[int]format.LogicalTypeValue{}
	for _, id := range primitiveIDs(schema.Fields(), true) {
		switch kind, _ := schema.FindTypeByID(id); kind := kind.(type) {
		case iceberg.VariantType:
			logical[id] = &format.VariantType{SpecificationVersion: 1}
		case iceberg.GeometryType:
			logical[id] = &format.GeometryType{CRS: kind.CRS()}
		case iceberg.GeographyType:
			geography := &format.GeographyType{CRS: kind.CRS()}
			if err := geography.Algorithm.FromString(strings.ToUpper(kind.Algorithm())); err != nil {
				return nil, fault.Invalid("the type %.64s has edges that Parquet does not know", kind)
			}
			logical[id] = geography
		}
	}
	return logical, nil
}

// isShape is true of the types whose bounds are boxes, and not values.
func isShape(kind iceberg.Type) bool {
	switch kind.(type) {
	case iceberg.GeometryType, iceberg.GeographyType:
		return true
	}
	return false
}

// wholeVariants puts a stored column of variants together, however it is shredded. It is nil for another column.
func wholeVariants(stored arrow.Array, form arrow.DataType) (arrow.Array, error) {
	if _, plain := stored.(*array.Struct); !plain {
		return nil, nil
	}
	kind, err := extensions.NewVariantType(stored.DataType())
	if err != nil {
		return nil, nil //nolint:nilerr // it is some other struct
	}
	variants := array.NewExtensionArrayWithStorage(kind, stored).(*extensions.VariantArray)
	whole, err := extensions.UnshredVariant(variants, memory.DefaultAllocator)
	if err != nil {
		return nil, damaged(err)
	}
	parts, children := whole.Storage().(*array.Struct), []arrow.Array{}
	for _, field := range form.(*arrow.StructType).Fields() {
		at, found := parts.DataType().(*arrow.StructType).FieldIdx(field.Name)
		if !found {
			return nil, nil
		}
		children = append(children, parts.Field(at))
	}
	return assemble(form, parts.Len(), parts.IsNull, nil, children...), nil
}
