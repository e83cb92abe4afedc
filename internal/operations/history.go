package operations

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tablekey"
)

const (
	defaultPage, maxPage = 50, 200
	// maxPageReads bounds the search of one request for a table's operations.
	maxPageReads   = 1000
	historyReaders = 16
	expiryInterval = time.Hour
)

var cursorShape = regexp.MustCompile(`^(\d{13}-[0-9A-Z]{26})?$`)

func (s *Service) history(ctx context.Context, graph string, current view) ([]*record.Ended, error) {
	return s.Cluster.Record.History(ctx, current.Record, graph, time.Now().Add(-s.Settings.History))
}

func checkQuery(query contract.HistoryQuery) error {
	switch {
	case !cursorShape.MatchString(query.Cursor):
		return fault.Invalid("cursor is not the next_cursor of a page of history")
	case query.Limit > maxPage:
		return fault.Invalid("limit must be at most %d", maxPage)
	case query.Kind != "" && !slices.Contains(query.Kind.Values(), string(query.Kind)):
		return fault.Invalid("kind must be one of %q", query.Kind.Values())
	case query.State != "" && (!slices.Contains(query.State.Values(), string(query.State)) || !query.State.Terminal()):
		return fault.Invalid("state must be succeeded, failed, cancelled, interrupted or unsettled")
	}
	return nil
}

// History returns a page of ended operations.
func (s *Service) History(
	ctx context.Context, scope Scope, query contract.HistoryQuery,
) (page contract.HistoryPage, err error) {
	if err := checkQuery(query); err != nil {
		return page, err
	}
	current, err := s.reconcile(ctx)
	if err != nil {
		return page, err
	}
	all, err := s.history(ctx, scope.Graph, current)
	if err != nil {
		return page, err
	}
	all = slices.DeleteFunc(all, func(e *record.Ended) bool {
		return !scope.sees(e.Kind, scope.actor) || query.Kind != "" && e.Kind != query.Kind ||
			query.State != "" && e.State != query.State || query.Cursor != "" && e.Place() >= query.Cursor
	})
	pattern := tablekey.NewPattern(query.Table)
	wanted := func(table contract.TableOutcome) bool { return pattern.Matches(table.TypeKey) }
	limit, read := int(cmp.Or(query.Limit, defaultPage)), 0
	for op, err := range pipeline.Ahead(ctx, all, historyReaders, s.Cluster.Record.ReadEnded) {
		if err != nil {
			return page, err
		}
		read++
		if scope.has(op) && (query.Table == "" || slices.ContainsFunc(op.Outcome.Tables, wanted)) {
			page.Operations = append(page.Operations, *op)
		}
		if len(page.Operations) == limit || read == maxPageReads {
			break
		}
	}
	if read < len(all) {
		page.NextCursor = all[read-1].Place()
	}
	return page, nil
}

// Recall is Lookup, but also finds an operation that only the history has.
func (s *Service) Recall(ctx context.Context, scope Scope, id string) (contract.OperationEnvelope, error) {
	op, err := s.Find(ctx, scope.Graph, id)
	if !scope.has(op) {
		op = nil
	}
	return envelope(op), err
}

// Find returns an operation of the record or of a graph's history, whoever may see it, or nil.
func (s *Service) Find(ctx context.Context, graph, id string) (*contract.Operation, error) {
	current, err := s.reconcile(ctx)
	if err != nil {
		return nil, err
	}
	if entry := current.Find(id); entry != nil {
		return current.project(entry), nil
	}
	all, err := s.history(ctx, graph, current)
	i := slices.IndexFunc(all, func(e *record.Ended) bool { return e.OperationID == id })
	if i < 0 {
		return nil, err
	}
	return s.Cluster.Record.ReadEnded(ctx, all[i])
}

// Expire deletes from time to time, until ctx ends, the operations that the settings no longer keep.
func (s *Service) Expire(ctx context.Context) {
	// The first time is soon, for a server that never runs long.
	for wait := min(time.Minute, s.Settings.History); storage.Sleep(ctx, wait) == nil; wait = expiryInterval {
		now := time.Now()
		s.forgetSavings(now)
		err := errors.Join(
			s.Cluster.Record.ExpireHistory(ctx, now.Add(-s.Settings.History)),
			s.expirePasses(ctx, now.Add(-expiryInterval-2*s.Settings.AdmissionTimeout)))
		if err != nil && ctx.Err() == nil {
			s.Log.WarnContext(ctx, "old operations are left in the history for now", "error", err)
		}
	}
}
