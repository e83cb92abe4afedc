package attached

import (
	"context"
	"errors"
	"sync"

	"github.com/graphkeep/graphkeep/internal/warehouse"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached/outside"
)

// Connection is a process's way to one catalog. It is made at its first use, and again after a failure to make it.
type Connection struct {
	// Name finds the catalog in PyIceberg's settings, or is the URL of a REST catalog.
	// Properties override those settings.
	Name       string
	Properties map[string]string

	mu     sync.Mutex
	client *outside.Client
}

// Client returns the connected client. No table can be reached without one, so a failure halts a run.
func (c *Connection) Client(ctx context.Context) (*outside.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != nil {
		return c.client, nil
	}
	settings, err := outside.Resolve(c.Name, c.Properties)
	if err == nil {
		c.client, err = outside.Connect(ctx, settings)
	}
	return c.client, warehouse.Halt(err)
}

// Alias is the name by which results and routes know the catalog. Unlike Name, it is never an address.
func (c *Connection) Alias() (string, error) {
	settings, err := outside.Resolve(c.Name, c.Properties)
	return settings.Name, err
}

// Close ends the connection, if it was made.
func (c *Connection) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == nil {
		return nil
	}
	return c.client.Close()
}

// haltIfAway tells a catalog that does not answer from a table that cannot be loaded.
func haltIfAway(err error) error {
	if errors.Is(err, outside.ErrUnavailable) {
		return warehouse.Halt(err)
	}
	return err
}
