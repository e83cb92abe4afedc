package system

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// queueClients is how many callers race in these tests and benchmarks.
const queueClients = 32

// queueSite is a standalone root, whose servers start quickly, with the settings of its database.
type queueSite struct {
	root string
	env  []string
	// files is where the database keeps its tables and its write-ahead log.
	files string
}

func newQueueSite(t testing.TB) queueSite {
	root := filepath.Join(t.TempDir(), "root")
	shell{t: t}.run("init", "--target", root, "--graph", "g", "--schema", writeFile(t, t.TempDir(), "schema.yaml", testSchema))
	return queueSite{root, []string{"GRAPHKEEP_LOG_LEVEL=debug"}, root}
}

// onBothDatabases runs the tests, one after another, on SQLite and on one PostgreSQL server.
func onBothDatabases(t *testing.T, tests map[string]func(*testing.T, queueSite)) {
	for _, database := range []string{"SQLite", "PostgreSQL"} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			var postgres *testkit.Postgres
			if database == "PostgreSQL" {
				postgres = testkit.StartPostgres(t)
			}
			for name, test := range tests {
				t.Run(name, func(t *testing.T) {
					site := newQueueSite(t)
					if postgres != nil {
						site.env, site.files = append(site.env, "GRAPHKEEP_COORDINATION_DATABASE_URL="+postgres.NewDatabase(t)), postgres.Dir()
					}
					test(t, site)
				})
			}
		})
	}
}

// queueClient keeps a connection for each racing caller.
func queueClient(t testing.TB, s *served) *client.Graph {
	transport := &http.Transport{MaxIdleConnsPerHost: queueClients}
	t.Cleanup(transport.CloseIdleConnections)
	return client.New(s.API, tokenOf("operator"), client.WithHTTPClient(&http.Client{Transport: transport})).Graph("g")
}

// shareOut runs a task for each of n numbers, queueClients at a time.
func shareOut(t testing.TB, n int, task func(int) error) {
	var group errgroup.Group
	group.SetLimit(queueClients)
	for i := range n {
		group.Go(func() error { return task(i) })
	}
	require.NoError(t, group.Wait())
}

func TestCoordinationThroughServers(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, queueSite){
		"racing claimers share no item and keep to the cap": raceForItems,
		"a kill loses no answered call":                     killUnderClaims,
		"a placement is nowhere to be read":                 plantAPlacement,
	})
}

// raceStep is a claim and its answer, or the commit of an item.
type raceStep struct {
	commit   bool
	reason   contract.ClaimReason
	item     int
	inFlight uint64
}

// queueModel is a queue of items 0 to items-1, in that order.
func queueModel(items int, limit uint64) porcupine.Model {
	type state struct {
		next     int
		inFlight uint64
	}
	return porcupine.Model{
		Init: func() any { return state{} },
		Step: func(before, _, output any) (bool, any) {
			s, got := before.(state), output.(raceStep)
			switch {
			case got.commit:
				return got.item < s.next, state{s.next, s.inFlight - 1}
			case s.inFlight >= limit:
				return got == raceStep{reason: contract.ClaimTenantQuota, inFlight: s.inFlight}, s
			case s.next == items:
				return got == raceStep{reason: contract.ClaimEmpty, inFlight: s.inFlight}, s
			}
			return got == raceStep{reason: contract.ClaimClaimed, item: s.next, inFlight: s.inFlight + 1}, state{s.next + 1, s.inFlight + 1}
		},
	}
}

func raceForItems(t *testing.T, site queueSite) {
	const items, limit = 100, 8
	first := queueClient(t, serveRoot(t, site.root, site.env))
	shareOut(t, items, func(i int) error {
		request := valid.Submit("t", fmt.Sprint(i))
		request.Priority = int64(i)
		_, err := first.SubmitWorkItem(t.Context(), request)
		return err
	})
	fronts, began := []*client.Graph{first, queueClient(t, serveRoot(t, site.root, site.env))}, time.Now()
	histories := make([][]porcupine.Operation, queueClients)
	var granted [items]atomic.Int32
	var capped atomic.Int32
	shareOut(t, queueClients, func(c int) error {
		note := func(called time.Duration, step raceStep) {
			histories[c] = append(histories[c], porcupine.Operation{ClientId: c, Call: int64(called), Return: int64(time.Since(began)), Output: step})
		}
		request := valid.Claim("t")
		request.WorkerRef, request.MaxTenantInFlight, request.LeaseMS = fmt.Sprint("worker ", c), limit, uint64(time.Hour.Milliseconds())
		for t.Context().Err() == nil {
			called := time.Since(began)
			claim, err := fronts[c%2].ClaimWorkItem(t.Context(), request)
			if err != nil || *claim.TenantInFlight > limit {
				return fmt.Errorf("the claim failed or passed the cap: %+v: %w", claim, err)
			}
			step := raceStep{reason: claim.Reason, inFlight: *claim.TenantInFlight}
			if !claim.Claimed {
				// A refusal changes nothing, so any may be left out. All of them would take the checker too long to order.
				if c < 4 {
					note(called, step)
				}
				if claim.Reason == contract.ClaimEmpty {
					return nil
				}
				capped.Add(1)
				continue
			}
			_, _ = fmt.Sscan(*claim.WorkItemID, &step.item)
			granted[step.item].Add(1)
			note(called, step)
			called = time.Since(began)
			done, err := fronts[1-c%2].CommitWorkItemResult(t.Context(), valid.Commit(valid.Lease("t", claim), contract.WorkSucceeded))
			if err != nil || done.Status != contract.TransitionSucceeded {
				return fmt.Errorf("the commit is %q: %w", done.Status, err)
			}
			note(called, raceStep{commit: true, item: step.item})
		}
		return nil
	})
	for i := range granted {
		require.EqualValues(t, 1, granted[i].Load(), "grants of item %d", i)
	}
	require.Positive(t, capped.Load(), "the cap was never reached")
	history := slices.Concat(histories...)
	require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(queueModel(items, limit), history, patience))
	require.Equal(t, porcupine.Illegal, porcupine.CheckOperationsTimeout(queueModel(items, 1), history, patience), "the model can refuse")
}

func killUnderClaims(t *testing.T, site queueSite) {
	s := serveRoot(t, site.root, site.env)
	g := queueClient(t, s)
	_, err := g.UpdateDevelopmentLaneQuota(t.Context(), valid.SetPolicy("t", 0))
	require.NoError(t, err)

	// Each caller takes lanes through four calls, and notes how many of them were answered.
	const steps, enough = 4, 300
	var answered sync.Map
	var calls atomic.Int32
	shareOut(t, queueClients, func(int) error {
		for {
			id := valid.Key()
			intent, request := valid.Intent("t", id), valid.Claim("t")
			request.WorkItemID, request.LeaseMS = &id, uint64(time.Hour.Milliseconds())
			var claim contract.ClaimWorkItemResult
			for i, step := range [steps]func() (any, error){
				func() (any, error) { return g.SubmitWorkItem(t.Context(), valid.SubmitLane(id, intent)) },
				func() (_ any, err error) { claim, err = g.ClaimWorkItem(t.Context(), request); return claim, err },
				func() (any, error) {
					return g.ReserveDevelopmentLane(t.Context(), valid.Reserve(valid.LaneLease("t", claim), intent))
				},
				func() (any, error) {
					return g.CommitWorkItemResult(t.Context(), valid.Commit(valid.Lease("t", claim), contract.WorkSucceeded))
				},
			} {
				if _, err := step(); err != nil && calls.Load() < enough {
					return err
				} else if err != nil {
					return nil
				}
				if answered.Store(id, i+1); calls.Add(1) == enough {
					s.signal(syscall.SIGKILL)
				}
			}
		}
	})

	g = queueClient(t, serveRoot(t, site.root, site.env))
	var active uint64
	var status contract.DevelopmentLaneStatusResult
	for key, count := range answered.Range {
		id := key.(string)
		item, err := g.GetWorkItem(t.Context(), contract.GetWorkItemRequest{TenantRef: "t", WorkItemID: id})
		require.NoError(t, err)
		status, err = g.DevelopmentLaneStatus(t.Context(), contract.DevelopmentLaneStatusRequest{TenantRef: "t", WorkItemID: &id, Limit: 1})
		require.NoError(t, err)
		found := item.State
		for _, hold := range status.Holds {
			if found += " " + string(hold.State); hold.ActiveCountCharged {
				active++
			}
		}
		// The call after the last answered one may have landed too, but only whole.
		stored := slices.Index([]string{"ready", "leased", "leased active", "succeeded cleanup_pending"}, found) + 1
		require.Contains(t, []int{count.(int), count.(int) + 1}, stored, found)
	}
	require.Equal(t, active, status.TenantActiveCount)
}

func plantAPlacement(t *testing.T, site queueSite) {
	s := serveRoot(t, site.root, site.env)
	send := func(method string, request any, status int) string {
		body, err := json.Marshal(request)
		require.NoError(t, err)
		answer := s.send("operator", http.MethodPost, "/graphs/g/methods/"+method, string(body))
		require.Equal(t, status, answer.status, answer.body)
		require.False(t, valid.Reveals([]byte(answer.body)), answer.body)
		return answer.body
	}
	intent := valid.Intent("t", "visible")
	misfiled := valid.SubmitLane("misfiled", intent)
	misfiled.Kind, misfiled.Priority = "job", 1
	send("UpdateDevelopmentLaneQuota", valid.SetPolicy("t", 0), http.StatusOK)
	send("SubmitWorkItem", misfiled, http.StatusOK)
	send("SubmitWorkItem", valid.SubmitLane("a", intent), http.StatusOK)
	send("SubmitWorkItem", valid.SubmitLane("a", intent), http.StatusConflict)
	reserve := valid.Reserve(valid.LaneLease("t", parse[contract.ClaimWorkItemResult](t, send("ClaimWorkItem", valid.Claim("t"), http.StatusOK))), intent)
	reserved := send("ReserveDevelopmentLane", reserve, http.StatusOK)
	require.Equal(t, reserved, send("ReserveDevelopmentLane", reserve, http.StatusOK))
	for _, body := range []string{
		reserved,
		send("GetWorkItem", contract.GetWorkItemRequest{TenantRef: "t", WorkItemID: "a"}, http.StatusOK),
		send("DevelopmentLaneStatus", contract.DevelopmentLaneStatusRequest{TenantRef: "t", Limit: 1}, http.StatusOK),
	} {
		require.Contains(t, body, `"host_ref":"redacted","worktree_locator":"redacted"`)
		require.NotContains(t, body, "host_target_alias")
	}
	reserve.Intent.WorktreeLocator = "/" + intent.WorktreeLocator
	require.Contains(t, send("ReserveDevelopmentLane", reserve, http.StatusBadRequest), "intent.worktree_locator")
	send("ClaimWorkItem", reserve, http.StatusBadRequest)

	// A kill leaves the write-ahead log as it was.
	s.signal(syscall.SIGKILL)
	require.Contains(t, s.output(), "ReserveDevelopmentLane")
	require.False(t, valid.Reveals([]byte(s.output())))
	valid.RequireNothingPlanted(t, site.files, "lane:visible")
}

func TestCallAndTheExampleWorker(t *testing.T) {
	t.Parallel()
	s := serveRoot(t, newRoot(t, 0), nil)
	sh := shell{t: t}.as("operator").with("GRAPHKEEP_TARGET=" + s.API)

	workspace := t.TempDir()
	example := exec.CommandContext(t.Context(), "go", "run", "../../docs/examples/worker", "-server", s.API, "-graph", "g", "-workspace", workspace)
	example.Env = append(os.Environ(), "GRAPHKEEP_BEARER_TOKEN="+tokenOf("operator"))
	output, err := example.CombinedOutput()
	require.NoError(t, err, "%s", output)
	page, err := os.ReadFile("../../docs/coordination.md")
	require.NoError(t, err)
	require.Contains(t, string(page), "```\n"+string(output)+"```")
	left, err := os.ReadDir(workspace)
	require.NoError(t, err)
	require.Empty(t, left)

	// The page's JSON blocks are a submission and a claim.
	var requests []string
	for _, block := range strings.Split(strings.ReplaceAll(string(page), `"people"`, `"g"`), "```json\n")[1:] {
		request, _, _ := strings.Cut(block, "```")
		requests = append(requests, request)
	}
	sh.run("call", "SubmitWorkItem", writeFile(t, t.TempDir(), "submit.json", "\ufeff"+requests[0]))
	claim := sh.feed(requests[1])
	for _, want := range []contract.ClaimReason{contract.ClaimClaimed, contract.ClaimEmpty} {
		require.Equal(t, want, parse[contract.ClaimWorkItemResult](t, claim.run("call", "ClaimWorkItem", "-")).Reason)
	}
	require.Equal(t, exitUsage, claim.try("call", "Claim", "-").code)
	require.Contains(t, claim.try("call", "SubmitWorkItem", "-").stderr, "not a request for SubmitWorkItem")
	denied := claim.as("writer").try("call", "ClaimWorkItem", "-")
	require.Equal(t, exitFailed, denied.code)
	require.Contains(t, denied.stderr, `"coordinate"`)

	const route = "/graphs/g/methods/ClaimWorkItem"
	require.Equal(t, http.StatusUnauthorized, s.send("nobody", http.MethodPost, route, requests[1]).status)
	require.Equal(t, http.StatusRequestEntityTooLarge, s.send("operator", http.MethodPost, route, strings.Repeat(" ", contract.MaxMethodBytes+1), "Expect", "100-continue").status)
}

func TestRotatingTheKeyAndRebindingTheDatabase(t *testing.T) {
	t.Parallel()
	site, state := newQueueSite(t), t.TempDir()
	s := serveRoot(t, site.root, nil, "--state-dir", state)
	_, err := s.graph("operator").SubmitWorkItem(t.Context(), valid.Submit("t", "a"))
	require.NoError(t, err)
	old, err := os.ReadFile(filepath.Join(state, "coordination.key"))
	require.NoError(t, err)

	sh := shell{t: t, env: serverEnv()}
	require.Contains(t, sh.run("coordination", "rotate-key", "--target", site.root, "--state-dir", state), "encrypted 2 rows")
	get := contract.GetWorkItemRequest{TenantRef: "t", WorkItemID: "a"}
	_, err = s.graph("operator").GetWorkItem(t.Context(), get)
	require.NoError(t, err)
	require.Zero(t, s.signal(syscall.SIGTERM))

	refused := func(key, dir, words string) {
		p := start(t, serverEnv("GRAPHKEEP_COORDINATION_KEY="+key), "serve", "--root", site.root, "--bind", "127.0.0.1:0", "--state-dir", dir)
		p.awaitLine(words)
		<-p.exited
		require.Equal(t, exitFailed, p.command.ProcessState.ExitCode())
		require.NotContains(t, p.output(), string(old[:16]))
	}
	refused(string(old), state, "a key that this process does not have")
	refused(string(old[:40]), state, "GRAPHKEEP_COORDINATION_KEY: key 1 is not 64 hexadecimal digits")
	refused("", t.TempDir(), "graphkeep cluster rebind")

	sh.run("cluster", "rebind", "--target", site.root)
	_, err = serveRoot(t, site.root, nil).graph("operator").GetWorkItem(t.Context(), get)
	require.ErrorContains(t, err, "no work item")
}
