package manifestfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/tables/avrofile"
)

// Decoded is what a manifest holds.
type Decoded struct {
	// Entries include those of the files that the manifest's snapshot removed.
	Entries []Entry
	// Unportable means that some engine cannot read the Avro form of the partition values.
	Unportable bool
}

// Read decodes the manifest that a list describes as listed, and checks it against that description.
func Read(listed iceberg.ManifestFile, file []byte) (decoded Decoded, err error) {
	if listed.Length() > 0 && listed.Length() != int64(len(file)) {
		return Decoded{}, fmt.Errorf("%s has %s, and is listed with %d",
			listed.FilePath(), plural.Count(len(file), "byte"), listed.Length())
	}
	c, err := open(file)
	if err != nil {
		return Decoded{}, err
	}
	// Some writers leave this to the list. Each entry's own content is checked against it.
	if len(c.Meta["content"]) == 0 {
		c.Meta["content"] = []byte(listed.ManifestContent().String())
	}
	decoded, err = decode(listed, c)
	if err != nil {
		return Decoded{}, err
	}
	return decoded, checkCounts(listed, decoded.Entries)
}

func decode(listed iceberg.ManifestFile, c container) (Decoded, error) {
	plain := c.usual() && c.has(avrofile.SchemaKey, Version2.unpartitionedSchema().String()) && listed.Version() == 2
	if plain && c.has("content", listed.ManifestContent().String()) {
		entries, err := readUnpartitioned(listed, c)
		return Decoded{Entries: entries}, err
	}
	return readAny(listed, c)
}

// checkCounts compares entries with the counts that their list records. It forgives a list that has a file
// or its rows under the wrong status, as long as that hides no live file.
func checkCounts(listed iceberg.ManifestFile, entries []Entry) error {
	files, rows := countByStatus(entries)
	liveFiles := int64(files[iceberg.EntryStatusADDED] + files[iceberg.EntryStatusEXISTING])
	listedFiles, known := LiveFiles(listed)
	if known && liveFiles != listedFiles {
		return fmt.Errorf("%s has %s, and is listed with %d",
			listed.FilePath(), plural.Count(liveFiles, "live entry"), listedFiles)
	}
	liveRows := rows[iceberg.EntryStatusADDED] + rows[iceberg.EntryStatusEXISTING]
	listedRows := listed.AddedRows() + listed.ExistingRows()
	switch {
	case listed.AddedRows() < 0, listed.ExistingRows() < 0: // not recorded
	case liveRows == listedRows:
	case liveRows+rows[iceberg.EntryStatusDELETED] == listedRows+listed.DeletedRows():
	default:
		return fmt.Errorf("%s has %s, and is listed with %d",
			listed.FilePath(), plural.Count(liveRows, "live row"), listedRows)
	}
	return nil
}

func readAny(listed iceberg.ManifestFile, c container) (decoded Decoded, err error) {
	schema, err := respell(c.Meta["avro.schema"])
	if err != nil {
		return Decoded{}, fmt.Errorf("read a manifest's schema: %w", err)
	}
	c.Meta["avro.schema"], decoded.Unportable = schema.respelt, schema.unportable
	file, err := c.reader()
	if err != nil {
		return Decoded{}, err
	}
	entries, err := iceberg.ReadManifest(listed, file, false)
	if err != nil {
		return Decoded{}, err
	}
	for _, e := range entries {
		if e.Status() != iceberg.EntryStatusDELETED && e.SequenceNum() < 0 {
			return Decoded{}, errNoSequence
		}
		fileSequence := *cmp.Or(e.FileSequenceNum(), new(e.SequenceNum()))
		entry := Entry{e.Status(), e.SnapshotID(), e.SequenceNum(), fileSequence, e.DataFile()}
		decoded.Entries = append(decoded.Entries, entry)
	}
	return decoded, nil
}

var errNoSequence = errors.New("an existing entry has no sequence number")

func readUnpartitioned(listed iceberg.ManifestFile, c container) ([]Entry, error) {
	spec := iceberg.NewPartitionSpecID(int(listed.PartitionSpecID()))
	stored, err := records(c, Version2.unpartitionedSchema(), func() *storedEntry[iceberg.DataFile] {
		// Decoding replaces these arguments, which are valid.
		blank, _ := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, "-", iceberg.ParquetFile, nil,
			nil, nil, 0, 0)
		return &storedEntry[iceberg.DataFile]{Data: blank.Build()}
	})
	if err != nil {
		return nil, err
	}
	contents := []iceberg.ManifestEntryContent{
		iceberg.EntryContentData, iceberg.EntryContentPosDeletes, iceberg.EntryContentEqDeletes,
	}
	entries := make([]Entry, len(stored))
	for i, e := range stored {
		if e.Status != iceberg.EntryStatusEXISTING || listed.SequenceNum() == 0 {
			e.Sequence = cmp.Or(e.Sequence, new(listed.SequenceNum()))
			e.FileSequence = cmp.Or(e.FileSequence, new(listed.SequenceNum()))
		}
		switch {
		case !slices.Contains(contents, e.Data.ContentType()) || ContentOf(e.Data) != listed.ManifestContent():
			return nil, fmt.Errorf("a manifest of %s has an entry with content %d",
				listed.ManifestContent(), e.Data.ContentType())
		case e.Status < iceberg.EntryStatusEXISTING || e.Status > iceberg.EntryStatusDELETED:
			return nil, fmt.Errorf("an entry has status %d", e.Status)
		case e.Sequence == nil:
			return nil, errNoSequence
		}
		snapshotID := *cmp.Or(e.SnapshotID, new(listed.SnapshotID()))
		entries[i] = Entry{e.Status, snapshotID, *e.Sequence, *cmp.Or(e.FileSequence, e.Sequence), e.Data}
	}
	return entries, nil
}
