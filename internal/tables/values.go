package tables

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go"
)

// appendKey encodes a value that is not null. Keys compare as Iceberg orders
// their values, none is a prefix of another, and widening a type changes none.
func appendKey(key []byte, value any) []byte {
	switch v := value.(type) {
	case iceberg.DecimalLiteral:
		return appendKey(key, iceberg.Decimal(v))
	case iceberg.Decimal:
		return binary.BigEndian.AppendUint64(appendKey(key, v.Val.HighBits()), v.Val.LowBits())
	}
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.Bool && v.Bool():
		return append(key, 1)
	case v.Kind() == reflect.Bool:
		return append(key, 0)
	case v.CanInt():
		return appendIntegerKey(key, v.Int())
	case v.CanFloat():
		bits := math.Float64bits(v.Float())
		if math.IsNaN(v.Float()) {
			bits = math.MaxInt64
		}
		return binary.BigEndian.AppendUint64(key, bits^(uint64(int64(bits)>>63)|1<<63))
	}
	return appendBytesKey(key, bytesOf(value))
}

func appendIntegerKey(key []byte, value int64) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(value)^1<<63)
}

func appendBytesKey[T string | []byte](key []byte, value T) []byte {
	for i := range len(value) {
		key = append(key, value[i])
		if value[i] == 0 {
			key = append(key, 0xff)
		}
	}
	return append(key, 0, 0)
}

// appendKeyAt is appendKey for a value in a column. For the commonest types it allocates nothing.
func appendKeyAt(key []byte, column arrow.Array, row int) []byte {
	switch c := column.(type) {
	case *array.Int32:
		return appendIntegerKey(key, int64(c.Value(row)))
	case *array.Int64:
		return appendIntegerKey(key, c.Value(row))
	case *array.Date32:
		return appendIntegerKey(key, int64(c.Value(row)))
	case *array.Timestamp:
		return appendIntegerKey(key, int64(c.Value(row)))
	case *array.String:
		return appendBytesKey(key, c.Value(row))
	}
	return appendKey(key, literalAt(column, row).Any())
}

// bytesOf returns the content of a string, or of a slice or array of bytes.
func bytesOf(value any) []byte {
	switch v := value.(type) {
	case string:
		return []byte(v)
	case []byte:
		return v
	}
	v := reflect.ValueOf(value)
	if v.Kind() != reflect.Array {
		return fmt.Append(nil, value)
	}
	content := make([]byte, v.Len())
	reflect.Copy(reflect.ValueOf(content), v)
	return content
}

// literalAt returns a value that is not null from a column of a primitive Iceberg type.
func literalAt(column arrow.Array, row int) iceberg.Literal {
	switch c := column.(type) {
	case *array.Boolean:
		return iceberg.BoolLiteral(c.Value(row))
	case *array.Int32:
		return iceberg.Int32Literal(c.Value(row))
	case *array.Int64:
		return iceberg.Int64Literal(c.Value(row))
	case *array.Float32:
		return iceberg.Float32Literal(c.Value(row))
	case *array.Float64:
		return iceberg.Float64Literal(c.Value(row))
	case *array.Date32:
		return iceberg.DateLiteral(c.Value(row))
	case *array.Time64:
		return iceberg.TimeLiteral(c.Value(row))
	case *array.Timestamp:
		if c.DataType().(*arrow.TimestampType).Unit == arrow.Nanosecond {
			return iceberg.TimestampNsLiteral(c.Value(row))
		}
		return iceberg.TimestampLiteral(c.Value(row))
	case *array.String:
		return iceberg.StringLiteral(c.Value(row))
	case *array.Binary:
		return iceberg.BinaryLiteral(c.Value(row))
	case *array.FixedSizeBinary:
		return iceberg.FixedLiteral(c.Value(row))
	case *extensions.UUIDArray:
		return iceberg.UUIDLiteral(c.Value(row))
	case *array.Decimal128:
		return iceberg.DecimalLiteral{Val: c.Value(row), Scale: int(c.DataType().(*arrow.Decimal128Type).Scale)}
	}
	panic(fmt.Sprintf("no literal of type %s", column.DataType()))
}

// appendValue adds a partition value, which may predate a widening, to a column.
func appendValue(column array.Builder, value any) {
	switch v := reflect.ValueOf(value); c := column.(type) {
	case *array.BooleanBuilder:
		c.Append(v.Bool())
	case *array.Int32Builder:
		c.Append(int32(v.Int()))
	case *array.Int64Builder:
		c.Append(v.Int())
	case *array.Float32Builder:
		c.Append(float32(v.Float()))
	case *array.Float64Builder:
		c.Append(v.Float())
	case *array.Date32Builder:
		c.Append(arrow.Date32(v.Int()))
	case *array.Time64Builder:
		c.Append(arrow.Time64(v.Int()))
	case *array.TimestampBuilder:
		c.Append(arrow.Timestamp(v.Int()))
	case *array.StringBuilder:
		c.Append(string(bytesOf(value)))
	case *array.BinaryBuilder:
		c.Append(bytesOf(value))
	case *array.FixedSizeBinaryBuilder:
		c.Append(bytesOf(value))
	case *extensions.UUIDBuilder:
		c.AppendBytes([16]byte(bytesOf(value)))
	case *array.Decimal128Builder:
		c.Append(v.Convert(reflect.TypeFor[iceberg.Decimal]()).Interface().(iceberg.Decimal).Val)
	default:
		panic(fmt.Sprintf("no partition value of type %s", column.Type()))
	}
}

// fieldPath leads through structs to a primitive field: the index of each field among its siblings.
type fieldPath []int

// pathTo returns nil for a field that is absent, not primitive, or in a list or a map.
func pathTo(fields []iceberg.NestedField, id int) fieldPath {
	for i, field := range fields {
		if _, primitive := field.Type.(iceberg.PrimitiveType); primitive && field.ID == id {
			return fieldPath{i}
		}
		if inner, ok := field.Type.(*iceberg.StructType); ok {
			if rest := pathTo(inner.FieldList, id); rest != nil {
				return append(fieldPath{i}, rest...)
			}
		}
	}
	return nil
}

// at returns the field's value in a row, or nil if it or a struct around it is null.
func (p fieldPath) at(batch arrow.RecordBatch, row int) iceberg.Literal {
	if column := p.holder(batch, row); column != nil {
		return literalAt(column, row)
	}
	return nil
}

// holder is at, but returns the column that holds the value.
func (p fieldPath) holder(batch arrow.RecordBatch, row int) arrow.Array {
	column := batch.Column(p[0])
	for _, i := range p[1:] {
		if column.IsNull(row) {
			return nil
		}
		column = column.(*array.Struct).Field(i)
	}
	if column.IsNull(row) {
		return nil
	}
	return column
}
