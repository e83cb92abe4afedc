package rules

import (
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// In this file, hold is the item's newest hold. It is changed only if it is active.

// Selects reports whether a claim's selectors admit the item. Every item's resource class and fairness group is empty.
func Selects(request contract.ClaimWorkItemRequest, item *Item) bool {
	admits := func(selector *string, value string) bool { return selector == nil || *selector == value }
	return item.Tenant == request.TenantRef && admits(request.WorkItemID, item.ID) &&
		(request.QueueRef == nil || QueueOf(*request.QueueRef) == item.Queue) &&
		admits(request.ResourceClass, "") && admits(request.FairnessGroup, "")
}

// DeadLetter ends an exhausted item.
func DeadLetter(item *Item, hold *Hold, now uint64) {
	item.fence()
	item.become(contract.ItemDeadLetter, now)
	item.ErrorRef = new("lease_exhausted")
	hold.expire()
}

// Offer is what a claim tells a worker of an item.
type Offer struct {
	Kind       string `json:"kind"`
	PayloadRef string `json:"payload_ref"`
}

// Claim leases the best claimable item that the request selects, unless the tenant is at its cap.
func Claim(request contract.ClaimWorkItemRequest, best *Item, offer Offer, hold *Hold, load Load, now uint64) contract.ClaimWorkItemResult {
	switch {
	case load.InFlight >= request.MaxTenantInFlight:
		return contract.ClaimWorkItemResult{Reason: contract.ClaimTenantQuota, TenantInFlight: new(load.InFlight)}
	case best == nil:
		return contract.ClaimWorkItemResult{Reason: contract.ClaimEmpty, TenantInFlight: new(load.InFlight)}
	case best.leased():
		best.fence()
		hold.expire()
	}
	best.fence()
	best.become(contract.ItemLeased, now)
	best.Lease.Holder, best.Lease.Attempt, best.Lease.Fence = request.WorkerRef, best.Lease.Attempt+1, Fence(best.Lease.Epoch)
	best.Until, best.Lapsed = after(now, request.LeaseMS), false
	result := contract.ClaimWorkItemResult{
		Claimed: true, Reason: contract.ClaimClaimed, WorkItemID: new(best.ID), Kind: new(offer.Kind),
		LeaseHolderRef: new(best.Lease.Holder), LeaseEpoch: new(best.Lease.Epoch), FencingToken: new(best.Lease.Token), LeaseExpiresAtMS: new(best.Until),
		Attempt: new(best.Lease.Attempt), MaxAttempts: new(best.MaxAttempts), TenantInFlight: new(load.InFlight + 1), ChangedWorkItemIDs: []string{best.ID},
	}
	if offer.PayloadRef != "" {
		result.PayloadRef = new(offer.PayloadRef)
	}
	return result
}

// RenewLease extends a valid lease.
func RenewLease(request contract.RenewWorkItemLeaseRequest, item *Item, now uint64) contract.RenewWorkItemLeaseResult {
	switch {
	case item == nil:
		return contract.RenewWorkItemLeaseResult{Reason: new(contract.RenewMissing)}
	case !item.heldUnder(request.WorkItemLease, now):
		return contract.RenewWorkItemLeaseResult{Reason: new(contract.RenewFenced)}
	}
	item.become(contract.ItemRunning, now)
	item.Until = after(now, request.LeaseMS)
	return contract.RenewWorkItemLeaseResult{
		Renewed: true, WorkItemID: new(item.ID), LeaseEpoch: new(item.Lease.Epoch), FencingToken: new(item.Lease.Token),
		LeaseExpiresAtMS: new(item.Until), ChangedWorkItemIDs: []string{item.ID},
	}
}

var missing = contract.WorkItemTransition{Status: contract.TransitionMissing}

func (i *Item) refused(status contract.TransitionStatus) contract.WorkItemTransition {
	return contract.WorkItemTransition{Status: status, WorkItemID: new(i.ID)}
}

func (i *Item) moved(status contract.TransitionStatus) contract.WorkItemTransition {
	return contract.WorkItemTransition{
		Status: status, WorkItemID: new(i.ID), LeaseEpoch: new(i.Lease.Epoch), FencingToken: new(i.Lease.Token), ChangedWorkItemIDs: []string{i.ID},
	}
}

// Commit ends the attempt of a valid lease.
func Commit(request contract.CommitWorkItemResultRequest, item *Item, hold *Hold, now uint64) (contract.WorkItemTransition, error) {
	switch {
	case item == nil || item.Tenant != request.Tenant:
		return missing, nil
	case item.Terminal():
		return item.refused(contract.TransitionNoop), nil
	case !item.heldUnder(request.WorkItemLease, now):
		return item.refused(contract.TransitionFenced), nil
	case request.Outcome != contract.WorkSucceeded && request.Outcome != contract.WorkFailed && request.Outcome != contract.WorkCancelled:
		return contract.WorkItemTransition{}, fault.Invalid("outcome must be one of succeeded, failed, cancelled")
	}
	again := request.Outcome == contract.WorkFailed && request.Retryable
	if again && item.Lease.Attempt < item.MaxAttempts {
		if hold.Active() {
			return contract.WorkItemTransition{}, fault.Conflict("a work item with an active lane hold cannot be retried; commit it with retryable false")
		}
		result := item.moved(contract.TransitionRetryScheduled)
		item.requeue(after(now, 1000<<min(item.Lease.Attempt-1, 31)), now)
		item.ErrorRef = request.ErrorRef
		return result, nil
	}
	state := contract.WorkItemState(request.Outcome)
	if again {
		state = contract.ItemDeadLetter
	}
	item.become(state, now)
	item.ResultRef, item.ErrorRef = request.ResultRef, request.ErrorRef
	hold.follow(item)
	return item.moved(contract.TransitionStatus(state)), nil
}

func (i *Item) requeue(at, now uint64) {
	i.fence()
	i.become(contract.ItemReady, now)
	i.RetryAt = at
}

// Cancel ends an item that has no valid lease.
func Cancel(request contract.CancelWorkItemRequest, item *Item, hold *Hold, now uint64) contract.WorkItemTransition {
	switch {
	case item == nil || item.Tenant != request.Tenant:
		return missing
	case item.Terminal():
		return item.refused(contract.TransitionNoop)
	case item.live(now):
		return item.refused(contract.TransitionInFlight)
	case item.State != contract.ItemSubmitted && item.State != contract.ItemReady && !item.leased():
		return item.refused(contract.TransitionNotCancellable)
	}
	item.fence()
	item.become(contract.ItemCancelled, now)
	item.ReasonRef = request.ReasonRef
	hold.follow(item)
	return item.moved(contract.TransitionCancelled)
}

// Defer gives a valid lease back, with its attempt.
func Defer(request contract.DeferWorkItemRequest, item *Item, hold *Hold, now uint64) (result contract.DeferWorkItemResult, err error) {
	switch {
	case request.NextRetryAtMS < now:
		err = fault.Invalid("next_retry_at_ms is %d, before the server's time of %d", request.NextRetryAtMS, now)
	case item == nil:
		result.WorkItemTransition = missing
	case !item.heldUnder(request.WorkItemLease, now):
		result.WorkItemTransition = item.refused(contract.TransitionFenced)
	case hold.Active():
		err = fault.Conflict("a work item with an active lane hold cannot be deferred")
	default:
		item.requeue(request.NextRetryAtMS, now)
		item.Lease.Attempt, item.Defers, item.ReasonRef = item.Lease.Attempt-1, item.Defers+1, request.ReasonRef
		result = contract.DeferWorkItemResult{
			WorkItemTransition: item.moved(contract.TransitionDeferred),
			NextRetryAtMS:      new(item.RetryAt), Attempt: new(item.Lease.Attempt), DeferCount: new(item.Defers),
		}
	}
	return result, err
}
