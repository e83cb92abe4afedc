//go:build unix

package testkit

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// nobody is the user and group that PostgreSQL runs as when the tests run as root, which it refuses.
const nobody = 65534

// Postgres is a real PostgreSQL server on loopback, which ends with the test that started it.
type Postgres struct {
	t        testing.TB
	bin, dir string
	port     int
	server   *exec.Cmd
	drained  chan struct{}
}

// StartPostgres starts an empty server. It skips the test as Tool does.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	p := &Postgres{t: t, bin: filepath.Dir(Tool(t, "postgres"))}
	// The directories of t.TempDir are closed to other users.
	var err error
	p.dir, err = os.MkdirTemp("", "postgres-")
	require.NoError(t, err)
	t.Cleanup(func() {
		p.Stop()
		require.NoError(t, os.RemoveAll(p.dir))
	})
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(p.dir, nobody, nobody))
	}
	output, err := p.command("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput()
	require.NoError(t, err, "%s", output)

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p.port = listener.Addr().(*net.TCPAddr).Port
	require.NoError(t, listener.Close())
	p.Start()
	return p
}

func (p *Postgres) command(name string, args ...string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), filepath.Join(p.bin, name), append([]string{"-D", p.dir}, args...)...)
	command.Dir, command.Env = "/", []string{"LC_ALL=C"}
	if os.Geteuid() == 0 {
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return command
}

// Start starts a stopped server at the address that it had, and waits until it serves.
func (p *Postgres) Start() {
	p.t.Helper()
	server := p.command("postgres", "-h", "127.0.0.1", "-p", fmt.Sprint(p.port), "-k", "", "-c", "shared_buffers=32MB")
	log, err := server.StderrPipe()
	require.NoError(p.t, err)
	require.NoError(p.t, server.Start())
	p.server, p.drained = server, make(chan struct{})
	var said strings.Builder
	const ready = "database system is ready to accept connections"
	for lines := bufio.NewScanner(log); !strings.Contains(said.String(), ready) && lines.Scan(); {
		said.WriteString(lines.Text() + "\n")
	}
	go func(drained chan struct{}) {
		_, _ = io.Copy(io.Discard, log)
		close(drained)
	}(p.drained)
	require.Contains(p.t, said.String(), ready)
}

// Stop ends the server as a crash would: without a checkpoint, and without waiting for clients.
func (p *Postgres) Stop() {
	if p.server != nil {
		_ = p.server.Process.Signal(syscall.SIGQUIT) // it may have ended
		<-p.drained
		_ = p.server.Wait()
		p.server = nil
	}
}

// Dir is the directory of the server's tables and write-ahead log.
func (p *Postgres) Dir() string { return p.dir }

// NewDatabase returns the URL of an empty place for tables. It is a schema, which is far quicker to make than a database.
func (p *Postgres) NewDatabase(t testing.TB) string {
	t.Helper()
	address, schema := fmt.Sprintf("postgres://test@127.0.0.1:%d/postgres?sslmode=disable", p.port), "s"+strings.ToLower(rand.Text())
	conn, err := pgx.Connect(t.Context(), address)
	require.NoError(t, err)
	_, err = conn.Exec(t.Context(), "CREATE SCHEMA "+schema)
	require.NoError(t, err)
	require.NoError(t, conn.Close(t.Context()))
	return address + "&search_path=" + schema
}
