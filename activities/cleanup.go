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
		if s.site.Attached() {
			return a.cleanCatalog(ctx, s)
		}
		request := s.entry.Request
		cleanup := reclaim.Cleanup{
			Graph: s.site.Graph, Keep: request.Keep, OlderThanMS: request.OlderThanMS, RetainLast: request.RetainLast,
			Tables: request.Tables, Rules: s.warehouse().Rules(),
			Confirm: request.Confirm != nil && *request.Confirm, Grace: grace,
			About: s.about(), Runs: a.Cluster.OpenRuns(s.site.Graph, s.entry.Nonce),
			Earlier: s.entry.Outcome, Note: s.note, Progress: s.report, Ledger: s, Log: s.log,
		}
		// A cleanup's commit comes before its deletions, so one that landed leaves work to do.
		if claim := s.entry.Claim; claim != nil {
			verdict, err := s.warehouse().Decide(ctx, s.entry.Nonce, *claim)
			if verdict == record.Lost {
				err = s.Withdraw(ctx, *claim)
			}
			if err != nil {
				return err
			}
			if verdict == record.Landed {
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

func (a *Activities) cleanCatalog(ctx context.Context, s *session) error {
	if err := s.takeOver(ctx); err != nil {
		return err
	}
	open, err := a.Cluster.OpenNonces(ctx, s.site)
	if err != nil {
		return err
	}
	cleanup := reclaim.CatalogCleanup{
		Catalog: s.site.Catalog(s.entry.Nonce), Request: s.entry.Request, About: s.about(),
		Book: s.book, OpenRuns: open, Log: s.log, Progress: s.report,
	}
	result, err := cleanup.Run(s.stoppable)
	if err != nil && !errors.Is(err, record.ErrCancelled) {
		return err
	}
	if err := s.finish(ctx, result); err != nil {
		return err
	}
	s.discardIfUnpublished(ctx, a.optimizeOf(s, OptimizeStep{}))
	ctx = context.WithoutCancel(ctx)
	// Runs in other slots may have begun since.
	if open, err = a.Cluster.OpenNonces(ctx, s.site); err == nil {
		err = cleanup.Catalog.SweepJournals(ctx, open)
	}
	if err != nil {
		s.log.WarnContext(ctx, "the journals of interrupted runs are left for the next cleanup", "error", err)
	}
	return nil
}

func (s *session) note(ctx context.Context, result record.Result) error {
	return s.update(ctx, func(r *record.Record) error { return r.Note(s.run, result) })
}
