package catalog_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/reclaim"
)

// measure also reports processor time, which other work on the machine disturbs less.
func measure(b *testing.B, work func()) {
	used := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	b.ReportAllocs()
	before := used()
	for b.Loop() {
		work()
	}
	b.ReportMetric((used()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
}

// BenchmarkClientAppend includes the client's own writing. Give it a fixed count, such as -benchtime 10x,
// since each append lengthens the table's history.
func BenchmarkClientAppend(b *testing.B) {
	for _, files := range []int{2000, 200_000} {
		b.Run(fmt.Sprint(files, " files"), func(b *testing.B) {
			w := newWriter(b)
			w.Cache = cache.New(64 << 20) // holds the manifests of the small table only
			w.fill(files/2000, 2000)
			measure(b, func() { require.NoError(b, w.commit(w.appending(w.smallFile())...)) })
		})
	}
}

func (w *writer) cleanup(keep uint64) *reclaim.Cleanup {
	return &reclaim.Cleanup{
		Graph: w.Graph.Graph, Keep: &keep, Grace: time.Hour,
		Runs: func(context.Context) ([]reclaim.OpenRun, error) { return nil, nil },
	}
}

// BenchmarkCleanupOfHistory previews a cleanup of a table with a commit for each snapshot.
// Each list of the appends names every earlier manifest, and each of the overwrites names one.
func BenchmarkCleanupOfHistory(b *testing.B) {
	shapes := []struct {
		name string
		next func(*writer, iceberg.DataFile) []table.Update
	}{{"overwrites", (*writer).overwriting}, {"appends", (*writer).appending}}
	for _, shape := range shapes {
		for _, snapshots := range []int{100, 1000} {
			b.Run(fmt.Sprint(snapshots, " ", shape.name), func(b *testing.B) {
				w := newWriter(b)
				for range snapshots {
					w.pin(shape.next(w, w.smallFile()))
				}
				measure(b, func() {
					result, err := w.cleanup(10_000).Run(b.Context())
					require.NoError(b, err)
					require.Empty(b, result.Outcome.Tables)
				})
			})
		}
	}
}
