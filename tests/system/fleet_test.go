package system

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// The shared Temporal's further namespaces.
const otherNamespace, plainNamespace, doomedNamespace = "other", "plain", "doomed"

func TestFleet(t *testing.T) {
	shared := services{testkit.StartS3(t), testkit.StartTemporal(t, otherNamespace, plainNamespace, doomedNamespace)}
	// The cases mostly wait for time-outs, but too many at once starve the servers of a small machine.
	running := make(chan struct{}, 7)
	cases := map[string]func(*testing.T){}
	for name, test := range map[string]func(*testing.T, *fleet){
		"two front ends and two workers":          wholeFleet,
		"a worker is killed in a rewrite":         killedWorker(inRewrite),
		"a worker is killed after its swap":       killedWorker(afterSwap),
		"a worker is frozen in a rewrite":         frozenWorker(writesFragment, false),
		"a worker is frozen before its swap":      frozenWorker(advancesMain, true),
		"workers are restarted one after another": rollingRestart,
		"Temporal is restarted":                   restartedTemporal,
		"Temporal is slow to answer":              slowTemporal,
		"a front end is lost":                     lostFrontEnd,
		"S3 answers 500":                          unreliableS3(testkit.S3Error(500, "InternalError")),
		"S3 answers 503":                          unreliableS3(testkit.S3Error(503, "SlowDown")),
		"S3 is away for 30 s in a rewrite":        outage(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, ".parquet") }),
		"S3 is away for 30 s at the swap": outage(func(r *http.Request) bool {
			return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, graph.RefKey)
		}),
		"three workers share a table, and two go":  sharedTable,
		"no worker takes a table's tasks":          abandonedTasks,
		"a table's tasks are cancelled":            cancelledTasks,
		"the first release is the front end":       firstReleaseFront,
		"the first release is the worker":          firstReleaseWorker,
		"S3 loses answers":                         unreliableS3(testkit.DropAnswer),
		"S3 falls silent after the swap":           silentS3,
		"credentials expire":                       expiredCredentials,
		"a worker comes late, and then none comes": absentWorkers,
		"Temporal asks for mTLS and an API key":    securedTemporal,
		"Temporal refuses search attributes":       refusedAttributes,
		"the namespace is deleted":                 deletedNamespace,
		"the root is rebound":                      reboundRoot,
		"one process serves an S3 root":            embeddedOnS3,
	} {
		cases[name] = func(t *testing.T) {
			running <- struct{}{}
			t.Cleanup(func() { <-running })
			test(t, newFleet(t, shared))
		}
	}
	together(t, cases)
}

// requirePublished holds the record against main, for a run that must have compacted every table.
func (f *fleet) requirePublished(id string) *contract.Operation {
	f.t.Helper()
	operation := f.requireEnd(id, contract.StateSucceeded, "")
	require.NotEmpty(f.t, operation.PublishedCommit)
	for key, table := range f.data.Status() {
		require.EqualValues(f.t, 1, table.Fragments, key)
	}
	return operation
}

func wholeFleet(t *testing.T, f *fleet) {
	f.env = append(f.env, "GRAPHKEEP_COORDINATION_DATABASE_URL="+testkit.StartPostgres(t).NewDatabase(t), "GRAPHKEEP_COORDINATION_KEY="+strings.Repeat("5a", 32))
	one, other, workers := f.front(), f.front(), []*served{f.worker(), f.worker()}
	for _, worker := range workers {
		require.Equal(t, http.StatusOK, worker.send("", http.MethodGet, "/readyz", "").status)
		require.Equal(t, http.StatusNotFound, worker.send("operator", http.MethodGet, "/graphs", "").status)
	}
	sh := f.shell().as("operator")
	for _, target := range []string{one.API, other.API, f.root} {
		sh.feed(testRows(f.rows, 20)).run("load", "--target", target, "--batch-rows", "30", "-")
		f.rows += 20
	}
	// The upsert leaves delete files for the run to fold.
	sh.feed(testRows(5, 10)).run("load", "--target", other.API, "-")
	id := runJSON[contract.OperationEnvelope](sh, "optimize", "--target", one.API).Operation.OperationID
	f.requirePublished(id)

	before := len(f.objects())
	sh.run("cleanup", "--target", other.API, "--keep", "1", "--confirm")
	require.Less(t, len(f.objects()), before)
	status := runJSON[contract.Status](sh, "status", "--target", f.root)
	require.Equal(t, testkit.ByValue(t, testkit.SortedLines(testRows(0, f.rows))), f.s3.IcebergRows(t, status.Tables...))

	stray := f.shell().with("GRAPHKEEP_COORDINATION_DATABASE_URL=").
		try("serve", "--root", f.root, "--temporal", one.Temporal, "--bind", "127.0.0.1:0", "--state-dir", t.TempDir())
	require.Contains(t, stray.stderr, "graphkeep cluster rebind", "a front end must not keep work items of its own")
	for _, process := range append(workers, one, other) {
		require.Zero(t, process.signal(syscall.SIGTERM))
	}
}

func killedWorker(at func(*faults) *stall) func(*testing.T, *fleet) {
	return func(t *testing.T, f *fleet) {
		f.front()
		held := f.hold(at)
		f.worker()
		held.worker.signal(syscall.SIGKILL)
		killed := time.Now()
		f.await(held.id)
		t.Logf("another worker finished %.1f s after the kill", time.Since(killed).Seconds())
		f.requirePublished(held.id)
	}
}

func frozenWorker(call callFilter, mustFail bool) func(*testing.T, *fleet) {
	return func(t *testing.T, f *fleet) {
		f.front()
		faults, woken := newFaults(t), make(chan error, 1)
		reached, release := &stall{t: t, reached: make(chan struct{})}, make(chan struct{})
		var taken atomic.Bool
		faults.intercept(func(ctx context.Context, made storagetest.Call, do func() error) error {
			if !call(made) || taken.Swap(true) {
				return do()
			}
			close(reached.reached)
			select {
			case <-release:
			case <-ctx.Done():
			}
			err := do()
			woken <- err
			return err
		})
		frozen := f.worker(faults.env...)
		id := f.submitUntil(reached)
		require.NoError(t, frozen.command.Process.Signal(syscall.SIGSTOP))
		stopped := time.Now()
		f.worker()
		f.await(id)
		t.Logf("another worker finished %.1f s after the stop", time.Since(stopped).Seconds())
		finished, before := f.requirePublished(id), f.objects()

		close(release)
		require.NoError(t, frozen.command.Process.Signal(syscall.SIGCONT))
		if err := <-woken; mustFail {
			require.Error(t, err, "the stale swap")
		}
		require.Zero(t, frozen.signal(syscall.SIGTERM))
		require.Equal(t, finished, f.requirePublished(id))
		after := f.objects()
		for key, content := range before {
			require.True(t, after[key] == content, "%s was overwritten or deleted", key)
		}
	}
}

func rollingRestart(t *testing.T, f *fleet) {
	f.front()
	held := f.hold(inRewrite)
	// One more than the attempts that a step has.
	for range 6 {
		faults := newFaults(t)
		next := heldRun{inRewrite(faults), held.id, f.worker(faults.env...)}
		require.Zero(t, held.worker.signal(syscall.SIGTERM))
		require.Contains(t, held.worker.output(), "handing the operation over")
		next.await()
		held = next
	}
	held.release()
	require.Nil(t, f.requirePublished(held.id).CancellationRequest)
}

func restartedTemporal(t *testing.T, f *fleet) {
	own := testkit.StartTemporal(t)
	f.services.temporal = own
	f.front()
	held := f.hold(beforeSwap)
	own.Kill()
	require.Equal(t, contract.StatePublishing, f.lookup(held.id).State, "a Temporal that does not answer proves nothing")
	require.Equal(t, http.StatusServiceUnavailable, held.worker.send("", http.MethodGet, "/readyz", "").status)
	require.Equal(t, http.StatusOK, held.worker.send("", http.MethodGet, "/healthz", "").status)
	own.Start()
	held.release()
	f.requirePublished(held.id)
	require.NoError(t, f.awaitWorkflow(held.id))

	f.fragment()
	held.worker.signal(syscall.SIGTERM)
	held = f.hold(inRewrite)
	own.Kill()
	held.release()
	own.Start()
	f.requirePublished(held.id)
}

func slowTemporal(t *testing.T, f *fleet) {
	var slow atomic.Bool
	delayed := &stall{t: t, reached: make(chan struct{})}
	address, env := secure(t, f.services.temporal.Address, func(r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/RecordActivityTaskHeartbeat") && slow.Swap(false) {
			<-r.Context().Done()
			close(delayed.reached)
		}
	})
	f.front()
	f.services.temporal, f.env = &testkit.Temporal{Address: address}, append(f.env, env...)
	held := f.hold(inRewrite)
	slow.Store(true)
	delayed.await()
	held.release()
	f.requirePublished(held.id)
	require.NotContains(t, held.worker.output(), `"ActivityType":"RewriteTables"`, "one lost heartbeat must not cost the rewrite")
}

func lostFrontEnd(t *testing.T, f *fleet) {
	survivor, lost := f.front(), f.front()
	faults := newFaults(t)
	f.worker(faults.env...)
	stalled := inRewrite(faults)
	id := f.submitUntil(stalled)
	answer, err := survivor.graph("scheduler").Cancel(t.Context(), id)
	require.NoError(t, err)
	require.True(t, answer.InProgress)
	require.Equal(t, "scheduler", f.lookup(id).CancellationRequest.By)
	require.Empty(t, f.requireEnd(id, contract.StateCancelled, "cancelled by scheduler").PublishedCommit)

	// Neither a front end's death nor its orderly stop touches the run.
	stalled = inRewrite(faults)
	id = f.submitUntil(stalled)
	lost.signal(syscall.SIGKILL)
	require.Zero(t, f.front().signal(syscall.SIGTERM))
	f.served = survivor
	require.Equal(t, contract.StateRunning, f.lookup(id).State)
	require.Equal(t, http.StatusAccepted, f.post(id).status)
	require.Equal(t, http.StatusTooManyRequests, f.post(client.NewOperationID()).status)
	stalled.release()
	f.requirePublished(id)
}

// peek returns a request's body, and leaves it to be read again.
func peek(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body) // the server refuses a cut one
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

// unreliableS3 lets each distinct request meet a fault once: every write of the run, and a read of every file.
func unreliableS3(hook testkit.S3Hook) func(*testing.T, *fleet) {
	return func(t *testing.T, f *fleet) {
		f.front()
		f.worker()
		var seen sync.Map
		var swaps atomic.Int64
		f.proxy.Intercept(hook.When(func(r *http.Request) bool {
			_, repeated := seen.LoadOrStore(r.Method+r.URL.String()+string(peek(r)), true)
			if !repeated && r.Header.Get("If-Match") != "" {
				swaps.Add(1)
			}
			return !repeated
		}))
		f.requirePublished(f.submit())
		require.GreaterOrEqual(t, swaps.Load(), int64(6), "four of the record and two of the ref")
	}
}

// silentS3 lets the swap land, and then says nothing about the graph until the run has given up.
func silentS3(t *testing.T, f *fleet) {
	f.env = append(f.env, "AWS_MAX_ATTEMPTS=1")
	f.front()
	f.worker()
	var landed atomic.Bool
	f.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case landed.Load() && !strings.HasSuffix(r.URL.Path, record.Key) && !strings.HasSuffix(r.URL.Path, "cluster.json"):
			testkit.S3Error(503, "SlowDown")(w, r, server)
		case r.Method == http.MethodPut && advancesMain(storagetest.Call{Verb: storagetest.Put, Key: r.URL.Path, Data: peek(r)}):
			landed.Store(true)
			testkit.DropAnswer(w, r, server)
		default:
			server.ServeHTTP(w, r)
		}
	})
	id := f.submit()
	f.until("the publication was in doubt", func() bool { return f.record().InDoubt(id) })
	require.Equal(t, contract.StatePublishing, f.lookup(id).State)
	f.proxy.Intercept(nil)
	f.requirePublished(id)
}

func expiredCredentials(t *testing.T, f *fleet) {
	f.front()
	own, faults := f.s3.Proxy(t), newFaults(t)
	worker := f.worker(append(own.Env(), faults.env...)...)
	stalled := inRewrite(faults)
	id := f.submitUntil(stalled)
	own.Intercept(testkit.S3Error(400, "ExpiredToken"))
	stalled.release()
	worker.awaitLine(`"ActivityType":"RecordFailure"`)
	require.False(t, f.lookup(id).State.Terminal())
	own.Intercept(nil)
	failed := f.requireEnd(id, contract.StateFailed, "[a-z ]+: the credentials for the object store have expired")
	worker.awaitLine(failed.CorrelationID)
	f.requireRecovered()
}

func absentWorkers(t *testing.T, f *fleet) {
	f.front(impatient)
	id := client.NewOperationID()
	answer := f.post(id)
	require.Equal(t, http.StatusServiceUnavailable, answer.status, answer.body)
	require.Equal(t, contract.EffectsNone, parse[contract.Error](t, answer.body).Disposition.Effects)
	require.Nil(t, f.lookup(id))
	f.front()
	late := f.worker()
	f.until("the repeat was accepted", func() bool { return f.post(id).status < http.StatusMultipleChoices })
	first := f.requirePublished(id)
	f.fragment()
	require.Equal(t, http.StatusOK, f.post(id).status)
	require.Equal(t, first, f.requireTruth(id))
	late.signal(syscall.SIGTERM)

	held := f.hold(inRewrite)
	held.worker.signal(syscall.SIGKILL)
	require.Equal(t, contract.StateRunning, f.lookup(held.id).State)
	hasty := f.front("GRAPHKEEP_OPERATION_WORKER_ABSENCE_SECONDS=1")
	ended := f.requireEnd(held.id, contract.StateInterrupted, ".+")
	hasty.signal(syscall.SIGTERM)
	f.front()
	f.worker()
	f.requireRecovered()
	require.Equal(t, ended, f.requireTruth(held.id))
}
