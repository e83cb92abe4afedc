package operations_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/operations"
)

func TestEachStateHasItsTrueFormOrNone(t *testing.T) {
	forms := map[contract.OperationState][3]string{
		contract.StateSucceeded:   {"succeeded", "succeeded", "succeeded"},
		contract.StateFailed:      {"failed", "failed", "failed"},
		contract.StateInterrupted: {"failed", "failed", "failed"},
		contract.StateCancelled:   {"failed", "cancelled", "cancelled"},
	}
	for _, name := range contract.OperationState("").Values() {
		state := contract.OperationState(name)
		finished, err := operations.AsFinished(&contract.Operation{
			OperationID: "id", Graph: "g", State: state, Reason: "prose", AcceptedAt: time.UnixMilli(1000),
			Request: contract.OperationRequest{Kind: contract.KindOptimize, Tables: []string{"prose"}},
			Timings: contract.Timings{QueuedMS: new(uint64(5)), ComputeMS: new(uint64(20))},
			Outcome: contract.Outcome{
				Tables:     []contract.TableOutcome{{TypeKey: "prose", Outcome: contract.TableFailed, Detail: "prose"}},
				MoreTables: map[contract.TableState]uint64{contract.TableFailed: 2},
			},
		})
		want, has := forms[state]
		if !has {
			require.True(t, fault.Is(err, contract.CodeConflict), state)
			continue
		}
		require.NoError(t, err)
		result, job, trace := finished.Result(), finished.Job(), finished.Trace()
		require.Equal(t, want, [3]string{string(result.Status), string(job.State), string(trace.Status)})
		if state == contract.StateSucceeded {
			require.Nil(t, result.Error)
		} else {
			require.Equal(t, []string{name, name, name}, []string{result.Error.Code, job.Error.Code, *trace.ErrorCode})
		}
		require.Equal(t, map[string]float64{"queued_ms": 5, "compute_ms": 20, "tables_failed": 3}, trace.Metrics)
		require.Equal(t, []uint64{1000, 1005, 1025}, []uint64{job.CreatedAtMS, trace.StartedAtMS, trace.EndedAtMS})
		for _, form := range []any{result, job, trace} {
			encoded, err := contract.Encode(form)
			require.NoError(t, err)
			require.NotContains(t, string(encoded), "prose")
		}
	}
	_, err := operations.AsFinished(nil)
	require.True(t, fault.Is(err, contract.CodeNotFound))
}

func TestAJobInProgressSaysHowFarItIs(t *testing.T) {
	for state, want := range map[contract.OperationState]contract.JobState{
		contract.StateAccepted: contract.JobSubmitted, contract.StateRunning: contract.JobRunning,
		contract.StatePublishing: contract.JobRunning,
	} {
		progress := &contract.Progress{TablesDone: 1, TablesTotal: 4, TasksDone: 1, TasksTotal: 2}
		job, err := operations.AsJob(&contract.Operation{State: state, Progress: progress})
		require.NoError(t, err)
		require.Equal(t, []any{want, 0.375}, []any{job.State, job.Progress})
		require.Nil(t, job.Error)
	}
	_, err := operations.AsJob(&contract.Operation{State: contract.StateUnsettled})
	require.True(t, fault.Is(err, contract.CodeConflict))
}
