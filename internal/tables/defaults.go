package tables

import (
	"encoding/hex"
	"errors"
	"math"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// exactIntegers is where a JSON number that was read as a double may no longer be the one that was written.
const exactIntegers = 1 << 53

// checkDefaults refuses a table with a default that would be another number once its metadata was written again.
func (t *Table) checkDefaults() error {
	if !t.Version().HasDefaults() {
		return nil
	}
	for _, schema := range t.Metadata.Schemas() {
		for _, id := range primitiveIDs(schema.Fields(), true) {
			field, _ := schema.FindFieldByID(id)
			if inexact(field.Type, field.InitialDefault) || inexact(field.Type, field.WriteDefault) {
				return fault.Invalid("the column %.64q has a default of 2^53 or more, which cannot be kept exactly",
					field.Name)
			}
		}
	}
	return nil
}

func inexact(kind iceberg.Type, value any) bool {
	number, isNumber := value.(float64)
	return isNumber && !isFloat(kind) && math.Abs(number) >= exactIntegers
}

// defaults makes a column of a field's initial default, which is in Iceberg's JSON form of a single value.
func defaults(field iceberg.NestedField, form arrow.DataType, rows int) (arrow.Array, error) {
	one := array.NewBuilder(memory.DefaultAllocator, form)
	if err := appendJSON(one, field.Type, field.InitialDefault); err != nil {
		return nil, fault.Because(fault.Invalid("the default value of the column %.64q cannot be read", field.Name), err)
	}
	value, column := literalAt(one.NewArray(), 0).Any(), array.NewBuilder(memory.DefaultAllocator, form)
	for range rows {
		appendValue(column, value)
	}
	return column.NewArray(), nil
}

func appendJSON(column array.Builder, kind iceberg.Type, value any) error {
	var text string
	switch v := value.(type) {
	case string:
		text = v
	case bool:
		text = strconv.FormatBool(v)
	case float64:
		if inexact(kind, v) {
			return errors.New("the number is too large to have been read exactly")
		}
		text = strconv.FormatFloat(v, 'f', -1, 64)
	}
	switch kind.(type) {
	case iceberg.StringType:
		appendValue(column, text)
		return nil
	case iceberg.BinaryType, iceberg.FixedType:
		content, err := hex.DecodeString(text)
		if fixed, isFixed := kind.(iceberg.FixedType); err != nil || isFixed && len(content) != fixed.Len() {
			return errors.Join(errors.New("it is not bytes of that type"), err)
		}
		appendValue(column, content)
		return nil
	}
	if _, primitive := kind.(iceberg.PrimitiveType); !primitive || isShape(kind) || text == array.NullValueStr {
		return errors.New("no default of that type is known")
	}
	return column.AppendValueFromString(text)
}
