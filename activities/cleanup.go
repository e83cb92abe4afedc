package activities

import (
	"context"
	"errors"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/record"
)

// ReclaimFiles is the one step of a cleanup, and records its end.
func (a *Activities) ReclaimFiles(ctx context.Context, grace time.Duration) (*contract.Operation, error) {
	return a.step(ctx, runOf(ctx), func(ctx context.Context, s *session) error {
		if err := s.start(ctx, ""); err != nil {
			return err
		}
		request := s.entry.Request
		cleanup := reclaim.Cleanup{
			Graph: s.graph, Keep: request.Keep, OlderThanMS: request.OlderThanMS,
			Confirm: request.Confirm != nil && *request.Confirm, Grace: grace,
			About: s.about(), Runs: a.Cluster.OpenRuns(s.graph, s.entry.Nonce),
			Earlier: s.entry.Outcome, Note: s.note, Progress: s.report, Ledger: s, Log: s.log,
		}
		// A cleanup's commit comes before its deletions, so one that landed leaves work to do.
		if claim := s.entry.Claim; claim != nil {
			landed, err := s.warehouse().Decide(ctx, s.entry.Nonce, *claim)
			if err == nil && !landed {
				err = s.Withdraw(ctx, *claim)
			}
			if err != nil {
				return err
			}
			if landed {
				cleanup.Published = claim.Commit
			}
		}
		result, err := cleanup.Run(s.stoppable)
		if err != nil && !errors.Is(err, record.ErrCancelled) {
			return err
		}
		return s.finish(ctx, result)
	})
}

func (s *session) note(ctx context.Context, result record.Result) error {
	return s.update(ctx, func(r *record.Record) error { return r.Note(s.run, result) })
}
