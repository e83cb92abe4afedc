// Package record is the cluster's durable operation record: the one object that
// decides whether an id may run, and says what became of it. Its transitions
// are pure and idempotent, and Keeper applies them by compare-and-swap.
package record

import (
	"maps"
	"slices"
	"time"

	"github.com/graphkeep/graphkeep/contract"
)

// Branch is the one branch that operations settle on.
const Branch = "main"

// The record's limits.
const (
	MaxTerminal   = 32
	MaxUnresolved = 4
	// MaxSkew is how far ahead of the server's clock an id may be dated.
	MaxSkew = time.Minute
)

// Record is the state of all recorded operations of one cluster.
type Record struct {
	Counter uint64 `json:"counter"`
	Ledger  string `json:"ledger"`
	// Active holds the cluster's one slot.
	Active *Entry `json:"active,omitzero"`
	// Unresolved holds publications in doubt, which have left the slot.
	Unresolved []*Entry `json:"unresolved,omitempty"`
	// Terminal is in the order of ending.
	Terminal []*Entry `json:"terminal,omitempty"`
	// MarkMS is the time of the newest evicted id, if there is one. It never falls.
	MarkMS *uint64 `json:"mark_ms,omitzero"`
	// Resume maps a graph's lifetime to the table that its next full run starts at.
	Resume     map[string]string `json:"resume,omitempty"`
	Deployment *Deployment       `json:"deployment,omitzero"`
}

// Entry is an operation with what only the cluster needs to know of it. An
// Entry inside a Record is never modified: a transition puts a copy in its place.
type Entry struct {
	contract.Operation `json:"operation"`
	// RunID is the one workflow run that may act for the operation.
	RunID string `json:"run_id"`
	// Cause is the first reason to cancel.
	Cause string `json:"cause,omitzero"`
	// Claim is the one commit of the operation that may be on main, or land yet.
	Claim *Claim `json:"claim,omitzero"`
	// Tally is set while a run on an attached catalog has not ended.
	Tally *Tally `json:"tally,omitzero"`
}

// Deployment is a change of the cluster that has begun and not finished.
type Deployment struct {
	ID string `json:"id"`
}

// Entries returns every retained operation: the terminal ones, the unresolved, then the active.
func (r *Record) Entries() []*Entry { return slices.Concat(r.Terminal, r.Open()) }

// Open returns the operations that have not ended.
func (r *Record) Open() []*Entry {
	if r.Active == nil {
		return r.Unresolved
	}
	return append(slices.Clip(r.Unresolved), r.Active)
}

// Find returns a retained operation, or nil.
func (r *Record) Find(id string) *Entry {
	for _, entry := range r.Entries() {
		if entry.OperationID == id {
			return entry
		}
	}
	return nil
}

// InDoubt reports whether an operation is an unresolved publication.
func (r *Record) InDoubt(id string) bool { return r.unresolved(id) >= 0 }

func (r *Record) unresolved(id string) int {
	return slices.IndexFunc(r.Unresolved, func(e *Entry) bool { return e.OperationID == id })
}

// Clone returns a copy that transitions may be applied to.
func (r *Record) Clone() *Record {
	clone := *r
	clone.Unresolved, clone.Terminal, clone.Resume = slices.Clone(r.Unresolved), slices.Clone(r.Terminal), maps.Clone(r.Resume)
	return &clone
}

// edit puts a copy of the active entry in the slot, and returns it for changing.
func (r *Record) edit() *Entry {
	r.Active = new(*r.Active)
	return r.Active
}
