package rules

import (
	"cmp"
	"reflect"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// maxCounted bounds the bytes counted in one graph, far below where a counter would overflow.
const maxCounted = 1 << 62

// Lane is what a request about a lane is judged against: the hold and the item that it names.
type Lane struct {
	Policies Policies
	Hold     *Hold
	Item     *Submitted
	Now      uint64
}

// Rivals is what other holds have taken of all that a reservation wants.
type Rivals struct {
	// Attempt is true if the item's attempt has a hold.
	Attempt bool
	// Exclusive is true if the lane, the branch or the place is held.
	Exclusive bool
	Usage     Scoped
}

// Reserve makes a hold, and notes it in the item.
func (l Lane) Reserve(request contract.ReserveDevelopmentLaneRequest, rivals Rivals) Verdict {
	intent, lease := request.Intent, leaseOf(request.DevelopmentLaneLease)
	if request.TenantRef != intent.TenantRef || request.OwnerID != intent.OwnerID {
		return Verdict{Decision: contract.LaneInvalid}
	}
	if refusal := l.Policies.admit(intent); refusal != "" {
		return Verdict{Decision: refusal}
	}
	if h := l.Hold; h != nil && h.ItemID == request.WorkItemID && (lease == h.Granted || lease == h.Lease) && reflect.DeepEqual(h.Intent, intent) {
		return Verdict{contract.LaneIdempotent, h}
	}
	hold := &Hold{
		ID: HoldID(intent), ItemID: request.WorkItemID, Intent: intent, State: contract.HoldActive, Granted: lease, Lease: lease,
		Revision: 1, LifecycleRevision: 1, ExpiresAt: after(l.Now, intent.TTLMS), RenewedAt: l.Now,
	}
	if refusal := cmp.Or(
		when(l.Hold != nil || rivals.Attempt, contract.LaneInputConflict),
		l.Item.backs(intent, lease, running, l.Now),
		when(rivals.Exclusive, contract.LaneExclusivity),
		when(rivals.Usage.exceeds(limits(l.Policies.Tenant.Terms), hold.Charge()), contract.LaneQuota),
	); refusal != "" {
		return Verdict{Decision: refusal}
	}
	l.Item.HoldID = hold.ID
	return l.accept(hold)
}

func (p Policies) admit(intent contract.DevelopmentLaneIntent) decision {
	if p.missing() {
		return contract.LanePolicy
	}
	terms := p.Tenant.Terms
	// drain_only is shared, so a tenant that drains alone is in conflict.
	return cmp.Or(
		when(p.Global.Terms.DrainOnly, contract.LaneDrained),
		when(p.Tenant.GlobalRevision != p.Global.Revision || !sharesWith(terms, p.Global.Terms), contract.LaneConflict),
		when(terms.PolicyName != intent.QuotaPolicyName || terms.PolicyVersion != intent.QuotaPolicyVersion || !p.Tenant.allows(intent.TTLMS), contract.LanePolicy))
}

func (l Lane) accept(hold *Hold) Verdict {
	hold.PolicyRevision = l.Policies.Tenant.Revision
	return Verdict{contract.LaneAccepted, hold}
}

// match starts the checks of a request about an existing hold.
func (l Lane) match(named contract.DevelopmentLaneLease) Verdict {
	if l.Policies.missing() {
		return Verdict{Decision: contract.LanePolicy}
	}
	return l.Hold.match(named)
}

// use checks that the owner may still act on an active hold, and retires one that has run out.
func (l Lane) use(named contract.DevelopmentLaneLease, revision uint64, ifRetired decision) Verdict {
	switch v, h := l.match(named), l.Hold; {
	case v.Decision != "":
		return v
	case !h.Active():
		return Verdict{ifRetired, h}
	case h.Revision != revision:
		return Verdict{contract.LaneStale, h}
	case l.Now >= h.ExpiresAt:
		h.expire()
		return Verdict{contract.LaneExpired, h}
	default:
		return Verdict{l.Item.backs(h.Intent, h.Lease, running, l.Now), h}
	}
}

// Renew extends a hold that was observed recently.
func (l Lane) Renew(request contract.RenewDevelopmentLaneRequest) Verdict {
	if l.Policies.missing() || !l.Policies.Global.allows(request.TTLMS) {
		return Verdict{Decision: contract.LanePolicy}
	}
	if v := l.use(request.DevelopmentLaneLease, request.ExpectedHoldRevision, contract.LaneTerminal); v.Decision != "" {
		return v
	}
	h := l.Hold
	if seen := h.Observed; seen.Revision == 0 || seen.At > l.Now || l.Now-seen.At > l.Policies.Global.Terms.MaxObservationStalenessMS {
		return Verdict{contract.LaneStale, h}
	}
	h.become(contract.HoldActive)
	h.ExpiresAt, h.RenewedAt = after(l.Now, request.TTLMS), l.Now
	return l.accept(h)
}

// Observe records a lane's size, which never shrinks. global is the usage of the whole graph.
func (l Lane) Observe(request contract.ObserveDevelopmentLaneRequest, global Usage) (Verdict, error) {
	if request.ObservationRevision == 0 {
		return Verdict{Decision: contract.LaneInvalid}, nil
	}
	if v := l.use(request.DevelopmentLaneLease, request.ExpectedHoldRevision, contract.LaneCleanupRequired); v.Decision != "" {
		return v, nil
	}
	h, next := l.Hold, Observation{request.ObservationRevision, request.ObservedDiskBytes, l.Now}
	switch last := h.Observed; {
	case next.Revision == last.Revision && next.Bytes == last.Bytes:
		return Verdict{contract.LaneIdempotent, h}, nil
	case next.Revision <= last.Revision || next.Bytes < last.Bytes:
		return Verdict{contract.LaneStale, h}, nil
	case global.Observed+global.Retained+next.Bytes-last.Bytes > maxCounted:
		return Verdict{}, fault.Conflict("the graph's lanes would use more than the 2^62 bytes that can be counted")
	}
	h.Observed, h.Revision = next, h.Revision+1
	return l.accept(h), nil
}

// Finish retires the hold of an item that has ended, or confirms that the item's end has done so.
func (l Lane) Finish(request contract.FinishDevelopmentLaneRequest) Verdict {
	h, named := l.Hold, request.DevelopmentLaneLease
	beforeCancel := h != nil && h.Granted != h.Lease && leaseOf(named) == h.Granted
	if beforeCancel {
		named.LeaseEpoch, named.FencingToken = h.Lease.Epoch, h.Lease.Token
	}
	if v := l.match(named); v.Decision != "" {
		return v
	}
	revision := request.ExpectedHoldRevision
	if refusal := cmp.Or(when(h.Active() && h.Revision != revision, contract.LaneStale), l.Item.backs(h.Intent, h.Lease, ended, l.Now)); refusal != "" {
		return Verdict{refusal, h}
	}
	switch end := h.Ended; {
	case h.Active() && l.Item.State == request.TerminalState:
		h.follow(l.Item.Item)
		h.Ended.Followed = false
		return l.accept(h)
	case end != nil && end.State == request.TerminalState && (revision == end.Revision || end.Followed && !beforeCancel && revision == h.Revision):
		return Verdict{contract.LaneIdempotent, h}
	}
	return Verdict{contract.LaneInputConflict, h}
}

// Cleanup frees what a retired hold still holds, on the word of a running cleanup item.
func (l Lane) Cleanup(request contract.CleanupDevelopmentLaneRequest, cleaner *Submitted) Verdict {
	if request.CleanupWorkItemID == request.WorkItemID {
		return Verdict{Decision: contract.LaneInvalid}
	}
	if v := l.match(request.DevelopmentLaneLease); v.Decision == contract.LaneWrongTenant {
		return Verdict{Decision: contract.LaneNotFound}
	} else if v.Decision != "" {
		return v
	}
	h, removal := l.Hold, Removal{
		ItemID: request.CleanupWorkItemID, Revision: request.ExpectedHoldRevision, Proof: request.RemovalProofRef,
		Lease: Lease{Attempt: request.CleanupAttempt, Epoch: request.CleanupLeaseEpoch, Token: request.CleanupFencingToken, Fence: request.CleanupWorkItemFence},
	}
	// An item that has moved past the hold's lease can never end under it. That must not strand the hold.
	movedOn := l.Item != nil && l.Item.Lease.Epoch > h.Lease.Epoch
	if refusal := cmp.Or(
		when(h.Active(), contract.LaneCleanupRequired),
		when(h.Cleaned == nil && h.Revision != removal.Revision, contract.LaneStale),
		when(!movedOn, l.Item.backs(h.Intent, h.Lease, ended, l.Now)),
		cleaner.cleans(h, removal, l.Now),
		when(h.Cleaned != nil && *h.Cleaned != removal, contract.LaneInputConflict),
		when(h.Cleaned != nil, contract.LaneIdempotent),
	); refusal != "" {
		return Verdict{refusal, h}
	}
	h.Cleaned = &removal
	h.become(contract.HoldCleaned)
	return l.accept(h)
}
