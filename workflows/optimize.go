package workflows

import (
	"fmt"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
)

// spreadChange marks the histories in which a table's tasks were handed out.
// It is recorded when that first happens.
const spreadChange = "spread-tasks"

// Optimize plans, rewrites slice by slice, and publishes one commit.
func Optimize(ctx workflow.Context, order operations.Order) (Summary, error) {
	return run(ctx, order, func(ctx workflow.Context, o *operation) (*contract.Operation, error) {
		steps := &optimize{operation: o, step: activities.OptimizeStep{Bounds: order.Bounds}, spreads: true}
		err := steps.run(ctx)
		return steps.step.Ended, err
	})
}

// optimize is the state of an optimize between its steps.
type optimize struct {
	*operation
	step activities.OptimizeStep
	// spreads is false in a history that a worker of the first release took past a stored plan.
	spreads bool
}

func (o *optimize) run(ctx workflow.Context) error {
	err := o.do(ctx, acts.PlanTables, o.words("Pin the head of main and order the tables", "List the catalog's tables"))
	for err == nil && o.step.Ended == nil && !o.step.Cursor.Done() {
		err = o.rewrite(ctx)
	}
	if err != nil || o.step.Ended != nil {
		return err
	}
	// For all that the workflow knows from here on, a commit may have landed.
	if o.step.Cursor.Stop != contract.DeferCancelled {
		o.record.State = contract.StatePublishing
	}
	if o.current && (o.step.Cursor.Stop == contract.DeferCancelled || o.order.Attached) {
		return o.do(ctx, acts.RecordEnd, "Record the outcome")
	}
	return o.do(ctx, acts.PublishCommit, o.words("Publish the staged tables as one commit", "Record the outcome"))
}

func (o *optimize) rewrite(ctx workflow.Context) error {
	cursor := o.step.Cursor
	if cursor.Spread != nil {
		o.spreads = workflow.GetVersion(ctx, spreadChange, workflow.DefaultVersion, 1) == 1
	}
	if cursor.Spread != nil && o.spreads {
		if err := o.spread(ctx, cursor.Spread); err != nil {
			return err
		}
	}
	return o.do(ctx, acts.RewriteTables, fmt.Sprintf("%s from table %d of %d", o.words("Rewrite", "Rewrite and publish"), cursor.Next+1, cursor.Total))
}

// spread runs a stored plan's tasks in a child workflow, so that this history does not grow with them.
func (o *optimize) spread(ctx workflow.Context, plan *maintenance.Spread) error {
	info, summary := workflow.GetInfo(ctx), fmt.Sprintf("Run the %d tasks of %s", plan.Tasks, literal(plan.Table))
	workflow.SetCurrentDetails(ctx, summary)
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: info.WorkflowExecution.ID + "-" + plan.Plan, TaskQueue: TaskQueueOf(info.TaskQueueName), StaticSummary: summary,
	})
	run := record.Run{OperationID: info.WorkflowExecution.ID, RunID: info.WorkflowExecution.RunID}
	start := TableTasksState{Next: activities.TaskBatch{Run: run, Step: o.step}, Progress: o.step.Cursor.Progress()}
	return workflow.ExecuteChildWorkflow(ctx, TableTasksType, start).Get(ctx, nil)
}

func (o *optimize) do(ctx workflow.Context, activity any, summary string) error {
	o.step.Spreads = o.spreads
	var next activities.OptimizeStep
	if err := execute(ctx, bounded, summary, activity, o.step).Get(ctx, &next); err != nil {
		return err
	}
	o.step = next
	o.record.State, o.record.InputCommit = contract.StateRunning, next.Cursor.Commit
	o.record.Progress = new(next.Cursor.Progress())
	return nil
}

// literal keeps a table's key from being read as Markdown in Temporal's UI, and within a summary's size.
func literal(key string) string { return fmt.Sprintf("`%.100s`", strings.ReplaceAll(key, "`", "'")) }
