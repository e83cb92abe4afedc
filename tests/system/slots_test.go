package system

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

const (
	twoSlots  = "GRAPHKEEP_OPERATION_SLOTS=2"
	fourSlots = "GRAPHKEEP_OPERATION_SLOTS=4"
)

func onTables(tables string) string { return bodyFor(client.NewOperationID(), `"tables":`+tables) }

func TestRunsOnOtherTablesGoSideBySide(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", twoSlots, "GRAPHKEEP_CLEANUP_GRACE_SECONDS=0")
	held := r.faults.stallAfter(writesFragment)
	cities := r.submitOn("node:City")
	held.await()
	for _, tables := range []string{`null`, `["node:City"]`, `["edge:Knows","node.City"]`, `["node:*"]`} {
		requireRefusals(t, r.served, refusalCase{name: tables, body: onTables(tables), status: 429, says: cities})
	}
	require.NotEmpty(t, r.requireEnd(r.submitOn("node:Person"), contract.StateSucceeded, "").PublishedCommit)

	// The held run has a file that no commit names, and has read a commit that this cleanup would drop.
	request := contract.CleanupRequest{OperationID: client.NewOperationID(), Keep: new(uint64(1)), Confirm: true}
	_, err := r.graph("janitor").SubmitCleanup(t.Context(), request)
	require.ErrorContains(t, err, cities)
	request.Tables = []string{"node:Person"}
	_, err = r.graph("janitor").SubmitCleanup(t.Context(), request)
	require.NoError(t, err)
	require.NotZero(t, *r.await(request.OperationID).Outcome.FilesRemoved)

	second := r.faults.stallBefore(writesFragment)
	edges := r.submitOn("edge:Knows")
	second.await()
	requireRefusals(t, r.served, refusalCase{body: onTables(`["node:Person"]`), status: 429, says: "2 slots"})
	r.cancel(edges)
	r.requireEnd(edges, contract.StateCancelled, "cancelled by scheduler")
	held.release()
	outcome := r.requireEnd(cities, contract.StateSucceeded, "").Outcome
	require.Equal(t, contract.TableOptimized, outcome.Tables[0].Outcome, outcome.Tables[0].Detail)
	shell{t: t}.run("verify", "--target", r.root, "--deep")

	t.Log("a crash ends every run")
	r.fragment()
	var ids []string
	for _, table := range []string{"node:City", "node:Person"} {
		held = r.faults.stallBefore(writesFragment)
		ids = append(ids, r.submitOn(table))
		held.await()
	}
	r.kill()
	r.serve()
	for _, id := range ids {
		r.requireEnd(id, contract.StateInterrupted, ".+")
	}
	r.requireRecovered()
}

func TestTasksThatWaitBehindAnotherRunsAreNotGivenUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", twoSlots, smallTarget, "GRAPHKEEP_WORKER_TASKS=1", "GRAPHKEEP_OPERATION_WORKER_ABSENCE_SECONDS=1")
	addCities(r.data, 100)
	r.data.AddFragments("node:Person", 100, func(file int, rows *array.RecordBuilder) {
		rows.Field(0).(*array.StringBuilder).Append(fmt.Sprint("extra", file))
		rows.Field(1).(*array.StringBuilder).Append("a person")
		rows.Field(2).AppendNull()
	})
	released, release := context.WithCancel(t.Context())
	defer release()
	var held atomic.Bool
	r.faults.intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if writesFragment(call) {
			held.Store(true)
			<-released.Done()
		}
		return do()
	})
	cities := r.submitOn("node:City")
	r.until("the worker's one task was held", held.Load)
	people := r.submitOn("node:Person")
	r.until("the second run had tasks", func() bool {
		progress := r.lookup(people).Progress
		return progress != nil && progress.TasksTotal > 0
	})
	for waiting := time.Now(); time.Since(waiting) < 2*time.Second; time.Sleep(100 * time.Millisecond) {
		require.Equal(t, contract.StateRunning, r.lookup(people).State)
	}
	release()
	for _, id := range []string{cities, people} {
		require.NotEmpty(t, r.await(id).PublishedCommit)
	}
}

func TestFiringsThatCollideRunInTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	sh := shell{t: t}.as("scheduler").with("GRAPHKEEP_TARGET=" + r.API)
	held := r.faults.stallBefore(writesFragment)
	active := r.submitUntil(held)
	names := []string{"a", "b", "c"}
	for _, name := range names {
		sh.run("schedule", "create", "optimize", "--name", name, "--cron", "0 0 29 2 *")
	}
	paused := runJSON[contract.Schedule](sh, "schedule", "pause", "b")
	require.True(t, paused.Paused)
	require.Nil(t, paused.NextAt)
	for _, name := range names {
		sh.run("schedule", "run", name)
	}
	r.until("all waited", func() bool { return r.running("WorkflowType = 'launch'", "AwaitSlot") == len(names) })
	sh.run("schedule", "pause", "c")
	held.release()
	r.requireEnd(active, contract.StateSucceeded, "")
	r.until("none waited", func() bool {
		waits := func(s contract.Schedule) bool { return s.Firings[0].Outcome == contract.FiringPending }
		return !slices.ContainsFunc(r.schedules("scheduler"), waits)
	})
	all := r.schedules("scheduler")
	for _, schedule := range all[:2] {
		r.requireEnd(schedule.Firings[0].OperationID, contract.StateSucceeded, "")
	}
	require.Contains(t, all[2].Firings[0].Reason, "paused while the firing waited")

	require.NotNil(t, runJSON[contract.Schedule](sh, "schedule", "resume", "b").NextAt)
	require.Equal(t, http.StatusNotFound, r.send("janitor", http.MethodPost, "/graphs/g/schedules/a/run", "").status)
	require.Equal(t, http.StatusNotFound, r.send("scheduler", http.MethodPost, "/graphs/g/schedules/d/run", "").status)
}

func TestAWaitingFiringOutlivesItsWorker(t *testing.T) {
	t.Parallel()
	r := newRig(t, spareTemporal(t))
	active := r.submitUntil(r.faults.stallBefore(writesFragment))
	r.createSchedule("scheduler", `{"name":"a","cron":"0 0 29 2 *","request":{"kind":"optimize"}}`)
	_, err := r.graph("scheduler").RunSchedule(t.Context(), "a")
	require.NoError(t, err)
	r.until("it waited", func() bool { return r.running("WorkflowType = 'launch'", "AwaitSlot") == 1 })
	held := r.faults.stallBefore(writesFragment)
	require.Zero(t, r.signal(syscall.SIGTERM))
	held.release()
	r.serve()
	r.requireEnd(active, contract.StateSucceeded, "")
	r.requireEnd(r.awaitSubmitted(), contract.StateSucceeded, "")
}

func TestACleanupSparesTheCommitThatARunIsPlanningOn(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", twoSlots)
	held := r.faults.stallBefore(func(call storagetest.Call) bool {
		return writesRecord(call) && strings.Contains(string(call.Data), `"state":"running"`)
	})
	planning, pinned := r.submitOn("node:City"), r.data.Log()[0].Commit
	held.await()
	r.fragment()
	shell{t: t}.as("janitor").run("cleanup", "--target", r.API, "--tables", "node:Person", "--keep", "1", "--confirm")
	log := r.data.Reopen().Log()
	require.Equal(t, pinned, log[len(log)-1].Commit)
	held.release()
	require.NotEmpty(t, r.requireEnd(planning, contract.StateSucceeded, "").PublishedCommit)
}

func TestALongCleanupSparesTheJournalOfALaterRun(t *testing.T) {
	t.Parallel()
	l := newLake(t, "a", "b")
	r := newLakeRig(l, "")
	r.kill()
	r.serve(twoSlots)
	listsTables := func(call storagetest.Call) bool {
		return call.Verb == storagetest.Sync && strings.Contains(call.Key, "/tables-")
	}
	cleaning := r.faults.stallAfter(listsTables)
	cleanup := contract.CleanupRequest{OperationID: client.NewOperationID(), Tables: []string{l.key("a")}, Confirm: true}
	_, err := r.graph("janitor").SubmitCleanup(t.Context(), cleanup)
	require.NoError(t, err)
	cleaning.await()
	optimizing := r.faults.stallAfter(listsTables)
	optimize := r.submitOn(l.key("b"))
	optimizing.await()
	journal, err := filepath.Glob(filepath.Join(r.root, "graphs", "*", "runs", r.lookup(optimize).Nonce, "tables-*"))
	require.NoError(t, err)
	longAgo := time.Now().Add(-2 * time.Hour)
	require.NoError(t, os.Chtimes(journal[0], longAgo, longAgo))

	cleaning.release()
	require.NoError(t, r.awaitWorkflow(cleanup.OperationID))
	require.FileExists(t, journal[0])
	optimizing.release()
	r.requireEnd(optimize, contract.StateSucceeded, "")
}
