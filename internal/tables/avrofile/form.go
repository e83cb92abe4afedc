package avrofile

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go/table"
	"github.com/twmb/avro"
)

// ErrUnsupported means that a file is valid Avro, in a form that this package does not read.
var ErrUnsupported = errors.New("unsupported")

// maxTypes bounds a schema once each reference to a named type is spelt out.
const maxTypes = 100_000

// form is one Avro type, in three languages.
type form struct {
	// plain decodes the same bytes as the file's own type, but has no logical types, which the library would convert.
	// Its maps are arrays of pairs, which keep their order.
	plain avro.SchemaNode
	// value is what plain decodes into: a pointer for a union with null, a struct for a record.
	value reflect.Type
	arrow arrow.DataType
}

var (
	bytesType  = reflect.TypeFor[[]byte]()
	primitives = map[string]form{
		"null":    {avro.SchemaNode{Type: "null"}, reflect.TypeFor[*bool](), arrow.Null},
		"boolean": {avro.SchemaNode{Type: "boolean"}, reflect.TypeFor[bool](), arrow.FixedWidthTypes.Boolean},
		"int":     {avro.SchemaNode{Type: "int"}, reflect.TypeFor[int32](), arrow.PrimitiveTypes.Int32},
		"long":    {avro.SchemaNode{Type: "long"}, reflect.TypeFor[int64](), arrow.PrimitiveTypes.Int64},
		"float":   {avro.SchemaNode{Type: "float"}, reflect.TypeFor[float32](), arrow.PrimitiveTypes.Float32},
		"double":  {avro.SchemaNode{Type: "double"}, reflect.TypeFor[float64](), arrow.PrimitiveTypes.Float64},
		"string":  {avro.SchemaNode{Type: "string"}, reflect.TypeFor[string](), arrow.BinaryTypes.String},
		"bytes":   {avro.SchemaNode{Type: "bytes"}, bytesType, arrow.BinaryTypes.Binary},
	}
	// temporal is by type and logical type.
	temporal = map[[2]string]arrow.DataType{
		{"int", "date"}:                    arrow.FixedWidthTypes.Date32,
		{"int", "time-millis"}:             arrow.FixedWidthTypes.Time32ms,
		{"long", "time-micros"}:            arrow.FixedWidthTypes.Time64us,
		{"long", "timestamp-millis"}:       arrow.FixedWidthTypes.Timestamp_ms,
		{"long", "timestamp-micros"}:       arrow.FixedWidthTypes.Timestamp_us,
		{"long", "timestamp-nanos"}:        arrow.FixedWidthTypes.Timestamp_ns,
		{"long", "local-timestamp-millis"}: arrow.FixedWidthTypes.Timestamp_ms,
		{"long", "local-timestamp-micros"}: arrow.FixedWidthTypes.Timestamp_us,
		{"long", "local-timestamp-nanos"}:  arrow.FixedWidthTypes.Timestamp_ns,
	}
)

// rowForm is the form of a file's records.
type rowForm struct {
	plain   *avro.Schema
	value   reflect.Type
	columns *arrow.Schema
}

func rowFormOf(schema []byte) (rowForm, error) {
	parsed, err := avro.Parse(string(schema), avro.WithLaxNames(nil))
	if err != nil {
		return rowForm{}, fmt.Errorf("parse an Avro schema: %w", err)
	}
	root := parsed.Root()
	if root.Type != "record" {
		return rowForm{}, fmt.Errorf("%w: its rows are not records", ErrUnsupported)
	}
	t := translator{named: map[string]avro.SchemaNode{}}
	f, err := t.record(root.Fields)
	if err != nil {
		return rowForm{}, err
	}
	plain, err := f.plain.Schema()
	if err != nil {
		return rowForm{}, fmt.Errorf("simplify an Avro schema: %w", err)
	}
	return rowForm{plain, f.value, arrow.NewSchema(f.arrow.(*arrow.StructType).Fields(), nil)}, nil
}

// translator finds the forms of one schema's types.
type translator struct {
	// named holds the types whose definitions have ended, by their names with a namespace and without.
	named map[string]avro.SchemaNode
	count int
}

func (t *translator) newName() string {
	t.count++
	return fmt.Sprint("t", t.count)
}

func (t *translator) form(node avro.SchemaNode) (form, error) {
	if t.count++; t.count > maxTypes {
		return form{}, fmt.Errorf("%w: its schema has over %d types", ErrUnsupported, maxTypes)
	}
	f, err := t.stored(node)
	if node.Name != "" {
		t.named[node.Name], t.named[node.Namespace+"."+node.Name] = node, node
	}
	if kind, found := temporal[[2]string{node.Type, node.LogicalType}]; found {
		f.arrow = kind
	}
	if node.LogicalType == "decimal" && node.Precision > 0 && node.Precision <= maxPrecision {
		f.arrow = &arrow.Decimal128Type{Precision: int32(node.Precision), Scale: int32(node.Scale)}
	}
	return f, err
}

// stored is a type's form, apart from the logical types of primitives.
func (t *translator) stored(node avro.SchemaNode) (form, error) {
	switch node.Type {
	case "record":
		return t.record(node.Fields)
	case "union":
		return t.union(node.Branches)
	case "array":
		return t.array(*node.Items, node.LogicalType == "map")
	case "map":
		pair := []avro.SchemaField{{Name: "key", Type: avro.SchemaNode{Type: "string"}}, {Name: "value", Type: *node.Values}}
		return t.array(avro.SchemaNode{Type: "record", Fields: pair}, true)
	case "fixed":
		plain := avro.SchemaNode{Type: "fixed", Name: t.newName(), Size: node.Size}
		return form{plain, bytesType, &arrow.FixedSizeBinaryType{ByteWidth: node.Size}}, nil
	case "enum":
		text := primitives["string"]
		text.plain = avro.SchemaNode{Type: "enum", Name: t.newName(), Symbols: node.Symbols}
		return text, nil
	}
	if f, found := primitives[node.Type]; found {
		return f, nil
	}
	if definition, found := t.named[node.Type]; found {
		return t.form(definition)
	}
	return form{}, fmt.Errorf("%w: the type %.64q holds itself", ErrUnsupported, node.Type)
}

func (t *translator) record(fields []avro.SchemaField) (form, error) {
	plain := avro.SchemaNode{Type: "record", Name: t.newName(), Fields: make([]avro.SchemaField, len(fields))}
	members, columns := make([]reflect.StructField, len(fields)), make([]arrow.Field, len(fields))
	for i, field := range fields {
		f, err := t.form(field.Type)
		if err != nil {
			return form{}, err
		}
		name := fmt.Sprint("F", i)
		plain.Fields[i] = avro.SchemaField{Name: name, Type: f.plain}
		members[i] = reflect.StructField{Name: name, Type: f.value}
		columns[i] = arrow.Field{Name: field.Name, Type: f.arrow, Nullable: f.value.Kind() == reflect.Pointer}
		if id, found := field.Props["field-id"]; found {
			columns[i].Metadata = arrow.NewMetadata([]string{table.ArrowParquetFieldIDKey}, []string{fmt.Sprint(id)})
		}
	}
	return form{plain, reflect.StructOf(members), arrow.StructOf(columns...)}, nil
}

func (t *translator) union(branches []avro.SchemaNode) (form, error) {
	null := slices.IndexFunc(branches, func(branch avro.SchemaNode) bool { return branch.Type == "null" })
	if len(branches) != 2 || null < 0 {
		return form{}, fmt.Errorf("%w: it has a union that is not of null and one other type", ErrUnsupported)
	}
	f, err := t.form(branches[1-null])
	if err != nil {
		return form{}, err
	}
	plain := avro.SchemaNode{Type: "union", Branches: make([]avro.SchemaNode, 2)}
	plain.Branches[null], plain.Branches[1-null] = primitives["null"].plain, f.plain
	return form{plain, reflect.PointerTo(f.value), f.arrow}, nil
}

func (t *translator) array(items avro.SchemaNode, isMap bool) (form, error) {
	item, err := t.form(items)
	if err != nil {
		return form{}, err
	}
	f := form{avro.SchemaNode{Type: "array", Items: &item.plain}, reflect.SliceOf(item.value), arrow.ListOf(item.arrow)}
	if !isMap {
		return f, nil
	}
	pair, ok := item.arrow.(*arrow.StructType)
	if !ok || pair.NumFields() != 2 || pair.Field(0).Nullable || item.value.Kind() == reflect.Pointer {
		return form{}, fmt.Errorf("%w: it has a map whose entries are not a key and a value", ErrUnsupported)
	}
	f.arrow = arrow.MapOf(pair.Field(0).Type, pair.Field(1).Type)
	return f, nil
}
