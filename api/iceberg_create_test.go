package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
)

func (l *lake) namespaceLocation(name string) string {
	properties, err := l.client.LoadNamespaceProperties(l.t.Context(), table.Identifier{name})
	require.NoError(l.t, err)
	require.NotEmpty(l.t, properties["location"])
	return properties["location"]
}

func (l *lake) requireOwnDirectory(of table.Metadata) {
	l.t.Helper()
	require.Equal(l.t, l.served.Store.Location("tables/"+of.TableUUID().String()), of.Location())
}

func TestATablePlacedUnderItsNamespaceGetsItsOwnDirectory(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	asked := l.namespaceLocation("db") + "/t"

	// As Trino creates a table: staged, in a location that must hold no file.
	request := fmt.Sprintf(`{"name":"t","stage-create":true,"location":%q,"schema":%s}`, asked, oneColumn)
	answer := l.send("owner", http.MethodPost, "/g/namespaces/db/tables", request)
	answer.requireOK(t)
	var loaded struct{ Metadata json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(answer.body), &loaded))
	staged, err := table.ParseMetadataBytes(loaded.Metadata)
	require.NoError(t, err)
	l.requireOwnDirectory(staged)
	require.Empty(t, filesUnder(t, staged.Location()))

	for i, spelling := range []string{asked, "file://" + asked + "/", l.namespaceLocation("db")} {
		created := fill(t, l.create(fmt.Sprint("t", i), icebergcatalog.WithLocation(spelling)), 1)
		l.requireOwnDirectory(created.Metadata())
	}
	require.Empty(t, filesUnder(t, l.namespaceLocation("db")))
	l.update("t0", fmt.Sprintf(`{"action":"set-location","location":%q}`, asked)).
		requireRefusal(t, http.StatusBadRequest, "give the statement the table's present location")
}

func TestANamespaceStoresOnlyALocationOfItsOwn(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	usual, copied := l.namespaceLocation("db"), table.Identifier{"copied"}
	require.NoError(t, l.client.CreateNamespace(t.Context(), copied, iceberg.Properties{"location": usual}))
	require.Empty(t, filesUnder(t, l.served.Store.Location("namespaces")))

	_, err := l.client.UpdateNamespaceProperties(t.Context(), copied, nil, iceberg.Properties{"location": l.allowed})
	require.NoError(t, err)
	require.Equal(t, l.allowed, l.namespaceLocation("copied"))
	_, err = l.client.UpdateNamespaceProperties(t.Context(), copied, []string{"location"}, nil)
	require.NoError(t, err)
	require.Equal(t, usual, l.namespaceLocation("copied"))
}

func TestATablesOwnDescriptionCreatesItAgain(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	first := fill(t, l.create("t"), 1)
	require.Equal(t, iceberg.Properties{table.ParquetCompressionKey: "zstd"}, first.Properties())

	described := iceberg.Properties{table.ParquetCompressionKey: "snappy"}
	for _, name := range table.ReservedProperties {
		described[name] = "1"
	}
	location, properties := icebergcatalog.WithLocation(first.Location()), icebergcatalog.WithProperties(described)
	_, err := l.client.CreateTable(t.Context(), table.Identifier{"db", "twin"}, eventSchema, location, properties)
	require.ErrorContains(t, err, `is the directory of table "db:t"`)

	require.NoError(t, l.client.DropTable(t.Context(), first.Identifier()))
	second := l.create("t", location, properties)
	l.requireOwnDirectory(second.Metadata())
	require.NotEqual(t, first.Location(), second.Location())
	require.Equal(t, 1, second.Metadata().Version())
	require.Equal(t, iceberg.Properties{table.ParquetCompressionKey: "snappy"}, second.Properties())
}
