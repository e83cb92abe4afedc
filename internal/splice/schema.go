package splice

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"reflect"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// leaf describes one column. In memory its values are as PLAIN encoding has
// them, but for booleans, which take a byte each.
type leaf struct {
	path []string
	kind format.Type
	// width is 0 for byte arrays, which carry their length in four bytes before them.
	width                        int
	maxRepetition, maxDefinition uint8
	// compare orders values, without their lengths, as the column's statistics do.
	compare func(a, b []byte) int
}

// leavesOf lists a schema's columns. It reports false for one that this package does not handle.
func leavesOf(schema []format.SchemaElement) ([]leaf, bool) {
	var leaves []leaf
	var walk func(parent leaf, children int32) bool
	walk = func(parent leaf, children int32) bool {
		for range children {
			if len(schema) == 0 || len(parent.path) >= math.MaxUint8 {
				return false
			}
			element, l := schema[0], parent
			schema, l.path = schema[1:], append(slices.Clip(parent.path), element.Name)
			if element.RepetitionType.V != format.Required {
				l.maxDefinition++
			}
			if element.RepetitionType.V == format.Repeated {
				l.maxRepetition++
			}
			if !element.Type.Valid {
				if !walk(l, element.NumChildren.V) {
					return false
				}
				continue
			}
			if l.kind = element.Type.V; !l.describe(element) {
				return false
			}
			leaves = append(leaves, l)
		}
		return true
	}
	root := schema[0]
	schema = schema[1:]
	ok := walk(leaf{}, root.NumChildren.V)
	return leaves, ok && len(leaves) > 0
}

func (l *leaf) describe(element format.SchemaElement) bool {
	little := binary.LittleEndian
	_, decimal := element.LogicalType.Value.(*format.DecimalType)
	switch l.compare = bytes.Compare; l.kind {
	case format.Boolean:
		l.width = 1
	case format.Int32:
		l.width, l.compare = 4, func(a, b []byte) int { return cmp.Compare(int32(little.Uint32(a)), int32(little.Uint32(b))) }
	case format.Int64:
		l.width, l.compare = 8, func(a, b []byte) int { return cmp.Compare(int64(little.Uint64(a)), int64(little.Uint64(b))) }
	case format.Float:
		l.width, l.compare = 4, func(a, b []byte) int {
			return cmp.Compare(floatOrder(uint64(little.Uint32(a))<<32), floatOrder(uint64(little.Uint32(b))<<32))
		}
	case format.Double:
		l.width, l.compare = 8, func(a, b []byte) int { return cmp.Compare(floatOrder(little.Uint64(a)), floatOrder(little.Uint64(b))) }
	case format.FixedLenByteArray:
		if l.width = int(element.TypeLength.V); decimal {
			l.compare = func(a, b []byte) int { return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b)) }
		}
		return l.width > 0
	default:
		return l.kind == format.ByteArray && !decimal
	}
	return true
}

// floatOrder maps a float's bits, aligned to the top, to an integer of the same order.
func floatOrder(bits uint64) int64 { return int64(bits ^ uint64(int64(bits)>>63)>>1) }

func (l *leaf) isFloat() bool { return l.kind == format.Float || l.kind == format.Double }

func (l *leaf) float(value []byte) float64 {
	if l.kind == format.Float {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(value))
}

// size is the length of the first of values, with its own length if it has one.
func (l *leaf) size(values []byte) int {
	if l.width > 0 {
		return l.width
	}
	return 4 + int(binary.LittleEndian.Uint32(values))
}

// extent returns the length of the first count values, or -1 if they are not all there.
func (l *leaf) extent(values []byte, count int) int {
	end := l.width * count
	for ; l.width == 0 && count > 0; count-- {
		if end+4 > len(values) {
			return -1
		}
		end += l.size(values[end:])
	}
	if end > len(values) {
		return -1
	}
	return end
}

// sameField reports whether two schema elements store the same Iceberg field in
// the same way. Names do not matter: Iceberg goes by field id.
func sameField(a, b format.SchemaElement) bool {
	return a.FieldID == b.FieldID && a.Type == b.Type && a.RepetitionType.V == b.RepetitionType.V && a.NumChildren.V == b.NumChildren.V &&
		(a.Type.V != format.FixedLenByteArray || a.TypeLength == b.TypeLength) &&
		reflect.DeepEqual(annotation(a), annotation(b)) &&
		// Old writers annotate by the converted type alone.
		(annotation(a) != nil || isPlain(a) && isPlain(b))
}

// annotation is an element's logical type, or nil for one that only repeats the physical type.
func annotation(element format.SchemaElement) format.LogicalTypeValue {
	if integer, ok := element.LogicalType.Value.(*format.IntType); ok && integer.IsSigned && integer.BitWidth >= 32 {
		return nil
	}
	return element.LogicalType.Value
}

func isPlain(element format.SchemaElement) bool {
	return element.LogicalType.Value != nil || !element.ConvertedType.Valid
}
