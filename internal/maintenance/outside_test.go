package maintenance_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/catalog"
	"github.com/graphkeep/graphkeep/internal/rules"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

var deletingOutside = iceberg.Properties{"graphkeep.delete-outside": "true"}

func writeAt(t testing.TB, location string, content []byte) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(location), 0o750))
	require.NoError(t, os.WriteFile(location, content, 0o600))
	return location
}

// registered is a table in lake, whose four files an optimize has merged into the root.
type registered struct {
	*foreign
	lake string
	// faults is the store of lake.
	faults *storagetest.Faulty
	// old is the files that only its first four snapshots reach in its own location, and others is the rest of lake.
	old, others []string
	// small is one of the data files among old.
	small entry
}

func newRegistered(t *testing.T, props iceberg.Properties) *registered {
	r := &registered{foreign: newForeign(t, pairSchema, nil), lake: t.TempDir()}
	r.home = r.lake + "/t"
	r.faults = r.allow(r.lake)
	r.create(pairSchema, props)
	r.small = r.pairs(`[{"k":0}]`)
	r.add(r.small)
	r.add(r.pairs(`[{"k":1}]`))
	r.add(r.pairs(`[{"k":2}]`))

	// As add_files would name it.
	borrowed := r.pairs(`[{"k":3}]`)
	require.NoError(t, os.Rename(borrowed.path, r.lake+"/borrowed.parquet"))
	borrowed.path = r.lake + "/borrowed.parquet"
	r.add(borrowed)
	r.old = slices.DeleteFunc(r.inLake(), func(location string) bool { return location == borrowed.path })

	file := writeAt(t, r.home+"/metadata/v1.metadata.json", r.edited(func(map[string]any) {}))
	r.register(file)
	r.others = []string{borrowed.path, file, r.put(".uncommitted", []byte("x"))}
	r.expectOptimized()
	return r
}

func (r *registered) allow(prefix string) *storagetest.Faulty {
	local, err := storage.NewLocal(prefix)
	require.NoError(r.t, err)
	faulty := &storagetest.Faulty{Store: local}
	r.Outside = append(r.Outside, faulty)
	return faulty
}

func (r *registered) inLake() (locations []string) {
	require.NoError(r.t, filepath.WalkDir(r.lake, func(location string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			locations = append(locations, location)
		}
		return err
	}))
	return locations
}

func (r *registered) expectFreed() {
	r.t.Helper()
	require.ElementsMatch(r.t, r.others, r.inLake())
	r.expectRows(`[{"k":0},{"k":1},{"k":2},{"k":3}]`)
}

// addNeighbour registers another table, with one snapshot of some files if there are any.
func (r *registered) addNeighbour(home string, files ...entry) *foreign {
	other := &foreign{Graph: testkit.NewGraph(r.t, "nodes: {Item: {properties: {v: long}}}"), t: r.t, home: home}
	other.Outside = r.Outside
	other.create(pairSchema, nil)
	if len(files) > 0 {
		other.add(files...)
	}
	file := writeAt(r.t, home+"/metadata/"+uuid.NewString(), other.edited(func(map[string]any) {}))
	_, err := catalog.Catalog{Graph: r.Graph.Graph}.Register(r.t.Context(), catalog.Namespace{"db"},
		catalog.Registration{Name: "u", MetadataLocation: file})
	require.NoError(r.t, err)
	return other
}

func TestNothingOutsideTheRootGoesWithoutLeave(t *testing.T) {
	t.Parallel()
	r := newRegistered(t, nil)
	before := r.inLake()
	expectSettled(t, newCleanup(r.Graph, 1))
	require.Equal(t, before, r.inLake())

	// Leave comes too late for files whose commits have gone.
	r.alter(table.NewSetPropertiesUpdate(deletingOutside))
	expectSettled(t, newCleanup(r.Graph, 1))
	require.Equal(t, before, r.inLake())
}

func TestARegisteredTablesOldFilesGoWithTheirCommits(t *testing.T) {
	t.Parallel()
	for name, allow := range map[string]func(*registered) rules.Set{
		"by property": func(r *registered) (none rules.Set) {
			r.alter(table.NewSetPropertiesUpdate(deletingOutside))
			return none
		},
		"by rule, in a location that is the whole prefix": func(r *registered) rules.Set {
			r.Outside = nil
			r.allow(r.home)
			r.allow(r.lake)
			return rules.For("g", []contract.Rule{{Tables: "g/db.t", DeleteOutside: new(true)}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRegistered(t, nil)
			cleanup := newCleanup(r.Graph, 100)
			cleanup.Rules, cleanup.RetainLast, cleanup.Grace = allow(r), new(uint64(1)), day
			expectSettled(t, cleanup)
			require.Len(t, r.snapshots(), 1)
			require.Subset(t, r.inLake(), r.old, "retained commits reach them")

			before := storedFiles(t, r.Graph)
			cleanup.Keep = new(uint64(1))
			outcome := expectSettled(t, cleanup)
			r.expectFreed()
			require.EqualValues(t, removedSince(t, r.Graph, before)[0]+uint64(len(r.old)), *outcome.FilesRemoved)
		})
	}
}

func TestACleanupThatStopsOutsideTheRootIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	r := newRegistered(t, deletingOutside)
	ctx, kill := context.WithCancel(t.Context())
	stallAt(t, r.Graph, storagetest.Delete, "", kill)
	_, err := newCleanup(r.Graph, 1).Run(ctx)
	require.ErrorIs(t, err, context.Canceled)
	require.Len(t, r.Log(), 1)
	require.Subset(t, r.inLake(), r.old)

	r.faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Delete {
			return fs.ErrPermission
		}
		return do()
	})
	require.Equal(t, []string{"db:t failed 0 0"}, listedIn(cleanUp(t, newCleanup(r.Graph, 1))))

	r.faults.Intercept(nil)
	require.EqualValues(t, len(r.old), *expectSettled(t, newCleanup(r.Graph, 1)).FilesRemoved)
	r.expectFreed()
}

func TestAListTakesNothingThatARetainedCommitReaches(t *testing.T) {
	t.Parallel()
	r := newRegistered(t, deletingOutside)
	ctx, kill := context.WithCancel(t.Context())
	r.faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Sync {
			defer kill()
		}
		return do()
	})
	before := r.inLake()
	_, err := newCleanup(r.Graph, 1).Run(ctx)
	require.ErrorIs(t, err, context.Canceled)
	require.Len(t, r.inLake(), len(before)+1)

	r.faults.Intercept(nil)
	require.Empty(t, cleanUp(t, newCleanup(r.Graph, 100)).Tables)
	require.Equal(t, before, r.inLake())
	expectSettled(t, newCleanup(r.Graph, 1))
	r.expectFreed()
}

func TestATableThatIsNotSelectedLosesItsOldFilesLater(t *testing.T) {
	t.Parallel()
	r := newRegistered(t, deletingOutside)
	cleanup := newCleanup(r.Graph, 100)
	cleanup.RetainLast = new(uint64(1))
	cleanUp(t, cleanup)
	cleanup.Keep, cleanup.Tables = new(uint64(1)), []string{itemTable}
	expectSettled(t, cleanup)
	require.Subset(t, r.inLake(), r.old)
	expectSettled(t, newCleanup(r.Graph, 1))
	r.expectFreed()
}

func TestAFileThatAnotherTableNamesStaysOutside(t *testing.T) {
	t.Parallel()
	for _, meanwhile := range []bool{false, true} {
		r := newRegistered(t, deletingOutside)
		borrow := func() { r.addNeighbour(r.lake+"/u", r.small) }
		cleaner := r.Reopen()
		cleaner.Outside = r.Outside
		if meanwhile {
			stallAt(t, cleaner, storagetest.Delete, "", borrow)
		} else {
			borrow()
		}
		require.Empty(t, failuresOf(cleanUp(t, newCleanup(cleaner, 1))))
		left := r.inLake()
		for _, location := range r.old {
			require.Equal(t, location == r.small.path, slices.Contains(left, location), location)
		}
	}
}

func TestAFailedLookAtNewCommitsStopsEveryLaterTableToo(t *testing.T) {
	t.Parallel()
	r, earlier := newRegistered(t, deletingOutside), newRegistered(t, deletingOutside)
	r.allow(earlier.lake)
	_, err := catalog.Catalog{Graph: r.Graph.Graph}.Register(t.Context(), catalog.Namespace{"db"},
		catalog.Registration{Name: "a", MetadataLocation: earlier.home + "/metadata/v1.metadata.json"})
	require.NoError(t, err)
	r.Optimize()

	cleaner := r.Reopen()
	cleaner.Outside = r.Outside
	stallAt(t, cleaner, storagetest.Delete, "", func() {
		r.addNeighbour(r.lake+"/u", r.small)
		r.faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
			if call.Mutates() || !strings.HasPrefix(call.Key, "u/") {
				return do()
			}
			r.faults.Intercept(nil)
			return errors.New("a passing failure")
		})
	})
	require.Len(t, failuresOf(cleanUp(t, newCleanup(cleaner, 1))), 2)
	require.Subset(t, r.inLake(), r.old)

	cleanUp(t, newCleanup(r.Graph, 1))
	for _, location := range r.old {
		require.Equal(t, location == r.small.path, slices.Contains(r.inLake(), location), location)
	}
}

func TestDeletingOutsideWaitsWhileAnotherTableIsInDoubt(t *testing.T) {
	t.Parallel()
	r := newRegistered(t, deletingOutside)
	list := r.addNeighbour(r.lake+"/u", r.small).open().CurrentSnapshot().ManifestList
	whole, err := os.ReadFile(list)
	require.NoError(t, err)
	writeAt(t, list, []byte("damaged"))
	outcome := cleanUp(t, newCleanup(r.Graph, 1))
	require.Equal(t, []string{"db:t failed 4 0", "db:u failed 0 0"}, listedIn(outcome))
	require.Subset(t, r.inLake(), r.old)

	writeAt(t, list, whole)
	require.EqualValues(t, len(r.old)-1, *expectSettled(t, newCleanup(r.Graph, 1)).FilesRemoved)
	require.FileExists(t, r.small.path)
}

func TestADroppedTableLosesNothingOutside(t *testing.T) {
	t.Parallel()
	r := newRegistered(t, deletingOutside)
	before, id := r.inLake(), catalog.Identifier{Namespace: catalog.Namespace{"db"}, Name: "t"}
	require.NoError(t, catalog.Catalog{Graph: r.Graph.Graph}.Drop(t.Context(), id))
	expectSettled(t, newCleanup(r.Graph, 1))
	require.Equal(t, before, r.inLake())
}

func TestEachHazardRefusesDeletingOutside(t *testing.T) {
	t.Parallel()
	for cause, hazard := range map[string]func(*registered){
		"overlaps that of table": func(r *registered) { r.addNeighbour(r.home + "/inner") },
		"gc.enabled": func(r *registered) {
			expiry := newCleanup(r.Graph, 100)
			expiry.RetainLast = new(uint64(1))
			cleanUp(r.t, expiry)
			r.alter(table.NewSetPropertiesUpdate(iceberg.Properties{"gc.enabled": "false"}))
		},
		"another catalog may be using": func(r *registered) {
			writeAt(r.t, r.home+"/metadata/v2.metadata.json", r.edited(func(fields map[string]any) {
				fields["metadata-log"] = []table.MetadataLogEntry{{MetadataFile: r.home + "/metadata/v1.metadata.json"}}
			}))
		},
		"another scheme, authority or path": func(r *registered) {
			alias := filepath.Join(r.t.TempDir(), "alias")
			require.NoError(r.t, os.Symlink(r.lake, alias))
			r.allow(alias)
			again := r.small
			again.path = strings.Replace(again.path, r.lake, alias, 1)
			r.add(again)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			r := newRegistered(t, deletingOutside)
			hazard(r)
			before, stray := r.inLake(), litter(t, r.Graph, r.uuid.String())
			for _, confirm := range []bool{false, true} {
				cleanup := newCleanup(r.Graph, 1)
				cleanup.Confirm = confirm
				failed := failuresOf(cleanUp(t, cleanup))
				require.Len(t, failed, 1)
				require.Contains(t, failed[0].Detail, cause)
			}
			require.Equal(t, before, r.inLake())
			require.NotContains(t, storedFiles(t, r.Graph), stray)
		})
	}
}
