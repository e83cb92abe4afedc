package tables

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

// Order is how rows are laid out over files: by the table's sort order, or clustered by some columns.
// The zero Order asks for nothing.
type Order struct {
	// ClusterBy holds field ids, and is empty for a sort order.
	ClusterBy []int
	columns   []sortColumn
}

type sortColumn struct {
	table.SortField
	path fieldPath
}

// ColumnIDs finds columns to cluster by. A name with dots leads into structs.
func (t *Table) ColumnIDs(names []string) (ids []int, _ error) {
	for _, name := range names {
		field, found := t.schema.FindFieldByName(name)
		if !found {
			return nil, fault.Invalid("the table has no column %.80q to cluster by", name)
		}
		if pathTo(t.schema.Fields(), field.ID) == nil {
			return nil, fault.Invalid("column %.80q is nested, or in a list or a map, and cannot be clustered by", name)
		}
		ids = append(ids, field.ID)
	}
	return ids, nil
}

// Order returns the order that clusters by some columns or, with none, the table's sort order. One that cannot be
// computed is the zero Order: an order is advice to writers, and a file that claims none is always right.
func (t *Table) Order(clusterBy []int) Order {
	var fields []table.SortField
	for _, id := range clusterBy {
		fields = append(fields, table.SortField{
			SourceIDs: []int{id}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst,
		})
	}
	if len(fields) == 0 {
		for _, field := range t.Metadata.SortOrder().Fields() {
			fields = append(fields, field)
		}
	}
	order := Order{ClusterBy: clusterBy}
	for _, field := range fields {
		column, computable := t.columnOf(field)
		if !computable {
			return Order{}
		}
		order.columns = append(order.columns, column)
	}
	return order
}

func (t *Table) columnOf(field table.SortField) (_ sortColumn, computable bool) {
	path := pathTo(t.schema.Fields(), field.SourceID())
	source, _ := t.schema.FindTypeByID(field.SourceID())
	_, unknown := field.Transform.(iceberg.UnknownTransform)
	return sortColumn{field, path}, !unknown && path != nil && field.Transform.CanTransform(source)
}

// None reports whether the order asks for nothing.
func (o Order) None() bool { return len(o.columns) == 0 }

// Keys returns the ids of the columns on which the order lets a filter skip files by their bounds.
func (o Order) Keys() []int {
	switch {
	case len(o.ClusterBy) > 0:
		return o.ClusterBy
	case !o.None() && o.columns[0].Transform.PreservesOrder():
		return []int{o.columns[0].SourceID()}
	}
	return nil
}

// Signature is equal for equal orders, and empty for none.
func (o Order) Signature() string {
	if o.None() {
		return ""
	}
	text := fmt.Append(nil, len(o.ClusterBy) > 1)
	for _, c := range o.columns {
		text = fmt.Appendln(text, c.SourceID(), c.Transform, c.Direction, c.NullOrder)
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:4])
}

func (c sortColumn) value(batch arrow.RecordBatch, row int) iceberg.Optional[iceberg.Literal] {
	source := c.path.at(batch, row)
	return c.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: source, Valid: source != nil})
}

func (c sortColumn) appendKey(key []byte, batch arrow.RecordBatch, row int) []byte {
	start := len(key) + 1
	if _, identity := c.Transform.(iceberg.IdentityTransform); identity {
		if holder := c.path.holder(batch, row); holder != nil {
			key = appendKeyAt(append(key, 1), holder, row)
		}
	} else if value := c.value(batch, row); value.Valid {
		key = appendKey(append(key, 1), value.Val.Any())
	}
	switch null := len(key) < start; {
	case null && c.NullOrder == table.NullsFirst:
		return append(key, 0)
	case null:
		return append(key, 2)
	}
	for i := start; c.Direction == table.SortDESC && i < len(key); i++ {
		key[i] = ^key[i]
	}
	return key
}

// Run identifies the files that one sort wrote, which do not overlap. Iceberg has no tags for files, so it is in their names.
type Run struct {
	Signature string `json:"signature"`
	ID        string `json:"id"`
}

var runInName = regexp.MustCompile(`\.([0-9a-f]{8})-([0-9A-Z]{10})\.data\.(?:parquet|avro)$`)

func newRun(order Order) Run {
	if order.None() {
		return Run{}
	}
	id := storage.NewID()
	return Run{order.Signature(), id[len(id)-10:]}
}

// Run is the zero Run for a file that no sort wrote.
func (f *File) Run() Run {
	parts := runInName.FindStringSubmatch(path.Base(f.Path))
	if parts == nil {
		return Run{}
	}
	return Run{parts[1], parts[2]}
}

// tag is the run's part of its files' names.
func (r Run) tag() string {
	if r == (Run{}) {
		return ""
	}
	return "." + r.Signature + "-" + r.ID
}

// Range holds the least and the greatest value of a column in a file, as keys that compare as the values do.
type Range struct{ Lower, Upper []byte }

// Known is false if the file's manifest entry has no usable bounds.
func (r Range) Known() bool { return r.Lower != nil && r.Upper != nil }

// Has reports whether a value's key may be in the range.
func (r Range) Has(key []byte) bool {
	return !r.Known() || bytes.Compare(r.Lower, key) <= 0 && bytes.Compare(key, r.Upper) <= 0
}

// RangeOf returns what a file's manifest entry says of a column.
func (t *Table) RangeOf(f *File, id int) Range {
	kind, _ := t.schema.FindTypeByID(id)
	// Engines do not agree on the order of UUIDs.
	if _, uuid := kind.(iceberg.UUIDType); uuid || kind == nil {
		return Range{}
	}
	keyOf := func(bound []byte) []byte {
		if bound == nil {
			return nil
		}
		value, err := boundValue(kind, bound)
		if err != nil || manifestfile.IsNaN(value) {
			return nil
		}
		return appendKey(nil, value)
	}
	return Range{keyOf(f.Data.LowerBoundValues()[id]), keyOf(f.Data.UpperBoundValues()[id])}
}

// KeyOf returns a value as a Range holds it.
func KeyOf(value any) []byte { return appendKey(nil, value) }
