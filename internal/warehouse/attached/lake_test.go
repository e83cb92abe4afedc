package attached_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/rules"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached/outside"
)

// catalogVariable may hold PyIceberg's properties of a REST, Glue or SQL catalog, as a JSON object, for the tests to
// use in place of SQLite. Its "warehouse" is where they put their tables, and "name" is the catalog's.
const catalogVariable = "GRAPHKEEP_TEST_CATALOG"

// TestMain keeps the user's own settings, and every default credential chain, away from the tests.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		service, _, _ := strings.Cut(name, "_")
		if slices.Contains([]string{"AWS", "AZURE", "GOOGLE", "PYICEBERG"}, service) {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		_ = os.Setenv(name, value)
	}
	// iceberg-go warns of each merge-on-read delete.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// lake is one test's namespace of a catalog. iceberg-go writes and reads its tables.
type lake struct {
	t        *testing.T
	registry registry
	client   *outside.Client
	options  attached.Options

	namespace string
	// root is the directory of the namespace's tables, as their metadata spells it.
	root  string
	files icebergio.WriteFileIO
	// locate has the catalog's own credentials for storage.
	locate storage.Locator
}

// newLake also makes the test parallel.
func newLake(t *testing.T) *lake {
	t.Parallel()
	return chosenLake(t)
}

func chosenLake(t *testing.T) *lake {
	text := os.Getenv(catalogVariable)
	if text == "" {
		return openLake(t, newSQLite(t))
	}
	var properties iceberg.Properties
	require.NoError(t, json.Unmarshal([]byte(text), &properties))
	return openLake(t, properties)
}

// newLocalLake is for a test that needs links, or sets the dates of files.
func newLocalLake(t *testing.T) *lake {
	l := newLake(t)
	if !l.local() {
		t.Skip("the warehouse is not on local disk")
	}
	return l
}

func openLake(t *testing.T, properties iceberg.Properties) *lake {
	name := cmp.Or(properties["name"], "lake")
	delete(properties, "name")
	require.NotEmpty(t, properties["warehouse"])
	l := &lake{t: t, namespace: "db" + strings.ToLower(storage.NewID()), registry: openRegistry(t, name, properties)}
	l.root = strings.TrimRight(properties["warehouse"], "/") + "/" + l.namespace
	require.NoError(t, l.registry.createNamespace(t.Context(), l.namespace))

	l.options.Name, l.options.Include = name, []string{l.namespace + ".*"}
	l.options.Connection = &attached.Connection{Name: name, Properties: properties}
	t.Cleanup(func() { require.NoError(t, l.options.Connection.Close()) })
	l.client = must(l.options.Connection.Client(t.Context()))(t)
	l.openStorage(properties)
	return l
}

// openStorage goes through a table, since nothing else leads to a store. That of another catalog needs no file there.
func (l *lake) openStorage(properties iceberg.Properties) {
	t, own := l.t, newSQLite(l.t)
	id := table.Identifier{"storage", "key"}
	location := writeFirstMetadata(t, icebergio.LocalFS{}, own["warehouse"], iceberg.UnpartitionedSpec, nil)
	require.NoError(t, openSQL(t, "storage", own["uri"]).register(t.Context(), id, location))
	settings := outside.Settings{Name: "storage", Properties: maps.Clone(properties)}
	maps.Copy(settings.Properties, own)
	client := must(outside.Connect(t.Context(), settings))(t)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	l.locate = must(client.Load(t.Context(), id))(t).Locate
	l.files = objectIO{context.WithoutCancel(t.Context()), l.locate}
	if l.local() {
		l.files = icebergio.LocalFS{}
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func (l *lake) local() bool { return strings.HasPrefix(storage.Normal(l.root), "/") }

// catalog returns a handle for the run with a nonce.
func (l *lake) catalog(nonce string) *attached.Catalog {
	options := l.options
	options.Nonce = nonce
	return attached.New(options)
}

// keepJournals gives the catalog a part of a root, as a server does.
func (l *lake) keepJournals() {
	l.options.Journal = must(storage.NewLocal(l.t.TempDir()))(l.t)
}

// setRule makes a rule for all the tables.
func (l *lake) setRule(rule contract.Rule) {
	rule.Tables = l.options.Name + "/*"
	l.options.Rules = rules.For(l.options.Name, []contract.Rule{rule})
}

// list returns the size of each file under a directory, by its normal location.
func (l *lake) list(directory string) map[string]int64 {
	store, key, err := l.locate(l.t.Context(), directory)
	require.NoError(l.t, err)
	sizes := map[string]int64{}
	for object, err := range store.List(l.t.Context(), key+"/") {
		require.NoError(l.t, err)
		sizes[store.Location(object.Key)] = object.Size
	}
	return sizes
}

// stored returns the locations of all the lake's files, in order.
func (l *lake) stored() []string { return slices.Sorted(maps.Keys(l.list(l.root))) }

// LoadTable implements table.CatalogIO.
func (l *lake) LoadTable(ctx context.Context, id table.Identifier) (*table.Table, error) {
	loaded, err := l.client.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	files := func(context.Context) (icebergio.IO, error) { return l.files, nil }
	return table.New(id, loaded.Metadata, loaded.MetadataLocation, files, l), nil
}

// CommitTable implements table.CatalogIO.
func (l *lake) CommitTable(
	ctx context.Context, id table.Identifier, requirements []table.Requirement, updates []table.Update,
) (table.Metadata, string, error) {
	err := l.client.Commit(ctx, id, requirements, updates)
	if errors.Is(err, outside.ErrConflict) {
		return nil, "", errors.Join(table.ErrCommitFailed, err)
	}
	if err != nil {
		return nil, "", err
	}
	loaded, err := l.client.Load(ctx, id)
	if err != nil {
		return nil, "", err
	}
	return loaded.Metadata, loaded.MetadataLocation, nil
}

const idField, sideField = 1, 2

var (
	schema = iceberg.NewSchema(0,
		iceberg.NestedField{ID: idField, Name: "id", Type: iceberg.PrimitiveTypes.Int64},
		iceberg.NestedField{ID: sideField, Name: "side", Type: iceberg.PrimitiveTypes.String},
		iceberg.NestedField{ID: 3, Name: "note", Type: iceberg.PrimitiveTypes.String})
	bySide = iceberg.NewPartitionSpec(iceberg.PartitionField{
		SourceIDs: []int{sideField}, FieldID: 1000, Name: "side", Transform: iceberg.IdentityTransform{},
	})
)

// lakeTable is a table, and a model of the rows that it should have.
type lakeTable struct {
	*lake
	id            table.Identifier
	key, location string

	want map[int64]string
	// next is the id of the next new row, and batches counts the batches made.
	next    int64
	batches int
}

// create makes an empty table, with properties given as names and values in turn.
func (l *lake) create(name string, properties ...string) *lakeTable {
	return l.createAt(name, l.root+"/"+name, iceberg.UnpartitionedSpec, properties...)
}

func (l *lake) createAt(name, location string, spec *iceberg.PartitionSpec, properties ...string) *lakeTable {
	defaults := []string{"format-version", "2", "write.delete.mode", "merge-on-read", "commit.retry.min-wait-ms", "1"}
	return l.register(name, writeFirstMetadata(l.t, l.files, location, spec, append(defaults, properties...)))
}

func propertiesOf(pairs []string) iceberg.Properties {
	properties := iceberg.Properties{}
	for pair := range slices.Chunk(pairs, 2) {
		properties[pair[0]] = pair[1]
	}
	return properties
}

func writeFirstMetadata(
	t *testing.T, files icebergio.WriteFileIO, location string, spec *iceberg.PartitionSpec, pairs []string,
) string {
	properties := propertiesOf(pairs)
	directory := cmp.Or(properties[table.WriteMetadataPathKey], location+"/metadata")
	metadata := must(table.NewMetadata(schema, spec, table.UnsortedSortOrder, location, properties))(t)
	file := directory + "/00000-" + uuid.NewString() + ".metadata.json"
	require.NoError(t, files.WriteFile(file, must(json.Marshal(metadata))(t)))
	return file
}

func (l *lake) register(name, metadataLocation string) *lakeTable {
	tb := &lakeTable{lake: l, id: table.Identifier{l.namespace, name}, want: map[int64]string{}}
	require.NoError(l.t, l.registry.register(l.t.Context(), tb.id, metadataLocation))
	tb.key, tb.location = l.namespace+":"+name, tb.load().Location()
	return tb
}

// filled makes a table of two files, with the rows 0 to 9 and 10 to 19.
func (l *lake) filled(name string, properties ...string) *lakeTable {
	return l.create(name, properties...).fill()
}

func (tb *lakeTable) fill() *lakeTable {
	tb.add(10)
	tb.add(10)
	return tb
}

func (tb *lakeTable) drop() { require.NoError(tb.t, tb.registry.drop(tb.t.Context(), tb.id)) }

func (tb *lakeTable) load() *table.Table {
	tb.t.Helper()
	return must(tb.LoadTable(tb.t.Context(), tb.id))(tb.t)
}

func (tb *lakeTable) head() int64 { return tb.load().CurrentSnapshot().SnapshotID }

func (tb *lakeTable) snapshots() (ids []int64) {
	for _, snapshot := range tb.load().Metadata().Snapshots() {
		ids = append(ids, snapshot.SnapshotID)
	}
	return ids
}

func (tb *lakeTable) update(updates ...table.Update) {
	tb.t.Helper()
	require.NoError(tb.t, tb.client.Commit(tb.t.Context(), tb.id, nil, updates))
}

func (tb *lakeTable) set(properties ...string) {
	tb.update(table.NewSetPropertiesUpdate(propertiesOf(properties)))
}

func (tb *lakeTable) setRef(name string, kind table.RefType, snapshot int64) {
	tb.update(table.NewSetSnapshotRefUpdate(name, snapshot, kind, 0, 0, 0))
}

func (tb *lakeTable) transact(change func(context.Context, *table.Transaction) error) {
	tb.t.Helper()
	tx := tb.load().NewTransaction()
	require.NoError(tb.t, change(tb.t.Context(), tx))
	must(tx.Commit(tb.t.Context()))(tb.t)
}

// batch makes rows, and puts them in the model. Each batch has a few notes of its own, and so its own dictionary.
func (tb *lakeTable) batch(ids ...int64) arrow.RecordBatch {
	form := must(table.SchemaToArrowSchema(schema, nil, false, false))(tb.t)
	builder := array.NewRecordBuilder(memory.DefaultAllocator, form)
	tb.batches++
	for _, id := range ids {
		side, note := sideOf(id), fmt.Sprint("note ", tb.batches, id%3)
		builder.Field(0).(*array.Int64Builder).Append(id)
		builder.Field(1).(*array.StringBuilder).Append(side)
		builder.Field(2).(*array.StringBuilder).Append(note)
		tb.want[id] = fmt.Sprintf("%d, %s, %s", id, side, note)
	}
	return builder.NewRecordBatch()
}

func (tb *lakeTable) newIDs(count int) (ids []int64) {
	for range count {
		ids = append(ids, tb.next)
		tb.next++
	}
	return ids
}

func (tb *lakeTable) readerOf(batch arrow.RecordBatch) array.RecordReader {
	return must(array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch}))(tb.t)
}

// add commits new rows, in one file for each partition, with names and values for the snapshot's summary.
func (tb *lakeTable) add(count int, summary ...string) { tb.insert(tb.newIDs(count), summary...) }

func (tb *lakeTable) insert(ids []int64, summary ...string) {
	tb.transact(func(ctx context.Context, tx *table.Transaction) error {
		return tx.Append(ctx, tb.readerOf(tb.batch(ids...)), propertiesOf(summary))
	})
}

func (tb *lakeTable) forget(ids []int64) {
	for _, id := range ids {
		delete(tb.want, id)
	}
}

func sideOf(id int64) string { return []string{"even", "odd"}[id%2] }

// withIDs names the rows' partitions too, or a copy-on-write delete would rewrite the files of the others.
func withIDs(ids ...int64) iceberg.BooleanExpression {
	var sides []string
	for _, id := range ids {
		sides = append(sides, sideOf(id))
	}
	inPartitions := iceberg.IsIn(iceberg.Reference("side"), sides...)
	return iceberg.NewAnd(iceberg.IsIn(iceberg.Reference("id"), ids...), inPartitions)
}

// remove deletes rows by position, or as the table's write.delete.mode says.
func (tb *lakeTable) remove(ids ...int64) {
	tb.transact(func(ctx context.Context, tx *table.Transaction) error { return tx.Delete(ctx, withIDs(ids...), nil) })
	tb.forget(ids)
}

func (tb *lakeTable) removeByEquality(ids ...int64) {
	batch := tb.batch(ids...)
	form := arrow.NewSchema(batch.Schema().Fields()[:1], nil)
	keys := array.NewRecordBatch(form, batch.Columns()[:1], batch.NumRows())
	tb.transact(func(ctx context.Context, tx *table.Transaction) error {
		return tx.CommitEqualityDeletes(ctx, []int{idField}, array.IterFromReader(tb.readerOf(keys)), nil)
	})
	tb.forget(ids)
}

// overwrite replaces all the rows by new ones.
func (tb *lakeTable) overwrite(count int) {
	clear(tb.want)
	tb.transact(func(ctx context.Context, tx *table.Transaction) error {
		return tx.Overwrite(ctx, tb.readerOf(tb.batch(tb.newIDs(count)...)), nil)
	})
}

func (tb *lakeTable) rows(options ...table.ScanOption) (rows []string) {
	tb.t.Helper()
	_, batches, err := tb.load().Scan(options...).ToArrowRecords(tb.t.Context())
	require.NoError(tb.t, err)
	for batch, err := range batches {
		require.NoError(tb.t, err)
		for i := range int(batch.NumRows()) {
			var values []string
			for _, column := range batch.Columns() {
				values = append(values, column.ValueStr(i))
			}
			rows = append(rows, strings.Join(values, ", "))
		}
	}
	slices.Sort(rows)
	return rows
}

// check compares the table with its model, and looks for every file that any of its snapshots names.
func (tb *lakeTable) check() {
	tb.t.Helper()
	require.Equal(tb.t, slices.Sorted(maps.Values(tb.want)), tb.rows())
	for _, location := range tb.named() {
		file := must(tb.files.Open(location))(tb.t)
		require.NoError(tb.t, file.Close())
	}
}

// live returns the files of a snapshot, and its manifests.
func (tb *lakeTable) live(snapshot *table.Snapshot) (files []iceberg.DataFile, manifests []string) {
	for _, manifest := range must(snapshot.Manifests(tb.files))(tb.t) {
		manifests = append(manifests, manifest.FilePath())
		for entry, err := range manifest.Entries(tb.files, true) {
			require.NoError(tb.t, err)
			files = append(files, entry.DataFile())
		}
	}
	return files, manifests
}

// current returns the normal locations of the head's files of one content.
func (tb *lakeTable) current(content iceberg.ManifestEntryContent) (locations []string) {
	files, _ := tb.live(tb.load().CurrentSnapshot())
	for _, file := range files {
		if file.ContentType() == content {
			locations = append(locations, storage.Normal(file.FilePath()))
		}
	}
	return locations
}

func (tb *lakeTable) dataFiles() []string { return tb.current(iceberg.EntryContentData) }

// named returns, in order, the normal locations of the table's metadata, its log, and all that its snapshots need.
func (tb *lakeTable) named() []string {
	loaded := tb.load()
	locations := []string{loaded.MetadataLocation()}
	for logged := range loaded.Metadata().PreviousFiles() {
		locations = append(locations, logged.MetadataFile)
	}
	for statistics := range loaded.Metadata().Statistics() {
		locations = append(locations, statistics.StatisticsPath)
	}
	for _, snapshot := range loaded.Metadata().Snapshots() {
		files, manifests := tb.live(&snapshot)
		locations = append(append(locations, snapshot.ManifestList), manifests...)
		for _, file := range files {
			locations = append(locations, file.FilePath())
		}
	}
	for i, location := range locations {
		locations[i] = storage.Normal(location)
	}
	slices.Sort(locations)
	return slices.Compact(locations)
}

// namedLike returns those of some locations whose file's name starts with a prefix.
func namedLike(prefix string, locations []string) []string {
	other := func(location string) bool { return !strings.HasPrefix(path.Base(location), prefix) }
	return slices.DeleteFunc(slices.Clone(locations), other)
}

// statesOf gives each table's outcome, or for a deferred one the reason.
func statesOf(outcomes []contract.TableOutcome) string {
	var states []string
	for _, outcome := range outcomes {
		states = append(states, cmp.Or(string(outcome.Reason), string(outcome.Outcome)))
	}
	return strings.Join(states, " ")
}

func requireStates(t *testing.T, want string, outcomes ...contract.TableOutcome) {
	t.Helper()
	require.Equal(t, want, statesOf(outcomes), "%+v", outcomes)
}

func testLog(t *testing.T) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }
