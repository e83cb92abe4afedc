package activities

import (
	"context"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/record"
)

// ReclaimFiles is the one step of a cleanup, and records its end.
func (a *Activities) ReclaimFiles(ctx context.Context, grace time.Duration) (*contract.Operation, error) {
	return a.step(ctx, func(ctx context.Context, s *session) error {
		if err := s.start(ctx, ""); err != nil {
			return err
		}
		request := s.entry.Request
		cleanup := maintenance.Cleanup{
			Graph: s.graph, Keep: request.Keep, OlderThanMS: request.OlderThanMS, Confirm: request.Confirm != nil && *request.Confirm,
			Grace: grace, About: s.about(), Runs: a.Cluster.OpenRuns(s.graph, s.entry.Nonce),
			Earlier: s.entry.Outcome, Note: s.note,
		}
		return s.conclude(ctx, func() (maintenance.Result, error) { return cleanup.Run(s.stoppable) })
	})
}

func (s *session) note(ctx context.Context, result maintenance.Result) error {
	return s.update(ctx, func(r *record.Record) error { return r.Note(s.run, result) })
}
