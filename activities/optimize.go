package activities

import (
	"context"
	"errors"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/record"
)

// OptimizeStep is the input and the result of each step of an optimize.
type OptimizeStep struct {
	Bounds maintenance.Bounds `json:"bounds"`
	Cursor maintenance.Cursor `json:"cursor,omitzero"`
	// Spreads says that the workflow can hand a stored plan's tasks out. One of the first release cannot.
	Spreads bool `json:"spreads,omitzero"`
	// Ended is set once the operation has left the slot.
	Ended *contract.Operation `json:"ended,omitzero"`
}

func (a *Activities) optimizeOf(s *session, step OptimizeStep) *maintenance.Optimize {
	if step.Cursor.Total > 0 {
		s.report(step.Cursor.Progress())
	}
	run := &maintenance.Optimize{
		Warehouse: s.warehouse(), Bounds: step.Bounds, Tables: s.entry.Request.Tables, About: s.about(),
		Log: s.log, Progress: s.report, Tasks: a.Tasks, Spreads: step.Spreads, Book: s.book,
		Options: s.entry.Request.RewriteOptions(),
	}
	if s.site.Attached() {
		run.Memo = s.site.Journal()
	}
	return run
}

// PlanTables pins the commit to read and the order of the tables.
func (a *Activities) PlanTables(ctx context.Context, step OptimizeStep) (_ OptimizeStep, err error) {
	step.Ended, err = a.step(ctx, runOf(ctx), func(ctx context.Context, s *session) (err error) {
		if err := s.takeOver(ctx); err != nil {
			return err
		}
		planning := ctx
		if s.site.Attached() {
			// A catalog that is away can keep its listing waiting for minutes.
			planning = s.stoppable
		}
		run := a.optimizeOf(s, step)
		step.Cursor, err = run.Plan(planning, s.resumeAt)
		if err != nil && errors.Is(context.Cause(planning), record.ErrCancelled) {
			return s.finishUnpublished(ctx, run, record.Result{})
		}
		if err != nil {
			return err
		}
		return s.start(ctx, step.Cursor.Commit)
	})
	return step, err
}

// RewriteTables stages as many tables as fit in one time slice, or stores the plan of a large one.
func (a *Activities) RewriteTables(ctx context.Context, step OptimizeStep) (_ OptimizeStep, err error) {
	step.Ended, err = a.step(ctx, runOf(ctx), func(ctx context.Context, s *session) (err error) {
		if err := s.takeOver(ctx); err != nil {
			return err
		}
		step.Cursor, err = a.optimizeOf(s, step).Rewrite(s.stoppable, step.Cursor)
		return err
	})
	return step, err
}

// TaskBatch is the input of RunTasks.
type TaskBatch struct {
	// Run is the operation's. The activity's own workflow is a child of that.
	Run record.Run `json:"run"`
	// Step has the stored plan in its cursor, and Batch is the number of one of the plan's batches.
	Step  OptimizeStep `json:"step"`
	Batch int          `json:"batch"`
}

// RunTasks runs one batch of a stored plan.
func (a *Activities) RunTasks(ctx context.Context, batch TaskBatch) (done maintenance.BatchResult, _ error) {
	ended, err := a.step(ctx, batch.Run, func(_ context.Context, s *session) (err error) {
		done, err = a.optimizeOf(s, batch.Step).RunBatch(s.stoppable, batch.Step.Cursor, batch.Batch)
		return err
	})
	done.Stopped = done.Stopped || ended != nil
	return done, err
}

// PublishCommit publishes what was staged as one commit, and records the end of the operation.
func (a *Activities) PublishCommit(ctx context.Context, step OptimizeStep) (_ OptimizeStep, err error) {
	step.Ended, err = a.step(ctx, runOf(ctx), func(ctx context.Context, s *session) error {
		if err := s.takeOver(ctx); err != nil {
			return err
		}
		return s.publish(ctx, a.optimizeOf(s, step), step.Cursor)
	})
	return step, err
}

// RecordEnd is PublishCommit for a run that has nothing left to publish, under a name that says so in Temporal's UI.
func (a *Activities) RecordEnd(ctx context.Context, step OptimizeStep) (OptimizeStep, error) {
	return a.PublishCommit(ctx, step)
}

// publish discards staged files only when no attempt can publish them any more: behind the claim
// of a commit that landed, or after the operation's end.
func (s *session) publish(ctx context.Context, run *maintenance.Optimize, cursor maintenance.Cursor) error {
	if landed, err := s.decideClaim(ctx, Failure{}); landed || err != nil {
		return err
	}
	result, err := run.Publish(ctx, cursor, s)
	if err != nil && !errors.Is(err, record.ErrCancelled) {
		return err
	}
	if result.Commit != "" {
		run.Discard(ctx)
		return s.finish(ctx, result)
	}
	return s.finishUnpublished(ctx, run, result)
}

func (s *session) finishUnpublished(ctx context.Context, run *maintenance.Optimize, result record.Result) error {
	if err := s.finish(ctx, result); err != nil {
		return err
	}
	s.discardIfUnpublished(ctx, run)
	return nil
}

// discardIfUnpublished goes by the record, since another attempt may have ended the operation in another way.
func (s *session) discardIfUnpublished(ctx context.Context, run *maintenance.Optimize) {
	current, err := s.keeper.Read(context.WithoutCancel(ctx))
	if err != nil {
		return
	}
	entry := current.Find(s.run.OperationID)
	if entry != nil && entry.Run() == s.run && entry.State.Terminal() && entry.PublishedCommit == "" {
		run.Discard(ctx)
	}
}
