package health

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// site is what a process remembers of one graph or catalog, under one deployment's rules.
type site struct {
	assessor
	// identity is as in cluster.Site.
	identity string
	log      *slog.Logger
	// known maps each key to its last *Table. It is filled table by table, so a survey that is cut short is not wasted.
	known sync.Map

	// turn holds a value while all the tables are being surveyed.
	turn       chan struct{}
	last       atomic.Pointer[Survey]
	refreshing atomic.Bool
	// failed is set if the last survey in the background did.
	failed atomic.Pointer[failure]
}

type failure struct {
	at     time.Time
	detail string
}

// surveyAll returns a survey that began no earlier than the call. Calls that wait for one share the next.
func (s *site) surveyAll(ctx context.Context) (*Survey, error) {
	asked := time.Now()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	last := s.last.Load()
	if last != nil && !last.At.Before(asked) {
		return last, nil
	}
	survey, err := s.survey(ctx, nil, last)
	if err != nil {
		return nil, err
	}
	if last == nil || survey.standings != last.standings {
		s.forgetAllBut(survey.Tables)
	}
	s.last.Store(survey)
	s.failed.Store(nil)
	return survey, nil
}

func (s *site) forgetAllBut(kept []*Table) {
	listed := make(map[string]bool, len(kept))
	for _, t := range kept {
		listed[t.TypeKey] = true
	}
	for key := range s.known.Range {
		if !listed[key.(string)] {
			s.known.Delete(key)
		}
	}
}

// survey assesses the tables that a request selects. last, if set, is an earlier survey of the same request.
func (s *site) survey(ctx context.Context, asked []string, last *Survey) (*Survey, error) {
	survey := &Survey{Graph: s.warehouse.Name(), At: time.Now()}
	err := warehouse.View(ctx, s.warehouse, func(pin warehouse.Pin) error {
		survey.Commit = pin.Commit
		if last != nil && s.warehouse.Atomic() && pin.Commit == last.Commit && survey.At.Before(last.recheckAt) {
			survey.standings = last.standings
			return nil
		}
		listed, err := s.warehouse.List(ctx, pin, asked)
		if err != nil {
			return err
		}
		look := func(ctx context.Context, listed warehouse.Listing) (*Table, error) { return s.look(ctx, pin, listed) }
		assessed, err := pipeline.Map(ctx, listed, int(s.bounds.PlanningConcurrency), look)
		if err == nil {
			survey.standings = newStandings(assessed)
		}
		return err
	})
	survey.Took = time.Since(survey.At)
	return survey, err
}

// look returns nil for a table that was dropped since it was listed.
func (s *site) look(ctx context.Context, pin warehouse.Pin, listed warehouse.Listing) (*Table, error) {
	if known := s.lastOf(listed.TypeKey); known.standsFor(listed.MetadataLocation) {
		return known, nil
	}
	_, assessed, err := s.load(ctx, pin, listed.TypeKey)
	if errors.Is(err, warehouse.Replaced) {
		return nil, nil
	}
	return assessed, err
}

func (s *site) lastOf(key string) *Table {
	known, _ := s.known.Load(key)
	last, _ := known.(*Table)
	return last
}

func (t *Table) standsFor(location string) bool {
	return t != nil && location != "" && t.location == location && time.Now().Before(t.recheckAt)
}

// load returns a table's assessment, and the table too if it can be loaded. Its error is no fault of that table.
func (s *site) load(ctx context.Context, pin warehouse.Pin, key string) (*tables.Table, *Table, error) {
	known := s.lastOf(key)
	assessed := &Table{TableHealth: contract.TableHealth{TypeKey: key}}
	t, err := s.warehouse.Load(ctx, pin, key)
	if err == nil && known.standsFor(t.MetadataLocation) {
		return t, known, nil
	}
	if err == nil {
		assessed, err = s.assess(ctx, t, cmp.Or(known, assessed).layout)
	}
	switch {
	case err == nil:
	case ctx.Err() != nil, warehouse.Halts(err), errors.Is(err, warehouse.Replaced), warehouse.Lost(ctx, s.warehouse, pin, err):
		return nil, nil, cmp.Or(context.Cause(ctx), err)
	case fault.Is(err, contract.CodeBadRequest):
		// Only a change of the table mends that.
		assessed.block(fault.Cut(fault.Public(err).Message))
		assessed.layout = nil
	default:
		assessed.block(fault.Detail(ctx, s.log.With("table", key), err))
		assessed.layout, assessed.recheckAt = nil, time.Now().Add(faultRecheck)
	}
	s.known.Store(key, assessed)
	return t, assessed, nil
}
