package tables

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

// Packed is a staged file's manifest entry in a form that can be stored.
type Packed struct {
	Spec int `json:"spec"`
	// Schema gives the types of the entry's partition values.
	Schema int    `json:"schema"`
	Entry  []byte `json:"entry"`
	// Version is the format version of Entry if that is above 2, whose form also holds the files of version 1.
	Version manifestfile.Version `json:"version,omitzero"`
}

// Pack prepares a staged file for another process to Unpack.
func (t *Table) Pack(file iceberg.DataFile) (Packed, error) { return t.pack(file, int(file.SpecID())) }

func (t *Table) pack(file iceberg.DataFile, specID int) (Packed, error) {
	spec, err := t.spec(specID)
	if err != nil {
		return Packed{}, err
	}
	partitioning := t.partitioning(spec, t.schema)
	packed := Packed{Spec: spec.ID()}
	if t.Version() > manifestfile.Version2 {
		packed.Version = t.Version()
	}
	packed.Entry, err = partitioning.EncodeFile(packed.version(), file)
	if err != nil {
		return Packed{}, fmt.Errorf("encode a staged file: %w", err)
	}
	// A worker of an earlier release takes every type from the one schema, so name one that has them all.
	schema := t.schemaOf(spec)
	if !slices.EqualFunc(partitioning, t.partitioning(spec, schema), sameType) {
		schema = t.schema
	}
	packed.Schema = schema.ID
	return packed, nil
}

func (p Packed) version() manifestfile.Version { return max(p.Version, manifestfile.Version2) }

func sameType(a, b iceberg.NestedField) bool { return a.Type.Equals(b.Type) }

// Unpack reverses Pack, on the same or a later state of the table.
func (t *Table) Unpack(packed Packed) (iceberg.DataFile, error) {
	spec := t.Metadata.PartitionSpecByID(packed.Spec)
	for _, schema := range t.Metadata.Schemas() {
		if spec != nil && schema.ID == packed.Schema {
			file, err := t.partitioning(spec, schema).DecodeFile(packed.version(), packed.Entry, packed.Spec)
			return file, damaged(err)
		}
	}
	return nil, fmt.Errorf("table %s no longer has schema %d and partition spec %d", t.Key, packed.Schema, packed.Spec)
}

// PackedFile is a file of a snapshot in a form that can be stored.
type PackedFile struct {
	Packed
	Sequence     int64 `json:"sequence"`
	FileSequence int64 `json:"file_sequence"`
}

// PackFiles prepares files for another process to UnpackFiles, which then need not read their manifests.
func (t *Table) PackFiles(files []*File) (packed []PackedFile, err error) {
	packed = make([]PackedFile, len(files))
	for i, file := range files {
		packed[i].Sequence, packed[i].FileSequence = file.Sequence, file.fileSequence
		if packed[i].Packed, err = t.pack(file.Data, file.Partition.Spec); err != nil {
			return nil, err
		}
	}
	return packed, nil
}

// UnpackFiles reverses PackFiles. The result is for reading, and not for listing in a manifest.
func (t *Table) UnpackFiles(packed []PackedFile) ([]*File, error) {
	files := make([]*File, len(packed))
	for i, p := range packed {
		data, err := t.Unpack(p.Packed)
		if err != nil {
			return nil, err
		}
		files[i] = t.newFile(data, p.Spec, 0, p.Sequence, p.FileSequence)
	}
	return files, nil
}
