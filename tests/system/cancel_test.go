package system

import (
	"context"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/workflows"
)

const lateCancel = "a cancellation arrived after the publication started: "

func (r *rig) cancel(id string) {
	r.t.Helper()
	answer := r.send("scheduler", http.MethodPost, "/graphs/g/operations/"+id+"/cancel", "")
	require.Equal(r.t, http.StatusAccepted, answer.status, answer.body)
}

func (r *rig) terminate(id string) {
	require.NoError(r.t, r.temporal().TerminateWorkflow(r.t.Context(), id, "", ""))
}

// queried is what the web UI shows of an operation.
func (r *rig) queried(id string) (operation contract.Operation) {
	answer, err := r.temporal().QueryWorkflow(r.t.Context(), id, "", workflows.RecordQuery)
	require.NoError(r.t, err)
	require.NoError(r.t, answer.Get(&operation))
	return operation
}

func TestEveryWayToCancel(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	ui, types := r.temporal(), ""
	signal := func(payload any) func(string) {
		return func(id string) { require.NoError(t, ui.SignalWorkflow(t.Context(), id, "", "cancel", payload)) }
	}
	for _, way := range []struct {
		name, by, cause string
		cancel          func(id string)
	}{
		{"HTTP", "scheduler", "cancelled by scheduler", r.cancel},
		{"bare signal", "temporal", "cancelled by temporal", signal(nil)},
		{"signal with an actor", "ops-7", "cancelled by ops-7", signal(workflows.CancelRequest{By: "ops-7"})},
		{"signal with an address", "temporal", "cancelled by temporal", signal(workflows.CancelRequest{By: "a@example.com"})},
		{"signal with nonsense", "temporal", "cancelled by temporal", signal([]int{1})},
		{"Temporal's cancel", "temporal", "cancelled by temporal", func(id string) { require.NoError(t, ui.CancelWorkflow(t.Context(), id, "")) }},
		{"deployment", "operator", "deployment [0-9A-Z]{26}", func(id string) {
			types += "  Link" + id + ": {from: Person, to: City}\n"
			r.deploy(declaring(testSchema+types, "g"))
		}},
	} {
		t.Log(way.name)
		stop := func(held *stall) string {
			id := r.submitUntil(held)
			way.cancel(id)
			r.until("the record took the cancellation", func() bool { return r.lookup(id).CancellationRequest != nil })
			require.Equal(t, way.by, r.lookup(id).CancellationRequest.By)
			return id
		}

		// The table's write is never let go, so the run stops inside the table or not at all.
		id := stop(r.faults.stallBefore(writesFragment))
		tables := r.requireEnd(id, contract.StateCancelled, way.cause).Outcome.Tables
		require.Equal(t, contract.DeferCancelled, tables[0].Reason)
		require.True(t, temporal.IsCanceledError(r.awaitWorkflow(id)))

		held := r.faults.stallBefore(takesGate)
		id = stop(held)
		held.release()
		r.requireEnd(id, contract.StateCancelled, way.cause)

		held = r.faults.stallAfter(advancesMain)
		id = stop(held)
		require.Equal(t, contract.StatePublishing, r.lookup(id).State)
		require.Equal(t, contract.StatePublishing, r.queried(id).State)
		_, err := r.graph("operator").Cancel(t.Context(), id)
		require.NoError(t, err, "a second cause is taken, and loses")
		r.until("the workflow knew of the cancellation", func() bool { return r.queried(id).CancellationRequest != nil })
		held.release()
		require.NotEmpty(t, r.requireEnd(id, contract.StateSucceeded, lateCancel+way.cause).PublishedCommit)
		r.fragment()
	}

	t.Log("SIGTERM")
	id := r.submitUntil(r.faults.stallBefore(writesFragment))
	require.Zero(t, r.signal(syscall.SIGTERM))
	r.serve()
	r.requireEnd(id, contract.StateCancelled, "the server is shutting down")

	t.Log("a cancel that was answered, and then a crash")
	id = r.submitUntil(r.faults.stallBefore(takesGate))
	r.cancel(id)
	r.kill()
	r.serve()
	require.Equal(t, "scheduler", r.requireEnd(id, contract.StateInterrupted, ".+").CancellationRequest.By)
	id = r.submitUntil(r.faults.stallAfter(advancesMain))
	r.cancel(id)
	r.kill()
	r.serve()
	r.requireEnd(id, contract.StateSucceeded, lateCancel+"cancelled by scheduler")
}

// inDoubt leaves a publication whose swap of main is on its way, with no workflow behind it.
func (r *rig) inDoubt() (id string, swap *stall) {
	r.t.Helper()
	r.fragment()
	swap = r.faults.stallBefore(advancesMain)
	id = r.submitUntil(swap)
	r.terminate(id)
	require.Equal(r.t, contract.StatePublishing, r.lookup(id).State)
	require.Nil(r.t, r.record().Active, "a publication in doubt leaves the slot")
	return id, swap
}

// stallLookup starts a lookup, and holds it at its first read of a commit.
func (r *rig) stallLookup(id string) (finish func() *contract.Operation) {
	held, answers := r.faults.stallBefore(func(call storagetest.Call) bool { return call.Verb == storagetest.Read }), make(chan *contract.Operation)
	go func() {
		answer, _ := r.graph("operator").Lookup(r.t.Context(), id)
		answers <- answer.Operation
	}()
	held.await()
	return func() *contract.Operation { held.release(); return <-answers }
}

func TestTerminatedWorkflowsAreSettledFromHistory(t *testing.T) {
	t.Parallel()
	temporal := spareTemporal(t)
	together(t, map[string]func(*testing.T){
		"while rewriting": func(t *testing.T) {
			r := newRig(t, temporal)
			held := r.faults.stallBefore(takesGate)
			id := r.submitUntil(held)
			r.terminate(id)
			r.requireEnd(id, contract.StateInterrupted, ".+")
			held.release()
			r.requireRecovered()
			require.Empty(t, r.commitsOf(id))
		},
		"the swap lands late, and is found page by page": func(t *testing.T) {
			r := newRig(t, temporal, "GRAPHKEEP_OPERATION_RESOLUTION_WALK_LIMIT=2")
			id, swap := r.inDoubt()
			refused := r.send("scheduler", http.MethodPost, "/graphs/g/operations/"+id+"/cancel", "")
			require.Equal(t, http.StatusConflict, refused.status)
			require.Contains(t, refused.body, `"[operation_publication_in_doubt]`)
			swap.release()
			r.until("the commit landed", func() bool { return len(r.commitsOf(id)) == 1 })
			for range 5 {
				r.fragment()
			}
			log := r.data.Log()
			slow := r.stallLookup(id)
			require.Equal(t, &contract.Resolution{Cursor: log[2].Commit, Visited: 2}, r.lookup(id).Resolution)
			require.Equal(t, &contract.Resolution{Cursor: log[4].Commit, Visited: 4}, r.lookup(id).Resolution)
			require.EqualValues(t, 4, slow().Resolution.Visited, "a page that was read twice counts once")
			settled := r.lookup(id)
			require.Nil(t, settled.Resolution)
			require.Equal(t, log[5].Commit, settled.PublishedCommit)
			require.Equal(t, contract.TableOptimized, settled.Outcome.Tables[0].Outcome)
		},
		"another commit comes first": func(t *testing.T) {
			r := newRig(t, temporal, "GRAPHKEEP_OPTIMIZE_GATE_HOLD_SECONDS=2")
			id, swap := r.inDoubt()
			r.requireEnd(id, contract.StateFailed, "not_committed")
			swap.release()
			r.requireRecovered()
			require.Empty(t, r.commitsOf(id))
		},
		"a lookup while the run moves to another parent": func(t *testing.T) {
			r := newRig(t, temporal, "GRAPHKEEP_OPTIMIZE_GATE_HOLD_SECONDS=2")
			swap := r.faults.stallBefore(advancesMain)
			id := r.submitUntil(swap)
			r.fragment()
			require.Equal(t, contract.StatePublishing, r.lookup(id).State, "main has passed the claim, but the run is alive")
			var lies atomic.Int32
			r.faults.intercept(func(ctx context.Context, call storagetest.Call, do func() error) error {
				if call.Verb == storagetest.Put {
					if answer, _ := r.graph("operator").Lookup(ctx, id); answer.Operation != nil && !answer.InProgress {
						lies.Add(1)
					}
				}
				return do()
			})
			swap.release()
			require.NotEmpty(t, r.requireEnd(id, contract.StateSucceeded, "").PublishedCommit)
			require.Zero(t, lies.Load())
		},
	})
}
