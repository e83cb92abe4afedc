package cluster_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestRepairForgetsARunWhoseHistoryHasExpired(t *testing.T) {
	g := testkit.NewGraph(t, "nodes: {A: {}}")
	g.Load(1, `{"type":"A","id":"1"}`, `{"type":"A","id":"2"}`)
	run, id, input, accepted := g.NewRun(), graph.NewID(), g.Log()[0].Commit, time.Now()
	_, err := run.Run(t.Context())
	require.NoError(t, err)
	g.Delete("node:A", "1")
	cleanup := reclaim.Cleanup{Graph: g.Graph, Keep: new(uint64(1)), Confirm: true, About: g.NewRun().About, Runs: g.Cluster.OpenRuns(g.Graph, "")}
	_, err = cleanup.Run(t.Context())
	require.NoError(t, err)

	// The record as a backup has it, from before the run published.
	_, err = g.Cluster.Record.Update(t.Context(), func(r *record.Record) error {
		submission := record.Submission{OperationID: id, Graph: g.Name, Lifetime: g.Lifetime, Request: contract.OperationRequest{Kind: contract.KindOptimize}}
		_, err := r.Admit(submission, "run", run.About.Nonce, accepted)
		return errors.Join(err, r.Start(record.Run{OperationID: id, RunID: "run"}, input, accepted))
	})
	require.NoError(t, err)
	repaired, _, err := g.Cluster.Repair(t.Context())
	require.NoError(t, err)
	require.Nil(t, repaired.Find(id), "interrupted would be untrue, and nothing can show what is true")
	require.ErrorContains(t, repaired.Admissible(record.Submission{OperationID: id}, time.Now()), contract.PrefixIDExpired)
}
