package system

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

func idsOf(operations []contract.Operation) (ids []string) {
	for _, operation := range operations {
		ids = append(ids, operation.OperationID)
	}
	return ids
}

// submitOn has a new optimize of some tables accepted.
func (r *rig) submitOn(tables ...string) string {
	r.t.Helper()
	request := contract.OptimizeRequest{OperationID: client.NewOperationID(), Tables: tables}
	_, err := r.graph("scheduler").SubmitOptimize(r.t.Context(), request)
	require.NoError(r.t, err)
	return request.OperationID
}

// ended is await without the client's pauses between lookups.
func (r *rig) ended(id string) *contract.Operation {
	r.t.Helper()
	r.until("the operation ended", func() bool { return r.record().Find(id).State.Terminal() })
	return r.lookup(id)
}

func TestTheHistoryKeepsWhatTheRecordForgets(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	cancelled := r.submitUntil(r.faults.stallBefore(writesFragment))
	r.cancel(cancelled)
	r.ended(cancelled)
	first := r.ended(r.submit())
	require.Len(t, first.Outcome.Tables, 3)
	require.False(t, first.EndedAt.Before(first.AcceptedAt))
	cleanup := client.NewOperationID()
	_, err := r.graph("janitor").SubmitCleanup(t.Context(), contract.CleanupRequest{OperationID: cleanup})
	require.NoError(t, err)
	r.ended(cleanup)
	all := []string{cleanup, first.OperationID, cancelled}
	for range 100 {
		all = slices.Insert(all, 0, r.ended(r.submitOn("node:City")).OperationID)
	}

	r.kill()
	r.serve()
	require.Nil(t, r.lookup(first.OperationID))
	requireRefusals(t, r.served, refusalCase{body: bodyFor(first.OperationID), status: 409, says: "operation_id_expired"})
	sh := shell{t: t}.as("operator").with("GRAPHKEEP_TARGET=" + r.API)
	require.Equal(t, first, runJSON[contract.OperationEnvelope](sh, "history", first.OperationID).Operation)
	require.Contains(t, sh.run("history", first.OperationID), "node:Person")
	require.Regexp(t, first.OperationID+` +optimize +succeeded .* scheduler +3 optimized`, sh.run("history"))
	listed := func(sh shell, flags ...string) []string {
		return idsOf(runJSON[[]contract.Operation](sh, append([]string{"history"}, flags...)...))
	}
	require.Equal(t, all, listed(sh))
	require.Equal(t, all[:3], listed(sh, "--limit", "3"))
	require.Equal(t, []string{cancelled}, listed(sh, "--state", "cancelled"))
	require.Equal(t, []string{cleanup}, listed(sh, "--kind", "cleanup"))
	require.Equal(t, []string{cleanup}, listed(sh.as("janitor")), "an actor sees the kinds that it may submit")
	require.Equal(t, []string{first.OperationID},
		listed(sh, "--table", "edge.Kn*", "--kind", "optimize", "--state", "succeeded"))
	require.Equal(t, 2, sh.as("janitor").try("history", first.OperationID).code)
	require.Equal(t, exitFailed, sh.as("writer").try("history").code)

	var paged []string
	for query, more := (contract.HistoryQuery{Limit: 7}), true; more; {
		page, err := r.graph("operator").History(t.Context(), query)
		require.NoError(t, err)
		paged = append(paged, idsOf(page.Operations)...)
		query.Cursor, more = page.NextCursor, page.NextCursor != ""
		r.ended(r.submitOn("node:City")) // it moves an operation from the record to the history
	}
	require.Equal(t, all, paged)
	for _, query := range []string{"limit=201", "limit=x", "cursor=../a", "kind=vacuum", "state=running", "tables=a"} {
		answer := r.send("operator", http.MethodGet, "/graphs/g/history?"+query, "")
		require.Equal(t, http.StatusBadRequest, answer.status, query)
	}

	r.kill()
	r.serve("GRAPHKEEP_OPERATION_HISTORY_SECONDS=1")
	r.until("the history expired", func() bool {
		files, err := os.ReadDir(filepath.Join(r.root, "history", "g"))
		return os.IsNotExist(err) || err == nil && len(files) == 0
	})
	requireRefusals(t, r.served, refusalCase{body: bodyFor(first.OperationID), status: 409, says: "operation_id_expired"})
}
