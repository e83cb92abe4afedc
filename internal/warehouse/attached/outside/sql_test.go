package outside

import (
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestSQLiteConforms(t *testing.T) {
	uri, db := newSQLite(t, writeTable(t))
	conform(t, connect(t, iceberg.Properties{"uri": uri, "jdbc.schema-version": "V1"}))
	var schema string
	require.NoError(t, db.QueryRowContext(t.Context(), "SELECT group_concat(sql) FROM sqlite_master").Scan(&schema))
	require.Equal(t, olderSchema, schema)
}

func TestSQLWithViewsConforms(t *testing.T) {
	uri, db := newSQLite(t, writeTable(t))
	execute(t, db, "ALTER TABLE iceberg_tables ADD iceberg_type VARCHAR(5)")
	execute(t, db, "INSERT INTO iceberg_tables VALUES ('lake', 'db', 'absent', '/view', NULL, 'VIEW')")
	execute(t, db, "INSERT INTO iceberg_tables VALUES ('other', 'db', 'absent', '/table', NULL, 'TABLE')")
	conform(t, connect(t, iceberg.Properties{"uri": uri}))
}

func TestPostgresConforms(t *testing.T) {
	server := testkit.StartPostgres(t)
	address := server.NewDatabase(t)
	uri := strings.Replace(address, "postgres://test", "postgresql+psycopg2://test:"+secret+"/#?", 1)
	requireTells(t, connectError(t, iceberg.Properties{"uri": uri}), "holds no Iceberg catalog")
	mistakes := map[string][2]string{"does not exist": {"/postgres?", "/x?"}, "credential": {"test:", "x:"}}
	for words, change := range mistakes {
		wrong := strings.Replace(uri, change[0], change[1], 1)
		requireTells(t, connectError(t, iceberg.Properties{"uri": wrong}), words)
	}

	db, err := sql.Open("pgx", address)
	require.NoError(t, err)
	execute(t, db, olderSchema)
	execute(t, db, "INSERT INTO iceberg_tables VALUES ('lake', 'db', 'orders', $1, NULL)", writeTable(t))
	require.NoError(t, db.Close())
	client := connect(t, iceberg.Properties{"uri": uri})
	conform(t, client)

	server.Stop()
	for range 2 {
		_, err = client.Load(impatient(t), orders)
		require.ErrorIs(t, err, ErrUnavailable)
	}
	server.Start()
	load(t, client, orders)
}

// closedAddress is one on loopback at which nothing listens.
func closedAddress(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

func TestSQLSaysWhatIsWrong(t *testing.T) {
	dir, closed := t.TempDir(), closedAddress(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "empty.db"), nil, 0o600))
	misnamed, db := newSQLite(t, "/none")
	execute(t, db, "UPDATE iceberg_tables SET catalog_name = 'prod'")
	for uri, words := range map[string]string{
		"sqlite:///" + dir + "/typo.db":                     "does not exist",
		"sqlite:///" + dir + "/empty.db":                    "holds no Iceberg catalog",
		"sqlite:///:memory:":                                "names no SQLite file",
		misnamed:                                            `only under "prod"`,
		"postgresql://u:" + secret + "@" + closed + "/d":    "nothing answered",
		"mysql+pymysql://u:" + secret + "@" + closed + "/d": "nothing answered",
		"postgresql://u:a@" + secret + "@" + closed + "/d":  "not a SQLAlchemy URL",
		"postgresql://u:" + secret + "@127.0.0.1:port/d":    "not valid for PostgreSQL",
		"mssql://u:" + secret + "@" + closed + "/d":         `"mssql" is not supported`,
	} {
		requireTells(t, connectError(t, iceberg.Properties{"type": "sql", "uri": uri}), words)
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, left, 1)
}

func TestRacingCommitsLoseNothingAndLeaveNothing(t *testing.T) {
	const writers, each = 4, 5
	location := writeTable(t)
	uri, _ := newSQLite(t, location)
	client := connect(t, iceberg.Properties{"uri": uri})
	var group errgroup.Group
	for writer := range writers {
		group.Go(func() error {
			for landed := 0; landed < each; {
				err := client.Commit(t.Context(), orders, nil, setProperty(fmt.Sprint(writer, landed), "v"))
				if err == nil {
					landed++
				} else if !errors.Is(err, ErrConflict) {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	require.Len(t, load(t, client, orders).Metadata.Properties(), writers*each)
	files, err := os.ReadDir(filepath.Dir(strings.TrimPrefix(location, "file://")))
	require.NoError(t, err)
	require.Len(t, files, 1+writers*each)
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

	client := connect(t, iceberg.Properties{"uri": uri})
	ids, err := client.Tables(t.Context())
	require.NoError(t, err)
	require.Equal(t, []table.Identifier{{"db", "données", "v1 table"}, {"db", "données", "v2 table"}}, ids)
	for _, id := range ids {
		oldest := load(t, client, id).Metadata.Snapshots()[0].SnapshotID
		updates := append(setProperty("k", "ours"), table.NewRemoveSnapshotsUpdate([]int64{oldest}, false))
		require.NoError(t, client.Commit(t.Context(), id, nil, updates))
	}
	require.Equal(t, "3 2 ours\n3 2 ours\n", write())
}
