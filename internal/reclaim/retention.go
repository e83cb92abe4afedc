package reclaim

import (
	"cmp"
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
	maxRefAgeProperty    = "history.expire.max-ref-age-ms"
	// markerAgeProperty is how long a streaming writer may be away and still find its progress.
	markerAgeProperty = "graphkeep.streaming-marker-seconds"

	defaultMarkerAge = 7 * 24 * time.Hour
	// icebergAge is Iceberg's own default for maxAgeProperty.
	icebergAge = 5 * 24 * time.Hour
	// stagedKey is in the summary of a snapshot that was written to be audited before it is published.
	stagedKey = "wap.id"
)

// Policy is a cleanup's say in which snapshots a table keeps.
type Policy struct {
	// RetainLast and OlderThan, if set, take the place of the table's history.expire properties, but not of a
	// branch's own settings.
	RetainLast *uint64
	OlderThan  *time.Duration
	// DefaultAge is for a table that sets no age. In such a table, a snapshot staged for an audit stays for
	// StagedAge at least.
	DefaultAge, StagedAge time.Duration
	// LeastCount and LeastAge lengthen any shorter retention, be it a table's or a branch's.
	LeastCount uint64
	LeastAge   time.Duration
}

// Due is what a table no longer keeps.
type Due struct {
	Snapshots []int64
	// Refs names branches and tags.
	Refs []string
}

// Empty reports whether nothing is due.
func (d Due) Empty() bool { return len(d.Snapshots)+len(d.Refs) == 0 }

// retention decides which snapshots a table keeps. It depends on the metadata, the policy and the time alone.
type retention struct {
	policy    Policy
	metadata  table.Metadata
	now       time.Time
	snapshots map[int64]*table.Snapshot

	minSnapshots                            int64
	maxAge, stagedAge, maxRefAge, markerAge time.Duration
}

func (p Policy) retention(metadata table.Metadata, now time.Time) (*retention, error) {
	r := &retention{policy: p, metadata: metadata, now: now, snapshots: map[int64]*table.Snapshot{}}
	for _, snapshot := range metadata.Snapshots() {
		r.snapshots[snapshot.SnapshotID] = &snapshot
	}
	props := metadata.Properties()
	minSnapshots, badCount := wholeProperty(props, minSnapshotsProperty, 1)
	maxRefAge, badRefAge := wholeProperty(props, maxRefAgeProperty, math.MaxInt64)
	markerAge, badMarkerAge := wholeProperty(props, markerAgeProperty, int64(defaultMarkerAge/time.Second))
	maxAge, badAge := p.age(metadata)
	if p.RetainLast != nil {
		minSnapshots = int64(min(*p.RetainLast, math.MaxInt64))
	}
	r.minSnapshots, r.maxAge, r.stagedAge = minSnapshots, maxAge, maxAge
	r.maxRefAge, r.markerAge = durationOf(maxRefAge, time.Millisecond), durationOf(markerAge, time.Second)
	if _, set := props[maxAgeProperty]; !set {
		r.stagedAge = max(maxAge, p.StagedAge)
	}
	return r, cmp.Or(badCount, badAge, badRefAge, badMarkerAge)
}

// age is how old a table's snapshots may become.
func (p Policy) age(metadata table.Metadata) (time.Duration, error) {
	own, err := wholeProperty(metadata.Properties(), maxAgeProperty, p.DefaultAge.Milliseconds())
	if p.OlderThan != nil {
		return max(*p.OlderThan, p.LeastAge), err
	}
	return max(durationOf(own, time.Millisecond), p.LeastAge), err
}

// collects is false for a table whose files may be another's. As in Java, any value but true means that.
func collects(metadata table.Metadata) bool {
	value, set := metadata.Properties()["gc.enabled"]
	return !set || strings.EqualFold(value, "true")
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

// Due returns what a table has and, at the time now, no longer keeps.
func (p Policy) Due(metadata table.Metadata, now time.Time) (due Due, err error) {
	if !collects(metadata) {
		return Due{}, nil
	}
	r, err := p.retention(metadata, now)
	if err != nil {
		return Due{}, err
	}
	var refs []table.SnapshotRef
	for name, ref := range metadata.Refs() {
		if name != table.MainBranch && r.outlived(ref) {
			due.Refs = append(due.Refs, name)
		} else {
			refs = append(refs, ref)
		}
	}
	kept := r.kept(refs)
	for _, snapshot := range metadata.Snapshots() {
		if !kept[snapshot.SnapshotID] {
			due.Snapshots = append(due.Snapshots, snapshot.SnapshotID)
		}
	}
	return due, nil
}

// outlived goes by the age of the ref's snapshot, since nothing records its own.
func (r *retention) outlived(ref table.SnapshotRef) bool {
	age, snapshot := r.maxRefAge, r.snapshots[ref.SnapshotID]
	if ref.MaxRefAgeMs != nil {
		age = durationOf(*ref.MaxRefAgeMs, time.Millisecond)
	}
	if snapshot == nil || r.now.Sub(time.UnixMilli(snapshot.TimestampMs)) <= age {
		return false
	}
	// A streaming writer that finds its branch gone starts it again, and its rows with it.
	return ref.SnapshotRefType != table.BranchRef || len(r.markers([]*table.Snapshot{snapshot})) == 0
}

func (r *retention) kept(refs []table.SnapshotRef) map[int64]bool {
	kept, reached := map[int64]bool{}, map[int64]bool{}
	if current := r.metadata.CurrentSnapshot(); current != nil {
		kept[current.SnapshotID] = true
	}
	for _, ref := range refs {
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
		age = max(durationOf(*ref.MaxSnapshotAgeMs, time.Millisecond), r.policy.LeastAge)
	}
	count := int(min(r.policy.LeastCount, uint64(len(ancestry))))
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
