package api_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
)

// reached loads a table as a client of some version would, and returns its property "name", or "" if there is none.
func (l *lake) reached(client, namespace, name string) string {
	url := l.url + "/v1/g/namespaces/" + namespace + "/tables/" + name
	request, err := http.NewRequestWithContext(l.t.Context(), http.MethodGet, url, nil)
	require.NoError(l.t, err)
	request.Header.Set("Authorization", "Bearer owner")
	request.Header.Set("X-Client-Version", client)
	response, err := http.DefaultClient.Do(request)
	require.NoError(l.t, err)
	var loaded struct {
		Metadata struct{ Properties struct{ Name string } }
	}
	require.NoError(l.t, json.NewDecoder(response.Body).Decode(&loaded))
	require.NoError(l.t, response.Body.Close())
	require.Contains(l.t, []int{http.StatusOK, http.StatusNotFound}, response.StatusCode)
	return loaded.Metadata.Properties.Name
}

func TestAPlusInAPathMeansWhatItsClientMeant(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	require.NoError(t, l.client.CreateNamespace(t.Context(), table.Identifier{"my db"}, nil))
	for _, id := range []table.Identifier{
		{"db", "a b"}, {"db", "a+b"}, {"db", "only space"}, {"db", "only+plus"}, {"db", "c++ ü"}, {"my db", "x+y"},
	} {
		name := icebergcatalog.WithProperties(iceberg.Properties{"name": id[1]})
		_, err := l.client.CreateTable(t.Context(), id, eventSchema, name)
		require.NoError(t, err)
	}
	const java, python, unknown = "Apache Iceberg 1.4.1 (commit 445664f)", "PyIceberg 0.11.1", ""
	for _, c := range []struct{ client, namespace, path, want string }{
		{java, "db", "a+b", "a b"},
		{java, "db", "a%20b", "a b"},
		{java, "db", "a%2Bb", "a+b"},
		{java, "db", "c%2B%2B+%C3%BC", "c++ ü"},
		{java, "db", "only+plus", ""},
		{java, "my+db", "x%2By", "x+y"},
		{python, "db", "a+b", "a+b"},
		{python, "db", "a%2Bb", "a+b"},
		{python, "db", "only+space", ""},
		{python, "db", "c++%20%C3%BC", "c++ ü"},
		{unknown, "db", "a+b", "a+b"},
		{unknown, "db", "only+space", "only space"},
		{unknown, "db", "only+plus", "only+plus"},
		{unknown, "db", "only%2Bspace", ""},
		{unknown, "db", "c%2B%2B+%C3%BC", "c++ ü"},
		{unknown, "my+db", "x+y", "x+y"},
	} {
		require.Equal(t, c.want, l.reached(c.client, c.namespace, c.path), "%+v", c)
	}
	l.send("owner", http.MethodDelete, "/g/namespaces/db/tables/only+space", "").requireOK(t)
	require.NotContains(t, l.served.Status(), "db:only space")
}
