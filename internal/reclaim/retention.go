package reclaim

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const (
	minSnapshotsProperty = "history.expire.min-snapshots-to-keep"
	maxAgeProperty       = "history.expire.max-snapshot-age-ms"
	// markerAgeProperty is how long a streaming writer may be away and still find its progress.
	markerAgeProperty = "graphkeep.streaming-marker-seconds"

	defaultMarkerAge = 7 * 24 * time.Hour
	// defaultStagedAge is Iceberg's own default for maxAgeProperty.
	defaultStagedAge = 5 * 24 * time.Hour
	// stagedKey is in the summary of a snapshot that was written to be audited before it is published.
	stagedKey = "wap.id"
)

// retention decides which snapshots a table keeps. It depends on the metadata and the time alone.
type retention struct {
	metadata  table.Metadata
	now       time.Time
	snapshots map[int64]*table.Snapshot

	minSnapshots                 int64
	maxAge, stagedAge, markerAge time.Duration
}

func newRetention(metadata table.Metadata, now time.Time) (*retention, error) {
	r := &retention{metadata: metadata, now: now, snapshots: map[int64]*table.Snapshot{}}
	for _, snapshot := range metadata.Snapshots() {
		r.snapshots[snapshot.SnapshotID] = &snapshot
	}
	props := metadata.Properties()
	var err error
	r.minSnapshots, err = wholeProperty(props, minSnapshotsProperty, 1)
	if err != nil {
		return nil, err
	}
	maxAge, err := wholeProperty(props, maxAgeProperty, 0)
	if err != nil {
		return nil, err
	}
	markerAge, err := wholeProperty(props, markerAgeProperty, int64(defaultMarkerAge/time.Second))
	if err != nil {
		return nil, err
	}
	r.maxAge, r.markerAge = durationOf(maxAge, time.Millisecond), durationOf(markerAge, time.Second)
	r.stagedAge = r.maxAge
	if _, set := props[maxAgeProperty]; !set {
		r.stagedAge = defaultStagedAge
	}
	return r, nil
}

// wholeProperty refuses a value that it cannot read: whoever set it meant to keep something.
func wholeProperty(props iceberg.Properties, name string, unset int64) (int64, error) {
	text, set := props[name]
	if !set {
		return unset, nil
	}
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fault.Invalid("the table's property %s must be a whole number", name)
	}
	return value, nil
}

// durationOf stops at the longest duration that there is.
func durationOf(count int64, unit time.Duration) time.Duration {
	return time.Duration(min(max(count, 0), math.MaxInt64/int64(unit))) * unit
}

// Expirable returns those of the old snapshots that a table has and, at the time now, no longer keeps.
func Expirable(metadata table.Metadata, now time.Time, old map[int64]bool) ([]int64, error) {
	if strings.EqualFold(metadata.Properties()["gc.enabled"], "false") {
		return nil, nil
	}
	r, err := newRetention(metadata, now)
	if err != nil {
		return nil, err
	}
	kept := r.kept()
	var ids []int64
	for id := range r.snapshots {
		if old[id] && !kept[id] {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func (r *retention) kept() map[int64]bool {
	kept, reached := map[int64]bool{}, map[int64]bool{}
	if current := r.metadata.CurrentSnapshot(); current != nil {
		kept[current.SnapshotID] = true
	}
	for _, ref := range r.metadata.Refs() {
		kept[ref.SnapshotID] = true
		if ref.SnapshotRefType != table.BranchRef {
			continue
		}
		ancestry := r.ancestry(ref.SnapshotID)
		count := r.branchKeeps(ref, ancestry)
		for i, snapshot := range ancestry {
			reached[snapshot.SnapshotID] = true
			if i < count {
				kept[snapshot.SnapshotID] = true
			}
		}
	}
	// What no branch reaches was staged, rolled back or replaced. Only its age keeps it.
	for id, snapshot := range r.snapshots {
		age := r.maxAge
		if summaryOf(snapshot)[stagedKey] != "" {
			age = r.stagedAge
		}
		if !reached[id] && r.younger(snapshot, age) {
			kept[id] = true
		}
	}
	return kept
}

// ancestry returns a snapshot and its ancestors, newest first, as far as the table has them.
func (r *retention) ancestry(id int64) []*table.Snapshot {
	var ancestry []*table.Snapshot
	// A client's parents may form a loop.
	for snapshot := r.snapshots[id]; snapshot != nil && len(ancestry) < len(r.snapshots); {
		ancestry = append(ancestry, snapshot)
		if snapshot.ParentSnapshotID == nil {
			break
		}
		snapshot = r.snapshots[*snapshot.ParentSnapshotID]
	}
	return ancestry
}

// branchKeeps returns how many snapshots a branch keeps from the start of its ancestry.
func (r *retention) branchKeeps(ref table.SnapshotRef, ancestry []*table.Snapshot) int {
	atLeast, age := r.minSnapshots, r.maxAge
	if ref.MinSnapshotsToKeep != nil {
		atLeast = int64(*ref.MinSnapshotsToKeep)
	}
	if ref.MaxSnapshotAgeMs != nil {
		age = durationOf(*ref.MaxSnapshotAgeMs, time.Millisecond)
	}
	count := 0
	for count < len(ancestry) && (int64(count) < atLeast || r.younger(ancestry[count], age)) {
		count++
	}
	// A writer walks back parent by parent, so a gap would hide its marker.
	for _, depth := range r.markers(ancestry) {
		count = max(count, depth+1)
	}
	return count
}

func (r *retention) younger(snapshot *table.Snapshot, age time.Duration) bool {
	return r.within(time.UnixMilli(snapshot.TimestampMs), age)
}

// within reports whether less than age has passed since a moment. An age of 0 keeps nothing.
func (r *retention) within(since time.Time, age time.Duration) bool {
	return age > 0 && r.now.Sub(since) < age
}

func summaryOf(snapshot *table.Snapshot) iceberg.Properties {
	if snapshot.Summary == nil {
		return nil
	}
	return snapshot.Summary.Properties
}
