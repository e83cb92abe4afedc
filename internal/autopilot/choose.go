package autopilot

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/plural"
)

const (
	// One run takes so many tables and bytes at most, and starts none after runFor. It then leaves the slot to others.
	runTables = 64
	runBytes  = 16 << 30
	runFor    = 5 * time.Minute
	// A job that has waited for so many pauses goes before those that are worth more.
	overduePauses = 10
)

// choice is what to do about some jobs.
type choice struct {
	next []job
	// maxBytes is the most that the run of next may rewrite.
	maxBytes int64
	// waiting holds the other jobs, each with its obstacle. behind says that some only wait their turn.
	waiting []job
	behind  bool
}

// choose depends on its arguments alone.
func (s *state) choose(jobs []job, now time.Time) (c choice) {
	left := s.DailyBytes - s.spentOn(now)
	c.maxBytes = min(runBytes, left)
	var ready, held []job
	for _, j := range jobs {
		if j.obstacle = cmp.Or(j.obstacle, s.obstacleOf(j, left, now)); j.obstacle == "" {
			ready = append(ready, j)
		} else {
			held = append(held, j)
		}
	}
	slices.SortStableFunc(ready, func(a, b job) int { return s.compare(a, b, now) })
	var bytes int64
	for _, j := range ready {
		if len(c.next) == 0 || s.joins(j, c.next) && bytes+j.Bytes <= c.maxBytes {
			c.next, bytes = append(c.next, j), bytes+j.Bytes
			continue
		}
		j.obstacle = "other work goes first"
		c.waiting, c.behind = append(c.waiting, j), true
	}
	// Those that were set back need a person the most.
	slices.SortStableFunc(held, func(a, b job) int { return cmp.Compare(s.Pasts[b.id()].Setbacks, s.Pasts[a.id()].Setbacks) })
	c.waiting = append(held, c.waiting...)
	return c
}

func (s *state) obstacleOf(j job, left int64, now time.Time) string {
	p := s.Pasts[j.id()]
	switch {
	case p.rests(now) && p.Setbacks > 0:
		return fmt.Sprintf("backing off after %s: %s", plural.Count(p.Setbacks, "setback"), p.Cause)
	case p.rests(now):
		return "it has had a run lately"
	// Work that is larger than a run, or than the whole budget, is done a part at a time.
	case j.Kind == contract.KindOptimize && left < max(min(j.Bytes, runBytes, s.DailyBytes), 1):
		return fmt.Sprintf("today's budget has %s left", humanize.IBytes(uint64(max(left, 0))))
	}
	return ""
}

// rests is false of a rest that is longer than any can be, as after the clock was set back.
func (p past) rests(now time.Time) bool {
	return now.Before(p.NotBefore) && p.NotBefore.Sub(now) <= longestRest
}

// compare puts overdue jobs first, the longest waiting in front, so that none starves.
// Then come those with no setback, and within each class the most valuable.
func (s *state) compare(a, b job, now time.Time) int {
	overdue := func(j job) time.Duration {
		if since := s.Pasts[j.id()].Since; !since.IsZero() {
			return max(now.Sub(since)-overduePauses*s.every(), 0)
		}
		return 0
	}
	return cmp.Or(cmp.Compare(overdue(b), overdue(a)),
		cmp.Compare(s.Pasts[a.id()].Setbacks, s.Pasts[b.id()].Setbacks), cmp.Compare(b.value, a.value))
}

// joins keeps a job that has been set back in a run of its own, where it can take no other down with it.
func (s *state) joins(j job, others []job) bool {
	sound := s.Pasts[j.id()].Setbacks == 0 && s.Pasts[others[0].id()].Setbacks == 0
	return sound && j.Kind == others[0].Kind && len(others) < runTables
}

// remember starts the wait of each new job, and forgets the jobs that are gone.
func (s *state) remember(jobs []job, now time.Time) {
	pasts := map[string]past{}
	for id, p := range s.Pasts {
		if p.Setbacks == 0 && p.rests(now) {
			pasts[id] = p
		}
	}
	for _, j := range jobs {
		p := s.Pasts[j.id()]
		if j.obstacle != "" {
			p.Since = time.Time{}
		} else if p.Since.IsZero() && !p.rests(now) {
			p.Since = now
		}
		if p != (past{}) {
			pasts[j.id()] = p
		}
	}
	s.Pasts = pasts
}
