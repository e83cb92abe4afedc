package autopilot

import (
	"context"
	"log/slog"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/health"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	// breather is the pause between runs while work is waiting. Callers and schedules get the slot in it.
	breather = 5 * time.Second
	// A pass watches its run at growing intervals, and leaves it to the next after watchFor.
	firstWatch, watchInterval, watchFor = 50 * time.Millisecond, 2 * time.Second, time.Minute
)

// Next says what follows a pass.
type Next struct {
	// Stop says that the autopilot is off.
	Stop  bool          `json:"stop,omitzero"`
	Pause time.Duration `json:"pause,omitzero"`
}

// pass is one look at a graph.
type pass struct {
	*Service
	subject Subject
	site    cluster.Site
	policy  *access.Policy
	state   *state
	log     *slog.Logger
}

// Pass chooses and submits an operation if one is needed, and accounts for it once it has ended.
// Its error is a fault of the root, and the pass may be repeated.
func (s *Service) Pass(ctx context.Context, subject Subject) (Next, error) {
	c := s.Operations.Cluster
	deployed, err := c.State(ctx)
	if err != nil {
		return Next{}, err
	}
	if lifetime, exists := deployed.Graphs[subject.Graph]; !exists || lifetime != subject.Lifetime {
		return Next{Stop: true}, nil
	}
	p := &pass{Service: s, subject: subject, site: c.SiteAt(deployed, subject.Graph, subject.Lifetime), policy: deployed.Policy}
	if p.state, _, err = read(ctx, c.Store, subject); err != nil {
		return Next{}, err
	}
	p.log = s.Operations.Log.With("graph", subject.Graph, "actor", p.state.Actor)
	if err := p.run(ctx); err != nil {
		return Next{}, err
	}
	return Next{Stop: !p.state.Enabled && p.state.Run == nil, Pause: p.state.pause(time.Now())}, nil
}

// pause is the time until the next pass. It is none if the clock was set back since the last.
func (s *state) pause(now time.Time) time.Duration {
	if now.Before(s.LastPassAt) {
		return 0
	}
	return max(s.NextPassAt.Sub(now), 0)
}

func (p *pass) run(ctx context.Context) error {
	if p.state.pause(time.Now()) > 0 {
		return nil
	}
	if err := p.checkGrant(ctx); err != nil {
		return err
	}
	if p.state.Enabled && p.state.Run == nil {
		if err := p.choose(ctx); err != nil {
			return err
		}
	}
	if p.state.Run == nil {
		return nil
	}
	return p.seeThrough(ctx, p.state.Run)
}

func (p *pass) update(ctx context.Context, change func(*state) bool) (err error) {
	p.state, err = update(ctx, p.Operations.Cluster.Store, p.subject, change)
	return err
}

// checkGrant turns off the autopilot of an actor who could no longer turn it on.
func (p *pass) checkGrant(ctx context.Context) error {
	checked := p.state.settings
	refusal := checked.authorize(p.policy, p.subject.Graph)
	if refusal == nil || !p.state.Enabled {
		return nil
	}
	p.log.WarnContext(ctx, "the autopilot turns itself off", "reason", refusal)
	return p.update(ctx, func(s *state) bool {
		if s.settings != checked {
			return false
		}
		s.Enabled, s.Notice = false, "it turned itself off: "+fault.Public(refusal).Message
		return true
	})
}

// rest ends a pass. With a notice, it could start nothing.
func (s *state) rest(pause time.Duration, notice string, now time.Time) {
	s.LastPassAt, s.NextPassAt = now, now.Add(pause)
	if s.Enabled {
		s.Notice = notice
	}
}

// hold returns what keeps any run from starting, if anything does, and when to look again.
func (s *Service) hold(current *state, now time.Time) (notice string, pause time.Duration) {
	hours, err := parseWindow(current.Window)
	switch {
	case err != nil:
		return fault.Public(err).Message, current.every()
	case hours.left(now) == 0:
		return "it is outside its window, " + current.Window, min(hours.opensIn(now), current.every())
	case s.Operations.Sole && !s.Operations.Settings.OperationRoutes:
		return "the server's operation routes are off", current.every()
	}
	return "", 0
}

// choose surveys the tables, and stores the run to submit, if any.
func (p *pass) choose(ctx context.Context) error {
	var survey *health.Survey
	notice, pause := p.hold(p.state, time.Now())
	if notice == "" {
		var err error
		if survey, err = p.Surveyor.Survey(ctx, p.site, nil); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			notice, pause = "the tables cannot be surveyed: "+fault.Detail(ctx, p.log, err), p.state.every()
		}
	}
	surveyed, id := p.state.settings, record.NewOwnID()
	return p.update(ctx, func(s *state) bool {
		if !s.Enabled || s.settings != surveyed || s.Run != nil {
			return false
		}
		now := time.Now().UTC()
		if notice != "" {
			s.rest(pause, notice, now)
			return true
		}
		jobs := s.jobsOf(survey, s.permitsOf(p.policy, p.subject.Graph))
		s.remember(jobs, now)
		s.start(id, s.choose(jobs, now), health.RestFactor*survey.Took, now)
		return true
	})
}

// start stores the run of a choice, if it has one. rest is the least pause that its survey calls for.
func (s *state) start(id string, c choice, rest time.Duration, now time.Time) {
	hours, _ := parseWindow(s.Window) // the pass has checked it
	if len(c.next) == 0 || hours.left(now) == 0 {
		s.rest(max(s.every(), rest), "", now)
		return
	}
	s.rest(0, "", now)
	s.Run = &run{
		OperationID: id, Actor: s.Actor, ChosenAt: now, Jobs: c.next, Behind: c.behind, RestMS: rest.Milliseconds(),
		MaxBytes: c.maxBytes, RunForMS: min(runFor, hours.left(now)).Milliseconds(),
	}
}

// seeThrough submits a run unless it has been, watches it for a while, and accounts for its end.
func (p *pass) seeThrough(ctx context.Context, r *run) error {
	op, err := p.Operations.Find(ctx, p.subject.Graph, r.OperationID)
	if err != nil {
		return err
	}
	if op == nil {
		if op, err = p.submit(ctx, r); err != nil {
			return p.refused(ctx, r, err)
		}
	}
	for pause, started := firstWatch, time.Now(); op != nil && !op.State.Terminal(); pause = min(2*pause, watchInterval) {
		if time.Since(started) > watchFor {
			return p.end(ctx, r, func(s *state, now time.Time) { s.rest(0, "", now) })
		}
		if p.inDoubt(ctx, r) {
			// It has left its slot, and only a later commit to its table can end it.
			op = &contract.Operation{State: op.State}
			break
		}
		if err := storage.Sleep(ctx, pause); err != nil {
			return err
		}
		if op, err = p.Operations.Find(ctx, p.subject.Graph, r.OperationID); err != nil {
			return err
		}
	}
	return p.end(ctx, r, func(s *state, now time.Time) {
		if op != nil {
			s.settle(op, now)
		}
		s.Run = nil
		s.rest(s.pauseAfter(r, r.Behind), "", now)
	})
}

// pauseAfter is short if work is waiting.
func (s *state) pauseAfter(r *run, behind bool) time.Duration {
	pause := s.every()
	if behind {
		pause = min(pause, breather)
	}
	return max(pause, time.Duration(r.RestMS)*time.Millisecond)
}

func (p *pass) inDoubt(ctx context.Context, r *run) bool {
	current, err := p.Operations.Cluster.Record.Read(ctx)
	return err == nil && current.InDoubt(r.OperationID)
}

// end changes the state if a run is still its own.
func (p *pass) end(ctx context.Context, r *run, change func(s *state, now time.Time)) error {
	return p.update(ctx, func(s *state) bool {
		own := s.Run != nil && s.Run.OperationID == r.OperationID
		if own {
			change(s, time.Now().UTC())
		}
		return own
	})
}

var errWithdrawn = fault.Conflict("the autopilot was changed before its run was accepted")

func (p *pass) submit(ctx context.Context, r *run) (*contract.Operation, error) {
	request := r.request()
	notice, _ := p.hold(p.state, time.Now())
	if !p.state.Enabled || p.state.Actor != r.Actor || notice != "" || request.Confirm != nil && !p.state.Cleanup {
		return nil, errWithdrawn
	}
	limits := operations.Unasked{MaxBytes: r.MaxBytes, RunFor: time.Duration(r.RunForMS) * time.Millisecond}
	answer, err := p.Operations.SubmitUnasked(ctx, p.site, r.Actor, r.OperationID, request, limits)
	if err == nil {
		p.log.InfoContext(ctx, "the autopilot submitted an operation",
			"operation_id", r.OperationID, "kind", request.Kind, "tables", len(request.Tables))
	}
	return answer.Operation, err
}

// refused drops a run that was refused for certain. Any other is submitted again, under its id.
func (p *pass) refused(ctx context.Context, r *run, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	refusal := fault.Public(err)
	if refusal.Code != contract.CodeTooManyRequests {
		p.log.WarnContext(ctx, "the autopilot's operation was not accepted", "operation_id", r.OperationID, "error", err)
	}
	return p.end(ctx, r, func(s *state, now time.Time) {
		if refusal.Disposition.Effects == contract.EffectsNone {
			s.Run = nil
		}
		why := refusal.Message
		if refusal.Code == contract.CodeBadRequest || refusal.Code == contract.CodeForbidden {
			s.refuse(r.Jobs, refusal.Message, now)
			why = "one of its tables was refused"
		}
		s.rest(s.pauseAfter(r, true), "its last run was not accepted: "+why, now)
	})
}
