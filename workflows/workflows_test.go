package workflows_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	temporalclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/workflows"
)

func newEnvironment() *testsuite.TestWorkflowEnvironment {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment()
	env.SetTestTimeout(2 * time.Minute)
	env.SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: time.Minute})
	env.RegisterWorkflowWithOptions(workflows.TableTasks, workflow.RegisterOptions{Name: workflows.TableTasksType})
	return env
}

// operation is an optimize of a real graph, by the real activities.
type operation struct {
	*testsuite.TestWorkflowEnvironment
	graph *testkit.Graph
	order operations.Order
}

// newOperation has a table of that many one-row files, of which a task takes a few.
func newOperation(t *testing.T, files int) *operation {
	o := &operation{TestWorkflowEnvironment: newEnvironment(), graph: testkit.NewGraph(t, "nodes: {A: {}}")}
	o.graph.AddFragments("node:A", files, func(file int, rows *array.RecordBuilder) {
		rows.Field(0).(*array.StringBuilder).Append(fmt.Sprint(file))
	})
	o.order = operations.Order{Bounds: testkit.Bounds(), Submission: record.Submission{
		OperationID: client.NewOperationID(), Graph: o.graph.Name, Lifetime: o.graph.Lifetime, Actor: "test",
		Request: contract.OperationRequest{Kind: contract.KindOptimize},
	}}
	o.order.Bounds.TargetFileBytes = 4096
	o.RegisterActivity(&activities.Activities{
		Cluster: o.graph.Cluster, Log: slog.New(slog.DiscardHandler), Heartbeats: testkit.Heartbeats{},
	})
	o.SetStartWorkflowOptions(temporalclient.StartWorkflowOptions{ID: o.order.OperationID})
	return o
}

// run submits the operation, and returns its record once the workflow has ended.
func (o *operation) run(t *testing.T) *record.Entry {
	o.RegisterDelayedCallback(func() { o.UpdateWorkflowNoRejection(workflows.AdmitUpdate, "", t, o.order.Digest()) }, 0)
	o.ExecuteWorkflow(func(ctx workflow.Context) (workflows.Summary, error) {
		// A server sets this, and the test environment does not.
		info := workflow.GetInfo(ctx)
		info.OriginalRunID = info.WorkflowExecution.RunID
		return workflows.Optimize(ctx, o.order)
	})
	current, err := o.graph.Cluster.Record.Read(t.Context())
	require.NoError(t, err)
	require.Nil(t, current.Active)
	entry := current.Find(o.order.OperationID)
	require.NotNil(t, entry, o.GetWorkflowError())
	return entry
}

func TestOnlyALargeTableGetsAWorkflowOfItsOwn(t *testing.T) {
	t.Parallel()
	for files, want := range map[int]int{20: 0, 140: 1} {
		o, children := newOperation(t, files), 0
		o.SetOnChildWorkflowStartedListener(func(*workflow.Info, workflow.Context, converter.EncodedValues) { children++ })
		rows := o.graph.Export("")
		entry := o.run(t)
		require.NoError(t, o.GetWorkflowError())
		require.Equal(t, want, children)
		require.Equal(t, o.graph.Log()[0].Commit, entry.PublishedCommit)
		require.Equal(t, rows, o.graph.Export(""))
	}
}

func TestAHistoryOfTheFirstReleaseFinishesAStoredPlanWithoutAChild(t *testing.T) {
	t.Parallel()
	o := newOperation(t, 140)
	o.OnGetVersion("spread-tasks", workflow.DefaultVersion, 1).Return(workflow.DefaultVersion)
	o.SetOnChildWorkflowStartedListener(func(*workflow.Info, workflow.Context, converter.EncodedValues) { t.Error("a child started") })
	require.Equal(t, contract.TableOptimized, o.run(t).Outcome.Tables[0].Outcome)
}

func TestAFullDiskEndsTheRunAndFreesWhatItsTasksWrote(t *testing.T) {
	t.Parallel()
	o := newOperation(t, 140)
	stored := func() (keys []string) {
		for object, err := range o.graph.Store.List(t.Context(), "") {
			require.NoError(t, err)
			keys = append(keys, object.Key)
		}
		return keys
	}
	before := stored()
	var files atomic.Int64
	o.graph.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Write && strings.HasSuffix(call.Key, ".parquet") && files.Add(1) > 5 {
			return syscall.ENOSPC
		}
		return do()
	})
	entry := o.run(t)
	require.Equal(t, contract.StateFailed, entry.State)
	require.Contains(t, entry.Reason, "the disk is full")
	require.ElementsMatch(t, before, stored())
}

func TestAWorkflowThatNoSubmissionAskedForDoesNothing(t *testing.T) {
	t.Parallel()
	o := newOperation(t, 2)
	commits := o.graph.Log()
	o.ExecuteWorkflow(workflows.Optimize, o.order)
	require.ErrorContains(t, o.GetWorkflowError(), "no submission asked")
	require.Equal(t, commits, o.graph.Log())
}

// The tasks here do nothing, since only the handing out is under test.
func TestOneHistoryHandsOutABoundedPartOfAHugePlan(t *testing.T) {
	t.Parallel()
	env, state := newEnvironment(), workflows.TableTasksState{}
	state.Next.Step.Cursor.Spread, state.Next.Batch = &maintenance.Spread{Batches: 100_000}, 1000
	var batches []int
	var running, most int
	env.RegisterActivityWithOptions(func(activities.TaskBatch) (maintenance.BatchResult, error) {
		return maintenance.BatchResult{Tasks: 2, Bytes: 3}, nil
	}, activity.RegisterOptions{Name: "RunTasks"})
	env.SetOnActivityStartedListener(func(_ *activity.Info, _ context.Context, input converter.EncodedValues) {
		var batch activities.TaskBatch
		require.NoError(t, input.Get(&batch))
		batches, running, most = append(batches, batch.Batch), running+1, max(most, running+1)
	})
	env.SetOnActivityCompletedListener(func(*activity.Info, converter.EncodedValue, error) { running-- })
	env.ExecuteWorkflow(workflows.TableTasksType, state)

	again, continues := errors.AsType[*workflow.ContinueAsNewError](env.GetWorkflowError())
	require.True(t, continues, env.GetWorkflowError())
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(again.Input, &state))
	require.Equal(t, 1256, state.Next.Batch)
	require.Equal(t, contract.Progress{TasksDone: 512, BytesDone: 768}, state.Progress)
	slices.Sort(batches)
	require.Len(t, slices.Compact(batches), 256)
	require.Equal(t, []int{1000, 1255}, []int{batches[0], batches[255]})
	require.LessOrEqual(t, most, 64)
}
