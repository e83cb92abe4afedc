package reclaim

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// horizon tells the snapshots that a graph's newest commits may have made from those that they did not.
type horizon struct {
	// earlier holds the snapshots of the commit before those, by table UUID, as far as it can still be read.
	earlier map[string]map[int64]bool
	// A snapshot that is dated before start is older too: its commit was dropped, or it came with a registered table.
	start time.Time
}

// horizonOf returns the horizon of the count newest commits, which are one or more.
func horizonOf(ctx context.Context, g *graph.Graph, ref graph.Ref, head *graph.Commit, count uint64) (*horizon, error) {
	first := head
	for commit, err := range g.History(ctx, head.ID, ref.Floor) {
		if err != nil {
			return nil, err
		}
		first = commit
		if head.Depth-commit.Depth+1 >= count {
			break
		}
	}
	h := &horizon{earlier: map[string]map[int64]bool{}, start: first.CreatedAt.Add(-commitTime)}
	if first.Depth <= ref.Floor {
		return h, nil
	}
	parent, err := g.Commit(ctx, first.Parent)
	if err != nil {
		return nil, err
	}
	// Damage in that commit must not keep it from being dropped.
	entries, err := catalogEntries(ctx, g, parent)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, storage.ErrDamaged) {
		return h, nil
	}
	if err != nil {
		return nil, err
	}
	idsOf := func(ctx context.Context, entry graph.Entry) (map[int64]bool, error) {
		t, err := native.Open(ctx, g, entry)
		if err != nil {
			return nil, unlessOfOneTable(err)
		}
		ids := map[int64]bool{}
		for _, snapshot := range t.Metadata.Snapshots() {
			ids[snapshot.SnapshotID] = true
		}
		return ids, nil
	}
	snapshots, err := pipeline.Map(ctx, entries, reachWorkers, idsOf)
	for i, ids := range snapshots {
		h.earlier[entries[i].UUID] = ids
	}
	return h, err
}

// older returns those of a table's snapshots that none of the newest commits made.
func (h *horizon) older(t *native.Table, ids []int64) []int64 {
	earlier, recent := h.earlier[t.UUID()], map[int64]bool{}
	for _, snapshot := range t.Metadata.Snapshots() {
		recent[snapshot.SnapshotID] = !earlier[snapshot.SnapshotID] && snapshot.TimestampMs >= h.start.UnixMilli()
	}
	return slices.DeleteFunc(ids, func(id int64) bool { return recent[id] })
}
