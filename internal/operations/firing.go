package operations

import (
	"context"
	"errors"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	// A firing looks for a slot at growing intervals, up to slotInterval.
	firstSlotInterval, slotInterval = 100 * time.Millisecond, 2 * time.Second
	// nextFiringMargin lets a firing end before the next is due, which Temporal would otherwise skip.
	nextFiringMargin = 2 * time.Second
	// pausedPatience is how long a firing waits if its schedule has no next time.
	pausedPatience = time.Hour
)

// Wait is how a firing's wait for a slot ended. With neither field set, its time ran out.
type Wait struct {
	Free bool `json:"free,omitzero"`
	// Paused says that the schedule was paused meanwhile, which calls the firing off.
	Paused bool `json:"paused,omitzero"`
}

// PausedFiring is a firing whose Wait ended with Paused.
var PausedFiring = contract.Firing{
	Outcome: contract.FiringSkipped, Code: contract.CodeConflict,
	Reason: "the schedule was paused while the firing waited for a slot",
}

// AwaitSlot waits until a slot is free for a schedule's operation, or its next firing is due.
func (s *Service) AwaitSlot(ctx context.Context, standing Standing) (wait Wait, err error) {
	if wait.Free, err = s.hasSlot(ctx, standing); wait.Free || err != nil {
		return wait, err
	}
	before, err := s.Runner.Schedule(ctx, standing.Lifetime, standing.Definition.Name)
	if err != nil {
		return wait, ignoreNoSchedule(err)
	}
	deadline := time.Now().Add(pausedPatience)
	if before.NextAt != nil {
		deadline = before.NextAt.Add(-nextFiringMargin)
	}
	// A worker of a fleet waits on while it drains, and then hands the wait over.
	waits := func() bool { return time.Now().Before(deadline) && (!s.Sole || !s.Draining()) }
	for pause := firstSlotInterval; !wait.Free && waits(); pause = min(2*pause, slotInterval) {
		if err := storage.Sleep(ctx, min(pause, time.Until(deadline))); err != nil {
			return wait, err
		}
		if wait.Free, err = s.hasSlot(ctx, standing); err != nil {
			return wait, err
		}
	}
	after, err := s.Runner.Schedule(ctx, standing.Lifetime, standing.Definition.Name)
	wait.Paused = after.Paused && !before.Paused
	return wait, ignoreNoSchedule(err)
}

func (s *Service) hasSlot(ctx context.Context, standing Standing) (bool, error) {
	wanted := record.Submission{Lifetime: standing.Lifetime, Request: standing.Definition.Request}
	wanted.Slots = int(s.Settings.Slots)
	current, err := s.reconcile(ctx)
	return err == nil && current.Busy(wanted) == nil, err
}

// ignoreNoSchedule leaves it to the submission to say that the schedule was deleted.
func ignoreNoSchedule(err error) error {
	if errors.Is(err, ErrNoSchedule) {
		return nil
	}
	return err
}

// Fire submits a schedule's operation under id, as its creator and under the
// policy of this moment. A refusal is a result. After an error, call it again
// with the same id.
func (s *Service) Fire(ctx context.Context, standing Standing, id string) (contract.Firing, error) {
	err := s.fire(ctx, standing, id)
	if err == nil {
		return contract.Firing{Outcome: contract.FiringSubmitted, OperationID: id}, nil
	}
	refusal := fault.Public(err)
	stopping := s.Sole && errors.Is(err, ErrDraining)
	passing := refusal.Code == contract.CodeServiceUnavailable && !stopping
	if passing || refusal.Disposition.Effects != contract.EffectsNone {
		return contract.Firing{}, err
	}
	return contract.Firing{Outcome: contract.FiringSkipped, Code: refusal.Code, Reason: refusal.Message}, nil
}

func (s *Service) fire(ctx context.Context, standing Standing, id string) error {
	// What an earlier attempt got accepted was not skipped, whatever has changed since.
	if current, err := s.Cluster.Record.Read(ctx); err != nil || current.Find(id) != nil {
		return err
	}
	state, err := s.Cluster.State(ctx)
	if err != nil {
		return err
	}
	if state.Graphs[standing.Graph] != standing.Lifetime {
		// No route reaches this schedule any more. If it stays, its next firing tries again.
		err := s.deleteSchedule(ctx, standing.Lifetime, standing.Definition.Name)
		if err != nil && !errors.Is(err, ErrNoSchedule) {
			s.Log.WarnContext(ctx, "the schedule of a deleted graph cannot be deleted", "operation_id", id, "error", err)
		}
		return fault.NotFound("graph %q was deleted, and its schedule ends with it", standing.Graph)
	}
	if s.Sole && !s.Settings.OperationRoutes {
		return fault.Conflict("the server's operation routes are off")
	}
	// A firing may have waited long for a worker.
	switch current, err := s.Runner.Schedule(ctx, standing.Lifetime, standing.Definition.Name); {
	case errors.Is(err, ErrNoSchedule), err == nil && !standing.submitsAs(current):
		return fault.NotFound("the schedule was deleted")
	case err != nil:
		return fault.Because(fault.Unavailable("the schedule cannot be read from Temporal"), err)
	}
	if err := s.checkPass(ctx, standing.pass(), "the schedule was not created through Graphkeep"); err != nil {
		return err
	}
	request := standing.Definition.Request
	asked := access.Request{Actor: standing.Actor, Action: ActionOf(request.Kind), Graph: standing.Graph}
	if err := state.Policy.RequireSome(asked); err != nil {
		return err
	}
	if request.Kind == contract.KindCleanup && request.Confirm == nil {
		request.Confirm = new(false)
	}
	_, err = s.Submit(ctx, s.Cluster.SiteAt(state, standing.Graph, standing.Lifetime), standing.Actor, id, request)
	return err
}
