package rules

import (
	"crypto/sha256"
	"fmt"

	"github.com/graphkeep/graphkeep/contract"
)

// Hold is a reserved lane. Its intent is private: callers see only Public.
type Hold struct {
	ID     string                         `json:"id"`
	ItemID string                         `json:"item_id"`
	Intent contract.DevelopmentLaneIntent `json:"intent"`
	State  contract.DevelopmentLaneState  `json:"state"`
	// Granted is the lease that reserved the lane. Lease differs from it after a cancel of the item.
	Granted Lease `json:"granted"`
	Lease   Lease `json:"lease"`

	Revision          uint64 `json:"revision"`
	LifecycleRevision uint64 `json:"lifecycle_revision"`
	// PolicyRevision is the tenant's policy at the owner's last change.
	PolicyRevision uint64 `json:"policy_revision"`
	ExpiresAt      uint64 `json:"expires_at"`
	RenewedAt      uint64 `json:"renewed_at"`

	// Observed has revision 0 until the first observation.
	Observed Observation `json:"observed"`
	// Ended is set if the hold retired because its item ended.
	Ended   *Ending  `json:"ended,omitzero"`
	Cleaned *Removal `json:"cleaned,omitzero"`
}

// Observation is a report of a lane's size.
type Observation struct {
	Revision uint64 `json:"revision"`
	Bytes    uint64 `json:"bytes"`
	At       uint64 `json:"at"`
}

// Ending is how a hold's item ended.
type Ending struct {
	State contract.WorkItemState `json:"state"`
	// Revision is the hold's before it retired.
	Revision uint64 `json:"revision"`
	// Followed is true if the item's own commit or cancel retired the hold.
	Followed bool `json:"followed"`
}

// Removal is the request that cleaned a hold.
type Removal struct {
	ItemID   string `json:"item_id"`
	Lease    Lease  `json:"lease"`
	Revision uint64 `json:"revision"`
	Proof    string `json:"proof"`
}

// HoldID is the id of the hold for an intent.
func HoldID(intent contract.DevelopmentLaneIntent) string {
	return fmt.Sprintf("v1:%x", sha256.Sum256([]byte("development-lane-hold-v1\x00"+intent.TenantRef+"\x00"+intent.RequestID)))
}

// Active reports whether the hold exists and has not retired.
func (h *Hold) Active() bool { return h != nil && h.State == contract.HoldActive }

// Exclusive reports whether the hold still keeps others from its lane, branch and place.
func (h *Hold) Exclusive() bool { return h.State != contract.HoldCleaned }

// Charge is what the hold adds to each of its scopes.
func (h *Hold) Charge() Usage {
	switch {
	case h == nil || h.State == contract.HoldCleaned:
		return Usage{}
	case h.Active():
		return Usage{Holds: 1, Predicted: h.Intent.PredictedDiskBytes, Observed: h.Observed.Bytes}
	}
	return Usage{Retained: max(h.Intent.PredictedDiskBytes, h.Observed.Bytes)}
}

func (h *Hold) become(state contract.DevelopmentLaneState) {
	h.State, h.Revision, h.LifecycleRevision = state, h.Revision+1, h.LifecycleRevision+1
}

func (h *Hold) expire() {
	if h.Active() {
		h.become(contract.HoldExpired)
	}
}

// follow retires an active hold along with its item.
func (h *Hold) follow(item *Item) {
	if h.Active() {
		h.Ended, h.Lease = &Ending{item.State, h.Revision, true}, item.Lease
		h.become(contract.HoldCleanupPending)
	}
}

func (h *Hold) quotaCharge(policyRevision uint64) contract.DevelopmentLaneQuotaCharge {
	var all Scoped
	for scope := range all {
		all[scope] = h.Charge()
	}
	return all.Charge(h.Revision, policyRevision)
}

// Public is the hold as a caller sees it.
func (h *Hold) Public() contract.DevelopmentLaneHold {
	intent := h.Intent
	facts := contract.DevelopmentLaneHoldFacts{
		HoldID: h.ID, WorkItemID: h.ItemID, State: h.State, Tombstone: !h.Active(), ActiveCountCharged: h.Active(),

		LaneID: intent.LaneID, TenantRef: intent.TenantRef, RequestID: intent.RequestID, OwnerID: intent.OwnerID, SessionID: intent.SessionID,
		FairnessGroup: intent.FairnessGroup, WorkspaceRef: intent.WorkspaceRef, RepositoryID: intent.RepositoryID,
		BaseRef: intent.BaseRef, BaseSHA: intent.BaseSHA, Branch: intent.Branch, HostTargetKind: intent.HostTargetKind,
		QuotaPolicyName: intent.QuotaPolicyName, QuotaPolicyVersion: intent.QuotaPolicyVersion, InputFingerprint: intent.InputFingerprint,

		PredictedDiskBytes: intent.PredictedDiskBytes, ObservedDiskBytes: h.Observed.Bytes, RetainedDiskBytes: h.Charge().Retained,
		QuotaCharge: h.quotaCharge(h.PolicyRevision),

		Attempt: h.Lease.Attempt, LeaseEpoch: h.Lease.Epoch, FencingToken: h.Lease.Token, WorkItemFence: h.Lease.Fence,
		HoldRevision: h.Revision, LifecycleRevision: h.LifecycleRevision, AllocationRevision: 1,
		ExpiresAtMS: h.ExpiresAt, LastRenewedAtMS: h.RenewedAt,
	}
	if by := h.Cleaned; by != nil {
		facts.CleanupRevision, facts.CleanupWorkItemID, facts.CleanupWorkItemFence = 1, new(by.ItemID), new(by.Lease.Fence)
		facts.CleanupAttempt, facts.CleanupLeaseEpoch, facts.CleanupFencingToken = new(by.Lease.Attempt), new(by.Lease.Epoch), new(by.Lease.Token)
	}
	return contract.DevelopmentLaneHold{DevelopmentLaneHoldFacts: facts}
}

// Verdict is a decision about a lane, with the hold if the caller may see it.
type Verdict struct {
	Decision contract.DevelopmentLaneDecision
	Hold     *Hold
}

// Query finds a tenant's hold.
func Query(tenant string, hold *Hold) Verdict {
	if hold == nil || hold.Intent.TenantRef != tenant {
		return Verdict{Decision: contract.LaneNotFound}
	}
	return Verdict{contract.LaneAccepted, hold}
}

// QueryResult is the verdict as the answer to a read.
func (v Verdict) QueryResult() contract.QueryDevelopmentLaneResult {
	result := contract.QueryDevelopmentLaneResult{Decision: v.Decision}
	if h := v.Hold; h != nil {
		result.Hold, result.HoldRevision, result.LifecycleRevision, result.Tombstone = new(h.Public()), h.Revision, h.LifecycleRevision, !h.Active()
	}
	return result
}

// Result is the verdict as the answer to a write.
func (v Verdict) Result(policies Policies) contract.DevelopmentLaneResult {
	result := contract.DevelopmentLaneResult{QueryDevelopmentLaneResult: v.QueryResult()}
	if v.Hold != nil {
		result.QuotaCharge = new(v.Hold.quotaCharge(policies.Tenant.revision()))
	}
	return result
}
