package maintenance_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// nextSnapshot describes an append whose list holds the current snapshot's manifests and those that more returns.
func (f *foreign) nextSnapshot(summary iceberg.Properties, more func(id int64) []iceberg.ManifestFile) *table.Snapshot {
	metadata := f.open().Metadata()
	snapshot := &table.Snapshot{
		SnapshotID: rand.Int64(), SequenceNumber: metadata.LastSequenceNumber() + 1,
		TimestampMs: time.Now().UnixMilli(),
		Summary:     &table.Summary{Operation: table.OpAppend, Properties: summary},
	}
	manifests := more(snapshot.SnapshotID)
	if parent := metadata.CurrentSnapshot(); parent != nil {
		snapshot.ParentSnapshotID = &parent.SnapshotID
		manifests = append(manifests, f.listed()...)
	}
	var list bytes.Buffer
	err := iceberg.WriteManifestList(2, &list, snapshot.SnapshotID, snapshot.ParentSnapshotID,
		&snapshot.SequenceNumber, 0, manifests)
	require.NoError(f.t, err)
	snapshot.ManifestList = f.put(".avro", list.Bytes())
	return snapshot
}

func asHead(snapshot *table.Snapshot) []table.Update {
	return []table.Update{
		table.NewAddSnapshotUpdate(snapshot),
		table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef, 0, 0, 0),
	}
}

func (f *foreign) listed() []iceberg.ManifestFile {
	manifests, err := f.open().CurrentSnapshot().Manifests(icebergio.LocalFS{})
	require.NoError(f.t, err)
	return manifests
}

// addTogether commits fragments of spec 1 in one manifest, as the first release wrote it: with iceberg-go.
func (f *foreign) addTogether(entries ...entry) {
	metadata := f.open().Metadata()
	spec := *metadata.PartitionSpecByID(1)
	f.alter(asHead(f.nextSnapshot(nil, func(id int64) []iceberg.ManifestFile {
		var encoded bytes.Buffer
		w, err := iceberg.NewManifestWriter(2, &encoded, spec, metadata.CurrentSchema(), id)
		require.NoError(f.t, err)
		for _, e := range entries {
			file, err := iceberg.NewDataFileBuilder(spec, e.content, e.path, iceberg.ParquetFile, e.partition,
				nil, nil, e.rows, e.bytes)
			require.NoError(f.t, err)
			require.NoError(f.t, w.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &id, nil, nil, file.Build())))
		}
		require.NoError(f.t, w.Close())
		listed, err := w.ToManifestFile(f.put(".avro", encoded.Bytes()), int64(encoded.Len()))
		require.NoError(f.t, err)
		return []iceberg.ManifestFile{listed}
	}))...)
}

func (f *foreign) metadataFaults() []string {
	faults, err := f.HeadTable(foreignKey).MetadataFaults(f.t.Context())
	require.NoError(f.t, err)
	return faults
}

// expectHealed expects one fault, which one optimize removes without changing a file, and then no more work.
func (f *foreign) expectHealed(fault string) {
	f.t.Helper()
	paths := func() (paths []string) {
		for _, file := range f.files() {
			paths = append(paths, fmt.Sprint(file.FilePath(), file.Partition()))
		}
		return paths
	}
	before, faults := paths(), f.metadataFaults()
	require.Len(f.t, faults, 1)
	require.Contains(f.t, faults[0], fault)
	require.NotContains(f.t, faults[0], "/")
	f.expectOptimized()
	require.Empty(f.t, f.metadataFaults())
	require.ElementsMatch(f.t, before, paths())
	require.Equal(f.t, contract.TableUnchanged, f.optimize().Outcome)
}

// partitionedBy makes a table with a file for each value of its partition column. The files leave that column out.
func partitionedBy(t *testing.T, kind iceberg.Type, values ...any) *foreign {
	key := column(1, "k", longType)
	f := newForeign(t, iceberg.NewSchema(0, key, column(2, "p", kind)), nil)
	f.setSpec(identityOf(2))
	id := f.open().Metadata().PartitionSpecByID(1).Field(0).FieldID
	var entries []entry
	for i, value := range values {
		rows := batchOf(t, iceberg.NewSchema(0, key), true, fmt.Sprintf(`[{"k":%d}]`, i))
		entries = append(entries, f.write(rows, entry{partition: map[int]any{id: value}}))
	}
	f.addTogether(entries...)
	return f
}

func TestOptimizeHealsManifestsThatEnginesMisread(t *testing.T) {
	t.Parallel()
	const skips = "an engine can skip rows"
	t.Run("an empty string", func(t *testing.T) {
		f := partitionedBy(t, stringType, "", "north")
		f.expectHealed(skips)
		require.Equal(t, new([]byte{}), f.listed()[0].Partitions()[0].LowerBound)
		require.Len(t, f.scan(table.WithRowFilter(iceberg.EqualTo(iceberg.Reference("p"), "north"))), 1)
	})
	t.Run("both zeros", func(t *testing.T) {
		partitionedBy(t, iceberg.PrimitiveTypes.Float64, math.Copysign(0, -1), 0.0).expectHealed(skips)
	})
	t.Run("UUIDs of every sign", func(t *testing.T) {
		f := partitionedBy(t, iceberg.PrimitiveTypes.UUID,
			nil, uuid.UUID{1}, uuid.UUID{2}, uuid.UUID{0x80}, uuid.UUID{0: 1, 8: 0x80}, uuid.UUID{0: 0xff, 8: 0xff})
		f.expectHealed(skips)
		require.Len(t, f.listed(), 4)
	})
	t.Run("a decimal without a scale", func(t *testing.T) {
		partitionedBy(t, iceberg.DecimalTypeOf(10, 0),
			iceberg.Decimal{Val: decimal128.FromI64(7)}).expectHealed("cannot read")
	})
	t.Run("a full manifest", func(t *testing.T) {
		f := partitionedBy(t, stringType, "a")
		file := f.files()[0]
		var entries []entry
		for i := range 2100 {
			e := entry{path: fmt.Sprint(file.FilePath(), i), rows: 1, bytes: 1, partition: file.Partition()}
			for id := range e.partition {
				e.partition[id] = fmt.Sprintf("%.*d", 0, i) // the first is empty
			}
			entries = append(entries, e)
		}
		f.addTogether(entries...)
		require.Len(t, f.metadataFaults(), 1)
		healed, err := f.HeadTable(foreignKey).Apply(t.Context(), tables.NewStage(),
			tables.Change{Operation: table.OpReplace})
		require.NoError(t, err)
		faults, err := healed.MetadataFaults(t.Context())
		require.NoError(t, err)
		require.Empty(t, faults)
	})
}

func TestASoundSummaryFromBeforeAWideningNeedsNoWork(t *testing.T) {
	t.Parallel()
	f := partitionedBy(t, iceberg.PrimitiveTypes.Int32, int32(-1), nil, int32(5))
	f.setSchema(column(1, "k", longType), column(2, "p", longType))
	require.Empty(t, f.metadataFaults())
	require.Equal(t, contract.TableUnchanged, f.optimize().Outcome)
}

func TestOnePartitionSourceIsDroppedAndThenAnotherWidened(t *testing.T) {
	t.Parallel()
	key, dropped := column(1, "k", longType), column(3, "gone", stringType)
	f := newForeign(t, iceberg.NewSchema(0, key, column(2, "p", iceberg.PrimitiveTypes.Float32), dropped), nil)
	f.setSpec(
		iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "p", Transform: iceberg.IdentityTransform{}},
		iceberg.PartitionField{SourceIDs: []int{3}, FieldID: 1001, Name: "gone",
			Transform: iceberg.IdentityTransform{}},
		iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1002, Name: "none", Transform: iceberg.VoidTransform{}})
	like := entry{partition: map[int]any{1000: float32(0.5), 1001: "x", 1002: nil}}
	rows := batchOf(t, iceberg.NewSchema(0, key), true, `[{"k":1}]`)
	f.addTogether(f.write(rows, like), f.write(rows, like))
	f.alter(table.NewSetDefaultSpecUpdate(0))
	f.setSchema(key, column(2, "p", iceberg.PrimitiveTypes.Float64))

	f.expectOptimized()
	require.Len(t, f.files(), 1)
	require.Equal(t, map[int]any{1000: 0.5, 1001: "x", 1002: nil}, f.files()[0].Partition())
	require.Empty(t, f.metadataFaults())
}

// A version 1 list may leave counts out, and iceberg-go carries that into a version 2 list as -1.
func TestAManifestThatIsListedWithoutCountsGetsThem(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	f.alter(asHead(f.nextSnapshot(nil, func(id int64) []iceberg.ManifestFile {
		m := f.manifest(f.open().Metadata(), id, f.pairs(`[{"k":1}]`))
		uncounted := iceberg.NewManifestFile(2, m.FilePath(), m.Length(), 0, id).
			AddedFiles(-1).ExistingFiles(-1).AddedRows(-1).ExistingRows(-1)
		return []iceberg.ManifestFile{uncounted.Build()}
	}))...)
	f.expectHealed("negative count")
	require.EqualValues(t, 1, f.listed()[0].ExistingDataFiles())
}
