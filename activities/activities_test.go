package activities_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// rig is a graph whose record has admitted an optimize, and a stored plan of its one table.
type rig struct {
	*testkit.Graph
	env   *testsuite.TestActivityEnvironment
	acts  *activities.Activities
	batch activities.TaskBatch
}

func newRig(t *testing.T) *rig {
	silent := slog.New(slog.DiscardHandler)
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(sdklog.NewStructuredLogger(silent))
	r := &rig{Graph: testkit.NewGraph(t, "nodes: {A: {}}"), env: suite.NewTestActivityEnvironment()}
	r.acts = &activities.Activities{Cluster: r.Cluster, Log: silent, Heartbeats: testkit.Heartbeats{}}
	r.env.RegisterActivity(r.acts)
	r.AddFragments("node:A", 100, func(file int, rows *array.RecordBuilder) {
		rows.Field(0).(*array.StringBuilder).Append(fmt.Sprint(file))
	})

	run := r.NewRun()
	run.Spreads, run.Bounds.TargetFileBytes = true, 4096
	cursor, err := run.Plan(t.Context(), "")
	require.NoError(t, err)
	cursor, err = run.Rewrite(t.Context(), cursor)
	require.NoError(t, err)
	r.batch.Run = record.Run{OperationID: client.NewOperationID(), RunID: "the-run"}
	r.batch.Step = activities.OptimizeStep{Bounds: run.Bounds, Cursor: cursor}
	submission := record.Submission{
		OperationID: r.batch.Run.OperationID, Graph: r.Name, Lifetime: r.Lifetime, Request: contract.OperationRequest{Kind: contract.KindOptimize},
	}
	r.update(t, func(current *record.Record) error {
		_, err := current.Admit(submission, r.batch.Run.RunID, run.About.Nonce, time.Now())
		return err
	})
	return r
}

func (r *rig) update(t *testing.T, transition func(*record.Record) error) {
	_, err := r.Cluster.Record.Update(t.Context(), transition)
	require.NoError(t, err)
}

// runTasks also counts the writes that the activity makes.
func (r *rig) runTasks() (done maintenance.BatchResult, writes int64, _ error) {
	var count atomic.Int64
	r.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Write {
			count.Add(1)
		}
		return do()
	})
	result, err := r.env.ExecuteActivity(r.acts.RunTasks, r.batch)
	if err == nil {
		err = result.Get(&done)
	}
	return done, count.Load(), err
}

func TestARepeatedBatchWritesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first, writes, err := r.runTasks()
	require.NoError(t, err)
	require.EqualValues(t, 3*first.Tasks, writes, "a data file, its index and a result for each")
	require.NotZero(t, first.Tasks)
	again, writes, err := r.runTasks()
	require.NoError(t, err)
	require.Equal(t, first, again)
	require.Zero(t, writes)
}

func TestTasksRunOnlyWhileTheRecordLetsThem(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	admitted := r.batch.Run
	r.batch.Run.RunID = "a reset of the workflow"
	_, writes, err := r.runTasks()
	require.ErrorContains(t, err, "did not admit this run")
	require.Zero(t, writes)

	r.batch.Run = admitted
	for _, transition := range []func(*record.Record) error{
		func(current *record.Record) error {
			return current.Cancel(admitted.OperationID, record.Shutdown, time.Now())
		},
		func(current *record.Record) error { return current.Fail(admitted, "it gave up", "") },
	} {
		r.update(t, transition)
		done, writes, err := r.runTasks()
		require.NoError(t, err)
		require.Equal(t, maintenance.BatchResult{Stopped: true}, done)
		require.Zero(t, writes)
	}
}
