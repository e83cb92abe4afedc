//go:build unix

package testkit

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

const pgbouncerConfig = `[databases]
pooled = host=127.0.0.1 port=%d dbname=postgres user=test connect_query='SET search_path = %s'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
`

// NewPooledDatabase is NewDatabase behind a real PgBouncer in transaction mode. It skips the test as Tool does.
func (p *Postgres) NewPooledDatabase(t testing.TB) string {
	t.Helper()
	d := newDaemon(t, "pgbouncer")
	direct, err := url.Parse(p.NewDatabase(t))
	require.NoError(t, err)
	port := freePorts(t, 1)[0]
	config := fmt.Sprintf(pgbouncerConfig, p.port, direct.Query().Get("search_path"), port)
	if os.Geteuid() == 0 {
		config += "user = nobody\n"
	}
	d.args = []string{filepath.Join(d.dir, "pgbouncer.ini")}
	require.NoError(t, os.WriteFile(d.args[0], []byte(config), 0o600))
	address := "postgres://test@127.0.0.1:" + port + "/pooled?sslmode=disable"
	d.start(func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, address)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
	return address
}
