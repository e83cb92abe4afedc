package native

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// typeProperty holds a declared table's graph.Type, which says more than its
// Iceberg schema can: vector lengths, endpoints and whether it is indexed.
const typeProperty = "graphkeep.type"

// OpeningsProperty holds digests of how an edge table's latest loads without ids began.
const OpeningsProperty = "graphkeep.loads-without-ids"

var typeFormat = storage.Format[graph.Type]{Name: "type declaration", Version: 1}

var icebergScalars = map[graph.Scalar]iceberg.Type{
	graph.String:    iceberg.PrimitiveTypes.String,
	graph.Bool:      iceberg.PrimitiveTypes.Bool,
	graph.Int:       iceberg.PrimitiveTypes.Int32,
	graph.Long:      iceberg.PrimitiveTypes.Int64,
	graph.Float:     iceberg.PrimitiveTypes.Float32,
	graph.Double:    iceberg.PrimitiveTypes.Float64,
	graph.Date:      iceberg.PrimitiveTypes.Date,
	graph.Timestamp: iceberg.PrimitiveTypes.TimestampTz,
	graph.Blob:      iceberg.PrimitiveTypes.Binary,
}

// icebergFields numbers columns from lastID+1.
func icebergFields(columns []graph.Property, lastID int) []iceberg.NestedField {
	fields := make([]iceberg.NestedField, len(columns))
	elementID := lastID + len(columns)
	for i, column := range columns {
		fields[i] = iceberg.NestedField{
			ID: lastID + 1 + i, Name: column.Name, Type: icebergScalars[column.Type.Scalar], Required: !column.Type.Nullable,
		}
		if column.Type.List {
			elementID++
			fields[i].Type = &iceberg.ListType{ElementID: elementID, Element: fields[i].Type, ElementRequired: true}
		}
	}
	return fields
}

// Create stages an empty table of a declared type.
func Create(ctx context.Context, g *graph.Graph, stage *tables.Stage, declared graph.Type) (*Table, error) {
	declaration, err := typeFormat.Encode(&declared)
	if err != nil {
		return nil, err
	}
	id := uuid.New()
	metadata, err := table.NewMetadataWithUUID(
		iceberg.NewSchema(0, icebergFields(declared.Columns(), 0)...), iceberg.UnpartitionedSpec, table.UnsortedSortOrder,
		g.Store.Location(Directory(id.String())),
		iceberg.Properties{
			table.PropertyFormatVersion: "2",
			typeProperty:                string(declaration),
			// Ids often share a long prefix, and their bounds spare lookups most fragments.
			table.MetricsModeColumnConfPrefix + "." + graph.IDColumn: "truncate(64)",
		}, id)
	if err != nil {
		return nil, fmt.Errorf("create table %s: %w", declared.Key, err)
	}
	return store(ctx, g, stage, tables.New(stateOf(g, declared.Key, metadata, &declared)), &declared)
}

// Redeclare stages the table under a wider type: one that keeps its columns in
// order, may let some of them be null or hold larger numbers, and may add nullable ones at the end.
func (t *Table) Redeclare(ctx context.Context, stage *tables.Stage, wider graph.Type) (*Table, error) {
	declaration, err := typeFormat.Encode(&wider)
	if err != nil {
		return nil, err
	}
	columns, fields := wider.Columns(), t.Schema().Fields()
	for i := range fields {
		fields[i].Required = !columns[i].Type.Nullable
		scalar := icebergScalars[columns[i].Type.Scalar]
		if list, ok := fields[i].Type.(*iceberg.ListType); ok {
			fields[i].Type = &iceberg.ListType{ElementID: list.ElementID, Element: scalar, ElementRequired: true}
		} else {
			fields[i].Type = scalar
		}
	}
	fields = append(fields, icebergFields(columns[len(fields):], t.Metadata.LastColumnID())...)

	builder, err := t.Builder()
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		builder.AddSchema(iceberg.NewSchema(t.Schema().ID+1, fields...)),
		builder.SetCurrentSchemaID(lastAdded),
		builder.SetProperties(iceberg.Properties{typeProperty: string(declaration)}))
	if !wider.Indexed {
		err = errors.Join(err, builder.RemoveProperties(index.Keys.Properties(t.Table)))
	}
	if err != nil {
		return nil, fmt.Errorf("change the schema of %s: %w", t.Key, err)
	}
	metadata, err := builder.Build()
	if err != nil {
		return nil, fmt.Errorf("change the schema of %s: %w", t.Key, err)
	}
	state := stateOf(t.graph, t.Key, metadata, &wider)
	state.Counted = t.Counted
	return store(ctx, t.graph, stage, tables.New(state), &wider)
}

// lastAdded is Iceberg's name for the schema that the same change added.
const lastAdded = -1
