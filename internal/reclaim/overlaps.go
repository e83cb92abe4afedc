package reclaim

import (
	"context"
	"log/slog"
	"strings"

	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached"
)

// overlaps maps the key of each table whose location overlaps a path of another to that one's.
type overlaps map[string]string

// findOverlaps loads every table of a catalog, also those that the run leaves alone.
func findOverlaps(ctx context.Context, catalog *attached.Catalog, log *slog.Logger) (overlaps, error) {
	keys, err := catalog.AllKeys(ctx)
	if err != nil {
		return nil, err
	}
	paths, err := pipeline.Map(ctx, keys, reachWorkers, func(ctx context.Context, key string) (tables.Paths, error) {
		t, err := catalog.Open(ctx, key)
		switch {
		case err == nil:
			return normalPaths(t.Metadata), nil
		case warehouse.Halts(err), ctx.Err() != nil:
			return tables.Paths{}, err
		}
		// Its metadata files still show if it lies in another table's location.
		log.DebugContext(ctx, "the location of a table is not known", "table", key, "error", err)
		return tables.Paths{}, nil
	})
	if err != nil {
		return nil, err
	}
	return overlapsOf(keys, paths), nil
}

// overlapsOf lets tables share a data path, as on object stores they often do. No orphan is looked for there.
func overlapsOf(keys []string, paths []tables.Paths) overlaps {
	locations, others := map[string][]string{}, map[string][]string{}
	for i, own := range paths {
		if own.Location != "" {
			locations[own.Location] = append(locations[own.Location], keys[i])
			others[own.Data] = append(others[own.Data], keys[i])
			others[own.Metadata] = append(others[own.Metadata], keys[i])
		}
	}
	found := overlaps{}
	found.add(locations, locations)
	found.add(others, locations)
	found.add(locations, others)
	return found
}

// add notes each table with a path in inner that is, or is under, another table's in outer.
func (o overlaps) add(inner, outer map[string][]string) {
	for directory, tenants := range inner {
		for end := len(directory); end > 0; end = strings.LastIndex(directory[:end], "/") {
			for _, owner := range outer[directory[:end]] {
				for _, tenant := range tenants {
					if tenant != owner {
						o[tenant], o[owner] = owner, tenant
					}
				}
			}
		}
	}
}
