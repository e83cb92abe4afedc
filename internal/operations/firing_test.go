package operations

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/config"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// onlySchedule is a Temporal that holds one schedule, and panics if a workflow is started.
type onlySchedule struct {
	Runner
	standing Standing
}

func (o onlySchedule) Schedule(context.Context, string, string) (contract.Schedule, error) {
	return contract.Schedule{Definition: o.standing.Definition, Principal: o.standing.Actor}, nil
}

func TestAServerThatTakesNoWorkAdmitsNoFiring(t *testing.T) {
	ctx := t.Context()
	store, err := storage.NewLocal(t.TempDir())
	require.NoError(t, err)
	_, err = cluster.Apply(ctx, store, "test", contract.DeploymentRequest{
		Policy: "permit (principal, action, resource);",
		Graphs: []contract.GraphDeclaration{{Name: "g", Schema: "nodes: {City: {properties: {name: string}}}"}},
	})
	require.NoError(t, err)
	c, err := cluster.Open(ctx, store)
	require.NoError(t, err)
	state, err := c.State(ctx)
	require.NoError(t, err)
	request := contract.OperationRequest{Kind: contract.KindOptimize}
	standing, id := Standing{contract.ScheduleRequest{Name: "a", Request: request}, "g", state.Graphs["g"], "creator"}, graph.NewID()
	s := &Service{Cluster: c, Runner: onlySchedule{standing: standing}, Settings: &config.Settings{}, Log: slog.New(slog.DiscardHandler), Sole: true}
	requireFiring := func(want contract.Firing) {
		t.Helper()
		firing, err := s.Fire(ctx, standing, id)
		require.NoError(t, err)
		require.Equal(t, want, firing)
	}

	requireFiring(contract.Firing{Outcome: contract.FiringSkipped, Code: contract.CodeConflict, Reason: "the server's operation routes are off"})
	s.Settings.OperationRoutes = true
	const forged = "the schedule was not created through Graphkeep"
	requireFiring(contract.Firing{Outcome: contract.FiringSkipped, Code: contract.CodeForbidden, Reason: forged})
	require.NoError(t, s.grantForGood(ctx, standing.pass()))
	s.Drain()
	requireFiring(contract.Firing{Outcome: contract.FiringSkipped, Code: contract.CodeServiceUnavailable, Reason: "the server is shutting down"})
	s.Sole = false
	_, err = s.Fire(ctx, standing, id)
	require.ErrorIs(t, err, ErrDraining, "another worker may take the firing")

	_, err = c.Record.Update(ctx, func(r *record.Record) error {
		_, err := r.Admit(record.Submission{OperationID: id, Request: request}, "run", "nonce", time.Now())
		return err
	})
	require.NoError(t, err)
	requireFiring(contract.Firing{Outcome: contract.FiringSubmitted, OperationID: id})
}
