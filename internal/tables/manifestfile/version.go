package manifestfile

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/twmb/avro"
)

// Version is a table's format version. Each way in which the versions differ is a method here.
type Version int

// The versions. This package's own Avro code reads only the second, and iceberg-go the others.
const (
	Version1 Version = 1 + iota
	Version2
	Version3
)

// Known reports whether the version can be written.
func (v Version) Known() bool { return v >= Version1 && v <= Version3 }

// Sequenced says that snapshots have sequence numbers, and so that there can be delete files. Otherwise all are 0.
func (v Version) Sequenced() bool { return v >= Version2 }

// HasVectors says that rows are deleted by position with deletion vectors, one for a data file, and in no other way.
func (v Version) HasVectors() bool { return v >= Version3 }

// HasLineage says that each row has an id, and the sequence number of its last update.
func (v Version) HasLineage() bool { return v >= Version3 }

// HasDefaults says that a column which a file lacks may have a value other than null.
func (v Version) HasDefaults() bool { return v >= Version3 }

// HasUnknowns says that a column may have no type yet.
func (v Version) HasUnknowns() bool { return v >= Version3 }

var entrySchemas = map[Version]func() *avro.Schema{
	Version1: entrySchemaOf(Version1), Version2: entrySchemaOf(Version2), Version3: entrySchemaOf(Version3),
}

func entrySchemaOf(v Version) func() *avro.Schema {
	return sync.OnceValue(func() *avro.Schema {
		return schemaOf(func(out io.Writer) error {
			_, err := iceberg.NewManifestWriter(int(v), out, *iceberg.UnpartitionedSpec, iceberg.NewSchema(0), 0)
			return err
		})
	})
}

// unpartitionedSchema is that of the entries of a spec with no fields.
func (v Version) unpartitionedSchema() *avro.Schema { return entrySchemas[v]() }

// encodeOtherList has iceberg-go write a list of version 1 or 3. In the second, that gives out the row ids.
func encodeOtherList(s Snapshot, manifests []iceberg.ManifestFile) (list List, err error) {
	var file bytes.Buffer
	var w *iceberg.ManifestListWriter
	if s.Version.HasLineage() {
		w, err = iceberg.NewManifestListWriterV3(&file, s.ID, s.Sequence, s.FirstRowID, s.Parent)
	} else {
		w, err = iceberg.NewManifestListWriterV1(&file, s.ID, s.Parent)
	}
	if err != nil {
		return list, err
	}
	if err := w.AddManifests(manifests); err != nil {
		return list, err
	}
	if err := w.Close(); err != nil {
		return list, err
	}
	if s.Version.HasLineage() {
		list.AddedRows = *w.NextRowID() - s.FirstRowID
	}
	list.File, err = withChecksum(file.Bytes())
	return list, err
}

func withChecksum(file []byte) ([]byte, error) {
	c, err := open(file)
	if err != nil {
		return nil, err
	}
	c.Meta[checksumTypeKey], c.Meta[checksumKey] = []byte(checksumType), []byte(blankChecksum)
	head, err := c.Encode()
	if err != nil {
		return nil, fmt.Errorf("encode a header: %w", err)
	}
	file = append(head, c.blocks...)
	place, checksum := checksumOf(file)
	copy(place, checksum)
	return file, nil
}
