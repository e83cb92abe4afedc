package system

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func personLine(id string, age int) []byte {
	return fmt.Appendf(nil, `{"type":"Person","id":%q,"data":{"name":"","age":%d}}`, id, age)
}

// sweptMutation is one batch in which m befalls the named write, and its retry. It returns the writes that it saw.
func sweptMutation(r *rig, write string, m mishap) []string {
	log, victim, before := &writeLog{seen: map[string]int{}}, r.process, len(r.data.Log())
	line := personLine("p0", before)
	batch := r.graph("writer").NewBatch("writer", client.NewOperationID(),
		client.Upsert("node:Person", "p0", line), client.Remove("edge:Knows", "k0"))
	batch.ExpectedGraphVersion = new(uint64(before - 1))
	r.faults.intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if !call.Mutates() || log.name(call) != write {
			return do()
		}
		if m.lands {
			_ = do() // its answer is what gets lost
		}
		if m.dies {
			victim.signal(syscall.SIGKILL)
		}
		return m.err
	})
	first, firstErr := r.graph("writer").ApplyMutationBatch(r.t.Context(), batch)
	r.faults.intercept(nil)
	if write != "" {
		require.Contains(r.t, log.names, write)
	}
	if refusal, refused := errors.AsType[*contract.Error](firstErr); refused && refusal.Disposition.Effects == contract.EffectsNone {
		require.Len(r.t, r.data.Log(), before)
	}
	if m.dies {
		r.serve()
	}
	second, err := r.graph("writer").ApplyMutationBatch(r.t.Context(), batch)
	require.NoError(r.t, err)
	commits := r.data.Log()
	require.Len(r.t, commits, before+1)
	require.Equal(r.t, "commit:"+commits[0].Commit, *second.ResultRef)
	if firstErr == nil {
		require.Equal(r.t, first, second)
	}
	rows := r.data.Reopen().Export("")
	require.Contains(r.t, rows, string(line))
	require.Len(r.t, rows, 3*r.rows-1)
	r.data.Load(0, testRows(0, 1))
	return log.names
}

func TestAMutationCommitsOnceWhateverBefallsOneOfItsWrites(t *testing.T) {
	t.Parallel()
	r := newRig(t, spareTemporal(t))
	writes := sweptMutation(r, "", mishap{})
	require.Contains(t, writes, "put refs/main.json #1")
	for _, write := range writes {
		t.Log(write)
		sweptMutation(r, write, mishap{err: syscall.EIO})
		sweptMutation(r, write, mishap{lands: true, err: errAnswerLost})
		sweptMutation(r, write, mishap{lands: true, dies: true})
	}
	sweptMutation(r, "put refs/main.json #1", mishap{err: errAnswerLost})
	sweptMutation(r, "put refs/main.json #1", mishap{dies: true})
}

func TestNoIncrementIsLostThroughTwoFrontEnds(t *testing.T) {
	t.Parallel()
	const clients, each = 32, 2
	r := newRig(t, spareTemporal(t))
	fronts := []*served{serveRoot(t, r.root, nil, r.flags...), serveRoot(t, r.root, nil, r.flags...)}
	before := len(r.data.Log())
	increment := func(g, twin *client.Graph) error {
		status, err := g.Status(t.Context())
		if err != nil {
			return err
		}
		line, err := g.Get(t.Context(), contract.GetRequest{Table: "node:Person", ID: "p0"})
		if err != nil {
			return err
		}
		var age int
		if _, err := fmt.Sscanf(string(line[strings.LastIndex(string(line), ":"):]), ":%d", &age); err != nil {
			return err
		}
		batch := g.NewBatch("writer", client.NewOperationID(), client.Upsert("node:Person", "p0", personLine("p0", age+1)))
		batch.ExpectedGraphVersion = status.Version
		// The same batch races itself through the other front end.
		var results [2]contract.OperationResult
		var errs [2]error
		var racing sync.WaitGroup
		for i, front := range []*client.Graph{g, twin} {
			racing.Go(func() { results[i], errs[i] = front.ApplyMutationBatch(t.Context(), batch) })
		}
		racing.Wait()
		if (errs[0] == nil) != (errs[1] == nil) || errs[0] == nil && *results[0].ResultRef != *results[1].ResultRef {
			return fmt.Errorf("one batch got two answers: %v, %v", results, errs)
		}
		return errs[0]
	}
	var running sync.WaitGroup
	for n := range clients {
		running.Go(func() {
			for done := 0; done < each; {
				err := increment(fronts[n%2].graph("writer"), fronts[1-n%2].graph("writer"))
				if err == nil {
					done++
				} else if !fault.Is(err, contract.CodeConflict) {
					t.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	require.Contains(t, r.data.Export(""), string(personLine("p0", clients*each)))
	require.Len(t, r.data.Log(), before+clients*each)
}

func TestPagesAcrossAnOptimizeWritesAndARestartEqualTheExport(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.data.Load(9, testRows(r.rows, 10))
	r.rows += 10
	request := contract.ReadKnowledgeRequest{Context: r.graph("writer").NewContext("writer"), Table: "node:Person", Limit: 3}
	var lines []string
	var commit string
	for _, meanwhile := range []func(){
		func() {}, r.requireRecovered, func() { r.data.Delete("node:Person", "p12"); r.fragment() }, func() { r.kill(); r.serve() }, func() {},
	} {
		meanwhile()
		page, err := r.graph("writer").ReadKnowledge(t.Context(), request)
		require.NoError(t, err)
		require.Equal(t, contract.KnowledgeField{Name: "age", DataType: contract.KnowledgeI64, Nullable: true}, page.Fields[2])
		for _, row := range page.Rows {
			lines = append(lines, fmt.Sprintf(`{"type":"Person","id":%s,"data":{"name":%s,"age":%s}}`+"\n", row[0], row[1], row[2]))
		}
		request.Cursor, commit = page.Cursor, strings.TrimPrefix(page.SourceRefs[0], "commit:")
	}
	require.Nil(t, request.Cursor)
	require.Equal(t, shell{t: t}.run("export", "--target", r.root, "--at", commit, "--tables", "node:Person"), strings.Join(lines, ""))
}

func TestAContextMustNameItsCaller(t *testing.T) {
	t.Parallel()
	g := serveRoot(t, newRoot(t, 0), []string{"GRAPHKEEP_BIND_REQUEST_CONTEXT=true"}).graph("operator")
	for want, change := range map[string]func(*contract.RequestContext){
		"context.agent_id":      func(c *contract.RequestContext) { c.AgentID = "writer" },
		"context.graph":         func(c *contract.RequestContext) { c.Graph = "h" },
		"context.trace_id":      func(c *contract.RequestContext) { c.TraceID = " " },
		"context.expires_at_ms": func(c *contract.RequestContext) { c.ExpiresAtMS = 1 },
	} {
		batch, item := g.NewBatch("operator", "key", client.Remove("node:City", "c")), valid.Submit("g", "item")
		change(&batch.Context)
		item.Context = batch.Context
		_, err := g.ApplyMutationBatch(t.Context(), batch)
		require.ErrorContains(t, err, want)
		_, err = g.ReadKnowledge(t.Context(), contract.ReadKnowledgeRequest{Context: batch.Context, Limit: 1})
		require.ErrorContains(t, err, want)
		_, err = g.SubmitWorkItem(t.Context(), item)
		require.ErrorContains(t, err, want)
	}
}

func TestNewRoutesKeepAnActorToItsTables(t *testing.T) {
	t.Parallel()
	root, sh := newRoot(t, 1), shell{t: t}
	sh.run("cluster", "apply", "--target", root, "--config", clusterFile(t, testSchema,
		`permit (principal, action, resource) when { context.table == "node:City" };`, "g"))
	first := runJSON[[]contract.Commit](sh, "log", "--target", root)[1].Commit
	g := serveRoot(t, root, nil).graph("writer")
	_, mutated := g.ApplyMutationBatch(t.Context(),
		g.NewBatch("writer", "key", client.Remove("node:City", "c1"), client.Remove("node:Person", "p1")))
	_, read := g.ReadKnowledge(t.Context(), contract.ReadKnowledgeRequest{Context: g.NewContext("writer"), Table: "node:Person", Limit: 1})
	_, whole := g.Rollback(t.Context(), contract.RollbackRequest{To: first})
	_, named := g.Rollback(t.Context(), contract.RollbackRequest{To: first, Tables: []string{"node:Person"}})
	for _, err := range []error{mutated, read, whole, named} {
		require.True(t, fault.Is(err, contract.CodeForbidden), err)
	}
	schema, err := g.Schema(t.Context())
	require.NoError(t, err)
	require.Len(t, schema.Types, 1)
	own, err := g.Rollback(t.Context(), contract.RollbackRequest{To: first, Tables: []string{"node:City"}})
	require.NoError(t, err)
	require.Equal(t, []string{"node:City"}, own.Tables)
}

func TestABadLoadIsRolledBackOnARootAndThroughAServer(t *testing.T) {
	t.Parallel()
	for _, served := range []bool{false, true} {
		target, dir := newRoot(t, 0), t.TempDir()
		if served {
			server := serveRoot(t, target, nil)
			target = server.API
			send := func(body string) answered {
				return server.send("writer", http.MethodPost, "/graphs/g/load/ndjson?table=node:City&format=csv", body, "Idempotency-Key", "k")
			}
			require.Equal(t, send("id,name\n1,Oslo").body, send("id,name\n1,Oslo").body)
			require.Equal(t, http.StatusConflict, send("id,name\n2,Bern").status)
		}
		sh := shell{t: t}.as("writer").with("GRAPHKEEP_TARGET=" + target)
		people := writeFile(t, dir, "people.csv", "Key;Full name;Age\r\n1;Ada;36\r\n")
		good := runJSON[contract.LoadResult](sh, "load", "--table", "node:Person", "--columns", "Key=id,Full name=name", people).Commit
		earlier, edges := sh.run("export"), writeFile(t, dir, "knows.tsv", "from\tto\n1\t2\n")
		require.Empty(t, sh.try("load", "--table", "edge:Knows", edges).stderr)
		require.Contains(t, sh.try("load", "--table", "edge:Knows", edges).stderr, "were doubled")
		bad := runJSON[contract.Status](sh, "status").Commit

		require.Contains(t, sh.run("rollback", "--to", good), "rolled back edge:Knows")
		require.Equal(t, earlier, sh.run("export"))
		require.Equal(t, "2\n2\n", sh.run("neighbors", "--table", "edge:Knows", "--at", bad, "1"))

		copied := filepath.Join(dir, "copy")
		sh.run("init", "--target", copied, "--graph", "g", "--schema", writeFile(t, dir, "schema.yaml", sh.run("schema")))
		require.Equal(t, sh.run("schema", "--json"), sh.run("schema", "--json", "--target", copied))
		require.Contains(t, sh.run("schema"), "age: int?")
	}
}

// caller makes one call of the typed protocol, and returns its answer.
type caller func(method string, request any) string

// requireALanesLife takes a lane from its quota policy to its cleanup.
func requireALanesLife(t *testing.T, tenant string, call caller) {
	lane := func(method string, request any, want contract.DevelopmentLaneDecision) *contract.DevelopmentLaneHold {
		result := parse[contract.DevelopmentLaneResult](t, call(method, request))
		require.Equal(t, want, result.Decision, method)
		return result.Hold
	}
	claim := func() contract.ClaimWorkItemResult {
		request := valid.Claim(tenant)
		request.LeaseMS = 10 * valid.LeaseMS
		return parse[contract.ClaimWorkItemResult](t, call("ClaimWorkItem", request))
	}
	intent := valid.Intent(tenant, tenant)
	call("UpdateDevelopmentLaneQuota", valid.SetPolicy(tenant, 0))
	call("SubmitWorkItem", valid.SubmitLane(tenant, intent))
	claimed := claim()
	lease := valid.LaneLease(tenant, claimed)
	hold := lane("ReserveDevelopmentLane", valid.Reserve(lease, intent), contract.LaneAccepted)
	hold = lane("ObserveDevelopmentLane", contract.ObserveDevelopmentLaneRequest{
		DevelopmentLaneLease: lease, HoldID: hold.HoldID, ExpectedHoldRevision: hold.HoldRevision,
		ObservedDiskBytes: 5, ObservationRevision: 1, IdempotencyKey: valid.Key(),
	}, contract.LaneAccepted)
	hold = lane("RenewDevelopmentLane", contract.RenewDevelopmentLaneRequest{
		DevelopmentLaneLease: lease, HoldID: hold.HoldID, ExpectedHoldRevision: hold.HoldRevision,
		TTLMS: intent.TTLMS, IdempotencyKey: valid.Key(),
	}, contract.LaneAccepted)
	call("CommitWorkItemResult", valid.Commit(valid.Lease(tenant, claimed), contract.WorkSucceeded))
	hold = lane("FinishDevelopmentLane", contract.FinishDevelopmentLaneRequest{
		DevelopmentLaneLease: lease, HoldID: hold.HoldID, ExpectedHoldRevision: hold.HoldRevision,
		TerminalState: contract.ItemSucceeded, IdempotencyKey: valid.Key(),
	}, contract.LaneIdempotent)
	call("SubmitWorkItem", valid.SubmitCleanup(tenant+"-cleanup", hold))
	cleaner := valid.LaneLease(tenant, claim())
	hold = lane("CleanupDevelopmentLane", contract.CleanupDevelopmentLaneRequest{
		DevelopmentLaneLease: lease, HoldID: hold.HoldID, ExpectedHoldRevision: hold.HoldRevision, RemovalProofRef: "gone",
		CleanupWorkItemID: cleaner.WorkItemID, CleanupWorkItemFence: cleaner.WorkItemFence, CleanupAttempt: cleaner.Attempt,
		CleanupLeaseEpoch: cleaner.LeaseEpoch, CleanupFencingToken: cleaner.FencingToken, IdempotencyKey: valid.Key(),
	}, contract.LaneAccepted)
	require.Equal(t, contract.HoldCleaned, hold.State)
	listed := call("ListWorkItems", contract.ListWorkItemsRequest{TenantRef: tenant, State: new(contract.ItemSucceeded), Limit: 9})
	require.Equal(t, "operator", parse[contract.WorkItemPage](t, listed).Items[0].SubmittedBy)
}

func TestGoMutatesReadsPagesAndRunsALane(t *testing.T) {
	t.Parallel()
	g := serveRoot(t, newRoot(t, 1), nil).graph("operator")
	artifact, err := g.PutArtifact(t.Context(), strings.NewReader(string(personLine("new", 7))))
	require.NoError(t, err)
	var stored strings.Builder
	require.NoError(t, g.GetArtifact(t.Context(), artifact.Digest, &stored))
	require.Equal(t, string(personLine("new", 7)), stored.String())
	upsert := client.Upsert("node:Person", "new", nil)
	upsert.PayloadRef = &artifact.ContentRef
	_, err = g.ApplyMutationBatch(t.Context(), g.NewBatch("operator", "key", upsert, client.Remove("node:Person", "p1")))
	require.NoError(t, err)
	var rows [][]jsontext.Value
	for page, err := range g.Pages(t.Context(), contract.ReadKnowledgeRequest{Context: g.NewContext("operator"), Table: "node:Person", Limit: 3}) {
		require.NoError(t, err)
		rows = append(rows, page.Rows...)
	}
	require.Len(t, rows, 10)
	require.Equal(t, `["new" "" 7]`, fmt.Sprintf("%s", rows[9]))

	requireALanesLife(t, "go", func(method string, request any) string {
		answer, err := g.Call(t.Context(), method, request)
		require.NoError(t, err)
		return string(answer)
	})
}

func TestClientsMutateReadPagesAndRunALane(t *testing.T) {
	t.Parallel()
	type person struct {
		ID   string `json:"id"`
		Name string `json:"name"`
		Age  *int   `json:"age"`
	}
	for language, drive := range testkit.Clients(t) {
		r := newRig(t, "")
		send := func(call, typ string, body []byte) string {
			reply := drive(t, testkit.Command{Call: call, URL: r.API, Token: tokenOf("operator"), Type: typ, Body: body})[0]
			require.Empty(t, reply.Error, "%s: %s: %s", language, call, reply.Detail)
			return reply.Result
		}
		people := parse[[]person](t, send("rows", "", []byte(`{"id":"a/b","name":"Zoë 😀"}`)))
		require.Len(t, people, r.rows+1, language)
		require.Subset(t, people, []person{{"a/b", "Zoë 😀", nil}, {"p3", "Person 3", new(3)}}, language)
		require.True(t, slices.Contains(r.data.Export(""), `{"type":"Person","id":"a/b","data":{"name":"Zoë 😀","age":null}}`))

		requireALanesLife(t, language, func(method string, request any) string {
			body, err := contract.Encode(request)
			require.NoError(t, err)
			return send(method, method+"Request", body)
		})
	}
}
