package maintenance_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

const eventTable = "node:Event"

// eventID scatters ids, so that no fragment's bounds rule it out.
func eventID(row int) string { return fmt.Sprintf("e%08x", uint32(row)*2654435761) }

// eventGraph makes a table of equal fragments in one commit.
func eventGraph(t testing.TB, indexed bool, fragments, rowsEach int) *testkit.Graph {
	g := testkit.NewGraph(t, fmt.Sprintf("nodes:\n  Event: {index: %t, properties: {kind: string, score: long}}", indexed))
	_, err := g.Adopt().Commit(t.Context(), graph.About{Actor: "test"}, func(ctx context.Context, _ *graph.Commit) ([]graph.Update, error) {
		events, stage := headTable(t, g, eventTable), tables.NewStage(g.Graph)
		form, err := events.ArrowSchema()
		require.NoError(t, err)
		change, random := tables.Change{Operation: table.OpAppend}, rand.New(rand.NewPCG(1, 2))
		for fragment := range fragments {
			batch := array.NewRecordBuilder(memory.DefaultAllocator, form)
			for row := range rowsEach {
				batch.Field(0).(*array.StringBuilder).Append(eventID(fragment*rowsEach + row))
				batch.Field(1).(*array.StringBuilder).Append([]string{"view", "click", "order"}[random.IntN(3)])
				batch.Field(2).(*array.Int64Builder).Append(random.Int64N(1 << 20))
			}
			w, err := events.NewWriter(ctx, stage, nil)
			require.NoError(t, err)
			require.NoError(t, w.WriteGroup(batch.NewRecordBatch()))
			file, err := w.Close()
			require.NoError(t, err)
			change.Add = append(change.Add, tables.Additions(file)...)
		}
		events, err = events.Apply(ctx, stage, change)
		require.NoError(t, err)
		update, err := events.Update(ctx, stage.Keys())
		return []graph.Update{update}, err
	})
	require.NoError(t, err)
	return g.Reopen()
}

func headTable(t require.TestingT, g *testkit.Graph, key string) *tables.Table {
	_, head, err := g.Head(context.Background())
	require.NoError(t, err)
	entry, _, err := g.Lookup(context.Background(), head, key)
	require.NoError(t, err)
	opened, err := tables.Open(context.Background(), g.Graph, entry)
	require.NoError(t, err)
	return opened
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
					require.NoError(b, headTable(b, g, eventTable).Scan(b.Context(), func(arrow.RecordBatch) error { return nil }))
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
