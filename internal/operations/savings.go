package operations

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/record"
)

const (
	day = 24 * time.Hour
	// longestRun is how long before a period an operation may have been accepted, and still count in it.
	longestRun = day
	// maxSavingsAge is that of the oldest operation which any period counts.
	maxSavingsAge = 30*day + longestRun
)

var periods = map[contract.SavingsPeriod]struct {
	step  time.Duration
	steps int
}{
	contract.PastHour: {time.Minute, 60}, contract.PastDay: {time.Hour, 24},
	contract.PastWeek: {6 * time.Hour, 28}, contract.PastMonth: {day, 30},
}

// saving is what one ended operation did. From is its end.
type saving struct {
	contract.Saving
	principal string
}

func savingOf(op *contract.Operation) saving {
	s := saving{contract.Saving{From: Finished{op}.EndedAt(), Operations: 1}, op.Principal}
	if record.Previewed(op.Outcome) {
		return s
	}
	s.BytesReclaimed = *cmp.Or(op.Outcome.BytesRemoved, new(uint64))
	less := func(before, after uint64) uint64 { return before - min(before, after) }
	for _, table := range op.Outcome.Tables {
		s.FilesSaved += less(table.FragmentsRemoved+table.DeleteFilesRemoved, table.FragmentsAdded)
		s.BytesWritten += table.BytesWritten
		if table.Effect != nil {
			s.BytesSaved += less(table.Effect.BytesBefore, table.Effect.BytesAfter)
		}
	}
	return s
}

// Savings adds up the history of a period. A process reads each operation once, and one request reads only so many.
func (s *Service) Savings(ctx context.Context, scope Scope, query contract.SavingsQuery) (contract.Savings, error) {
	period, known := periods[cmp.Or(query.Period, contract.PastDay)]
	if !known {
		return contract.Savings{}, fault.Invalid("period must be one of %q", query.Period.Values())
	}
	start := time.Now().UTC().Truncate(period.step).Add(-time.Duration(period.steps-1) * period.step)
	current, err := s.reconcile(ctx)
	if err != nil {
		return contract.Savings{}, err
	}
	all, err := s.history(ctx, scope.Graph, current)
	if err != nil {
		return contract.Savings{}, err
	}
	all = slices.DeleteFunc(all, func(e *record.Ended) bool {
		return !scope.sees(e.Kind, scope.actor) || e.AcceptedMS < start.Add(-longestRun).UnixMilli()
	})
	savings := contract.Savings{StepSeconds: uint64(period.step.Seconds()), Steps: make([]contract.Saving, period.steps)}
	if savings.Incomplete, err = s.learnSavings(ctx, all); err != nil {
		return contract.Savings{}, err
	}
	for i := range savings.Steps {
		savings.Steps[i].From = start.Add(time.Duration(i) * period.step)
	}
	for _, ended := range all {
		value, _ := s.savings.Load(ended.Place())
		if one, known := value.(saving); known && scope.sees(ended.Kind, one.principal) && !one.From.Before(start) {
			add(&savings.Steps[min(int(one.From.Sub(start)/period.step), period.steps-1)], one.Saving)
		}
	}
	return savings, nil
}

func add(sum *contract.Saving, more contract.Saving) {
	sum.Operations += more.Operations
	sum.FilesSaved += more.FilesSaved
	sum.BytesWritten += more.BytesWritten
	sum.BytesSaved += more.BytesSaved
	sum.BytesReclaimed += more.BytesReclaimed
}

// learnSavings reads the newest of some operations that it has not read, and reports whether more are left.
func (s *Service) learnSavings(ctx context.Context, all []*record.Ended) (more bool, _ error) {
	unread := slices.DeleteFunc(slices.Clone(all), func(e *record.Ended) bool {
		_, known := s.savings.Load(e.Place())
		return known
	})
	learn := func(ctx context.Context, ended *record.Ended) (struct{}, error) {
		op, err := s.Cluster.Record.ReadEnded(ctx, ended)
		if op != nil {
			s.savings.Store(ended.Place(), savingOf(op))
		}
		return struct{}{}, err
	}
	_, err := pipeline.Map(ctx, unread[:min(len(unread), maxPageReads)], historyReaders, learn)
	return len(unread) > maxPageReads, err
}

// forgetSavings drops those that no period counts any more.
func (s *Service) forgetSavings(now time.Time) {
	for place, value := range s.savings.Range {
		if now.Sub(value.(saving).From) > maxSavingsAge {
			s.savings.Delete(place)
		}
	}
}
