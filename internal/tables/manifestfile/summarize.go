package manifestfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// summarize returns what a list says of a manifest's partitions, each of them from valuesOf.
// Engines skip a manifest by its summary, and take a missing bound to mean that there is no value to bound.
func (p Partitioning) summarize(partitions [][]any) []iceberg.FieldSummary {
	summaries := make([]iceberg.FieldSummary, len(p))
	for i := range p {
		summary := iceberg.FieldSummary{ContainsNaN: new(false)}
		var ordered []any
		for _, values := range partitions {
			switch value := values[i]; {
			case value == nil:
				summary.ContainsNull = true
			case IsNaN(value):
				summary.ContainsNaN = new(true)
			default:
				ordered = append(ordered, value)
			}
		}
		if len(ordered) > 0 {
			summary.LowerBound = new(bound(slices.MinFunc(ordered, compareValues), -1))
			summary.UpperBound = new(bound(slices.MaxFunc(ordered, compareValues), +1))
		}
		summaries[i] = summary
	}
	return summaries
}

// IsNaN reports whether value is a float of either width that is not a number.
func IsNaN(value any) bool {
	switch v := value.(type) {
	case float32:
		return math.IsNaN(float64(v))
	case float64:
		return math.IsNaN(v)
	}
	return false
}

func compareValues(a, b any) int {
	switch a := a.(type) {
	case int32:
		return cmp.Compare(a, b.(int32))
	case int64:
		return cmp.Compare(a, b.(int64))
	case float32:
		return cmp.Compare(a, b.(float32))
	case float64:
		return cmp.Compare(a, b.(float64))
	case *big.Int:
		return a.Cmp(b.(*big.Int))
	}
	return bytes.Compare(bound(a, 0), bound(b, 0))
}

// bound is Iceberg's binary form of a value, and never nil. Java puts -0.0 before +0.0 and
// others take them as equal, so a zero is given the sign of the side that it bounds.
func bound(value any, side float64) []byte {
	signed := func(number float64) float64 {
		if number == 0 {
			return math.Copysign(0, side)
		}
		return number
	}
	switch v := value.(type) {
	case bool:
		if v {
			return []byte{1}
		}
		return []byte{0}
	case int32:
		return binary.LittleEndian.AppendUint32(nil, uint32(v))
	case int64:
		return binary.LittleEndian.AppendUint64(nil, uint64(v))
	case float32:
		return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(signed(float64(v)))))
	case float64:
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(signed(v)))
	case *big.Int:
		return twosComplement(v, shortestLength(v))
	case uuid.UUID:
		return v[:]
	case string:
		return append([]byte{}, v...)
	}
	return value.([]byte)
}
