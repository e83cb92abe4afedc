package where

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/tables"
)

// Filter reports whether a data file may hold a matching row, by its partition and its manifest entry.
type Filter func(*tables.File) bool

// Bind refuses a column that the table lacks, and a value that is not of its column's type.
func (c *Condition) Bind(t *tables.Table) (Filter, error) {
	if c.operator != and && c.operator != or {
		test, err := c.bindTest(t)
		return test.mayHold, err
	}
	parts := make([]Filter, len(c.parts))
	for i, part := range c.parts {
		var err error
		if parts[i], err = part.Bind(t); err != nil {
			return nil, err
		}
	}
	// One part decides an OR by being true, and an AND by being false.
	deciding := c.operator == or
	return func(f *tables.File) bool {
		return slices.ContainsFunc(parts, func(part Filter) bool { return part(f) == deciding }) == deciding
	}, nil
}

// test is a comparison, or a test for null, of one column of a table.
type test struct {
	table    *tables.Table
	column   int
	operator operator
	value    iceberg.Literal
}

func (c *Condition) bindTest(t *tables.Table) (test, error) {
	field, found := t.Schema().FindFieldByName(c.column.text)
	if !found {
		field, found = t.Schema().FindFieldByNameCaseInsensitive(c.column.text)
	}
	if !found {
		return test{}, c.column.refuse("the table has no column %.80q", c.column.text)
	}
	if _, primitive := field.Type.(iceberg.PrimitiveType); !primitive {
		return test{}, c.column.refuse("column %.80q is a struct, a list or a map", c.column.text)
	}
	bound := test{table: t, column: field.ID, operator: c.operator}
	if c.operator == isNull || c.operator == isNotNull {
		return bound, nil
	}
	var valid bool
	if bound.value, valid = literalOf(c.value, field.Type); !valid {
		return test{}, c.value.refuse("%.40q is no %s, which column %.80q holds", c.value.text, field.Type, c.column.text)
	}
	return bound, nil
}

// timestampLayouts take a timestamp without a zone to be in UTC.
var timestampLayouts = []string{time.RFC3339Nano, "2006-01-02T15:04:05.999999", "2006-01-02T15:04", time.DateOnly}

func literalOf(value token, kind iceberg.Type) (_ iceberg.Literal, valid bool) {
	switch kind.(type) {
	case iceberg.TimestampType, iceberg.TimestampTzType:
		for _, layout := range timestampLayouts {
			if moment, err := time.Parse(layout, strings.Replace(value.text, " ", "T", 1)); err == nil {
				return iceberg.TimestampLiteral(moment.UnixMicro()), true
			}
		}
		return nil, false
	}
	literal, err := iceberg.StringLiteral(value.text).To(kind)
	_, above := literal.(iceberg.AboveMaxLiteral)
	_, below := literal.(iceberg.BelowMinLiteral)
	return literal, err == nil && !above && !below
}

func (t test) mayHold(f *tables.File) bool {
	nulls, counted := f.Data.NullValueCounts()[t.column]
	allNull := counted && nulls == f.Rows
	switch {
	case !t.partitionMayHold(f):
		return false
	case t.operator == isNull:
		return !counted || nulls > 0
	case t.operator == isNotNull, allNull:
		return !allNull
	}
	r := t.table.RangeOf(f, t.column)
	return !r.Known() || t.operator.mayHold(r, tables.KeyOf(t.value.Any()))
}

func (o operator) mayHold(r tables.Range, key []byte) bool {
	lower, upper := bytes.Compare(r.Lower, key), bytes.Compare(r.Upper, key)
	switch o {
	case less:
		return lower < 0
	case atMost:
		return lower <= 0
	case greater:
		return upper > 0
	case atLeast:
		return upper >= 0
	case unequal:
		return lower != 0 || upper != 0
	}
	return lower <= 0 && upper >= 0
}

func (t test) partitionMayHold(f *tables.File) bool {
	spec := t.table.Metadata.PartitionSpecByID(f.Partition.Spec)
	if spec == nil {
		return true
	}
	for _, field := range spec.FieldsBySourceID(t.column) {
		if !t.fieldMayHold(field.Transform, f.Data.Partition()[field.FieldID]) {
			return false
		}
	}
	return true
}

// fieldMayHold judges by a file's value of one partition field.
func (t test) fieldMayHold(transform iceberg.Transform, held any) bool {
	_, identity := transform.(iceberg.IdentityTransform)
	switch transform.(type) {
	case iceberg.VoidTransform, iceberg.UnknownTransform:
		return true
	}
	if held == nil || t.value == nil {
		return (held == nil) == (t.operator == isNull)
	}
	wanted := transform.Apply(iceberg.Optional[iceberg.Literal]{Val: t.value, Valid: true})
	// Other transforms give many values one result, so a strict comparison holds also at the edge.
	by, projects := map[operator]operator{less: atMost, atMost: atMost, greater: atLeast, atLeast: atLeast}[t.operator]
	switch {
	case !wanted.Valid:
		return true
	case identity, t.operator == equal:
		by = t.operator
	case !projects || !transform.PreservesOrder():
		return true
	}
	key := tables.KeyOf(held)
	return by.mayHold(tables.Range{Lower: key, Upper: key}, tables.KeyOf(wanted.Val.Any()))
}
