package maintenance_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// partitioned has that many partitions, of that many one-row files each.
func partitioned(t *testing.T, partitions, files int) (*foreign, []entry) {
	f := newForeign(t, pairSchema, nil)
	f.setSpec(identityOf(2))
	var entries []entry
	for k := range partitions * files {
		entries = append(entries, f.inPartition(k/files, k))
	}
	f.add(entries...)
	return f, entries
}

func (f *foreign) inPartition(partition, k int) entry {
	e := f.pairs(fmt.Sprintf(`[{"k":%d,"v":"p%d"}]`, k, partition))
	e.spec, e.partition = 1, map[int]any{1000: fmt.Sprint("p", partition)}
	return e
}

// overwrite removes a data file, as a copy-on-write delete of all its rows does.
func (f *foreign) overwrite(path string) {
	_, err := f.Adopt().Commit(f.t.Context(), graph.About{}, func(ctx context.Context, _ *graph.Commit) ([]graph.Update, error) {
		stage := tables.NewStage()
		next, err := f.HeadTable(foreignKey).Apply(ctx, stage, tables.Change{Operation: table.OpOverwrite, Remove: map[string]bool{path: true}})
		require.NoError(f.t, err)
		update, err := next.Update(ctx, stage.Keys())
		return []graph.Update{update}, err
	})
	require.NoError(f.t, err)
}

// garbage counts the files that no commit reaches.
func (f *foreign) garbage() uint64 {
	preview := newCleanup(f.Graph, math.MaxInt32)
	preview.Confirm = false
	return *cleanUp(f.t, preview).FilesRemoved
}

func TestAConflictCostsOnlyItsTaskAndLeavesNoFile(t *testing.T) {
	t.Parallel()
	f, entries := partitioned(t, 20, 3)
	// The busy partition also has deletes to fold, which must outlive the merge that was to apply them.
	f.add(f.deletePositions(entries[1], position{entries[1].path, 0}), f.deletePositions(entries[4], position{entries[4].path, 0}))
	var rows []string
	stallAt(t, f.Graph, storagetest.Write, "runs/", func() {
		f.overwrite(entries[0].path)
		rows = f.scan()
	})
	outcome := f.Optimize().Outcome.Tables[0]
	require.Equal(t, contract.TableOptimized, outcome.Outcome, outcome.Detail)
	require.Equal(t, []uint64{1, 57, 19, 1}, []uint64{outcome.TasksDeferred, outcome.FragmentsRemoved, outcome.FragmentsAdded, outcome.DeleteFilesRemoved})
	require.Len(t, rows, 57)
	require.ElementsMatch(t, rows, f.scan())
	require.Zero(t, f.garbage())
}

func TestAnEqualityDeleteStaysForTheFilesOfATaskInConflict(t *testing.T) {
	t.Parallel()
	f, entries := partitioned(t, 2, 3)
	f.add(f.deleteKeys(`[{"k":1},{"k":4}]`))
	f.expectOptimized(func() { f.overwrite(entries[0].path) })
	const rows = `[{"k":2,"v":"p0"},{"k":3,"v":"p1"},{"k":5,"v":"p1"}]`
	f.expectRows(rows)
	f.expectOptimized()
	f.expectRows(rows)
	require.Len(t, f.files(), 2)
}

func TestATaskEndsEachFileAtTheTargetAndCarriesDeletesToThem(t *testing.T) {
	t.Parallel()
	const target, count = 100_000, 50_000
	f := newForeign(t, pairSchema, iceberg.Properties{table.WriteTargetFileSizeBytesKey: fmt.Sprint(target)})
	random, rows := rand.New(rand.NewPCG(1, 2)), make([]map[string]any, count)
	for i := range rows {
		rows[i] = map[string]any{"k": i, "v": fmt.Sprint(random.Uint64())}
	}
	large := f.pairs(jsonOf(t, rows))
	f.add(large)
	f.add(f.deleteKeys(`[{"k":7}]`))
	var before []string
	f.rewrite(contract.RewriteOptions{}, func() {
		f.add(f.deletePositions(large, position{large.path, 8}, position{large.path, count / 2}, position{large.path, count - 1}))
		before = slices.Sorted(slices.Values(f.scan()))
	})
	require.Len(t, before, count-4)
	require.Equal(t, before, slices.Sorted(slices.Values(f.scan())))
	var small int
	files := slices.DeleteFunc(f.files(), func(file iceberg.DataFile) bool { return file.ContentType() != iceberg.EntryContentData })
	for _, file := range files {
		require.LessOrEqual(t, file.FileSizeBytes(), int64(target*12/10))
		if file.FileSizeBytes() < target/2 {
			small++
		}
	}
	require.Greater(t, len(files), 3)
	require.LessOrEqual(t, small, 1)
}

// spreadRun takes a run up to its table's stored plan.
func (f *foreign) spreadRun() (*maintenance.Optimize, maintenance.Cursor) {
	run := f.NewRun()
	run.Spreads = true
	cursor, err := run.Plan(f.t.Context(), "")
	require.NoError(f.t, err)
	cursor, err = run.Rewrite(f.t.Context(), cursor)
	require.NoError(f.t, err)
	require.NotNil(f.t, cursor.Spread)
	return run, cursor
}

func TestNoFinishedTaskOfAStoredPlanIsDoneAgain(t *testing.T) {
	t.Parallel()
	f, entries := partitioned(t, 12, 16)
	f.add(f.deletePositions(entries[0], position{entries[0].path, 0}), f.deleteKeys(`[{"k":20}]`))
	rows := f.scan()
	run, cursor := f.spreadRun()
	require.Equal(t, 4, cursor.Spread.Batches)

	var written atomic.Int64
	f.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Write && strings.HasSuffix(call.Key, ".data.parquet") && written.Add(1) == 3 {
			return errors.New("the worker is gone")
		}
		return do()
	})
	_, err := run.RunBatch(t.Context(), cursor, 0)
	require.ErrorIs(t, err, tables.ErrUnwritable)
	// Batch 2 is left to the step that collects the results.
	for _, batch := range []int{0, 1, 1, 3} {
		done, err := run.RunBatch(t.Context(), cursor, batch)
		require.NoError(t, err)
		require.False(t, done.Stopped)
	}
	for !cursor.Done() {
		cursor, err = run.Rewrite(t.Context(), cursor)
		require.NoError(t, err)
	}
	outcome := publishAll(t, run, cursor).Outcome.Tables[0]
	run.Discard(t.Context())
	require.EqualValues(t, 12+1, written.Load(), "one file for each partition, and the one that failed")
	require.EqualValues(t, 12, outcome.FragmentsAdded, outcome.Detail)
	require.ElementsMatch(t, rows, f.scan())
	require.Len(t, f.files(), 12)
	require.Zero(t, f.garbage())
}

func TestAFaultInOneTaskOfAStoredPlanFailsItsTableAlone(t *testing.T) {
	t.Parallel()
	f, entries := partitioned(t, 8, 16)
	f.Load(1, nodeLine(itemTable, "a", 1), nodeLine(itemTable, "b", 2))
	run, cursor := f.spreadRun()
	editFile(t, entries[len(entries)-1].path, func(file []byte) []byte { return bytes.Repeat([]byte{0}, len(file)) })
	for batch, stopped := range []bool{false, true} {
		done, err := run.RunBatch(t.Context(), cursor, batch)
		require.NoError(t, err)
		require.Equal(t, stopped, done.Stopped)
	}
	cursor, err := run.Rewrite(t.Context(), cursor)
	require.NoError(t, err)
	require.Equal(t, "failed optimized", statesOf(publishAll(t, run, cursor).Outcome.Tables))
	run.Discard(t.Context())
	require.Zero(t, f.garbage())
}

func TestPartialRunsFinishATableAboveItsCeiling(t *testing.T) {
	t.Parallel()
	f, _ := partitioned(t, 3, 5)
	f.add(f.deleteKeys(`[{"k":0},{"k":14}]`))
	rows := f.scan()
	once := func(partial bool, ceiling int64) contract.TableOutcome {
		run := f.NewRun()
		run.Bounds.Partial, run.Bounds.MaxSourceFragments = partial, &ceiling
		outcome := runAll(t, run).Outcome.Tables[0]
		require.LessOrEqual(t, outcome.FragmentsRemoved, uint64(ceiling))
		require.ElementsMatch(t, rows, f.scan())
		return outcome
	}
	require.Equal(t, contract.DeferResourceLimit, once(false, 4).Reason)
	require.Equal(t, contract.DeferResourceLimit, once(true, 0).Reason)
	require.NotZero(t, once(true, 4).TasksDeferred)
	for runs := 0; once(true, 4).Outcome != contract.TableUnchanged; runs++ {
		require.Less(t, runs, 10)
	}
	require.Len(t, f.files(), 3)
}

func TestARunThatFillsTheDiskNamesItAndFreesWhatItWrote(t *testing.T) {
	t.Parallel()
	f, _ := partitioned(t, 6, 2)
	var written atomic.Int64
	f.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Write && written.Add(1) > 4 {
			return syscall.ENOSPC
		}
		return do()
	})
	_, err := f.NewRun().Run(t.Context())
	require.Contains(t, fault.Public(err).Message, "the disk is full")
	require.Zero(t, f.garbage())
}

func TestProgressNamesTheTableAndCountsItsTasks(t *testing.T) {
	t.Parallel()
	f, entries := partitioned(t, 3, 2)
	run := f.NewRun()
	var seen []contract.Progress
	run.Progress = func(progress contract.Progress) { seen = append(seen, progress) }
	runAll(t, run)
	var size uint64
	for _, e := range entries {
		size += uint64(e.bytes)
	}
	require.Contains(t, seen, contract.Progress{TablesTotal: 2, Table: foreignKey, TasksTotal: 3, BytesTotal: size})
	require.Contains(t, seen, contract.Progress{TablesTotal: 2, Table: foreignKey, TasksDone: 3, TasksTotal: 3, BytesDone: size, BytesTotal: size})

	cleanup := newCleanup(f.Graph, 1)
	cleanup.Progress = run.Progress
	outcome := cleanUp(t, cleanup)
	files, freed := *outcome.FilesRemoved, *outcome.BytesRemoved
	require.Equal(t, contract.Progress{FilesDone: files, FilesTotal: files, BytesDone: freed, BytesTotal: freed}, seen[len(seen)-1])
}

func TestNewFilesGoWhereTheTablesPropertiesSay(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	directory := f.open().Location() + "/elsewhere"
	f.alter(table.NewSetPropertiesUpdate(iceberg.Properties{table.WriteDataPathKey: "file://" + directory + "/"}))
	f.add(f.pairs(`[{"k":1}]`), f.pairs(`[{"k":2}]`))
	f.expectOptimized()
	require.Equal(t, directory, path.Dir(f.files()[0].FilePath()))
}

func TestAPlanThatCannotBeStoredFailsItsTableAlone(t *testing.T) {
	t.Parallel()
	f, _ := partitioned(t, 8, 16)
	f.Load(1, nodeLine(itemTable, "a", 1), nodeLine(itemTable, "b", 2))
	// The files' partition values have no type under a transform that only their writer knows.
	editFile(t, f.Store.Location(f.metadataKey()), func(file []byte) []byte {
		return bytes.ReplaceAll(file, []byte(`"identity"`), []byte(`"shuffled"`))
	})
	run := f.Reopen().NewRun()
	run.Spreads = true
	outcomes := runAll(t, run).Outcome.Tables
	require.Equal(t, "failed optimized", statesOf(outcomes))
	require.Contains(t, outcomes[0].Detail, "cannot be written as its type")
}

func TestARunSpreadsAtMostAThousandTables(t *testing.T) {
	t.Parallel()
	f, _ := partitioned(t, 8, 16)
	f.Load(1, nodeLine(itemTable, "a", 1), nodeLine(itemTable, "b", 2))
	run, cursor := f.spreadRun()
	cursor.Spreads += 999
	cursor, err := run.Rewrite(t.Context(), cursor)
	require.NoError(t, err)
	outcomes := publishAll(t, run, cursor).Outcome.Tables
	require.Equal(t, "optimized gate_hold_limit", statesOf(outcomes))
}

func TestADirectRunKeepsTheFilesOfALandedCommitThatHistoryNoLongerShows(t *testing.T) {
	t.Parallel()
	f, _ := partitioned(t, 2, 2)
	other := f.Reopen()
	var refused atomic.Bool
	f.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		swaps := call.Verb == storagetest.Put && strings.HasSuffix(call.Key, graph.RefKey) && !bytes.Contains(call.Data, []byte(`"gate"`))
		if err := do(); err != nil || !swaps || refused.Swap(true) {
			return err
		}
		other.Load(1, nodeLine(itemTable, "a", 1), nodeLine(itemTable, "b", 2))
		cleanUp(t, newCleanup(other, 1))
		return storage.ErrRefused
	})
	rows := f.scan()
	f.Optimize()
	require.True(t, refused.Load())
	require.Len(t, f.files(), 2)
	require.ElementsMatch(t, rows, f.scan())
}
