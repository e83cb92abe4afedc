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

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/manifestfile"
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
	const base, perColumn = 2 << 10, 300
	size := base + perColumn*max(len(f.Data.ColumnSizes()), len(f.Data.ValueCounts()), len(f.Data.LowerBoundValues()))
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
		Partition: Partition{Spec: spec}, Data: data, snapshotID: snapshotID, fileSequence: fileSequence,
	}
	_, file.Displaced = t.relocated(file.Path)
	values := data.Partition()
	for _, id := range slices.Sorted(maps.Keys(values)) {
		if values[id] != nil {
			file.Partition.Values += string(appendKey(appendKey(nil, id), values[id]))
		}
	}
	column := idField
	if file.Positional() {
		column = pathField
	}
	file.first, file.last = string(data.LowerBoundValues()[column]), string(data.UpperBoundValues()[column])
	return file
}

// Contents is the live files of a snapshot, oldest first.
type Contents struct {
	Sequence  int64
	Fragments []*File
	Deletes   []*File

	manifests []manifest
}

type manifest struct {
	iceberg.ManifestFile
	files []*File
}

// Files returns the fragments and the delete files.
func (c *Contents) Files() []*File { return slices.Concat(c.Fragments, c.Deletes) }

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
		return strings.Compare(a.Path, b.Path)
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
	listed, err := t.manifestList(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	manifests, err := pipeline.Map(ctx, listed, readers, t.manifest)
	if err != nil {
		return nil, err
	}
	t.contents = newContents(snapshot.SequenceNumber, manifests)
	return t.contents, nil
}

func (t *Table) manifestList(ctx context.Context, snapshot *table.Snapshot) (listed []iceberg.ManifestFile, err error) {
	defer t.describe(&err, "the manifest list")
	defer guard(&err)
	data, err := t.readFile(ctx, snapshot.ManifestList)
	if err != nil {
		return nil, err
	}
	listed, err = manifestfile.ReadList(data)
	return listed, damaged(err)
}

func (t *Table) manifest(ctx context.Context, listed iceberg.ManifestFile) (manifest, error) {
	files, err := cache.Load(t.graph.Cache, t.manifestCacheKey(listed), func() (files []*File, size int, err error) {
		defer t.describe(&err, "a manifest")
		defer guard(&err)
		data, err := t.readFile(ctx, listed.FilePath())
		if err != nil {
			return nil, 0, err
		}
		entries, err := manifestfile.Read(listed, data)
		if err != nil {
			return nil, 0, damaged(err)
		}
		for _, entry := range entries {
			file := t.newFile(entry.Data, int(listed.PartitionSpecID()), entry.SnapshotID, entry.Sequence, entry.FileSequence)
			files, size = append(files, file), size+file.footprint()
		}
		return files, size, nil
	})
	return manifest{listed, files}, err
}

// manifestCacheKey holds what a manifest's entries inherit from its list.
func (t *Table) manifestCacheKey(listed iceberg.ManifestFile) string {
	return cacheKey(t.graph, fmt.Sprint("manifest ", listed.SequenceNum(), listed.SnapshotID(), listed.PartitionSpecID()), listed.FilePath())
}

// cacheKey holds the graph's lifetime, so that no graph is served what only another may read.
func cacheKey(g *graph.Graph, form, location string) string {
	return g.Lifetime + " " + form + " " + location
}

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

// Reach visits each location that this state of the table needs, in any of its
// snapshots, with the size that the table records for it, or a negative one if it records none.
// It reads a manifest, or a list of them, only if unread returns true.
// That a location was visited does not mean that it was read: a client may name one file in two roles.
func (t *Table) Reach(
	ctx context.Context, visit func(location string, bytes int64), unread func(roleAndLocation string) bool,
) error {
	const unknownSize = -1
	for _, name := range t.sidecarProperties(KeyIndex, Adjacency) {
		visit(t.graph.Store.Location(t.props[name]), unknownSize)
	}
	for statistics := range t.Metadata.Statistics() {
		visit(statistics.StatisticsPath, statistics.FileSizeInBytes)
	}
	for statistics := range t.Metadata.PartitionStatistics() {
		visit(statistics.StatisticsPath, statistics.FileSizeInBytes)
	}
	for _, snapshot := range t.Metadata.Snapshots() {
		if snapshot.ManifestList == "" {
			return fault.Invalid("table %q has a snapshot without a manifest list, so the files that it needs are unknown", t.Key)
		}
		visit(snapshot.ManifestList, unknownSize)
		if !unread("list " + snapshot.ManifestList) {
			continue
		}
		listed, err := t.manifestList(ctx, &snapshot)
		if err != nil {
			return err
		}
		listed = slices.DeleteFunc(listed, func(m iceberg.ManifestFile) bool {
			visit(m.FilePath(), m.Length())
			return !unread("manifest " + m.FilePath())
		})
		for m, err := range pipeline.Ahead(ctx, listed, readers, t.manifest) {
			if err != nil {
				return err
			}
			for _, file := range m.files {
				visit(file.Path, file.Bytes)
			}
		}
	}
	return nil
}
