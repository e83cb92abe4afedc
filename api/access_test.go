package api_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

const (
	confinedSchema = `
nodes:
  Person: {properties: {name: string}}
  Secret: {properties: {name: string}}
edges:
  Knows: {from: Person, to: Person}
  SecretLink: {from: Person, to: Secret}
`
	personRow = `{"type":"Person","id":"p","data":{"name":"open"}}` + "\n"
	secretRow = `{"type":"Secret","id":"s","data":{"name":"closed"}}` + "\n"
	edgeRows  = `{"edge":"Knows","id":"k","from":"p","to":"p","data":{}}` + "\n" +
		`{"edge":"SecretLink","id":"l","from":"p","to":"s","data":{}}` + "\n"
)

// confinements each keep the actor "keeper" from the tables that have Secret in their names.
var confinements = map[string]string{
	"permit": `permit (principal == Actor::"keeper", action, resource == Graph::"g")
		when { ["node:Person", "edge:Knows"].contains(context.table) || context.table like "db:open*" };`,
	"forbid": `permit (principal == Actor::"keeper", action, resource == Graph::"g");
		forbid (principal, action, resource) when { context.table like "*:Secret*" && principal == Actor::"keeper" };`,
}

// newConfinedLake has rows in its four declared tables, and the tables db:open and db:Secret.
func newConfinedLake(t *testing.T, rules string) *lake {
	l := newLake(t)
	deployment := lakeDeployment(confinedSchema)
	deployment.Policy = `permit (principal == Actor::"owner", action, resource);` + rules
	_, err := l.served.Cluster.Apply(t.Context(), "test", deployment)
	require.NoError(t, err)
	l.served.Load(0, personRow+secretRow+edgeRows)
	l.create("open")
	l.create("Secret")
	return l
}

func (l *lake) apiOf(actor string) *client.Client {
	return client.New(strings.TrimSuffix(l.url, "/iceberg"), actor)
}

func loadLines(ctx context.Context, g *client.Graph, options client.LoadOptions, lines string) error {
	_, err := g.Load(ctx, options, func(yield func(client.File, error) bool) {
		yield(client.File{Name: "rows", Reader: strings.NewReader(lines)}, nil)
	})
	return err
}

func errorOf[T any](_ T, err error) error { return err }

func requireForbidden(t *testing.T, err error) {
	t.Helper()
	require.True(t, fault.Is(err, contract.CodeForbidden), "%v", err)
}

func TestAPolicyConfinesAnActorToTables(t *testing.T) {
	for form, rules := range confinements {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			l := newConfinedLake(t, rules)
			t.Run("listings", l.testConfinedListings)
			t.Run("reads", l.testConfinedReads)
			t.Run("selections", l.testConfinedSelections)
			t.Run("writes", l.testConfinedWrites)
			t.Run("catalog", l.testConfinedCatalog)
		})
	}
}

func (l *lake) testConfinedListings(t *testing.T) {
	ctx, keeper := t.Context(), l.apiOf("keeper").Graph("g")
	graphs, err := l.apiOf("keeper").Graphs(ctx)
	require.NoError(t, err)
	require.Equal(t, []contract.GraphInfo{{GraphID: "g"}}, graphs.Graphs)
	requireForbidden(t, errorOf(l.apiOf("reader").Graph("g").Status(ctx)))
	requireForbidden(t, errorOf(l.apiOf("reader").Graph("g").Log(ctx)))

	for actor, tables := range map[string]int{"keeper": 3, "owner": 6} {
		status, err := l.apiOf(actor).Graph("g").Status(ctx)
		require.NoError(t, err)
		require.Len(t, status.Tables, tables)
		require.Equal(t, actor == "owner", strings.Contains(fmt.Sprint(status), "Secret"))
	}

	log, err := keeper.Log(ctx)
	require.NoError(t, err)
	var named []string
	for _, commit := range log.Commits {
		named = append(named, commit.Changed.Tables...)
	}
	require.Contains(t, named, "db:open")
	require.NotContains(t, fmt.Sprint(named), "Secret")
}

func (l *lake) testConfinedReads(t *testing.T) {
	ctx, keeper := t.Context(), l.apiOf("keeper").Graph("g")
	require.NoError(t, errorOf(keeper.Get(ctx, contract.GetRequest{Table: "node:Person", ID: "p"})))
	requireForbidden(t, errorOf(keeper.Get(ctx, contract.GetRequest{Table: "node:Secret", ID: "s"})))
	require.NoError(t, errorOf(keeper.Neighbors(ctx, contract.NeighborsRequest{Table: "edge:Knows", ID: "p"})))
	requireForbidden(t, errorOf(keeper.Neighbors(ctx, contract.NeighborsRequest{Table: "edge:SecretLink", ID: "p"})))
	for _, spelling := range []string{"node.Secret", "node:secret", "node:S*", "*", ""} {
		require.Error(t, errorOf(keeper.Get(ctx, contract.GetRequest{Table: spelling, ID: "s"})), spelling)
	}

	var out strings.Builder
	for _, tables := range [][]string{nil, {}, {"node:Secret"}, {"node:Person", "edge:SecretLink"}} {
		requireForbidden(t, keeper.Export(ctx, contract.ExportRequest{Tables: tables}, &out))
	}
	require.NoError(t, keeper.Export(ctx, contract.ExportRequest{Tables: []string{"node:Person"}}, &out))
	require.Equal(t, personRow, out.String())
	require.NoError(t, l.apiOf("owner").Graph("g").Export(ctx, contract.ExportRequest{Tables: []string{}}, &out))
}

func (l *lake) testConfinedSelections(t *testing.T) {
	ctx, keeper := t.Context(), l.apiOf("keeper").Graph("g")
	for _, tables := range [][]string{{"node:Person"}, {"db.open"}, {"db.o*", "edge:K*"}} {
		require.NoError(t, errorOf(keeper.Verify(ctx, contract.VerifyRequest{Tables: tables})))
		require.NoError(t, errorOf(keeper.DryRun(ctx, contract.DryRunRequest{Tables: tables})))
	}
	for _, tables := range [][]string{nil, {"*"}, {"db.*"}, {"db.Secret"}, {"db:?ecret"}, {"db:open", "node:Secret"}} {
		requireForbidden(t, errorOf(keeper.Verify(ctx, contract.VerifyRequest{Tables: tables})))
		requireForbidden(t, errorOf(keeper.DryRun(ctx, contract.DryRunRequest{Tables: tables})))
	}
}

func (l *lake) testConfinedWrites(t *testing.T) {
	ctx, keeper, before := t.Context(), l.apiOf("keeper").Graph("g"), l.commits()
	requireForbidden(t, loadLines(ctx, keeper, client.LoadOptions{}, personRow+secretRow))
	requireForbidden(t, loadLines(ctx, keeper, client.LoadOptions{Mode: contract.LoadOverwrite}, secretRow))
	requireForbidden(t, loadLines(ctx, keeper, client.LoadOptions{Table: "node:Secret"}, "PAR1"))
	requireForbidden(t, errorOf(keeper.Delete(ctx, contract.DeleteRequest{Table: "node:Secret", IDs: []string{"s"}})))
	require.Equal(t, before, l.commits())

	require.NoError(t, loadLines(ctx, keeper, client.LoadOptions{}, personRow))
	require.NoError(t, errorOf(keeper.Delete(ctx, contract.DeleteRequest{Table: "edge:Knows", IDs: []string{"k"}})))
	err := loadLines(ctx, keeper, client.LoadOptions{BatchRows: 1}, personRow+secretRow)
	requireForbidden(t, err)
	require.ErrorContains(t, err, "stays loaded")
	require.Equal(t, before+3, l.commits())
}

func (l *lake) testConfinedCatalog(t *testing.T) {
	const tables, update = "/g/namespaces/db/tables", `"requirements":[],"updates":[]`
	id := func(name string) string { return fmt.Sprintf(`{"namespace":["db"],"name":%q}`, name) }
	create := func(name string) string {
		return fmt.Sprintf(`{"name":%q,"schema":{"type":"struct","fields":[]}}`, name)
	}
	rename := func(from, to string) string { return `{"source":` + id(from) + `,"destination":` + id(to) + "}" }
	change := func(name string) string { return `{"identifier":` + id(name) + "," + update + "}" }
	register := fmt.Sprintf(`{"name":"open9","metadata-location":%q}`, l.load("Secret").MetadataLocation())

	for _, request := range [][3]string{
		{"GET", tables + "/Secret"}, {"GET", tables + "/%53ecret"}, {"HEAD", tables + "/Secret"},
		{"DELETE", tables + "/Secret"}, {"POST", tables + "/Secret", "{" + update + "}"},
		{"POST", tables + "/Secret/metrics", "{}"}, {"GET", "/g/namespaces/node/tables/Secret"},
		{"POST", tables, create("Secret2")}, {"POST", "/g/namespaces/db/register", register},
		{"POST", "/g/tables/rename", rename("Secret", "open2")},
		{"POST", "/g/tables/rename", rename("open", "Secret2")},
		{"POST", "/g/transactions/commit", `{"table-changes":[` + change("open") + "," + change("Secret") + "]}"},
	} {
		require.Equal(t, http.StatusForbidden, l.send("keeper", request[0], request[1], request[2]).status, request)
	}
	for _, request := range [][3]string{
		{"GET", "/config"}, {"GET", "/g/namespaces"}, {"GET", "/g/namespaces/db"}, {"GET", tables + "/open"},
		{"POST", tables + "/open", "{" + update + "}"}, {"POST", tables, create("open2")},
		{"POST", "/g/transactions/commit", `{"table-changes":[` + change("open") + "]}"},
		{"POST", "/g/tables/rename", rename("open2", "open3")}, {"DELETE", tables + "/open3"},
	} {
		l.send("keeper", request[0], request[1], request[2]).requireOK(t)
	}
	listed := l.send("keeper", "GET", tables, "").body
	require.JSONEq(t, `{"identifiers":[`+id("open")+`],"next-page-token":null}`, listed)
	require.Contains(t, l.send("owner", "GET", tables, "").body, "Secret")
}

func TestANamespaceNeedsTheGraphAsAWhole(t *testing.T) {
	l := newConfinedLake(t, confinements["permit"])
	for _, request := range [][3]string{
		{"POST", "/g/namespaces", `{"namespace":["new"]}`}, {"DELETE", "/g/namespaces/db"},
		{"POST", "/g/namespaces/db/properties", `{"updates":{"a":"b"}}`},
	} {
		l.send("keeper", request[0], request[1], request[2]).requireRefusal(t, http.StatusForbidden, "as a whole")
	}
}

func TestAnExportNeedsNoTableThatItLeavesOut(t *testing.T) {
	l := newConfinedLake(t, `permit (principal, action, resource) unless { context.table == "db:Secret" };`)
	var out strings.Builder
	require.NoError(t, l.apiOf("keeper").Graph("g").Export(t.Context(), contract.ExportRequest{}, &out))
	require.Equal(t, personRow+secretRow+edgeRows, out.String())
}
