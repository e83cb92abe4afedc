package system

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	temporalclient "go.temporal.io/sdk/client"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func (r *rig) history(id, run string) (events []*history.HistoryEvent) {
	for all := r.temporal().GetWorkflowHistory(r.t.Context(), id, run, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); all.HasNext(); {
		event, err := all.Next()
		require.NoError(r.t, err)
		events = append(events, event)
	}
	return events
}

func TestRunsRecover(t *testing.T) {
	t.Parallel()
	temporal := spareTemporal(t)
	tests := map[string]func(*testing.T){}
	for name, test := range map[string]func(*rig){
		"a repeat of the landed swap is refused": repeatOfLandedSwapIsRefused,
		"killed while it holds the gate":         killedUnderTheGate,
		"frozen before the gate":                 frozenAt(func(f *faults) *stall { return f.stallBefore(takesGate) }),
		"frozen before the swap":                 frozenAt(func(f *faults) *stall { return f.stallBefore(advancesMain) }),
		"frozen after the swap":                  frozenAt(func(f *faults) *stall { return f.stallAfter(advancesMain) }),
		"the disk fills":                         storageStaysBroken(syscall.ENOSPC, "the disk is full"),
		"credentials expire":                     storageStaysBroken(fault.Condition("the credentials have expired"), "the credentials have expired"),
		"no worker for too long":                 noWorkerForTooLong,
		"a cancel outlives the worker":           cancelOutlivesTheWorker,
		"reset or started again":                 resetOrStartedAgain,
		"bounded runs reach every table":         boundedRunsReachEveryTable,
	} {
		tests[name] = func(t *testing.T) { test(newRig(t, temporal)) }
	}
	together(t, tests)
}

func repeatOfLandedSwapIsRefused(r *rig) {
	var deletes atomic.Int32
	r.faults.intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		// A run that has published deletes its journal. Staged files would stand first in that call.
		if call.Verb == storagetest.Delete && !strings.Contains(call.Key, "/runs/") && !strings.HasPrefix(call.Key, "passes/") {
			deletes.Add(1)
		}
		if err := do(); err != nil || !advancesMain(call) && !writesRecord(call) {
			return err
		}
		return storage.ErrRefused
	})
	require.NotEmpty(r.t, r.requireEnd(r.submit(), contract.StateSucceeded, "").PublishedCommit)
	require.Zero(r.t, deletes.Load())
}

func killedUnderTheGate(r *rig) {
	stalled, id := r.faults.stallAfter(takesGate), client.NewOperationID()
	_, err := r.graph("scheduler").SubmitOptimize(r.t.Context(), contract.OptimizeRequest{OperationID: id, MaxGateHoldMS: new(uint64(1500))})
	require.NoError(r.t, err)
	stalled.await()
	r.kill()
	ref, err := r.data.Ref(r.t.Context())
	require.NoError(r.t, err)
	require.EqualValues(r.t, 1500, ref.Gate.LeaseMS)
	r.fragment()
	r.serve()
	require.NotEmpty(r.t, r.requireEnd(id, contract.StateSucceeded, "").PublishedCommit)
}

// frozenAt stops a worker past its heartbeat, lets another finish its run, and wakes it.
func frozenAt(stallAt func(*faults) *stall) func(*rig) {
	return func(r *rig) {
		r.kill()
		r.serve("GRAPHKEEP_LOG_LEVEL=debug")
		held := stallAt(r.faults)
		id, frozen := r.submitUntil(held), r.process
		require.NoError(r.t, frozen.command.Process.Signal(syscall.SIGSTOP))
		r.served = serveRoot(r.t, r.root, nil, r.flags...)
		operation, log := r.requireEnd(id, contract.StateSucceeded, ""), r.data.Log()

		held.release()
		require.NoError(r.t, frozen.command.Process.Signal(syscall.SIGCONT))
		// The SDK logs this once the woken attempt has returned, too late for Temporal.
		frozen.awaitLine(`"msg":"Task processing failed with`)
		require.Equal(r.t, operation, r.requireTruth(id))
		require.Equal(r.t, log, r.data.Log())
	}
}

func storageStaysBroken(cause error, words string) func(*rig) {
	return func(r *rig) {
		var broken atomic.Bool
		var recordWrites atomic.Int32
		r.faults.intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
			broken.CompareAndSwap(false, writesFragment(call))
			if !broken.Load() || !call.Mutates() {
				return do()
			}
			if writesRecord(call) {
				recordWrites.Add(1)
			}
			return cause
		})
		id := r.submit()
		r.until("the run gave up, and kept trying to say so", func() bool { return recordWrites.Load() > 1 })
		require.Equal(r.t, contract.StateRunning, r.lookup(id).State)
		r.faults.intercept(nil)
		failed := r.requireEnd(id, contract.StateFailed, ".*"+words)
		require.NotContains(r.t, failed.Reason, r.root)
		require.NotEmpty(r.t, failed.CorrelationID)
		r.awaitLine(failed.CorrelationID)
		r.requireRecovered()
	}
}

func noWorkerForTooLong(r *rig) {
	id := r.submitUntil(r.faults.stallBefore(writesFragment))
	r.kill()
	r.served = serveRoot(r.t, r.root, []string{"GRAPHKEEP_OPERATION_WORKER_ABSENCE_SECONDS=1"}, append(r.flags, "--no-worker")...)
	r.requireEnd(id, contract.StateInterrupted, ".+")
	r.serve()
	r.requireRecovered()
	require.Empty(r.t, r.commitsOf(id))
}

func cancelOutlivesTheWorker(r *rig) {
	id := r.submitUntil(r.faults.stallBefore(takesGate))
	r.cancel(id)
	r.kill()
	r.serve()
	r.requireEnd(id, contract.StateCancelled, "cancelled by scheduler")
}

func resetOrStartedAgain(r *rig) {
	ui, id := r.temporal(), r.submit()
	require.NoError(r.t, r.awaitWorkflow(id))
	r.fragment()
	before, log, events := r.record(), r.data.Log(), r.history(id, "")
	original := before.Find(id)
	resets := slices.DeleteFunc(slices.Clone(events), func(e *history.HistoryEvent) bool {
		return e.GetEventType() != enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
	})
	require.Greater(r.t, len(resets), 3)
	for _, event := range resets {
		_, err := ui.ResetWorkflowExecution(r.t.Context(), &workflowservice.ResetWorkflowExecutionRequest{
			Namespace: "default", WorkflowExecution: &common.WorkflowExecution{WorkflowId: id, RunId: original.RunID},
			WorkflowTaskFinishEventId: event.GetEventId(), RequestId: graph.NewID(), Reason: "test",
		})
		require.NoError(r.t, err)
		_ = r.awaitWorkflow(id) // a reset to the last task only repeats the result
	}

	// Starting by hand admits nothing, under this id or under one that the record has never seen.
	queue, ids := events[0].GetWorkflowExecutionStartedEventAttributes().GetTaskQueue().GetName(), []string{id, client.NewOperationID()}
	for _, again := range ids {
		_, err := ui.ExecuteWorkflow(r.t.Context(), temporalclient.StartWorkflowOptions{ID: again, TaskQueue: queue}, "optimize", operations.Order{
			Submission: record.Submission{OperationID: again, Graph: "g", Lifetime: r.data.Lifetime, Actor: "scheduler", Request: original.Request},
			Bounds:     testkit.Bounds(),
		})
		require.NoError(r.t, err)
	}
	for _, again := range ids {
		require.ErrorContains(r.t, r.awaitWorkflow(again), "NotAdmitted")
	}
	require.Equal(r.t, before, r.record())
	require.Equal(r.t, log, r.data.Log())
}

func boundedRunsReachEveryTable(r *rig) {
	run := func(tables ...string) contract.Outcome {
		request := contract.OptimizeRequest{OperationID: client.NewOperationID(), Tables: tables, MaxGateHoldMS: new(uint64(0))}
		_, err := r.graph("scheduler").SubmitOptimize(r.t.Context(), request)
		require.NoError(r.t, err)
		return r.requireEnd(request.OperationID, contract.StateSucceeded, "").Outcome
	}
	keys := []string{"edge:Knows", "node:City", "node:Person", "edge:Knows", "node:City"}
	for i, key := range keys[:4] {
		r.fragment()
		outcome := run()
		require.Equal(r.t, key, outcome.Tables[0].TypeKey)
		require.Equal(r.t, contract.TableOptimized, outcome.Tables[0].Outcome)
		require.Equal(r.t, contract.DeferGateHoldLimit, outcome.Tables[1].Reason)
		require.Equal(r.t, keys[i+1], outcome.ResumeAt)
		require.Empty(r.t, run("node:Person", "node:City").ResumeAt, "a run of named tables leaves the position alone")
	}
}
