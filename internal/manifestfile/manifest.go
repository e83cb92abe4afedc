// Package manifestfile reads and writes Iceberg manifests and manifest lists.
//
// iceberg-go parses an Avro schema and builds a compressor for every file, which
// is most of the cost of a commit to a small table. Version 2 lists, and the
// manifests of unpartitioned tables, each have one schema, so this package takes
// those from iceberg-go once and reuses them. It leaves other files to iceberg-go.
package manifestfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/twmb/avro"
)

var unpartitionedSchema = sync.OnceValue(func() *avro.Schema {
	return schemaOf(func(out io.Writer) error {
		_, err := iceberg.NewManifestWriter(2, out, *iceberg.UnpartitionedSpec, iceberg.NewSchema(0), 0)
		return err
	})
})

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
type storedEntry struct {
	Status       iceberg.ManifestEntryStatus `avro:"status"`
	SnapshotID   *int64                      `avro:"snapshot_id"`
	Sequence     *int64                      `avro:"sequence_number"`
	FileSequence *int64                      `avro:"file_sequence_number"`
	Data         iceberg.DataFile            `avro:"data_file"`
}

// ContentOf is the kind of manifest that a file belongs in.
func ContentOf(file iceberg.DataFile) iceberg.ManifestContent {
	if file.ContentType() == iceberg.EntryContentData {
		return iceberg.ManifestContentData
	}
	return iceberg.ManifestContentDeletes
}

// Read returns the live entries of the manifest that a list describes as listed.
func Read(listed iceberg.ManifestFile, file []byte) (live []Entry, err error) {
	if c, ok := open(file, unpartitionedSchema()); ok && listed.Version() == 2 && c.has("content", listed.ManifestContent().String()) {
		live, err = readUnpartitioned(listed, c)
	} else {
		live, err = readAny(listed, file)
	}
	// Avro has no trailer: a manifest cut at a block's end reads as a shorter one.
	if expected := int(listed.AddedDataFiles() + listed.ExistingDataFiles()); err == nil && len(live) < expected {
		return nil, fmt.Errorf("%s has %d live entries of %d", listed.FilePath(), len(live), expected)
	}
	return live, err
}

func readAny(listed iceberg.ManifestFile, file []byte) (live []Entry, err error) {
	entries, err := iceberg.ReadManifest(listed, bytes.NewReader(file), true)
	for _, e := range entries {
		live = append(live, Entry{e.Status(), e.SnapshotID(), e.SequenceNum(), *cmp.Or(e.FileSequenceNum(), new(e.SequenceNum())), e.DataFile()})
	}
	return live, err
}

func readUnpartitioned(listed iceberg.ManifestFile, c container) (live []Entry, err error) {
	spec := iceberg.NewPartitionSpecID(int(listed.PartitionSpecID()))
	stored, err := records(c, func() *storedEntry {
		// Decoding replaces these arguments, which are valid.
		blank, _ := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, "-", iceberg.ParquetFile, nil, nil, nil, 0, 0)
		return &storedEntry{Data: blank.Build()}
	})
	if err != nil {
		return nil, err
	}
	contents := []iceberg.ManifestEntryContent{iceberg.EntryContentData, iceberg.EntryContentPosDeletes, iceberg.EntryContentEqDeletes}
	for _, e := range stored {
		if e.Status == iceberg.EntryStatusADDED || listed.SequenceNum() == 0 {
			e.Sequence, e.FileSequence = cmp.Or(e.Sequence, new(listed.SequenceNum())), cmp.Or(e.FileSequence, new(listed.SequenceNum()))
		}
		switch {
		case !slices.Contains(contents, e.Data.ContentType()) || ContentOf(e.Data) != listed.ManifestContent():
			return nil, fmt.Errorf("a manifest of %s has an entry with content %d", listed.ManifestContent(), e.Data.ContentType())
		case e.Status == iceberg.EntryStatusDELETED:
		case e.Status != iceberg.EntryStatusADDED && e.Status != iceberg.EntryStatusEXISTING:
			return nil, fmt.Errorf("an entry has status %d", e.Status)
		case e.Sequence == nil:
			return nil, errors.New("an existing entry has no sequence number")
		default:
			live = append(live, Entry{e.Status, *cmp.Or(e.SnapshotID, new(listed.SnapshotID())), *e.Sequence, *cmp.Or(e.FileSequence, e.Sequence), e.Data})
		}
	}
	return live, nil
}

// Manifest is a manifest that a snapshot adds.
type Manifest struct {
	Location string
	Snapshot Snapshot
	Spec     *iceberg.PartitionSpec
	// Schema has every source column of Spec.
	Schema  *iceberg.Schema
	Content iceberg.ManifestContent
	Entries []Entry
}

// Encode returns the file, and its description for the snapshot's list.
func (m Manifest) Encode() (file []byte, listed iceberg.ManifestFile, err error) {
	partitions := []iceberg.FieldSummary{}
	if m.Spec.NumFields() == 0 {
		file, err = m.encodeUnpartitioned()
	} else {
		file, partitions, err = m.encodeAny()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("encode a manifest: %w", err)
	}
	files, rows, oldest := map[iceberg.ManifestEntryStatus]int32{}, map[iceberg.ManifestEntryStatus]int64{}, m.Snapshot.Sequence
	for _, e := range m.Entries {
		files[e.Status]++
		if rows[e.Status] += e.Data.Count(); e.Status != iceberg.EntryStatusDELETED {
			oldest = min(oldest, e.Sequence)
		}
	}
	return file, iceberg.NewManifestFile(2, m.Location, int64(len(file)), int32(m.Spec.ID()), m.Snapshot.ID).
		Content(m.Content).SequenceNum(m.Snapshot.Sequence, oldest).Partitions(partitions).
		AddedFiles(files[iceberg.EntryStatusADDED]).AddedRows(rows[iceberg.EntryStatusADDED]).
		ExistingFiles(files[iceberg.EntryStatusEXISTING]).ExistingRows(rows[iceberg.EntryStatusEXISTING]).
		DeletedFiles(files[iceberg.EntryStatusDELETED]).DeletedRows(rows[iceberg.EntryStatusDELETED]).Build(), nil
}

func (m Manifest) encodeAny() ([]byte, []iceberg.FieldSummary, error) {
	var file bytes.Buffer
	w, err := iceberg.NewManifestWriter(2, &file, *m.Spec, m.Schema, m.Snapshot.ID, iceberg.WithManifestWriterContent(m.Content))
	if err != nil {
		return nil, nil, err
	}
	write := map[iceberg.ManifestEntryStatus]func(iceberg.ManifestEntry) error{
		iceberg.EntryStatusADDED: w.Add, iceberg.EntryStatusEXISTING: w.Existing, iceberg.EntryStatusDELETED: w.Delete,
	}
	for _, e := range m.Entries {
		if err := write[e.Status](iceberg.NewManifestEntry(e.Status, &e.SnapshotID, &e.Sequence, &e.FileSequence, e.Data)); err != nil {
			return nil, nil, err
		}
	}
	described, err := w.ToManifestFile(m.Location, 0)
	if err != nil {
		return nil, nil, err
	}
	return file.Bytes(), described.Partitions(), nil
}

func (m Manifest) encodeUnpartitioned() ([]byte, error) {
	schema, err := json.Marshal(m.Schema)
	if err != nil {
		return nil, err
	}
	stored := make([]*storedEntry, len(m.Entries))
	for i, e := range m.Entries {
		if e.Status != iceberg.EntryStatusEXISTING {
			e.SnapshotID = m.Snapshot.ID
		}
		stored[i] = &storedEntry{e.Status, &e.SnapshotID, &e.Sequence, &e.FileSequence, e.Data}
	}
	return encode(unpartitionedSchema(), map[string][]byte{
		"schema": schema, "schema-id": []byte(strconv.Itoa(m.Schema.ID)),
		"partition-spec": []byte("[]"), "partition-spec-id": []byte(strconv.Itoa(m.Spec.ID())),
		"content": []byte(m.Content.String()),
	}, stored)
}
