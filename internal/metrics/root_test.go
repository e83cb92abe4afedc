package metrics_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/autopilot"
	"github.com/graphkeep/graphkeep/internal/health"
	"github.com/graphkeep/graphkeep/internal/metrics"
	"github.com/graphkeep/graphkeep/internal/operations"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestEvictionKeepsATablesFailureAndRevivesNoRuns(t *testing.T) {
	g := testkit.NewGraph(t, "nodes: {A: {properties: {}}}")
	log := slog.New(slog.DiscardHandler)
	pilots := &autopilot.Service{
		Operations: &operations.Service{Cluster: g.Cluster}, Surveyor: health.NewSurveyor(t.Context(), testkit.Bounds(), log),
	}
	defer func() { require.NoError(t, pilots.Surveyor.Close()) }()
	scrape := func() string {
		answer := httptest.NewRecorder()
		root := metrics.Root(t.Context(), pilots, log)
		metrics.Handler(root).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return answer.Body.String()
	}
	run := func(id string, kind contract.OperationKind, end func(*record.Record, record.Run) error) {
		_, err := g.Cluster.Record.Update(t.Context(), func(r *record.Record) error {
			submission := record.Submission{OperationID: id, Graph: g.Name, Lifetime: g.Lifetime}
			submission.Request = contract.OperationRequest{Kind: kind, Tables: []string{"node:" + id}}
			if _, err := r.Admit(submission, "run", id, time.Now()); err != nil {
				return err
			}
			return end(r, record.Run{OperationID: id, RunID: "run"})
		})
		require.NoError(t, err)
	}
	finish := func(tables ...contract.TableOutcome) func(*record.Record, record.Run) error {
		return func(r *record.Record, run record.Run) error {
			return r.Finish(run, record.Result{Outcome: contract.Outcome{Kind: contract.KindOptimize, Tables: tables}})
		}
	}
	const failedRun = `graphkeep_last_operation_state{graph="g",kind="optimize",state="failed"} 1`
	run(storage.NewID(), contract.KindOptimize, func(r *record.Record, run record.Run) error {
		return r.Fail(run, "broken", "")
	})
	require.Contains(t, scrape(), failedRun)

	// The server's own runs evict this later one, and not the caller's failure.
	evicted := record.NewOwnID()
	run(evicted, contract.KindOptimize, finish(contract.TableOutcome{TypeKey: "node:A", Outcome: contract.TableFailed}))
	for range record.MaxTerminal {
		run(record.NewOwnID(), contract.KindRewrite, finish())
	}
	current, err := g.Cluster.Record.Read(t.Context())
	require.NoError(t, err)
	require.Nil(t, current.Find(evicted))
	require.Contains(t, scrape(), `graphkeep_table_trouble{graph="g",kind="optimize",outcome="failed",table="node:A"} 1`)
	require.NotContains(t, scrape(), failedRun)
}
