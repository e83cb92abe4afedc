package outside

import (
	"context"
	"database/sql"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

var orders = table.Identifier{"db", "orders"}

// TestMain keeps the user's own settings, and every default credential chain, away from the tests.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if hasAnyPrefix(strings.ToUpper(name), "AWS_", "AZURE_", "GOOGLE_", "PYICEBERG_", "PG", "STORAGE_EMULATOR") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		_ = os.Setenv(name, value)
	}
	m.Run()
}

// metadataAt is a table with the snapshots 1 and 2, as Java writes it, and with members that iceberg-go does not know.
func metadataAt(location string) string {
	quoted, _ := json.Marshal(location)
	return `{"format-version":2,"table-uuid":"9c12d441-03fe-4693-9a96-a0705ddf69c1","location":` + string(quoted) + `,
	"last-sequence-number":2,"last-updated-ms":1700000002000,"last-column-id":1,"current-schema-id":0,
	"schemas":[{"type":"struct","schema-id":0,"fields":[{"id":1,"name":"n","required":false,"type":"long"}]}],
	"default-spec-id":0,"partition-specs":[{"spec-id":0,"fields":[]}],"last-partition-id":999,
	"default-sort-order-id":0,"sort-orders":[{"order-id":0,"fields":[]}],"properties":{},"current-snapshot-id":2,
	"refs":{"main":{"snapshot-id":2,"type":"branch"}},"vendor":{"big":9007199254740993},
	"snapshots":[
	{"sequence-number":1,"snapshot-id":1,"timestamp-ms":1700000001000,"summary":{"operation":"append"},
	"manifest-list":"/none/1.avro","schema-id":0},
	{"sequence-number":2,"snapshot-id":2,"parent-snapshot-id":1,"timestamp-ms":1700000002000,
	"summary":{"operation":"append"},"manifest-list":"/none/2.avro","schema-id":0,"vendor-note":"kept"}],
	"statistics":[],"snapshot-log":[{"timestamp-ms":1700000001000,"snapshot-id":1},
	{"timestamp-ms":1700000002000,"snapshot-id":2}],"metadata-log":[]}`
}

// writeTable returns the metadata location of a new table in a directory whose name needs escaping in a URL.
func writeTable(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "my tablé 100% #1?")
	return writeMetadata(t, dir, "00007-a.metadata.json", metadataAt("file://"+dir))
}

func writeMetadata(t *testing.T, dir, name, text string) string {
	file := filepath.Join(dir, "metadata", name)
	require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o777))
	require.NoError(t, os.WriteFile(file, []byte(text), 0o666))
	return "file://" + file
}

// olderSchema is the one without iceberg_type.
const olderSchema = `CREATE TABLE iceberg_tables (catalog_name VARCHAR(255) NOT NULL,
	table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000),
	previous_metadata_location VARCHAR(1000), PRIMARY KEY (catalog_name, table_namespace, table_name))`

// newSQLite returns the URI of a catalog named lake, in which db.orders is at location.
func newSQLite(t *testing.T, location string) (string, *sql.DB) {
	file := filepath.Join(t.TempDir(), "catalog.db")
	db, err := sql.Open("sqlite", file)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	execute(t, db, olderSchema)
	execute(t, db, "INSERT INTO iceberg_tables VALUES ('lake', 'db', 'orders', $1, NULL)", location)
	return "sqlite:///" + file, db
}

func execute(t *testing.T, db *sql.DB, statement string, args ...any) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statement, args...)
	require.NoError(t, err)
}

func connect(t *testing.T, properties iceberg.Properties) *Client {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client, err := Connect(ctx, Settings{Name: "lake", Properties: properties})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

func connectError(t *testing.T, properties iceberg.Properties) error {
	t.Helper()
	_, err := Connect(t.Context(), Settings{Name: "lake", Properties: properties})
	require.Error(t, err)
	return err
}

func load(t *testing.T, client *Client, id table.Identifier) *Table {
	t.Helper()
	loaded, err := client.Load(t.Context(), id)
	require.NoError(t, err)
	return loaded
}

func setProperty(key, value string) []table.Update {
	return []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{key: value})}
}

func mainIsAt(snapshot int64) []table.Requirement {
	return []table.Requirement{table.AssertRefSnapshotID("main", &snapshot)}
}

func impatient(t *testing.T) context.Context { return storage.WithPatience(t.Context(), 0) }

// secret is in every credential of these tests.
const secret = "hunter2"

// requireTells checks that the public message has the words and no address, and that no text has a secret.
func requireTells(t *testing.T, err error, words string) {
	t.Helper()
	require.Error(t, err)
	public := fault.Public(err).Message
	require.Contains(t, public, words, err.Error())
	for _, private := range []string{"127.0.0.1", "/", secret} {
		require.NotContains(t, public, private)
	}
	require.NotContains(t, err.Error(), secret)
}

func requireUnknown(t *testing.T, err error) {
	t.Helper()
	require.Error(t, err)
	require.NotErrorIs(t, err, ErrConflict)
	require.NotErrorIs(t, err, ErrRefused)
}

// conform checks what every kind of catalog promises. The catalog holds db.orders, as metadataAt has it.
func conform(t *testing.T, client *Client) {
	ctx, absent := t.Context(), table.Identifier{"db", "absent"}
	ids, err := client.Tables(ctx)
	require.NoError(t, err)
	require.Equal(t, []table.Identifier{orders}, ids)

	require.NoError(t, client.Commit(ctx, orders, mainIsAt(2), setProperty("k", "first")))
	require.ErrorIs(t, client.Commit(ctx, orders, mainIsAt(1), setProperty("k", "second")), ErrConflict)
	invalid := []table.Update{table.NewSetCurrentSchemaUpdate(99)}
	require.ErrorIs(t, client.Commit(ctx, orders, nil, invalid), ErrRefused)
	loaded := load(t, client, orders)
	require.Equal(t, "first", loaded.Metadata.Properties()["k"])
	require.Len(t, loaded.Metadata.Snapshots(), 2)

	require.ErrorIs(t, client.Commit(ctx, absent, nil, setProperty("k", "v")), ErrRefused)
	creation := []table.Requirement{table.AssertCreate()}
	require.ErrorIs(t, client.Commit(ctx, absent, creation, setProperty("k", "v")), ErrRefused)
	_, err = client.Load(ctx, absent)
	require.ErrorIs(t, err, ErrNoTable)
	for name, want := range map[string]bool{"orders": true, "absent": false} {
		exists, err := client.Exists(ctx, table.Identifier{"db", name})
		require.NoError(t, err)
		require.Equal(t, want, exists)
	}
}
