package system

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// Each case leaves the cluster fit for the next.
func TestRunsOnACatalog(t *testing.T) {
	t.Parallel()
	l := newLake(t, "a", "b", "c")
	r := newLakeRig(l, spareTemporal(t))
	for _, run := range []func(*lakeRig){
		repeatedID, cancelledWhileListing, cancelledBeforeAClaim, cancelledAfterATable, cancelledCleanup,
		oneTableIsForbidden, tableIsReplaced, recordFailsAtATable, doubtOutlivesItsTable, doubtOutlivesItsMark,
		expiryInDoubtMeetsARewrite, tableHasTwoDoubts,
	} {
		l.fragment()
		run(r)
		l.intercept(passOn)
		r.faults.intercept(nil)
	}
	l.fragment()
	r.requireFinishable(true)
	l.fragment()
	scheduleFires(r)
}

func (r *lakeRig) command(args ...string) ran {
	return shell{t: r.t}.as("operator").try(append(args, "--target", r.API)...)
}

func repeatedID(r *lakeRig) {
	id := r.submit()
	first := r.requireEnd(id, contract.StateSucceeded, "")
	r.lake.fragment()
	require.Equal(r.t, http.StatusOK, r.post(id).status)
	require.Equal(r.t, first, r.requireEnd(id, contract.StateSucceeded, ""))
	require.Equal(r.t, 4, r.command("optimize", "--operation-id", id, "--tables", r.lake.key("a")).code)
}

func cancelledWhileListing(r *lakeRig) {
	id := r.submitUntil(r.lake.hold(loadOf("tables"), passOn))
	r.cancel(id)
	r.requireEnd(id, contract.StateCancelled, "cancelled by scheduler")
}

func writesCommit(call storagetest.Call) bool {
	return call.Verb == storagetest.Write && strings.Contains(call.Key, "/commits/")
}

func cancelledBeforeAClaim(r *lakeRig) {
	files, held := r.lake.stored("a"), r.faults.stallBefore(writesCommit)
	id := r.submitUntil(held)
	r.cancel(id)
	held.release()
	operation := r.requireEnd(id, contract.StateCancelled, "cancelled by scheduler")
	require.Equal(r.t, slices.Repeat([]string{"deferred cancelled"}, 3), outcomeStates(operation.Outcome))
	require.Equal(r.t, files, r.lake.stored("a"), "the staged files are removed")
}

var cancelledAfterTheFirst = []string{"optimized", "deferred cancelled", "deferred cancelled"}

func cancelledAfterATable(r *lakeRig) {
	held := r.lake.hold(commitTo("a"), passOn)
	id := r.submitUntil(held)
	r.cancel(id)
	held.release()
	operation := r.requireEnd(id, contract.StateSucceeded, stoppedShort+"cancelled by scheduler")
	require.Equal(r.t, cancelledAfterTheFirst, outcomeStates(operation.Outcome))
	require.Zero(r.t, r.command("optimize", "--operation", id).code)
	require.Equal(r.t, exitPartial, r.command("optimize", "--operation", id, "--strict").code)
}

func cancelledCleanup(r *lakeRig) {
	held := r.lake.hold(commitTo("a"), passOn)
	id := r.submitCleanup(false)
	held.await()
	_, err := r.graph("janitor").Cancel(r.t.Context(), id)
	require.NoError(r.t, err)
	held.release()
	operation := r.requireEnd(id, contract.StateSucceeded, stoppedShort+"cancelled by janitor")
	require.Equal(r.t, cancelledAfterTheFirst, outcomeStates(operation.Outcome))
}

func oneTableIsForbidden(r *lakeRig) {
	r.lake.treat(loadOf("b"), forbid)
	id := client.NewOperationID()
	result := r.command("optimize", "--operation-id", id, "--strict")
	require.Equal(r.t, exitPartial, result.code, result.stderr)
	require.Contains(r.t, result.stderr, "lacks a permission")
	operation := r.requireEnd(id, contract.StateSucceeded, "")
	require.Equal(r.t, []string{"optimized", "failed", "optimized"}, outcomeStates(operation.Outcome))
}

func tableIsReplaced(r *lakeRig) {
	held := r.lake.hold(commitTo("a"), passOn)
	id := r.submitUntil(held)
	r.lake.drop("a")
	require.NoError(r.t, os.RemoveAll(filepath.Join(r.lake.dir, "a")))
	r.lake.create("a")
	held.release()
	operation := r.requireEnd(id, contract.StateSucceeded, "")
	// A conflict may answer a repeat of a commit that the dropped table took.
	require.Contains(r.t, operation.Outcome.Tables[0].Detail, "whether that landed is not known")
	require.Empty(r.t, r.lake.load("a").Metadata().Snapshots())
}

// A table that stops every run must not keep the next ones from the tables behind it.
func recordFailsAtATable(r *lakeRig) {
	_, err := r.graph("operator").Optimize(r.t.Context(), contract.OptimizeRequest{
		OperationID: client.NewOperationID(), Tables: []string{r.lake.key("a")},
	}, client.WaitOptions{})
	require.NoError(r.t, err)
	r.faults.fail(writesCommit, syscall.ENOSPC)
	operation := r.requireEnd(r.submit(), contract.StateFailed, ".*journal cannot be written.*")
	require.Equal(r.t, []string{"unchanged", "deferred", "deferred"}, outcomeStates(operation.Outcome))
	r.faults.intercept(nil)
	require.Equal(r.t, r.lake.key("c"), r.requireEnd(r.submit(), contract.StateSucceeded, "").Outcome.StartAt)
}

func doubtOutlivesItsTable(r *lakeRig) {
	id, _ := r.leaveInDoubt("a", r.submit)
	require.Equal(r.t, exitUndecided, r.command("optimize", "--operation", id, "--timeout", "1ms").code)
	_, err := r.graph("operator").Cancel(r.t.Context(), id)
	require.ErrorContains(r.t, err, contract.PrefixPublicationInDoubt)
	r.lake.treat(loadOf("a"), overloaded)
	require.Equal(r.t, contract.StatePublishing, r.lookup(id).State)
	r.lake.intercept(passOn)

	r.lake.drop("a")
	r.requireEnd(id, contract.StateUnsettled, record.ReasonUnknowable)
	require.Equal(r.t, exitUndecided, r.command("optimize", "--operation", id).code)
	require.NoError(r.t, os.RemoveAll(filepath.Join(r.lake.dir, "a")))
	r.lake.create("a")
}

// Nobody looks the operation up until other runs have taken every trace of its commit.
func doubtOutlivesItsMark(r *lakeRig) {
	id, arrive := r.leaveInDoubt("a", r.submit)
	arrive()
	require.Len(r.t, r.lake.snapshotsOf("a", id), 1)
	transaction := r.lake.load("a").NewTransaction()
	later := strings.TrimSuffix(strings.Repeat("another/commit,", 8), ",")
	require.NoError(r.t, transaction.SetProperties(map[string]string{"graphkeep.commits": later}))
	_, err := transaction.Commit(r.t.Context())
	require.NoError(r.t, err)
	r.lake.addFile("a")
	shell{t: r.t, env: r.lake.env("lake")}.run(directCleanup...)
	r.requireEnd(id, contract.StateUnsettled, record.ReasonUnknowable)
}

// The rewrite was drafted before the expiry landed, and lands after it.
func expiryInDoubtMeetsARewrite(r *lakeRig) {
	id, arrive := r.leaveInDoubt("a", func() string { return r.submitCleanup(false) })
	r.lake.treat(commitTo("a"), func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		arrive()
		server.ServeHTTP(w, request)
	})
	shell{t: r.t, env: r.lake.env("lake")}.run(directOptimize...)
	r.requireEnd(id, contract.StateSucceeded, stoppedShort+".*")
}

func tableHasTwoDoubts(r *lakeRig) {
	first, _ := r.leaveInDoubt("a", r.submit)
	second, _ := r.leaveInDoubt("a", r.submit)
	for _, submit := range []func() string{r.submit, func() string { return r.submitCleanup(false) }} {
		outcome := r.requireEnd(submit(), contract.StateSucceeded, "").Outcome
		require.Equal(r.t, []string{"failed", "optimized", "optimized"}, outcomeStates(outcome))
		require.Contains(r.t, outcome.Tables[0].Detail, "in doubt")
	}
	shell{t: r.t, env: r.lake.env("lake")}.run(directOptimize...)
	r.requireEnd(first, contract.StateFailed, ".*")
	r.requireEnd(second, contract.StateFailed, ".*")
}

func scheduleFires(r *lakeRig) {
	require.Equal(r.t, http.StatusOK, r.createSchedule("scheduler", everySecond).status)
	var id string
	r.until("a firing published", func() bool {
		id = r.lake.load("c").CurrentSnapshot().Summary.Properties["graphkeep.operation"]
		return id != ""
	})
	require.Equal(r.t, "scheduler", r.requireEnd(id, contract.StateSucceeded, "").Principal)
}

// A worker that has stalled or died holds the claim of a commit that it has not sent.
func TestAnotherWorkerSendsAClaimedCommit(t *testing.T) {
	t.Parallel()
	temporal := testkit.StartTemporal(t).Address
	cases := map[string]func(*testing.T){}
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		for _, kind := range []contract.OperationKind{contract.KindOptimize, contract.KindCleanup} {
			if !*sweepFull && (signal == syscall.SIGKILL) == (kind == contract.KindOptimize) {
				continue
			}
			cases[fmt.Sprint(kind, " ", signal)] = func(t *testing.T) {
				loseWorkerAtAClaim(newLakeRig(newLake(t, "a", "b"), temporal, "--no-worker"), kind, signal)
			}
		}
	}
	cases["unless its files are gone"] = func(t *testing.T) {
		loseFilesOfAClaim(newLakeRig(newLake(t, "a"), temporal, "--no-worker"))
	}
	together(t, cases)
}

// Another program's search for orphans runs while no worker does.
func loseFilesOfAClaim(r *lakeRig) {
	r.lake.fragment()
	faults, committed := newFaults(r.t), r.lake.stored("a")
	held, lost := faults.stallAfter(claimsTable(r.lake.key("a"))), r.worker(faults.env...)
	id := r.submitUntil(held)
	lost.signal(syscall.SIGKILL)
	for _, path := range r.lake.stored("a") {
		if !slices.Contains(committed, path) && strings.HasSuffix(path, ".parquet") {
			require.NoError(r.t, os.Remove(path))
		}
	}
	r.worker()
	require.Equal(r.t, contract.StatePublishing, r.awaitLeaving(id).State)
	r.lake.addFile("a")
	r.requireEnd(id, contract.StateFailed, ".*cannot be sent again.*")
}

func (r *lakeRig) worker(env ...string) *process {
	p := start(r.t, slices.Concat(r.lake.env("g"), env),
		"worker", "--root", r.root, "--temporal", r.Temporal, "--bind", "127.0.0.1:0")
	p.awaitLine("working")
	return p
}

func loseWorkerAtAClaim(r *lakeRig, kind contract.OperationKind, signal syscall.Signal) {
	r.lake.fragment()
	faults, submit := newFaults(r.t), r.submit
	if kind == contract.KindCleanup {
		submit = func() string { return r.submitCleanup(false) }
	}
	held, lost := faults.stallAfter(claimsTable(r.lake.key("a"))), r.worker(faults.env...)
	id := submit()
	held.await()
	require.NoError(r.t, lost.command.Process.Signal(signal))
	r.worker()
	finished := r.requireEnd(id, contract.StateSucceeded, "")
	require.Equal(r.t, []string{"optimized", "optimized"}, outcomeStates(finished.Outcome))

	if signal == syscall.SIGSTOP {
		stale := r.lake.hold(commitTo("a"), passOn)
		held.release()
		require.NoError(r.t, lost.command.Process.Signal(syscall.SIGCONT))
		stale.await()
		// It looks at the table once the catalog has answered.
		looked := make(chan struct{})
		look := sync.OnceFunc(func() { close(looked) })
		r.lake.treat(loadOf("a"), func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			defer look()
			server.ServeHTTP(w, request)
		})
		stale.release()
		if kind == contract.KindOptimize {
			(&stall{t: r.t, reached: looked}).await()
		}
		require.Zero(r.t, lost.signal(syscall.SIGTERM))
		require.Equal(r.t, finished, r.requireEnd(id, contract.StateSucceeded, ""))
	}
	r.requireFinishable(false)
}

// spreadLake serves a table with so many files that a run hands its tasks out.
func spreadLake(t testing.TB, temporal string) *lakeRig {
	l := newLake(t, "a")
	l.addFiles("a", 140)
	r := newLakeRig(l, temporal)
	r.kill()
	r.serve(smallTarget)
	return r
}

func (r *lakeRig) childrenOf(id string) (ids []string) {
	for _, event := range r.history(id, "") {
		if child := event.GetChildWorkflowExecutionStartedEventAttributes(); child != nil {
			ids = append(ids, child.GetWorkflowExecution().GetWorkflowId())
		}
	}
	return ids
}

func TestALargeTableOfACatalogIsSpread(t *testing.T) {
	t.Parallel()
	r := spreadLake(t, "")
	files := r.lake.stored("a")
	held := r.faults.stallAfter(func(call storagetest.Call) bool {
		return call.Verb == storagetest.Write && strings.HasSuffix(call.Key, ".done.json")
	})
	id := r.submitUntil(held)
	r.cancel(id)
	held.release()
	r.requireEnd(id, contract.StateCancelled, "cancelled by scheduler")
	require.True(t, temporal.IsCanceledError(r.awaitWorkflow(id)))
	require.Equal(t, files, r.lake.stored("a"), "the tasks' files are removed")

	held = r.lake.hold(commitTo("a"), dropResponse)
	id = r.submitUntil(held)
	held.release()
	table := r.requireEnd(id, contract.StateSucceeded, "").Outcome.Tables[0]
	require.NoError(t, r.awaitWorkflow(id))
	require.Len(t, r.childrenOf(id), 1)
	require.Greater(t, table.FragmentsRemoved, uint64(130))
	r.lake.requireWhole()
	journals, err := filepath.Glob(filepath.Join(r.root, "graphs", "*", "runs", "*", "*", "*.json"))
	require.NoError(t, err)
	require.Empty(t, journals)
}

func TestACatalogThatRefusesStatisticsGetsTheCommitWithout(t *testing.T) {
	t.Parallel()
	l := newLake(t, "a")
	l.addFiles("a", 2)
	loaded := l.load("a")
	statistics := table.StatisticsFile{
		SnapshotID: loaded.CurrentSnapshot().SnapshotID, StatisticsPath: loaded.Location() + "/metadata/a.stats",
		BlobMetadata: []table.BlobMetadata{},
	}
	_, _, err := l.client.CommitTable(t.Context(), loaded.Identifier(), nil, []table.Update{table.NewSetStatisticsUpdate(statistics)})
	require.NoError(t, err)
	l.treat(commitTo("a"), func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("set-statistics")) {
			refuseREST(w, r, http.StatusBadRequest, "BadRequestException")
			return
		}
		server.ServeHTTP(w, r)
	})
	result := shell{t: t}.with(l.env("g")...).try("optimize", "--catalog", "g")
	require.Zero(t, result.code, result.stderr)
	require.Contains(t, result.stderr, "without the table's statistics")
	require.Len(t, l.load("a").Metadata().Snapshots(), 2)
	l.requireWhole()
}
