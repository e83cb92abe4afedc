package attached_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// run is an optimize that a test can interrupt.
type run struct {
	*maintenance.Optimize
	lake *lake
	// staged is called between a table's staging and its publication, and rebased after each try's rebase.
	staged, rebased func()
}

func (l *lake) newRun(asked ...string) *run { return l.attempt(storage.NewID(), asked...) }

func (l *lake) attempt(nonce string, asked ...string) *run {
	r := &run{lake: l, staged: func() {}, rebased: func() {}}
	r.Optimize = &maintenance.Optimize{
		Warehouse: interrupted{l.catalog(nonce), r}, Tables: asked, Log: testLog(l.t),
		About: warehouse.About{Kind: string(contract.KindOptimize), Nonce: nonce},
		Bounds: maintenance.Bounds{
			GateHold: maintenance.Untimed, TargetFileBytes: 1 << 20, DeletedPercent: 10, PlanningConcurrency: 2,
		},
	}
	return r
}

type interrupted struct {
	warehouse.Warehouse
	by *run
}

func (w interrupted) Publish(ctx context.Context, p warehouse.Publication) (warehouse.Published, error) {
	w.by.staged()
	rebase := p.Changes[0].Rebase
	p.Changes[0].Rebase = func(
		ctx context.Context, t *tables.Table, s *tables.Stage,
	) (*tables.Table, []string, error) {
		defer w.by.rebased()
		return rebase(ctx, t, s)
	}
	return w.Warehouse.Publish(ctx, p)
}

// once calls act only the first time.
func once(act func()) func() {
	return func() {
		first := act
		act = func() {}
		first()
	}
}

// expect runs the optimize, and checks its outcome and then some tables: all those that it may have written in.
func (r *run) expect(states string, written ...*lakeTable) []contract.TableOutcome {
	t := r.lake.t
	t.Helper()
	outcomes := must(r.Run(t.Context()))(t).Outcome.Tables
	requireStates(t, states, outcomes...)
	r.check(written...)
	return outcomes
}

// check also requires that no file of the run is left but those that the tables name.
func (r *run) check(written ...*lakeTable) {
	r.lake.t.Helper()
	var named []string
	for _, tb := range written {
		tb.check()
		named = append(named, tb.named()...)
	}
	require.ElementsMatch(r.lake.t, namedLike(r.About.Nonce, named), r.files())
}

func (r *run) files() []string { return namedLike(r.About.Nonce, r.lake.stored()) }

func TestAMergeKeepsEveryValueAndSaysWhatItDid(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t")
	tb.add(10)
	before, r := tb.named(), l.newRun()
	outcome := r.expect("optimized", tb)[0]

	head, merged := tb.load().CurrentSnapshot(), tb.dataFiles()
	require.Len(t, merged, 1)
	require.Equal(t, table.OpReplace, head.Summary.Operation)
	require.Equal(t, r.About.Nonce, head.Summary.Properties["graphkeep.operation"])
	require.EqualValues(t, head.SnapshotID, outcome.PublishedSnapshot)
	require.Equal(t, []uint64{3, 1}, []uint64{outcome.FragmentsRemoved, outcome.FragmentsAdded})
	require.EqualValues(t, l.list(l.root)[merged[0]], outcome.BytesWritten)
	// The catalog names the metadata file.
	added := append(r.files(), storage.Normal(tb.load().MetadataLocation()))
	require.ElementsMatch(t, append(before, added...), l.stored())
	l.newRun().expect("unchanged", tb)
}

// moments are where another writer's commit can land in a run.
var moments = map[string]func(*run, func()){
	"after staging":    func(r *run, act func()) { r.staged = once(act) },
	"after the rebase": func(r *run, act func()) { r.rebased = once(act) },
}

func TestWhatOthersCommitDuringARunStands(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mode, state string
		write       func(*lakeTable)
	}{
		"an append":         {"merge-on-read", "optimized", func(tb *lakeTable) { tb.add(3) }},
		"a position delete": {"merge-on-read", "optimized", func(tb *lakeTable) { tb.remove(3, 15) }},
		"an equality delete and the row again": {"merge-on-read", "optimized", func(tb *lakeTable) {
			tb.removeByEquality(3, 15)
			tb.insert([]int64{15})
		}},
		"a copy-on-write delete": {"copy-on-write", "conflict", func(tb *lakeTable) { tb.remove(3) }},
		"an overwrite":           {"copy-on-write", "conflict", func(tb *lakeTable) { tb.overwrite(5) }},
		"another run": {"merge-on-read", "conflict", func(tb *lakeTable) {
			tb.newRun().expect("optimized", tb)
		}},
	} {
		for moment, arrange := range moments {
			t.Run(name+" "+moment, func(t *testing.T) {
				l := newLake(t)
				tb, r := l.filled("t", "write.delete.mode", c.mode), l.newRun()
				arrange(r, func() { c.write(tb) })
				outcome := r.expect(c.state, tb)[0]
				require.Equal(t, c.state == "optimized", outcome.PublishedSnapshot == uint64(tb.head()))
				// What was carried over must also survive the next rewrite.
				must(l.newRun().Run(t.Context()))(t)
				tb.check()
				require.Len(t, tb.dataFiles(), 1)
			})
		}
	}
}

func TestARollbackThatBeatsACommitStands(t *testing.T) {
	l := newLake(t)
	tb, r := l.filled("t"), l.newRun()
	r.rebased = once(func() {
		tb.setRef(table.MainBranch, table.BranchRef, *tb.load().CurrentSnapshot().ParentSnapshotID)
	})
	maps.DeleteFunc(tb.want, func(id int64, _ string) bool { return id >= 10 })
	requireStates(t, "conflict", must(r.Run(t.Context()))(t).Outcome.Tables...)
	tb.check()
	require.Len(t, r.files(), 3, "a delayed copy of the commit would fit again if the rollback were undone")
}

func TestARollbackOfADeleteDuringARunBringsItsRowBack(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*lakeTable, ...int64){
		"position": (*lakeTable).remove, "equality": (*lakeTable).removeByEquality,
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			tb, r := l.filled("t"), l.newRun()
			whole, rows := tb.head(), maps.Clone(tb.want)
			remove(tb, 3)
			r.staged = func() { tb.setRef(table.MainBranch, table.BranchRef, whole) }
			tb.want = rows
			r.expect("conflict", tb)
		})
	}
}

func partitioned(l *lake, properties ...string) *lakeTable {
	return l.createAt("t", l.root+"/t", &bySide, properties...).fill()
}

func TestAConflictCostsOnlyItsOwnPartition(t *testing.T) {
	l := newLake(t)
	tb, r := partitioned(l, "write.delete.mode", "copy-on-write"), l.newRun()
	r.staged = func() { tb.remove(3) }
	outcome := r.expect("optimized", tb)[0]
	require.Equal(t, []uint64{2, 1}, []uint64{outcome.FragmentsRemoved, outcome.FragmentsAdded})
	require.EqualValues(t, 1, outcome.TasksDeferred)
	require.Len(t, tb.dataFiles(), 3)
}

func TestADeleteFileThatAlsoCoversAKeptFileKeepsItsRowsDeleted(t *testing.T) {
	l := newLake(t)
	tb := l.create("t")
	tb.add(5000)
	large := tb.dataFiles()[0]
	tb.fill().remove(7, 5003)
	require.Len(t, tb.current(iceberg.EntryContentPosDeletes), 1)
	r := l.newRun()
	r.Bounds.TargetFileBytes = 2 * l.list(l.root)[large]
	require.EqualValues(t, 2, r.expect("optimized", tb)[0].FragmentsRemoved)
	require.Contains(t, tb.dataFiles(), large)
}

func TestAWhollyDeletedFileHidesNoOther(t *testing.T) {
	l := newLake(t)
	tb := l.create("t")
	for _, rows := range []int{2, 10, 10, 2} {
		tb.add(rows)
	}
	// The first file and the last, whichever way they are read. In one step they would simply be dropped.
	tb.remove(0, 22)
	tb.remove(1, 23)
	require.EqualValues(t, 4, l.newRun().expect("optimized", tb)[0].FragmentsRemoved)
}

func TestADeletedRowInALaterRowGroupGoesAlone(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t", "write.parquet.row-group-limit", "4")
	source := must(file.NewParquetReader(must(l.files.Open(tb.dataFiles()[0]))(t)))(t)
	require.Equal(t, 3, source.NumRowGroups())
	require.NoError(t, source.Close())
	tb.remove(8, 19)
	l.newRun().expect("optimized", tb)
	require.Empty(t, tb.current(iceberg.EntryContentPosDeletes))
}

func TestFilesOfOverHalfTheTargetAreLeftAlone(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t").fill().fill()
	size := l.list(l.root)[tb.dataFiles()[0]]
	tb.set(table.WriteTargetFileSizeBytesKey, fmt.Sprint(size*10/6))
	l.newRun().expect("unchanged", tb)
	tb.set(table.WriteTargetFileSizeBytesKey, fmt.Sprint(size*10))
	l.newRun().expect("optimized", tb)
	l.newRun().expect("unchanged", tb)
}

func TestATableThatKeepsTakingDeletesIsStillOptimized(t *testing.T) {
	l := newLake(t)
	busy, quiet, r := l.filled("busy"), l.filled("quiet"), l.newRun()
	// The deleter wins more races than Iceberg's own four retries would outlast.
	var deleted int64
	r.rebased = func() {
		if deleted < 6 {
			busy.remove(3 * deleted)
			deleted++
		}
	}
	r.expect("optimized optimized", busy, quiet)
	require.Len(t, busy.want, 14)
	require.Len(t, busy.dataFiles(), 1)
}

func TestATableLimitsItsOwnRetries(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		property, value string
		tries           int
	}{{"num-retries", "0", 1}, {"num-retries", "2", 3}, {"total-timeout-ms", "0", 1}} {
		t.Run(c.property+" "+c.value, func(t *testing.T) {
			l := newLake(t)
			tb, r := l.filled("t", "commit.retry."+c.property, c.value), l.newRun()
			r.rebased = func() { tb.add(1) }
			require.Contains(t, r.expect("conflict", tb)[0].Detail, "commit.retry.num-retries")
			require.Len(t, tb.want, 20+c.tries)
			require.Empty(t, r.files())
		})
	}
}

func TestATableThatCannotBeReadFailsAlone(t *testing.T) {
	l := newLake(t)
	a, b, c, d, e := l.filled("a"), l.filled("b"), l.filled("c"), l.filled("d"), l.filled("e")
	require.NoError(t, l.files.Remove(b.load().MetadataLocation()))
	require.NoError(t, l.files.Remove(d.dataFiles()[1]))
	l.newRun().expect("optimized failed optimized failed optimized", a, c, e)
}

func TestATableThatCannotBeWrittenFailsAlone(t *testing.T) {
	t.Parallel()
	for _, property := range []string{table.WriteDataPathKey, table.WriteMetadataPathKey} {
		t.Run(property, func(t *testing.T) {
			l := newLocalLake(t)
			a, b := l.filled("a"), l.filled("b")
			directory := storage.Normal(l.root) + "/elsewhere"
			a.set(property, directory+"/a")
			// Permissions do not stop root, but a file in a directory's place does. The table stays readable.
			if property == table.WriteMetadataPathKey {
				current := a.load().MetadataLocation()
				moved := a.location + "/metadata/00009-moved.metadata.json"
				require.NoError(t, os.Rename(storage.Normal(current), storage.Normal(moved)))
				a.drop()
				require.NoError(t, l.registry.register(t.Context(), a.id, moved))
			}
			require.NoError(t, os.RemoveAll(directory))
			require.NoError(t, os.WriteFile(directory, nil, 0o600))
			require.Contains(t, l.newRun().expect("failed optimized", a, b)[0].Detail, "cannot be written")
		})
	}
}

func TestAWriterThatFoundItsRowBeforeARewriteIsTurnedAway(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t", "commit.retry.num-retries", "2")
	tx := tb.load().NewTransaction()
	require.NoError(t, tx.Delete(t.Context(), withIDs(17), nil))
	l.newRun().expect("optimized", tb)
	_, err := tx.Commit(t.Context())
	require.Error(t, err, "its delete names a file that is gone, and would take no row")
	tb.remove(17)
	tb.check()
}

func TestATableThatIsDroppedDuringARunIsDeferred(t *testing.T) {
	t.Parallel()
	for moment, arrange := range moments {
		t.Run("and created again "+moment, func(t *testing.T) {
			l := newLake(t)
			old, r := l.filled("t"), l.newRun()
			var fresh *lakeTable
			var state string
			arrange(r, func() {
				old.drop()
				fresh = l.filled("t")
				state = fresh.load().MetadataLocation()
			})
			outcome := must(r.Run(t.Context()))(t).Outcome.Tables[0]
			require.Equal(t, state, fresh.load().MetadataLocation())
			fresh.check()
			if moment == "after the rebase" {
				// A conflict may answer the repeat of a commit that landed, and the table that could tell is gone.
				requireStates(t, "failed", outcome)
				require.Contains(t, outcome.Detail, "not known")
				return
			}
			requireStates(t, "conflict", outcome)
			r.check(fresh)
		})
		t.Run("for good "+moment, func(t *testing.T) {
			l := newLake(t)
			a, b, r := l.filled("a"), l.filled("b"), l.newRun()
			arrange(r, a.drop)
			r.expect("conflict optimized", b)
		})
	}
}

func TestAPartitionIsLeftAloneInItsQuietPeriod(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"merge-on-read", "copy-on-write"} {
		for _, when := range []string{"before the run", "during the rewrite"} {
			t.Run(mode+" "+when, func(t *testing.T) {
				l := newLake(t)
				tb := partitioned(l, "write.delete.mode", mode)
				l.setRule(contract.Rule{QuietSeconds: new(uint64(3600))})
				r := l.newRun()
				if when == "before the run" {
					tb.remove(3)
				} else {
					r.staged = func() { tb.remove(3) }
				}
				outcome := r.expect("optimized", tb)[0]
				require.EqualValues(t, 2, outcome.FragmentsRemoved)
				require.NotZero(t, outcome.TasksDeferred)
				require.Len(t, tb.dataFiles(), 3)

				require.Equal(t, string(compact.Busy), l.newRun().expect("conflict", tb)[0].Detail)
				tb.set("graphkeep.quiet-seconds", "0")
				l.newRun().expect("optimized", tb)
				require.Len(t, tb.dataFiles(), 2)
			})
		}
	}
}

func TestDeleteFilesAreNotFoldedInAPartitionThatHasBecomeBusy(t *testing.T) {
	l := newLake(t)
	tb := l.create("t", table.WriteTargetFileSizeBytesKey, "1000")
	tb.add(100)
	tb.remove(1)
	tb.remove(2)
	// Without their snapshots, nothing tells of those deletes.
	tb.add(1)
	l.newCleanup().expect("optimized")
	tb.set("graphkeep.quiet-seconds", "3600")
	r := l.newRun()
	r.staged = func() { tb.remove(3) }
	require.Equal(t, string(compact.Busy), r.expect("conflict", tb)[0].Detail)
	tb.set("graphkeep.quiet-seconds", "0")
	require.EqualValues(t, 3, l.newRun().expect("optimized", tb)[0].DeleteFilesRemoved)
}

func TestADisabledTableIsOptimizedOnlyByName(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t", "graphkeep.enabled", "false")
	l.newRun().expect("unchanged", tb)
	l.newRun(l.namespace+".*").expect("unchanged", tb)
	l.newRun(l.namespace+".t").expect("optimized", tb)
}

func TestTooFewSmallFilesAreNotMerged(t *testing.T) {
	l := newLake(t)
	tb, wrong := l.filled("t", "graphkeep.min-input-files", "3"), l.filled("wrong", "graphkeep.min-input-files", "few")
	require.Contains(t, l.newRun().expect("unchanged failed", tb, wrong)[1].Detail, "graphkeep.min-input-files")
	tb.add(1)
	l.newRun().expect("optimized failed", tb, wrong)
}

func TestOnlyIncludedTablesCanBeReached(t *testing.T) {
	l := newLake(t)
	kept, excluded, other := l.filled("in_a"), l.filled("in_tmp"), l.filled("other")
	l.options.Include, l.options.Exclude = []string{l.namespace + ".in_*"}, []string{"*_tmp"}
	for _, asked := range []string{excluded.key, other.key, l.namespace + ".in_tmp", l.filled("in_b_TMP").key} {
		_, err := l.newRun(asked).Run(t.Context())
		require.True(t, fault.Is(err, contract.CodeBadRequest), "%s: %v", asked, err)
	}
	require.Equal(t, kept.key, l.newRun().expect("optimized", kept)[0].TypeKey)
	l.newRun("*").expect("unchanged", kept)
}

func TestNewFilesGoWhereTheTableSays(t *testing.T) {
	t.Parallel()
	const hash = `[01]{4}/[01]{4}/[01]{4}/[01]{8}`
	for name, c := range map[string]struct {
		properties     []string
		data, metadata string
	}{
		"by default":     {nil, "t/data", "t/metadata"},
		"a data path":    {[]string{table.WriteDataPathKey, "ROOT/d/"}, "d", "t/metadata"},
		"a metadata one": {[]string{table.WriteMetadataPathKey, "ROOT/m"}, "t/data", "m"},
		"scattered":      {[]string{table.ObjectStoreEnabledKey, "true"}, "t/data/" + hash, "t/metadata"},
		"scattered elsewhere": {
			[]string{table.ObjectStoreEnabledKey, "true", table.WriteDataPathKey, "ROOT/d"}, "d/" + hash, "t/metadata",
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			for i, text := range c.properties {
				c.properties[i] = strings.Replace(text, "ROOT", l.root, 1)
			}
			tb, r := l.filled("t", c.properties...), l.newRun()
			r.expect("optimized", tb)
			require.Len(t, r.files(), 3)
			for _, location := range r.files() {
				directory := map[bool]string{true: c.data, false: c.metadata}[strings.HasSuffix(location, ".parquet")]
				require.Regexp(t, "/"+l.namespace+"/"+directory+"/"+r.About.Nonce+"[^/]+$", location)
			}
		})
	}
}

func TestACommitKeepsTheRetentionOfMainAndTheOtherRefs(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t")
	tb.update(table.NewSetSnapshotRefUpdate(table.MainBranch, tb.head(), table.BranchRef, 7000, 8000, 9))
	tb.setRef("audited", table.TagRef, tb.head())
	want := maps.Collect(tb.load().Metadata().Refs())
	l.newRun().expect("optimized", tb)
	main := want[table.MainBranch]
	require.Equal(t, 9, *main.MinSnapshotsToKeep)
	main.SnapshotID = tb.head()
	want[table.MainBranch] = main
	require.Equal(t, want, maps.Collect(tb.load().Metadata().Refs()))
}

func TestAClusteredTableKeepsItsDeletesAndLeavesNothingBehind(t *testing.T) {
	l := newLake(t)
	tb := l.create("t", "graphkeep.cluster-by", "note,id", table.WriteTargetFileSizeBytesKey, "1024")
	for range 4 {
		tb.add(600)
	}
	tb.remove(5)
	r := l.newRun()
	r.staged = func() {
		tb.remove(1, 400, 1100)
		tb.removeByEquality(700)
	}
	require.Greater(t, r.expect("optimized", tb)[0].FragmentsAdded, uint64(1))
}

func TestARewriteMovesRowsUnlessDeletesLandMeanwhile(t *testing.T) {
	l := newLake(t)
	tb := partitioned(l)
	tb.transact(func(_ context.Context, tx *table.Transaction) error {
		return tx.UpdateSpec(false).RemoveField("side").Commit()
	})
	rewrite := func() *run {
		r := l.newRun(l.namespace + ".t")
		r.Options = &contract.RewriteOptions{}
		return r
	}
	r := rewrite()
	r.staged = func() { tb.removeByEquality(1) }
	r.expect("conflict", tb)
	require.EqualValues(t, 1, rewrite().expect("optimized", tb)[0].FragmentsAdded)
}

// After a change of spec, iceberg-go files a position delete under the new one, whatever its data file has.
func TestALateDeleteInAnotherPartitionIsNotLost(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t")
	tb.transact(func(_ context.Context, tx *table.Transaction) error {
		return tx.UpdateSpec(false).AddIdentity("side").Commit()
	})
	r := l.newRun()
	r.staged = func() { tb.remove(1) }
	require.Contains(t, r.expect("failed")[0].Detail, "another partition")
}

// twoFullFilesUnderAnEqualityDelete has one match in each.
func twoFullFilesUnderAnEqualityDelete(l *lake) *lakeTable {
	tb := l.create("t", table.WriteTargetFileSizeBytesKey, "1000")
	tb.add(100)
	tb.add(100)
	tb.removeByEquality(1, 150)
	return tb
}

func TestEqualityDeletesStayInAPartitionThatHasBecomeBusy(t *testing.T) {
	l := newLake(t)
	tb := twoFullFilesUnderAnEqualityDelete(l)
	tb.add(1)
	l.newCleanup().expect("optimized")
	tb.set("graphkeep.quiet-seconds", "3600")
	r := l.newRun()
	r.staged = func() { tb.remove(3) }
	require.Equal(t, string(compact.Busy), r.expect("conflict", tb)[0].Detail)
	require.Len(t, tb.current(iceberg.EntryContentEqDeletes), 1)
}

func TestNoFileIsSearchedForAnEqualityDeleteThatMustStay(t *testing.T) {
	l := newLake(t)
	tb := twoFullFilesUnderAnEqualityDelete(l)
	r := l.newRun(l.namespace + ".t")
	r.Options = &contract.RewriteOptions{Where: "id < 50"}
	r.expect("unchanged", tb)
	l.newRun().expect("optimized", tb)
	require.Empty(t, tb.current(iceberg.EntryContentEqDeletes))
}
