package system

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestHealthIsTheSameOnACatalogThroughAServerAndInTheMetrics(t *testing.T) {
	t.Parallel()
	l := newLake(t, "well", "small", "odd")
	l.addFile("well")
	l.set("small", iceberg.Properties{"history.expire.max-snapshot-age-ms": "1"})
	l.addFiles("small", 30)
	l.deleteRow("small")
	l.set("odd", iceberg.Properties{"graphkeep.min-input-files": "many"})
	sh := shell{t: t}.with(l.env("g")...)
	direct := runJSON[contract.GraphHealth](sh, "health", "--catalog", "g")
	odd, small, well := direct.Tables[0], direct.Tables[1], direct.Tables[2]
	require.Equal(t, contract.GradeBlocked, odd.Grade)
	require.Contains(t, odd.Reasons[0], "graphkeep.min-input-files must be")
	require.Equal(t, []string{"30 data files could be 1", "readers must apply 1 delete file"}, small.Reasons[:2])
	require.EqualValues(t, 100, well.Score)
	require.Contains(t, sh.run("health", "--catalog", "g", "--tables", "*.small"), "  $ "+small.Commands[0])

	r := newLakeRig(l, "")
	r.kill()
	r.serve("GRAPHKEEP_METRICS_ACTOR=stranger")
	require.Equal(t, direct.Tables, runJSON[contract.GraphHealth](sh.as("writer"), "health", "--target", r.API).Tables)
	require.EqualValues(t, small.Score, r.scrape("stranger")[fmt.Sprintf(`graphkeep_table_health_score{graph="g",table=%q}`, small.TypeKey)])

	// Each command does what it was given for.
	for _, command := range small.Commands {
		sh.run(append(strings.Fields(command)[1:], "--catalog", "g")...)
	}
	report, err := r.graph("writer").TableReport(t.Context(), small.TypeKey)
	require.NoError(t, err)
	require.EqualValues(t, 100, report.Health.Score, report.Health.Reasons)
	require.Empty(t, report.Actions)
	require.Equal(t, "history.expire.max-snapshot-age-ms", report.Settings[0].Name)

	l.intercept(forbid)
	require.NotEqual(t, http.StatusOK, r.send("writer", http.MethodGet, "/graphs/g/health", "").status)
	r.until("the last survey came with a warning", func() bool {
		last, err := r.graph("writer").Health(t.Context(), contract.HealthQuery{MaxAgeSeconds: 1})
		require.NoError(t, err)
		return last.Warning != "" && len(last.Tables) == 3
	})
}

// BenchmarkOverview times the requests of the dashboard's first page, on a graph in which every tenth table has
// two files, and the others one.
// It then counts the manifests that three passes of the autopilot read.
func BenchmarkOverview(b *testing.B) {
	for _, tables := range []int{100, 10_000} {
		var schema, rows, more strings.Builder
		for n := range tables {
			fmt.Fprintf(&schema, "\n  T%d: {index: false}", n)
			fmt.Fprintf(&rows, `{"type":"T%d","id":"a","data":{}}`+"\n", n)
			if n%10 == 0 {
				fmt.Fprintf(&more, `{"type":"T%d","id":"b","data":{}}`+"\n", n)
			}
		}
		root := b.TempDir()
		r := &rig{t: b, root: root, data: testkit.NewGraphIn(b, root, "nodes:"+schema.String()), faults: newFaults(b)}
		r.data.Load(0, rows.String())
		r.data.Load(0, more.String())
		r.served = serveRoot(b, root, nil)
		r.switchOn("operator", "--every", "1h")
		overview := func(b *testing.B) {
			for _, path := range []string{"health?limit=25&max_age_seconds=5", "autopilot?max_age_seconds=5", "savings"} {
				require.Equal(b, http.StatusOK, r.send("operator", http.MethodGet, "/graphs/g/"+path, "").status)
			}
		}
		overview(b)
		b.Run(fmt.Sprint("tables=", tables), func(b *testing.B) {
			for b.Loop() {
				overview(b)
			}
		})

		r.kill()
		r.serve()
		r.switchOn("operator")
		r.awaitPasses(0)
		var reads atomic.Int64
		r.faults.intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
			if strings.HasSuffix(call.Key, ".avro") {
				reads.Add(1)
			}
			return do()
		})
		require.EqualValues(b, tables-tables/10, r.awaitPasses(2).IdleTables)
		require.Zero(b, reads.Load())
		r.kill()
	}
}
