package tables

import (
	"context"
	"fmt"
	"strings"

	"github.com/graphkeep/graphkeep/internal/storage"
)

// Listing holds the sizes of some of a graph's objects, by key.
type Listing map[string]int64

// Shows reports whether the listing has a file of t at the size recorded for it. Without one, any size will do.
func (l Listing) Shows(t *Table, location string, recorded int64) bool {
	key, inside := KeyOf(t.graph, location)
	size, listed := l[key]
	return inside && listed && strings.HasPrefix(key, t.own()) && sizeAgrees(size, recorded)
}

// sizeAgrees takes 0 for unknown too: a writer may record that for statistics, and no file of a table is empty.
func sizeAgrees(size, recorded int64) bool { return recorded <= 0 || size == recorded }

// CheckPresent returns an error unless the table may read a file, and storage has it at the size recorded for it.
func (t *Table) CheckPresent(ctx context.Context, location string, recorded int64) (err error) {
	defer t.describe(&err, "a file")
	file, err := t.openFile(ctx, location)
	if err != nil {
		return err
	}
	size := file.Size()
	err = file.Close()
	if err != nil || sizeAgrees(size, recorded) {
		return err
	}
	return fmt.Errorf("%w: %s has %d bytes, and the table records %d", storage.ErrDamaged, location, size, recorded)
}

// NamedByMetadata returns the locations in the table's metadata file itself: manifest lists and statistics.
func (t *Table) NamedByMetadata() []string {
	locations := statisticsOf(t.Metadata)
	for _, snapshot := range t.Metadata.Snapshots() {
		locations = append(locations, snapshot.ManifestList)
	}
	return locations
}

// OwnerOf returns the UUID of the table in whose directory an object is, and nothing if it is in none.
func OwnerOf(key string) string {
	below, found := strings.CutPrefix(key, allTables+"/")
	if !found {
		return ""
	}
	owner, _, _ := strings.Cut(below, "/")
	return owner
}
