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
		Partition: Partition{spec, partitionKey(data.Partition())}, Data: data,
		snapshotID: snapshotID, fileSequence: fileSequence,
	}
	_, file.Displaced = t.relocated(file.Path)
	column := idField
	if file.Positional() {
		column = pathField
	}
	file.first, file.last = string(data.LowerBoundValues()[column]), string(data.UpperBoundValues()[column])
	return file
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

type manifest struct {
	iceberg.ManifestFile
	files []*File
	// flaw is from flawOf, and group is the manifestfile.Partitioning.Group of the first file.
	flaw, group string
}

// manifestFiles is what a manifest holds, as the cache keeps it.
type manifestFiles struct {
	live []*File
	// partitions holds the values of each partition that has a live file.
	partitions []map[int]any
	unportable bool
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
	var err error
	t.contents, err = t.readContents(ctx, snapshot, t.manifest)
	return t.contents, err
}

func (t *Table) readContents(
	ctx context.Context, snapshot *table.Snapshot, read func(context.Context, iceberg.ManifestFile) (manifest, error),
) (*Contents, error) {
	listed, err := t.manifestList(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	manifests, err := pipeline.Map(ctx, listed, readers, read)
	if err != nil {
		return nil, err
	}
	contents := newContents(snapshot.SequenceNumber, manifests)
	contents.summary = snapshot.Summary
	if err := t.pinned.check(snapshot, contents); err != nil {
		t.describe(&err, "a manifest")
		return nil, err
	}
	return contents, nil
}

// manifestList returns a snapshot's manifests, if its list is whole.
func (t *Table) manifestList(ctx context.Context, snapshot *table.Snapshot) (listed []iceberg.ManifestFile, err error) {
	defer t.describe(&err, "the manifest list")
	listed, err = t.decodeList(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	return listed, t.checkWhole(ctx, snapshot, listed)
}

func (t *Table) decodeList(ctx context.Context, snapshot *table.Snapshot) (listed []iceberg.ManifestFile, err error) {
	defer guard(&err)
	data, err := t.readFile(ctx, snapshot.ManifestList)
	if err != nil {
		return nil, err
	}
	listed, err = manifestfile.ReadList(data)
	return listed, damaged(err)
}

func (t *Table) manifest(ctx context.Context, listed iceberg.ManifestFile) (manifest, error) {
	held, err := cache.Load(t.graph.Cache, t.manifestCacheKey(listed), func() (*manifestFiles, int, error) {
		return t.readManifest(ctx, listed)
	})
	if err != nil {
		return manifest{}, err
	}
	return t.judged(listed, held), nil
}

func (t *Table) uncachedManifest(ctx context.Context, listed iceberg.ManifestFile) (manifest, error) {
	held, _, err := t.readManifest(ctx, listed)
	if err != nil {
		return manifest{}, err
	}
	return t.judged(listed, held), nil
}

// readManifest also returns about how much memory the result takes.
func (t *Table) readManifest(ctx context.Context, listed iceberg.ManifestFile) (_ *manifestFiles, size int, err error) {
	defer t.describe(&err, "a manifest")
	defer guard(&err)
	data, err := t.readFile(ctx, listed.FilePath())
	if err != nil {
		return nil, 0, err
	}
	decoded, err := manifestfile.Read(listed, data)
	if err != nil {
		return nil, 0, damaged(err)
	}
	held, seen := &manifestFiles{unportable: decoded.Unportable}, map[Partition]bool{}
	for _, entry := range decoded.Entries {
		if entry.Status == iceberg.EntryStatusDELETED {
			continue
		}
		file := t.newFile(entry.Data, int(listed.PartitionSpecID()), entry.SnapshotID, entry.Sequence, entry.FileSequence)
		held.live = append(held.live, file)
		size += file.footprint()
		if !seen[file.Partition] {
			seen[file.Partition] = true
			held.partitions = append(held.partitions, entry.Data.Partition())
		}
	}
	if spec := t.Metadata.PartitionSpecByID(int(listed.PartitionSpecID())); spec != nil && len(held.live) > 0 {
		err = t.checkPartitionFields(spec, held.partitions[0])
	}
	return held, size, err
}

// judged joins a manifest's files with what one list says of them.
func (t *Table) judged(listed iceberg.ManifestFile, held *manifestFiles) manifest {
	var partitioning manifestfile.Partitioning
	if spec := t.Metadata.PartitionSpecByID(int(listed.PartitionSpecID())); spec != nil {
		partitioning = t.partitioning(spec, t.schema)
	}
	m := manifest{ManifestFile: listed, files: held.live, flaw: flawOf(listed, held, partitioning)}
	if len(m.files) > 0 {
		m.group = partitioning.Group(m.files[0].Data)
	}
	return m
}

// manifestCacheKey holds what a manifest's entries inherit from its list, and what they were checked against.
func (t *Table) manifestCacheKey(m iceberg.ManifestFile) string {
	form := fmt.Sprint("manifest ", m.SequenceNum(), m.SnapshotID(), m.PartitionSpecID(), int(m.ManifestContent()),
		m.Length(), m.AddedDataFiles(), m.ExistingDataFiles(), m.AddedRows(), m.ExistingRows(), m.DeletedRows())
	return cacheKey(t.graph, form, m.FilePath())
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
