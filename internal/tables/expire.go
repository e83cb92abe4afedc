package tables

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
)

// Expirable returns those of the old snapshots that the table has, and that no tag,
// branch or setting of the table holds.
func (t *Table) Expirable(old map[int64]bool) (ids []int64) {
	if strings.EqualFold(t.props.Get("gc.enabled", "true"), "false") {
		return nil
	}
	snapshots, held := map[int64]table.Snapshot{}, map[int64]bool{}
	for _, snapshot := range t.Metadata.Snapshots() {
		snapshots[snapshot.SnapshotID] = snapshot
	}
	if current := t.Metadata.CurrentSnapshot(); current != nil {
		held[current.SnapshotID] = true
	}
	now := time.Now().UnixMilli()
	for _, ref := range t.Metadata.Refs() {
		if held[ref.SnapshotID] = true; ref.SnapshotRefType != table.BranchRef {
			continue
		}
		count, age := t.props.GetInt("history.expire.min-snapshots-to-keep", 1), int64(t.props.GetInt("history.expire.max-snapshot-age-ms", 0))
		if ref.MinSnapshotsToKeep != nil {
			count = *ref.MinSnapshotsToKeep
		}
		if ref.MaxSnapshotAgeMs != nil {
			age = *ref.MaxSnapshotAgeMs
		}
		// A client's parents may form a loop.
		for id, n := &ref.SnapshotID, 0; id != nil && n < len(snapshots); n++ {
			snapshot, found := snapshots[*id]
			if !found || n >= count && (age <= 0 || now-snapshot.TimestampMs >= age) {
				break
			}
			held[*id], id = true, snapshot.ParentSnapshotID
		}
	}
	for id := range snapshots {
		if old[id] && !held[id] {
			ids = append(ids, id)
		}
	}
	return ids
}

// Expire stages the table without some snapshots and their statistics files.
func (t *Table) Expire(ctx context.Context, stage *Stage, ids []int64) (*Table, error) {
	builder, err := t.builder()
	if err != nil {
		return nil, err
	}
	if err := builder.RemoveSnapshots(ids, false); err != nil {
		return nil, fmt.Errorf("expire snapshots of %s: %w", t.Key, err)
	}
	return t.successor(ctx, stage, builder, nil)
}
