package avrofile

import (
	"encoding/binary"
	"errors"
	"math/big"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// maxPrecision is the most digits of an Iceberg decimal.
const maxPrecision = 38

// appender adds decoded values to Arrow columns.
type appender struct {
	// bytes is about what has been added.
	bytes int64
	err   error
}

func (a *appender) add(column array.Builder, v reflect.Value) {
	a.bytes += 8
	if v.Kind() == reflect.Pointer && v.IsNil() {
		column.AppendNull()
		return
	}
	switch v := reflect.Indirect(v); c := column.(type) {
	case *array.BooleanBuilder:
		c.Append(v.Bool())
	case *array.Int32Builder:
		c.Append(int32(v.Int()))
	case *array.Int64Builder:
		c.Append(v.Int())
	case *array.Float32Builder:
		// By way of a float64, a signalling NaN would change.
		c.Append(*v.Addr().Interface().(*float32))
	case *array.Float64Builder:
		c.Append(v.Float())
	case *array.Date32Builder:
		c.Append(arrow.Date32(v.Int()))
	case *array.Time32Builder:
		c.Append(arrow.Time32(v.Int()))
	case *array.Time64Builder:
		c.Append(arrow.Time64(v.Int()))
	case *array.TimestampBuilder:
		c.Append(arrow.Timestamp(v.Int()))
	case *array.StringBuilder:
		a.bytes += int64(v.Len())
		c.Append(v.String())
	case interface{ Append([]byte) }:
		a.bytes += int64(v.Len())
		c.Append(v.Bytes())
	case *array.Decimal128Builder:
		c.Append(a.decimal(v.Bytes()))
	case *array.StructBuilder:
		c.Append(true)
		for i := range v.NumField() {
			a.add(c.FieldBuilder(i), v.Field(i))
		}
	case *array.MapBuilder:
		c.Append(true)
		for i := range v.Len() {
			a.add(c.KeyBuilder(), v.Index(i).Field(0))
			a.add(c.ItemBuilder(), v.Index(i).Field(1))
		}
	case *array.ListBuilder:
		c.Append(true)
		for i := range v.Len() {
			a.add(c.ValueBuilder(), v.Index(i))
		}
	default:
		panic("no Avro value of type " + column.Type().String())
	}
}

// decimal decodes a big-endian two's complement number.
func (a *appender) decimal(stored []byte) decimal128.Num {
	n := new(big.Int).SetBytes(stored)
	if len(stored) > 0 && stored[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(stored))))
	}
	if n.BitLen() > 127 {
		a.err = errors.New("a decimal has more digits than its type")
		return decimal128.Num{}
	}
	return decimal128.FromBigInt(n)
}

// DecimalBytes is the least room for a number of so many digits, with its sign.
func DecimalBytes(precision int) int {
	return decimal128.GetMaxValue(int32(precision)).BigInt().BitLen()/8 + 1
}

// set puts a column's value in v, which is zero, for encoding.
func set(v reflect.Value, column arrow.Array, row int) {
	if column.IsNull(row) {
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch c := column.(type) {
	case *array.Boolean:
		v.SetBool(c.Value(row))
	case *array.Int32:
		v.SetInt(int64(c.Value(row)))
	case *array.Int64:
		v.SetInt(c.Value(row))
	case *array.Float32:
		*v.Addr().Interface().(*float32) = c.Value(row)
	case *array.Float64:
		v.SetFloat(c.Value(row))
	case *array.Date32:
		v.SetInt(int64(c.Value(row)))
	case *array.Time64:
		v.SetInt(int64(c.Value(row)))
	case *array.Timestamp:
		v.SetInt(int64(c.Value(row)))
	case *array.String:
		v.SetString(c.Value(row))
	case array.ExtensionArray:
		set(v, c.Storage(), row)
	case interface{ Value(int) []byte }:
		// The library takes a nil slice for a null.
		v.SetBytes(append([]byte{}, c.Value(row)...))
	case *array.Decimal128:
		n, size := c.Value(row), DecimalBytes(int(c.DataType().(*arrow.Decimal128Type).Precision))
		whole := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(n.HighBits())), n.LowBits())
		v.SetBytes(whole[len(whole)-size:])
	case *array.Struct:
		for i := range c.NumField() {
			set(v.Field(i), c.Field(i), row)
		}
	case array.ListLike:
		start, end := c.ValueOffsets(row)
		v.Set(reflect.MakeSlice(v.Type(), int(end-start), int(end-start)))
		for i := range v.Len() {
			set(v.Index(i), c.ListValues(), int(start)+i)
		}
	default:
		panic("no Avro value of type " + column.DataType().String())
	}
}
