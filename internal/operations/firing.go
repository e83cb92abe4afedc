package operations

import (
	"context"
	"errors"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/fault"
)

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
		if err := s.Runner.DeleteSchedule(ctx, standing.Lifetime, standing.Definition.Name); err != nil && !errors.Is(err, ErrNoSchedule) {
			s.Log.WarnContext(ctx, "the schedule of a deleted graph cannot be deleted", "operation_id", id, "error", err)
		}
		return fault.NotFound("graph %q was deleted, and its schedule ends with it", standing.Graph)
	}
	if s.Sole && !s.Settings.OperationRoutes {
		return fault.Conflict("the server's operation routes are off")
	}
	// A firing may have waited long for a worker.
	switch current, err := s.Runner.Schedule(ctx, standing.Lifetime, standing.Definition.Name); {
	case errors.Is(err, ErrNoSchedule), err == nil && !standing.is(current):
		return fault.NotFound("the schedule was deleted")
	case err != nil:
		return fault.Because(fault.Unavailable("the schedule cannot be read from Temporal"), err)
	}
	request := standing.Definition.Request
	if err := state.Policy.Require(access.Request{Actor: standing.Actor, Action: ActionOf(request.Kind), Graph: standing.Graph}); err != nil {
		return err
	}
	if request.Kind == contract.KindCleanup && request.Confirm == nil {
		request.Confirm = new(false)
	}
	_, err = s.Submit(ctx, s.Cluster.SiteAt(state, standing.Graph, standing.Lifetime), standing.Actor, id, request)
	return err
}
