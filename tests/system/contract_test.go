package system

import (
	"crypto/sha256"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// canonicalVectors returns a valid body of each declared type.
func canonicalVectors(t *testing.T) map[string]string {
	file, err := os.ReadFile("../../contract/generated/vectors.json")
	require.NoError(t, err)
	bodies := map[string]string{}
	for _, v := range parse[struct {
		Vectors []struct {
			Name string `json:"name"`
			Body string `json:"body"`
		} `json:"vectors"`
	}](t, string(file)).Vectors {
		if name, ok := strings.CutSuffix(v.Name, ": canonical"); ok {
			bodies[name] = v.Body
		}
	}
	return bodies
}

func TestContractValidate(t *testing.T) {
	t.Parallel()
	sh, intent := shell{t: t}, canonicalVectors(t)["DevelopmentLaneIntent"]
	sh.run("contract", "validate", "DevelopmentLaneIntent", writeFile(t, t.TempDir(), "intent.json", intent))
	refused := sh.feed(strings.Replace(intent, `"branch":"a"`, `"branch":"`+strings.Repeat("é", 257)+`"`, 1)).try("contract", "validate", "DevelopmentLaneIntent", "-")
	require.Equal(t, ran{exitFailed, "", "graphkeep: not a valid DevelopmentLaneIntent: branch must be at most 512 bytes of UTF-8\n"}, refused)
	require.Equal(t, exitUsage, sh.try("contract", "validate", "Intent", "-").code)

	bodies := canonicalVectors(t)
	privateForms := map[string]string{"WorkItem": "PrivateWorkItem", "DevelopmentLaneHold": "DevelopmentLanePrivateHold"}
	for name, private := range privateForms {
		sh.feed(bodies[name]).run("contract", "validate", name, "-")
		sh.feed(bodies[private]).run("contract", "validate", name, "-")
		refused := sh.feed(strings.Replace(bodies[private], `"worktree_locator":"`, `"worktree_locator":"/`, 1)).try("contract", "validate", name, "-")
		require.Equal(t, exitFailed, refused.code)
		require.Contains(t, refused.stderr, "worktree_locator must be a relative locator")
	}
}

func TestEveryRouteAnswersAsTheOpenAPIDocumentSays(t *testing.T) {
	t.Parallel()
	r, bodies, id := newRig(t, ""), canonicalVectors(t), client.NewOperationID()
	routes, succeeded := contract.Routes(), map[string]bool{}
	var answers []testkit.Command
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(testRows(100, 1))))
	// send posts a route's canonical body, with pairs of replacements made in it.
	send := func(actor, name string, status int, replacements ...string) string {
		route := routes[slices.IndexFunc(routes, func(route contract.Route) bool { return route.Name == name })]
		body, media := testRows(100, 1), route.Request.Media
		if route.Request.Type != nil {
			body = strings.NewReplacer(append(replacements, "01JC0000000000000000000000", id)...).Replace(bodies[route.Request.Type.Name()])
		} else if media == contract.MediaForm {
			body, media = "--b\r\nContent-Disposition: form-data; name=file\r\n\r\n"+body+"\r\n--b--\r\n", media+"; boundary=b"
		}
		answer := r.send(actor, route.Verb, strings.NewReplacer("{graph}", "g", "{id}", id, "{table}", "node:City", "{digest}", digest).Replace(route.Path), body, "Content-Type", media)
		require.Equal(t, status, answer.status, "%s: %s", name, answer.body)
		want, response := route.Result, fmt.Sprint(status)
		if status >= http.StatusBadRequest {
			want, response = contract.Body{Media: contract.MediaJSON, Type: reflect.TypeFor[contract.Error]()}, "default"
		} else {
			succeeded[name] = true
		}
		require.Equal(t, want.Media, answer.header.Get("Content-Type"), name)
		if want.Type != nil {
			require.NoError(t, contract.Decode([]byte(answer.body), reflect.New(want.Type).Interface()), "%s: %s", name, answer.body)
			pointer := fmt.Sprintf("/paths/%s/%s/responses/%s/content/application~1json/schema", strings.ReplaceAll(route.Path, "/", "~1"), strings.ToLower(route.Verb), response)
			answers = append(answers, testkit.Command{Type: pointer, Body: []byte(answer.body)})
		}
		return answer.body
	}
	ok := func(name string, replacements ...string) string {
		return send("operator", name, http.StatusOK, replacements...)
	}

	for _, route := range routes {
		if !route.Open {
			send("nobody", route.Name, http.StatusUnauthorized)
		}
		if route.Action != "" {
			send("stranger", route.Name, http.StatusForbidden)
		}
		if route.Request.Type != nil {
			require.Contains(t, send("operator", route.Name, http.StatusBadRequest, `{"`, `{"extra":1,"`), "extra is an unknown field")
		}
	}

	table := []string{`["a"]`, `["node:Person"]`, `"table":"a"`, `"table":"node:Person"`, `"id":"a"`, `"id":"p1"`, `"at":"a",`, "", `,"at":"a"`, ""}
	send("operator", "GetOperationResult", http.StatusNotFound)
	stalled := r.faults.stallBefore(writesFragment)
	send("operator", "SubmitOptimize", http.StatusAccepted, table...)
	stalled.await()
	send("operator", "GetOperationResult", http.StatusConflict)
	require.Contains(t, ok("GetAnalyticsJob"), `"state":"running"`)
	stalled.release()
	published := r.await(id).PublishedCommit
	require.NotEmpty(t, published)
	for _, name := range []string{"GetOperationResult", "GetAnalyticsJob", "GetTraceOutcome"} {
		require.Contains(t, ok(name), `"commit:`+published+`"`)
		send("janitor", name, http.StatusNotFound)
	}
	ok("Neighbors", `"table":"a"`, `"table":"edge:Knows"`, `,"at":"a"`, "")
	own := append(slices.Clone(table), `"agent_id":"a"`, `"agent_id":"operator"`, `"graph":"a"`, `"graph":"g"`, `"cursor":"a",`, "")
	ok("ReadKnowledge", own...)
	ok("ApplyMutationBatch", append(own, `"placement_epoch":1,"expected_graph_version":1`, `"placement_epoch":null,"expected_graph_version":null`,
		`"domain":"work_item","action":"unlink","target_id":"a","payload_ref":"a","payload_digest":"a","expected_version":1`,
		`"domain":"graph","action":"delete","target_id":"node:City/c0","payload_ref":null,"payload_digest":null,"expected_version":null`)...)
	ok("Rollback", `"to":"a"`, `"to":"`+published+`"`, `["a"]`, `["node:City"]`)
	ok("Apply", `[{"name":"a","schema":"a"}]`, fmt.Sprintf(`[{"name":"h","schema":%q}]`, testSchema), `"policy":"a"`, fmt.Sprintf(`"policy":%q`, testPolicy),
		`"tables":"a"`, `"tables":"a/db.*"`, `"min_input_files":1`, `"min_input_files":2`)
	ok("UpdateDevelopmentLaneQuota", "true", "false", `"expected_policy_revision":1,"expected_policy_version":"a"`, `"expected_policy_revision":0,"expected_policy_version":null`)
	ok("SubmitWorkItem", `"graph":"a"`, `"graph":"g"`, `"kind":"a"`, `"kind":"lane.lifecycle"`, `"depends_on":["a"]`, `"depends_on":[]`, "0.5", "null",
		`"metadata":{`, `"metadata":{"repository_work_item":{"development_lane_intent":`+bodies["DevelopmentLaneIntent"]+"},")
	ok("ClaimWorkItem", `"queue_ref":"a","resource_class":"a","fairness_group":"a"`, `"queue_ref":null,"resource_class":null,"fairness_group":null`, `"lease_ms":1`, `"lease_ms":600000`)
	require.Contains(t, ok("ReserveDevelopmentLane", `"work_item_fence":"a"`, `"work_item_fence":"lease-fence-v1:1"`, `"idempotency_key":"a"`, `"idempotency_key":"b"`), `"hold":{`)
	ok("DeferWorkItem", `"next_retry_at_ms":1`, `"next_retry_at_ms":9000000000000`, `"idempotency_key":"a"`, `"idempotency_key":"c"`, `"lease_epoch":1`, `"lease_epoch":2`)
	for _, name := range []string{"Lookup", "Cancel", "Operations", "Health", "Ready", "Graphs", "Status", "Verify", "Log", "Load", "LoadFiles", "Get", "Export", "Delete", "Schema", "PutArtifact", "GetArtifact"} {
		ok(name, table...)
	}
	options := append(slices.Clone(table), `"where":"a","cluster_by":["a"],"target_file_bytes":1`,
		`"where":"id IS NOT NULL","cluster_by":["id"],"target_file_bytes":65536`,
		`,"orphans":true,"orphans_older_than_ms":1,"allow_young_orphans":true`, "")
	ok("DryRun", options...)
	for _, method := range contract.CoordinationMethods() {
		if !succeeded[method.Name] {
			ok(method.Name, `"idempotency_key":"a"`, `"idempotency_key":"`+method.Name+`"`)
		}
	}
	for _, name := range []string{"SubmitRewrite", "SubmitCleanup"} {
		id, stalled = client.NewOperationID(), r.faults.stallBefore(writesMain)
		send("operator", name, http.StatusAccepted, options...)
		stalled.release()
		r.await(id)
		ok(name, options...)
	}
	require.Equal(t, http.StatusOK, r.createSchedule("operator", everySecond).status)
	r.awaitSubmitted()
	ok("Schedules")
	ok("SetAutopilot", `"window":"a"`, `"window":"00:00-23:59"`)
	r.fragment()
	for _, name := range []string{"Session", "GraphHealth", "TableReport", "Savings", "Autopilot"} {
		ok(name)
	}
	document := writeFile(t, t.TempDir(), "openapi.json", ok("Openapi"))
	t.Logf("%d answers; %d of %d routes gave a success", len(answers), len(succeeded), len(routes))

	t.Run("to an independent validator", func(t *testing.T) {
		for i, reply := range testkit.SchemaValidator(t, document)(t, answers...) {
			require.Empty(t, reply.Error, "%s: %s", answers[i].Type, answers[i].Body)
		}
	})
}

func TestClientsOptimizeOnARealServerThoughTheResponseIsLost(t *testing.T) {
	t.Parallel()
	clients, r := testkit.Clients(t), newRig(t, "")
	target, err := url.Parse(r.API)
	require.NoError(t, err)
	var submissions atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(response *http.Response) error {
		if strings.HasSuffix(response.Request.URL.Path, "/optimize") {
			submissions.Add(1)
			panic(http.ErrAbortHandler)
		}
		return nil
	}
	lossy := httptest.NewServer(proxy)
	defer lossy.Close()

	for language, drive := range clients {
		for _, address := range []string{r.API, lossy.URL} {
			id := client.NewOperationID()
			command := func(call, typ, body string) testkit.Command {
				return testkit.Command{Call: call, URL: address, Token: tokenOf("operator"), Type: typ, Body: []byte(body)}
			}
			replies := drive(t, command("load", "", testRows(r.rows, 2)),
				command("optimize", "OptimizeRequest", `{"operation_id":"`+id+`","tables":null}`),
				command("trace", "GetOperationRequest", `{"schema_version":"1","operation_id":"`+id+`"}`),
				command("export", "ExportRequest", "{}"), command("export", "ExportRequest", `{"tables":["node:Nothing"]}`))
			r.rows += 2
			require.EqualValues(t, 3, parse[contract.LoadResult](t, replies[0].Result).Commits, language)
			operation := r.requireEnd(id, contract.StateSucceeded, "")
			require.NotEmpty(t, operation.PublishedCommit)
			require.Equal(t, *operation, parse[contract.Operation](t, replies[1].Result), language)
			require.EqualValues(t, 3, parse[contract.TraceOutcome](t, replies[2].Result).Metrics["tables_optimized"], language)
			require.Equal(t, testkit.SortedLines(testRows(0, r.rows)), testkit.SortedLines(replies[3].Result), language)
			require.Equal(t, "RefusedError", replies[4].Error, language)
		}
	}
	require.EqualValues(t, len(clients), submissions.Load())
}

func TestClientsTakeAWorkItemThroughARealServer(t *testing.T) {
	t.Parallel()
	clients, r := testkit.Clients(t), newRig(t, "")
	for tenant, drive := range clients {
		command := func(method string, request any) testkit.Command {
			body, err := contract.Encode(request)
			require.NoError(t, err)
			return testkit.Command{Call: method, URL: r.API, Token: tokenOf("operator"), Type: method + "Request", Body: body}
		}
		intent, claim := valid.Intent(tenant, "a"), valid.Claim(tenant)
		claim.LeaseMS = math.MaxUint64
		lease := contract.WorkItemLease{Tenant: tenant, WorkItemID: tenant, WorkerID: valid.Worker, LeaseEpoch: 1, FencingToken: 1}
		replies := drive(t, command("SubmitWorkItem", valid.SubmitLane(tenant, intent)), command("ClaimWorkItem", claim),
			command("CommitWorkItemResult", valid.Commit(lease, contract.WorkSucceeded)),
			command("GetWorkItem", contract.GetWorkItemRequest{TenantRef: tenant, WorkItemID: tenant}), command("SubmitWorkItem", valid.Submit(tenant, tenant)))
		require.True(t, parse[contract.SubmitWorkItemResult](t, replies[0].Result).Created, tenant)
		require.Equal(t, new(uint64(math.MaxUint64)), parse[contract.ClaimWorkItemResult](t, replies[1].Result).LeaseExpiresAtMS, tenant)
		require.Equal(t, contract.TransitionSucceeded, parse[contract.WorkItemTransition](t, replies[2].Result).Status, tenant)
		require.Equal(t, new(intent.Public()), parse[contract.WorkItem](t, replies[3].Result).LaneIntent, tenant)
		require.Equal(t, testkit.Reply{Error: "RefusedError", Detail: string(contract.CodeConflict)}, replies[4], tenant)
	}
}
