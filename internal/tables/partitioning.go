package tables

import (
	"fmt"
	"strings"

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

// PartitionName spells a file's partition for people, as in day=2024-01-01/country=FR.
func (t *Table) PartitionName(f *File) string {
	spec := t.Metadata.PartitionSpecByID(f.Partition.Spec)
	if spec == nil {
		return ""
	}
	var parts []string
	for i, field := range t.partitioning(spec, t.schema) {
		value := spec.Field(i).Transform.ToHumanStrType(field.Type, f.Data.Partition()[field.ID])
		parts = append(parts, field.Name+"="+strings.ToValidUTF8(value, "\uFFFD"))
	}
	return strings.Join(parts, "/")
}
