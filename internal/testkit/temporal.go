package testkit

import (
	"context"
	"fmt"
	"net"
	"testing"
)

// Temporal is a real Temporal server on loopback, in a process of its own, with its state on disk.
type Temporal struct {
	Address string
	daemon  *daemon
}

// StartTemporal starts a server with the namespace "default" and the named ones. It skips the test as Tool does.
func StartTemporal(t testing.TB, namespaces ...string) *Temporal {
	t.Helper()
	d, port := newDaemon(t, "temporal"), freePorts(t, 1)[0]
	// The server would otherwise ask its makers for news of a later version.
	d.env = []string{"TEMPORAL_VERSION_CHECK_DISABLED=1"}
	d.args = []string{
		"server", "start-dev", "--headless", "--ip=127.0.0.1", "--port=" + port, "--db-filename=temporal.db",
		"--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=OFF", "--dynamic-config-value=frontend.enableServerVersionCheck=false",
	}
	for _, namespace := range namespaces {
		d.args = append(d.args, "--namespace="+namespace)
	}
	server := &Temporal{"127.0.0.1:" + port, d}
	server.Start()
	return server
}

// Start starts a killed server with the address and the state that it had, and waits until it serves.
func (s *Temporal) Start() {
	s.daemon.t.Helper()
	s.daemon.start(func(ctx context.Context) error {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address)
		if err != nil {
			return err
		}
		_ = connection.Close() // nothing was sent
		if said, err := s.daemon.command(ctx, "operator", "namespace", "describe", "--namespace=default", "--address="+s.Address).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, said)
		}
		return nil
	})
}

// Kill ends the server as a crash would.
func (s *Temporal) Kill() { s.daemon.kill() }
