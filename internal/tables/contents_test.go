package tables_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// This test weighs the heap, so it does not run beside others.
func TestTheManifestsOfWideTablesKeepWithinTheCachesBudget(t *testing.T) {
	const budget, tables, columns = 4 << 20, 12, 200
	properties := make([]string, columns)
	for i := range properties {
		properties[i] = fmt.Sprintf("p%d: long", i)
	}
	schema := "nodes:\n"
	for table := range tables {
		schema += fmt.Sprintf("  Doc%d: {properties: {%s}}\n", table, strings.Join(properties, ", "))
	}
	g := testkit.NewGraph(t, schema)
	reader := g.Reopen()
	reader.Cache = cache.New(budget)
	for table := range tables {
		key := fmt.Sprint("node:Doc", table)
		g.AddFragments(key, 8, func(fragment int, rows *array.RecordBuilder) {
			rows.Field(0).(*array.StringBuilder).Append(fmt.Sprint(fragment))
			for _, column := range rows.Fields()[1:] {
				column.(*array.Int64Builder).Append(1)
			}
		})
		_, err := reader.HeadTable(key).Contents(t.Context())
		require.NoError(t, err)
	}

	full := liveBytes()
	reader.Cache = nil
	held := full - liveBytes()
	runtime.KeepAlive(reader)
	require.Less(t, held, int64(budget))
	require.Greater(t, held, int64(budget/2), "the cache is not full")
}

func liveBytes() int64 {
	var stats runtime.MemStats
	// Pools let go of their contents on the second collection.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
