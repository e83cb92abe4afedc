package record

import (
	"errors"
	"maps"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// ErrSuperseded means that a later attempt acts for the run, so this one must do nothing more.
var ErrSuperseded = errors.New("another attempt has taken the run over")

// ReasonUnknowable ends an operation as unsettled if a table's commit may or may not have landed, and no other did.
const ReasonUnknowable = "table_gone"

// Verdict is what is known of a claimed commit to one table.
type Verdict int

// The verdicts.
const (
	InDoubt Verdict = iota
	Landed
	// Lost is a commit that has not landed, and never will.
	Lost
	// Unknowable is a commit whose table no longer shows what became of it, as after a drop or a rename.
	Unknowable
)

// Tally is how far a run has come that publishes table by table. The entry's outcome holds the tables that are done,
// so it is true however the run ends. A Tally inside a Record is never modified.
type Tally struct {
	// Attempt is the one attempt that may change the tally or its claim.
	Attempt string `json:"attempt"`
	// Listing names the journal's list of the run's Total tables.
	Listing string `json:"listing,omitzero"`
	Total   int    `json:"total"`
	Done    int    `json:"done"`
	// Ahead holds the keys of the tables after those, as far as an outcome lists them.
	Ahead []string `json:"ahead,omitempty"`
	// Landed and Unknowable count commits by their verdicts.
	Landed      int   `json:"landed,omitzero"`
	Unknowable  int   `json:"unknowable,omitzero"`
	SourceBytes int64 `json:"source_bytes,omitzero"`
	// Claimed is the next table's outcome if the claim lands.
	// It becomes InHand in a cleanup, which has files to delete yet.
	Claimed *contract.TableOutcome `json:"claimed,omitzero"`
	InHand  *contract.TableOutcome `json:"in_hand,omitzero"`
	// Stopped is why a run left the slot with its claim in doubt.
	Stopped string `json:"stopped,omitzero"`
}

// miscounted reports whether an entry has a tally that no transition could have made.
func (e *Entry) miscounted() bool {
	tally := e.Tally
	if tally == nil {
		return false
	}
	counted := tally.Done
	if tally.Claimed != nil || tally.InHand != nil {
		counted++
	}
	return tally.Done < 0 || counted > tally.Total || (e.Claim == nil) != (tally.Claimed == nil)
}

// editTally gives an entry that is a copy its own tally, and returns that for changing.
func (e *Entry) editTally() *Tally {
	e.Tally = new(*e.Tally)
	return e.Tally
}

// conclude adds the next tables to the outcome.
func (e *Entry) conclude(tables ...contract.TableOutcome) {
	tally, outcome := e.editTally(), &e.Outcome
	outcome.Tables, outcome.MoreTables = slices.Clip(outcome.Tables), maps.Clone(outcome.MoreTables)
	for _, table := range tables {
		List(outcome, table)
		tally.Done++
		tally.Ahead, tally.InHand = tally.Ahead[min(1, len(tally.Ahead)):], nil
		if table.Outcome == contract.TableOptimized {
			tally.SourceBytes += int64(table.SourceBytes)
		}
		if outcome.Kind == contract.KindCleanup {
			outcome.FilesRemoved = new(*outcome.FilesRemoved + table.FilesRemoved)
			outcome.BytesRemoved = new(*outcome.BytesRemoved + table.BytesRemoved)
		}
	}
}

// decide ends the entry's claim.
func (e *Entry) decide(verdict Verdict) {
	tally := e.editTally()
	claimed := *tally.Claimed
	e.Claim, tally.Claimed = nil, nil
	switch verdict {
	case Landed:
		tally.Landed++
		tally.InHand = &claimed
		if e.Request.Kind != contract.KindCleanup {
			e.conclude(claimed)
		}
	case Unknowable:
		tally.Unknowable++
		const detail = "the table was dropped, renamed or changed while its commit was in doubt, " +
			"so whether that landed is not known"
		e.conclude(Undone(claimed, contract.TableFailed, "", detail))
	}
}

// stopShort ends a run that publishes table by table before its last table. Once one has landed, that is a success.
func (r *Record) stopShort(entry *Entry, state contract.OperationState, reason string) {
	if inHand := entry.Tally.InHand; inHand != nil {
		entry.conclude(*inHand)
	}
	rest := make([]contract.TableOutcome, entry.Tally.Total-entry.Tally.Done)
	for i := range rest {
		rest[i] = contract.TableOutcome{Outcome: contract.TableDeferred, Detail: "the run stopped before it was done"}
		if state == contract.StateCancelled {
			rest[i].Reason, rest[i].Detail = contract.DeferCancelled, ""
		}
		if i < len(entry.Tally.Ahead) {
			rest[i].TypeKey = entry.Tally.Ahead[i]
		}
	}
	entry.conclude(rest...)
	switch {
	case entry.Tally.Landed > 0:
		state, reason = contract.StateSucceeded, fault.Cut(StoppedShort+"it had published: "+reason)
	case entry.Tally.Unknowable > 0:
		state, reason = contract.StateUnsettled, ReasonUnknowable
	}
	r.end(entry, state, reason)
}

// SettleTable applies the verdict on the claim of an unresolved run that publishes table by table.
func (r *Record) SettleTable(id string, verdict Verdict) {
	i := r.unresolved(id)
	if i < 0 || verdict == InDoubt {
		return
	}
	entry := new(*r.Unresolved[i])
	r.Unresolved = slices.Delete(r.Unresolved, i, i+1)
	entry.decide(verdict)
	r.stopShort(entry, contract.StateFailed, entry.Tally.Stopped)
}
