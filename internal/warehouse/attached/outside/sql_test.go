package outside

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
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
