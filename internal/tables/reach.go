package tables

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
)

const (
	unknownSize = -1
	// Most snapshots add one manifest, so it takes many of them to keep an object store busy.
	snapshotsAtOnce = 8 * readers
)

// reachWalk is one call of Reach.
type reachWalk struct {
	table  *Table
	visit  func(location string, bytes int64)
	unread func(roleAndLocation string) bool
	// missing and barred are the errors of the first list or manifest that was not there, and that may not be read.
	missing, barred error
	// lists counts the lists that were read. met holds each manifest that one named, as the last of them did.
	lists int
	met   map[string]*mention
}

type mention struct {
	list  int
	bytes int64
}

// Reach visits each location that this state of the table needs, in any of its
// snapshots, with the size that the table records for it, or a negative one if it records none.
// It reads a manifest, or a list of them, only if unread returns true.
// That a location was visited does not mean that it was read: a client may name one file in two roles.
//
// It goes on past a list or manifest that is missing or barred, so after fs.ErrNotExist or ErrBarred it has visited all
// that can be found. After another error, files for which unread returned true may not have been read.
func (t *Table) Reach(
	ctx context.Context, visit func(location string, bytes int64), unread func(roleAndLocation string) bool,
) error {
	for statistics := range t.Metadata.Statistics() {
		visit(statistics.StatisticsPath, max(statistics.FileSizeInBytes, 0))
	}
	for statistics := range t.Metadata.PartitionStatistics() {
		visit(statistics.StatisticsPath, max(statistics.FileSizeInBytes, 0))
	}
	w := reachWalk{table: t, visit: visit, unread: unread, met: map[string]*mention{}}
	for snapshots := range slices.Chunk(t.Metadata.Snapshots(), snapshotsAtOnce) {
		unread, listFailure := w.readLists(ctx, snapshots)
		if err := cmp.Or(w.readManifests(ctx, unread), listFailure); err != nil {
			return err
		}
	}
	return cmp.Or(w.barred, w.missing)
}

// readLists returns the manifests that are to be read. With an error, they are those of the lists before it.
func (w *reachWalk) readLists(ctx context.Context, snapshots []table.Snapshot) ([]iceberg.ManifestFile, error) {
	t := w.table
	var wanted []*table.Snapshot
	for i, snapshot := range snapshots {
		if snapshot.ManifestList == "" {
			return nil, fault.Invalid("table %q has a snapshot without a manifest list, so its files are unknown", t.Key)
		}
		w.visit(snapshot.ManifestList, unknownSize)
		if w.unread("list " + snapshot.ManifestList) {
			wanted = append(wanted, &snapshots[i])
		}
	}
	var unread []iceberg.ManifestFile
	next := 0
	for listed, err := range pipeline.Ahead(ctx, wanted, readers, t.ManifestList) {
		snapshot := wanted[next]
		next++
		if err == nil {
			listed, err = w.visitManifests(snapshot, listed)
		}
		if w.unlessPassed(err) != nil {
			return unread, err
		}
		for _, m := range listed {
			if w.unread("manifest " + m.FilePath()) {
				unread = append(unread, m)
			}
		}
	}
	return unread, nil
}

func (w *reachWalk) readManifests(ctx context.Context, listed []iceberg.ManifestFile) error {
	for m, err := range pipeline.Ahead(ctx, listed, readers, w.table.manifest) {
		if err == nil {
			err = w.manifest(m)
		}
		if w.unlessPassed(err) != nil {
			return err
		}
	}
	return nil
}

// visitManifests visits and returns the manifests of a list that no earlier list named at the same size.
func (w *reachWalk) visitManifests(
	snapshot *table.Snapshot, listed []iceberg.ManifestFile,
) (visited []iceberg.ManifestFile, _ error) {
	w.lists++
	for _, m := range listed {
		last := w.met[m.FilePath()]
		switch {
		case last != nil && last.list == w.lists:
			return nil, w.table.namedTwice(snapshot.ManifestList, m.FilePath())
		case last != nil && last.bytes == m.Length():
			last.list = w.lists
		default:
			w.met[m.FilePath()] = &mention{w.lists, m.Length()}
			w.visit(m.FilePath(), m.Length())
			visited = append(visited, m)
		}
	}
	return visited, nil
}

func (w *reachWalk) manifest(m manifest) error {
	// Two commits may add one file, and deletion vectors share a Puffin file.
	type addition struct {
		path       string
		snapshotID int64
	}
	added := map[addition]bool{}
	for _, file := range m.files {
		this := addition{file.Path, file.snapshotID}
		if added[this] && file.Data.ContentOffset() == nil {
			return w.table.namedTwice(m.FilePath(), file.Path)
		}
		added[this] = true
		// Passed on, such a size would read as unknown, and nobody would look for the file.
		if file.Bytes <= 0 {
			return fault.Internal(
				damaged(fmt.Errorf("%s records %d bytes for %s", m.FilePath(), file.Bytes, file.Path)),
				"a manifest of table %q records an impossible size", w.table.Key)
		}
		w.visit(file.Path, file.Bytes)
	}
	return nil
}

// namedTwice is the only sign of damage that has turned a path into its neighbour's. Engines number
// their files, so one bit can do that, and the two may well be of one size.
func (t *Table) namedTwice(holder, location string) error {
	return fault.Internal(damaged(fmt.Errorf("%s names %s twice", holder, location)),
		"a manifest or manifest list of table %q names one file twice", t.Key)
}

// unlessPassed notes an error that the walk goes on past, and returns any other.
func (w *reachWalk) unlessPassed(err error) error {
	switch {
	case errors.Is(err, ErrBarred):
		w.barred = cmp.Or(w.barred, err)
	case errors.Is(err, fs.ErrNotExist):
		w.missing = cmp.Or(w.missing, err)
	default:
		return err
	}
	return nil
}
