package api_test

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/api"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/config"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

const (
	lakeSchema = "nodes:\n  Person: {properties: {name: string}}\n"
	lakePolicy = `
permit (principal == Actor::"owner", action, resource);
permit (principal == Actor::"reader", action == Action::"read", resource == Graph::"g");
permit (principal == Actor::"changer", action == Action::"change", resource == Graph::"g");
permit (principal == Actor::"keeper", action in [Action::"maintain", Action::"reclaim", Action::"export"], resource);
`
	lakeTokens = `{"owner":"owner","reader":"reader","changer":"changer","keeper":"keeper"}`
	// The second graph's name is also a route's.
	otherGraph = "config"
)

var eventSchema = iceberg.NewSchema(0,
	iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64, Required: true},
	iceberg.NestedField{ID: 2, Name: "kind", Type: iceberg.PrimitiveTypes.String},
)

// lake is a front end on a cluster of two graphs, with namespace "db" in graph "g".
// The one allowed prefix holds the root, and has a neighbour whose name starts like it.
type lake struct {
	t                   *testing.T
	url                 string
	base, allowed, root string
	// served is the front end's handle on graph "g".
	served *testkit.Graph
	client *rest.Catalog
}

func lakeDeployment(schema string) contract.DeploymentRequest {
	return contract.DeploymentRequest{Policy: lakePolicy, Graphs: []contract.GraphDeclaration{{Name: "g", Schema: schema}, {Name: otherGraph, Schema: schema}}}
}

func newLake(t *testing.T) *lake {
	l := &lake{t: t, base: t.TempDir()}
	l.allowed = l.base + "/lake"
	l.root = l.allowed + "/root"
	_, err := cluster.Apply(t.Context(), l.connect(l.root), "test", lakeDeployment(lakeSchema))
	require.NoError(t, err)
	l.served = l.open()

	tokens, err := access.ParseTokens(lakeTokens)
	require.NoError(t, err)
	settings, err := config.Load("", nil)
	require.NoError(t, err)
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	server := httptest.NewServer(api.NewServer(api.Options{
		Cluster: l.served.Cluster, Tokens: tokens, Settings: settings, Log: log,
		Operations: &operations.Service{Cluster: l.served.Cluster, Settings: settings, Log: log},
	}).Handler)
	t.Cleanup(server.Close)
	l.url = server.URL + "/iceberg"
	l.client = l.clientOf("g")
	return l
}

// clientOf returns iceberg-go's client of a graph, having made namespace "db" there.
func (l *lake) clientOf(warehouse string) *rest.Catalog {
	client, err := rest.NewCatalog(l.t.Context(), "test", l.url, rest.WithOAuthToken("owner"), rest.WithWarehouseLocation(warehouse))
	require.NoError(l.t, err)
	require.NoError(l.t, client.CreateNamespace(l.t.Context(), table.Identifier{"db"}, nil))
	return client
}

func (l *lake) connect(location string) storage.Store {
	store, err := storage.Connect(l.t.Context(), location)
	require.NoError(l.t, err)
	return store
}

// open returns graph "g" as another process with the same settings sees it.
func (l *lake) open() *testkit.Graph {
	g := testkit.OpenGraph(l.t, l.connect(l.root))
	g.Outside = []storage.Store{l.connect(l.allowed)}
	return g
}

func outcomeOf(t *testing.T, result record.Result, key string) contract.TableOutcome {
	i := slices.IndexFunc(result.Outcome.Tables, func(table contract.TableOutcome) bool { return table.TypeKey == key })
	require.GreaterOrEqual(t, i, 0, "the run did not visit %s", key)
	return result.Outcome.Tables[i]
}

// optimize runs in another process, and requires an outcome for one table.
func (l *lake) optimize(key string, want contract.TableState) contract.TableOutcome {
	l.t.Helper()
	outcome := outcomeOf(l.t, l.open().Optimize(), key)
	require.Equal(l.t, want, outcome.Outcome, outcome.Detail)
	return outcome
}

// cleanupOf keeps one commit, and spares nothing for being young.
func cleanupOf(g *testkit.Graph) *reclaim.Cleanup {
	return &reclaim.Cleanup{Graph: g.Graph, Keep: new(uint64(1)), Confirm: true, About: warehouse.About{Nonce: graph.NewID()}, Runs: g.Cluster.OpenRuns(g.Graph, "")}
}

func (l *lake) cleanUp() {
	l.t.Helper()
	_, err := cleanupOf(l.open()).Run(l.t.Context())
	require.NoError(l.t, err)
}

func (l *lake) commits() int { return len(l.served.Log()) }

func (l *lake) create(name string, options ...icebergcatalog.CreateTableOpt) *table.Table {
	l.t.Helper()
	created, err := l.client.CreateTable(l.t.Context(), table.Identifier{"db", name}, eventSchema, options...)
	require.NoError(l.t, err)
	return created
}

func (l *lake) load(name string) *table.Table {
	l.t.Helper()
	loaded, err := l.client.LoadTable(l.t.Context(), table.Identifier{"db", name})
	require.NoError(l.t, err)
	return loaded
}

// events returns a row for each id. Its kind is "even" or "odd".
func events(t *testing.T, ids ...int64) arrow.RecordBatch {
	schema, err := table.SchemaToArrowSchema(eventSchema, nil, false, false)
	require.NoError(t, err)
	rows := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for _, id := range ids {
		rows.Field(0).(*array.Int64Builder).Append(id)
		rows.Field(1).(*array.StringBuilder).Append([]string{"even", "odd"}[id%2])
	}
	return rows.NewRecordBatch()
}

// appending stages rows in a transaction.
func appending(t *testing.T, to *table.Table, ids ...int64) *table.Transaction {
	batch, transaction := events(t, ids...), to.NewTransaction()
	require.NoError(t, transaction.AppendTable(t.Context(), array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch}), 1000, nil))
	return transaction
}

func committed(t *testing.T, transaction *table.Transaction) *table.Table {
	t.Helper()
	next, err := transaction.Commit(t.Context())
	require.NoError(t, err)
	return next
}

// fill appends each id in a commit of its own.
func fill(t *testing.T, to *table.Table, ids ...int64) *table.Table {
	t.Helper()
	for _, id := range ids {
		to = committed(t, appending(t, to, id))
	}
	return to
}

// rowsOf returns a table's rows as iceberg-go reads them: their values as text, in order.
func rowsOf(t *testing.T, of *table.Table, options ...table.ScanOption) (rows []string) {
	t.Helper()
	_, batches, err := of.Scan(options...).ToArrowRecords(t.Context())
	require.NoError(t, err)
	for batch, err := range batches {
		require.NoError(t, err)
		for row := range int(batch.NumRows()) {
			var values []string
			for _, column := range batch.Columns() {
				values = append(values, column.ValueStr(row))
			}
			rows = append(rows, strings.Join(values, " "))
		}
	}
	slices.Sort(rows)
	return rows
}

func eventRows(ids ...int64) (rows []string) {
	for _, id := range ids {
		rows = append(rows, fmt.Sprint(id, " ", []string{"even", "odd"}[id%2]))
	}
	slices.Sort(rows)
	return rows
}

// reply is an HTTP answer, and the error in it if there is one.
type reply struct {
	status int
	body   string
	Error  struct {
		Message, Type string
		Code          int
	}
}

// send makes a request under /iceberg/v1. Any failure must have the specification's shape, and hold no path.
func (l *lake) send(actor, method, path, body string) reply {
	l.t.Helper()
	request, err := http.NewRequestWithContext(l.t.Context(), method, l.url+"/v1"+path, strings.NewReader(body))
	require.NoError(l.t, err)
	request.Header.Set("Authorization", "Bearer "+actor)
	response, err := http.DefaultClient.Do(request)
	require.NoError(l.t, err)
	text, err := io.ReadAll(response.Body)
	require.NoError(l.t, err)
	require.NoError(l.t, response.Body.Close())
	answer := reply{status: response.StatusCode, body: string(text)}
	if answer.status >= http.StatusBadRequest && method != http.MethodHead {
		require.NoError(l.t, json.Unmarshal(text, &answer), answer.body)
		require.Equal(l.t, answer.status, answer.Error.Code)
		require.NotEmpty(l.t, answer.Error.Type)
		require.NotContains(l.t, answer.body, l.base)
		require.NotContains(l.t, answer.body, l.served.Lifetime)
	}
	return answer
}

// update commits updates, which are JSON objects, to a table of "db".
func (l *lake) update(name string, updates ...string) reply {
	l.t.Helper()
	return l.send("owner", http.MethodPost, "/g/namespaces/db/tables/"+name, `{"requirements":[],"updates":[`+strings.Join(updates, ",")+`]}`)
}

func (l *lake) register(name, location string) reply {
	l.t.Helper()
	return l.send("owner", http.MethodPost, "/g/namespaces/db/register", fmt.Sprintf(`{"name":%q,"metadata-location":%q}`, name, location))
}

func (r reply) requireOK(t *testing.T) {
	t.Helper()
	require.Less(t, r.status, http.StatusMultipleChoices, r.body)
}

func (r reply) requireRefusal(t *testing.T, status int, words string) {
	t.Helper()
	require.Equal(t, status, r.status, r.body)
	require.Contains(t, r.Error.Type+": "+r.Error.Message, words)
}

func put(t *testing.T, path string, content []byte) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

// filesUnder lists the files in a directory, which may be missing.
func filesUnder(t *testing.T, dir string) (files []string) {
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	})
	if err != nil {
		require.ErrorIs(t, err, fs.ErrNotExist)
	}
	return files
}
