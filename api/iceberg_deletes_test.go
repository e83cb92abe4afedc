package api_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

func deleteByPosition(t *testing.T, from *table.Table, ids ...int64) *table.Table {
	transaction := from.NewTransaction()
	require.NoError(t, transaction.Delete(t.Context(), iceberg.IsIn(iceberg.Reference("id"), ids...), nil))
	return committed(t, transaction)
}

func deleteByEquality(t *testing.T, from *table.Table, ids ...int64) *table.Table {
	transaction := from.NewTransaction()
	keys := func(yield func(arrow.RecordBatch, error) bool) { yield(events(t, ids...), nil) }
	require.NoError(t, transaction.CommitEqualityDeletes(t.Context(), []int{1}, keys, nil))
	return committed(t, transaction)
}

func TestIcebergGosDeletesSurviveOptimizeAndCleanup(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	byKind := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "kind", Transform: iceberg.IdentityTransform{}})
	events := l.create("events", icebergcatalog.WithPartitionSpec(&byKind),
		icebergcatalog.WithProperties(iceberg.Properties{table.WriteDeleteModeKey: table.WriteModeMergeOnRead}))
	var ids []int64
	for batch := range int64(40) {
		switch batch {
		case 10:
			events = deleteByEquality(t, deleteByPosition(t, events, 0, 5, 6), 7, 8, 100)
		case 20:
			l.update("events", fmt.Sprintf(`{"action":"set-snapshot-ref","ref-name":"audit","type":"tag","snapshot-id":%d}`, events.CurrentSnapshot().SnapshotID)).requireOK(t)
			events = deleteByEquality(t, l.load("events"), 9, 70)
		case 30:
			evolution := events.NewTransaction()
			require.NoError(t, evolution.UpdateSchema(true, false).AddColumn([]string{"note"}, iceberg.PrimitiveTypes.String, "", false, nil).Commit())
			require.NoError(t, evolution.UpdateSpec(true).AddField("id", iceberg.TruncateTransform{Width: 140}, "span").Commit())
			events = committed(t, evolution)
		}
		added := []int64{4 * batch, 4*batch + 1, 4*batch + 2, 4*batch + 3}
		events, ids = committed(t, appending(t, events, added...)), append(ids, added...)
	}
	// Row 100 came after its equality delete, and row 7 comes back after its own.
	events = deleteByPosition(t, fill(t, events, 7), 150)
	without := func(ids []int64, gone ...int64) []string {
		return eventRows(slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return slices.Contains(gone, id) })...)
	}
	requireValues := func(events *table.Table) {
		columns := table.WithSelectedFields("id", "kind")
		require.Equal(t, without(ids, 0, 5, 6, 8, 9, 70, 150), rowsOf(t, events, columns))
		require.Equal(t, without(ids[:80], 0, 5, 6, 7, 8), rowsOf(t, events, columns, table.WithSnapshotID(events.SnapshotByName("audit").SnapshotID)))
	}
	requireValues(events)

	l.optimize("db:events", contract.TableOptimized)
	l.cleanUp()
	events = l.load("events")
	requireValues(events)
	require.Len(t, events.Metadata().Snapshots(), 2, "the head and the tag")
	tasks, err := events.Scan().PlanFiles(t.Context())
	require.NoError(t, err)
	require.Len(t, tasks, 2+4, "two partitions of the first spec, and four of the second")
	for _, task := range tasks {
		require.Empty(t, slices.Concat(task.DeleteFiles, task.EqualityDeleteFiles))
	}
}
