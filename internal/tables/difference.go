package tables

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

// fewFiles is how many files are so quickly read that an exact answer is worth it.
const fewFiles = 256

// Difference is the files of the manifests that only one of two snapshots lists.
// A file that moved from one manifest to another is on both sides.
type Difference struct{ Added, Removed *Contents }

// Since returns how the current snapshot differs from that of base, whose Counted it can be added to.
// It returns nil if that would save little over Contents, or if base cannot be built on.
func (t *Table) Since(ctx context.Context, base *Table) (*Difference, error) {
	snapshot := t.Metadata.CurrentSnapshot()
	if snapshot == nil {
		return nil, nil
	}
	// A client may be leaving a damaged snapshot behind, so trouble with base is no error.
	before, counted := base.countedList(ctx)
	if !counted {
		return nil, nil
	}
	after, err := t.ManifestList(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	added, removed := listedOnlyIn(after, before), listedOnlyIn(before, after)
	gone := countList(snapshot, removed).live.sum()
	if kept := base.Counted.files().sum() - gone; kept <= max(gone, fewFiles) {
		return nil, nil
	}
	removedManifests, baseErr := pipeline.Map(ctx, removed, readers, base.manifest)
	if baseErr != nil {
		return nil, context.Cause(ctx)
	}
	addedManifests, err := pipeline.Map(ctx, added, readers, t.manifest)
	if err != nil {
		return nil, err
	}
	return &Difference{newContents(snapshot.SequenceNumber, addedManifests), newContents(0, removedManifests)}, nil
}

// countedList returns the current snapshot's manifests, if they are listed with just the files that were counted.
func (t *Table) countedList(ctx context.Context) ([]iceberg.ManifestFile, bool) {
	snapshot := t.Metadata.CurrentSnapshot()
	if snapshot == nil || snapshot.ManifestList != t.Counted.List {
		return nil, false
	}
	listed, err := t.ManifestList(ctx, snapshot)
	counts := countList(snapshot, listed)
	return listed, err == nil && counts.known && counts.live == t.Counted.files()
}

// listedOnlyIn returns the entries of one list that the other lacks, describes in another way, or has fewer times.
func listedOnlyIn(one, other []iceberg.ManifestFile) (only []iceberg.ManifestFile) {
	times := make(map[listing]int, len(other))
	for _, m := range other {
		times[listingOf(m)]++
	}
	for _, m := range one {
		entry := listingOf(m)
		times[entry]--
		if times[entry] < 0 {
			only = append(only, m)
		}
	}
	return only
}

// CurrentManifests returns the current snapshot's manifests, if its list is whole.
// It reads them only if the list does not count their files, since a cut would then not show.
func (t *Table) CurrentManifests(ctx context.Context) ([]iceberg.ManifestFile, error) {
	snapshot := t.Metadata.CurrentSnapshot()
	if snapshot == nil {
		return nil, nil
	}
	listed, err := t.ManifestList(ctx, snapshot)
	uncounted := func(m iceberg.ManifestFile) bool {
		_, known := manifestfile.LiveFiles(m)
		return !known
	}
	if err == nil && slices.ContainsFunc(listed, uncounted) {
		_, err = t.Contents(ctx)
	}
	return listed, err
}
