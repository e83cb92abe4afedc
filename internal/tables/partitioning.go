package tables

import (
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

func (t *Table) spec(id int) (*iceberg.PartitionSpec, error) {
	spec := t.Metadata.PartitionSpecByID(id)
	if spec == nil {
		return nil, damaged(fmt.Errorf("table %s has no partition spec %d", t.Key, id))
	}
	return spec, nil
}

// partitioning types a spec's fields by schema. A source column that schema lacks has the last type that it had.
func (t *Table) partitioning(spec *iceberg.PartitionSpec, schema *iceberg.Schema) manifestfile.Partitioning {
	var fields manifestfile.Partitioning
	for _, field := range spec.Fields() {
		source, found := schema.FindTypeByID(field.SourceID())
		if !found {
			source, found = t.schemaWith(field.SourceID()).FindTypeByID(field.SourceID())
		}
		if !found {
			source = iceberg.UnknownType{}
		}
		kind := field.Transform.ResultType(source)
		if _, unknown := field.Transform.(iceberg.UnknownTransform); unknown {
			kind = iceberg.UnknownType{}
		}
		fields = append(fields, iceberg.NestedField{ID: field.FieldID, Name: field.Name, Type: kind})
	}
	return fields
}

// checkPartitionFields refuses a file that has no value, not even null, for a field that engines filter on.
func (t *Table) checkPartitionFields(spec *iceberg.PartitionSpec, values map[int]any) error {
	for _, field := range spec.Fields() {
		_, present := values[field.FieldID]
		_, void := field.Transform.(iceberg.VoidTransform)
		_, current := t.schema.FindTypeByID(field.SourceID())
		if !present && !void && current {
			return damaged(fmt.Errorf("a manifest of %s lacks partition field %d", t.Key, field.FieldID))
		}
	}
	return nil
}
