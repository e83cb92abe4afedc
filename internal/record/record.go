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
	// Active is the first of the operations that hold a slot, and Beside holds the others. Running has them all.
	Active *Entry   `json:"active,omitzero"`
	Beside []*Entry `json:"beside,omitempty"`
	// Unresolved holds publications in doubt, which have left the slot.
	Unresolved []*Entry `json:"unresolved,omitempty"`
	// Terminal is in the order of ending.
	Terminal []*Entry `json:"terminal,omitempty"`
	// MarkMS is the time of the newest evicted id, if there is one. It never falls.
	MarkMS *uint64 `json:"mark_ms,omitzero"`
	// OwnMarkMS is the same for the ids that the server mints for itself.
	OwnMarkMS *uint64   `json:"own_mark_ms,omitzero"`
	Troubles  []Trouble `json:"troubles,omitempty"`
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
func (r *Record) Open() []*Entry { return slices.Concat(r.Unresolved, r.Running()) }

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
