package autopilot

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/health"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	maxWaitingShown = 200
	// reviveInterval is how often a front end looks for an autopilot that has lost its workflow.
	reviveInterval = time.Minute
)

// Waker runs the passes of autopilots.
type Waker interface {
	// WakeAutopilot starts a subject's workflow, or cuts its pause short.
	WakeAutopilot(ctx context.Context, subject Subject) error
}

// Service is the autopilots of a cluster, in a front end or a worker.
type Service struct {
	Operations *operations.Service
	Surveyor   *health.Surveyor
	// Waker is nil on a standalone server.
	Waker Waker
}

func subjectOf(site cluster.Site) Subject { return Subject{site.Name, site.Lifetime} }

// authorize refuses an actor who may not have these settings. One who is confined to tables may not, since a graph
// has one autopilot for everyone.
func (s settings) authorize(policy *access.Policy, graph string) error {
	err := policy.Require(access.Request{Actor: s.Actor, Action: access.Maintain, Graph: graph})
	if err != nil || !s.Cleanup {
		return err
	}
	return policy.Require(access.Request{Actor: s.Actor, Action: access.Reclaim, Graph: graph})
}

func (s settings) permitsOf(policy *access.Policy, graph string) permits {
	request := func(kind contract.OperationKind) access.Request {
		return access.Request{Actor: s.Actor, Action: operations.ActionOf(kind), Graph: graph}
	}
	all := map[contract.OperationKind]bool{}
	for _, kind := range []contract.OperationKind{contract.KindOptimize, contract.KindCleanup} {
		all[kind] = policy.PermitsAll(request(kind))
	}
	return func(kind contract.OperationKind, key string) bool {
		return all[kind] || key != "" && policy.Permits(request(kind).On(key))
	}
}

// Set turns an autopilot on, as actor, or off. It is safe to repeat. A run that has been accepted goes on.
func (s *Service) Set(
	ctx context.Context, site cluster.Site, policy *access.Policy, actor string, request contract.AutopilotRequest,
) (contract.Autopilot, error) {
	if s.Waker == nil {
		return contract.Autopilot{}, operations.ErrStandalone
	}
	request.Cleanup = request.Cleanup && request.Enabled
	wanted := settingsOf(actor, request)
	if _, err := parseWindow(request.Window); err != nil {
		return contract.Autopilot{}, err
	}
	if err := wanted.authorize(policy, site.Name); err != nil {
		return contract.Autopilot{}, err
	}
	current, err := update(ctx, s.Operations.Cluster.Store, subjectOf(site), func(current *state) bool {
		if request.Enabled && !current.Enabled {
			// Off and on is how an operator says that a table has been mended.
			current.Pasts = nil
		}
		if request.Enabled {
			current.settings = wanted
		}
		current.Enabled, current.Notice, current.NextPassAt = request.Enabled, "", time.Now().UTC()
		return true
	})
	if err != nil {
		return contract.Autopilot{}, err
	}
	s.Operations.Log.InfoContext(ctx, "the autopilot was switched", "graph", site.Name, "actor", actor, "enabled", request.Enabled)
	status := current.status(site.Name, time.Now())
	if err := s.wake(ctx, subjectOf(site)); err != nil && request.Enabled {
		status.Notice = "it starts once Temporal can be reached"
	}
	return status, nil
}

func (s *Service) wake(ctx context.Context, subject Subject) error {
	ctx, cancel := context.WithTimeout(ctx, s.Operations.Settings.AdmissionTimeout)
	defer cancel()
	err := s.Waker.WakeAutopilot(ctx, subject)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		s.Operations.Log.WarnContext(ctx, "the autopilot's workflow cannot be reached", "graph", subject.Graph, "error", err)
	}
	return err
}

// Revive wakes, until ctx ends, each autopilot that is on and whose pass is overdue. Its workflow may have been
// terminated, or left behind in another Temporal.
func (s *Service) Revive(ctx context.Context) {
	for ; ctx.Err() == nil; _ = storage.Sleep(ctx, reviveInterval) {
		all, err := s.All(ctx)
		if err != nil && ctx.Err() == nil {
			s.Operations.Log.DebugContext(ctx, "the autopilots cannot be read", "error", err)
		}
		for subject, status := range all {
			if status.NextPassAt != nil && time.Since(*status.NextPassAt) > breather {
				_ = s.wake(ctx, subject) // it is logged, and tried again
			}
		}
	}
}

// All returns the status of each autopilot that was ever switched, without its lists of work.
func (s *Service) All(ctx context.Context) (map[Subject]contract.Autopilot, error) {
	c, all := s.Operations.Cluster, map[Subject]contract.Autopilot{}
	deployed, err := c.State(ctx)
	if err != nil {
		return nil, err
	}
	stored := map[string]bool{}
	for object, err := range c.Store.List(ctx, statePrefix) {
		if err != nil {
			return nil, err
		}
		stored[object.Key] = true
	}
	for name, lifetime := range deployed.Graphs {
		subject := Subject{name, lifetime}
		if !stored[subject.key()] {
			continue
		}
		current, _, readErr := read(ctx, c.Store, subject)
		if err = cmp.Or(err, readErr); readErr == nil {
			all[subject] = current.status(name, time.Now())
		}
	}
	return all, err
}

// Status says what an autopilot's next pass would do, if no table changed until then.
// maxAge is as in health.Surveyor.Recent.
// hidden tells the tables that the caller may not know of.
func (s *Service) Status(
	ctx context.Context, site cluster.Site, policy *access.Policy, maxAge time.Duration, hidden func(key string) bool,
) (contract.Autopilot, error) {
	if s.Waker == nil {
		return contract.Autopilot{}, operations.ErrStandalone
	}
	current, _, err := read(ctx, s.Operations.Cluster.Store, subjectOf(site))
	if err != nil {
		return contract.Autopilot{}, err
	}
	now := time.Now()
	status, running := current.status(site.Name, now), cmp.Or(current.Run, &run{}).Jobs
	status.Running = current.show(running, hidden, now)
	if !current.Enabled {
		return status, nil
	}
	survey, err := s.Surveyor.Recent(ctx, site, maxAge)
	if err != nil {
		status.Notice = "the tables cannot be surveyed: " + fault.Detail(ctx, s.Operations.Log, err)
		return status, context.Cause(ctx)
	}
	if notice, _ := s.hold(current, now); notice != "" {
		status.Notice = notice
	}
	jobs, busy := current.jobsOf(survey, current.permitsOf(policy, site.Name)), map[string]bool{}
	for _, j := range slices.Concat(jobs, running) {
		busy[j.Table] = true
	}
	for _, t := range survey.Tables {
		if !busy[t.TypeKey] && !hidden(t.TypeKey) {
			status.IdleTables++
		}
	}
	chosen := current.choose(slices.DeleteFunc(jobs, func(j job) bool {
		return slices.ContainsFunc(running, func(other job) bool { return other.id() == j.id() })
	}), now.Add(current.pause(now)))
	waiting := current.show(chosen.waiting, hidden, now)
	status.Next, status.Waiting = current.show(chosen.next, hidden, now), waiting[:min(len(waiting), maxWaitingShown)]
	status.MoreWaiting = uint64(len(waiting) - len(status.Waiting))
	return status, nil
}

func (s *state) status(graph string, now time.Time) contract.Autopilot {
	status := contract.Autopilot{
		Graph: graph, Enabled: s.Enabled, EverySeconds: s.EverySeconds, Cleanup: s.Cleanup, Window: s.Window,
		DailyBytes: uint64(s.DailyBytes), BytesToday: uint64(s.spentOn(now)), Principal: s.Actor, Notice: s.Notice,
	}
	if !s.LastPassAt.IsZero() {
		status.LastPassAt = &s.LastPassAt
	}
	if s.Enabled && !s.NextPassAt.IsZero() {
		status.NextPassAt = &s.NextPassAt
	}
	if s.Run != nil {
		status.OperationID = s.Run.OperationID
	}
	return status
}

func (s *state) show(jobs []job, hidden func(key string) bool, now time.Time) (shown []contract.AutopilotJob) {
	for _, j := range jobs {
		if j.Table != "" && hidden(j.Table) {
			continue
		}
		p := s.Pasts[j.id()]
		entry := contract.AutopilotJob{
			TypeKey: j.Table, Kind: j.Kind, Reason: cmp.Or(j.obstacle, j.Work), Bytes: uint64(j.Bytes), Setbacks: p.Setbacks,
		}
		if p.rests(now) {
			entry.RetryAt = &p.NotBefore
		}
		shown = append(shown, entry)
	}
	return shown
}
