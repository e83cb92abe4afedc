package testkit

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/embedded/ports"
)

// startupPatience bounds the wait for a server. It is no measure of speed.
const startupPatience = 3 * time.Minute

// daemon is an outside server that ends with its test at the latest.
type daemon struct {
	t testing.TB
	// dir holds its data and its log. It is also its home, so it reads nobody's configuration.
	dir, program string
	args, env    []string

	process *os.Process
	exited  chan struct{}
}

func newDaemon(t testing.TB, tool string) *daemon {
	t.Helper()
	d := &daemon{t: t, program: Tool(t, tool), dir: t.TempDir()}
	t.Cleanup(d.kill)
	return d
}

// start returns once ready succeeds.
func (d *daemon) start(ready func(context.Context) error) {
	d.t.Helper()
	log, err := os.Create(filepath.Join(d.dir, "log"))
	require.NoError(d.t, err)
	defer func() { _ = log.Close() }()
	command := d.command(context.Background(), d.args...)
	command.Stdout, command.Stderr = log, log
	require.NoError(d.t, command.Start())
	exited := make(chan struct{})
	d.process, d.exited = command.Process, exited
	ctx, cancel := context.WithTimeout(context.Background(), startupPatience)
	go func() {
		_ = command.Wait()
		cancel()
		close(exited)
	}()
	for err := ready(ctx); err != nil; err = ready(ctx) {
		if ctx.Err() != nil {
			said, _ := os.ReadFile(log.Name())
			require.NoError(d.t, err, "%s did not start:\n%s", d.program, said)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (d *daemon) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, d.program, args...)
	command.Dir, command.Env = d.dir, append([]string{"HOME=" + d.dir, "AWS_EC2_METADATA_DISABLED=true"}, d.env...)
	return command
}

func (d *daemon) kill() {
	if d.process != nil {
		_ = d.process.Kill() // it may have ended
		<-d.exited
	}
}

// freePorts returns distinct loopback ports that are free.
func freePorts(t testing.TB, count int) (free []string) {
	for range count {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		address, err := ports.Keep(listener)
		require.NoError(t, err)
		free = append(free, strconv.Itoa(int(address.Port())))
	}
	return free
}
