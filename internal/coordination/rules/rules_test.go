package rules

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

// The conformance suite of package coordination covers what calls can reach in a reasonable time. This is the rest.

func TestAnItemInAnUnknownStateIsNeitherCancelledNorClaimed(t *testing.T) {
	item := &Item{ID: "a", State: "paused"}
	require.Equal(t, contract.TransitionNotCancellable, Cancel(contract.CancelWorkItemRequest{}, item, nil, 1).Status)
	require.Equal(t, Blocked, item.StandingAt(1))
}

func TestTheWaitForARetryStopsGrowing(t *testing.T) {
	item := &Item{State: contract.ItemLeased, Until: 2, MaxAttempts: 4096, Lease: Lease{Attempt: 4095}}
	_, err := Commit(contract.CommitWorkItemResultRequest{Outcome: contract.WorkFailed, Retryable: true}, item, nil, 1)
	require.NoError(t, err)
	require.EqualValues(t, 1+1000<<31, item.RetryAt)
}

// activeLane is an active hold whose item is in the given state.
func activeLane(t *testing.T, state contract.WorkItemState) (Lane, contract.DevelopmentLaneLease) {
	const terms = `{"schema_version":"1","tenant_ref":"t","request_id":"r","lane_id":"l","repository_id":"r","base_ref":"b",
		"base_sha":"0000000000000000000000000000000000000000","branch":"b","host_target_kind":"local","host_target_alias":null,"host_ref":"h",
		"resource_reservation_id":"r","workspace_ref":"w","worktree_locator":"l","owner_id":"o","session_id":"s","fairness_group":"f",
		"quota_policy_name":"n","quota_policy_version":"v","predicted_disk_bytes":1,"ttl_ms":1,
		"input_fingerprint":"v1:0000000000000000000000000000000000000000000000000000000000000000"}`
	named := contract.DevelopmentLaneLease{TenantRef: "t", OwnerID: "o"}
	hold := &Hold{State: contract.HoldActive, Lease: leaseOf(named), Granted: leaseOf(named), Revision: 1, ExpiresAt: 1}
	require.NoError(t, json.Unmarshal([]byte(terms), &hold.Intent))
	item := &Submitted{Item: &Item{Tenant: "t", State: state, Lease: hold.Lease, Until: 1}}
	item.Request.Kind, item.Request.Metadata = KindLifecycle, map[string]jsontext.Value{"repository_work_item": []byte(`{"development_lane_intent":` + terms + `}`)}
	return Lane{Policies: Policies{&Policy{}, &Policy{}}, Hold: hold, Item: item}, named
}

func TestFinishRetiresAHoldThatOutlivedItsItem(t *testing.T) {
	lane, named := activeLane(t, contract.ItemFailed)
	finish := func(revision uint64, state contract.WorkItemState) decision {
		return lane.Finish(contract.FinishDevelopmentLaneRequest{DevelopmentLaneLease: named, ExpectedHoldRevision: revision, TerminalState: state}).Decision
	}
	require.Equal(t, contract.LaneInputConflict, finish(1, contract.ItemSucceeded))
	require.Equal(t, contract.LaneAccepted, finish(1, contract.ItemFailed))
	require.Equal(t, contract.HoldCleanupPending, lane.Hold.State)
	require.Equal(t, contract.LaneIdempotent, finish(1, contract.ItemFailed))
	require.Equal(t, contract.LaneInputConflict, finish(2, contract.ItemFailed))
}

func TestAnObservationCannotOverflowACounter(t *testing.T) {
	lane, named := activeLane(t, contract.ItemLeased)
	request := contract.ObserveDevelopmentLaneRequest{DevelopmentLaneLease: named, ExpectedHoldRevision: 1, ObservationRevision: 1, ObservedDiskBytes: 2}
	_, err := lane.Observe(request, Usage{Observed: maxCounted - 2, Retained: 1})
	require.ErrorContains(t, err, "2^62")
	verdict, err := lane.Observe(request, Usage{Observed: maxCounted - 2})
	require.NoError(t, err)
	require.Equal(t, contract.LaneAccepted, verdict.Decision)
}
