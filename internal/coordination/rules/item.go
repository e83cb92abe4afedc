// Package rules decides every request about work items and development lanes.
// Its functions read no clock and no store: they are given the time and the
// records, change only those records, and return the answer. A nil record is
// one that does not exist.
package rules

import (
	"crypto/sha256"
	"fmt"
	"math"

	"github.com/graphkeep/graphkeep/contract"
)

// Item is the part of a work item that decisions read and change.
type Item struct {
	ID     string `json:"id"`
	Tenant string `json:"tenant"`
	// Queue stands for the kind, which may be large.
	Queue       Queue    `json:"queue"`
	Priority    int64    `json:"priority"`
	Deadline    *float64 `json:"deadline,omitzero"`
	MaxAttempts uint64   `json:"max_attempts"`
	CreatedAt   uint64   `json:"created_at"`
	UpdatedAt   uint64   `json:"updated_at"`

	State contract.WorkItemState `json:"state"`
	// Waiting counts the parents that have not succeeded.
	Waiting int    `json:"waiting,omitzero"`
	RetryAt uint64 `json:"retry_at,omitzero"`
	Defers  uint64 `json:"defers,omitzero"`

	// Lease is the current lease, or the last one.
	Lease Lease  `json:"lease"`
	Until uint64 `json:"until,omitzero"`
	// Lapsed keeps a lease that was seen to end from returning if the clock steps back.
	Lapsed bool `json:"lapsed,omitzero"`
	// HoldID names the newest hold, the only one that can be active.
	HoldID string `json:"hold_id,omitzero"`

	ResultRef *string `json:"result_ref,omitzero"`
	ErrorRef  *string `json:"error_ref,omitzero"`
	ReasonRef *string `json:"reason_ref,omitzero"`

	// Standing is as File last found it.
	Standing Standing `json:"standing"`
}

// Queue is the digest of a kind.
type Queue [sha256.Size]byte

// QueueOf returns the queue of a kind's items.
func QueueOf(kind string) Queue { return sha256.Sum256([]byte(kind)) }

// Lease is one grant of an item to a worker.
type Lease struct {
	Holder  string `json:"holder"`
	Attempt uint64 `json:"attempt"`
	Epoch   uint64 `json:"epoch"`
	Token   uint64 `json:"token"`
	Fence   string `json:"fence"`
}

// Terminal reports whether the item has ended.
func (i *Item) Terminal() bool {
	switch i.State {
	case contract.ItemSucceeded, contract.ItemFailed, contract.ItemCancelled, contract.ItemDeadLetter:
		return true
	}
	return false
}

func (i *Item) leased() bool {
	return i.State == contract.ItemLeased || i.State == contract.ItemRunning
}

func (i *Item) live(now uint64) bool { return i.leased() && !i.Lapsed && i.Until > now }

func (i *Item) heldUnder(lease contract.WorkItemLease, now uint64) bool {
	return i.live(now) && i.Tenant == lease.Tenant && i.Lease.Holder == lease.WorkerID &&
		i.Lease.Epoch == lease.LeaseEpoch && i.Lease.Token == lease.FencingToken
}

// fence makes every earlier lease invalid.
func (i *Item) fence() { i.Lease.Epoch, i.Lease.Token = i.Lease.Epoch+1, i.Lease.Token+1 }

func (i *Item) become(state contract.WorkItemState, now uint64) { i.State, i.UpdatedAt = state, now }

// Fence is the work_item_fence of the lease that was granted with an epoch.
func Fence(epoch uint64) string { return fmt.Sprintf("lease-fence-v1:%d", epoch) }

// after adds a span to a time without wrapping around.
func after(now, span uint64) uint64 { return now + min(span, math.MaxUint64-now) }

// Standing is what an item means to a claim. The store indexes and counts items
// by it, so that a claim reads only the items that it changes.
type Standing string

// The standings.
const (
	// Closed is a terminal item, or one that has not been filed yet.
	Closed Standing = ""
	// Blocked waits for its parents or its retry time, or is past its deadline.
	Blocked   Standing = "blocked"
	Claimable Standing = "claimable"
	InFlight  Standing = "in_flight"
	// Exhausted has lost the lease of its last attempt, and is yet to be made a dead letter.
	Exhausted Standing = "exhausted"
)

// File brings the item's standing up to date, and returns the time at which it must be filed
// again, if there is one. A deadline needs none: it is noticed when the item would win a claim.
func (i *Item) File(now uint64) (due *uint64) {
	i.Lapsed = i.leased() && !i.live(now)
	switch {
	case i.Terminal():
		i.Standing = Closed
	case i.live(now):
		i.Standing, due = InFlight, new(i.Until)
	case i.Lapsed && i.Lease.Attempt >= i.MaxAttempts:
		i.Standing = Exhausted
	case i.State != contract.ItemReady && !i.Lapsed, i.Deadline != nil && *i.Deadline < float64(now)/1000:
		i.Standing = Blocked
	case i.RetryAt > now:
		i.Standing, due = Blocked, new(i.RetryAt)
	default:
		i.Standing = Claimable
	}
	return due
}

// StandingAt is the standing that File would give.
func (i Item) StandingAt(now uint64) Standing {
	i.File(now)
	return i.Standing
}

// Load is a tenant's items, counted by their standing.
type Load struct{ Unfinished, InFlight uint64 }
