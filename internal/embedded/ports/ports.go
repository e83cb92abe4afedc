// Package ports keeps a free port for a server that opens its own listener.
package ports

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
)

// Keep closes a listener and returns its address. For about a minute the kernel gives that port to nobody who asks
// for any port, since it holds a connection that was closed there. A server that asks for that very port gets it.
func Keep(listener net.Listener) (_ netip.AddrPort, err error) {
	defer func() { err = errors.Join(err, listener.Close()) }()
	address := listener.Addr().(*net.TCPAddr)
	client, err := net.DialTCP("tcp", nil, address)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("keep a port: %w", err)
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	// The side that closes first is the one whose port is held.
	accepted, err := listener.Accept()
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("keep a port: %w", err)
	}
	return netip.AddrPortFrom(address.AddrPort().Addr().Unmap(), address.AddrPort().Port()), accepted.Close()
}
