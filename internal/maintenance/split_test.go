package maintenance_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// largeSort is a table whose sort by some columns is split in four.
func largeSort(t *testing.T, columns string, files, rows int) (*visits, []entry) {
	v := newVisits(t, evenVisit, iceberg.Properties{"graphkeep.cluster-by": columns})
	entries := v.append(files, rows)
	v.set(table.WriteTargetFileSizeBytesKey, v.bytes()/80)
	return v, entries
}

func (v *visits) splitPlan(target int64, clusterBy ...int) *compact.Plan {
	rules := compact.Rules{TargetBytes: target, ClusterBy: clusterBy, DeletedPercent: 100}
	plan, err := compact.NewPlan(v.t.Context(), v.HeadTable(foreignKey).Table, rules)
	require.NoError(v.t, err)
	require.NoError(v.t, plan.Split(v.t.Context()))
	return plan
}

func TestTheBatchesOfASplitSortWriteOneRun(t *testing.T) {
	t.Parallel()
	v, _ := largeSort(t, "user", 64, 1000)
	run, cursor := v.spreadRun()
	require.Equal(t, 4, cursor.Spread.Batches)
	require.InDelta(t, v.bytes(), cursor.Spread.Bytes, 4)
	for _, batch := range []int{3, 1, 1, 0, 2} {
		done, err := run.RunBatch(t.Context(), cursor, batch)
		require.NoError(t, err)
		require.False(t, done.Stopped)
	}
	cursor, err := run.Rewrite(t.Context(), cursor)
	require.NoError(t, err)
	outcome := publishAll(t, run, cursor).Outcome.Tables[0]
	run.Discard(t.Context())
	require.EqualValues(t, 64, outcome.FragmentsRemoved, outcome.Detail)

	var bounds [][]int64
	for _, file := range v.files() {
		value := func(bounds map[int][]byte) int64 { return int64(binary.LittleEndian.Uint64(bounds[2])) }
		bounds = append(bounds, []int64{value(file.LowerBoundValues()), value(file.UpperBoundValues())})
	}
	slices.SortFunc(bounds, slices.Compare)
	require.Greater(t, len(bounds), 8)
	require.True(t, slices.IsSorted(slices.Concat(bounds...)), bounds)
	v.expectIDs()
	require.Zero(t, v.garbage())
	require.Equal(t, contract.TableUnchanged, v.optimize().Outcome)
}

func TestDeletesBeforeAndDuringASplitSortTakeTheirRows(t *testing.T) {
	t.Parallel()
	for _, columns := range []string{"user", "id", "site,user"} {
		const rows = 4000
		v, files := largeSort(t, columns, 8, rows)
		var gone []int64
		deleteSome := func() { gone = append(gone, v.deleteSome(files, rows)...) }
		deleteSome()
		v.deleteIDs(`[{"id":0},{"id":9000}]`)
		outcome := v.rewrite(contract.RewriteOptions{All: true}, deleteSome, func() { v.deleteIDs(`[{"id":7}]`) }, deleteSome)
		require.EqualValues(t, 8, outcome.FragmentsRemoved, outcome.Detail)
		v.expectIDs(append(gone, 0, 7, 9000)...)
	}
}

func TestASortWithTooManyRowsToPlaceIsSplit(t *testing.T) {
	if testing.Short() {
		t.Skip("takes minutes under the race detector")
	}
	const rows, budgetPerRow = 4000, 16
	frequent := func(r *rand.Rand) visit { return visit{site: fmt.Sprint(r.Int64()), user: max(r.Int64N(1e6), 450_000)} }
	for name, c := range map[string]struct {
		draw   func(*rand.Rand) visit
		placed int64
	}{"a frequent key": {frequent, 3 * rows}, "a half that barely fits": {evenVisit, 4*rows + 20}} {
		t.Run(name, func(t *testing.T) {
			testkit.SetBudget(t, c.placed*budgetPerRow)
			v := newVisits(t, c.draw, iceberg.Properties{"graphkeep.cluster-by": "user"})
			files := v.append(8, rows)
			v.set(table.WriteTargetFileSizeBytesKey, v.bytes()/12)
			var gone []int64
			v.expectOptimized(func() { gone = v.deleteSome(files, rows) })
			v.expectIDs(gone...)
		})
	}
}

func TestASplitSortWhoseRowsAreAllDeletedRemovesItsFilesOnce(t *testing.T) {
	t.Parallel()
	v := newVisits(t, func(r *rand.Rand) visit { return visit{site: "one", user: r.Int64()} }, nil)
	v.setOrder(ascending(2)...)
	v.append(8, 1000)
	v.set(table.WriteTargetFileSizeBytesKey, v.bytes()/80)
	keys := iceberg.NewSchema(0, visitSchema.Field(0))
	v.add(v.write(batchOf(t, keys, true, `[{"site":"one"}]`), entry{content: iceberg.EntryContentEqDeletes, keys: []int{1}}))
	require.EqualValues(t, 8, v.optimize().FragmentsRemoved)
	require.Empty(t, v.files())
}

func TestRowsWithOneKeyAreSplitToo(t *testing.T) {
	t.Parallel()
	v := newVisits(t, func(r *rand.Rand) visit { return visit{site: "one", user: r.Int64()} }, nil)
	v.append(8, 1000)
	require.Len(t, v.splitPlan(v.bytes()/80, 1).Tasks, 4)
	require.Len(t, v.splitPlan(v.bytes()/80, 1, 2).Tasks, 4)
}

func TestPartsThatDoNotAddUpAreRefused(t *testing.T) {
	t.Parallel()
	v, _ := largeSort(t, "user", 8, 1000)
	plan := v.splitPlan(v.bytes()/80, 2)
	rebase := func(parts ...int) error {
		staged := plan.Start()
		for _, part := range parts {
			done, err := compact.Execute(t.Context(), plan.Table, plan.Tasks[part], 0)
			require.NoError(t, err)
			staged.Add(done.Result)
		}
		_, err := compact.Rebase(t.Context(), plan.Table, tables.NewStage(), staged)
		return err
	}
	require.NoError(t, rebase(0, 1, 2, 3))
	for _, parts := range [][]int{{0}, {0, 1, 2}, {0, 1, 1, 3}, {0, 1, 2, 3, 3}} {
		require.ErrorContains(t, rebase(parts...), "do not hold each of its rows once", parts)
	}
}

func TestAPartOfAnotherOrderIsAConflict(t *testing.T) {
	t.Parallel()
	v := newVisits(t, evenVisit, nil)
	v.setOrder(ascending(2)...)
	v.append(8, 1000)
	plan := v.splitPlan(v.bytes() / 80)
	v.setOrder(ascending(1)...)
	_, err := compact.Execute(t.Context(), v.HeadTable(foreignKey).Table, plan.Tasks[0], 0)
	require.ErrorAs(t, err, new(tables.Conflict))
}

func TestASplitSortBesideWritersChangesNoValueOfARandomTable(t *testing.T) {
	t.Parallel()
	seeds := *foreignSeeds
	if testing.Short() {
		seeds = 4
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			c := writtenTable(t, 900+seed)
			// Under so small a target, every sort is split.
			options, all := contract.RewriteOptions{TargetFileBytes: new(uint64(8)), All: true}, leaves(c.fields)
			for _, leaf := range all[max(len(all)-seed%3, 0):] {
				name, _ := c.open().Schema().FindColumnName(leaf.ID)
				options.ClusterBy = append(options.ClusterBy, name)
			}
			outcome := c.rewrite(options, c.step, c.step, c.step)
			require.NotEqual(t, contract.TableFailed, outcome.Outcome, outcome.Detail)
			// iceberg-go cannot read all that the client writes, such as a file without its partition's column.
			require.NotEqual(t, contract.TableFailed, c.rewrite(contract.RewriteOptions{All: true}).Outcome)
			c.add()
			c.expectRows(c.rows())
		})
	}
}
