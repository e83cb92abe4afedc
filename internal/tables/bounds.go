package tables

import (
	"maps"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// Readers skip a file, and writers drop one whole, by the bounds in its manifest
// entry. So a column gets bounds only if they cover every value that it holds.

// noteNaNs marks the float columns that hold a NaN. Bounds leave it out, and
// without a count of NaNs, other engines take the file to have none.
func (o *output) noteNaNs(fields []arrow.Field, columns []arrow.Array) {
	for i, column := range columns {
		var nan bool
		switch column := column.(type) {
		case *array.Float32:
			nan = slices.ContainsFunc(column.Float32Values(), func(x float32) bool { return math.IsNaN(float64(x)) })
		case *array.Float64:
			nan = slices.ContainsFunc(column.Float64Values(), math.IsNaN)
		case *array.Struct:
			for child, field := range column.DataType().(*arrow.StructType).Fields() {
				o.noteNaNs([]arrow.Field{field}, []arrow.Array{column.Field(child)})
			}
		}
		if id, _ := storedID(fields[i]); nan {
			o.unbound(id)
		}
	}
}

func (o *output) unbound(id int) {
	if o.unbounded == nil {
		o.unbounded = map[int]bool{}
	}
	o.unbounded[id] = true
}

// dropFalseBounds turns bounds off for those columns, and for any with a row group
// that has values but lacks a bound, as one with a very long value does.
func (o *output) dropFalseBounds(footer *metadata.FileMetaData) {
	for _, group := range footer.RowGroups {
		for i, chunk := range group.Columns {
			stats := chunk.MetaData.Statistics
			if stats == nil || stats.GetNullCount() < chunk.MetaData.NumValues && (!stats.IsSetMinValue() || !stats.IsSetMaxValue()) {
				o.unbound(int(footer.Schema.Column(i).SchemaNode().FieldID()))
			}
		}
	}
	properties := iceberg.Properties{}
	maps.Copy(properties, o.describe.Properties)
	for id := range o.unbounded {
		if name, found := o.describe.Schema.FindColumnName(id); found {
			properties[table.MetricsModeColumnConfPrefix+"."+name] = "counts"
		}
	}
	o.describe.Properties = properties
}
