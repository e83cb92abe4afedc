package manifestfile_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro/ocf"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
	_ "github.com/graphkeep/graphkeep/internal/testkit" // seeds the property tests
)

var (
	schema      = iceberg.NewSchema(3, iceberg.NestedField{ID: 1, Name: "n", Type: iceberg.PrimitiveTypes.Int64})
	plain       = iceberg.NewPartitionSpecID(4)
	partitioned = iceberg.NewPartitionSpecID(5, iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "n", Transform: iceberg.IdentityTransform{}})
	snapshot    = manifestfile.Snapshot{Version: 2, ID: 77, Sequence: 9, Parent: new(int64(76))}
)

func drawManifest(t *rapid.T) manifestfile.Manifest {
	m := manifestfile.Manifest{Location: "m.avro", Snapshot: snapshot, Schema: schema, Spec: rapid.SampledFrom([]*iceberg.PartitionSpec{&plain, &partitioned}).Draw(t, "spec")}
	m.Partitioning = m.Spec.PartitionType(schema).FieldList
	content := iceberg.ManifestEntryContent(rapid.IntRange(0, 2).Draw(t, "content"))
	// The larger count fills several blocks.
	for i := range rapid.SampledFrom([]int{1, 2, 7, 400}).Draw(t, "entries") {
		n := rapid.Int64Range(1, 1<<40).Draw(t, "n")
		var partition map[int]any
		if m.Spec.NumFields() > 0 {
			partition = map[int]any{1000: n}
		}
		b, err := iceberg.NewDataFileBuilder(*m.Spec, content, fmt.Sprintf("%0200d.parquet", i), iceberg.ParquetFile, partition, nil, nil, n, n+1)
		require.NoError(t, err)
		if n%2 == 0 {
			b.ColumnSizes(map[int]int64{1: n}).NullValueCounts(map[int]int64{1: 0}).SplitOffsets([]int64{4, n}).SortOrderID(2).
				LowerBoundValues(map[int][]byte{1: {}}).UpperBoundValues(map[int][]byte{1: fmt.Append(nil, n)})
		}
		if content == iceberg.EntryContentEqDeletes {
			b.EqualityFieldIDs([]int{1})
		}
		entry := manifestfile.Entry{Status: iceberg.ManifestEntryStatus(n % 3), SnapshotID: n, Sequence: n % 7, FileSequence: 8, Data: b.Build()}
		if entry.Status == iceberg.EntryStatusADDED {
			entry.SnapshotID, entry.FileSequence = snapshot.ID, snapshot.Sequence
		}
		m.Content, m.Entries = manifestfile.ContentOf(entry.Data), append(m.Entries, entry)
	}
	return m
}

// byLibrary returns the manifest and its list as iceberg-go writes them.
func byLibrary(t require.TestingT, m manifestfile.Manifest) (manifest, list []byte) {
	var file, listing bytes.Buffer
	w, err := iceberg.NewManifestWriter(2, &file, *m.Spec, m.Schema, snapshot.ID, iceberg.WithManifestWriterContent(m.Content))
	require.NoError(t, err)
	for _, e := range m.Entries {
		sequence := &e.Sequence
		if e.Status == iceberg.EntryStatusADDED && e.Sequence == snapshot.Sequence {
			sequence = nil
		}
		write := []func(iceberg.ManifestEntry) error{w.Existing, w.Add, w.Delete}[e.Status]
		require.NoError(t, write(iceberg.NewManifestEntry(e.Status, &e.SnapshotID, sequence, &e.FileSequence, e.Data)))
	}
	listed, err := w.ToManifestFile(m.Location, 0)
	require.NoError(t, err)
	require.NoError(t, iceberg.WriteManifestList(2, &listing, snapshot.ID, snapshot.Parent, &snapshot.Sequence, 0, []iceberg.ManifestFile{listed}))
	return file.Bytes(), listing.Bytes()
}

func describeListed(m iceberg.ManifestFile) []any {
	return []any{
		m.Version(), m.FilePath(), m.PartitionSpecID(), m.ManifestContent(), m.SnapshotID(), m.SequenceNum(), m.MinSequenceNum(), m.Partitions(),
		m.AddedDataFiles(), m.ExistingDataFiles(), m.DeletedDataFiles(), m.AddedRows(), m.ExistingRows(), m.DeletedRows(),
	}
}

func describe(entries []manifestfile.Entry, withDeleted bool) (lines []string) {
	for _, e := range entries {
		if d := e.Data; withDeleted || e.Status != iceberg.EntryStatusDELETED {
			lines = append(lines, fmt.Sprintln(e.Status, e.SnapshotID, e.Sequence, e.FileSequence, d.SpecID(), d.ContentType(), d.FilePath(), d.FileFormat(), d.Partition(),
				d.Count(), d.FileSizeBytes(), d.ColumnSizes(), d.NullValueCounts(), d.LowerBoundValues(), d.UpperBoundValues(), d.SplitOffsets(), d.EqualityFieldIDs(), d.SortOrderID() != nil))
		}
	}
	return lines
}

// readByLibrary returns a list's one manifest, and all the entries of that.
func readByLibrary(t require.TestingT, manifest, list []byte) (iceberg.ManifestFile, []string) {
	listed, err := iceberg.ReadManifestList(bytes.NewReader(list))
	require.NoError(t, err)
	read, err := iceberg.ReadManifest(listed[0], bytes.NewReader(manifest), false)
	require.NoError(t, err)
	var entries []manifestfile.Entry
	for _, e := range read {
		entries = append(entries, manifestfile.Entry{Status: e.Status(), SnapshotID: e.SnapshotID(), Sequence: e.SequenceNum(), FileSequence: *e.FileSequenceNum(), Data: e.DataFile()})
	}
	return listed[0], describe(entries, true)
}

func TestIcebergGoReadsOurFilesAsItsOwn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawManifest(t)
		manifest, listed, err := m.Encode()
		require.NoError(t, err)
		require.Len(t, manifest, int(listed.Length()))
		encodedList, err := manifestfile.EncodeList(snapshot, []iceberg.ManifestFile{listed})
		require.NoError(t, err)
		list := encodedList.File

		theirManifest, theirList := byLibrary(t, m)
		wantListed, want := readByLibrary(t, theirManifest, theirList)
		gotListed, got := readByLibrary(t, manifest, list)
		require.Equal(t, describeListed(wantListed), describeListed(gotListed))
		require.Equal(t, want, got)

		header, err := iceberg.NewManifestReader(listed, bytes.NewReader(manifest))
		require.NoError(t, err)
		storedSchema, err := header.Schema()
		require.NoError(t, err)
		storedSpec, err := header.PartitionSpec()
		require.NoError(t, err)
		require.True(t, storedSchema.Equals(schema) && storedSchema.ID == schema.ID && storedSpec.Equals(*m.Spec))
	})
}

func TestWeReadWhatIcebergGoWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawManifest(t)
		if m.Entries[0].Status == iceberg.EntryStatusADDED {
			m.Entries[0].Sequence = snapshot.Sequence // which is inherited from the list
		}
		manifest, list := byLibrary(t, m)
		want, _ := readByLibrary(t, manifest, list)
		listed, err := manifestfile.ReadList(list)
		require.NoError(t, err)
		require.Equal(t, describeListed(want), describeListed(listed[0]))
		decoded, err := manifestfile.Read(listed[0], manifest)
		require.NoError(t, err)
		require.Equal(t, describe(m.Entries, false), describe(decoded.Entries, false))
	})
}

// Java has the fields of a list in another order.
func TestAListIsReadWhateverTheOrderOfItsFields(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		manifest, list := byLibrary(t, drawManifest(t))
		want, _ := readByLibrary(t, manifest, list)
		reader, err := ocf.NewReader(bytes.NewReader(list))
		require.NoError(t, err)
		var record any
		require.NoError(t, reader.Decode(&record))
		root := reader.Schema().Root()
		root.Fields = rapid.Permutation(root.Fields).Draw(t, "fields")
		reordered, err := root.Schema()
		require.NoError(t, err)

		var file bytes.Buffer
		writer, err := ocf.NewWriter(&file, reordered, ocf.WithCodec(ocf.DeflateCodec(1)),
			ocf.WithMetadata(map[string][]byte{"format-version": []byte("2")}))
		require.NoError(t, err)
		require.NoError(t, writer.Encode(record))
		require.NoError(t, writer.Close())
		listed, err := manifestfile.ReadList(file.Bytes())
		require.NoError(t, err)
		require.Equal(t, describeListed(want), describeListed(listed[0]))
	})
}

func TestAManifestCutAnywhereIsRefused(t *testing.T) {
	m := manifestfile.Manifest{Location: "m.avro", Snapshot: snapshot, Schema: schema, Spec: &plain}
	for i := range 3 {
		// Each entry fills a block.
		b, err := iceberg.NewDataFileBuilder(plain, iceberg.EntryContentData, fmt.Sprintf("%070000d", i), iceberg.ParquetFile, nil, nil, nil, 1, 1)
		require.NoError(t, err)
		m.Entries = append(m.Entries, manifestfile.Entry{Status: iceberg.EntryStatusADDED, Data: b.Build()})
	}
	file, listed, err := m.Encode()
	require.NoError(t, err)
	for size := range len(file) {
		_, err := manifestfile.Read(listed, file[:size])
		require.Error(t, err, "cut at %d of %d bytes", size, len(file))
	}
}

func TestAnEntryThatContradictsItsManifestIsRefused(t *testing.T) {
	for want, entry := range map[string]struct {
		status  iceberg.ManifestEntryStatus
		content iceberg.ManifestEntryContent
	}{"content 1": {iceberg.EntryStatusADDED, iceberg.EntryContentPosDeletes}, "status 3": {3, iceberg.EntryContentData}} {
		b, err := iceberg.NewDataFileBuilder(plain, entry.content, "f", iceberg.ParquetFile, nil, nil, nil, 1, 1)
		require.NoError(t, err)
		file, listed, err := manifestfile.Manifest{Snapshot: snapshot, Schema: schema, Spec: &plain, Entries: []manifestfile.Entry{{Status: entry.status, Data: b.Build()}}}.Encode()
		require.NoError(t, err)
		_, err = manifestfile.Read(listed, file)
		require.ErrorContains(t, err, want)
	}
}
