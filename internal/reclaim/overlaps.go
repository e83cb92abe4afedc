package reclaim

import (
	"context"
	"iter"
	"log/slog"
	"slices"
	"strings"

	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached"
)

// neighbour is where one table of a catalog lies. Its paths are empty if that is not known.
type neighbour struct {
	key, uuid string
	paths     tables.Paths
}

// neighbours finds the keys of a catalog's tables.
type neighbours struct {
	byUUID, byLocation map[string][]string
	// within holds, for a directory, the tables that have a path at or under it.
	within map[string][]string
}

// findNeighbours loads every table of a catalog, also those that the run leaves alone.
func findNeighbours(ctx context.Context, catalog *attached.Catalog, log *slog.Logger) (*neighbours, error) {
	keys, err := catalog.AllKeys(ctx)
	if err != nil {
		return nil, err
	}
	all, err := pipeline.Map(ctx, keys, reachWorkers, func(ctx context.Context, key string) (neighbour, error) {
		t, err := catalog.Open(ctx, key)
		switch {
		case err == nil:
			return neighbour{key, t.UUID(), normalPaths(t.Metadata)}, nil
		case warehouse.Halts(err), ctx.Err() != nil:
			return neighbour{}, err
		}
		// Its metadata files still show if it lies in another table's location.
		log.DebugContext(ctx, "the location of a table is not known", "table", key, "error", err)
		return neighbour{}, nil
	})
	if err != nil {
		return nil, err
	}
	return newNeighbours(all), nil
}

func newNeighbours(all []neighbour) *neighbours {
	n := &neighbours{byUUID: map[string][]string{}, byLocation: map[string][]string{}, within: map[string][]string{}}
	for _, table := range all {
		if table.paths.Location != "" {
			n.add(table)
		}
	}
	return n
}

func (n *neighbours) add(table neighbour) {
	n.byUUID[table.uuid] = append(n.byUUID[table.uuid], table.key)
	n.byLocation[table.paths.Location] = append(n.byLocation[table.paths.Location], table.key)
	for directory := range upwards(table.paths.Location, table.paths.Data, table.paths.Metadata) {
		n.within[directory] = append(n.within[directory], table.key)
	}
}

// upwards yields each location, and every directory above it.
func upwards(locations ...string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, location := range locations {
			for end := len(location); end > 0; end = strings.LastIndex(location[:end], "/") {
				if !yield(location[:end]) {
					return
				}
			}
		}
	}
}

func otherThan(key string, keys []string) (other string, found bool) {
	i := slices.IndexFunc(keys, func(other string) bool { return other != key })
	if i < 0 {
		return "", false
	}
	return keys[i], true
}

// landlord returns a table, other than the one with a key, whose location holds any of some locations.
func (n *neighbours) landlord(key string, locations ...string) (other string, found bool) {
	for directory := range upwards(locations...) {
		if other, found := otherThan(key, n.byLocation[directory]); found {
			return other, true
		}
	}
	return "", false
}

// overlapping returns a table that has a path in this one's location, or in whose location this one has a path.
// Tables may share a data path, even one above their locations, as on object stores they often do.
// No orphan is looked for there.
func (n *neighbours) overlapping(key string, paths tables.Paths) (other string, found bool) {
	if other, found := otherThan(key, n.within[paths.Location]); found {
		return other, true
	}
	return n.landlord(key, paths.Location, paths.Data, paths.Metadata)
}
