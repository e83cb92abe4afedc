package maintenance_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// summaries are the ways in which writers describe their nth append of one file.
var summaries = map[string]func(n int) iceberg.Properties{
	"true totals":       func(n int) iceberg.Properties { return oneFileOf(n) },
	"totals from zero":  func(n int) iceberg.Properties { return oneFileOf(max(n-1, 1)) },
	"totals too high":   func(n int) iceberg.Properties { return oneFileOf(n + 5) },
	"no numbers at all": func(int) iceberg.Properties { return nil },
}

func oneFileOf(total int) iceberg.Properties {
	return iceberg.Properties{"added-data-files": "1", "total-data-files": fmt.Sprint(total)}
}

func (f *foreign) nextAppend(summary iceberg.Properties) *table.Snapshot {
	return f.nextSnapshot(summary, func(id int64) []iceberg.ManifestFile {
		return []iceberg.ManifestFile{f.manifest(f.open().Metadata(), id, f.pairs(`[{"k":1}]`))}
	})
}

// admit checks updates as the catalog does, and returns the metadata that they make.
func (f *foreign) admit(updates ...table.Update) (table.Metadata, error) {
	base := f.HeadTable(foreignKey)
	metadata, err := table.UpdateTableMetadata(base.Metadata, updates, "")
	require.NoError(f.t, err)
	admitted, err := native.Admit(f.t.Context(), f.Graph.Graph, foreignKey, base, metadata)
	if err == nil {
		_, _, err = admitted.Stage(f.t.Context())
	}
	return metadata, err
}

func appendedThrice(t *testing.T, summary func(int) iceberg.Properties) *foreign {
	f := newForeign(t, pairSchema, nil)
	for n := 1; n <= 3; n++ {
		metadata, err := f.admit(asHead(f.nextAppend(summary(n)))...)
		require.NoError(t, err)
		f.pin(metadata)
	}
	return f
}

// keepManifests leaves a list as a cut at the end of an Avro block would.
func keepManifests(t *testing.T, snapshot *table.Snapshot, count int) {
	whole, err := os.ReadFile(snapshot.ManifestList)
	require.NoError(t, err)
	listed, err := iceberg.ReadManifestList(bytes.NewReader(whole))
	require.NoError(t, err)
	var cut bytes.Buffer
	err = iceberg.WriteManifestList(2, &cut, snapshot.SnapshotID, snapshot.ParentSnapshotID,
		&snapshot.SequenceNumber, 0, listed[:count])
	require.NoError(t, err)
	require.NoError(t, os.Remove(snapshot.ManifestList))
	require.NoError(t, os.WriteFile(snapshot.ManifestList, cut.Bytes(), 0o600))
}

func reachAll(t *testing.T, opened *native.Table) error {
	return opened.Reach(t.Context(), func(string, int64) {}, func(string) bool { return true })
}

func TestACutListIsFoundWhateverItsSummarySays(t *testing.T) {
	t.Parallel()
	for name, summary := range summaries {
		t.Run(name, func(t *testing.T) {
			f := appendedThrice(t, summary)
			require.NoError(t, reachAll(t, f.HeadTable(foreignKey)))

			next := f.nextAppend(summary(4))
			for _, count := range []int{2, 0} {
				keepManifests(t, next, count)
				_, err := f.admit(asHead(next)...)
				require.True(t, fault.Is(err, contract.CodeBadRequest), "%d manifests: %v", count, err)
			}

			for _, count := range []int{2, 1, 0} {
				keepManifests(t, f.open().CurrentSnapshot(), count)
				_, err := f.HeadTable(foreignKey).Contents(t.Context())
				require.ErrorIs(t, err, storage.ErrDamaged, count)
				require.ErrorIs(t, reachAll(t, f.HeadTable(foreignKey)), storage.ErrDamaged, count)
			}

			f = appendedThrice(t, summary)
			keepManifests(t, &f.open().Metadata().Snapshots()[1], 0)
			require.ErrorIs(t, reachAll(t, f.HeadTable(foreignKey)), storage.ErrDamaged, "an older snapshot's list")
		})
	}
}

func TestATableWithWrongTotalsOutlivesItsHistoryAndIsCorrected(t *testing.T) {
	t.Parallel()
	f := appendedThrice(t, summaries["totals too high"])
	snapshots := f.open().Metadata().Snapshots()
	first, second := snapshots[0].SnapshotID, snapshots[1].SnapshotID

	_, err := f.admit(table.NewRemoveSnapshotsUpdate([]int64{first, second}, false))
	require.NoError(t, err)
	for _, expired := range [][]int64{{first}, {first, second}} {
		shorter, err := f.HeadTable(foreignKey).Expire(t.Context(), tables.NewStage(), expired)
		require.NoError(t, err)
		require.NoError(t, reachAll(t, shorter))
		_, err = shorter.Contents(t.Context())
		require.NoError(t, err)
	}

	f = newForeign(t, pairSchema, nil)
	f.alter(asHead(f.nextAppend(oneFileOf(6)))...)
	f.expectHealed(`total-data-files as "6", and its manifests hold 1`)
}

func TestAManifestThatDiffersFromWhatWasCommittedIsFound(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	file := f.pairs(`[{"k":1}]`)
	f.add(file)
	// The manifest and its list agree with each other, on another size.
	snapshot := f.open().CurrentSnapshot()
	file.bytes++
	var list bytes.Buffer
	other := []iceberg.ManifestFile{f.manifest(f.open().Metadata(), snapshot.SnapshotID, file)}
	require.NoError(t,
		iceberg.WriteManifestList(2, &list, snapshot.SnapshotID, nil, &snapshot.SequenceNumber, 0, other))
	require.NoError(t, os.Remove(snapshot.ManifestList))
	require.NoError(t, os.WriteFile(snapshot.ManifestList, list.Bytes(), 0o600))
	_, err := f.HeadTable(foreignKey).Contents(t.Context())
	require.ErrorIs(t, err, storage.ErrDamaged)
}

func TestATaggedSnapshotWithWrongTotalsKeepsOneWitnessAndHoldsNoCleanupUp(t *testing.T) {
	t.Parallel()
	f := appendedThrice(t, summaries["totals too high"])
	snapshots := f.snapshots()
	f.alter(tag(snapshots[1]))
	f.expectOptimized()
	for range 2 {
		require.Empty(t, failuresOf(cleanUp(t, newCleanup(f.Graph, 1))))
		require.Equal(t, []int64{snapshots[0], snapshots[1], f.open().CurrentSnapshot().SnapshotID}, f.snapshots())
	}
}

// meeting holds each read until all that are expected have begun.
type meeting struct {
	tables.Files
	awaited atomic.Int32
	met     chan struct{}
}

func (m *meeting) Read(ctx context.Context, location string) ([]byte, error) {
	if m.awaited.Add(-1) == 0 {
		close(m.met)
	}
	select {
	case <-m.met:
		return m.Files.Read(ctx, location)
	case <-time.After(time.Minute):
		return nil, errors.New("the lists are read one at a time")
	}
}

func TestTheListsOfSeveralSnapshotsAreReadAtOnce(t *testing.T) {
	t.Parallel()
	opened := appendedThrice(t, func(int) iceberg.Properties { return nil }).HeadTable(foreignKey)
	files := &meeting{Files: opened.Files, met: make(chan struct{})}
	files.awaited.Store(3)
	opened.Files = files
	require.NoError(t, reachAll(t, opened))
}
