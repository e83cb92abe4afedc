package tables

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

// A new manifest absorbs the latest ones that are no larger than it has become,
// and all very small ones. So a table of n files has about log n manifests, and
// each entry is copied about log n times.
const (
	smallManifest = 32
	fullManifest  = 4096
	// maxSmallManifests is how many manifests of one kind, each under half full, that leaves at most.
	maxSmallManifests = 8
)

// maxSnapshotID lets a program that reads JSON numbers as doubles keep an id exact.
const maxSnapshotID = 1<<53 - 1

// Change is the difference between a table's current snapshot and its next.
type Change struct {
	Operation table.Operation
	Add       []Addition
	// Remove holds the IDs of data and delete files.
	Remove map[string]bool
	// Set and Unset change the table's properties.
	Set   iceberg.Properties
	Unset []string
}

// Addition is a new data or delete file.
type Addition struct {
	Data iceberg.DataFile
	// Sequence is the data sequence number of a file that holds older rows. If it
	// is nil, the file takes the new snapshot's.
	Sequence *int64
}

// Additions adds files under the new snapshot's sequence number.
func Additions(files ...iceberg.DataFile) []Addition {
	additions := make([]Addition, len(files))
	for i, file := range files {
		additions[i].Data = file
	}
	return additions
}

// manifestKind is what all the entries of one manifest share.
type manifestKind struct {
	spec    int
	content iceberg.ManifestContent
}

func (m manifest) kind() manifestKind {
	return manifestKind{int(m.PartitionSpecID()), m.ManifestContent()}
}

// snapshotWriter builds one snapshot.
type snapshotWriter struct {
	manifestfile.Snapshot
	table *Table
	stage *Stage
	// encoded holds the new manifests by location, until they have been read back.
	encoded map[string]encodedManifest
}

// encodeManifest is a variable so that tests can make it go wrong.
var encodeManifest = manifestfile.Manifest.Encode

// Apply stages the manifests of the table's next state, and returns that. A change that adds and removes no file
// makes a snapshot only if it is a replace and there is ManifestWork.
func (t *Table) Apply(ctx context.Context, stage *Stage, change Change) (*Table, error) {
	contents, err := t.Contents(ctx)
	if err != nil {
		return nil, err
	}
	builder, err := t.Builder()
	if err != nil {
		return nil, err
	}
	if len(change.Add)+len(change.Remove) > 0 || change.Operation == table.OpReplace && contents.ManifestWork() != "" {
		contents, err = t.addSnapshot(ctx, stage, builder, contents, change)
		if err != nil {
			return nil, err
		}
	}
	if err := errors.Join(builder.RemoveProperties(change.Unset), builder.SetProperties(change.Set)); err != nil {
		return nil, fmt.Errorf("change the properties of %s: %w", t.Key, err)
	}
	return t.successor(builder, contents)
}

// addSnapshot stages the snapshot that a change makes of contents, and returns its own, or nil if they must be read.
func (t *Table) addSnapshot(
	ctx context.Context, stage *Stage, builder *table.MetadataBuilder, contents *Contents, change Change,
) (*Contents, error) {
	w := &snapshotWriter{table: t, stage: stage, encoded: map[string]encodedManifest{}}
	w.Version, w.ID, w.FirstRowID = t.Version(), 1+rand.Int64N(maxSnapshotID), t.Metadata.NextRowID()
	if w.Version.Sequenced() {
		w.Sequence = t.Metadata.LastSequenceNumber() + 1
	}
	if parent := t.Metadata.CurrentSnapshot(); parent != nil {
		w.Parent = &parent.SnapshotID
	}
	manifests, err := w.manifests(ctx, contents, change)
	if err != nil {
		return nil, err
	}
	next := newContents(w.Sequence, manifests)
	if err := w.checkFiles(change, contents, next); err != nil {
		return nil, err
	}
	if err := w.commit(ctx, builder, next, summarize(change, contents, next)); err != nil {
		return nil, err
	}
	if change.Operation == table.OpReplace {
		if err := w.keepStatistics(builder); err != nil {
			return nil, err
		}
	}
	if w.Version.HasLineage() {
		// The new files get their row ids from the list.
		return nil, nil
	}
	return next, nil
}

// keepStatistics gives the snapshot its parent's statistics of values, of which it changes none. Those of
// partitions count files, and so no longer hold.
func (w *snapshotWriter) keepStatistics(builder *table.MetadataBuilder) error {
	for statistics := range w.table.Metadata.Statistics() {
		if w.Parent != nil && statistics.SnapshotID == *w.Parent {
			statistics.SnapshotID = w.ID
			return builder.SetStatistics(statistics)
		}
	}
	return nil
}

// manifests returns the next snapshot's manifests, newest first.
func (w *snapshotWriter) manifests(ctx context.Context, contents *Contents, change Change) ([]manifest, error) {
	var kinds []manifestKind
	pending := map[manifestKind][]*File{}
	queue := func(kind manifestKind, files ...*File) {
		if _, known := pending[kind]; !known {
			kinds = append(kinds, kind)
		}
		pending[kind] = append(pending[kind], files...)
	}
	for _, added := range change.Add {
		kind := manifestKind{int(added.Data.SpecID()), manifestfile.ContentOf(added.Data)}
		queue(kind, w.table.newFile(added.Data, kind.spec, w.ID, *cmp.Or(added.Sequence, &w.Sequence), w.Sequence))
	}

	var kept []manifest
	for _, m := range contents.manifests {
		size, growing := len(m.files), len(pending[m.kind()])
		switch {
		case size == 0:
		case slices.ContainsFunc(m.files, func(f *File) bool { return change.Remove[f.ID()] }),
			m.mustRewrite(change.Operation),
			change.Operation == table.OpReplace && size < fullManifest/2,
			growing > 0 && size <= max(growing, smallManifest) && size+growing <= fullManifest:
			queue(m.kind(), m.files...)
		default:
			kept = append(kept, m)
		}
	}

	var written []manifest
	for _, kind := range kinds {
		// Entries of removed files let another engine's commit find a conflict, and cost
		// every reader time. No other engine writes a private table.
		if w.table.Private {
			pending[kind] = slices.DeleteFunc(pending[kind], func(f *File) bool { return change.Remove[f.ID()] })
		}
		manifests, err := w.manifestsOf(ctx, kind, pending[kind], change.Remove)
		if err != nil {
			return nil, err
		}
		written = append(written, manifests...)
	}
	return append(written, kept...), nil
}

// manifestsOf writes as few manifests as can hold files of one kind.
func (w *snapshotWriter) manifestsOf(
	ctx context.Context, kind manifestKind, files []*File, remove map[string]bool,
) (written []manifest, err error) {
	t := w.table
	spec, err := t.spec(kind.spec)
	if err != nil {
		return nil, err
	}
	blank := manifestfile.Manifest{
		Snapshot: w.Snapshot, Content: kind.content,
		Spec: spec, Schema: t.schemaOf(spec), Partitioning: t.partitioning(spec, t.schema),
	}
	groups := map[string][]*File{}
	for _, file := range files {
		group := blank.Partitioning.Group(file.Data)
		groups[group] = append(groups[group], file)
	}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		if len(groups[group]) > fullManifest {
			// Each manifest then covers few partitions, and a reader skips the others by their summaries.
			slices.SortStableFunc(groups[group], func(a, b *File) int { return strings.Compare(a.Partition.Values, b.Partition.Values) })
		}
		for chunk := range slices.Chunk(groups[group], fullManifest) {
			m, err := w.manifest(ctx, blank, chunk, remove)
			if err != nil {
				return nil, err
			}
			m.group = group
			written = append(written, m)
		}
	}
	return written, nil
}

// manifest fills m with the entries of files, and stages it.
func (w *snapshotWriter) manifest(
	ctx context.Context, m manifestfile.Manifest, files []*File, remove map[string]bool,
) (_ manifest, err error) {
	key := w.table.NewKey(MetadataFolder, ".manifest.avro")
	m.Location = w.table.Files.Location(key)
	var live []*File
	for _, file := range files {
		entry := manifestfile.Entry{
			SnapshotID: file.snapshotID, Sequence: file.Sequence, FileSequence: file.fileSequence, Data: file.Data,
		}
		switch {
		case remove[file.ID()]:
			entry.Status = iceberg.EntryStatusDELETED
		case file.snapshotID == w.ID:
			entry.Status, live = iceberg.EntryStatusADDED, append(live, file)
		default:
			entry.Status, live = iceberg.EntryStatusEXISTING, append(live, file)
		}
		format, parquet := string(file.Data.FileFormat()), string(iceberg.ParquetFile)
		if format != parquet && strings.EqualFold(format, parquet) && file.Rows > 0 {
			entry.Data, err = relabel(file.Data, m.Spec, file.Data.Partition())
			if err != nil {
				return manifest{}, err
			}
		}
		m.Entries = append(m.Entries, entry)
	}
	encoded, listed, err := encodeManifest(m)
	if err != nil {
		return manifest{}, err
	}
	w.encoded[m.Location] = encodedManifest{m, encoded}
	return manifest{ManifestFile: listed, files: live}, w.stage.Write(ctx, w.table.Files, key, encoded)
}

// schemaOf returns the newest schema that has every source column of spec.
func (t *Table) schemaOf(spec *iceberg.PartitionSpec) *iceberg.Schema {
	var ids []int
	for _, field := range spec.Fields() {
		ids = append(ids, field.SourceID())
	}
	return t.schemaWith(ids...)
}

// schemaWith returns the newest schema that has all the fields, or else the current one.
func (t *Table) schemaWith(ids ...int) *iceberg.Schema {
	suits := func(schema *iceberg.Schema) bool {
		return !slices.ContainsFunc(ids, func(id int) bool {
			_, found := schema.FindFieldByID(id)
			return !found
		})
	}
	if !suits(t.schema) {
		for _, schema := range slices.Backward(t.Metadata.Schemas()) {
			if suits(schema) {
				return schema
			}
		}
	}
	return t.schema
}

// commit writes the manifest list and makes the snapshot the head of the table's main branch.
func (w *snapshotWriter) commit(
	ctx context.Context, builder *table.MetadataBuilder, contents *Contents, summary *table.Summary,
) error {
	t := w.table
	key := t.NewKey(MetadataFolder, ".list.avro")
	snapshot := &table.Snapshot{
		SnapshotID: w.ID, ParentSnapshotID: w.Parent, SequenceNumber: w.Sequence,
		ManifestList: t.Files.Location(key), Summary: summary, SchemaID: &t.schema.ID,
		// Iceberg refuses time that runs backwards, and the last writer's clock may be ahead.
		TimestampMs: max(time.Now().UnixMilli(), t.Metadata.LastUpdatedMillis()),
	}
	listed := make([]iceberg.ManifestFile, len(contents.manifests))
	for i, m := range contents.manifests {
		listed[i] = m.ManifestFile
	}
	list, err := manifestfile.EncodeList(w.Snapshot, listed)
	if err != nil {
		return err
	}
	if w.Version.HasLineage() {
		snapshot.FirstRowID, snapshot.AddedRows = &w.FirstRowID, &list.AddedRows
	}
	if err := w.readBack(list.File, contents.manifests); err != nil {
		return err
	}
	if err := w.stage.Write(ctx, w.table.Files, key, list.File); err != nil {
		return err
	}

	err = builder.AddSnapshot(snapshot)
	if err == nil {
		err = builder.NewRetainingSnapshotRefUpdate(table.MainBranch, w.ID, table.BranchRef).Apply(builder)
	}
	if here, moved := t.Files.Moved(t.Metadata.Location()); err == nil && moved {
		// Clients write where this says.
		err = builder.SetLoc(here)
	}
	if err == nil && t.Private && w.Parent != nil {
		err = builder.RemoveSnapshots([]int64{*w.Parent}, false)
	}
	if err != nil {
		return fmt.Errorf("add a snapshot to %s: %w", t.Key, err)
	}
	return nil
}
