package system

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

// The marker is in the root's path, since a test's directory bears its name; in a
// token; and in the endpoint and credential that storage names when it fails.
func TestMARKERReachesNoAnswerAndNoHistory(t *testing.T) {
	t.Parallel()
	const marker, actor = "MARKER", "operator"
	r := newRig(t, "", `GRAPHKEEP_SERVER_BEARER_TOKENS_JSON={"operator":"`+tokenOf(actor)+`","janitor":"`+tokenOf(marker)+`"}`)
	require.Contains(t, r.root, marker)
	outage := fmt.Errorf("PUT https://%s.storage.invalid%s as AKIA%[1]s: %[3]w", marker, r.root, fs.ErrPermission)
	private := []string{marker, tokenOf(""), r.Temporal, strings.TrimPrefix(r.API, "http://"), strings.TrimPrefix(r.UI, "http://")}
	inspect := func(what, text string) {
		for _, secret := range private {
			require.NotContains(t, text, secret, what)
		}
	}
	send := func(actor, verb, path, body string) answered {
		answer := r.send(actor, verb, "/graphs/g"+path, body)
		inspect(path, fmt.Sprint(answer))
		return answer
	}
	var ids []string
	run := func(actor, kind, fields string) *contract.Operation {
		id := client.NewOperationID()
		answer := send(actor, http.MethodPost, "/operations/"+kind, `{"operation_id":"`+id+`"`+fields+"}")
		require.Less(t, answer.status, http.StatusMultipleChoices, answer.body)
		ids = append(ids, id)
		return r.await(id)
	}
	requireTrouble := func(operation *contract.Operation) {
		require.Contains(t, fmt.Sprint(operation.State, operation.Outcome.Tables), "failed")
	}
	useData := func() (failures int) {
		for _, call := range [][3]string{
			{"GET", "/status"}, {"GET", "/commits"}, {"POST", "/export", "{}"}, {"POST", "/optimize/dry-run", "{}"},
			{"POST", "/get", `{"table":"node:City","id":"c0"}`}, {"POST", "/neighbors", `{"table":"edge:Knows","id":"p0"}`},
			{"POST", "/delete", `{"table":"node:City","ids":["c0"]}`}, {"POST", "/load/ndjson", testRows(0, 1)},
		} {
			if send(actor, call[0], call[1], call[2]).status >= http.StatusInternalServerError {
				failures++
			}
		}
		return failures
	}

	r.faults.fail(writesFragment, outage)
	requireTrouble(run(actor, "optimize", ""))
	r.faults.fail(func(call storagetest.Call) bool {
		return call.Key != record.Key && strings.Contains(call.Key, "graphs/")
	}, outage)
	require.Equal(t, 8, useData())
	require.Equal(t, contract.StateFailed, run(actor, "optimize", "").State)
	require.Equal(t, contract.StateFailed, run(marker, "cleanup", `,"confirm":true`).State)
	r.faults.intercept(nil)

	// The file system's own errors, and the Parquet reader's, name real paths.
	damage := []func(string) error{os.Remove, func(path string) error { return os.WriteFile(path, []byte("damaged"), 0o600) }}
	require.NoError(t, filepath.WalkDir(r.root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".parquet") {
			return err
		}
		damage[0], damage[1] = damage[1], damage[0]
		return damage[0](path)
	}))
	requireTrouble(run(actor, "optimize", ""))
	require.Positive(t, useData())
	require.Equal(t, http.StatusUnauthorized, send(marker+"-wrong", http.MethodGet, "/status", "").status)
	require.Contains(t, r.output(), marker+".storage.invalid", "the log keeps what callers are not told")

	send(actor, http.MethodGet, "/operations", "")
	temporal := r.temporal()
	for _, id := range ids {
		send(actor, http.MethodGet, "/operations/"+id, "")
		for _, method := range []string{"GetOperationResult", "GetAnalyticsJob", "GetTraceOutcome"} {
			require.Equal(t, http.StatusOK, send(actor, http.MethodPost, "/methods/"+method, `{"schema_version":"1","operation_id":"`+id+`"}`).status)
		}
		_ = r.awaitWorkflow(id) // it may have failed
		described, err := temporal.DescribeWorkflowExecution(t.Context(), id, "")
		require.NoError(t, err)
		history, err := described.Marshal()
		require.NoError(t, err)
		for events := temporal.GetWorkflowHistory(t.Context(), id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			require.NoError(t, err)
			encoded, err := event.Marshal()
			require.NoError(t, err)
			history = append(history, encoded...)
		}
		require.Contains(t, string(history), `"operation_id":"`+id, "payloads can be read in this form")
		inspect("the history and memo", string(history))
	}
}
