package system

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

func idDated(at time.Time) string {
	return ulid.MustNew(ulid.Timestamp(at), ulid.DefaultEntropy()).String()
}

func bodyFor(id string, more ...string) string {
	return fmt.Sprintf(`{"operation_id":%q%s}`, id, strings.Join(append([]string{""}, more...), ","))
}

// refusalCase is a submission and the answer that it must get. Most are also
// wrong in a way that is checked later, which is what tests the order.
type refusalCase struct {
	name, actor, graph, mediaType, body string
	status                              int
	says                                string
}

var codeOfStatus = map[int]contract.ErrorCode{
	400: "bad_request", 401: "unauthorized", 403: "forbidden", 404: "not_found", 409: "conflict", 413: "payload_too_large",
	415: "unsupported_media_type", 429: "too_many_requests", 500: "outcome_unknown", 503: "service_unavailable",
}

func requireRefusals(t *testing.T, s *served, cases ...refusalCase) {
	t.Helper()
	for _, c := range cases {
		answer := s.send(cmp.Or(c.actor, "scheduler"), http.MethodPost, "/graphs/"+cmp.Or(c.graph, "g")+"/operations/optimize",
			cmp.Or(c.body, bodyFor(client.NewOperationID())), "Content-Type", cmp.Or(c.mediaType, "application/json"))
		require.Equal(t, c.status, answer.status, "%s: %s", c.name, answer.body)
		refusal := parse[contract.Error](t, answer.body)
		require.Equal(t, codeOfStatus[c.status], refusal.Code, c.name)
		require.Regexp(t, c.says, refusal.Message, c.name)
		require.Equal(t, c.status != 500, refusal.Disposition.Effects == contract.EffectsNone, c.name)
		require.Equal(t, c.status == 401, answer.header.Get("WWW-Authenticate") != "", c.name)
		require.Equal(t, c.status == 429, answer.header.Get("Retry-After") != "", c.name)
		require.NotContains(t, answer.body, os.TempDir(), c.name)
	}
}

func TestSubmissionsAreCheckedInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", "GRAPHKEEP_LOG_LEVEL=debug")
	silent, err := net.Dial("tcp", strings.TrimPrefix(r.API, "http://"))
	require.NoError(t, err)
	defer func() { _ = silent.Close() }()
	huge, tooLong := strings.Repeat(" ", 1<<20)+"{}", `"max_gate_hold_ms":300001`
	old, future := idDated(time.Now().Add(-time.Hour)), idDated(time.Now().Add(time.Hour))
	require.Equal(t, http.StatusAccepted, r.post(old).status)
	done := r.await(old)

	// Everything that the record can refuse for is so at once, and is then lifted in order.
	r.fragment()
	held := r.faults.stallBefore(writesFragment)
	active := r.submitUntil(held)
	r.editRecord(func(current *record.Record) {
		head := r.data.Log()[0].Commit
		for range record.MaxUnresolved {
			doubt := *current.Active
			doubt.OperationID, doubt.State, doubt.Claim = client.NewOperationID(), contract.StatePublishing, &record.Claim{Commit: "c", Parent: head}
			current.Unresolved = append(current.Unresolved, &doubt)
		}
		current.Deployment, current.MarkMS = &record.Deployment{ID: "D"}, new(ulid.Timestamp(time.Now().Add(2*time.Hour)))
	})
	id := client.NewOperationID()
	requireRefusals(t, r.served, []refusalCase{
		{name: "bad token", actor: "nobody", graph: "absent", status: 401},
		{name: "unknown graph", actor: "stranger", graph: "absent", body: huge, status: 404},
		{name: "large body", actor: "stranger", body: huge, status: 413},
		{name: "no action", actor: "stranger", mediaType: "text/plain", status: 403},
		{name: "other actions", actor: "writer", status: 403},
		{name: "another kind's action", actor: "janitor", status: 403},
		{name: "not JSON", mediaType: "text/plain", body: "{", status: 415},
		{name: "bad JSON", body: "{", status: 400},
		{name: "no id", body: "{}", status: 400},
		{name: "wrong type", body: bodyFor(old, `"tables":"node:City"`), status: 400},
		{name: "negative hold", body: bodyFor(old, `"max_gate_hold_ms":-1`), status: 400},
		{name: "unknown field", body: bodyFor(old, `"max_source_rows":1`), status: 400},
		{name: "repeated field", body: bodyFor(old, `"operation_id":"`+old+`"`), status: 400},
		{name: "lower-case id", body: bodyFor(strings.ToLower(old)), status: 400},
		{name: "short id", body: bodyFor(old[1:]), status: 400},
		{name: "id out of range", body: bodyFor("8" + old[1:]), status: 400},
		{name: "other request", body: bodyFor(old, tooLong), status: 409, says: `^\[operation_request_mismatch\]`},
		{name: "other actor", actor: "operator", body: bodyFor(active), status: 409, says: `^\[operation_request_mismatch\]`},
		{name: "long hold", body: bodyFor(id, tooLong), status: 400, says: "300000"},
		{name: "no tables", body: bodyFor(id, `"tables":[]`), status: 400},
		{name: "repeated table", body: bodyFor(id, `"tables":["node:City","node:City"]`), status: 400},
		{name: "unknown table", body: bodyFor(id, `"tables":["node:Town"]`), status: 400, says: "node:Town"},
		{name: "deployment", body: bodyFor(future), status: 409, says: "deployment D"},
	}...)
	require.Equal(t, http.StatusAccepted, r.post(active).status, "a repeat of the active run")
	repeated := r.send("scheduler", http.MethodPost, "/graphs/g/operations/optimize", bodyFor(old, `"tables":null`))
	require.Equal(t, http.StatusOK, repeated.status, "a retained id comes before the mark, and null is absent")
	require.Equal(t, done, parse[contract.OperationEnvelope](t, repeated.body).Operation)

	r.editRecord(func(current *record.Record) { current.Deployment = nil })
	requireRefusals(t, r.served, refusalCase{name: "expired", body: bodyFor(future), status: 409, says: `^\[operation_id_expired\]`})
	r.editRecord(func(current *record.Record) { current.MarkMS = nil })
	requireRefusals(t, r.served,
		refusalCase{name: "future", body: bodyFor(future), status: 400, says: "ahead"},
		refusalCase{name: "busy", body: bodyFor(id), status: 429, says: active})

	for actor, want := range map[string]string{"scheduler": `"lookup":"found"`, "janitor": `"lookup":"unknown"`, "writer": `"forbidden"`} {
		require.Contains(t, r.send(actor, http.MethodGet, "/graphs/g/operations/"+active, "").body, want, actor)
		require.Contains(t, r.send(actor, http.MethodPost, "/graphs/g/operations/"+old+"/cancel", "").body, want, actor)
		require.Equal(t, actor == "scheduler", strings.Contains(r.send(actor, http.MethodGet, "/graphs/g/operations", "").body, active), actor)
	}
	for _, absent := range []string{id, "malformed", "a%2Fb"} {
		for method, suffix := range map[string]string{http.MethodGet: "", http.MethodPost: "/cancel"} {
			answer := r.send("scheduler", method, "/graphs/g/operations/"+absent+suffix, "")
			require.Equal(t, http.StatusOK, answer.status)
			require.JSONEq(t, `{"lookup":"unknown","operation":null,"in_progress":false}`, answer.body)
		}
	}
	require.Equal(t, http.StatusNotFound, r.send("scheduler", http.MethodGet, "/graphs/absent/operations/"+old, "").status)

	_, err = r.graph("scheduler").Cancel(t.Context(), active)
	require.NoError(t, err)
	r.await(active)
	requireRefusals(t, r.served, refusalCase{name: "four in doubt", body: bodyFor(id), status: 409, says: "4 publications"})
	r.editRecord(func(current *record.Record) { current.Unresolved = nil })

	r.faults.fail(func(call storagetest.Call) bool { return call.Key == record.Key }, syscall.EIO)
	requireRefusals(t, r.served, refusalCase{name: "record cannot be read", body: bodyFor(id), status: 503})
	r.faults.fail(writesRecord, syscall.ENOSPC)
	requireRefusals(t, r.served, refusalCase{name: "write refused", body: bodyFor(id), status: 503, says: "the disk is full"})
	r.faults.fail(writesRecord, errAnswerLost)
	requireRefusals(t, r.served, refusalCase{name: "write in doubt", body: bodyFor(id), status: 500, says: id})
	r.faults.intercept(nil)

	file := filepath.Join(r.root, record.Key)
	sound, err := os.ReadFile(file)
	require.NoError(t, err)
	for content, says := range map[string]string{
		strings.Replace(string(sound), r.record().Ledger, "another", 1): `^\[operation_record_foreign\]`,
		string(sound[:len(sound)/2]):                                    `^\[operation_record_invalid\]`,
		strings.Replace(string(sound), `"version":1`, `"version":9`, 1): "upgrade graphkeep",
	} {
		writeFile(t, r.root, record.Key, content)
		requireRefusals(t, r.served,
			refusalCase{name: "bad id first", body: bodyFor("x"), status: 400},
			refusalCase{name: "unusable record", body: bodyFor(old), status: 409, says: says})
	}
	writeFile(t, r.root, record.Key, string(sound))
	require.Equal(t, http.StatusAccepted, r.post(id).status, "no refusal spends an id")
	r.requireEnd(id, contract.StateSucceeded, "")

	require.Equal(t, http.StatusRequestHeaderFieldsTooLarge, r.send("scheduler", http.MethodGet, "/graphs", "", "Padding", strings.Repeat("x", 100<<10)).status)
	require.NoError(t, silent.SetReadDeadline(time.Now().Add(patience)))
	_, err = io.ReadAll(silent)
	require.NoError(t, err, "the server hangs up on a connection that sends no header")

	r.fragment()
	held = r.faults.stallBefore(advancesMain)
	active = r.submitUntil(held)
	require.NoError(t, r.command.Process.Signal(syscall.SIGTERM))
	r.until("the shutdown cancelled the run", func() bool { return r.lookup(active).CancellationRequest != nil })
	requireRefusals(t, r.served,
		refusalCase{name: "unknown graph first", graph: "absent", status: 404},
		refusalCase{name: "draining", actor: "stranger", body: huge, status: 503, says: "shutting down"})
	held.release()
	<-r.exited
	require.NotContains(t, r.output(), tokenOf(""), "the log holds a token")
	require.Equal(t, lateCancel+"the server is shutting down", r.record().Find(active).Reason)
}

func TestRefusalsOfServersThatCannotRunAnOperation(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	shell{t: t}.run("init", "--target", root, "--graph", "g", "--schema", writeFile(t, t.TempDir(), "schema.yaml", testSchema))
	requireRefusals(t, serveRoot(t, root, nil),
		refusalCase{name: "bad id first", body: bodyFor("x"), status: 400},
		refusalCase{name: "standalone", body: bodyFor(client.NewOperationID(), `"tables":[]`), status: 409, says: "standalone"})

	temporal := serveRoot(t, newRoot(t, 0), []string{"GRAPHKEEP_OPERATION_ROUTES="})
	requireRefusals(t, temporal,
		refusalCase{name: "denied first", actor: "stranger", status: 403},
		refusalCase{name: "off by default", mediaType: "text/plain", status: 503, says: "OPERATION_ROUTES"})
	require.Equal(t, http.StatusServiceUnavailable, temporal.send("scheduler", http.MethodGet, "/graphs/g/operations/x", "").status)
	require.Equal(t, http.StatusServiceUnavailable, temporal.send("scheduler", http.MethodPost, "/graphs/g/operations/x/cancel", "").status)

	r := newRig(t, temporal.Temporal)
	id, long := client.NewOperationID(), `"max_gate_hold_ms":300000`
	require.Equal(t, http.StatusAccepted, r.send("scheduler", http.MethodPost, "/graphs/g/operations/optimize", bodyFor(id, long)).status)
	r.await(id)
	r.kill()
	r.serve("GRAPHKEEP_OPTIMIZE_MAX_GATE_HOLD_SECONDS=100")
	require.Equal(t, http.StatusOK, r.send("scheduler", http.MethodPost, "/graphs/g/operations/optimize", bodyFor(id, long)).status,
		"a repeat answers its record after the ceiling was lowered")

	r.fragment()
	active := r.submitUntil(r.faults.stallBefore(writesFragment))
	temporal.signal(syscall.SIGKILL)
	require.Equal(t, contract.StateRunning, r.lookup(active).State, "a failed call to Temporal proves nothing")
	r.editRecord(func(current *record.Record) { current.Interrupt(current.Active.Run()) })
	requireRefusals(t, r.served, refusalCase{name: "no Temporal", status: 503, says: "Temporal"})
}
