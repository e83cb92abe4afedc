package maintenance_test

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/catalog"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

func headEntry(t testing.TB, g *testkit.Graph, key string) graph.Entry {
	_, head, err := g.Head(t.Context())
	require.NoError(t, err)
	entry, found, err := g.Lookup(t.Context(), head, key)
	require.NoError(t, err)
	require.True(t, found)
	return entry
}

func filesOfTable(t testing.TB, g *testkit.Graph, tableUUID string) map[string]int64 {
	files := storedFiles(t, g)
	maps.DeleteFunc(files, func(key string, _ int64) bool { return native.OwnerOf(key) != tableUUID })
	return files
}

// litter leaves a file that nothing names in a table's directory, and returns its key.
func litter(t testing.TB, g *testkit.Graph, tableUUID string) string {
	key := native.Directory(tableUUID) + "/" + graph.NewID()
	require.NoError(t, storage.Write(t.Context(), g.Store, key, []byte("litter")))
	return key
}

// expectOnlyFailure previews and runs a cleanup, which must fail one table, leave all of it, and clean another.
func expectOnlyFailure(t *testing.T, g *testkit.Graph, keep uint64, key, cause string) {
	t.Helper()
	entry := headEntry(t, g, key)
	litter(t, g, entry.UUID)
	other, before := litter(t, g, headEntry(t, g, itemTable).UUID), filesOfTable(t, g, entry.UUID)
	for _, confirm := range []bool{false, true} {
		cleanup := newCleanup(g, keep)
		cleanup.Confirm = confirm
		failed := cleanUp(t, cleanup).Tables
		require.Len(t, failed, 1)
		require.Equal(t, key, failed[0].TypeKey)
		require.Equal(t, contract.TableFailed, failed[0].Outcome)
		require.Contains(t, failed[0].Detail, cause)
		require.NotContains(t, failed[0].Detail, g.Lifetime)
	}
	require.Equal(t, before, filesOfTable(t, g, entry.UUID))
	require.NotContains(t, storedFiles(t, g), other)
}

func tagFragment(t *testing.T, g *testkit.Graph) string {
	contents, err := g.HeadTable(tagTable).Contents(t.Context())
	require.NoError(t, err)
	return contents.Fragments[0].Path
}

func TestADamagedTableFailsAloneAndIsCleanedOnceRestored(t *testing.T) {
	t.Parallel()
	files := maps.Clone(tableFiles)
	files["data file"] = tagFragment
	for name, file := range files {
		for cause, spoil := range map[string]func(string) error{
			"damaged": func(name string) error { return os.WriteFile(name, []byte("damaged"), 0o600) },
			"missing": os.Remove,
		} {
			t.Run(name+" "+cause, func(t *testing.T) {
				t.Parallel()
				g := litteredGraph(t)
				rows, location := g.Export(""), file(t, g)
				whole, err := os.ReadFile(location)
				require.NoError(t, err)
				require.NoError(t, spoil(location))
				expectOnlyFailure(t, g, 1, tagTable, cause)

				require.NoError(t, os.WriteFile(location, whole, 0o600))
				require.Empty(t, cleanUp(t, newCleanup(g, 1)).Tables)
				expectOnlyWhatTheHeadReaches(t, g, rows)
			})
		}
	}
}

func TestAnOlderCommitOfADeclaredTableMustBeWholeWhileItIsRetained(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	old := tableFiles["manifest list"](t, g)
	g.Optimize()
	require.NoError(t, os.Remove(old))
	expectOnlyFailure(t, g, 2, tagTable, "missing")
	require.Empty(t, cleanUp(t, newCleanup(g, 1)).Tables)
}

func TestDamageInADroppedCommitStopsNothing(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	old := tableFiles["manifest list"](t, g)
	g.Optimize()
	require.NoError(t, os.WriteFile(old, []byte("damaged"), 0o600))
	cleanup := newCleanup(g, 1)
	cleanup.Grace = time.Hour
	require.Empty(t, cleanUp(t, cleanup).Tables)
	require.NoFileExists(t, old)
}

func TestAFaultOfStorageIsAnErrorAndNoTablesOutcome(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, nil)
	before := storedFiles(t, f.Graph)
	for _, suffix := range []string{".metadata.json", ".avro"} {
		f.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
			if call.Verb == storagetest.Read && strings.HasSuffix(call.Key, suffix) {
				return syscall.EIO
			}
			return do()
		})
		result, err := newCleanup(f.Graph, 1).Run(t.Context())
		require.ErrorIs(t, err, syscall.EIO)
		require.Empty(t, result.Outcome.Tables)
	}
	require.Equal(t, before, storedFiles(t, f.Graph))
	require.Equal(t, snapshots, f.snapshots())
}

func TestADamagedTableKeepsTheSnapshotsThatItCanGoBackTo(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, nil)
	require.NoError(t, os.Remove(f.files()[4].FilePath()))
	expectOnlyFailure(t, f.Graph, 1, foreignKey, "missing")
	require.Equal(t, snapshots, f.snapshots())

	f.alter(setMain(snapshots[3]))
	require.Empty(t, failuresOf(cleanUp(t, newCleanup(f.Graph, 1))))
	require.Equal(t, snapshots[3:4], f.snapshots())
	f.expectRows(`[{"k":0},{"k":1},{"k":2},{"k":3}]`)
}

func TestATableWhoseSnapshotsCannotExpireFailsAlone(t *testing.T) {
	t.Parallel()
	t.Run("dated ahead", func(t *testing.T) {
		f, _ := appended(t, nil)
		f.addEmptyCommit(nil, time.Now().Add(5*time.Minute))
		expectOnlyFailure(t, f.Graph, 1, foreignKey, "dated in the future")
	})
	t.Run("a bad property", func(t *testing.T) {
		f, _ := appended(t, iceberg.Properties{"history.expire.max-snapshot-age-ms": "7d"})
		expectOnlyFailure(t, f.Graph, 1, foreignKey, "history.expire.max-snapshot-age-ms")
	})
}

// addEmptyCommit adds a snapshot to main that changes no file.
func (f *foreign) addEmptyCommit(summary iceberg.Properties, at time.Time) int64 {
	next := *f.open().CurrentSnapshot()
	next.ParentSnapshotID = new(next.SnapshotID)
	next.SnapshotID, next.SequenceNumber, next.TimestampMs = next.SnapshotID/2+1, next.SequenceNumber+1, at.UnixMilli()
	next.Summary = &table.Summary{Operation: table.OpAppend, Properties: summary}
	f.alter(table.NewAddSnapshotUpdate(&next), setMain(next.SnapshotID))
	return next.SnapshotID
}

func setMain(snapshot int64) table.Update {
	return table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot, table.BranchRef, 0, 0, 0)
}

// reachOf returns the locations of a snapshot's list, manifests and live files, as iceberg-go reads them.
func reachOf(t testing.TB, snapshot *table.Snapshot) []string {
	locations := []string{snapshot.ManifestList}
	manifests, err := snapshot.Manifests(icebergio.LocalFS{})
	require.NoError(t, err)
	for _, manifest := range manifests {
		locations = append(locations, manifest.FilePath())
		for entry, err := range manifest.Entries(icebergio.LocalFS{}, true) {
			require.NoError(t, err)
			locations = append(locations, entry.DataFile().FilePath())
		}
	}
	return locations
}

// expireAsAClient removes snapshots, and deletes the files that the table's others do not reach.
func (f *foreign) expireAsAClient(ids ...int64) {
	doomed := map[string]bool{}
	for _, id := range ids {
		for _, location := range reachOf(f.t, f.open().SnapshotByID(id)) {
			doomed[location] = true
		}
	}
	f.alter(table.NewRemoveSnapshotsUpdate(ids, false))
	for _, snapshot := range f.open().Metadata().Snapshots() {
		for _, location := range reachOf(f.t, &snapshot) {
			delete(doomed, location)
		}
	}
	for location := range doomed {
		require.NoError(f.t, os.Remove(location))
	}
}

func TestAClientsOwnExpiryIsNoFailure(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, nil)
	f.expectOptimized()
	// The client does not know of these two, and leaves their lists without their files.
	f.alter(table.NewRemoveSnapshotsUpdate(snapshots[:2], false))
	f.expireAsAClient(snapshots[2:]...)
	before := filesOfTable(t, f.Graph, f.uuid.String())
	litter(t, f.Graph, f.uuid.String())
	require.Empty(t, cleanUp(t, newCleanup(f.Graph, 100)).Tables)
	require.Equal(t, before, filesOfTable(t, f.Graph, f.uuid.String()))
	f.expectRows(`[{"k":0},{"k":1},{"k":2},{"k":3},{"k":4}]`)

	// It does not excuse a file that the head needs.
	require.NoError(t, os.Remove(f.files()[0].FilePath()))
	expectOnlyFailure(t, f.Graph, 100, foreignKey, "missing")
}

func TestWhatAnOlderCommitReachesPastAMissingFileStays(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, nil)
	f.expectOptimized()
	lost, last := f.open().SnapshotByID(snapshots[0]), reachOf(t, f.open().SnapshotByID(snapshots[4]))
	f.alter(table.NewRemoveSnapshotsUpdate(snapshots, false))
	require.NoError(t, os.Remove(lost.ManifestList))
	require.NoError(t, os.Remove(last[1]))
	require.Empty(t, cleanUp(t, newCleanup(f.Graph, 2)).Tables)
	for _, location := range last[3:] {
		require.FileExists(t, location)
	}
}

func TestAClientsExpiryDuringACleanupIsNoFailure(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, nil)
	f.expectOptimized()
	cleaner := f.Reopen()
	stallAt(t, cleaner, storagetest.List, "", func() { f.expireAsAClient(snapshots...) })
	require.Empty(t, cleanUp(t, newCleanup(cleaner, 100)).Tables)
}

func TestAFileThatOnlyAnOlderCommitLacksIsDoubtIfNoClientWasAtWork(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, nil)
	old := f.files()[0].FilePath()
	f.expectOptimized()
	f.alter(table.NewRemoveSnapshotsUpdate(snapshots, false))
	require.NoError(t, os.Rename(old, old+"x"))
	expectOnlyFailure(t, f.Graph, 2, foreignKey, "missing")
	require.Empty(t, cleanUp(t, newCleanup(f.Graph, 1)).Tables)
}

func TestAClientsPurgeIsNoFailure(t *testing.T) {
	t.Parallel()
	f, _ := appended(t, nil)
	purged := append(reachOf(t, f.open().CurrentSnapshot()), f.open().MetadataLocation())
	id := catalog.Identifier{Namespace: catalog.Namespace{"db"}, Name: "t"}
	require.NoError(t, catalog.Catalog{Graph: f.Graph.Graph}.Drop(t.Context(), id))
	for _, location := range purged {
		require.NoError(t, os.Remove(location))
	}
	stray := litter(t, f.Graph, f.uuid.String())
	require.Empty(t, cleanUp(t, newCleanup(f.Graph, 100)).Tables)
	require.NotContains(t, storedFiles(t, f.Graph), stray)
	require.Empty(t, cleanUp(t, newCleanup(f.Graph, 1)).Tables)
	require.Empty(t, filesOfTable(t, f.Graph, f.uuid.String()))
}

func TestFilesThatTheListingMissedAreLookedFor(t *testing.T) {
	t.Parallel()
	f, _ := appended(t, nil)
	// The listing has this file at a size from before its writer finished.
	slow := f.pairs(`[{"k":5}]`)
	whole, err := os.ReadFile(slow.path)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(slow.path, 4))
	cleaner := f.Reopen()
	stallAt(t, cleaner, storagetest.Put, graph.RefKey, func() {
		require.NoError(t, os.WriteFile(slow.path, whole, 0o600))
		f.add(slow, f.pairs(`[{"k":6}]`))
	})
	require.Empty(t, cleanUp(t, newCleanup(cleaner, 100)).Tables)
	require.Len(t, f.scan(), 7)
}

func TestAFileWithNoPossibleSizeIsDoubt(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	file := f.pairs(`[{"k":1}]`)
	file.bytes = 0
	f.add(file)
	expectOnlyFailure(t, f.Graph, 1, foreignKey, "impossible size")
}

func TestAFileOutsideTheRootMustBeThereToo(t *testing.T) {
	t.Parallel()
	f, _ := appended(t, nil)
	outside, err := storage.NewLocal(t.TempDir())
	require.NoError(t, err)
	f.Outside = []storage.Store{outside}
	file := f.pairs(`[{"k":5}]`)
	moved := outside.Location(filepath.Base(file.path))
	require.NoError(t, os.Rename(file.path, moved))
	file.path = moved
	f.add(file)
	require.Empty(t, failuresOf(cleanUp(t, newCleanup(f.Graph, 1))))
	require.NoError(t, os.Remove(moved))
	expectOnlyFailure(t, f.Graph, 1, foreignKey, "missing")
}

func TestAnotherCleanupsDeletionsAreNoFailure(t *testing.T) {
	t.Parallel()
	g := litteredGraph(t)
	rows := g.Export("")
	stallAt(t, g, storagetest.Read, ".metadata.json", func() { cleanUp(t, newCleanup(g.Reopen(), 2)) })
	require.Empty(t, cleanUp(t, newCleanup(g, 3)).Tables)
	require.Equal(t, rows, g.Reopen().Export(""))
}

func TestAnEarlierListTakesNothingInDoubtAndNothingLive(t *testing.T) {
	t.Parallel()
	g := litteredGraph(t)
	rows, manifestList := g.Export(""), tableFiles["manifest list"](t, g)
	live, _ := native.KeyOf(g.Graph, tagFragment(t, g))
	stray := litter(t, g, headEntry(t, g, itemTable).UUID)
	ref, err := g.Ref(t.Context())
	require.NoError(t, err)
	// As a cleanup that damage misled, and that was then killed, would have left it.
	_, err = g.Condemn(t.Context(), ref, 0, []string{live, stray})
	require.NoError(t, err)

	aside := filepath.Join(t.TempDir(), "list")
	require.NoError(t, os.Rename(manifestList, aside))
	expectOnlyFailure(t, g, 1, tagTable, "missing")
	require.NotContains(t, storedFiles(t, g), stray)

	require.NoError(t, os.Rename(aside, manifestList))
	require.Empty(t, cleanUp(t, newCleanup(g, 1)).Tables)
	expectOnlyWhatTheHeadReaches(t, g, rows)
}
