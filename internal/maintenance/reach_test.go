package maintenance_test

import (
	"context"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

func TestAManifestListThatIsAlsoNamedAsStatisticsIsStillRead(t *testing.T) {
	t.Parallel()
	f, _ := appended(t, nil)
	current := f.open().CurrentSnapshot()
	f.alter(table.NewSetStatisticsUpdate(table.StatisticsFile{SnapshotID: current.SnapshotID, StatisticsPath: current.ManifestList, BlobMetadata: []table.BlobMetadata{}}))
	cleanUp(t, newCleanup(f.Graph, 1))
	f.expectRows(`[{"k":0},{"k":1},{"k":2},{"k":3},{"k":4}]`)
}

func TestACleanupKeepsItsOwnCommitUntilItsEndIsRecorded(t *testing.T) {
	t.Parallel()
	f, _ := appended(t, nil)
	cleanup, run := newCleanup(f.Graph, 1), record.Run{OperationID: graph.NewID(), RunID: "run"}
	cleanup.Runs = f.Cluster.OpenRuns(f.Graph.Graph, cleanup.About.Nonce)
	update := func(transition func(*record.Record) error) error {
		_, err := f.Cluster.Record.Update(t.Context(), transition)
		return err
	}
	require.NoError(t, update(func(r *record.Record) error {
		submission := record.Submission{OperationID: run.OperationID, Lifetime: f.Lifetime, Request: contract.OperationRequest{Kind: contract.KindCleanup}}
		_, err := r.Admit(submission, run.RunID, cleanup.About.Nonce, time.Now())
		return err
	}))
	ctx, stop := context.WithCancel(t.Context())
	var claim record.Claim
	cleanup.Ledger = claimHook{claim: func(candidate record.Claim) error {
		claim = candidate
		defer stop()
		return update(func(r *record.Record) error { return r.Claim(run, candidate, record.Result{}) })
	}}
	_, err := cleanup.Run(ctx)
	require.ErrorIs(t, err, context.Canceled)

	// A writer gets in between the commit and the next attempt's deletions.
	f.add(f.pairs(`[{"k":5}]`))
	cleanup.Published = claim.Commit
	cleanUp(t, cleanup)
	verdict, err := native.Warehouse(f.Graph.Graph).Decide(t.Context(), cleanup.About.Nonce, claim)
	require.NoError(t, err)
	require.Equal(t, record.Landed, verdict)
	require.Len(t, f.Log(), 2)

	require.NoError(t, update(func(r *record.Record) error { return r.FinishLanded(run, claim, "the disk is full", "c1") }))
	current, err := f.Cluster.Record.Read(t.Context())
	require.NoError(t, err)
	ended := current.Find(run.OperationID)
	require.Equal(t, []string{"succeeded", claim.Commit, "stopped after its commit, with files left to delete: the disk is full", "c1"},
		[]string{string(ended.State), ended.PublishedCommit, ended.Reason, ended.CorrelationID})
}
