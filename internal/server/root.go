package server

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/config"
	"github.com/graphkeep/graphkeep/internal/coordination"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// OpenRoot opens the root in store, with the places outside it that the settings let its tables use.
func OpenRoot(ctx context.Context, store storage.Store, settings *config.Settings) (*cluster.Cluster, error) {
	var outside []storage.Store
	for _, prefix := range settings.AllowedPrefixes {
		place, err := storage.Connect(ctx, prefix)
		if err != nil {
			return nil, fmt.Errorf("GRAPHKEEP_ICEBERG_ALLOWED_PREFIXES: %w", err)
		}
		outside = append(outside, place)
	}
	return cluster.Open(ctx, store, outside...)
}

// openWritableRoot opens a root for a process that will write to it, and so must find out now if it cannot.
func openWritableRoot(ctx context.Context, options Options) (*cluster.Cluster, error) {
	store, err := options.Connect(ctx, options.Root)
	if err != nil {
		return nil, err
	}
	c, err := OpenRoot(ctx, store, options.Settings)
	if err != nil {
		return nil, err
	}
	return c, storage.CheckWrites(ctx, store)
}

// CoordinationOptions describe the coordination database that a server of this root opens.
func CoordinationOptions(
	c *cluster.Cluster, stateDir string, settings *config.Settings, log *slog.Logger,
) coordination.Options {
	return coordination.Options{
		Settings: coordination.Settings(settings.Coordination), Cluster: c, StateDir: stateDir, Log: log,
	}
}
