package system

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	temporalclient "go.temporal.io/sdk/client"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/workflows"
)

// dropsAll is a cleanup that deletes something from every rig.
var dropsAll = contract.OperationRequest{Kind: contract.KindCleanup, Keep: new(uint64(1)), Confirm: new(true)}

func (r *rig) order(request contract.OperationRequest) operations.Order {
	return operations.Order{Submission: record.Submission{
		OperationID: client.NewOperationID(), Graph: "g", Lifetime: r.data.Lifetime, Actor: "janitor", Request: request,
	}}
}

func (r *rig) taskQueue() string { return "graphkeep-" + r.record().Ledger }

// startStraight does in Temporal what a front end does, and returns the workflow's answer.
func (r *rig) startStraight(order operations.Order) (admission operations.Admission) {
	r.t.Helper()
	c := r.temporal()
	handle, err := c.UpdateWithStartWorkflow(r.t.Context(), temporalclient.UpdateWithStartWorkflowOptions{
		StartWorkflowOperation: c.NewWithStartWorkflowOperation(temporalclient.StartWorkflowOptions{
			ID: order.OperationID, TaskQueue: r.taskQueue(),
			WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		}, string(order.Request.Kind), order),
		UpdateOptions: temporalclient.UpdateWorkflowOptions{
			UpdateName: workflows.AdmitUpdate, Args: []any{order.Digest()},
			WaitForStage: temporalclient.WorkflowUpdateStageCompleted,
		},
	})
	require.NoError(r.t, err)
	require.NoError(r.t, handle.Get(r.t.Context(), &admission))
	return admission
}

// files lists the graph's objects.
func (r *rig) files() (keys []string) {
	for object, err := range r.data.Store.List(r.t.Context(), "") {
		require.NoError(r.t, err)
		keys = append(keys, object.Key)
	}
	return keys
}

func (r *rig) startWorker(env ...string) *process {
	worker := start(r.t, append(env, "GRAPHKEEP_LOG_FORMAT=json"), "worker", "--root", r.root, "--temporal", r.Temporal)
	worker.awaitLine(`"msg":"working"`)
	return worker
}

func (r *rig) postCleanup(id string) answered {
	return r.send("janitor", http.MethodPost, "/graphs/g/operations/cleanup", bodyFor(id, `"keep":1`, `"confirm":true`))
}

const impatient = "GRAPHKEEP_OPERATION_ADMISSION_TIMEOUT_SECONDS=1"

func TestASubmissionNeverRunsAfterItsDeadline(t *testing.T) {
	t.Parallel()
	temporal := spareTemporal(t)
	withoutWorker := func(t *testing.T, env ...string) *rig {
		r := newRig(t, temporal)
		r.kill()
		r.flags = append(r.flags, "--no-worker")
		r.serve(env...)
		return r
	}
	together(t, map[string]func(*testing.T){
		"the front end withdraws it": func(t *testing.T) {
			r := withoutWorker(t, impatient)
			before, id := r.files(), client.NewOperationID()
			r.until("a submission reached Temporal", func() bool {
				answer := r.postCleanup(id)
				refusal := parse[contract.Error](t, answer.body)
				return refusal.Message == "no worker took the submission within 1s, so nothing was accepted" &&
					answer.status == http.StatusServiceUnavailable && refusal.Disposition.Effects == contract.EffectsNone
			})
			r.startWorker()
			require.Error(t, r.awaitWorkflow(id))
			require.Empty(t, r.record().Entries())
			require.Equal(t, before, r.files())

			r.until("the same id was accepted", func() bool { return r.postCleanup(id).status < http.StatusBadRequest })
			require.NotZero(t, *r.await(id).Outcome.FilesRemoved)
		},
		"a worker stalls past it": func(t *testing.T) {
			r := withoutWorker(t, "GRAPHKEEP_OPERATION_ADMISSION_TIMEOUT_SECONDS=3")
			before, id, own := r.files(), client.NewOperationID(), newFaults(t)
			r.startWorker(own.env...)
			stalled := own.stallBefore(func(call storagetest.Call) bool { return call.Key == record.Key })
			answer := r.postCleanup(id)
			stalled.await()
			require.Equal(t, http.StatusInternalServerError, answer.status, answer.body)
			refusal := parse[contract.Error](t, answer.body)
			require.Contains(t, refusal.Message, refusal.AdmissionDeadline.Format(time.RFC3339))
			const slack = 20 * time.Second // it is for a write that has begun, which this has not
			time.Sleep(time.Until(refusal.AdmissionDeadline.Add(-slack)))
			stalled.release()
			r.until("a later optimize was accepted", func() bool { return r.post(client.NewOperationID()).status == 202 })
			require.Nil(t, r.lookup(id))
			require.Subset(t, r.files(), before)
		},
		"the front end died, and a worker comes after it": func(t *testing.T) {
			r := newRig(t, temporal)
			before, order := r.files(), r.order(dropsAll)
			order.AdmitBy = time.Now()
			require.Contains(t, r.startStraight(order).Refusal.Message, "after its deadline")
			require.Error(t, r.awaitWorkflow(order.OperationID))
			require.Empty(t, r.record().Entries())
			require.Equal(t, before, r.files())

			order.AdmitBy = time.Now().Add(patience)
			require.NotNil(t, r.startStraight(order).Operation, "the deadline alone kept it out")
		},
	})
}

func TestTheEmbeddedPortPassesNoPolicy(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	before, order, c := r.files(), r.order(dropsAll), r.temporal()
	require.Equal(t, contract.CodeForbidden, r.startStraight(order).Refusal.Code)
	require.Error(t, r.awaitWorkflow(order.OperationID))

	standing := operations.Standing{Graph: "g", Lifetime: r.data.Lifetime, Actor: "janitor"}
	standing.Definition = contract.ScheduleRequest{Name: "forged", EverySeconds: new(uint64(3600)), Request: dropsAll}
	_, err := c.ScheduleClient().Create(t.Context(), temporalclient.ScheduleOptions{
		ID: "graphkeep-" + r.data.Lifetime + "-forged", TriggerImmediately: true,
		Action: &temporalclient.ScheduleWorkflowAction{Workflow: "launch", Args: []any{standing}, TaskQueue: r.taskQueue()},
	})
	require.NoError(t, err)
	r.awaitLine("the schedule was not created through Graphkeep")
	require.Empty(t, r.record().Entries())
	require.Equal(t, before, r.files())

	t.Log("an order that did pass cannot be used with another request")
	r.faults.intercept(func(ctx context.Context, call storagetest.Call, do func() error) error {
		if writesRecord(call) {
			r.faults.intercept(nil)
			require.Equal(t, contract.CodeForbidden, r.startStraight(order).Refusal.Code)
		}
		return do()
	})
	r.await(r.submit())
	require.Len(t, r.record().Entries(), 1)
	passes, _ := os.ReadDir(filepath.Join(r.root, "passes", "orders")) // a store may drop an empty directory
	require.Empty(t, passes)
}

func TestSchedulesFromBeforePassesKeepFiring(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.createSchedule("scheduler", `{"name":"a","cron":"0 0 29 2 *","request":{"kind":"optimize"}}`)
	r.kill()
	require.NoError(t, os.RemoveAll(filepath.Join(r.root, "passes")))
	r.serve()
	_, err := r.graph("scheduler").RunSchedule(t.Context(), "a")
	require.NoError(t, err)
	r.requireEnd(r.awaitSubmitted(), contract.StateSucceeded, "")
}

func TestRacingIDsAllGetADefiniteAnswer(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", "GRAPHKEEP_OPERATION_ADMISSION_TIMEOUT_SECONDS=10")
	r.faults.stallBefore(writesFragment)
	statuses := make([]int, 200)
	var racing sync.WaitGroup
	for i := range statuses {
		racing.Go(func() { statuses[i] = r.post(client.NewOperationID()).status })
	}
	racing.Wait()
	counts := map[int]int{}
	for _, status := range statuses {
		counts[status]++
	}
	require.Equal(t, map[int]int{http.StatusAccepted: 1, http.StatusTooManyRequests: 199}, counts)
}

func TestADamagedRecordIsNotReady(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	require.Equal(t, http.StatusOK, r.send("", http.MethodGet, "/readyz", "").status)
	writeFile(t, r.root, record.Key, "{")
	answer := r.send("", http.MethodGet, "/readyz", "")
	require.Equal(t, http.StatusServiceUnavailable, answer.status)
	require.Contains(t, answer.body, "graphkeep cluster repair")
}
