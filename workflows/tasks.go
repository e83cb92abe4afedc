package workflows

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"
	"go.temporal.io/sdk/workflow"

	"github.com/graphkeep/graphkeep/activities"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
)

const (
	// TableTasksType is the Temporal type of TableTasks, and ProgressMemo the key of its contract.Progress.
	TableTasksType = "table-tasks"
	ProgressMemo   = "progress"

	// window bounds the batches that are waiting or running.
	window = 64
	// batchesPerHistory bounds one history, at about 2,000 events.
	batchesPerHistory = 256
)

// TaskQueueOf names the queue for the tasks of the operations on another. Its activities are heavy, so a
// worker takes few at once, and they hold up no other step. Workers of the first release do not poll it.
func TaskQueueOf(operations string) string { return operations + "-tasks" }

// TableTasksState is the input of TableTasks.
type TableTasksState struct {
	// Next is the first batch that has not been handed out.
	Next     activities.TaskBatch `json:"next"`
	Progress contract.Progress    `json:"progress"`
}

// TableTasks hands the batches of one table's stored plan out to all workers. Their results are in
// storage, where the operation's next step collects them.
func TableTasks(ctx workflow.Context, state TableTasksState) error {
	batches := state.Next.Step.Cursor.Spread.Batches
	t := &tableTasks{TableTasksState: state, end: min(state.Next.Batch+batchesPerHistory, batches)}
	t.show(ctx)
	lanes := workflow.NewWaitGroup(ctx)
	for range min(window, t.end-t.Next.Batch) {
		lanes.Go(ctx, t.lane)
	}
	lanes.Wait(ctx)
	if t.stopped || t.Next.Batch == batches {
		return t.err
	}
	return workflow.NewContinueAsNewError(ctx, TableTasksType, t.TableTasksState)
}

type tableTasks struct {
	TableTasksState
	// end is the first batch that is left to the next history.
	end     int
	stopped bool
	err     error
}

// lane runs one batch after another.
func (t *tableTasks) lane(ctx workflow.Context) {
	for !t.stopped && t.Next.Batch < t.end {
		batch := t.Next
		t.Next.Batch++
		var done maintenance.BatchResult
		summary := fmt.Sprintf("Batch %d of %d", batch.Batch+1, batch.Step.Cursor.Spread.Batches)
		err := attempt(ctx, bounded, summary, acts.RunTasks, batch).Get(ctx, &done)
		t.stopped, t.err = t.stopped || done.Stopped || err != nil, cmp.Or(t.err, err)
		t.Progress.TasksDone += done.Tasks
		t.Progress.BytesDone += done.Bytes
		t.show(ctx)
	}
}

// show puts the progress where Temporal's UI and a lookup find it. A memo can be read with no worker.
func (t *tableTasks) show(ctx workflow.Context) {
	p := t.Progress
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("%s: %d of %d tasks, %s of %s",
		literal(p.Table), p.TasksDone, p.TasksTotal, humanize.IBytes(p.BytesDone), humanize.IBytes(p.BytesTotal)))
	_ = workflow.UpsertMemo(ctx, map[string]any{ProgressMemo: p}) // it fails only for what JSON cannot hold
}
