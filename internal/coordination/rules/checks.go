package rules

import (
	"cmp"
	"reflect"

	"github.com/graphkeep/graphkeep/contract"
)

// A check returns the decision that refuses a request, or "" to let it pass.
// So cmp.Or of several checks is the first refusal, in the order written.
type decision = contract.DevelopmentLaneDecision

func when(fails bool, refusal decision) decision {
	if fails {
		return refusal
	}
	return ""
}

func leaseOf(named contract.DevelopmentLaneLease) Lease {
	return Lease{named.OwnerID, named.Attempt, named.LeaseEpoch, named.FencingToken, named.WorkItemFence}
}

// sameGrant compares two leases but for their holders.
func sameGrant(a, b Lease) decision {
	return cmp.Or(
		when(a.Attempt != b.Attempt, contract.LaneWrongAttempt),
		when(a.Epoch != b.Epoch, contract.LaneWrongLeaseEpoch),
		when(a.Token != b.Token || a.Fence != b.Fence, contract.LaneWrongFence))
}

// match checks that the hold is the named lease's.
func (h *Hold) match(named contract.DevelopmentLaneLease) Verdict {
	switch {
	case h == nil:
		return Verdict{Decision: contract.LaneNotFound}
	case h.Intent.TenantRef != named.TenantRef:
		return Verdict{Decision: contract.LaneWrongTenant}
	}
	return Verdict{cmp.Or(
		when(h.ItemID != named.WorkItemID, contract.LaneConflict),
		when(h.Lease.Holder != named.OwnerID, contract.LaneWrongOwner),
		sameGrant(h.Lease, leaseOf(named))), h}
}

// phase is what a request needs its item to be.
type phase bool

const (
	running phase = false
	ended   phase = true
)

// grantedAs checks an item of either lane kind, whoever holds it.
func (s *Submitted) grantedAs(tenant, kind string, lease Lease, want phase, now uint64) decision {
	if s == nil {
		return contract.LaneNotFound
	}
	return cmp.Or(
		when(s.Tenant != tenant, contract.LaneWrongTenant),
		when(s.Request.Kind != kind, contract.LaneWrongKind),
		sameGrant(s.Lease, lease),
		when(phase(s.Terminal()) != want, contract.LaneTerminal),
		when(want == running && !s.leased(), contract.LaneWrongOwner),
		when(want == running && !s.live(now), contract.LaneExpired))
}

// backs checks that a lifecycle item was granted as the lease says, and carries the intent.
func (s *Submitted) backs(intent contract.DevelopmentLaneIntent, lease Lease, want phase, now uint64) decision {
	if refusal := s.grantedAs(intent.TenantRef, KindLifecycle, lease, want, now); refusal != "" {
		return refusal
	}
	stored := s.intent()
	switch {
	case s.Lease.Holder != lease.Holder:
		return contract.LaneWrongOwner
	case stored == nil:
		return contract.LaneInputConflict
	}
	return cmp.Or(
		when(stored.TenantRef != intent.TenantRef, contract.LaneWrongTenant),
		when(stored.OwnerID != lease.Holder, contract.LaneWrongOwner),
		when(!reflect.DeepEqual(*stored, intent), contract.LaneInputConflict))
}

// cleans checks that a cleanup item is running, and was submitted for this revision of the hold.
func (s *Submitted) cleans(hold *Hold, removal Removal, now uint64) decision {
	if refusal := s.grantedAs(hold.Intent.TenantRef, KindCleanup, removal.Lease, running, now); refusal != "" {
		return refusal
	}
	stored, want := s.cleanupIntent(), contract.DevelopmentLaneCleanupIntent{HoldID: hold.ID, LaneID: hold.Intent.LaneID, ExpectedHoldRevision: removal.Revision}
	return when(stored == nil || *stored != want, contract.LaneInputConflict)
}
