package tables

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// File is a live data or delete file of a snapshot.
type File struct {
	Path        string
	Rows, Bytes int64
	// Sequence is the data sequence number, which decides what a delete file applies to.
	Sequence  int64
	Partition Partition
	Data      iceberg.DataFile
	// Displaced means that Path is under a location that the root no longer has.
	// Graphkeep finds such a file; other readers do not.
	Displaced bool

	snapshotID   int64
	fileSequence int64
	// first and last bound the first column: a declared table's ids, or a
	// position delete file's paths. An empty last is no bound.
	first, last string
}

// Partition identifies one partition of one spec.
type Partition struct {
	Spec   int
	Values string
}

// Positional reports whether the file deletes rows by position.
func (f *File) Positional() bool { return f.Data.ContentType() == iceberg.EntryContentPosDeletes }

func (f *File) mayHold(value string) bool {
	return value >= f.first && (f.last == "" || value <= f.last)
}

// footprint is about what the file's entry takes in memory. Most of it is each column's statistics.
func (f *File) footprint() int {
	const base, perSize, perMetrics = 2 << 10, 50, 250
	metrics := max(len(f.Data.ValueCounts()), len(f.Data.LowerBoundValues()))
	size := base + perSize*len(f.Data.ColumnSizes()) + perMetrics*metrics
	for _, bounds := range []map[int][]byte{f.Data.LowerBoundValues(), f.Data.UpperBoundValues()} {
		for _, bound := range bounds {
			size += len(bound)
		}
	}
	return size
}

func (t *Table) newFile(data iceberg.DataFile, spec int, snapshotID, sequence, fileSequence int64) *File {
	file := &File{
		Path: data.FilePath(), Rows: data.Count(), Bytes: data.FileSizeBytes(), Sequence: sequence,
		Partition: Partition{spec, partitionKey(data.Partition())}, Data: data,
		snapshotID: snapshotID, fileSequence: fileSequence,
	}
	_, file.Displaced = t.Files.Moved(file.Path)
	column := idField
	if file.Positional() {
		column = pathField
	}
	file.first, file.last = string(data.LowerBoundValues()[column]), string(data.UpperBoundValues()[column])
	if file.Vector() {
		file.first, file.last = file.Referent(), file.Referent()
	}
	return file
}

// FileOf describes a file that is in no snapshot yet.
func (t *Table) FileOf(data iceberg.DataFile) *File {
	return t.newFile(data, int(data.SpecID()), 0, 0, 0)
}

// partitionKey is equal for equal partition values, whatever widening their types have had.
func partitionKey(values map[int]any) string {
	if len(values) == 0 {
		return ""
	}
	var key []byte
	for _, id := range slices.Sorted(maps.Keys(values)) {
		if values[id] != nil {
			key = appendKey(appendKey(key, id), values[id])
		}
	}
	return string(key)
}

// Contents is the live files of a snapshot, oldest first.
type Contents struct {
	Sequence  int64
	Fragments []*File
	Deletes   []*File

	manifests []manifest
	// summary is nil if the snapshot has none, or was written by this process.
	summary *table.Summary
}

// Files returns the fragments and the delete files.
func (c *Contents) Files() []*File { return slices.Concat(c.Fragments, c.Deletes) }

// Manifests counts those of the snapshot.
func (c *Contents) Manifests() int { return len(c.manifests) }

func newContents(sequence int64, manifests []manifest) *Contents {
	contents := &Contents{Sequence: sequence, manifests: manifests}
	for _, m := range manifests {
		if m.ManifestContent() == iceberg.ManifestContentData {
			contents.Fragments = append(contents.Fragments, m.files...)
		} else {
			contents.Deletes = append(contents.Deletes, m.files...)
		}
	}
	byAge := func(a, b *File) int {
		if a.Sequence != b.Sequence {
			return cmp.Compare(a.Sequence, b.Sequence)
		}
		return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.first, b.first))
	}
	slices.SortFunc(contents.Fragments, byAge)
	slices.SortFunc(contents.Deletes, byAge)
	return contents
}

// Contents reads the current snapshot's manifests, once.
func (t *Table) Contents(ctx context.Context) (*Contents, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.contents != nil {
		return t.contents, nil
	}
	snapshot := t.Metadata.CurrentSnapshot()
	if snapshot == nil {
		return &Contents{}, nil
	}
	var err error
	t.contents, err = t.readContents(ctx, snapshot, t.manifest)
	return t.contents, err
}

func (t *Table) readContents(
	ctx context.Context, snapshot *table.Snapshot, read func(context.Context, iceberg.ManifestFile) (manifest, error),
) (*Contents, error) {
	listed, err := t.ManifestList(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	manifests, err := pipeline.Map(ctx, listed, readers, read)
	if err != nil {
		return nil, err
	}
	contents := newContents(snapshot.SequenceNumber, manifests)
	contents.summary = snapshot.Summary
	if err := t.Counted.check(snapshot, contents); err != nil {
		t.describe(&err, "a manifest")
		return nil, err
	}
	return contents, nil
}

// CacheKey is the key of one parsed form of a file.
func (t *Table) CacheKey(form, location string) string { return t.Scope + " " + form + " " + location }

// describe gives a failure to read part of the table its public words.
func (t *Table) describe(err *error, part string) {
	if *err != nil {
		*err = fault.Internal(*err, "%s of table %q cannot be read", part, t.Key)
	}
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", storage.ErrDamaged, err)
}
