package maintenance_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

// appended has five snapshots, each from its own commit.
func appended(t *testing.T, props iceberg.Properties) (f *foreign, snapshots []int64) {
	f = newForeign(t, pairSchema, props)
	for k := range 5 {
		snapshots = append(snapshots, f.add(f.pairs(fmt.Sprintf(`[{"k":%d}]`, k))))
	}
	return f, snapshots
}

func (f *foreign) snapshots() (ids []int64) {
	for _, snapshot := range f.open().Metadata().Snapshots() {
		ids = append(ids, snapshot.SnapshotID)
	}
	return ids
}

func tag(snapshot int64) table.Update {
	return table.NewSetSnapshotRefUpdate("tag", snapshot, table.TagRef, 0, 0, 0)
}

func TestOneCleanupLeavesOnlyWhatTheHeldSnapshotsReach(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, nil)
	statistics := func(snapshot int64) table.Update {
		return table.NewSetStatisticsUpdate(table.StatisticsFile{SnapshotID: snapshot, StatisticsPath: f.put(".stats", []byte("x")), BlobMetadata: []table.BlobMetadata{}})
	}
	f.alter(tag(snapshots[1]), statistics(snapshots[1]), statistics(snapshots[2]))
	f.expectOptimized()

	before, commits, rehearsal := storedFiles(t, f.Graph), len(f.Log()), newCleanup(f.Graph, 1)
	rehearsal.Confirm = false
	preview := cleanUp(t, rehearsal)
	require.Equal(t, before, storedFiles(t, f.Graph))
	result, err := newCleanup(f.Graph, 1).Run(t.Context())
	require.NoError(t, err)
	preview.Previewed = new(false)
	require.Equal(t, preview, result.Outcome)
	require.EqualValues(t, commits, *preview.CommitsRemoved)
	require.Len(t, f.Log(), 1)
	require.Equal(t, f.Log()[0].Commit, result.Commit)

	opened := f.open()
	require.Equal(t, []int64{snapshots[1], opened.CurrentSnapshot().SnapshotID}, f.snapshots())
	needed := map[string]bool{opened.MetadataLocation(): true}
	for file := range opened.Metadata().Statistics() {
		needed[file.StatisticsPath] = true
	}
	require.Len(t, needed, 2)
	for _, snapshot := range opened.Metadata().Snapshots() {
		manifests, err := snapshot.Manifests(icebergio.LocalFS{})
		require.NoError(t, err)
		needed[snapshot.ManifestList] = true
		for _, manifest := range manifests {
			needed[manifest.FilePath()] = true
			for entry, err := range manifest.Entries(icebergio.LocalFS{}, true) {
				require.NoError(t, err)
				needed[entry.DataFile().FilePath()] = true
			}
		}
	}
	var left []string
	for key := range storedFiles(t, f.Graph) {
		if strings.Contains(key, f.uuid.String()) {
			left = append(left, f.Store.Location(key))
		}
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(needed)), left)
	f.expectRows(`[{"k":0},{"k":1}]`, table.WithSnapshotID(snapshots[1]))
	require.Equal(t, record.CleanupOutcome(false), cleanUp(t, newCleanup(f.Graph, 1)))
}

func TestWhichSnapshotsExpire(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		keep         uint64
		props        iceberg.Properties
		age, atLeast int
		kept         []int
	}{
		"those beyond the count":     {keep: 2, kept: []int{0, 1, 3, 4}},
		"none within the count":      {keep: 6, kept: []int{0, 1, 2, 3, 4}},
		"not the count of a branch":  {keep: 1, atLeast: 2, kept: []int{0, 1, 4}},
		"not the young of a branch":  {keep: 1, age: 3_600_000, kept: []int{0, 1, 4}},
		"the old of a branch":        {keep: 1, age: 1, kept: []int{1, 4}},
		"not the count of the table": {keep: 1, props: iceberg.Properties{"history.expire.min-snapshots-to-keep": "2"}, kept: []int{0, 1, 3, 4}},
		"none without collection":    {keep: 1, props: iceberg.Properties{"gc.enabled": "false"}, kept: []int{0, 1, 2, 3, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, snapshots := appended(t, c.props)
			f.alter(table.NewSetSnapshotRefUpdate("side", snapshots[1], table.BranchRef, 0, int64(c.age), c.atLeast))
			var kept []int64
			for _, i := range c.kept {
				kept = append(kept, snapshots[i])
			}
			for _, first := range []bool{true, false} {
				result, err := newCleanup(f.Graph, c.keep).Run(t.Context())
				require.NoError(t, err)
				require.Equal(t, kept, f.snapshots())
				require.Equal(t, first && len(kept) < len(snapshots), result.Commit != "")
				require.Len(t, f.Log(), int(c.keep))
			}
		})
	}
}

func TestATagSetDuringACleanupHoldsItsSnapshot(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, nil)
	cleaner := f.Reopen()
	stallAt(t, cleaner, storagetest.Write, ".metadata.json", func() { f.alter(tag(snapshots[0])) })
	cleanUp(t, newCleanup(cleaner, 1))
	require.Equal(t, []int64{snapshots[0], snapshots[4]}, f.snapshots())
	f.expectRows(`[{"k":0}]`, table.WithSnapshotID(snapshots[0]))
}

// claimHook is a Ledger that runs a function at each claim.
type claimHook struct {
	record.Unrecorded
	claim func(record.Claim) error
}

func (h claimHook) Claim(_ context.Context, candidate record.Claim, _ record.Result) error {
	return h.claim(candidate)
}

func TestACancelledCleanupNamesItsCommitExactlyIfItLanded(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, nil)
	cleanup := newCleanup(f.Graph, 1)
	cleanup.Ledger = claimHook{claim: func(record.Claim) error { return record.ErrCancelled }}
	result, err := cleanup.Run(t.Context())
	require.ErrorIs(t, err, record.ErrCancelled)
	require.Empty(t, result.Commit)
	require.Equal(t, snapshots, f.snapshots())

	ctx, cancel := context.WithCancelCause(t.Context())
	var claimed string
	cleanup.Ledger = claimHook{claim: func(candidate record.Claim) error {
		claimed = candidate.Commit
		cancel(record.ErrCancelled)
		return nil
	}}
	result, err = cleanup.Run(ctx)
	require.ErrorIs(t, err, record.ErrCancelled)
	require.Equal(t, claimed, result.Commit)
	require.Equal(t, claimed, f.Log()[0].Commit)

	// A later attempt of the operation only deletes, whatever else could expire by then.
	f.add(f.pairs(`[{"k":5}]`))
	cleanup.Published = claimed
	result, err = cleanup.Run(t.Context())
	require.NoError(t, err)
	require.Equal(t, claimed, result.Commit)
	require.Len(t, f.Log(), 1)
	require.Len(t, f.snapshots(), 2)
}

func TestCleanupDeletesNothingOfATableWhoseNeedsAreUnclear(t *testing.T) {
	t.Parallel()
	for cause, spoil := range map[string]func(*foreign){
		"empty, . and .. parts": func(f *foreign) {
			file := f.pairs(`[{"k":1}]`)
			file.path = strings.Replace(file.path, "/tables/", "//tables/", 1)
			f.add(file)
		},
		"without a manifest list": func(f *foreign) {
			embedded := &table.Snapshot{SnapshotID: 1, TimestampMs: f.open().Metadata().LastUpdatedMillis(), ManifestLocations: []string{f.put(".avro", nil)}}
			f.alter(table.NewAddSnapshotUpdate(embedded), tag(1))
		},
	} {
		f := newForeign(t, pairSchema, iceberg.Properties{table.PropertyFormatVersion: "1"})
		spoil(f)
		expectOnlyFailure(t, f.Graph, 1, foreignKey, cause)
	}
}
