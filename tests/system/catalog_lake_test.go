package system

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
)

const (
	// otherCatalog is a variable with the URL of a REST catalog to use in place of memoryCatalog.
	// It must take tables in local directories, and need no token.
	otherCatalog = "GRAPHKEEP_TEST_REST_CATALOG"
	lakeToken    = "token-of-the-lake"
)

// lake is a namespace of someone else's catalog. The program reaches it through a proxy that the test can break.
// The test writes and reads it with iceberg-go, around the proxy.
type lake struct {
	t         testing.TB
	namespace string
	dir       string
	client    *rest.Catalog
	proxy     *httptest.Server
	hook      atomic.Pointer[passage]

	mu sync.Mutex
	// rows holds the ids that each table must have, by its name.
	rows   map[string][]int64
	lastID int64
}

// newLake makes empty tables.
func newLake(t testing.TB, names ...string) *lake {
	address, namespace := os.Getenv(otherCatalog), "db"+strings.ReplaceAll(uuid.NewString(), "-", "")
	if address == "" {
		address, namespace = newMemoryCatalog(t).URL, "db"
	}
	l := lakeAt(t, address, namespace, t.TempDir())
	require.NoError(t, l.client.CreateNamespace(t.Context(), table.Identifier{namespace}, nil))
	for _, name := range names {
		l.create(name)
	}
	return l
}

func lakeAt(t testing.TB, address, namespace, dir string) *lake {
	client, err := rest.NewCatalog(t.Context(), "test", address)
	require.NoError(t, err)
	upstream, err := url.Parse(address)
	require.NoError(t, err)
	l := &lake{t: t, namespace: namespace, dir: dir, client: client, rows: map[string][]int64{}}
	server := l.guard(httputil.NewSingleHostReverseProxy(upstream))
	l.intercept(passOn)
	l.proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(*l.hook.Load())(w, r, server)
	}))
	t.Cleanup(l.proxy.Close)
	return l
}

// guard asks for the token, and hides the namespaces of other tests.
func (l *lake) guard(upstream http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer "+lakeToken:
			refuseREST(w, r, http.StatusUnauthorized, "NotAuthorizedException")
		case r.URL.Path == "/v1/namespaces" && r.URL.Query().Get("parent") == "":
			answerREST(w, map[string]any{"namespaces": [][]string{{l.namespace}}})
		default:
			upstream.ServeHTTP(w, r)
		}
	})
}

func (l *lake) intercept(hook passage) { l.hook.Store(&hook) }

// env gives a process the catalog under a name.
func (l *lake) env(name string) []string {
	prefix := "PYICEBERG_CATALOG__" + strings.ToUpper(name)
	return []string{prefix + "__URI=" + l.proxy.URL, prefix + "__TOKEN=" + lakeToken}
}

func (l *lake) key(name string) string { return l.namespace + ":" + name }

func (l *lake) names() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.rows))
}

func (l *lake) create(name string) {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
	_, err := l.client.CreateTable(l.t.Context(), table.Identifier{l.namespace, name}, schema,
		catalog.WithLocation("file://"+filepath.Join(l.dir, name)),
		catalog.WithProperties(iceberg.Properties{"write.delete.mode": "merge-on-read"}))
	require.NoError(l.t, err)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rows[name] = nil
}

func (l *lake) drop(name string) {
	require.NoError(l.t, l.client.DropTable(l.t.Context(), table.Identifier{l.namespace, name}))
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.rows, name)
}

func (l *lake) load(name string) *table.Table {
	loaded, err := l.client.LoadTable(l.t.Context(), table.Identifier{l.namespace, name})
	require.NoError(l.t, err)
	return loaded
}

func (l *lake) addFile(name string) { l.addFiles(name, 1) }

// addFiles commits files of two rows each.
func (l *lake) addFiles(name string, files int) { l.addRows(name, files, 2) }

// addRows commits files of so many rows each, and returns their size.
func (l *lake) addRows(name string, files, rows int) (bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	loaded := l.load(name)
	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true}}, nil)
	var written []iceberg.DataFile
	for range files {
		builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
		for range rows {
			l.lastID++
			l.rows[name] = append(l.rows[name], l.lastID)
			builder.Field(0).(*array.Int64Builder).Append(l.lastID)
		}
		batch := func(yield func(arrow.RecordBatch, error) bool) { yield(builder.NewRecordBatch(), nil) }
		for file, err := range table.WriteRecords(l.t.Context(), loaded, schema, batch) {
			require.NoError(l.t, err)
			written, bytes = append(written, file), bytes+int(file.FileSizeBytes())
		}
	}
	for ; ; loaded = l.load(name) {
		transaction := loaded.NewTransaction()
		require.NoError(l.t, transaction.AddDataFiles(l.t.Context(), written, nil))
		if _, err := transaction.Commit(l.t.Context()); !errors.Is(err, table.ErrCommitFailed) {
			require.NoError(l.t, err)
			return bytes
		}
	}
}

// deleteRow commits a position delete of the newest row.
func (l *lake) deleteRow(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := len(l.rows[name]) - 1
	_, err := l.load(name).Delete(l.t.Context(), iceberg.EqualTo(iceberg.Reference("id"), l.rows[name][last]), nil)
	require.NoError(l.t, err)
	l.rows[name] = l.rows[name][:last]
}

// fragment gives every table work for an optimize.
func (l *lake) fragment() {
	for _, name := range l.names() {
		l.addFiles(name, 2)
		l.deleteRow(name)
	}
}

// snapshotsOf returns the ids of the snapshots that an operation added to a table.
func (l *lake) snapshotsOf(name, operation string) (ids []uint64) {
	for _, snapshot := range l.load(name).Metadata().Snapshots() {
		if snapshot.Summary.Properties["graphkeep.operation"] == operation {
			ids = append(ids, uint64(snapshot.SnapshotID))
		}
	}
	return ids
}

// filesOf returns the paths of a snapshot's manifest list, manifests and live files.
func (l *lake) filesOf(snapshot table.Snapshot) []string {
	locations := []string{snapshot.ManifestList}
	manifests, err := snapshot.Manifests(icebergio.LocalFS{})
	require.NoError(l.t, err)
	for _, manifest := range manifests {
		locations = append(locations, manifest.FilePath())
		for entry, err := range manifest.Entries(icebergio.LocalFS{}, true) {
			require.NoError(l.t, err)
			locations = append(locations, entry.DataFile().FilePath())
		}
	}
	for i, location := range locations {
		locations[i] = strings.TrimPrefix(location, "file://")
	}
	return locations
}

// stored returns the paths of a table's files, but for its metadata JSON.
func (l *lake) stored(name string) (paths []string) {
	err := filepath.WalkDir(filepath.Join(l.dir, name), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(path, ".metadata.json") {
			paths = append(paths, path)
		}
		return err
	})
	require.NoError(l.t, err)
	return paths
}

// requireWhole checks that each table has the rows that were written, and each snapshot its files.
func (l *lake) requireWhole() {
	l.t.Helper()
	for _, name := range l.names() {
		for _, snapshot := range l.load(name).Metadata().Snapshots() {
			for _, path := range l.filesOf(snapshot) {
				require.FileExists(l.t, path)
			}
		}
		l.requireRows(name)
	}
}

func (l *lake) requireRows(name string) {
	l.t.Helper()
	_, batches, err := l.load(name).Scan().ToArrowRecords(l.t.Context())
	require.NoError(l.t, err)
	var ids []int64
	for batch, err := range batches {
		require.NoError(l.t, err)
		ids = append(ids, batch.Column(0).(*array.Int64).Int64Values()...)
	}
	slices.Sort(ids)
	l.mu.Lock()
	defer l.mu.Unlock()
	require.Equal(l.t, slices.Sorted(slices.Values(l.rows[name])), ids, name)
}

// requireTidy checks that each table is one snapshot of one data file, and that no other file is left.
func (l *lake) requireTidy() {
	l.t.Helper()
	l.requireWhole()
	for _, name := range l.names() {
		snapshots := l.load(name).Metadata().Snapshots()
		require.Len(l.t, snapshots, 1, name)
		files := l.filesOf(snapshots[0])
		require.ElementsMatch(l.t, files, l.stored(name), name)
		require.Equal(l.t, 1, strings.Count(strings.Join(files, " "), ".parquet"), name)
	}
}

func answerREST(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the caller may have been killed
}

// refuseREST echoes the request's host and credential, as a careless server may.
func refuseREST(w http.ResponseWriter, r *http.Request, status int, kind string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	message := fmt.Sprintf("%s refuses %s", r.Host, r.Header.Get("Authorization"))
	answerREST(w, map[string]any{"error": map[string]any{"type": kind, "code": status, "message": message}})
}

// memoryCatalog is a REST catalog of one namespace, whose rules are iceberg-go's.
type memoryCatalog struct {
	*httptest.Server
	mu     sync.Mutex
	tables map[string]loadedTable
	// fileless keeps it from writing metadata files.
	fileless bool
}

type loadedTable struct {
	Location string         `json:"metadata-location"`
	Metadata table.Metadata `json:"metadata"`
}

func newMemoryCatalog(t testing.TB) *memoryCatalog {
	c := &memoryCatalog{tables: map[string]loadedTable{}}
	empty := func(w http.ResponseWriter, _ *http.Request) { answerREST(w, struct{}{}) }
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v1/config", empty)
	routes.HandleFunc("/v1/namespaces", empty)
	routes.HandleFunc("GET /v1/namespaces/{namespace}/tables", c.list)
	routes.HandleFunc("POST /v1/namespaces/{namespace}/tables", c.create)
	routes.HandleFunc("/v1/namespaces/{namespace}/tables/{table}", c.serveTable)
	c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(c.Close)
	return c
}

func (c *memoryCatalog) list(w http.ResponseWriter, r *http.Request) {
	var identifiers []map[string]any
	for name := range c.tables {
		identifiers = append(identifiers, map[string]any{"namespace": []string{r.PathValue("namespace")}, "name": name})
	}
	answerREST(w, map[string]any{"identifiers": identifiers})
}

func (c *memoryCatalog) create(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Name, Location string
		Schema         *iceberg.Schema
		Properties     iceberg.Properties
	}
	var metadata table.Metadata
	err := json.NewDecoder(r.Body).Decode(&asked)
	if err == nil {
		metadata, err = table.NewMetadata(asked.Schema, nil, table.UnsortedSortOrder, asked.Location, asked.Properties)
	}
	if err != nil {
		refuseREST(w, r, http.StatusBadRequest, "BadRequestException")
		return
	}
	c.store(w, r, asked.Name, metadata)
}

func (c *memoryCatalog) serveTable(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("table")
	current, exists := c.tables[name]
	switch {
	case !exists:
		refuseREST(w, r, http.StatusNotFound, "NoSuchTableException")
	case r.Method == http.MethodGet:
		answerREST(w, current)
	case r.Method == http.MethodPost:
		c.commit(w, r, name)
	case r.Method == http.MethodDelete:
		delete(c.tables, name)
		fallthrough
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}

func (c *memoryCatalog) commit(w http.ResponseWriter, r *http.Request, name string) {
	var commit struct {
		Requirements table.Requirements
		Updates      table.Updates
	}
	if err := json.NewDecoder(r.Body).Decode(&commit); err != nil {
		refuseREST(w, r, http.StatusBadRequest, "BadRequestException")
		return
	}
	current := c.tables[name]
	for _, requirement := range commit.Requirements {
		if requirement.Validate(current.Metadata) != nil {
			refuseREST(w, r, http.StatusConflict, "CommitFailedException")
			return
		}
	}
	next, err := table.UpdateTableMetadata(current.Metadata, commit.Updates, current.Location)
	if err != nil {
		refuseREST(w, r, http.StatusBadRequest, "ValidationException")
		return
	}
	c.store(w, r, name, next)
}

func (c *memoryCatalog) store(w http.ResponseWriter, r *http.Request, name string, metadata table.Metadata) {
	location := metadata.Location() + "/metadata/" + uuid.NewString() + ".metadata.json"
	data, err := json.Marshal(metadata)
	if err == nil && !c.fileless {
		err = icebergio.LocalFS{}.WriteFile(location, data)
	}
	if err != nil {
		refuseREST(w, r, http.StatusInternalServerError, err.Error())
		return
	}
	c.tables[name] = loadedTable{location, metadata}
	answerREST(w, c.tables[name])
}
