package parity

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

const operationID = "01JC0000000000000000000000"

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}

// recorded answers as a later server might: with a field and an enum value that no client knows.
func recorded(state contract.OperationState) http.HandlerFunc {
	encoded, _ := json.Marshal(contract.OperationEnvelope{Lookup: contract.LookupFound, InProgress: !state.Terminal(), Operation: &contract.Operation{
		State: state, Outcome: contract.Outcome{Tables: []contract.TableOutcome{{Outcome: contract.TableDeferred, Reason: "novel"}}},
	}})
	return answering(http.StatusOK, strings.ReplaceAll(string(encoded), `{"`, `{"novel":[{}],"`))
}

func refusing(status int, code, effects, action string) http.HandlerFunc {
	return answering(status, fmt.Sprintf(`{"error":"no","code":%q,"disposition":{"effects":%q,"action":%q}}`, code, effects, action))
}

func lost(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func cutShort(w http.ResponseWriter, r *http.Request) {
	_, _ = w.Write([]byte("{}\n"))
	w.(http.Flusher).Flush()
	lost(w, r)
}

// goClient is the Go client's optimize, as a driver.
func goClient(t testing.TB, commands ...testkit.Command) []testkit.Reply {
	answer, err := client.New(commands[0].URL, "").Graph("g").Optimize(t.Context(), contract.OptimizeRequest{OperationID: operationID}, client.WaitOptions{})
	if _, undecided := errors.AsType[*client.UndecidedError](err); undecided {
		return []testkit.Reply{{Error: "UndecidedError"}}
	} else if refusal, ok := errors.AsType[*contract.Error](err); ok {
		return []testkit.Reply{{Error: "RefusedError", Detail: string(refusal.Code)}}
	}
	require.NoError(t, err)
	return []testkit.Reply{{Result: `"` + string(answer.Operation.State) + `"`}}
}

func TestClientsFollowTheLostResponseRule(t *testing.T) {
	t.Parallel()
	clients := testkit.Clients(t)
	clients["go"] = goClient
	running, succeeded := recorded(contract.StateRunning), recorded(contract.StateSucceeded)
	unknown := answering(http.StatusOK, `{"lookup":"unknown","operation":null,"in_progress":false}`)
	down := refusing(503, "service_unavailable", "none", "retry")
	type script = []http.HandlerFunc
	for name, c := range map[string]struct {
		script        script
		error, detail string
	}{
		"accepted":                 {script{running, running, succeeded}, "", ""},
		"lost, then found":         {script{lost, unknown, running, succeeded}, "", ""},
		"cut short":                {script{cutShort, succeeded}, "", ""},
		"outcome unknown":          {script{refusing(500, "outcome_unknown", "unknown", "reconcile"), succeeded}, "", ""},
		"a proxy's 502":            {script{answering(502, "<html>"), down, succeeded}, "", ""},
		"lost, and never found":    {script{lost, unknown, unknown, unknown}, "UndecidedError", ""},
		"accepted, then forgotten": {script{running, unknown}, "UndecidedError", ""},
		"five failed lookups":      {script{running, down, down, down, down, down}, "UndecidedError", ""},
		"a refused lookup":         {script{running, refusing(403, "forbidden", "none", "fix")}, "UndecidedError", ""},
		"refused":                  {script{down}, "RefusedError", "service_unavailable"},
		"redirected":               {script{answering(307, "")}, "RefusedError", "bad_request"},
	} {
		for language, optimize := range clients {
			t.Run(language+"/"+name, func(t *testing.T) {
				t.Parallel()
				var mu sync.Mutex
				var requests []string
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					mu.Lock()
					defer mu.Unlock()
					requests = append(requests, r.Method+" "+r.URL.Path)
					c.script[min(len(requests), len(c.script))-1](w, r)
				}))
				reply := optimize(t, testkit.Command{Call: "optimize", URL: server.URL, Type: "OptimizeRequest", Body: []byte(`{"operation_id":"` + operationID + `"}`)})[0]
				server.Close()

				require.Equal(t, [2]string{c.error, c.detail}, [2]string{reply.Error, reply.Detail})
				require.Equal(t, c.error == "", strings.Contains(reply.Result, `"succeeded"`))
				want := []string{"POST /graphs/g/operations/optimize"}
				for range c.script[1:] {
					want = append(want, "GET /graphs/g/operations/"+operationID)
				}
				require.Equal(t, want, requests)
			})
		}
	}
}

func TestClientsNoticeAnExportThatBreaksOff(t *testing.T) {
	t.Parallel()
	clients := testkit.Clients(t)
	server := httptest.NewServer(http.HandlerFunc(cutShort))
	defer server.Close()
	for language, export := range clients {
		require.Equal(t, "NoAnswerError", export(t, testkit.Command{Call: "export", URL: server.URL, Type: "ExportRequest", Body: []byte("{}")})[0].Error, language)
	}
}
