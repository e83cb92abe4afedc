package tables

import (
	"context"
	"fmt"

	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// SizeAgrees takes 0 for unknown too: a writer may record that for statistics, and no file of a table is empty.
func SizeAgrees(size, recorded int64) bool { return recorded <= 0 || size == recorded }

// CheckPresent returns an error unless the table may read a file, and storage has it at the size recorded for it.
func (t *Table) CheckPresent(ctx context.Context, location string, recorded int64) (err error) {
	defer t.describe(&err, "a file")
	file, err := t.Files.Open(ctx, location)
	if err != nil {
		return err
	}
	size := file.Size()
	err = file.Close()
	if err != nil || SizeAgrees(size, recorded) {
		return err
	}
	return fmt.Errorf("%w: %s has %s, and the table records %d",
		storage.ErrDamaged, location, plural.Count(size, "byte"), recorded)
}

// NamedByMetadata returns the locations in the table's metadata file itself: manifest lists and statistics.
func (t *Table) NamedByMetadata() []string {
	locations := StatisticsOf(t.Metadata)
	for _, snapshot := range t.Metadata.Snapshots() {
		locations = append(locations, snapshot.ManifestList)
	}
	return locations
}

// StatisticsOf returns the locations of a table's statistics files.
func StatisticsOf(metadata table.Metadata) (locations []string) {
	for file := range metadata.Statistics() {
		locations = append(locations, file.StatisticsPath)
	}
	for file := range metadata.PartitionStatistics() {
		locations = append(locations, file.StatisticsPath)
	}
	return locations
}
