package tables_test

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestASnapshotsSummaryCountsItsChangeAndItsTotals(t *testing.T) {
	t.Parallel()
	g := testkit.NewGraph(t, "nodes: {Doc: {properties: {}}}")
	g.Load(2, `{"type":"Doc","id":"a"}`, `{"type":"Doc","id":"b"}`, `{"type":"Doc","id":"c"}`)
	g.Delete("node:Doc", "a")
	before := g.Status()["node:Doc"].Bytes
	g.Optimize()
	after := fmt.Sprint(g.Status()["node:Doc"].Bytes)
	require.Equal(t, iceberg.Properties{
		"engine-name":      "graphkeep",
		"added-data-files": "1", "added-records": "2", "added-files-size": after,
		"deleted-data-files": "2", "deleted-records": "3", "removed-files-size": fmt.Sprint(before),
		"removed-delete-files": "1", "removed-position-deletes": "1",
		"total-data-files": "1", "total-records": "2", "total-files-size": after,
		"total-delete-files": "0", "total-position-deletes": "0", "total-equality-deletes": "0",
	}, g.HeadTable("node:Doc").Metadata.CurrentSnapshot().Summary.Properties)
}
