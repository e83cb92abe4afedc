package record

import "context"

// Claim is a commit that was written, and may or may not be on main.
type Claim struct {
	Commit string `json:"commit"`
	Parent string `json:"parent"`
	Depth  uint64 `json:"depth"`
}

// Search is the result of looking for a claimed commit in history.
type Search struct {
	Landed bool
	// Next is where to go on if the limit ended the search, and empty if it is decided.
	Next    string
	Visited uint64
}

// Ledger is where a run says, before it commits, which commit may land. It holds one claim at
// most, so a run publishes once at most, however many attempts of it are alive.
type Ledger interface {
	// Claim durably records that a commit may land, and the result if it does. It fails if another
	// claim stands, and with ErrCancelled if the run was cancelled before its first claim.
	Claim(ctx context.Context, claim Claim, result Result) error
	// Withdraw removes the claim of a commit that is proven never to land.
	Withdraw(ctx context.Context, claim Claim) error
}

// Unrecorded is the Ledger of a direct run, which has one attempt and no record.
type Unrecorded struct{}

// Claim implements Ledger.
func (Unrecorded) Claim(context.Context, Claim, Result) error { return nil }

// Withdraw implements Ledger.
func (Unrecorded) Withdraw(context.Context, Claim) error { return nil }
