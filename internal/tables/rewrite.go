package tables

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"

	"github.com/graphkeep/graphkeep/internal/splice"
)

// Rewrite stages one fragment that holds the rows of sources that are not in
// dropped. The sources share a partition. Unless the table Sorts, rows keep their order.
func (t *Table) Rewrite(ctx context.Context, stage *Stage, sources []*File, dropped Positions) (iceberg.DataFile, error) {
	if t.Sorts() {
		return t.rewriteSorted(ctx, stage, sources, dropped)
	}
	if file, err := t.splice(ctx, stage, sources, dropped); !errors.Is(err, splice.ErrUnsuited) {
		return file, err
	}
	w, err := t.NewWriter(ctx, stage, sources[0])
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	if err := t.scan(ctx, sources, dropped, w.Write); err != nil {
		return nil, err
	}
	return w.Close()
}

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
