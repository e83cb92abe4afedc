package attached

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

const (
	// These name the latest commits that Graphkeep made, oldest first, each as OPERATION/COMMIT. A mark outlives its
	// snapshot, and is the only trace of an expiry. Expiries have a property of their own: they leave main where it
	// is, so a rewrite that was drafted earlier still lands, and would wipe their marks out.
	snapshotMarks = "graphkeep.commits"
	expiryMarks   = "graphkeep.expiries"
	marksKept     = 8
	// operationKey is in the summary of each snapshot that a run adds.
	operationKey = "graphkeep.operation"
)

var commitFormat = storage.Format[Commit]{Name: "table commit", Version: 1}

// Commit is one change to one table.
// A recorded run stores it before it claims it, so that any process can send it again.
type Commit struct {
	Table string `json:"table"`
	UUID  string `json:"uuid"`
	// Mark is OPERATION/COMMIT, and Set has it among the table's marks.
	Mark string             `json:"mark"`
	Set  iceberg.Properties `json:"set"`
	// Refs holds the snapshots that branches and tags must still name.
	Refs map[string]int64 `json:"refs"`

	// Snapshot, if set, becomes the head of main, which keeps the retention in Main.
	Snapshot *snapshotJSON     `json:"snapshot,omitzero"`
	Main     table.SnapshotRef `json:"main,omitzero"`
	// Statistics, if set, are the parent's, for Snapshot.
	Statistics *statisticsJSON `json:"statistics,omitzero"`
	// Files holds the keys of the staged files that Snapshot names.
	Files []string `json:"files,omitempty"`

	RemoveRefs      []string `json:"remove_refs,omitempty"`
	RemoveSnapshots []int64  `json:"remove_snapshots,omitempty"`
}

// snapshotJSON is stored as Iceberg's own JSON, whatever encodes the rest.
type snapshotJSON struct{ table.Snapshot }

func (s snapshotJSON) MarshalJSON() ([]byte, error) { return json.Marshal(&s.Snapshot) }

func (s *snapshotJSON) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &s.Snapshot) }

// statisticsJSON is like snapshotJSON.
type statisticsJSON struct{ table.StatisticsFile }

func (s statisticsJSON) MarshalJSON() ([]byte, error) { return json.Marshal(&s.StatisticsFile) }

func (s *statisticsJSON) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &s.StatisticsFile)
}

// Diff returns the commit that makes next of a table: a new head of main, new properties, or fewer snapshots and refs.
// operation is the id of the run, or its nonce if it has none.
func Diff(t *Table, next table.Metadata, operation string) *Commit {
	c := &Commit{Table: t.Key, UUID: t.UUID(), Set: iceberg.Properties{}, Refs: map[string]int64{}}
	for name, value := range next.Properties() {
		if old, had := t.Properties()[name]; !had || old != value {
			c.Set[name] = value
		}
	}
	c.Mark = operation + "/" + storage.NewID()

	before, after := maps.Collect(t.Metadata.Refs()), maps.Collect(next.Refs())
	if head := next.CurrentSnapshot(); head != nil && t.Metadata.SnapshotByID(head.SnapshotID) == nil {
		c.Snapshot, c.Main = &snapshotJSON{*head}, after[table.MainBranch]
		c.Snapshot.Summary = new(*head.Summary)
		c.Snapshot.Summary.Properties = maps.Clone(head.Summary.Properties)
		c.Snapshot.Summary.Properties[operationKey] = operation
		for statistics := range next.Statistics() {
			if statistics.SnapshotID == head.SnapshotID {
				c.Statistics = &statisticsJSON{statistics}
			}
		}
		c.Refs[table.MainBranch] = before[table.MainBranch].SnapshotID
		c.addMark(t.Properties())
		return c
	}
	c.addMark(t.Properties())
	// A catalog drops a ref whose snapshot is removed, so none may have moved to one, as in a rollback.
	for name, ref := range before {
		c.Refs[name] = ref.SnapshotID
		if _, stays := after[name]; !stays {
			c.RemoveRefs = append(c.RemoveRefs, name)
		}
	}
	staying := snapshotIDs(next)
	for _, snapshot := range t.Metadata.Snapshots() {
		if !staying[snapshot.SnapshotID] {
			c.RemoveSnapshots = append(c.RemoveSnapshots, snapshot.SnapshotID)
		}
	}
	return c
}

func snapshotIDs(metadata table.Metadata) map[int64]bool {
	ids := map[int64]bool{}
	for _, snapshot := range metadata.Snapshots() {
		ids[snapshot.SnapshotID] = true
	}
	return ids
}

func (c *Commit) marksProperty() string {
	if c.Snapshot != nil {
		return snapshotMarks
	}
	return expiryMarks
}

// marksIn returns the marks of the commits of this one's sort.
func (c *Commit) marksIn(properties iceberg.Properties) []string {
	return strings.FieldsFunc(properties[c.marksProperty()], func(r rune) bool { return r == ',' })
}

func (c *Commit) addMark(properties iceberg.Properties) {
	marks := append(c.marksIn(properties), c.Mark)
	c.Set[c.marksProperty()] = strings.Join(marks[max(len(marks)-marksKept, 0):], ",")
}

// claim is what the record holds of the commit. The rest is in the journal, under the claim's id.
func (c *Commit) claim() record.Claim {
	_, id, _ := strings.Cut(c.Mark, "/")
	claim := record.Claim{Commit: id, Parent: fmt.Sprint(c.Refs[table.MainBranch])}
	if c.Snapshot != nil {
		claim.Depth = uint64(c.Snapshot.SequenceNumber)
	}
	return claim
}

func (c *Commit) requirements() ([]table.Requirement, error) {
	id, err := uuid.Parse(c.UUID)
	requirements := []table.Requirement{table.AssertTableUUID(id)}
	for _, name := range slices.Sorted(maps.Keys(c.Refs)) {
		requirements = append(requirements, table.AssertRefSnapshotID(name, new(c.Refs[name])))
	}
	return requirements, err
}

func (c *Commit) updates() (updates []table.Update) {
	if s := c.Snapshot; s != nil {
		updates = append(updates, table.NewAddSnapshotUpdate(new(s.Snapshot)), table.NewSetSnapshotRefUpdate(
			table.MainBranch, s.SnapshotID, table.BranchRef,
			orZero(c.Main.MaxRefAgeMs), orZero(c.Main.MaxSnapshotAgeMs), orZero(c.Main.MinSnapshotsToKeep)))
	}
	if c.Statistics != nil {
		updates = append(updates, table.NewSetStatisticsUpdate(c.Statistics.StatisticsFile))
	}
	for _, name := range c.RemoveRefs {
		updates = append(updates, table.NewRemoveSnapshotRefUpdate(name))
	}
	if len(c.RemoveSnapshots) > 0 {
		updates = append(updates, table.NewRemoveSnapshotsUpdate(c.RemoveSnapshots, false))
	}
	return append(updates, table.NewSetPropertiesUpdate(c.Set))
}

func orZero[T any](value *T) (zero T) {
	if value == nil {
		return zero
	}
	return *value
}

// judge says what a table's metadata proves of the commit.
func (c *Commit) judge(metadata table.Metadata) record.Verdict {
	switch {
	case metadata.TableUUID().String() != c.UUID:
		return record.Unknowable
	case c.shows(metadata):
		return record.Landed
	case !c.barred(metadata):
		return record.InDoubt
	case c.markWouldShow(metadata), c.displaced(metadata):
		return record.Lost
	}
	return record.Unknowable
}

// shows reports whether the table has the commit's mark or its snapshot.
func (c *Commit) shows(metadata table.Metadata) bool {
	marked := slices.Contains(c.marksIn(metadata.Properties()), c.Mark)
	return marked || c.Snapshot != nil && metadata.SnapshotByID(c.Snapshot.SnapshotID) != nil
}

// barred reports whether the commit can no longer land.
func (c *Commit) barred(metadata table.Metadata) bool {
	if c.Snapshot == nil {
		return c.overtaken(metadata) || c.moot(metadata)
	}
	// An upgraded table takes no snapshot without the numbers that its version adds.
	switch version := manifestfile.Version(metadata.Version()); {
	case c.unsequenced():
		return version.Sequenced() || c.overtaken(metadata)
	case version.HasLineage() && c.Snapshot.FirstRowID == nil:
		return true
	}
	// A catalog takes no snapshot whose sequence number has been used, even if a rollback brings its parent back.
	return metadata.LastSequenceNumber() >= c.Snapshot.SequenceNumber
}

// unsequenced is true of a snapshot of format version 1. That main has moved on does not bar it for good: a
// rollback could bring its parent back while the request is still on its way.
func (c *Commit) unsequenced() bool { return c.Snapshot != nil && c.Snapshot.SequenceNumber == 0 }

// markWouldShow reports whether the table would still have the commit's mark, had it landed.
// Later marks push it out, but only after those that came before it.
func (c *Commit) markWouldShow(metadata table.Metadata) bool {
	now, own := c.marksIn(metadata.Properties()), c.marksIn(c.Set)
	if len(own) <= 1 {
		return len(now) < marksKept
	}
	return slices.ContainsFunc(now, func(mark string) bool { return slices.Contains(own, mark) })
}

// displaced reports whether the table has what it could not have after the commit: another snapshot with its
// sequence number, or one that it removes.
func (c *Commit) displaced(metadata table.Metadata) bool {
	if c.Snapshot == nil {
		return len(c.RemoveSnapshots) > 0 && !c.moot(metadata)
	}
	return !c.unsequenced() && slices.ContainsFunc(metadata.Snapshots(), func(other table.Snapshot) bool {
		return other.SequenceNumber == c.Snapshot.SequenceNumber
	})
}

// overtaken reports whether a ref is no longer where the commit requires it.
func (c *Commit) overtaken(metadata table.Metadata) bool {
	now := maps.Collect(metadata.Refs())
	for name, id := range c.Refs {
		if now[name].SnapshotID != id {
			return true
		}
	}
	return false
}

// moot reports whether another commit has removed all the snapshots that this one would.
func (c *Commit) moot(metadata table.Metadata) bool {
	present := snapshotIDs(metadata)
	remains := slices.ContainsFunc(c.RemoveSnapshots, func(id int64) bool { return present[id] })
	return len(c.RemoveSnapshots) > 0 && !remains
}
