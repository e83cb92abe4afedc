package operations

import (
	"context"
	"errors"
	"reflect"
	"regexp"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// maxSchedules is the most that a graph may have.
const maxSchedules = 16

var (
	scheduleName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)
	// cronShape leaves out what else Temporal takes: seconds, years, comments and intervals.
	cronShape = regexp.MustCompile(`^(CRON_TZ=\S+ +)?(@[a-z]+|([\w*,/-]+ +){4}[\w*,/-]+)$`)

	// ErrBadCron refuses an expression that does not parse.
	ErrBadCron = fault.Invalid(`cron is not valid: give minute, hour, day of month, month and day of week, as in "30 2 * * *", or a word such as @daily; CRON_TZ=ZONE may come first`)
	// ErrNoSchedule means that the graph has none of that name which the caller may see.
	ErrNoSchedule = fault.NotFound("the graph has no such schedule")
)

// Standing is a schedule as Temporal keeps it. It is the input of each firing.
type Standing struct {
	Definition contract.ScheduleRequest `json:"definition"`
	Graph      string                   `json:"graph"`
	Lifetime   string                   `json:"lifetime"`
	Actor      string                   `json:"actor"`
}

func (s Standing) is(schedule contract.Schedule) bool {
	return schedule.Principal == s.Actor && reflect.DeepEqual(schedule.Definition, s.Definition)
}

// submitsAs compares all but the times, which may have been edited in Temporal.
func (s Standing) submitsAs(schedule contract.Schedule) bool {
	return schedule.Principal == s.Actor && reflect.DeepEqual(schedule.Definition.Request, s.Definition.Request)
}

// ScheduleVerb is something that can be done to a schedule as it stands.
type ScheduleVerb string

// The verbs.
const (
	PauseSchedule  ScheduleVerb = "pause"
	ResumeSchedule ScheduleVerb = "resume"
	RunSchedule    ScheduleVerb = "run"
)

// Scheduler keeps the schedules of each lifetime of a graph.
type Scheduler interface {
	// CreateSchedule leaves a schedule of the same name as it is. It returns once ScheduleNames has the name.
	CreateSchedule(ctx context.Context, standing Standing) error
	// ScheduleNames may include some that were just deleted.
	ScheduleNames(ctx context.Context, lifetime string) ([]string, error)
	// Standings returns the input of each of those schedules.
	Standings(ctx context.Context, lifetime string) ([]Standing, error)
	// The rest return ErrNoSchedule for an unknown name.
	ControlSchedule(ctx context.Context, lifetime, name string, verb ScheduleVerb, by string) error
	Schedule(ctx context.Context, lifetime, name string) (contract.Schedule, error)
	DeleteSchedule(ctx context.Context, lifetime, name string) error
}

// CreateSchedule checks a schedule as its firings will be checked, and creates
// it. A repeat of the same request by the same actor answers the same schedule.
func (s *Service) CreateSchedule(ctx context.Context, site cluster.Site, actor string, definition contract.ScheduleRequest) (contract.Schedule, error) {
	if err := s.checkDefinition(ctx, site, actor, definition); err != nil {
		return contract.Schedule{}, err
	}
	existing, err := s.schedules(ctx, site)
	if err != nil {
		return contract.Schedule{}, err
	}
	named := func(other contract.Schedule) bool { return other.Definition.Name == definition.Name }
	if len(existing) >= maxSchedules && !slices.ContainsFunc(existing, named) {
		return contract.Schedule{}, fault.Conflict("graph %q has %d schedules, which is the limit; delete one first", site.Name, maxSchedules)
	}

	ctx, cancel := context.WithTimeout(ctx, s.Settings.AdmissionTimeout)
	defer cancel()
	var created contract.Schedule
	standing := Standing{definition, site.Name, site.Lifetime, actor}
	if err := s.grantForGood(ctx, standing.pass()); err != nil {
		return created, err
	}
	if err = s.Runner.CreateSchedule(ctx, standing); err == nil {
		created, err = s.Runner.Schedule(ctx, site.Lifetime, definition.Name)
	}
	switch {
	case errors.Is(err, ErrBadCron):
		s.revoke(ctx, standing.pass())
		return created, err
	case err != nil:
		return created, fault.Because(fault.Unknown("Temporal gave no definite answer, so the schedule may exist; it is safe to send the request again"), err)
	case !standing.is(created):
		return contract.Schedule{}, fault.Conflict("graph %q has another schedule named %q; delete it, or choose another name", site.Name, definition.Name)
	case created.NextAt == nil && !created.Paused:
		// If it stays, it does no harm, and can be seen and deleted.
		_ = s.deleteSchedule(ctx, site.Lifetime, definition.Name)
		return contract.Schedule{}, fault.Invalid("cron names no time that will ever come")
	}
	return created, nil
}

func (s *Service) checkDefinition(
	ctx context.Context, site cluster.Site, actor string, definition contract.ScheduleRequest,
) error {
	request := definition.Request
	switch {
	case !scheduleName.MatchString(definition.Name):
		return fault.Invalid(`name must be 1 to 64 of a-z, 0-9, "-" and "_", and start with a letter or digit`)
	case (definition.Cron == "") == (definition.EverySeconds == nil):
		return fault.Invalid("give exactly one of cron and every_seconds")
	case definition.Cron != "" && !cronShape.MatchString(definition.Cron):
		return ErrBadCron
	case request.Kind != contract.KindOptimize && request.MaxGateHoldMS != nil:
		return fault.Invalid("max_gate_hold_ms is an option of optimize, not of %s", request.Kind)
	case request.Kind != contract.KindRewrite && !reflect.DeepEqual(request, request.With(contract.RewriteOptions{})):
		return fault.Invalid("where, cluster_by, target_file_bytes, all and run_for_ms are options of rewrite, not of %s",
			request.Kind)
	case request.Kind != contract.KindCleanup && !reflect.DeepEqual(request.With(contract.RewriteOptions{}),
		contract.OperationRequest{Kind: request.Kind, Tables: request.Tables, MaxGateHoldMS: request.MaxGateHoldMS}):
		return fault.Invalid("keep, older_than_ms, retain_last, orphans and confirm are options of cleanup, not of %s", request.Kind)
	}
	var order Order
	order.Actor, order.Request = actor, request
	return s.complete(ctx, site, &order)
}

// schedules returns all of a graph's, by name.
func (s *Service) schedules(ctx context.Context, site cluster.Site) ([]contract.Schedule, error) {
	if s.Runner == nil {
		return nil, ErrStandalone
	}
	ctx, cancel := context.WithTimeout(ctx, s.Settings.AdmissionTimeout)
	defer cancel()
	var found []contract.Schedule
	names, err := s.Runner.ScheduleNames(ctx, site.Lifetime)
	if err == nil {
		slices.Sort(names)
		found, err = pipeline.Map(ctx, slices.Compact(names), 4, func(ctx context.Context, name string) (contract.Schedule, error) {
			schedule, err := s.Runner.Schedule(ctx, site.Lifetime, name)
			if errors.Is(err, ErrNoSchedule) {
				err = nil
			}
			return schedule, err
		})
	}
	if err != nil {
		return nil, fault.Because(fault.Unavailable("the schedules cannot be read from Temporal"), err)
	}
	return slices.DeleteFunc(found, func(schedule contract.Schedule) bool { return schedule.Graph == "" }), nil
}

// Schedules lists those of the kinds in scope.
func (s *Service) Schedules(ctx context.Context, site cluster.Site, scope Scope) (contract.ScheduleList, error) {
	all, err := s.schedules(ctx, site)
	hidden := func(schedule contract.Schedule) bool { return !scope.lists(schedule) }
	return contract.ScheduleList{Schedules: slices.DeleteFunc(all, hidden)}, err
}

// DeleteSchedule deletes one in scope, whoever created it.
func (s *Service) DeleteSchedule(ctx context.Context, site cluster.Site, scope Scope, name string) error {
	return s.onSchedule(ctx, site, scope, name, "the schedule may still exist; send the request again",
		func(ctx context.Context) error { return s.deleteSchedule(ctx, site.Lifetime, name) })
}

func (s *Service) deleteSchedule(ctx context.Context, lifetime, name string) error {
	if err := s.Runner.DeleteSchedule(ctx, lifetime, name); err != nil {
		return err
	}
	if err := storage.DeleteAll(ctx, s.Cluster.Store, passesOf(lifetime, name)); err != nil {
		s.Log.WarnContext(ctx, "the pass of a deleted schedule is left in the root", "error", err)
	}
	return nil
}

// ControlSchedule pauses, resumes or fires one in scope, whoever created it.
func (s *Service) ControlSchedule(
	ctx context.Context, site cluster.Site, scope Scope, name string, verb ScheduleVerb,
) (schedule contract.Schedule, err error) {
	err = s.onSchedule(ctx, site, scope, name, "the request may have been carried out; list the schedules",
		func(ctx context.Context) (err error) {
			if err := s.Runner.ControlSchedule(ctx, site.Lifetime, name, verb, scope.actor); err != nil {
				return err
			}
			schedule, err = s.Runner.Schedule(ctx, site.Lifetime, name)
			return err
		})
	return schedule, err
}

// onSchedule calls act if the schedule is in scope. doubt says what an indefinite answer leaves.
func (s *Service) onSchedule(
	ctx context.Context, site cluster.Site, scope Scope, name, doubt string, act func(context.Context) error,
) error {
	if s.Runner == nil {
		return ErrStandalone
	} else if !scheduleName.MatchString(name) {
		return ErrNoSchedule
	}
	ctx, cancel := context.WithTimeout(ctx, s.Settings.AdmissionTimeout)
	defer cancel()
	schedule, err := s.Runner.Schedule(ctx, site.Lifetime, name)
	if err == nil && !scope.lists(schedule) {
		return ErrNoSchedule
	} else if err == nil {
		err = act(ctx)
	}
	if err == nil || errors.Is(err, ErrNoSchedule) {
		return err
	}
	return fault.Because(fault.Unknown("Temporal gave no definite answer, so %s", doubt), err)
}
