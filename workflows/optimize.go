package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/operations"
)

// Optimize plans, rewrites slice by slice, and publishes one commit.
func Optimize(ctx workflow.Context, order operations.Order) (Summary, error) {
	return run(ctx, order, func(ctx workflow.Context, o *operation) (*contract.Operation, error) {
		step := activities.OptimizeStep{Bounds: order.Bounds}
		do := func(activity any, summary string) error {
			var next activities.OptimizeStep
			if err := execute(ctx, bounded, summary, activity, step).Get(ctx, &next); err != nil {
				return err
			}
			step = next
			o.record.State, o.record.InputCommit, o.record.Progress = contract.StateRunning, step.Cursor.Commit, new(step.Cursor.Progress())
			return nil
		}

		err := do(acts.PlanTables, "Pin the head of main and order the tables")
		for err == nil && step.Ended == nil && !step.Cursor.Done() {
			err = do(acts.RewriteTables, fmt.Sprintf("Rewrite from table %d of %d", step.Cursor.Next+1, step.Cursor.Total))
		}
		if err == nil && step.Ended == nil {
			// For all that the workflow knows from here on, a commit may have landed.
			if step.Cursor.Stop != contract.DeferCancelled {
				o.record.State = contract.StatePublishing
			}
			err = do(acts.PublishCommit, "Publish the staged tables as one commit")
		}
		return step.Ended, err
	})
}
