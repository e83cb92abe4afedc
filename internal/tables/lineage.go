package tables

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// A row that a file stores with no id has its file's first id plus its position, and one with no sequence number has
// its file's. A rewrite changes both of those, so it stores them for each row.

// rewrittenSchema is the columns of a rewrite's files: the table's, and then any of its rows' lineage.
func (t *Table) rewrittenSchema() *iceberg.Schema {
	if !t.Version().HasLineage() {
		return t.schema
	}
	lineage := []iceberg.NestedField{iceberg.RowID(), iceberg.LastUpdatedSequenceNumber()}
	return iceberg.NewSchema(t.schema.ID, append(t.schema.Fields(), lineage...)...)
}

// inherited gives the values that a data file's rows have in place of nulls, by field id.
func (f *File) inherited() map[int]splice.Series {
	series := map[int]splice.Series{iceberg.LastUpdatedSequenceNumberFieldID: {First: f.Sequence}}
	if first := f.Data.FirstRowID(); first != nil {
		series[iceberg.RowIDFieldID] = splice.Series{First: *first, Step: 1}
	}
	return series
}

// inherit fills the nulls of a column whose first row has a position in its file.
func inherit(column arrow.Array, series splice.Series, position int64) arrow.Array {
	if column.NullN() == 0 {
		return column
	}
	stored, filled := column.(*array.Int64), array.NewInt64Builder(memory.DefaultAllocator)
	filled.Reserve(stored.Len())
	for row := range stored.Len() {
		if stored.IsNull(row) {
			filled.UnsafeAppend(series.At(position + int64(row)))
		} else {
			filled.UnsafeAppend(stored.Value(row))
		}
	}
	return filled.NewArray()
}
