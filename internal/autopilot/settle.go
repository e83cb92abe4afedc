package autopilot

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graphkeep/graphkeep/contract"
)

const (
	// A table, or a whole graph, is cleaned once in so many pauses at most.
	cleanupPauses = 60
	// A job's rest doubles with each setback, up to longestRest.
	longestRest = day
	// longestConflictRest is shorter, since a conflict is nobody's fault and passes by itself.
	longestConflictRest = time.Hour
)

// settle accounts for the chosen run, which has ended as op.
func (s *state) settle(op *contract.Operation, now time.Time) {
	outcomes := map[string]contract.TableOutcome{}
	for _, table := range op.Outcome.Tables {
		outcomes[table.TypeKey] = table
	}
	spent := s.spentOn(now)
	for _, j := range s.Run.Jobs {
		table, listed := outcomes[j.Table]
		switch {
		case table.Reason == contract.DeferResourceLimit:
			// Its bytes are those that it would have read.
		case listed:
			spent += min(int64(table.SourceBytes), s.Run.MaxBytes)
		default:
			// It may have been rewritten in vain.
			spent += min(j.Bytes, s.Run.MaxBytes)
		}
		s.settleJob(j, op, table, now)
	}
	s.Day, s.Spent, s.Run = dayOf(now), spent, nil
}

func (s *state) settleJob(j job, op *contract.Operation, table contract.TableOutcome, now time.Time) {
	switch {
	case table.Outcome == contract.TableOptimized, j.Table == "" && op.State == contract.StateSucceeded:
		s.done(j, now)
	case table.Outcome == contract.TableFailed:
		s.setBack(j, table.Detail, longestRest, now)
	case op.State != contract.StateSucceeded:
		// The run's reason may name another table, which not all who see this one may know of.
		s.setBack(j, fmt.Sprintf("operation %s did not succeed", s.Run.OperationID), longestRest, now)
	case table.Reason == contract.DeferGateHoldLimit, table.Reason == contract.DeferByteBudget:
		// Its turn did not come, and it keeps its place.
	case table.Reason == contract.DeferConflict:
		s.setBack(j, table.Detail, longestConflictRest, now)
	case table.Outcome == contract.TableDeferred:
		s.setBack(j, cmp.Or(table.Detail, string(table.Reason)), longestRest, now)
	default:
		// Someone else may have done the work. If it is still there, another run would change nothing either.
		s.setBack(j, "the run changed nothing", longestRest, now)
	}
}

// refuse sets back the job whose table a refusal names, as it does one that was dropped since the survey.
// If it names none, alone they will show which is the cause.
func (s *state) refuse(jobs []job, refusal string, now time.Time) {
	named := func(j job) bool { return strings.Contains(refusal, strconv.Quote(j.Table)) }
	if i := slices.IndexFunc(jobs, named); i >= 0 {
		s.setBack(jobs[i], refusal, longestRest, now)
		return
	}
	for _, j := range jobs {
		s.setBack(j, "its run was refused, and the server's log says why", longestRest, now)
	}
}

// restOf is how long a job that went well is left alone.
func (s *state) restOf(j job) time.Duration {
	if j.Kind == contract.KindCleanup {
		return min(cleanupPauses*s.every(), longestRest)
	}
	return s.every()
}

func (s *state) done(j job, now time.Time) {
	s.note(j, past{NotBefore: now.Add(s.restOf(j))})
	if j.Table == "" {
		s.CleanedAt = s.Run.ChosenAt
	}
}

func (s *state) setBack(j job, cause string, longest time.Duration, now time.Time) {
	setbacks, rest := s.Pasts[j.id()].Setbacks+1, s.restOf(j)
	for i := uint64(0); i < setbacks && rest < longest; i++ {
		rest *= 2
	}
	s.note(j, past{Setbacks: setbacks, Cause: cause, NotBefore: now.Add(min(rest, longest))})
}

func (s *state) note(j job, p past) {
	if s.Pasts == nil {
		s.Pasts = map[string]past{}
	}
	s.Pasts[j.id()] = p
}
