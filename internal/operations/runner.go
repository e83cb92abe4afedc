// Package operations is the front end of recorded operations: submit, look up,
// list and cancel, written once for every kind. It reads and settles the
// record, and leaves execution to a Runner.
package operations

import (
	"context"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/record"
)

// Order is a submission with the limits that the front end puts on its run. It
// is a workflow's input, so it holds no path, endpoint or secret.
type Order struct {
	record.Submission
	Bounds       maintenance.Bounds `json:"bounds,omitzero"`
	CleanupGrace time.Duration      `json:"cleanup_grace,omitzero"`
	// Attached says that the run is on an outside catalog. It only words the steps in Temporal's UI.
	Attached bool `json:"attached,omitzero"`
}

// Admission is a workflow's answer to a submission. One field is set at most;
// none means that the workflow under that id is for another request.
type Admission struct {
	Operation *contract.Operation `json:"operation,omitzero"`
	Refusal   *contract.Error     `json:"refusal,omitzero"`
}

// Observation is what Temporal knows of a run.
type Observation struct {
	// Ended is true only if the run will definitely never do anything again.
	Ended bool
	// Unattended says that it has waited for a worker for longer than the observer's patience.
	Unattended bool
	Progress   *contract.Progress
}

// Runner executes operations as workflows.
type Runner interface {
	Scheduler
	// Ready fails if Temporal cannot be reached, or lacks the namespace.
	Ready(ctx context.Context) error
	// Start runs the order's workflow, or joins the one under its id, and waits
	// for its admission. After an error, the order may still be admitted.
	Start(ctx context.Context, order Order) (Admission, error)
	// Withdraw ends the workflow under an id, and reports whether it had one that no worker ever saw.
	Withdraw(ctx context.Context, id string) (unseen bool, err error)
	// Observe needs no worker.
	Observe(ctx context.Context, run record.Run, patience time.Duration) (Observation, error)
	// GiveUp ends the workflow of a run that no worker takes up.
	GiveUp(ctx context.Context, run record.Run) error
	// Signal tells a run of a cancellation.
	Signal(ctx context.Context, run record.Run, by string) error
	// Unpause lets the steps of a run go on that were paused with Temporal's tools.
	Unpause(ctx context.Context, run record.Run) error
}
