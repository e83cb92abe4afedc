package outside_test

import (
	"database/sql"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached/outside"
)

func TestResolveAgreesWithPyIceberg(t *testing.T) {
	script, err := filepath.Abs("testdata/settings.py")
	require.NoError(t, err)
	outside.WithSettings(t, "", outside.SettingsText, "catalog:\n  lake:\n    token: from-a-later-file\n")
	t.Setenv("PYICEBERG_CATALOG__LAKE__S3__REGION", "From-Variable")
	t.Setenv("pyiceberg_catalog__lake__oauth2_server_uri", "https://example.invalid/a__b_c")
	t.Setenv("PYICEBERG_CATALOG__MY_HIVE__URI", "thrift://example.invalid")
	names := []string{"LAKE", "files", "aws", "my-hive"}
	var want map[string]iceberg.Properties
	require.NoError(t, json.Unmarshal(testkit.Python(t, script, names...), &want))
	for _, name := range names {
		require.Equal(t, outside.Settings{Name: name, Properties: want[name]}, outside.MustResolve(t, name, nil))
	}
}

func TestPostgresConforms(t *testing.T) {
	server := testkit.StartPostgres(t)
	address := server.NewDatabase(t)
	uri := strings.Replace(address, "postgres://test", "postgresql+psycopg2://test:"+outside.Secret+"/#?", 1)
	outside.RequireTells(t, outside.ConnectError(t, iceberg.Properties{"uri": uri}), "holds no Iceberg catalog")
	mistakes := map[string][2]string{"does not exist": {"/postgres?", "/x?"}, "credential": {"test:", "x:"}}
	for words, change := range mistakes {
		wrong := strings.Replace(uri, change[0], change[1], 1)
		outside.RequireTells(t, outside.ConnectError(t, iceberg.Properties{"uri": wrong}), words)
	}

	db, err := sql.Open("pgx", address)
	require.NoError(t, err)
	location := outside.WriteTable(t)
	outside.Execute(t, db, outside.OlderSchema)
	outside.Execute(t, db, "INSERT INTO iceberg_tables VALUES ('lake', 'db', 'orders', $1, NULL)", location)
	require.NoError(t, db.Close())
	client := outside.MustConnect(t, iceberg.Properties{"uri": uri})
	outside.Conform(t, client)

	server.Stop()
	for range 2 {
		_, err = client.Load(outside.Impatient(t), outside.Orders)
		require.ErrorIs(t, err, outside.ErrUnavailable)
	}
	server.Start()
	outside.MustLoad(t, client, outside.Orders)
}

func TestPyIcebergGoesOnAfterACommit(t *testing.T) {
	if exec.CommandContext(t.Context(), testkit.Tool(t, "python"), "-c", "import sqlalchemy").Run() != nil {
		t.Skip("PyIceberg's SQL catalog needs SQLAlchemy")
	}
	dir := filepath.Join(t.TempDir(), "my lake")
	require.NoError(t, os.Mkdir(dir, 0o777))
	uri := "sqlite:///" + dir + "/catalog.db"
	write := func() string { return string(testkit.Python(t, "testdata/lake.py", uri, "file://"+dir)) }
	write()
	require.Equal(t, "2 2 None\n2 2 None\n", write())

	client := outside.MustConnect(t, iceberg.Properties{"uri": uri})
	ids, err := client.Tables(t.Context())
	require.NoError(t, err)
	require.Equal(t, []table.Identifier{{"db", "données", "v1 table"}, {"db", "données", "v2 table"}}, ids)
	for _, id := range ids {
		oldest := outside.MustLoad(t, client, id).Metadata.Snapshots()[0].SnapshotID
		updates := append(outside.SetProperty("k", "ours"), table.NewRemoveSnapshotsUpdate([]int64{oldest}, false))
		require.NoError(t, client.Commit(t.Context(), id, nil, updates))
	}
	require.Equal(t, "3 2 ours\n3 2 ours\n", write())
}

func TestS3Conforms(t *testing.T) {
	proxy := testkit.StartS3(t).Proxy(t)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		assert.NotContains(t, r.URL.Path, "probes")
		server.ServeHTTP(w, r)
	})
	properties := outside.S3Properties(string(proxy.S3))
	in := outside.TableWith(t, properties)
	storagetest.ConformObjects(t, func(t *testing.T) storage.Objects {
		store, key := outside.MustLocate(t, in, testkit.NewS3Root())
		return storage.SubObjects(store, key+"/")
	})

	dir := "s3a://" + testkit.Bucket + "/my tablé 100% #1"
	store, key := outside.MustLocate(t, in, dir+"/metadata/1.json")
	require.NoError(t, storage.Write(t.Context(), store, key, []byte(outside.MetadataAt(dir))))
	properties["uri"], _ = outside.NewSQLite(t, dir+"/metadata/1.json")
	outside.Conform(t, outside.MustConnect(t, properties))
}
