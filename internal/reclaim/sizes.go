package reclaim

import (
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// sizes holds the sizes of some of a graph's objects, by key.
type sizes map[string]int64

// shows reports whether the listing has a file of a table at the size recorded for it. Without one, any size will do.
func (l sizes) shows(g *graph.Graph, tableUUID, location string, recorded int64) bool {
	key, inside := native.KeyOf(g, location)
	size, listed := l[key]
	return inside && listed && native.OwnerOf(key) == tableUUID && tables.SizeAgrees(size, recorded)
}
