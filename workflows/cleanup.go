package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/operations"
)

// Cleanup expires old commits and deletes what no retained one reaches.
func Cleanup(ctx workflow.Context, order operations.Order) (Summary, error) {
	return run(ctx, order, func(ctx workflow.Context, o *operation) (ended *contract.Operation, err error) {
		o.record.State = contract.StateRunning
		summary := o.words("Expire old commits and delete unreachable files", "Expire snapshots and delete their files")
		err = execute(ctx, bounded, summary, acts.ReclaimFiles, order.CleanupGrace).Get(ctx, &ended)
		return ended, err
	})
}
