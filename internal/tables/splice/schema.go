package splice

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// leaf describes one column of a Parquet schema.
type leaf struct {
	// nodes lead from a top-level field down to the column itself.
	nodes []*format.SchemaElement
	kind  format.Type
	// width is the size of a value in memory, and 0 for byte arrays.
	width                        int
	maxRepetition, maxDefinition uint8
	// compare orders values as the column's statistics do. It is nil for a type that Iceberg never writes.
	compare func(a, b []byte) int
}

// leavesOf lists a schema's columns. It reports false if the elements are not a tree.
func leavesOf(schema []format.SchemaElement) ([]leaf, bool) {
	var leaves []leaf
	next := 1
	var walk func(parent leaf, children int32) bool
	walk = func(parent leaf, children int32) bool {
		for range children {
			if next == len(schema) || len(parent.nodes) >= math.MaxUint8-1 {
				return false
			}
			element, l := &schema[next], parent
			next++
			l.nodes = append(slices.Clip(parent.nodes), element)
			if element.RepetitionType.V != format.Required {
				l.maxDefinition++
			}
			if element.RepetitionType.V == format.Repeated {
				l.maxRepetition++
			}
			if element.Type.Valid {
				l.describe()
				leaves = append(leaves, l)
			} else if !walk(l, element.NumChildren.V) {
				return false
			}
		}
		return true
	}
	ok := walk(leaf{}, schema[0].NumChildren.V)
	return leaves, ok && len(leaves) > 0
}

var little = binary.LittleEndian

func (l *leaf) describe() {
	l.kind = l.element().Type.V
	switch l.kind {
	case format.Boolean:
		l.width, l.compare = 1, bytes.Compare
	case format.Int32:
		l.width = 4
		l.compare = func(a, b []byte) int { return cmp.Compare(int32(little.Uint32(a)), int32(little.Uint32(b))) }
	case format.Int64:
		l.width = 8
		l.compare = func(a, b []byte) int { return cmp.Compare(int64(little.Uint64(a)), int64(little.Uint64(b))) }
	case format.Float, format.Double:
		l.width = 8
		if l.kind == format.Float {
			l.width = 4
		}
		l.compare = func(a, b []byte) int { return cmp.Compare(floatOrder(a), floatOrder(b)) }
	case format.FixedLenByteArray:
		l.width = int(l.element().TypeLength.V)
		if l.width > 0 && l.decimal() != nil {
			l.compare = func(a, b []byte) int { return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b)) }
		} else if l.width > 0 {
			l.compare = bytes.Compare
		}
	case format.ByteArray:
		if l.decimal() == nil {
			l.compare = bytes.Compare
		}
	}
}

func (l *leaf) element() *format.SchemaElement { return l.nodes[len(l.nodes)-1] }

// fieldID is an element's Iceberg field id, or 0 if it has none.
func fieldID(element *format.SchemaElement) int { return max(int(element.FieldID), 0) }

func (l *leaf) path() []string {
	names := make([]string, len(l.nodes))
	for i, node := range l.nodes {
		names[i] = node.Name
	}
	return names
}

// decimal is nil for a column of another type.
func (l *leaf) decimal() *format.DecimalType {
	decimal, _ := l.element().LogicalType.Value.(*format.DecimalType)
	return decimal
}

func (l *leaf) isUUID() bool {
	_, is := l.element().LogicalType.Value.(*format.UUIDType)
	return is
}

// identity tells a column from the others of its file. The two parts of a variant have only the variant's id.
type identity struct {
	id   int
	part string
}

// identity has the id 0 for a column that has none, such as a shredded part of a variant.
func (l *leaf) identity() identity {
	name := l.element().Name
	if id := fieldID(l.element()); id != 0 || len(l.nodes) < 2 || name != "metadata" && name != "value" {
		return identity{id: id}
	}
	return identity{fieldID(l.nodes[len(l.nodes)-2]), name}
}

// isOrdered is false of shapes and of the parts of variants, whose bytes say nothing of their order.
func (l *leaf) isOrdered() bool {
	switch l.element().LogicalType.Value.(type) {
	case *format.GeometryType, *format.GeographyType:
		return false
	}
	return l.identity().part == ""
}

func (l *leaf) isFloat() bool { return l.kind == format.Float || l.kind == format.Double }

// float reads a value of 4 or 8 bytes.
func float(value []byte) float64 {
	if len(value) == 4 {
		return float64(math.Float32frombits(little.Uint32(value)))
	}
	return math.Float64frombits(little.Uint64(value))
}

// floatOrder maps a float to an integer of the same order, in which -0 comes before +0.
func floatOrder(value []byte) int64 {
	bits := int64(math.Float64bits(float(value)))
	return bits ^ int64(uint64(bits>>63)>>1)
}
