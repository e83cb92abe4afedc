package tables

import (
	"context"
	"maps"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

// Touched returns the partitions in which an overwrite or a delete on main has added or removed a file within a period.
func (t *Table) Touched(ctx context.Context, period time.Duration) (map[Partition]bool, error) {
	if period <= 0 {
		return nil, nil
	}
	var recent []*table.Snapshot
	snapshot, left := t.Metadata.CurrentSnapshot(), len(t.Metadata.Snapshots())
	// A client's parents may form a loop.
	for ; snapshot != nil && left > 0 && time.Since(time.UnixMilli(snapshot.TimestampMs)) < period; left-- {
		if s := snapshot.Summary; s != nil && (s.Operation == table.OpOverwrite || s.Operation == table.OpDelete) {
			recent = append(recent, snapshot)
		}
		snapshot = t.parentOf(snapshot)
	}
	touched := map[Partition]bool{}
	for partitions, err := range pipeline.Ahead(ctx, recent, readers, t.touchedBy) {
		if err != nil {
			return nil, err
		}
		maps.Copy(touched, partitions)
	}
	return touched, nil
}

func (t *Table) touchedBy(ctx context.Context, snapshot *table.Snapshot) (map[Partition]bool, error) {
	const partitionBytes = 100
	return cache.Load(t.Cache, t.CacheKey("touched", snapshot.ManifestList), func() (map[Partition]bool, int, error) {
		listed, err := t.ManifestList(ctx, snapshot)
		touched := map[Partition]bool{}
		for _, m := range listed {
			if err == nil && m.SnapshotID() == snapshot.SnapshotID {
				err = t.addChanged(ctx, m, touched)
			}
		}
		return touched, partitionBytes * len(touched), err
	})
}

// addChanged adds the partitions of the files that a manifest's own snapshot added or removed.
func (t *Table) addChanged(
	ctx context.Context, listed iceberg.ManifestFile, partitions map[Partition]bool,
) (err error) {
	defer t.describe(&err, "a manifest")
	defer guard(&err)
	data, err := t.Files.Read(ctx, listed.FilePath())
	if err != nil {
		return err
	}
	decoded, err := manifestfile.Read(listed, data)
	if err != nil {
		return damaged(err)
	}
	for _, entry := range decoded.Entries {
		if entry.Status != iceberg.EntryStatusEXISTING {
			partitions[Partition{int(listed.PartitionSpecID()), partitionKey(entry.Data.Partition())}] = true
		}
	}
	return nil
}
