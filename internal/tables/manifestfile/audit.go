package manifestfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"reflect"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// This file judges summaries as engines read them. It shares no code with the one that makes them,
// so that a mistake there is not repeated here.

// Misleading returns the name of a field whose summary could make some engine skip one of the partitions,
// which hold values by field id. It reports false if there is none. A list may have no summaries at all.
func (p Partitioning) Misleading(summaries []iceberg.FieldSummary, partitions []map[int]any) (name string, found bool) {
	if summaries == nil {
		return "", false
	}
	for i, field := range p {
		if i >= len(summaries) {
			return field.Name, true
		}
		for _, values := range partitions {
			if !holds(summaries[i], field.Type, values[field.ID]) {
				return field.Name, true
			}
		}
	}
	return "", false
}

func holds(summary iceberg.FieldSummary, kind iceberg.Type, value any) bool {
	v := reflect.ValueOf(value)
	switch {
	case kind.Equals(iceberg.UnknownType{}):
		return true // no filter can name the field
	case value == nil:
		return summary.ContainsNull
	case v.CanFloat() && math.IsNaN(v.Float()):
		return summary.ContainsNaN == nil || *summary.ContainsNaN
	case summary.LowerBound == nil || summary.UpperBound == nil:
		return false
	}
	for _, order := range ordersOf(kind) {
		lower, lowerValid := order(*summary.LowerBound, v)
		upper, upperValid := order(*summary.UpperBound, v)
		if !lowerValid || !upperValid || lower > 0 || upper < 0 {
			return false
		}
	}
	return true
}

// order compares a stored bound with a value, if both are valid for their type.
type order func(bound []byte, value reflect.Value) (sign int, valid bool)

// ordersOf returns each order that some engine gives the type.
func ordersOf(kind iceberg.Type) []order {
	switch kind.(type) {
	case iceberg.BooleanType:
		return []order{booleanOrder}
	case iceberg.Float32Type, iceberg.Float64Type:
		return []order{floatOrder}
	case iceberg.DecimalType:
		return []order{decimalOrder}
	case iceberg.StringType, iceberg.BinaryType, iceberg.FixedType:
		return []order{byteOrder}
	case iceberg.UUIDType:
		return []order{uuidOrder(0), uuidOrder(0x80)}
	}
	return []order{integerOrder}
}

func booleanOrder(bound []byte, value reflect.Value) (int, bool) {
	if len(bound) != 1 || value.Kind() != reflect.Bool {
		return 0, false
	}
	if value.Bool() {
		return cmp.Compare(min(bound[0], 1), 1), true
	}
	return cmp.Compare(bound[0], 0), true
}

// integerOrder takes either width, since a bound may predate a widening of its type. So does floatOrder.
func integerOrder(bound []byte, value reflect.Value) (int, bool) {
	switch {
	case value.CanInt() && len(bound) == 4:
		return cmp.Compare(int64(int32(binary.LittleEndian.Uint32(bound))), value.Int()), true
	case value.CanInt() && len(bound) == 8:
		return cmp.Compare(int64(binary.LittleEndian.Uint64(bound)), value.Int()), true
	}
	return 0, false
}

// floatOrder is Java's, in which -0.0 is less than +0.0 and NaN is greatest. What it bounds, any order does.
func floatOrder(bound []byte, value reflect.Value) (int, bool) {
	var number float64
	switch {
	case value.CanFloat() && len(bound) == 4:
		number = float64(math.Float32frombits(binary.LittleEndian.Uint32(bound)))
	case value.CanFloat() && len(bound) == 8:
		number = math.Float64frombits(binary.LittleEndian.Uint64(bound))
	default:
		return 0, false
	}
	if math.IsNaN(number) {
		return 1, true
	}
	bySign := cmp.Compare(math.Copysign(1, number), math.Copysign(1, value.Float()))
	return cmp.Or(bySign, cmp.Compare(number, value.Float())), true
}

func decimalOrder(bound []byte, value reflect.Value) (int, bool) {
	decimal := reflect.TypeFor[iceberg.Decimal]()
	if len(bound) == 0 || !value.CanConvert(decimal) {
		return 0, false
	}
	number := new(big.Int).SetBytes(bound)
	if bound[0] >= 0x80 {
		number.Sub(number, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bound))))
	}
	return number.Cmp(value.Convert(decimal).Interface().(iceberg.Decimal).Val.BigInt()), true
}

func byteOrder(bound []byte, value reflect.Value) (int, bool) {
	if value.Kind() != reflect.String && value.Kind() != reflect.Slice {
		return 0, false
	}
	return bytes.Compare(bound, value.Convert(reflect.TypeFor[[]byte]()).Bytes()), true
}

// uuidOrder compares UUIDs as unsigned bytes, after flipping these bits in the first byte of each half.
// Flipping the sign bits gives Java's order.
func uuidOrder(flip byte) order {
	return func(bound []byte, value reflect.Value) (int, bool) {
		var id uuid.UUID
		var err error
		if value.CanConvert(reflect.TypeFor[uuid.UUID]()) {
			id = value.Convert(reflect.TypeFor[uuid.UUID]()).Interface().(uuid.UUID)
		} else {
			id, err = uuid.Parse(value.String())
		}
		if err != nil || len(bound) != len(id) {
			return 0, false
		}
		limit := uuid.UUID(bound)
		for _, half := range []int{0, 8} {
			limit[half] ^= flip
			id[half] ^= flip
		}
		return bytes.Compare(limit[:], id[:]), true
	}
}
