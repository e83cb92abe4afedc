package ports

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// Of 500 ports that were only closed, some would be given out twice.
func TestAKeptPortGoesOnlyToWhoeverNamesIt(t *testing.T) {
	listen := func(address string) net.Listener {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
		require.NoError(t, err)
		return listener
	}
	kept := map[string]bool{}
	for range 500 {
		address, err := Keep(listen("127.0.0.1:0"))
		require.NoError(t, err)
		require.False(t, kept[address.String()])
		kept[address.String()] = true
	}
	for address := range kept {
		require.NoError(t, listen(address).Close())
	}
}
