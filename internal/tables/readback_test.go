package tables_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const regionsTable = "db:regions"

// addRegionsTable commits a table that is partitioned by its one column, with a file for each region.
func addRegionsTable(t *testing.T, g *testkit.Graph, regions ...string) {
	id := uuid.New()
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "region", Type: iceberg.PrimitiveTypes.String})
	spec := iceberg.NewPartitionSpec(iceberg.PartitionField{
		SourceIDs: []int{1}, FieldID: 1000, Name: "region", Transform: iceberg.IdentityTransform{},
	})
	location := g.Store.Location(native.Directory(id.String()))
	metadata, err := table.NewMetadataWithUUID(schema, &spec, table.UnsortedSortOrder, location, nil, id)
	require.NoError(t, err)
	commit := func(ctx context.Context, _ *graph.Commit) ([]graph.Update, error) {
		stage, change := tables.NewStage(), tables.Change{Operation: table.OpAppend}
		empty, err := native.Store(ctx, g.Graph, stage, regionsTable, metadata)
		require.NoError(t, err)
		form, err := empty.ArrowSchema()
		require.NoError(t, err)
		for _, region := range regions {
			like := describeIn(t, &spec, region, "-", 1, 1)
			w, err := empty.NewWriter(ctx, stage, &tables.File{Data: like})
			require.NoError(t, err)
			rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, form,
				strings.NewReader(`[{"region":"`+region+`"}]`))
			require.NoError(t, err)
			require.NoError(t, w.Write(rows))
			file, err := w.Close()
			require.NoError(t, err)
			change.Add = append(change.Add, tables.Additions(file)...)
		}
		filled, err := empty.Apply(ctx, stage, change)
		require.NoError(t, err)
		update, err := filled.Update(ctx, stage.Keys())
		return []graph.Update{update}, err
	}
	_, err = g.Adopt().Commit(t.Context(), graph.About{Actor: "test"}, commit)
	require.NoError(t, err)
}

func describeIn(
	t *testing.T, spec *iceberg.PartitionSpec, region any, path string, rows, bytes int64,
) iceberg.DataFile {
	b, err := iceberg.NewDataFileBuilder(*spec, iceberg.EntryContentData, path, iceberg.ParquetFile,
		map[int]any{1000: region}, nil, nil, rows, bytes)
	require.NoError(t, err)
	return b.Build()
}

// This test replaces the encoder, so it does not run beside others.
func TestASnapshotThatDoesNotReadBackIsNotPublished(t *testing.T) {
	g := testkit.NewGraph(t, "nodes: {Doc: {properties: {}}}")
	addRegionsTable(t, g, "", "", "north", "north")
	before := g.HeadTable(regionsTable).MetadataKey
	optimize := func() contract.TableOutcome { return g.Optimize().Outcome.Tables[0] }

	for name, mistake := range map[string]struct {
		entry   func(*manifestfile.Manifest, *manifestfile.Entry)
		summary func(*iceberg.FieldSummary)
	}{
		"no lower bound":    {summary: func(s *iceberg.FieldSummary) { s.LowerBound = nil }},
		"a low upper bound": {summary: func(s *iceberg.FieldSummary) { s.UpperBound = new([]byte("n")) }},
		"a sequence number": {entry: func(_ *manifestfile.Manifest, e *manifestfile.Entry) { e.Sequence++ }},
		"a lost entry": {entry: func(m *manifestfile.Manifest, _ *manifestfile.Entry) {
			m.Entries = m.Entries[1:]
		}},
		"a partition": {entry: func(m *manifestfile.Manifest, e *manifestfile.Entry) {
			e.Data = inRegion{e.Data, "a"}
		}},
		"a file's bounds": {entry: func(m *manifestfile.Manifest, e *manifestfile.Entry) {
			e.Data = describeIn(t, m.Spec, e.Data.Partition()[1000], e.Data.FilePath(), e.Data.Count(),
				e.Data.FileSizeBytes())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			tables.EncodeManifestsWith(t, func(m manifestfile.Manifest) ([]byte, iceberg.ManifestFile, error) {
				if mistake.entry != nil {
					m.Entries = slices.Clone(m.Entries)
					mistake.entry(&m, &m.Entries[0])
					return m.Encode()
				}
				file, listed, err := m.Encode()
				summaries := listed.Partitions()
				mistake.summary(&summaries[0])
				return file, withSummaries(listed, summaries), err
			})
			outcome := optimize()
			require.Equal(t, contract.TableFailed, outcome.Outcome)
			require.Contains(t, outcome.Detail, "does not read back as it was meant, so it was not published")
			require.Equal(t, before, g.HeadTable(regionsTable).MetadataKey)
		})
	}
	require.Equal(t, contract.TableOptimized, optimize().Outcome)
}

func TestAChangeThatLosesAFileIsNotStaged(t *testing.T) {
	t.Parallel()
	g := testkit.NewGraph(t, "nodes: {Doc: {properties: {}}}")
	addRegionsTable(t, g, "north")
	regions := g.HeadTable(regionsTable)
	contents, err := regions.Contents(t.Context())
	require.NoError(t, err)
	// Files are removed by path, so the new entry would go with the old.
	file := contents.Fragments[0]
	change := tables.Change{Operation: table.OpReplace, Add: tables.Additions(file.Data),
		Remove: map[string]bool{file.Path: true}}
	_, err = regions.Apply(t.Context(), tables.NewStage(), change)
	require.ErrorContains(t, err, "so it was not published")
}

type inRegion struct {
	iceberg.DataFile
	region string
}

func (f inRegion) Partition() map[int]any { return map[int]any{1000: f.region} }

func withSummaries(m iceberg.ManifestFile, summaries []iceberg.FieldSummary) iceberg.ManifestFile {
	return iceberg.NewManifestFile(2, m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		SequenceNum(m.SequenceNum(), m.MinSequenceNum()).Partitions(summaries).
		AddedFiles(m.AddedDataFiles()).AddedRows(m.AddedRows()).
		ExistingFiles(m.ExistingDataFiles()).ExistingRows(m.ExistingRows()).
		DeletedFiles(m.DeletedDataFiles()).DeletedRows(m.DeletedRows()).Build()
}
