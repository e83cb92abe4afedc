package tables

import (
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
)

// Packed is a staged file's manifest entry in a form that can be stored.
type Packed struct {
	Spec   int    `json:"spec"`
	Schema int    `json:"schema"`
	Entry  []byte `json:"entry"`
}

// Pack prepares a staged file for another process to Unpack.
func (t *Table) Pack(file iceberg.DataFile) (Packed, error) {
	spec := t.Metadata.PartitionSpecByID(int(file.SpecID()))
	schema := t.schemaOf(spec)
	entry, err := codec.EncodeDataFile(file, *spec, schema, 2)
	if err != nil {
		return Packed{}, fmt.Errorf("encode a staged file: %w", err)
	}
	return Packed{spec.ID(), schema.ID, entry}, nil
}

// Unpack reverses Pack, on the same or a later state of the table.
func (t *Table) Unpack(packed Packed) (iceberg.DataFile, error) {
	spec := t.Metadata.PartitionSpecByID(packed.Spec)
	for _, schema := range t.Metadata.Schemas() {
		if spec != nil && schema.ID == packed.Schema {
			file, err := codec.DecodeDataFile(packed.Entry, *spec, schema, 2)
			return file, damaged(err)
		}
	}
	return nil, fmt.Errorf("table %s no longer has schema %d and partition spec %d", t.Key, packed.Schema, packed.Spec)
}
