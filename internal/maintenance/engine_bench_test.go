package maintenance_test

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

const eventTable = "node:Event"

// eventID scatters ids, so that no fragment's bounds rule it out.
func eventID(row int) string { return fmt.Sprintf("e%08x", uint32(row)*2654435761) }

// eventGraph makes a table of equal fragments in one commit.
func eventGraph(t testing.TB, indexed bool, fragments, rowsEach int) *testkit.Graph {
	g := testkit.NewGraph(t, fmt.Sprintf("nodes:\n  Event: {index: %t, properties: {kind: string, score: long}}", indexed))
	random := rand.New(rand.NewPCG(1, 2))
	g.AddFragments(eventTable, fragments, func(fragment int, rows *array.RecordBuilder) {
		for row := range rowsEach {
			rows.Field(0).(*array.StringBuilder).Append(eventID(fragment*rowsEach + row))
			rows.Field(1).(*array.StringBuilder).Append([]string{"view", "click", "order"}[random.IntN(3)])
			rows.Field(2).(*array.Int64Builder).Append(random.Int64N(1 << 20))
		}
	})
	return g.Reopen()
}

// during calls tick, with a pause between calls, until work returns.
func during(pause time.Duration, tick, work func()) {
	done := make(chan struct{})
	var ticking sync.WaitGroup
	defer ticking.Wait()
	defer close(done)
	ticking.Go(func() {
		for {
			tick()
			select {
			case <-done:
				return
			case <-time.After(pause):
			}
		}
	})
	work()
}

func BenchmarkGateHoldBesideAWriter(b *testing.B) {
	var held, elapsed time.Duration
	for b.Loop() {
		b.StopTimer()
		g := eventGraph(b, true, 200, 10_000)
		writer, deleted := g.Reopen(), uint64(0)
		remove := func() {
			result, err := dataset.Delete(b.Context(), writer.Graph, "test", contract.DeleteRequest{Table: eventTable, IDs: []string{eventID(int(deleted) * 997)}})
			if deleted += result.Deleted; err != nil {
				b.Error(err)
			}
		}
		remove()
		b.StartTimer()
		during(100*time.Millisecond, remove, func() {
			started := time.Now()
			result := g.Optimize()
			held, elapsed = held+time.Duration(*result.Timings.GateHoldMS)*time.Millisecond, elapsed+time.Since(started)
			require.Equal(b, contract.TableOptimized, result.Outcome.Tables[0].Outcome)
		})
		require.Equal(b, 2_000_000-deleted, g.Status()[eventTable].Rows)
	}
	b.ReportMetric(float64(held.Milliseconds())/float64(b.N), "held-ms")
	b.ReportMetric(100*held.Seconds()/elapsed.Seconds(), "held-%")
}

func BenchmarkLookup(b *testing.B) {
	for _, indexed := range []bool{true, false} {
		g := eventGraph(b, indexed, 20, 100_000)
		g.Optimize()
		b.Run(fmt.Sprintf("get/index=%t", indexed), func(b *testing.B) {
			random := rand.New(rand.NewPCG(3, 4))
			for b.Loop() {
				_, err := dataset.Get(b.Context(), g.Graph, contract.GetRequest{Table: eventTable, ID: eventID(random.IntN(2_000_000))})
				require.NoError(b, err)
			}
		})
		if !indexed {
			b.Run("scan", func(b *testing.B) {
				for b.Loop() {
					require.NoError(b, g.HeadTable(eventTable).Scan(b.Context(), func(arrow.RecordBatch) error { return nil }))
				}
			})
		}
	}
}

func BenchmarkRewriteMemory(b *testing.B) {
	for _, indexed := range []bool{false, true} {
		for _, millions := range []int{2, 20} {
			b.Run(fmt.Sprintf("index=%t/rows=%dM", indexed, millions), func(b *testing.B) {
				var peak uint64
				for b.Loop() {
					b.StopTimer()
					g := eventGraph(b, indexed, millions*100, 10_000)
					debug.FreeOSMemory()
					b.StartTimer()
					samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
					during(2*time.Millisecond, func() {
						metrics.Read(samples)
						peak = max(peak, samples[0].Value.Uint64()-samples[1].Value.Uint64())
					}, func() { require.EqualValues(b, millions*100, g.Optimize().Outcome.Tables[0].FragmentsRemoved) })
				}
				b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
			})
		}
	}
}
