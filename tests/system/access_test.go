package system

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access/issuertest"
)

const (
	// Both "permitted" and "forbidden" may use node:Person and the catalog's events, and not node:City or its orders.
	confiningPolicy = `
permit (principal == Actor::"operator", action, resource);
permit (principal == Actor::"oidc:robot", action == Action::"maintain", resource);
permit (principal == Actor::"permitted", action, resource)
  when { context.table == "node:Person" || context.table like "*:events" };
permit (principal == Actor::"forbidden", action, resource);
forbid (principal, action, resource)
  when { (context.table == "node:City" || context.table like "*:orders") && principal == Actor::"forbidden" };
forbid (principal, action == Action::"%s", resource);
`
	unknownAction = "drop"
)

var confinedActors = []string{"permitted", "forbidden"}

// accessRig serves graph "g" and catalog "lake" to the actors of a tokens file and of an issuer.
type accessRig struct {
	*served
	root, tokensFile string
	lake             *lake
	issuer           *issuertest.Issuer
}

func tokensJSON(actors ...string) string {
	var pairs []string
	for _, actor := range actors {
		pairs = append(pairs, fmt.Sprintf("%q:%q", actor, tokenOf(actor)))
	}
	return "{" + strings.Join(pairs, ",") + "}"
}

func accessClusterFile(t *testing.T, policy string) string {
	file := clusterFile(t, testSchema, policy, "g")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return writeFile(t, filepath.Dir(file), filepath.Base(file), string(text)+"catalogs: {lake: {}}\n")
}

// newAccessRig starts on a root whose policy has an unknown action, as the first release would store it.
func newAccessRig(t *testing.T) *accessRig {
	r := &accessRig{root: t.TempDir(), lake: newLake(t, "events", "orders"), issuer: issuertest.Start(t)}
	sh, valid := shell{t: t}, accessClusterFile(t, fmt.Sprintf(confiningPolicy, "admin"))
	sh.run("cluster", "apply", "--target", r.root, "--config", valid)
	sh.feed(testRows(0, 2)).run("load", "--target", r.root, "--graph", "g", "--batch-rows", "3", "-")
	state, err := os.ReadFile(filepath.Join(r.root, "cluster.json"))
	require.NoError(t, err)
	writeFile(t, r.root, "cluster.json", strings.Replace(string(state), "admin", unknownAction, 1))

	r.tokensFile = writeFile(t, t.TempDir(), "tokens.json", tokensJSON("operator", "permitted", "forbidden"))
	r.served = serveRoot(t, r.root, append(r.lake.env("lake"),
		"GRAPHKEEP_SERVER_BEARER_TOKENS_JSON=", "GRAPHKEEP_SERVER_BEARER_TOKENS_FILE="+r.tokensFile,
		"GRAPHKEEP_OIDC_ISSUER="+r.issuer.URL, "GRAPHKEEP_OIDC_AUDIENCE="+issuertest.Audience))
	return r
}

func TestAccess(t *testing.T) {
	t.Parallel()
	r := newAccessRig(t)
	t.Run("policies are validated", r.testValidation)
	t.Run("operations are confined", r.testConfinedOperations)
	t.Run("schedules are confined", r.testConfinedSchedules)
	t.Run("another case reaches no forbidden table", r.testCaseInsensitiveCatalog)
	t.Run("tokens reload", r.testTokensReload)
	t.Run("an issuer's tokens are taken", r.testIssuedTokens)
	t.Run("the UI checks its Host", r.testUI)
}

func requireCode(t *testing.T, code contract.ErrorCode, err error) {
	t.Helper()
	var refusal *contract.Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, code, refusal.Code, refusal.Message)
}

func (r *accessRig) testValidation(t *testing.T) {
	warning := r.awaitLine("stored policy")
	require.Contains(t, warning, `"level":"WARN"`)
	require.Contains(t, warning, unknownAction)

	stored := fmt.Sprintf(confiningPolicy, unknownAction)
	apply := func(target, policy string) ran {
		file := accessClusterFile(t, policy)
		return shell{t: t}.as("operator").try("cluster", "apply", "--target", target, "--config", file)
	}
	require.Zero(t, apply(r.API, stored).code, "the stored text blocks no deployment")
	refused := apply(r.API, stored+"// edited")
	require.Equal(t, exitFailed, refused.code)
	require.Contains(t, refused.stderr, "line 9 is not valid: unrecognized action")

	refused = apply(t.TempDir(), `forbid (principal, action, resource) when { context.tabel == "db:a" };`)
	require.Equal(t, exitFailed, refused.code)
	require.Contains(t, refused.stderr, "`tabel` in context is unknown")
}

func (r *accessRig) optimize(t *testing.T, actor string, tables ...string) string {
	request := contract.OptimizeRequest{OperationID: client.NewOperationID(), Tables: tables}
	_, err := r.graph(actor).SubmitOptimize(t.Context(), request)
	require.NoError(t, err)
	require.Equal(t, contract.StateSucceeded, r.await(request.OperationID).State)
	return request.OperationID
}

func (r *accessRig) testConfinedOperations(t *testing.T) {
	others := r.optimize(t, "operator", "node:City")
	for _, actor := range confinedActors {
		for _, refused := range [][2]string{
			{"optimize", ""}, {"optimize", `,"tables":["node.City"]`}, {"optimize", `,"tables":["node:*"]`},
			{"rewrite", `,"tables":["node:City"]`}, {"cleanup", `,"confirm":true`},
			{"cleanup", `,"confirm":true,"tables":["node:Person"]`},
		} {
			body := `{"operation_id":"` + client.NewOperationID() + `"` + refused[1] + "}"
			answer := r.send(actor, http.MethodPost, "/graphs/g/operations/"+refused[0], body)
			require.Equal(t, http.StatusForbidden, answer.status, "%s %s: %s", actor, refused, answer.body)
		}

		own := r.optimize(t, actor, "node.P*")
		for _, path := range []string{"/operations", "/history"} {
			listed := r.send(actor, http.MethodGet, "/graphs/g"+path, "").body
			require.Contains(t, listed, own, path)
			require.NotContains(t, listed, others, path)
			require.Contains(t, r.send(actor, http.MethodGet, "/graphs/g"+path+"/"+own, "").body, `"found"`)
			require.Contains(t, r.send(actor, http.MethodGet, "/graphs/g"+path+"/"+others, "").body, `"unknown"`)
			require.Contains(t, r.send("operator", http.MethodGet, "/graphs/g"+path, "").body, own, path)
		}
		cancelled, err := r.graph(actor).Cancel(t.Context(), others)
		require.NoError(t, err)
		require.Equal(t, contract.LookupUnknown, cancelled.Lookup)
		_, err = r.graph(actor).GetOperationResult(t.Context(),
			contract.GetOperationRequest{OperationID: others})
		requireCode(t, contract.CodeNotFound, err)
	}
}

func (r *accessRig) testConfinedSchedules(t *testing.T) {
	create := func(actor string, tables ...string) error {
		_, err := r.graph(actor).CreateSchedule(t.Context(), contract.ScheduleRequest{
			Name: actor, EverySeconds: new(uint64(365 * 24 * 60 * 60)),
			Request: contract.OperationRequest{Kind: contract.KindOptimize, Tables: tables},
		})
		return err
	}
	require.NoError(t, create("operator", "node:City"))
	for _, actor := range confinedActors {
		requireCode(t, contract.CodeForbidden, create(actor))
		requireCode(t, contract.CodeForbidden, create(actor, "node:C*"))
		require.NoError(t, create(actor, "node:Person"))
		listed, err := r.graph(actor).Schedules(t.Context())
		require.NoError(t, err)
		require.Len(t, listed.Schedules, 1)
		require.Equal(t, actor, listed.Schedules[0].Principal)
		for _, call := range [][2]string{{"POST", "/run"}, {"POST", "/pause"}, {"POST", "/resume"}, {"DELETE", ""}} {
			answer := r.send(actor, call[0], "/graphs/g/schedules/operator"+call[1], "")
			require.Equal(t, http.StatusNotFound, answer.status, "%s %s", actor, call)
		}
		_, err = r.graph(actor).PauseSchedule(t.Context(), actor)
		require.NoError(t, err)
	}
}

func (r *accessRig) testCaseInsensitiveCatalog(t *testing.T) {
	r.lake.intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		request.URL.Path = strings.ToLower(request.URL.Path)
		server.ServeHTTP(w, request)
	})
	post := func(actor, route, table, fields string) int {
		body := fmt.Sprintf(`{"tables":["%s.%s"]%s}`, strings.ToUpper(r.lake.namespace), table, fields)
		return r.send(actor, http.MethodPost, "/graphs/lake"+route, body).status
	}
	require.Equal(t, http.StatusOK, post("operator", "/verify", "Orders", ""), "the catalog ignores case")
	for _, actor := range confinedActors {
		id := `,"operation_id":"` + client.NewOperationID() + `"`
		require.Equal(t, http.StatusOK, post(actor, "/verify", "Events", ""))
		require.Equal(t, http.StatusForbidden, post(actor, "/verify", "Orders", ""))
		require.Equal(t, http.StatusForbidden, post(actor, "/optimize/dry-run", "Orders", ""))
		require.Equal(t, http.StatusForbidden, post(actor, "/operations/optimize", "Orders", id))
		require.Equal(t, http.StatusForbidden, post(actor, "/operations/cleanup", "Orders", id+`,"confirm":true`))
		status := r.send(actor, http.MethodGet, "/graphs/lake/status", "").body
		require.Contains(t, status, "events")
		require.NotContains(t, status, "orders")
	}
}

func (r *accessRig) testTokensReload(t *testing.T) {
	status := func(actor string) int { return r.send(actor, http.MethodGet, "/graphs", "").status }
	require.Equal(t, http.StatusUnauthorized, status("newcomer"))
	require.NoError(t, os.WriteFile(r.tokensFile, []byte(tokensJSON("operator", "newcomer")), 0o600))
	require.Equal(t, http.StatusOK, status("newcomer"))
	require.Equal(t, http.StatusUnauthorized, status("permitted"))

	require.NoError(t, os.WriteFile(r.tokensFile, []byte(tokensJSON("permitted")+","), 0o600))
	require.Equal(t, http.StatusOK, status("newcomer"))
	require.Equal(t, http.StatusUnauthorized, status("permitted"))
	require.Contains(t, r.awaitLine("the earlier tokens stay in use"), `"level":"ERROR"`)
	require.NotContains(t, r.output(), tokenOf(""))
}

func (r *accessRig) testIssuedTokens(t *testing.T) {
	require.Zero(t, r.issuer.Asked.Load(), "the issuer is first asked when one of its tokens comes")
	token := r.issuer.Sign(r.issuer.Claims("robot"))
	sh := shell{t: t}.with("GRAPHKEEP_BEARER_TOKEN=" + token)
	operation := runJSON[contract.OperationEnvelope](sh, "optimize", "--target", r.API, "--graph", "g").Operation
	require.Equal(t, "oidc:robot", operation.Principal)

	statusAs := func(claims issuertest.Claims) error {
		_, err := client.New(r.API, r.issuer.Sign(claims)).Graph("g").Status(t.Context())
		return err
	}
	claims := r.issuer.Claims("operator")
	requireCode(t, contract.CodeForbidden, statusAs(claims))
	claims.Audience = "another"
	requireCode(t, contract.CodeUnauthorized, statusAs(claims))

	r.issuer.Down.Store(true)
	r.issuer.Rotate()
	requireCode(t, contract.CodeServiceUnavailable, statusAs(r.issuer.Claims("robot")))
	require.Equal(t, http.StatusOK, r.send("operator", http.MethodGet, "/graphs", "").status)
	require.NotContains(t, r.output(), token)
}

// browse asks the web UI, as a browser would with these headers, which are pairs.
func (s *served) browse(method, path string, headers ...string) answered {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.UI+path, nil)
	require.NoError(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return answered{response.StatusCode, response.Header, string(text)}
}

func (r *accessRig) testUI(t *testing.T) {
	const page = "/namespaces/default/workflows"
	id := r.optimize(t, "operator")
	script := regexp.MustCompile(`/_app/[^"]+\.js`).FindString(r.browse(http.MethodGet, page).body)
	require.NotEmpty(t, script)
	for path, content := range map[string]string{
		page: "<html", script: "export", "/api/v1/settings": "Version", "/api/v1" + page + "/" + id + "/history": id,
	} {
		for _, host := range []string{"", "localhost:8233", "LOCALHOST", "[::1]:8233"} {
			answer := r.browse(http.MethodGet, path, "Host", host)
			require.Equal(t, http.StatusOK, answer.status, "%s%s", host, path)
			require.Contains(t, answer.body, content, path)
		}
		for _, host := range []string{"page.invalid:8233", "localhost.page.invalid", "127.0.0.1.page.invalid"} {
			require.Equal(t, http.StatusMisdirectedRequest, r.browse(http.MethodGet, path, "Host", host).status, host)
		}
	}

	const action = "/api/v1" + page + "/absent/terminate"
	require.Equal(t, http.StatusNotFound, r.browse(http.MethodPost, action, "Sec-Fetch-Site", "same-origin").status)
	require.Equal(t, http.StatusForbidden, r.browse(http.MethodPost, action, "Sec-Fetch-Site", "cross-site").status)
}
