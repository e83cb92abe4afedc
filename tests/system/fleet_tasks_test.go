package system

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// smallTarget makes a task of every few files that addCities writes.
const smallTarget = "GRAPHKEEP_OPTIMIZE_TARGET_FILE_BYTES=8192"

// addCities adds one-row files.
func addCities(g *testkit.Graph, files int) {
	g.AddFragments("node:City", files, func(file int, rows *array.RecordBuilder) {
		rows.Field(0).(*array.StringBuilder).Append(fmt.Sprint("extra", file))
		rows.Field(1).(*array.StringBuilder).Append("a city")
	})
}

// requireOptimized waits for a run, and returns the outcome of the table of cities.
func (f *fleet) requireOptimized(id string, rows []string) contract.TableOutcome {
	f.t.Helper()
	operation := f.await(id)
	require.Equal(f.t, contract.StateSucceeded, operation.State, operation.Reason)
	require.Equal(f.t, []string{operation.PublishedCommit}, f.commitsOf(id))
	require.Equal(f.t, rows, f.data.Reopen().Export(""))
	cities := outcomesByKey(operation.Outcome.Tables)["node:City"]
	require.Equal(f.t, contract.TableOptimized, cities.Outcome, cities.Detail)
	return cities
}

// stallInTask holds a worker at its third data file, and so with two tasks finished.
func (f *fleet) stallInTask() (*stall, *served) {
	faults := newFaults(f.t)
	var files atomic.Int64
	city := native.Directory(f.data.HeadTable("node:City").UUID())
	held := faults.stallBefore(func(call storagetest.Call) bool {
		return writesFragment(call) && strings.Contains(call.Key, city) && files.Add(1) == 3
	})
	return held, f.worker(append(faults.env, "GRAPHKEEP_WORKER_TASKS=1")...)
}

func sharedTable(t *testing.T, f *fleet) {
	addCities(f.data, 260)
	rows := f.data.Export("")
	var mu sync.Mutex
	results := map[string]int{}
	f.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".done.json") {
			mu.Lock()
			results[r.URL.Path[:strings.LastIndexByte(r.URL.Path, '-')]]++
			mu.Unlock()
		}
		server.ServeHTTP(w, r)
	})
	f.front(smallTarget)
	first, killed := f.stallInTask()
	second, stopped := f.stallInTask()
	id := f.submit()
	first.await()
	second.await()
	progress := f.lookup(id).Progress
	require.Equal(t, "node:City", progress.Table)
	require.Less(t, progress.TasksDone, progress.TasksTotal)
	require.NotZero(t, progress.BytesTotal)

	killed.signal(syscall.SIGKILL)
	require.Zero(t, stopped.signal(syscall.SIGTERM))
	f.worker()
	require.Greater(t, f.requireOptimized(id, rows).FragmentsAdded, uint64(10))
	mu.Lock()
	defer mu.Unlock()
	require.Len(t, results, int(progress.TasksTotal))
	for task, times := range results {
		require.Equal(t, 1, times, task)
	}
	for key := range f.objects() {
		require.NotContains(t, key, "/runs/")
	}
}

func abandonedTasks(t *testing.T, f *fleet) {
	addCities(f.data, 140)
	f.front(smallTarget, "GRAPHKEEP_OPERATION_WORKER_ABSENCE_SECONDS=300")
	held, worker := f.stallInTask()
	id := f.submitUntil(held)
	// The other batches wait in the queue for a worker that is busy, and not absent.
	f.front("GRAPHKEEP_OPERATION_WORKER_ABSENCE_SECONDS=1")
	for waiting := time.Now(); time.Since(waiting) < 2*time.Second; time.Sleep(100 * time.Millisecond) {
		require.Equal(t, contract.StateRunning, f.lookup(id).State)
	}
	worker.signal(syscall.SIGKILL)
	require.Equal(t, contract.StateInterrupted, f.await(id).State)
	require.Empty(t, f.commitsOf(id))
}

func cancelledTasks(t *testing.T, f *fleet) {
	addCities(f.data, 140)
	before := f.objects()
	f.front(smallTarget)
	held, _ := f.stallInTask()
	id := f.submitUntil(held)
	f.cancel(id)
	require.Equal(t, contract.StateCancelled, f.await(id).State)
	require.True(t, temporal.IsCanceledError(f.awaitWorkflow(id)))
	after := f.objects()
	maps.DeleteFunc(after, func(key, _ string) bool { return strings.HasPrefix(key, "history/") })
	require.ElementsMatch(t, slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
}

// outage answers every request with 503 for 30 seconds, from the first that matches.
func outage(begins func(*http.Request) bool) func(*testing.T, *fleet) {
	return func(t *testing.T, f *fleet) {
		f.front()
		f.worker()
		var began atomic.Pointer[time.Time]
		f.proxy.Intercept(testkit.S3Error(503, "SlowDown").When(func(r *http.Request) bool {
			if begins(r) {
				began.CompareAndSwap(nil, new(time.Now()))
			}
			since := began.Load()
			return since != nil && time.Since(*since) < 30*time.Second
		}))
		f.requirePublished(f.submit())
		require.NotNil(t, began.Load())
	}
}

// firstRelease is the variable that makes a process the first release's program, which .ci/engines builds.
func firstRelease(t *testing.T) string {
	binary := os.Getenv("GRAPHKEEP_TEST_FIRST_RELEASE")
	if binary == "" {
		t.Skip("this test needs the first release's binary in GRAPHKEEP_TEST_FIRST_RELEASE")
	}
	return otherProgram + "=" + binary
}

func firstReleaseFront(t *testing.T, f *fleet) {
	f.front(firstRelease(t), smallTarget)
	addCities(f.data, 140)
	rows := f.data.Export("")
	f.worker()
	f.requireOptimized(f.submit(), rows)
}

func firstReleaseWorker(t *testing.T, f *fleet) {
	f.worker(firstRelease(t))
	addCities(f.data, 140)
	rows := f.data.Export("")
	f.front(smallTarget)
	f.requireOptimized(f.submit(), rows)
}

// BenchmarkFanOut times one table's run on workers that each take one task at a time, with 30 ms
// added to each request. Use -benchtime 1x.
func BenchmarkFanOut(b *testing.B) {
	on := services{testkit.StartS3(b), testkit.StartTemporal(b)}
	for _, workers := range []int{1, 4} {
		b.Run(fmt.Sprint(workers, " workers"), func(b *testing.B) {
			f := emptyFleet(b, on, testSchema)
			addCities(f.data, 1600)
			f.env = append(f.env, smallTarget, "GRAPHKEEP_WORKER_TASKS=1")
			for range workers - 1 {
				f.worker()
			}
			operation, took := f.timeDistantRun(b)
			require.Greater(b, outcomesByKey(operation.Outcome.Tables)["node:City"].FragmentsAdded, uint64(50))
			b.ReportMetric(float64(took), "ns/op")
		})
	}
}
