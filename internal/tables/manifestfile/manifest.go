// Package manifestfile reads and writes Iceberg manifests and manifest lists.
//
// iceberg-go parses an Avro schema and builds a compressor for every file, which is most of the cost of a
// commit to a small table, so this package takes the schemas from it once and reuses them. It reads other
// files with iceberg-go, but writes partition values and their summaries itself: the library's are not
// right for every engine.
package manifestfile

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/apache/iceberg-go"
)

// Entry is one file of a manifest.
type Entry struct {
	Status iceberg.ManifestEntryStatus
	// SnapshotID is that of the snapshot which added the file.
	SnapshotID int64
	// Sequence is the data sequence number, and FileSequence that of the snapshot which added the file.
	Sequence, FileSequence int64
	Data                   iceberg.DataFile
}

// storedEntry leaves out the numbers that it inherits from the list.
type storedEntry[File any] struct {
	Status       iceberg.ManifestEntryStatus `avro:"status"`
	SnapshotID   *int64                      `avro:"snapshot_id"`
	Sequence     *int64                      `avro:"sequence_number"`
	FileSequence *int64                      `avro:"file_sequence_number"`
	Data         File                        `avro:"data_file"`
}

// ContentOf is the kind of manifest that a file belongs in.
func ContentOf(file iceberg.DataFile) iceberg.ManifestContent {
	if file.ContentType() == iceberg.EntryContentData {
		return iceberg.ManifestContentData
	}
	return iceberg.ManifestContentDeletes
}

// Manifest is a manifest that a snapshot adds.
type Manifest struct {
	Location string
	Snapshot Snapshot
	Spec     *iceberg.PartitionSpec
	// Partitioning describes the fields of Spec.
	Partitioning Partitioning
	// Schema has every source column of Spec, if any of the table's has.
	Schema  *iceberg.Schema
	Content iceberg.ManifestContent
	Entries []Entry
}

// Encode returns the file, and its description for the snapshot's list. The entries share a Partitioning.Group.
func (m Manifest) Encode() (file []byte, listed iceberg.ManifestFile, err error) {
	partitions := make([][]any, len(m.Entries))
	for i, e := range m.Entries {
		partitions[i], err = m.Partitioning.valuesOf(e.Data)
		if err != nil {
			return nil, nil, err
		}
	}
	file, err = m.encode(partitions)
	if err != nil {
		return nil, nil, fmt.Errorf("encode a manifest: %w", err)
	}
	files, rows := countByStatus(m.Entries)
	oldest := m.Snapshot.Sequence
	for _, e := range m.Entries {
		if e.Status != iceberg.EntryStatusDELETED {
			oldest = min(oldest, e.Sequence)
		}
	}
	version := int(m.Snapshot.Version)
	return file, iceberg.NewManifestFile(version, m.Location, int64(len(file)), int32(m.Spec.ID()), m.Snapshot.ID).
		Content(m.Content).SequenceNum(m.Snapshot.Sequence, oldest).Partitions(m.Partitioning.summarize(partitions)).
		AddedFiles(files[iceberg.EntryStatusADDED]).AddedRows(rows[iceberg.EntryStatusADDED]).
		ExistingFiles(files[iceberg.EntryStatusEXISTING]).ExistingRows(rows[iceberg.EntryStatusEXISTING]).
		DeletedFiles(files[iceberg.EntryStatusDELETED]).DeletedRows(rows[iceberg.EntryStatusDELETED]).Build(), nil
}

func countByStatus(entries []Entry) (map[iceberg.ManifestEntryStatus]int32, map[iceberg.ManifestEntryStatus]int64) {
	files, rows := map[iceberg.ManifestEntryStatus]int32{}, map[iceberg.ManifestEntryStatus]int64{}
	for _, e := range entries {
		files[e.Status]++
		rows[e.Status] += e.Data.Count()
	}
	return files, rows
}

func (m Manifest) encode(partitions [][]any) ([]byte, error) {
	form, err := m.Partitioning.form(m.Snapshot.Version)
	if err != nil {
		return nil, err
	}
	schema, err := json.Marshal(m.Schema)
	if err != nil {
		return nil, err
	}
	fields := []iceberg.PartitionField{}
	for _, field := range m.Spec.Fields() {
		fields = append(fields, field)
	}
	spec, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	stored := make([]*storedEntry[any], len(m.Entries))
	for i, e := range m.Entries {
		if e.Status != iceberg.EntryStatusEXISTING {
			e.SnapshotID = m.Snapshot.ID
		}
		file := form.file(e.Data, partitions[i])
		stored[i] = &storedEntry[any]{e.Status, &e.SnapshotID, &e.Sequence, &e.FileSequence, file}
	}
	return encode(m.Snapshot.Version, form.schema, map[string][]byte{
		"schema": schema, "schema-id": []byte(strconv.Itoa(m.Schema.ID)),
		"partition-spec": spec, "partition-spec-id": []byte(strconv.Itoa(m.Spec.ID())),
		"content": []byte(m.Content.String()),
	}, stored)
}
