package record

import (
	"cmp"
	"errors"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

var (
	// ErrNotActive means that the run does not hold the slot, and must do nothing more.
	ErrNotActive = errors.New("the run does not hold the slot")
	// ErrClaimed means that a commit of the run may have landed, and must be decided first.
	ErrClaimed = errors.New("another attempt has claimed a commit")
)

// Run is one workflow run of an operation.
type Run struct {
	OperationID string `json:"operation_id"`
	RunID       string `json:"run_id"`
}

// Run returns the run that the entry admitted.
func (e *Entry) Run() Run { return Run{e.OperationID, e.RunID} }

// Start moves an accepted operation to running. input is the commit that it reads.
func (r *Record) Start(run Run, input string, now time.Time) error {
	entry := r.edit(run)
	if entry == nil {
		return ErrNotActive
	}
	if entry.State == contract.StateAccepted {
		entry.State, entry.Timings.QueuedMS = contract.StateRunning, new(uint64(max(now.Sub(entry.AcceptedAt), 0).Milliseconds()))
	}
	// A repeated first step may pin a newer commit. Finish records the one that was used.
	entry.InputCommit = cmp.Or(entry.InputCommit, input)
	return nil
}

// Claim moves the operation to publishing, with the one commit that may land.
// Only the first claim yields to a cancellation.
func (r *Record) Claim(run Run, claim Claim, result Result) error {
	entry := r.edit(run)
	switch {
	case entry == nil:
		return ErrNotActive
	case entry.Claim != nil && *entry.Claim != claim:
		return ErrClaimed
	case entry.Cause != "" && entry.State != contract.StatePublishing:
		return ErrCancelled
	}
	entry.State, entry.Claim = contract.StatePublishing, &claim
	entry.absorb(result)
	return nil
}

// Withdraw removes the claim of a commit that is proven never to land.
func (r *Record) Withdraw(run Run, claim Claim) error {
	entry := r.edit(run)
	if entry == nil {
		return ErrNotActive
	}
	if entry.Claim != nil && *entry.Claim == claim {
		entry.Claim = nil
	}
	return nil
}

// absorb keeps what a result says, and what it leaves unsaid.
func (e *Entry) absorb(result Result) {
	switch given := result.Outcome; {
	case given.Kind == "":
	case e.Tally != nil && e.Tally.Done > 0:
		// The tables are the tally's. An attempt that was superseded knows only some of them.
		e.Outcome.StartAt, e.Outcome.ResumeAt, e.Outcome.Artifact = given.StartAt, given.ResumeAt, given.Artifact
		e.Outcome.Warning = given.Warning
	default:
		e.Outcome = given
	}
	e.InputCommit = cmp.Or(result.Input, e.InputCommit)
	e.Timings.ComputeMS = cmp.Or(result.Timings.ComputeMS, e.Timings.ComputeMS)
	e.Timings.GateHoldMS = cmp.Or(result.Timings.GateHoldMS, e.Timings.GateHoldMS)
}

// Finish ends a run that completed its steps or stopped for a cancellation.
// The result names a commit exactly if the claimed one landed.
func (r *Record) Finish(run Run, result Result) error {
	entry := r.edit(run)
	if entry == nil {
		return ErrNotActive
	}
	if claim := entry.Claim; claim != nil && claim.Commit != result.Commit || claim == nil && result.Commit != "" {
		return ErrClaimed
	}
	entry.absorb(result)
	r.vacate(run)
	if entry.Cause != "" && !entry.outranCancellation(result.Commit) {
		r.unpublished(entry, contract.StateCancelled, entry.Cause)
	} else {
		r.succeed(entry, result.Commit)
	}
	return nil
}

// outranCancellation reports whether a run that ends with commit, or with none, was past cancelling. An optimize
// sees its publication through once it has begun, even if nothing is left to publish. Others stop anywhere.
func (e *Entry) outranCancellation(commit string) bool {
	if e.Request.Kind == contract.KindCleanup || e.Tally != nil {
		return commit != ""
	}
	return e.State == contract.StatePublishing
}

// FinishLanded ends a run whose claimed commit landed, though the attempt that
// made it did not say so. An optimize has then done all its work. A cleanup has
// not, so its record keeps the fault that stopped it, if there was one.
func (r *Record) FinishLanded(run Run, claim Claim, reason, correlationID string) error {
	if err := r.Finish(run, Result{Commit: claim.Commit}); err != nil {
		return err
	}
	if ended := r.Find(run.OperationID); reason != "" && ended.Request.Kind == contract.KindCleanup {
		ended.Reason, ended.CorrelationID = fault.Cut(StoppedShort+"its commit, with files left to delete: "+reason), correlationID
	}
	return nil
}

// Fail ends a run that cannot go on. If it has a claim, its outcome is in doubt.
func (r *Record) Fail(run Run, reason, correlationID string) error {
	entry := r.edit(run)
	if entry == nil {
		return ErrNotActive
	}
	if entry.Cause != "" && entry.State != contract.StatePublishing {
		r.abandon(entry, contract.StateCancelled, entry.Cause)
		return nil
	}
	entry.CorrelationID = correlationID
	r.abandon(entry, contract.StateFailed, fault.Cut(reason))
	return nil
}

// Interrupt ends a run whose workflow has definitely ended, if it still has a slot.
func (r *Record) Interrupt(run Run) {
	if r.Holds(run) {
		r.abandon(r.edit(run), contract.StateInterrupted, "the workflow ended before the operation did")
	}
}

// GiveUp is Interrupt, but a run that was being cancelled ends as cancelled.
func (r *Record) GiveUp(run Run) {
	if entry := r.Held(run); entry != nil && entry.Cause != "" {
		r.abandon(r.edit(run), contract.StateCancelled, entry.Cause)
	} else {
		r.Interrupt(run)
	}
}

// abandon frees the slot of an entry, which is a copy, without a commit known to have landed.
func (r *Record) abandon(entry *Entry, state contract.OperationState, reason string) {
	r.vacate(entry.Run())
	if tally := entry.Tally; tally != nil && len(tally.Ahead) > 1 && entry.resumes() && state == contract.StateFailed {
		// The table in hand may stop every run, and must not starve those after it.
		r.resumeAt(entry.SchemaIdentityDomain, tally.Ahead[1])
	}
	if entry.Claim == nil {
		r.unpublished(entry, state, reason)
		return
	}
	if entry.Tally != nil {
		entry.editTally().Stopped = reason
	}
	r.Unresolved = append(r.Unresolved, entry)
}

// resumes reports whether the operation starts where the last one like it stopped.
func (e *Entry) resumes() bool {
	return e.Request.Kind == contract.KindOptimize && e.Request.Tables == nil
}

func (r *Record) unpublished(entry *Entry, state contract.OperationState, reason string) {
	if entry.Tally != nil {
		r.stopShort(entry, state, reason)
		return
	}
	entry.Outcome = Unpublished(entry.Outcome, state == contract.StateCancelled)
	r.end(entry, state, reason)
}

func (r *Record) succeed(entry *Entry, commit string) {
	var reason string
	if entry.Cause != "" {
		reason = "a cancellation arrived after the publication started: " + entry.Cause
	}
	if entry.resumes() {
		r.resumeAt(entry.SchemaIdentityDomain, entry.Outcome.ResumeAt)
	}
	entry.PublishedCommit, entry.CorrelationID = commit, ""
	r.end(entry, contract.StateSucceeded, reason)
}

func (r *Record) resumeAt(lifetime, table string) {
	if table == "" {
		delete(r.Resume, lifetime)
		return
	}
	if r.Resume == nil {
		r.Resume = map[string]string{}
	}
	r.Resume[lifetime] = table
}

// end makes an entry terminal, and evicts the oldest if there are too many.
func (r *Record) end(entry *Entry, state contract.OperationState, reason string) {
	entry.State, entry.Reason, entry.Claim, entry.Resolution = state, reason, nil, nil
	entry.Tally = nil
	r.Terminal = append(r.Terminal, entry)
	r.noteTroubles(entry)
	r.evict()
}
