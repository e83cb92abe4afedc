package coordination

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestAStartWithTheDatabaseDownChecksItWhenItIsBack(t *testing.T) {
	t.Parallel()
	b := backend{testkit.StartPostgres(t)}
	s, another := b.site(t), b.site(t)
	s.start(t).submit("a")
	b.postgres.Stop()

	right := s.start(t)
	s.Keys = newKey
	wrongKey := s.start(t)
	s.DatabaseURL = another.DatabaseURL
	wrongDatabase := s.start(t)
	right.refuses(valid.Claim(tenant), contract.CodeServiceUnavailable, "cannot be used")

	b.postgres.Start()
	require.Equal(t, "ready", right.get("a").State)
	wrongKey.refuses(valid.Claim(tenant), contract.CodeServiceUnavailable, "a key that this process does not have")
	wrongDatabase.refuses(valid.Claim(tenant), contract.CodeConflict, "graphkeep cluster rebind")
}

func TestNoCallerOrCloseWaitsOutASilentDatabase(t *testing.T) {
	t.Parallel()
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, silent.Close()) }()
	service := backend{}.site(t).start(t).service
	const patient = "/db?sslmode=disable&connect_timeout=3600"
	service.options.DatabaseURL = "postgres://test@" + silent.Addr().String() + patient

	first := make(chan error)
	go func() {
		_, err := service.open(t.Context())
		first <- err
	}()
	connection, err := silent.Accept()
	require.NoError(t, err)
	defer func() { require.NoError(t, connection.Close()) }()

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = service.open(impatient)
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, service.Close())
	require.ErrorIs(t, <-first, context.Canceled)
}
