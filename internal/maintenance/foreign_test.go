package maintenance_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const foreignKey = "db:t"

// foreign writes and reads a catalog table as another engine would, with iceberg-go alone.
type foreign struct {
	*testkit.Graph
	t    testing.TB
	uuid uuid.UUID
	// home, if set, is the table's directory outside the root.
	home string
}

func column(id int, name string, kind iceberg.Type) iceberg.NestedField {
	return iceberg.NestedField{ID: id, Name: name, Type: kind}
}

var (
	longType, stringType = iceberg.PrimitiveTypes.Int64, iceberg.PrimitiveTypes.String
	pairSchema           = iceberg.NewSchema(0, column(1, "k", longType), column(2, "v", stringType))
)

func newForeign(t *testing.T, schema *iceberg.Schema, props iceberg.Properties) *foreign {
	f := &foreign{Graph: testkit.NewGraph(t, "nodes: {Item: {properties: {v: long}}}"), t: t}
	f.create(schema, props)
	return f
}

// create makes the table, in the place of any that has its key. Its fields are numbered anew, level by level.
func (f *foreign) create(schema *iceberg.Schema, props iceberg.Properties) {
	f.uuid = uuid.New()
	location := cmp.Or(f.home, f.Store.Location(native.Directory(f.uuid.String())))
	metadata, err := table.NewMetadataWithUUID(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, location, props, f.uuid)
	require.NoError(f.t, err)
	f.pin(metadata)
}

func (f *foreign) pin(metadata table.Metadata) {
	_, err := f.Adopt().Commit(f.t.Context(), graph.About{Actor: "test"}, func(ctx context.Context, _ *graph.Commit) ([]graph.Update, error) {
		stage := tables.NewStage()
		stored, err := native.Store(ctx, f.Graph.Graph, stage, foreignKey, metadata)
		require.NoError(f.t, err)
		update, err := stored.Update(ctx, stage.Keys())
		return []graph.Update{update}, err
	})
	require.NoError(f.t, err)
}

func (f *foreign) metadataKey() string {
	_, head, err := f.Head(f.t.Context())
	require.NoError(f.t, err)
	entry, _, err := f.Lookup(f.t.Context(), head, foreignKey)
	require.NoError(f.t, err)
	return entry.Metadata
}

func (f *foreign) open() *table.Table {
	opened, err := table.NewFromLocation(f.t.Context(), table.Identifier{"db", "t"}, f.Store.Location(f.metadataKey()),
		func(context.Context) (icebergio.IO, error) { return icebergio.LocalFS{}, nil }, nil)
	require.NoError(f.t, err)
	return opened
}

// alter commits updates of the metadata.
func (f *foreign) alter(updates ...table.Update) {
	builder, err := table.MetadataBuilderFromBase(f.open().Metadata(), "")
	require.NoError(f.t, err)
	for _, update := range updates {
		require.NoError(f.t, update.Apply(builder))
	}
	metadata, err := builder.Build()
	require.NoError(f.t, err)
	f.pin(metadata)
}

func (f *foreign) setSchema(fields ...iceberg.NestedField) {
	f.alter(table.NewAddSchemaUpdate(iceberg.NewSchema(len(f.open().Metadata().Schemas()), fields...)), table.NewSetCurrentSchemaUpdate(-1))
}

func (f *foreign) setSpec(fields ...iceberg.PartitionField) {
	spec := iceberg.NewPartitionSpecID(len(f.open().Metadata().PartitionSpecs()), fields...)
	f.alter(table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(-1))
}

func (f *foreign) setOrder(fields ...table.SortField) {
	order, err := table.NewSortOrder(len(f.open().Metadata().SortOrders()), fields)
	require.NoError(f.t, err)
	f.alter(table.NewAddSortOrderUpdate(&order), table.NewSetDefaultSortOrderUpdate(-1))
}

func (f *foreign) put(suffix string, content []byte) (location string) {
	if f.home != "" {
		return writeAt(f.t, f.home+"/data/"+graph.NewID()+suffix, content)
	}
	key := native.Directory(f.uuid.String()) + "/" + graph.NewID() + suffix
	require.NoError(f.t, storage.Write(f.t.Context(), f.Store, key, content))
	return f.Store.Location(key)
}

// batchOf makes rows from a JSON array of objects.
func batchOf(t testing.TB, schema *iceberg.Schema, withIDs bool, rows string) arrow.RecordBatch {
	form, err := table.SchemaToArrowSchema(schema, nil, withIDs, false)
	require.NoError(t, err)
	return arrowRows(t, form, rows)
}

func arrowRows(t testing.TB, form *arrow.Schema, rows string) arrow.RecordBatch {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, form, strings.NewReader(rows))
	require.NoError(t, err, rows)
	return batch
}

func parquetOf(t testing.TB, batch arrow.RecordBatch, options ...parquet.WriterProperty) []byte {
	var content bytes.Buffer
	w, err := pqarrow.NewFileWriter(batch.Schema(), &content, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps())
	require.NoError(t, err)
	require.NoError(t, w.Write(batch))
	require.NoError(t, w.Close())
	return content.Bytes()
}

// entry is a file to add. By default it is a Parquet fragment of the first spec.
type entry struct {
	path        string
	rows, bytes int64
	content     iceberg.ManifestEntryContent
	format      iceberg.FileFormat
	spec        int
	partition   map[int]any
	keys        []int
	keyMetadata []byte
	// sequence is inherited if it is nil.
	sequence *int64
	// metrics, if set, adds bounds and counts.
	metrics func(*iceberg.DataFileBuilder)
}

func (f *foreign) write(batch arrow.RecordBatch, e entry) entry {
	content := parquetOf(f.t, batch)
	e.path, e.rows, e.bytes = f.put(".parquet", content), batch.NumRows(), int64(len(content))
	return e
}

func (f *foreign) pairs(rows string) entry {
	return f.write(batchOf(f.t, pairSchema, true, rows), entry{})
}

func (f *foreign) deleteKeys(rows string) entry {
	return f.write(batchOf(f.t, pairSchema, true, rows), entry{content: iceberg.EntryContentEqDeletes, keys: []int{1}})
}

type position struct {
	Path string `json:"file_path"`
	Row  int    `json:"pos"`
}

// deletePositions writes a file that also has the optional column of deleted rows.
func (f *foreign) deletePositions(like entry, positions ...position) entry {
	row := column(2147483544, "row", &iceberg.StructType{FieldList: []iceberg.NestedField{column(1, "k", longType)}})
	schema := iceberg.NewSchema(0, append(iceberg.PositionalDeleteSchema.Fields(), row)...)
	return f.write(batchOf(f.t, schema, true, jsonOf(f.t, positions)), entry{content: iceberg.EntryContentPosDeletes, spec: like.spec, partition: like.partition})
}

func jsonOf(t testing.TB, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func (f *foreign) manifest(metadata table.Metadata, snapshot int64, e entry) iceberg.ManifestFile {
	spec, content := *metadata.PartitionSpecByID(e.spec), iceberg.ManifestContentData
	if e.content != iceberg.EntryContentData {
		content = iceberg.ManifestContentDeletes
	}
	file, err := iceberg.NewDataFileBuilder(spec, e.content, e.path, iceberg.ParquetFile, e.partition, nil, nil, e.rows, e.bytes)
	require.NoError(f.t, err)
	if e.keys != nil {
		file.EqualityFieldIDs(e.keys)
	}
	if e.keyMetadata != nil {
		file.KeyMetadata(e.keyMetadata)
	}
	if e.metrics != nil {
		e.metrics(file)
	}
	data := file.Build()
	if e.format != "" {
		// The builder takes only the spellings that it knows.
		reflect.ValueOf(data).Elem().FieldByName("Format").SetString(string(e.format))
	}
	schema := metadata.CurrentSchema()
	for _, older := range metadata.Schemas() {
		if !hasSources(schema, spec) && hasSources(older, spec) {
			schema = older
		}
	}
	var encoded bytes.Buffer
	w, err := iceberg.NewManifestWriter(metadata.Version(), &encoded, spec, schema, snapshot, iceberg.WithManifestWriterContent(content))
	require.NoError(f.t, err)
	require.NoError(f.t, w.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &snapshot, e.sequence, nil, data)))
	require.NoError(f.t, w.Close())
	listed, err := w.ToManifestFile(f.put(".avro", encoded.Bytes()), int64(encoded.Len()))
	require.NoError(f.t, err)
	return listed
}

func hasSources(schema *iceberg.Schema, spec iceberg.PartitionSpec) bool {
	for _, field := range spec.Fields() {
		if _, found := schema.FindFieldByID(field.SourceID()); !found {
			return false
		}
	}
	return true
}

// add commits a snapshot with a manifest for each entry, and returns its id.
func (f *foreign) add(entries ...entry) int64 {
	metadata := f.open().Metadata()
	snapshot := &table.Snapshot{
		SnapshotID: rand.Int64(), TimestampMs: time.Now().UnixMilli(), SchemaID: &metadata.CurrentSchema().ID,
		Summary: &table.Summary{Operation: table.OpOverwrite},
	}
	if metadata.Version() > 1 {
		snapshot.SequenceNumber = metadata.LastSequenceNumber() + 1
	}
	var manifests []iceberg.ManifestFile
	if parent := metadata.CurrentSnapshot(); parent != nil {
		var err error
		manifests, err = parent.Manifests(icebergio.LocalFS{})
		require.NoError(f.t, err)
		snapshot.ParentSnapshotID = &parent.SnapshotID
	}
	for _, e := range entries {
		manifests = append(manifests, f.manifest(metadata, snapshot.SnapshotID, e))
	}
	var list bytes.Buffer
	require.NoError(f.t, iceberg.WriteManifestList(metadata.Version(), &list, snapshot.SnapshotID, snapshot.ParentSnapshotID, &snapshot.SequenceNumber, metadata.NextRowID(), manifests))
	if metadata.Version() == 3 {
		snapshot.FirstRowID, snapshot.AddedRows = new(metadata.NextRowID()), new(int64(0))
		for _, manifest := range manifests {
			if manifest.FirstRowID() == nil && manifest.ManifestContent() == iceberg.ManifestContentData {
				*snapshot.AddedRows += manifest.AddedRows() + manifest.ExistingRows()
			}
		}
	}
	snapshot.ManifestList = f.put(".avro", list.Bytes())
	f.alter(table.NewAddSnapshotUpdate(snapshot), table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef, 0, 0, 0))
	return snapshot.SnapshotID
}

// scan returns the lines of JSON that iceberg-go reads, in its order.
func (f *foreign) scan(options ...table.ScanOption) []string {
	_, batches, err := f.open().Scan(options...).ToArrowRecords(f.t.Context())
	require.NoError(f.t, err)
	var lines []string
	for batch, err := range batches {
		require.NoError(f.t, err)
		lines = append(lines, linesOf(f.t, batch)...)
	}
	return lines
}

func linesOf(t testing.TB, batch arrow.RecordBatch) []string {
	var text strings.Builder
	require.NoError(t, array.RecordToJSON(batch, &text))
	return strings.FieldsFunc(text.String(), func(r rune) bool { return r == '\n' })
}

func (f *foreign) expectRows(rows string, options ...table.ScanOption) {
	f.t.Helper()
	require.ElementsMatch(f.t, linesOf(f.t, batchOf(f.t, f.open().Schema(), true, rows)), f.scan(options...))
}

// files returns the live entries of the current snapshot.
func (f *foreign) files() (files []iceberg.DataFile) {
	manifests, err := f.open().CurrentSnapshot().Manifests(icebergio.LocalFS{})
	require.NoError(f.t, err)
	for _, manifest := range manifests {
		for entry, err := range manifest.Entries(icebergio.LocalFS{}, true) {
			require.NoError(f.t, err)
			files = append(files, entry.DataFile())
		}
	}
	return files
}

// optimize runs meanwhile between the rewrite and its publication.
func (f *foreign) optimize(meanwhile ...func()) contract.TableOutcome {
	run := f.NewRun()
	run.Log = slog.New(slog.NewTextHandler(f.t.Output(), nil))
	cursor := stageAll(f.t, run)
	for _, step := range meanwhile {
		step()
	}
	return publishAll(f.t, run, cursor).Outcome.Tables[0]
}

func (f *foreign) expectOptimized(meanwhile ...func()) {
	f.t.Helper()
	outcome := f.optimize(meanwhile...)
	require.Equal(f.t, contract.TableOptimized, outcome.Outcome, outcome.Detail)
}
