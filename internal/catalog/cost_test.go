package catalog_test

import (
	"bytes"
	"context"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// reads counts how often work reads an object whose key has a suffix.
func (w *writer) reads(suffix string, work func()) int64 {
	var count atomic.Int64
	w.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Read && strings.HasSuffix(call.Key, suffix) {
			count.Add(1)
		}
		return do()
	})
	defer w.Faults.Intercept(nil)
	work()
	return count.Load()
}

func (w *writer) entry() graph.Entry {
	_, head, err := w.Head(w.t.Context())
	require.NoError(w.t, err)
	entry, _, err := w.Lookup(w.t.Context(), head, tableKey)
	require.NoError(w.t, err)
	return entry
}

// requireTrueCounts compares the head's entry with a count of every manifest.
func (w *writer) requireTrueCounts() {
	update, err := w.Reopen().HeadTable(tableKey).Update(w.t.Context(), nil)
	require.NoError(w.t, err)
	got, want := w.entry().Counts, update.Entry.Counts
	require.Zero(w.t, got.Rules, "the counts follow from the entry before")
	require.True(w.t, got.PairBytes == 0 || want.PairBytes > 0 && got.PairBytes >= want.PairBytes)
	require.True(w.t, want.Irregular || !got.Irregular)
	got.Rules, got.PairBytes, got.Irregular = want.Rules, want.PairBytes, want.Irregular
	require.Equal(w.t, want, got)
}

func (w *writer) replace(location string, edit func([]byte) []byte) {
	data, err := os.ReadFile(location)
	require.NoError(w.t, err)
	require.NoError(w.t, os.Remove(location))
	require.NoError(w.t, os.WriteFile(location, edit(data), 0o600))
}

func TestAnAppendReadsAsMuchOfALargeTableAsOfASmallOne(t *testing.T) {
	t.Parallel()
	cost := func(manifests int) int64 {
		w := newWriter(t)
		w.fill(manifests, 100)
		w.Cache = cache.New(0)
		updates := w.appending(w.smallFile())
		return w.reads("", func() { require.NoError(t, w.commit(updates...)) })
	}
	require.Equal(t, cost(4), cost(40))
}

func TestCountsFollowFromTheManifestsThatChanged(t *testing.T) {
	t.Parallel()
	w := newWriter(t)
	w.fill(6, 100)
	carried, err := w.HeadTable(tableKey).ManifestFiles(t.Context(), w.listed[0])
	require.NoError(t, err)
	commit := func(updates ...table.Update) {
		require.NoError(t, w.commit(updates...))
		w.requireTrueCounts()
	}
	// The file that is carried over was never written, so it passes only as one that the table has.
	commit(w.snapshot(table.OpOverwrite, append(w.listed[1:], w.manifest(carried[0].Data, w.smallFile())))...)
	commit(w.appending(w.smallFile())...)
	commit(w.snapshot(table.OpAppend, append(w.listed, w.listed[0]))...)
	commit(w.snapshot(table.OpDelete, w.listed[2:])...)
	commit(table.NewSetPropertiesUpdate(iceberg.Properties{table.WriteTargetFileSizeBytesKey: "1000"}))
	commit(table.NewSetSnapshotRefUpdate(table.MainBranch, 1, table.BranchRef, 0, 0, 0))
}

func TestStatusStaysTrueAfterAppendsToALargeTable(t *testing.T) {
	t.Parallel()
	w := newWriter(t)
	w.fill(1, 300)
	require.NoError(t, w.commit(w.appending(w.smallFile())...))
	require.False(t, w.Status()[tableKey].NeedsOptimize)
	require.Empty(t, w.Optimize().Commit)

	require.NoError(t, w.commit(w.appending(w.smallFile())...))
	status := w.Status()[tableKey]
	require.True(t, status.NeedsOptimize)
	require.EqualValues(t, 3020, status.Rows)
}

func TestAnAppendToALargeTableIsStillChecked(t *testing.T) {
	t.Parallel()
	for name, updates := range map[string]func(w *writer) []table.Update{
		"outside the table's own directory": func(w *writer) []table.Update {
			return w.appending(w.file(w.t.TempDir()+"/other.parquet", 4))
		},
		"never written": func(w *writer) []table.Update {
			return w.appending(w.file(w.Store.Location(w.newKey(".parquet")), 4))
		},
		"has lost manifests": func(w *writer) []table.Update {
			cut, err := manifestfile.EncodeList(manifestfile.Snapshot{Version: 2, ID: 1, Sequence: 1}, w.listed[:4])
			require.NoError(w.t, err)
			w.replace(w.metadata.CurrentSnapshot().ManifestList, func([]byte) []byte { return cut.File })
			w.listed = w.listed[:4]
			return w.appending(w.smallFile())
		},
		"is listed with 99": func(w *writer) []table.Update {
			m := w.listed[0]
			w.listed[0] = iceberg.NewManifestFile(2, m.FilePath(), m.Length(), 0, 1).
				SequenceNum(1, 1).AddedFiles(99).AddedRows(m.AddedRows()).Build()
			return w.appending(w.smallFile())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWriter(t)
			w.fill(5, 100)
			require.ErrorContains(t, w.commit(updates(w)...), name)
		})
	}
}

// withHistory makes a table with a commit for each snapshot, and returns their entries.
func withHistory(t *testing.T, snapshots int) (*writer, []graph.Entry) {
	w := newWriter(t)
	var entries []graph.Entry
	for range snapshots {
		w.pin(w.overwriting(w.smallFile()))
		entries = append(entries, w.entry())
	}
	return w, entries
}

func TestCleanupReadsEachFileOfAHistoryOnce(t *testing.T) {
	t.Parallel()
	const snapshots = 20
	w := newWriter(t)
	for range snapshots {
		w.pin(w.appending(w.smallFile()))
	}
	preview := func() {
		_, err := w.cleanup(100).Run(t.Context())
		require.NoError(t, err)
	}
	require.EqualValues(t, snapshots, w.reads(".list.avro", preview))
	require.EqualValues(t, snapshots, w.reads(".manifest.avro", preview))
	// The table was created without a snapshot, and the graph has a declared one too.
	// The expiry reads the newest file once more.
	require.EqualValues(t, snapshots+3, w.reads(".metadata.json", preview))
}

func TestOnlySnapshotsThatWereSeenAreLeftOutOfAnOlderState(t *testing.T) {
	t.Parallel()
	w, _ := withHistory(t, 10)
	w.pin([]table.Update{table.NewSetSnapshotRefUpdate("old", 2, table.TagRef, 0, 0, 0)})
	older := w.entry()
	w.pin(w.overwriting(w.smallFile()))
	open := func(entry graph.Entry, seen *native.History) (ids []int64, _ *native.History) {
		opened, history, err := native.OpenBeyond(t.Context(), w.Graph.Graph, entry, seen)
		require.NoError(t, err)
		for _, snapshot := range opened.Metadata.Snapshots() {
			ids = append(ids, snapshot.SnapshotID)
		}
		return ids, history
	}
	_, later := open(w.entry(), nil)
	ids, _ := open(older, later)
	require.ElementsMatch(t, []int64{2, 10}, ids)

	_, earlier := open(older, nil)
	ids, _ = open(w.entry(), earlier)
	require.Len(t, ids, 11)
}

func TestCleanupKeepsWhatOnlyAnOlderStateNames(t *testing.T) {
	t.Parallel()
	w, _ := withHistory(t, 12)
	statistics := table.StatisticsFile{
		SnapshotID: 3, StatisticsPath: w.write(w.newKey(".puffin"), []byte("ndv")), FileSizeInBytes: 3,
		BlobMetadata: []table.BlobMetadata{},
	}
	w.pin([]table.Update{table.NewSetStatisticsUpdate(statistics)})
	w.pin([]table.Update{table.NewRemoveStatisticsUpdate(3)})
	w.pin([]table.Update{table.NewRemoveSnapshotsUpdate([]int64{5}, false)})
	w.write(w.newKey(".parquet"), []byte("orphan"))
	cleanup := w.cleanup(100)
	cleanup.Grace = 0
	result, err := cleanup.Run(t.Context())
	require.NoError(t, err)
	require.Empty(t, result.Outcome.Tables)
	require.EqualValues(t, 1, *result.Outcome.FilesRemoved)
}

func TestCleanupFindsDamageAnywhereInAnOlderState(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string][2]string{
		"a location":       {`"manifest-list":"/`, `"manifest-list":"x`},
		"a snapshot's id":  {`"snapshot-id":3`, `"snapshot-id":2`},
		"a required field": {`"last-column-id"`, `"last-column-ie"`},
		"the snapshot log": {`"snapshot-log":[{`, `"snapshot-log":[z`},
		"the metadata log": {`"metadata-log":[{`, `"metadata-log":[z`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, entries := withHistory(t, 10)
			w.replace(w.Store.Location(entries[8].Metadata), func(data []byte) []byte {
				return bytes.ReplaceAll(data, []byte(damage[0]), []byte(damage[1]))
			})
			result, err := w.cleanup(100).Run(t.Context())
			require.NoError(t, err)
			require.Len(t, result.Outcome.Tables, 1)
		})
	}
}
