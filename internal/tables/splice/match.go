package splice

import (
	"cmp"
	"math"
	"reflect"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// defaultCRS is that of a shape whose type names none.
const defaultCRS = "OGC:CRS84"

// noLevel stands for a null where the output allows none.
const noLevel = math.MaxUint8

// sourceColumn says how one of a source's columns becomes one of the output's.
type sourceColumn struct {
	// index is the column's place in the source, or -1 if the source lacks it and it is all null.
	index int
	// levels gives the output's definition level for each of the source's. It is nil if they are the same.
	levels []uint8
	// widen appends a value in the output's type. It is nil if the types are the same.
	widen func(to, value []byte) []byte
	// series, if set, gives the values in place of nulls.
	series *Series
}

// match pairs columns by field id, as Iceberg does, so their names and order do not matter.
func (s *Source) match(output []leaf, nullIfAbsent func(id int) bool) error {
	byID, roots := map[identity]int{}, map[int]bool{}
	for i, l := range s.leaves {
		id := l.identity()
		if _, repeated := byID[id]; repeated || id.id == 0 || fieldID(l.nodes[0]) == 0 {
			return unsuited("a column has no field id of its own")
		}
		byID[id], roots[fieldID(l.nodes[0])] = i, true
	}
	s.columns = make([]sourceColumn, len(output))
	for i := range output {
		to := &output[i]
		root := to.nodes[0]
		index, found := byID[to.identity()]
		if !found {
			if roots[fieldID(root)] || root.RepetitionType.V != format.Optional || !nullIfAbsent(fieldID(root)) {
				return unsuited("it lacks a column that is not simply null")
			}
			s.columns[i].index = -1
			continue
		}
		levels, nested := matchLevels(&s.leaves[index], to)
		widen, typed := matchTypes(&s.leaves[index], to)
		if !nested || !typed {
			return unsuited("a column has another type or nesting")
		}
		s.columns[i] = sourceColumn{index: index, levels: levels, widen: widen}
	}
	// Some column must vouch for the number of rows that the footer claims.
	if !slices.ContainsFunc(s.columns, func(c sourceColumn) bool { return c.index >= 0 }) {
		return unsuited("it has none of the columns")
	}
	return nil
}

// matchLevels allows a field to be required on one side and optional on the other. Spark, for
// one, stores an optional column as required when it knows that the rows hold no null.
func matchLevels(from, to *leaf) (levels []uint8, ok bool) {
	if len(from.nodes) != len(to.nodes) {
		return nil, false
	}
	same, defined := true, uint8(0)
	for i, theirs := range from.nodes {
		stored, wanted := theirs.RepetitionType.V, to.nodes[i].RepetitionType.V
		if fieldID(theirs) != fieldID(to.nodes[i]) || (stored == format.Repeated) != (wanted == format.Repeated) {
			return nil, false
		}
		same = same && stored == wanted
		if stored != format.Required && wanted == format.Required {
			levels = append(levels, noLevel)
		} else if stored != format.Required {
			levels = append(levels, defined)
		}
		if wanted != format.Required {
			defined++
		}
	}
	if same {
		return nil, true
	}
	return append(levels, defined), true
}

// matchTypes allows the widenings that Iceberg does.
func matchTypes(from, to *leaf) (widen func(to, value []byte) []byte, ok bool) {
	if from.compare == nil {
		return nil, false
	}
	sameStorage := from.kind == to.kind && from.width == to.width
	if stored, wanted := from.decimal(), to.decimal(); stored != nil && wanted != nil {
		if !sameStorage {
			widen = func(out, value []byte) []byte { return to.appendDecimal(out, from.decimalOf(value)) }
		}
		return widen, stored.Scale == wanted.Scale && stored.Precision <= wanted.Precision && from.width <= 16
	}
	stored, known := annotation(from.element())
	wanted, _ := annotation(to.element())
	switch {
	case !known || !reflect.DeepEqual(stored, wanted):
		return nil, false
	case from.kind == format.Int32 && to.kind == format.Int64:
		return func(out, value []byte) []byte { return little.AppendUint64(out, uint64(int32(little.Uint32(value)))) }, true
	case from.kind == format.Float && to.kind == format.Double:
		return func(out, value []byte) []byte { return little.AppendUint64(out, math.Float64bits(float(value))) }, true
	}
	return nil, sameStorage
}

// annotation is what an element's logical type says about the meaning of its values. It reports
// false for an old writer's element, which has only a converted type.
func annotation(element *format.SchemaElement) (format.LogicalTypeValue, bool) {
	switch logical := element.LogicalType.Value.(type) {
	case nil:
		return nil, !element.ConvertedType.Valid
	case *format.IntType:
		if logical.IsSigned {
			return nil, true
		}
	case *format.GeometryType:
		return &format.GeometryType{CRS: cmp.Or(logical.CRS, defaultCRS)}, true
	case *format.GeographyType:
		return &format.GeographyType{CRS: cmp.Or(logical.CRS, defaultCRS), Algorithm: logical.Algorithm}, true
	case *format.TimeType:
		// Readers take a time's count as it is, with a zone or without.
		return &format.TimeType{Unit: logical.Unit}, true
	case *format.TimestampType:
		return &format.TimestampType{Unit: logical.Unit}, true
	}
	return element.LogicalType.Value, true
}
