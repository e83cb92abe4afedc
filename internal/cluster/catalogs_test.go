package cluster_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tablekey"
)

func attach(exclude ...string) contract.DeploymentRequest {
	request := declare()
	request.Catalogs = []contract.CatalogDeclaration{{Name: "lake", Exclude: exclude}}
	return request
}

// claimOnCatalog returns a cluster whose active run has claimed a commit to a table of its catalog.
func claimOnCatalog(t *testing.T) (*cluster.Cluster, record.Run) {
	ctx, run := t.Context(), record.Run{OperationID: storage.NewID(), RunID: "run"}
	store, err := storage.NewLocal(t.TempDir())
	require.NoError(t, err)
	_, err = cluster.Apply(ctx, store, "test", attach())
	require.NoError(t, err)
	c, err := cluster.Open(ctx, store)
	require.NoError(t, err)
	state, err := c.State(ctx)
	require.NoError(t, err)
	submission := record.Submission{OperationID: run.OperationID, Graph: "lake", Lifetime: state.Graphs["lake"]}
	submission.Request.Kind = contract.KindOptimize
	_, err = c.Record.Update(ctx, func(r *record.Record) error {
		_, err := r.Admit(submission, run.RunID, "nonce", time.Now())
		return err
	})
	require.NoError(t, err)
	book, err := c.Record.OpenBook(ctx, run, storage.Sub(store, "journal/"))
	require.NoError(t, err)
	_, err = book.Tables(ctx, func() ([]tablekey.Choice, error) { return []tablekey.Choice{{Key: "db:t"}}, nil })
	require.NoError(t, err)
	result := record.Result{Outcome: contract.Outcome{Tables: []contract.TableOutcome{{TypeKey: "db:t"}}}}
	require.NoError(t, book.Claim(ctx, record.Claim{Commit: "commit"}, result))
	return c, run
}

func recordAfter(t *testing.T, c *cluster.Cluster, request contract.DeploymentRequest) *record.Record {
	_, err := c.Apply(t.Context(), "test", request)
	require.NoError(t, err)
	current, err := c.Record.Read(t.Context())
	require.NoError(t, err)
	return current
}

func TestExcludingTablesCancelsARunAndDetachingEndsItsDoubt(t *testing.T) {
	c, run := claimOnCatalog(t)
	require.Empty(t, recordAfter(t, c, attach()).Active.Cause)
	require.Contains(t, recordAfter(t, c, attach("db.t")).Active.Cause, "deployment")
	_, err := c.Record.Update(t.Context(), func(r *record.Record) error { return r.Fail(run, "broken", "") })
	require.NoError(t, err)
	require.True(t, recordAfter(t, c, attach("db.t")).InDoubt(run.OperationID))
	require.Equal(t, contract.StateUnsettled, recordAfter(t, c, declare()).Find(run.OperationID).State)
}

func TestRepairForgetsARunOnACatalogAndRefusesItsID(t *testing.T) {
	c, run := claimOnCatalog(t)
	repaired, _, err := c.Repair(t.Context())
	require.NoError(t, err)
	require.Empty(t, repaired.Entries())
	require.ErrorContains(t, repaired.Admissible(record.Submission{OperationID: run.OperationID}, time.Now()), contract.PrefixIDExpired)
}
