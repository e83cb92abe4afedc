package attached_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

const day = 24 * time.Hour

// cleanup is a confirmed cleanup, which spares no snapshot for its age.
type cleanup struct {
	*reclaim.CatalogCleanup
	lake *lake
}

func (l *lake) newCleanup(only ...*lakeTable) cleanup {
	nonce := storage.NewID()
	c := cleanup{lake: l, CatalogCleanup: &reclaim.CatalogCleanup{
		Catalog: l.catalog(nonce), About: warehouse.About{Nonce: nonce}, Log: testLog(l.t),
		Request: contract.OperationRequest{Kind: contract.KindCleanup, Confirm: new(true)},
	}}
	c.Request.OlderThanMS = new(uint64(0))
	for _, tb := range only {
		c.Request.Tables = append(c.Request.Tables, tb.key)
	}
	return c
}

// withOrphans removes orphans of any age.
func (c cleanup) withOrphans() cleanup {
	c.Request.Orphans, c.Request.OrphansOlderThanMS, c.Request.AllowYoungOrphans = true, new(uint64(0)), true
	return c
}

// surveyed calls act between the first table's survey and its commit.
func (c cleanup) surveyed(act func()) cleanup {
	first := once(act)
	c.Progress = func(contract.Progress) { first() }
	return c
}

func (c cleanup) expect(states string) contract.TableOutcome {
	t := c.lake.t
	t.Helper()
	require.NoError(t, reclaim.CheckRequest(c.Request, true))
	before := c.lake.list(c.lake.root)
	outcome := must(c.Run(t.Context()))(t).Outcome
	requireStates(t, states, outcome.Tables...)
	if *c.Request.Confirm && c.Progress == nil {
		c.checkCounts(before, outcome)
	}
	return outcome.Tables[0]
}

// checkCounts compares what an outcome says with what has gone from storage.
func (c cleanup) checkCounts(before map[string]int64, outcome contract.Outcome) {
	c.lake.t.Helper()
	after := c.lake.list(c.lake.root)
	var files, bytes uint64
	for location, size := range before {
		if _, stays := after[location]; !stays && !isList(location) {
			files, bytes = files+1, bytes+uint64(size)
		}
	}
	require.Equal(c.lake.t, []uint64{files, bytes}, []uint64{*outcome.FilesRemoved, *outcome.BytesRemoved})
}

func isList(location string) bool {
	return len(namedLike("graphkeep-cleanup-", []string{location})) > 0
}

// refuses requires that the one table fails with some words, and that nothing is written or deleted.
func (c cleanup) refuses(words string) {
	c.lake.t.Helper()
	before := c.lake.stored()
	require.Contains(c.lake.t, c.expect("failed").Detail, words)
	require.Equal(c.lake.t, before, c.lake.stored())
}

// cleans requires that the table's directory is left with exactly what the table names.
func (tb *lakeTable) cleans() {
	tb.t.Helper()
	require.NotZero(tb.t, tb.newCleanup(tb).withOrphans().expect("optimized").FilesRemoved)
	tb.checkTidy()
}

func (tb *lakeTable) checkTidy() {
	tb.t.Helper()
	tb.check()
	require.Subset(tb.t, tb.named(), slices.Collect(maps.Keys(tb.list(tb.location))))
}

// littered makes a table whose first two data files only its old snapshots need.
func (l *lake) littered(name string, properties ...string) *lakeTable {
	return l.create(name, properties...).litter()
}

func (tb *lakeTable) litter() *lakeTable {
	tb.fill().overwrite(10)
	return tb
}

// plant writes a file that nothing names, and returns its normal location.
func (tb *lakeTable) plant(name, text string) string {
	location := tb.location + "/" + name
	require.NoError(tb.t, tb.files.WriteFile(location, []byte(text)))
	return storage.Normal(location)
}

func (l *lake) backdate(age time.Duration, locations ...string) {
	for _, location := range locations {
		require.NoError(l.t, os.Chtimes(storage.Normal(location), time.Time{}, time.Now().Add(-age)))
	}
}

func TestAPreviewWritesNothingAndCountsWhatGoes(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"1", "2", "3"} {
		t.Run("version "+version, func(t *testing.T) {
			l := newLake(t)
			tb := l.littered("t", "format-version", version)
			tb.plant("data/orphan.parquet", "orphan")
			before, snapshots := l.stored(), len(tb.snapshots())
			preview := l.newCleanup().withOrphans()
			preview.Request.Confirm = new(false)
			promised := preview.expect("optimized")
			require.Equal(t, before, l.stored())
			require.EqualValues(t, snapshots-1, *promised.SnapshotsExpired)
			require.EqualValues(t, 1, promised.OrphansRemoved)

			require.Equal(t, promised, l.newCleanup().withOrphans().expect("optimized"))
			require.Len(t, tb.snapshots(), 1)
			tb.checkTidy()
			after := l.stored()
			l.newCleanup().withOrphans().expect("unchanged")
			require.Equal(t, after, l.stored())
		})
	}
}

func TestATablesOwnRetentionHoldsUnlessTheRequestHasOne(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t").fill()
	own := l.newCleanup()
	own.Request.OlderThanMS = nil
	own.expect("unchanged")
	tb.set("history.expire.max-snapshot-age-ms", "1", "history.expire.min-snapshots-to-keep", "3")
	own.expect("optimized")
	require.Len(t, tb.snapshots(), 3)
	own.Request.RetainLast = new(uint64(2))
	own.expect("optimized")
	require.Len(t, tb.snapshots(), 2)
	tb.checkTidy()
}

func TestADisabledTableIsCleanedOnlyByName(t *testing.T) {
	l := newLake(t)
	tb := l.littered("t", "graphkeep.enabled", "false")
	l.newCleanup().withOrphans().expect("unchanged")
	tb.cleans()
}

func TestMetadataFilesGoOnceTheyHaveLeftTheLog(t *testing.T) {
	l := newLake(t)
	tb := l.create("t", "write.metadata.previous-versions-max", "2", "history.expire.min-snapshots-to-keep", "9")
	tb.fill().fill()
	young := l.newCleanup()
	young.Request.OlderThanMS = nil
	young.expect("unchanged")
	require.EqualValues(t, 2, l.newCleanup().expect("optimized").FilesRemoved)
	tb.checkTidy()
}

func TestTheNextCleanupFinishesOneThatStopped(t *testing.T) {
	t.Parallel()
	for name, elsewhere := range map[string]bool{"in the location": false, "in a data path beside it": true} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			tb := l.create("t")
			if elsewhere {
				tb.set(table.WriteDataPathKey, l.root+"/data")
			}
			old := tb.fill().dataFiles()
			tb.overwrite(10)
			tb.stopAfterCommit()
			require.Subset(t, l.stored(), old)
			// As if it had been killed while it was deleting.
			require.NoError(t, l.files.Remove(old[0]))

			require.Zero(t, *l.newCleanup().expect("optimized").SnapshotsExpired)
			require.Equal(t, tb.named(), l.stored())
			tb.check()
		})
	}
}

// stopAfterCommit runs a cleanup that is stopped as soon as its expiry has landed.
func (tb *lakeTable) stopAfterCommit() {
	t := tb.t
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	c := tb.newCleanup(tb)
	o := tb.admit(c.Request)
	c.Book = o.takeOver()
	o.onWrite = func() {
		if len(tb.snapshots()) == 1 {
			stop()
		}
	}
	_, err := c.Run(ctx)
	require.ErrorIs(t, err, context.Canceled)
	require.Len(t, tb.snapshots(), 1)
}

func TestWhatLandsAfterTheSurveyKeepsItsFiles(t *testing.T) {
	t.Parallel()
	for name, keep := range map[string]func(tb *lakeTable, snapshot int64, files []string){
		"a tag":      func(tb *lakeTable, id int64, _ []string) { tb.setRef("kept", table.TagRef, id) },
		"a branch":   func(tb *lakeTable, id int64, _ []string) { tb.setRef("kept", table.BranchRef, id) },
		"a rollback": func(tb *lakeTable, id int64, _ []string) { tb.setRef(table.MainBranch, table.BranchRef, id) },
		"a longer retention": func(tb *lakeTable, _ int64, _ []string) {
			tb.set("history.expire.min-snapshots-to-keep", "3")
		},
		"the old files added again": func(tb *lakeTable, _ int64, files []string) { tb.adopt(files...) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			tb := l.filled("t").fill()
			snapshot, files := tb.head(), tb.dataFiles()
			tb.overwrite(10)
			var rows []string
			l.newCleanup().withOrphans().surveyed(func() {
				keep(tb, snapshot, files)
				rows = tb.rows()
			}).expect("optimized")
			require.Equal(t, rows, tb.rows())
			require.Subset(t, tb.named(), files)
			require.Subset(t, l.stored(), tb.named())
		})
	}
}

// adopt commits files as add_files does. It leaves the model alone.
func (tb *lakeTable) adopt(locations ...string) {
	tb.transact(func(ctx context.Context, tx *table.Transaction) error {
		return tx.AddFiles(ctx, locations, nil, false)
	})
}

func TestATableThatChangesAfterTheSurveyLosesNoFile(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*lakeTable){
		"gc.enabled": func(tb *lakeTable) { tb.set("gc.enabled", "false") },
		"dropped":    (*lakeTable).drop,
		"created again": func(tb *lakeTable) {
			tb.drop()
			tb.filled("t")
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			tb := l.littered("t")
			before := l.stored()
			l.newCleanup().withOrphans().surveyed(func() { change(tb) }).expect("conflict")
			require.Subset(t, l.stored(), before)
		})
	}
}

func TestATableThatMovesAfterTheSurveyIsToldOfTruly(t *testing.T) {
	l := newLake(t)
	tb := l.littered("t")
	before := l.stored()
	outcome := l.newCleanup().surveyed(func() { tb.set(table.WriteDataPathKey, l.root+"/data") }).expect("optimized")
	require.Contains(t, outcome.Detail, "no file was deleted")
	require.Subset(t, l.stored(), before)
}

func TestACleanupSparesStatisticsTagsAndAnOpenRunsFiles(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t")
	tagged, rows := tb.head(), tb.rows()
	tb.setRef("audited", table.TagRef, tagged)
	analyze := func(name string) string {
		location := tb.plant("metadata/"+name, "statistics")
		tb.update(table.NewSetStatisticsUpdate(table.StatisticsFile{
			SnapshotID: tb.head(), StatisticsPath: location, FileSizeInBytes: 10, BlobMetadata: []table.BlobMetadata{},
		}))
		return location
	}
	tb.overwrite(10)
	expired := analyze("old.stats")
	tb.add(10)
	kept, r := analyze("new.stats"), l.newRun()
	r.staged = func() {
		c := l.newCleanup().withOrphans()
		c.OpenRuns = []string{r.About.Nonce}
		c.expect("optimized")
	}
	r.expect("optimized", tb)
	require.Equal(t, rows, tb.rows(table.WithSnapshotID(tagged)))
	require.Contains(t, l.stored(), kept)
	require.NotContains(t, l.stored(), expired)
}

func TestARunWhoseFilesACleanupTookCommitsNothing(t *testing.T) {
	l := newLake(t)
	tb, r := l.filled("t"), l.newRun()
	r.staged = func() { require.EqualValues(t, 1, l.newCleanup().withOrphans().expect("optimized").OrphansRemoved) }
	require.Equal(t, string(warehouse.Reclaimed), r.expect("conflict", tb)[0].Detail)
	l.newRun().expect("optimized", tb)
}

func TestRandomHistoriesAreLeftWithExactlyWhatTheyName(t *testing.T) {
	t.Parallel()
	seeds := 8
	if testing.Short() {
		seeds = 2
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			l, random := newLake(t), rand.New(rand.NewPCG(uint64(seed), 0))
			tb := l.filled("t")
			pinned := map[int64][]string{}
			for step := range 14 {
				switch random.IntN(8) {
				case 0:
					tb.remove(tb.next - 1 - random.Int64N(5))
				case 1:
					tb.removeByEquality(random.Int64N(tb.next))
				case 2:
					tb.overwrite(10)
				case 3:
					must(l.newRun().Run(t.Context()))(t)
				case 4:
					kind := []table.RefType{table.TagRef, table.BranchRef}[step%2]
					tb.setRef(fmt.Sprint("ref", step), kind, tb.head())
					pinned[tb.head()] = tb.rows()
				case 5:
					head, rows := tb.head(), maps.Clone(tb.want)
					tb.add(10)
					tb.setRef(table.MainBranch, table.BranchRef, head)
					tb.want = rows
				case 6:
					must(l.newCleanup().Run(t.Context()))(t)
				default:
					tb.add(10)
				}
			}
			tb.plant("data/orphan.parquet", "orphan")
			c := l.newCleanup().withOrphans()
			c.Request.RetainLast = new(1 + random.Uint64N(3))
			c.expect("optimized")
			require.Equal(t, tb.named(), l.stored())
			tb.check()
			for snapshot, rows := range pinned {
				require.Equal(t, rows, tb.rows(table.WithSnapshotID(snapshot)))
			}
			c.expect("unchanged")
		})
	}
}
