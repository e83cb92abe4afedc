package catalog_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/catalog"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const tableKey = "db:t"

// writer writes one table's manifests as a client does. Its data files hold no rows that could be read.
type writer struct {
	*testkit.Graph
	t        testing.TB
	metadata table.Metadata
	// sequence is the id and the sequence number of the last snapshot, and listed is its list.
	sequence int64
	listed   []iceberg.ManifestFile
}

func newWriter(t testing.TB) *writer {
	w := &writer{Graph: testkit.NewGraph(t, "nodes: {Item: {properties: {v: long}}}"), t: t}
	c, n := catalog.Catalog{Graph: w.Graph.Graph}, catalog.Namespace{"db"}
	require.NoError(t, c.CreateNamespace(t.Context(), n, nil))
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "k", Type: iceberg.PrimitiveTypes.Int64})
	_, err := c.Create(t.Context(), n, catalog.Creation{Name: "t", Schema: schema})
	require.NoError(t, err)
	w.metadata = w.HeadTable(tableKey).Metadata
	return w
}

func (w *writer) newKey(suffix string) string {
	return native.Directory(w.metadata.TableUUID().String()) + "/files/" + storage.NewID() + suffix
}

func (w *writer) write(key string, data []byte) string {
	require.NoError(w.t, storage.Write(w.t.Context(), w.Store, key, data))
	return w.Store.Location(key)
}

// file describes a data file of ten rows, and does not write it.
func (w *writer) file(location string, bytes int64) iceberg.DataFile {
	builder, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData,
		location, iceberg.ParquetFile, nil, nil, nil, 10, bytes)
	require.NoError(w.t, err)
	return builder.Build()
}

func (w *writer) smallFile() iceberg.DataFile {
	return w.file(w.write(w.newKey(".parquet"), []byte("rows")), 4)
}

// manifest writes a manifest of the next snapshot.
func (w *writer) manifest(files ...iceberg.DataFile) iceberg.ManifestFile {
	key, next := w.newKey(".manifest.avro"), w.sequence+1
	m := manifestfile.Manifest{
		Location: w.Store.Location(key), Snapshot: manifestfile.Snapshot{Version: 2, ID: next, Sequence: next},
		Spec: iceberg.UnpartitionedSpec, Schema: w.metadata.CurrentSchema(),
	}
	for _, file := range files {
		m.Entries = append(m.Entries,
			manifestfile.Entry{Status: iceberg.EntryStatusADDED, Sequence: next, FileSequence: next, Data: file})
	}
	data, listed, err := m.Encode()
	require.NoError(w.t, err)
	w.write(key, data)
	return listed
}

// snapshot writes the next snapshot's list, and returns the updates that make it the head of main.
func (w *writer) snapshot(operation table.Operation, listed []iceberg.ManifestFile) []table.Update {
	var parent *int64
	if w.sequence > 0 {
		parent = new(w.sequence)
	}
	w.sequence, w.listed = w.sequence+1, listed
	var files int64
	for _, m := range listed {
		files += int64(m.AddedDataFiles())
	}
	data, err := manifestfile.EncodeList(manifestfile.Snapshot{Version: 2, ID: w.sequence, Sequence: w.sequence, Parent: parent}, listed)
	require.NoError(w.t, err)
	totals := iceberg.Properties{
		"total-data-files": strconv.FormatInt(files, 10), "total-records": strconv.FormatInt(10*files, 10),
		"total-delete-files": "0", "total-position-deletes": "0", "total-equality-deletes": "0",
	}
	return []table.Update{
		table.NewAddSnapshotUpdate(&table.Snapshot{
			SnapshotID: w.sequence, SequenceNumber: w.sequence, ParentSnapshotID: parent,
			TimestampMs: time.Now().UnixMilli(), ManifestList: w.write(w.newKey(".list.avro"), data.File),
			Summary: &table.Summary{Operation: operation, Properties: totals},
		}),
		table.NewSetSnapshotRefUpdate(table.MainBranch, w.sequence, table.BranchRef, 0, 0, 0),
	}
}

func (w *writer) appending(file iceberg.DataFile) []table.Update {
	return w.snapshot(table.OpAppend, slices.Concat([]iceberg.ManifestFile{w.manifest(file)}, w.listed))
}

// commit sends updates to the catalog.
func (w *writer) commit(updates ...table.Update) error {
	encoded, err := json.Marshal(updates)
	require.NoError(w.t, err)
	var change catalog.Change
	const body = `{"identifier": {"namespace": ["db"], "name": "t"}, "updates": %s}`
	require.NoError(w.t, catalog.Decode(fmt.Appendf(nil, body, encoded), &change))
	_, err = catalog.Catalog{Graph: w.Graph.Graph}.Commit(w.t.Context(), change)
	return err
}

// pin commits updates without the catalog's checks, which is quicker, and needs no data file to exist.
func (w *writer) pin(updates []table.Update) {
	build := func(ctx context.Context, head *graph.Commit) ([]graph.Update, error) {
		before, _, err := w.Lookup(ctx, head, tableKey)
		require.NoError(w.t, err)
		w.metadata, err = table.UpdateTableMetadata(w.metadata, updates, w.Store.Location(before.Metadata))
		require.NoError(w.t, err)
		stage := tables.NewStage()
		stored, err := native.Store(ctx, w.Graph.Graph, stage, tableKey, w.metadata)
		require.NoError(w.t, err)
		update, err := stored.Update(ctx, stage.Keys())
		return []graph.Update{update}, err
	}
	_, err := w.Adopt().Commit(w.t.Context(), graph.About{Actor: "test"}, build)
	require.NoError(w.t, err)
}

// fill gives the table its first snapshot, of files that are as large as a run would make them.
func (w *writer) fill(manifests, filesInEach int) {
	var listed []iceberg.ManifestFile
	for range manifests {
		files := make([]iceberg.DataFile, filesInEach)
		for i := range files {
			files[i] = w.file(w.Store.Location(w.newKey(".parquet")), testkit.Bounds().TargetFileBytes)
		}
		listed = append(listed, w.manifest(files...))
	}
	w.pin(w.snapshot(table.OpAppend, listed))
}

func (w *writer) overwriting(file iceberg.DataFile) []table.Update {
	return w.snapshot(table.OpOverwrite, []iceberg.ManifestFile{w.manifest(file)})
}
