package system

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// BenchmarkDistantS3 times served runs, from submission to lookup, with 30 ms added to each
// request. The front end and the worker are new, so nothing is cached. Use -benchtime 1x.
func BenchmarkDistantS3(b *testing.B) {
	on := services{testkit.StartS3(b), testkit.StartTemporal(b)}
	prepare := func(b *testing.B, tables int) *fleet {
		schema := "nodes:\n"
		for i := range tables {
			schema += fmt.Sprintf("  T%d: {properties: {n: long}}\n", i)
		}
		return emptyFleet(b, on, schema)
	}
	lines := func(count int, table func(int) int) (lines []string) {
		for i := range count {
			lines = append(lines, fmt.Sprintf(`{"type":"T%d","id":"%d","data":{"n":%[2]d}}`, table(i), i))
		}
		return lines
	}

	b.Run("657 clean tables", func(b *testing.B) {
		f := prepare(b, 657)
		f.data.Load(0, lines(657, func(i int) int { return i })...)
		f.data.Optimize()
		operation, took := f.timeDistantRun(b)
		require.Len(b, operation.Outcome.Tables, 657)
		require.Empty(b, operation.PublishedCommit)
		require.Less(b, int(f.proxy.Requests.Load()), 50)
		b.ReportMetric(float64(took), "ns/op")
	})
	b.Run("1000 fragments", func(b *testing.B) {
		f := prepare(b, 1)
		f.data.Load(10, lines(10_000, func(int) int { return 0 })...)
		var fragments []string
		for object, err := range f.data.Cluster.Store.List(b.Context(), "") {
			if require.NoError(b, err); strings.HasSuffix(object.Key, ".parquet") {
				fragments = append(fragments, object.Key)
			}
		}
		require.Len(b, fragments, 1000)
		operation, took := f.timeDistantRun(b)
		require.EqualValues(b, 1000, operation.Outcome.Tables[0].FragmentsRemoved)

		distant, started := f.proxy.Connect(b, f.root), time.Now()
		for _, key := range fragments {
			_, err := distant.Read(b.Context(), key)
			require.NoError(b, err)
		}
		b.ReportMetric(float64(took), "ns/op")
		b.ReportMetric(time.Since(started).Seconds(), "s-one-by-one")
	})
}

func (f *fleet) timeDistantRun(b *testing.B) (*contract.Operation, time.Duration) {
	f.front()
	f.worker()
	f.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		time.Sleep(30 * time.Millisecond)
		server.ServeHTTP(w, r)
	})
	f.proxy.Requests.Store(0)
	started := time.Now()
	id := f.submit()
	require.NoError(b, f.awaitWorkflow(id))
	operation := f.lookup(id)
	took := time.Since(started)
	require.Equal(b, contract.StateSucceeded, operation.State)
	b.ReportMetric(float64(f.proxy.Requests.Load()), "requests")
	return operation, took
}
