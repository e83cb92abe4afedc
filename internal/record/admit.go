package record

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/oklog/ulid/v2"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// Submission is a request to run an operation under an id.
type Submission struct {
	OperationID string                    `json:"operation_id"`
	Graph       string                    `json:"graph"`
	Lifetime    string                    `json:"lifetime"`
	Actor       string                    `json:"actor"`
	Request     contract.OperationRequest `json:"request"`
	Terms
}

// Terms are what the front end adds to a submission. They are no part of the request.
type Terms struct {
	// Slots is how many operations may run at once. 0 is one.
	Slots int `json:"slots,omitzero"`
	// AdmitBy, if set, is the time after which the submission is refused.
	AdmitBy time.Time `json:"admit_by,omitzero"`
}

// Digest is equal for submissions that are the same request, whatever their ids.
func (s Submission) Digest() string {
	s.OperationID, s.Terms = "", Terms{}
	encoded, _ := json.Marshal(s) // it holds strings that were decoded from JSON, and numbers
	sum := sha256.Sum256(encoded)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// MintedMS returns the time in an operation id, and refuses an id that is not a canonical ULID.
func MintedMS(id string) (uint64, error) {
	parsed, err := ulid.ParseStrict(id)
	if err != nil || parsed.String() != id {
		return 0, fault.Invalid("operation_id is not a canonical ULID: 26 upper-case Crockford base32 characters, the first at most 7")
	}
	return parsed.Time(), nil
}

// Retained returns the operation that the submission repeats, or nil if its id is new.
func (r *Record) Retained(s Submission) (*Entry, error) {
	entry := r.Find(s.OperationID)
	if entry != nil && entry.RequestDigest != s.Digest() {
		return nil, mustFix(fault.New(contract.CodeConflict,
			"%s operation %s was submitted with another request, graph or actor; mint a new id", contract.PrefixRequestMismatch, s.OperationID))
	}
	return entry, nil
}

func mustFix(refusal *contract.Error) error {
	refusal.Disposition.Action = contract.RemedyFix
	return refusal
}

// Admissible returns the first reason that a new id cannot be accepted now.
func (r *Record) Admissible(s Submission, now time.Time) error {
	minted, err := MintedMS(s.OperationID)
	mark, busy := r.markFor(s.OperationID), r.Busy(s)
	switch {
	case err != nil:
		return err
	case r.Deployment != nil:
		return fault.Conflict("deployment %s is outstanding; submit again when it has finished, or finish it with `graphkeep cluster apply`", r.Deployment.ID)
	case mark != nil && minted <= *mark:
		return mustFix(fault.New(contract.CodeConflict, "%s the record has forgotten operations with ids up to %s, so this one might have run; mint a new id after that time",
			contract.PrefixIDExpired, ulid.Time(*mark).UTC().Format(time.RFC3339Nano)))
	case minted > ulid.Timestamp(now.Add(MaxSkew)):
		return fault.Invalid("operation_id is dated more than a minute ahead of the server's clock; check the clock that minted it")
	case busy != nil:
		return busy
	case len(r.Unresolved) >= MaxUnresolved:
		return fault.Conflict("%d publications are in doubt; a new commit on the main of their graphs, "+
			"or of their tables in a catalog, lets the server settle them", len(r.Unresolved))
	case !s.AdmitBy.IsZero() && now.After(s.AdmitBy):
		return fault.Unavailable("the submission reached a worker after its deadline, by that worker's clock")
	}
	return nil
}

// Admit puts a new operation in a slot for one workflow run. If the id is
// retained already, it changes nothing and returns that entry, whichever run has it.
func (r *Record) Admit(s Submission, runID, nonce string, now time.Time) (*Entry, error) {
	if entry, err := r.Retained(s); entry != nil || err != nil {
		return entry, err
	}
	if err := r.Admissible(s, now); err != nil {
		return nil, err
	}
	outcome := contract.Outcome{Kind: s.Request.Kind}
	if s.Request.Confirm != nil {
		outcome = CleanupOutcome(!*s.Request.Confirm)
	}
	entry := &Entry{RunID: runID, Operation: contract.Operation{
		OperationID: s.OperationID, RequestDigest: s.Digest(), Graph: s.Graph, SchemaIdentityDomain: s.Lifetime,
		SettlementBranch: Branch, Request: s.Request, Principal: s.Actor, AcceptedAt: now.UTC(),
		State: contract.StateAccepted, Nonce: nonce, Outcome: outcome,
	}}
	r.setRunning(append(r.Running(), entry))
	return entry, nil
}
