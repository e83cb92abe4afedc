package activities

import (
	"context"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
)

// OptimizeStep is the input and the result of each step of an optimize.
type OptimizeStep struct {
	Bounds maintenance.Bounds `json:"bounds"`
	Cursor maintenance.Cursor `json:"cursor,omitzero"`
	// Ended is set once the operation has left the slot.
	Ended *contract.Operation `json:"ended,omitzero"`
}

func (a *Activities) optimize(ctx context.Context, step OptimizeStep, body func(context.Context, *session, *maintenance.Optimize, *maintenance.Cursor) error) (_ OptimizeStep, err error) {
	step.Ended, err = a.step(ctx, func(ctx context.Context, s *session) error {
		if step.Cursor.Total > 0 {
			s.progress.Store(new(step.Cursor.Progress()))
		}
		return body(ctx, s, &maintenance.Optimize{
			Graph: s.graph, Bounds: step.Bounds, Tables: s.entry.Request.Tables, About: s.about(), Log: s.log,
			Progress: func(progress contract.Progress) { s.progress.Store(&progress) },
		}, &step.Cursor)
	})
	return step, err
}

// PlanTables pins the commit to read and the order of the tables.
func (a *Activities) PlanTables(ctx context.Context, step OptimizeStep) (OptimizeStep, error) {
	return a.optimize(ctx, step, func(ctx context.Context, s *session, run *maintenance.Optimize, cursor *maintenance.Cursor) (err error) {
		if *cursor, err = run.Plan(ctx, s.resumeAt); err != nil {
			return err
		}
		return s.start(ctx, cursor.Commit)
	})
}

// RewriteTables stages as many tables as fit in one time slice.
func (a *Activities) RewriteTables(ctx context.Context, step OptimizeStep) (OptimizeStep, error) {
	return a.optimize(ctx, step, func(_ context.Context, s *session, run *maintenance.Optimize, cursor *maintenance.Cursor) (err error) {
		*cursor, err = run.Rewrite(s.stoppable, *cursor)
		return err
	})
}

// PublishCommit publishes what was staged as one commit, and records the end of the operation.
func (a *Activities) PublishCommit(ctx context.Context, step OptimizeStep) (OptimizeStep, error) {
	return a.optimize(ctx, step, func(ctx context.Context, s *session, run *maintenance.Optimize, cursor *maintenance.Cursor) error {
		return s.conclude(ctx, func() (maintenance.Result, error) { return run.Publish(ctx, *cursor, s) })
	})
}
