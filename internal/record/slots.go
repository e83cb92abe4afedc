package record

import (
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tablekey"
)

// MaxSlots bounds the size of the record.
const MaxSlots = 16

// Running returns the operations that hold a slot, the first accepted first.
func (r *Record) Running() []*Entry {
	if r.Active == nil {
		return nil
	}
	return append([]*Entry{r.Active}, r.Beside...)
}

func (r *Record) setRunning(entries []*Entry) {
	r.Active, r.Beside = nil, nil
	if len(entries) > 0 {
		r.Active = entries[0]
	}
	if len(entries) > 1 {
		r.Beside = entries[1:]
	}
}

// Held returns the entry of a run that has a slot, or nil.
func (r *Record) Held(run Run) *Entry {
	for _, entry := range r.Running() {
		if entry.Run() == run {
			return entry
		}
	}
	return nil
}

// Holds reports whether run has a slot.
func (r *Record) Holds(run Run) bool { return r.Held(run) != nil }

// edit puts a copy of a run's entry in its slot, and returns it for changing. It is nil if the run has no slot.
func (r *Record) edit(run Run) *Entry {
	running := r.Running()
	i := slices.Index(running, r.Held(run))
	if i < 0 {
		return nil
	}
	running[i] = new(*running[i])
	r.setRunning(running)
	return running[i]
}

func (r *Record) vacate(run Run) {
	r.setRunning(slices.DeleteFunc(r.Running(), func(e *Entry) bool { return e.Run() == run }))
}

// Busy refuses a submission for which there is no slot, or whose tables another run may have.
func (r *Record) Busy(s Submission) error {
	running := r.Running()
	busy := func(other *Entry, format string, args ...any) error {
		return fault.New(contract.CodeTooManyRequests, "operation "+other.OperationID+" is active "+format, args...)
	}
	switch {
	case len(running) == 0:
		return nil
	case s.Slots <= 1:
		return busy(running[0], "in this cluster, which runs one at a time")
	case len(running) >= s.Slots:
		return busy(running[0], "in this cluster, whose %d slots are all taken", s.Slots)
	}
	for _, other := range running {
		if other.SchemaIdentityDomain == s.Lifetime && tablekey.MayOverlap(other.Request.Tables, s.Request.Tables) {
			return busy(other, "on tables that this one may need")
		}
	}
	return nil
}
