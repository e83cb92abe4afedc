package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
)

const oneColumn = `{"type":"struct","fields":[{"id":1,"name":"id","type":"long","required":true}]}`

// creation is the change that makes a table of "db". first, if any, is an update and a comma.
func creation(name, first string) string {
	return fmt.Sprintf(`{"identifier":{"namespace":["db"],"name":%q},"requirements":[{"type":"assert-create"}],"updates":[%s
		{"action":"add-schema","schema":%s},{"action":"set-current-schema","schema-id":-1},
		{"action":"add-spec","spec":{"spec-id":0,"fields":[]}},{"action":"set-default-spec","spec-id":-1},
		{"action":"add-sort-order","sort-order":{"order-id":0,"fields":[]}},{"action":"set-default-sort-order","sort-order-id":-1}]}`, name, first, oneColumn)
}

// createMany makes tables of "db" in one commit, and returns their names in order.
func (l *lake) createMany(count int) (names []string) {
	var changes []string
	for i := range count {
		names = append(names, fmt.Sprintf("t%03d", i))
		changes = append(changes, creation(names[i], ""))
	}
	l.send("owner", http.MethodPost, "/g/transactions/commit", `{"table-changes":[`+strings.Join(changes, ",")+`]}`).requireOK(l.t)
	return names
}

func TestEachCatalogRouteNeedsItsAction(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.create("t")
	var config struct {
		Overrides struct{ Prefix string }
		Endpoints []string
	}
	for _, actor := range []string{"reader", "changer"} {
		require.NoError(t, json.Unmarshal([]byte(l.send(actor, http.MethodGet, "/config", "").body), &config))
		require.Equal(t, "g", config.Overrides.Prefix, "the only graph that the actor may use")
	}
	l.send("owner", http.MethodGet, "/config", "").requireRefusal(t, http.StatusBadRequest, "set the client's warehouse")
	l.send("keeper", http.MethodGet, "/config?warehouse=g", "").requireRefusal(t, http.StatusForbidden, "ForbiddenException")
	l.send("owner", http.MethodGet, "/config?warehouse=none", "").requireRefusal(t, http.StatusNotFound, "NoSuchWarehouseException")
	l.send("nobody", http.MethodGet, "/config?warehouse=g", "").requireRefusal(t, http.StatusUnauthorized, "NotAuthorizedException")

	require.Len(t, config.Endpoints, 15)
	for _, endpoint := range append(config.Endpoints, "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}/metrics") {
		method, path, _ := strings.Cut(strings.NewReplacer("/v1/{prefix}", "", "{namespace}", "db", "{table}", "t").Replace(endpoint), " ")
		permitted, denied := "changer", "reader"
		if method == http.MethodGet || method == http.MethodHead || strings.HasSuffix(path, "/metrics") {
			permitted, denied = denied, permitted
		}
		before := l.commits()
		require.Equal(t, http.StatusUnauthorized, l.send("nobody", method, "/g"+path, "{}").status, endpoint)
		require.Equal(t, http.StatusForbidden, l.send(denied, method, "/g"+path, "{}").status, endpoint)
		require.Equal(t, http.StatusForbidden, l.send("keeper", method, "/g"+path, "{}").status, endpoint)
		require.Equal(t, http.StatusForbidden, l.send(permitted, method, "/"+otherGraph+path, "{}").status, endpoint)
		require.Equal(t, before, l.commits())
		require.Contains(t, []int{200, 204, 400, 409}, l.send(permitted, method, "/g"+path, "{}").status, endpoint)
		if l.commits() > before {
			l.create("t")
		}
	}
}

func TestBadCatalogRequestsAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.create("t")
	before := l.commits()
	const commit, tables = "POST /g/namespaces/db/tables/t", "POST /g/namespaces/db/tables"
	for _, c := range []struct {
		request, body string
		status        int
		words         string
	}{
		{"GET /g/namespaces/db/views", "", 404, "no such route"},
		{"PUT /g/namespaces/db", "", 405, "does not take this method"},
		{"GET /none/namespaces", "", 404, "NoSuchWarehouseException"},
		{"GET /g/namespaces/none", "", 404, "NoSuchNamespaceException"},
		{"GET /g/namespaces?parent=none", "", 404, "NoSuchNamespaceException"},
		{"GET /g/namespaces/none/tables", "", 404, "NoSuchNamespaceException: Namespace does not exist: none"},
		{"GET /g/namespaces/db/tables/none", "", 404, "NoSuchTableException: Table does not exist: db.none"},
		{"DELETE /g/namespaces/db/tables/none", "", 404, "NoSuchTableException"},
		{"POST /g/namespaces/db/tables/none", "{}", 404, "NoSuchTableException"},
		{"POST /g/namespaces/none/tables/t", creation("t", ""), 404, "NoSuchNamespaceException"},
		{"GET /g/namespaces?pageSize=0", "", 400, "pageSize"},
		{"GET /g/namespaces?pageToken=*", "", 400, "page token"},
		{"GET /g/namespaces/db%1F/tables", "", 400, "cannot be a name"},
		{"GET /g/namespaces/db/tables/%FF", "", 400, "cannot be a name"},
		{"DELETE /g/namespaces/db", "", 409, "NamespaceNotEmptyException"},
		{"POST /g/namespaces", `{"namespace":["db"]}`, 409, "AlreadyExistsException"},
		{"POST /g/namespaces", `{"namespace":[]}`, 400, "1 to 16 levels"},
		{"POST /g/namespaces", `{"namespace":"db"}`, 400, `field "namespace" has the wrong type`},
		{"POST /g/namespaces", `{"namespace":["a\n"]}`, 400, "cannot be a name"},
		{"POST /g/namespaces", `{"namespace":["` + strings.Repeat("n", 513) + `"]}`, 400, "512 bytes"},
		{"POST /g/namespaces", `{"namespace":["a"],"properties":{"k":"` + strings.Repeat("v", 256<<10) + `"}}`, 400, "256 KiB"},
		{"POST /g/namespaces", `{"namespace":["a"],"namespace":["b"]}`, 400, "repeats a field"},
		{"POST /g/namespaces/db/properties", `{"updates":{"k":"v"},"removals":["k"]}`, 422, "UnprocessableEntityException"},
		{tables, `{"name":"t","schema":` + oneColumn + `}`, 409, "AlreadyExistsException"},
		{tables, `{"name":"t","stage-create":true,"schema":` + oneColumn + `}`, 409, "AlreadyExistsException"},
		{tables, `{"name":"u"}`, 400, "needs a schema"},
		{tables, `{"name":"u","schema":{"type":"struct","fields":[{"id":1,"name":"a","type":"text","required":true}]}}`, 400, "not the request"},
		{tables, `{"name":"u","schema":` + oneColumn + `,"properties":{"format-version":"4"}}`, 400, "do not make a valid table"},
		{tables, `{"name":"u","schema":` + oneColumn + `,"partition-spec":{"fields":[{"source-id":9,"name":"p","transform":"identity"}]}}`, 400, "do not make a valid table"},
		{commit, "", 400, "not the request"},
		{commit, `{"updates":[`, 400, "malformed"},
		{commit, strings.Repeat("[", 200), 400, "nested deeper"},
		{commit, strings.Repeat(" ", 16<<20+1), 413, "16 MiB"},
		{commit, `{"identifier":{"namespace":["db"],"name":"u"}}`, 400, "another table"},
		{commit, `{"requirements":[null]}`, 400, "unknown or malformed"},
		{commit, `{"updates":[null]}`, 400, "unknown or malformed"},
		{commit, `{"requirements":[{"type":"assert-luck"}]}`, 400, `requirement "assert-luck" is unknown`},
		{commit, `{"updates":[{"action":"add-snapshot"}]}`, 400, `update "add-snapshot" is unknown or malformed`},
		{commit, `{"requirements":[{"type":"assert-current-schema-id","current-schema-id":5}]}`, 409, "CommitFailedException"},
		{commit, `{"requirements":[{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":5}]}`, 409, "CommitFailedException"},
		{commit, `{"updates":[{"action":"set-current-schema","schema-id":5}]}`, 400, "set-current-schema, is refused: the schema must exist"},
		{"POST /g/namespaces/db/tables/u", `{"requirements":[{"type":"assert-create"}]}`, 400, "without a schema"},
		{"POST /g/tables/rename", `{"source":{"namespace":["db"],"name":"t"},"destination":{"namespace":["db"],"name":"t"}}`, 409, "AlreadyExistsException"},
		{"POST /g/tables/rename", `{"source":{"namespace":["db"],"name":"t"},"destination":{"namespace":["none"],"name":"t"}}`, 404, "NoSuchNamespaceException"},
		{"POST /g/transactions/commit", `{"table-changes":[]}`, 400, "1 to 1000 tables"},
		{"POST /g/transactions/commit", `{"table-changes":[` + creation("u", "") + "," + creation("u", "") + `]}`, 400, "twice"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		answer := l.send("owner", method, path, c.body)
		require.Equal(t, c.status, answer.status, "%s %.100s: %s", c.request, c.body, answer.body)
		answer.requireRefusal(t, c.status, c.words)
	}

	l.send("owner", http.MethodPost, "/g/namespaces/db/tables/t", `{"requirements":[{"type":"assert-ref-snapshot-id","ref":"main"}],"later":1}`).requireOK(t)
	require.Equal(t, before, l.commits(), "neither a refusal nor an empty change is a commit")
}

func TestGraphTablesAreReadButNotWritten(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.served.Load(0, `{"type":"Person","id":"a","data":{"name":"Ann"}}`, `{"type":"Person","id":"b","data":{"name":"Bo"}}`)
	l.served.Load(0, `{"type":"Person","id":"a","data":{"name":"Anna"}}`)
	people, err := l.client.LoadTable(t.Context(), table.Identifier{"node", "Person"})
	require.NoError(t, err)
	require.Equal(t, []string{"a Anna", "b Bo"}, rowsOf(t, people))

	l.create("t")
	before := l.commits()
	const person, own = `{"namespace":["node"],"name":"Person"}`, `{"namespace":["db"],"name":"t"}`
	for _, c := range [][3]string{
		{"POST", "/namespaces/node/tables/Person", `{"updates":[{"action":"remove-snapshot-ref","ref-name":"main"}]}`},
		{"DELETE", "/namespaces/node/tables/Person"},
		{"POST", "/namespaces/edge/tables", `{"name":"Knows","schema":` + oneColumn + `}`},
		{"POST", "/namespaces/edge/register", `{"name":"Knows","metadata-location":"/x"}`},
		{"POST", "/namespaces", `{"namespace":["node","inner"]}`},
		{"POST", "/namespaces/node/properties", `{"updates":{"k":"v"}}`},
		{"DELETE", "/namespaces/edge"},
		{"POST", "/tables/rename", `{"source":` + person + `,"destination":{"namespace":["db"],"name":"u"}}`},
		{"POST", "/tables/rename", `{"source":` + own + `,"destination":{"namespace":["node"],"name":"City"}}`},
		{"POST", "/transactions/commit", `{"table-changes":[` + creation("u", "") + `,{"identifier":` + person + `}]}`},
	} {
		l.send("owner", c[0], "/g"+c[1], c[2]).requireRefusal(t, http.StatusBadRequest, "belongs to the graph's schema")
	}
	l.register("copy", people.MetadataLocation()).requireRefusal(t, http.StatusBadRequest, "may not share")
	require.Equal(t, before, l.commits())
}

func TestTheGraphsOwnCommandsLeaveTheCatalogAlone(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	events := fill(t, l.create("events"), 1)
	for i := range 70 {
		require.NoError(t, l.client.CreateNamespace(t.Context(), table.Identifier{fmt.Sprint("n", i)}, iceberg.Properties{"text": strings.Repeat("x", 1000)}))
	}
	const person = `{"type":"Person","id":"a","data":{"name":"Ann"}}`
	l.served.Load(0, person)
	applied, err := l.served.Cluster.Apply(t.Context(), "test", lakeDeployment(lakeSchema+"  City: {properties: {name: string}}\n"))
	require.NoError(t, err)
	require.Len(t, applied.Changes, 2, "a type for each graph")
	l.optimize("db:events", contract.TableUnchanged)
	l.cleanUp()

	require.Equal(t, []string{person}, l.served.Export(""))
	require.Len(t, l.served.Status(), 3)
	require.Equal(t, events.MetadataLocation(), l.load("events").MetadataLocation())
	commit, err := os.Stat(l.served.Store.Location(graph.CommitKey(l.served.Log()[0].Commit)))
	require.NoError(t, err)
	require.Less(t, commit.Size(), int64(2000))

	// What the front end has cached would hide a page or a property that cleanup took.
	require.Len(t, filesUnder(t, l.served.Store.Location("namespaces")), 70)
	fresh := l.open()
	_, head, err := fresh.Head(t.Context())
	require.NoError(t, err)
	count := 0
	for _, err := range fresh.NamespacesFrom(t.Context(), head, "", "") {
		require.NoError(t, err)
		count++
	}
	require.Equal(t, 71, count)
	require.NoError(t, l.client.DropNamespace(t.Context(), table.Identifier{"n0"}))
	l.cleanUp()
	require.Len(t, filesUnder(t, l.served.Store.Location("namespaces")), 69)
}

func TestListingsComeInPages(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	names := l.createMany(150)
	top := []table.Identifier{{"a"}, {"db"}, {"db2"}, {"edge"}, {"m"}, {"node"}, {"z"}}
	for _, namespace := range []table.Identifier{{"a"}, {"db", "inner"}, {"db2"}, {"m", "deep", "deeper"}, {"z"}} {
		require.NoError(t, l.client.CreateNamespace(t.Context(), namespace, nil))
		_, err := l.client.CreateTable(t.Context(), append(namespace, "t000"), eventSchema)
		require.NoError(t, err)
	}
	for _, size := range []int{1, 2, 7, 50, 150, 1000} {
		ctx := l.client.SetPageSize(t.Context(), size)
		var listed []string
		for id, err := range l.client.ListTables(ctx, table.Identifier{"db"}) {
			require.NoError(t, err)
			listed = append(listed, icebergcatalog.TableNameFromIdent(id))
		}
		require.Equal(t, names, listed, size)
		namespaces, err := l.client.ListNamespaces(ctx, nil)
		require.NoError(t, err)
		require.Equal(t, top, namespaces, size)
	}
	require.JSONEq(t, `{"namespaces":[["m","deep"]],"next-page-token":null}`, l.send("owner", http.MethodGet, "/g/namespaces?parent=m", "").body)
	require.JSONEq(t, `{"identifiers":[],"next-page-token":null}`, l.send("owner", http.MethodGet, "/g/namespaces/edge/tables?pageToken=", "").body)
	require.Equal(t, 2, strings.Count(l.send("owner", http.MethodGet, "/g/namespaces/db/tables?pageSize=2", "").body, `"name"`))
	l.send("owner", http.MethodDelete, "/g/namespaces/m", "").requireRefusal(t, http.StatusConflict, `it holds "deep"`)
}

func TestNamesThatLookAlikeStayApart(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	keys := map[string]table.Identifier{
		"a.b:c":        {"a", "b", "c"},
		"a%2Eb:c":      {"a.b", "c"},
		"a:b.c":        {"a", "b.c"},
		"a:b%3Ac":      {"a", "b:c"},
		"a%3Ab:c":      {"a:b", "c"},
		"a%252Eb:c":    {"a%2Eb", "c"},
		"a+bü:c d%2C+": {"a+bü", "c d,+"},
		"node%3Ax:y":   {"node:x", "y"},
	}
	for key, id := range keys {
		if err := l.client.CreateNamespace(t.Context(), id[:len(id)-1], nil); err != nil {
			require.ErrorIs(t, err, icebergcatalog.ErrNamespaceAlreadyExists)
		}
		_, err := l.client.CreateTable(t.Context(), id, eventSchema, icebergcatalog.WithProperties(iceberg.Properties{"key": key}))
		require.NoError(t, err, key)
	}
	for key, id := range keys {
		require.Contains(t, l.served.Status(), key)
		loaded, err := l.client.LoadTable(t.Context(), id)
		require.NoError(t, err)
		require.Equal(t, key, loaded.Properties()["key"])
		found := false
		for listed, err := range l.client.ListTables(t.Context(), id[:len(id)-1]) {
			require.NoError(t, err)
			found = found || slices.Equal(listed, id)
		}
		require.True(t, found, key)
	}
}
