package main

import (
	"context"
	"fmt"

	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// openRoot opens the root in store, with the places outside it that the settings let its tables use.
func (a *app) openRoot(ctx context.Context, store storage.Store) (*cluster.Cluster, error) {
	outside := make([]storage.Store, len(a.settings.AllowedPrefixes))
	for i, prefix := range a.settings.AllowedPrefixes {
		var err error
		if outside[i], err = storage.Connect(ctx, prefix); err != nil {
			return nil, fmt.Errorf("GRAPHKEEP_ICEBERG_ALLOWED_PREFIXES: %w", err)
		}
	}
	return cluster.Open(ctx, store, outside...)
}
