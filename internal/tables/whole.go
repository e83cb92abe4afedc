package tables

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

// Another engine's manifest list has no checksum, and still decodes if it is cut at the end of an Avro block.
// This file decides whether a list is whole from what else is known of its snapshot.

// Counted is what a warehouse counted in a snapshot when it committed the table.
type Counted struct {
	// List is the snapshot's manifest list, and empty if nothing was counted.
	List                          string
	DataFiles, DeleteFiles, Bytes int64
}

func (p Counted) files() fileCounts { return fileCounts{p.DataFiles, p.DeleteFiles} }

// check compares the files of a snapshot with what was counted, if it was.
func (p Counted) check(snapshot *table.Snapshot, contents *Contents) error {
	if p.List != snapshot.ManifestList {
		return nil
	}
	found := fileCounts{int64(len(contents.Fragments)), int64(len(contents.Deletes))}
	var bytes int64
	for _, file := range contents.Files() {
		bytes += file.Bytes
	}
	// Damage adds no file. There are more if a list was restored after it was counted.
	if found.fewerThan(p.files()) || found == p.files() && bytes != p.Bytes {
		return damaged(fmt.Errorf("%s leads to %v files of %d bytes, and was committed with %v of %d",
			p.List, found, bytes, p.files(), p.Bytes))
	}
	return nil
}

// fileCounts are of data files and of delete files, by iceberg.ManifestContent.
type fileCounts [2]int64

func (c fileCounts) sum() int64 { return c[0] + c[1] }

func (c fileCounts) fewerThan(other fileCounts) bool { return c[0] < other[0] || c[1] < other[1] }

// summaryCounts returns two numbers of a snapshot's summary, with zero for one that it lacks.
func summaryCounts(snapshot *table.Snapshot, dataKey, deletesKey string) (counts fileCounts) {
	if snapshot.Summary != nil {
		counts[0], _ = strconv.ParseInt(snapshot.Summary.Properties[dataKey], 10, 64)
		counts[1], _ = strconv.ParseInt(snapshot.Summary.Properties[deletesKey], 10, 64)
	}
	return counts
}

// listCounts is what a manifest list says of its snapshot.
type listCounts struct {
	live fileCounts
	// inherited is how many files the parent had, by the list's own account of what was added and removed.
	inherited fileCounts
	// known is false for a version 1 list that does not count its files.
	known bool
	// lacksOwn means that the list cannot even hold the files which the snapshot says that it added.
	lacksOwn bool
}

func countList(snapshot *table.Snapshot, listed []iceberg.ManifestFile) listCounts {
	var counts listCounts
	for _, m := range listed {
		live, known := manifestfile.LiveFiles(m)
		if !known {
			return listCounts{}
		}
		content := m.ManifestContent()
		counts.live[content] += live
		counts.inherited[content] += live
		if m.SnapshotID() == snapshot.SnapshotID {
			counts.inherited[content] += int64(m.DeletedDataFiles() - m.AddedDataFiles())
		}
	}
	added := summaryCounts(snapshot, "added-data-files", "added-delete-files")
	counts.known = true
	counts.lacksOwn = counts.live[0] < added[0] || counts.live[1] == 0 && added[1] > 0
	return counts
}

// checkWhole refuses a list that has lost manifests.
//
// Writers work out a summary's totals from the parent's, so one mistake is inherited for ever, and some count
// from zero after a snapshot without totals. So totals alone condemn no list that a better witness agrees with.
func (t *Table) checkWhole(ctx context.Context, snapshot *table.Snapshot, listed []iceberg.ManifestFile) error {
	counts, totals := countList(snapshot, listed), totalsOf(snapshot)
	var whole bool
	var err error
	switch {
	case !counts.known:
		whole = true
	case t.Counted.List == snapshot.ManifestList && counts.live.fewerThan(t.Counted.files()):
	case counts.live == totals && len(listed) > 0:
		whole = true
	case counts.lacksOwn:
	case t.Counted.List == snapshot.ManifestList:
		whole = true
	case !counts.live.fewerThan(totals):
		whole, err = t.keepsParentsFiles(ctx, snapshot, counts)
	case len(listed) > 0:
		whole, err = t.agreesWithHistory(ctx, snapshot, counts)
	}
	if err != nil || whole {
		return err
	}
	return damaged(fmt.Errorf("%s has lost manifests: it lists %v data and delete files",
		snapshot.ManifestList, counts.live))
}

// keepsParentsFiles is false for an append that has fewer data files than its parent.
func (t *Table) keepsParentsFiles(ctx context.Context, snapshot *table.Snapshot, counts listCounts) (bool, error) {
	if snapshot.Summary == nil || snapshot.Summary.Operation != table.OpAppend {
		return true, nil
	}
	parent, err := t.witness(ctx, t.parentOf(snapshot))
	return counts.live[0] >= parent.live[0], err
}

// agreesWithHistory reports whether a list follows exactly from its parent's or,
// if that has expired, whether a child's follows exactly from it.
func (t *Table) agreesWithHistory(ctx context.Context, snapshot *table.Snapshot, counts listCounts) (bool, error) {
	if parent := t.parentOf(snapshot); parent != nil {
		before, err := t.witness(ctx, parent)
		return before.known && before.live == counts.inherited, err
	}
	if snapshot.ParentSnapshotID == nil && counts.inherited == (fileCounts{}) && snapshot.SequenceNumber <= 1 {
		return true, nil // the table's first
	}
	for _, child := range t.Metadata.Snapshots() {
		if child.ParentSnapshotID == nil || *child.ParentSnapshotID != snapshot.SnapshotID {
			continue
		}
		after, err := t.witness(ctx, &child)
		if err != nil || after.known && after.inherited == counts.live {
			return err == nil, err
		}
	}
	return false, nil
}

// SpareWitnesses returns the snapshots that may expire, of some that are due. A snapshot with
// overstated totals is known to be whole only by its parent or a child, so one of those stays with it.
func (t *Table) SpareWitnesses(ctx context.Context, due []int64) ([]int64, error) {
	going, neighbours := map[int64]bool{}, map[int64][]int64{}
	for _, id := range due {
		going[id] = true
	}
	for _, snapshot := range t.Metadata.Snapshots() {
		if id, parent := snapshot.SnapshotID, t.parentOf(&snapshot); parent != nil {
			neighbours[id] = slices.Insert(neighbours[id], 0, parent.SnapshotID)
			neighbours[parent.SnapshotID] = append(neighbours[parent.SnapshotID], id)
		}
	}
	for _, snapshot := range t.Metadata.Snapshots() {
		near := neighbours[snapshot.SnapshotID]
		keepsOne := slices.ContainsFunc(near, func(id int64) bool { return !going[id] })
		if going[snapshot.SnapshotID] || keepsOne || len(near) == 0 || snapshot.ManifestList == t.Counted.List {
			continue
		}
		counts, err := t.witness(ctx, &snapshot)
		if err != nil {
			return nil, err
		}
		if counts.known && counts.live.fewerThan(totalsOf(&snapshot)) {
			going[near[0]] = false
		}
	}
	return slices.DeleteFunc(due, func(id int64) bool { return !going[id] }), nil
}

func totalsOf(snapshot *table.Snapshot) fileCounts {
	return summaryCounts(snapshot, "total-data-files", "total-delete-files")
}

func (t *Table) parentOf(snapshot *table.Snapshot) *table.Snapshot {
	if snapshot.ParentSnapshotID == nil {
		return nil
	}
	return t.Metadata.SnapshotByID(*snapshot.ParentSnapshotID)
}

// witness counts a neighbouring snapshot's list. Nothing is known of one that is absent, barred or plainly damaged.
func (t *Table) witness(ctx context.Context, snapshot *table.Snapshot) (listCounts, error) {
	if snapshot == nil {
		return listCounts{}, nil
	}
	var listed []iceberg.ManifestFile
	err := t.checkListSize(ctx, snapshot)
	if err == nil {
		listed, err = t.decodeList(ctx, snapshot)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, storage.ErrDamaged) || errors.Is(err, ErrBarred) {
		return listCounts{}, nil
	}
	counts := countList(snapshot, listed)
	if err != nil || counts.lacksOwn {
		return listCounts{}, err
	}
	return counts, nil
}

// checkListSize keeps a client's commit, whose other lists may not have been checked yet, from filling memory.
func (t *Table) checkListSize(ctx context.Context, snapshot *table.Snapshot) error {
	file, err := t.Files.Open(ctx, snapshot.ManifestList)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // nothing was written
	if file.Size() > MaxMetadataBytes {
		return damaged(fmt.Errorf("%s has %s", snapshot.ManifestList, plural.Count(file.Size(), "byte")))
	}
	return nil
}
