package coordination

import (
	"flag"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	tenant = "acme"
	other  = "globex"
	epoch  = 1_800_000_000_000
)

// backend makes empty databases of one kind.
type backend struct {
	// postgres is nil for SQLite.
	postgres *testkit.Postgres
}

// onBothStores runs a test on SQLite and on a real PostgreSQL.
func onBothStores(t *testing.T, test func(*testing.T, backend)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { t.Parallel(); test(t, backend{}) })
	t.Run("PostgreSQL", func(t *testing.T) { t.Parallel(); test(t, backend{testkit.StartPostgres(t)}) })
}

// site is a root with a database, and a clock that only the test moves.
type site struct {
	Options
	clock   atomic.Int64
	reached sync.Map
}

func (b backend) site(t testing.TB) *site {
	s := &site{Options: Options{StateDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}}
	s.clock.Store(epoch)
	s.Now = func() time.Time { return time.UnixMilli(s.clock.Load()) }
	if b.postgres != nil {
		s.DatabaseURL = b.postgres.NewDatabase(t)
	}
	root, err := storage.NewLocal(t.TempDir())
	require.NoError(t, err)
	_, err = cluster.Apply(t.Context(), root, "operator", declaration(valid.Graph))
	require.NoError(t, err)
	s.Cluster, err = cluster.Open(t.Context(), root)
	require.NoError(t, err)
	return s
}

func declaration(graphs ...string) contract.DeploymentRequest {
	request := contract.DeploymentRequest{AllowDelete: true, Policy: `
		permit (principal == Actor::"operator", action, resource);
		permit (principal == Actor::"planner", action == Action::"admin", resource);
		permit (principal == Actor::"confined", action == Action::"coordinate", resource) when { context.tenant == "acme" };`}
	for _, name := range graphs {
		request.Graphs = append(request.Graphs, contract.GraphDeclaration{Name: name, Schema: "nodes: {N: {properties: {p: string}}}"})
	}
	return request
}

// world is one caller's view of one graph through one front end.
type world struct {
	t require.TestingT
	*site
	service *Service
	caller  Caller
}

// start starts another front end of the site.
func (s *site) start(t testing.TB) world {
	service, err := Start(t.Context(), s.Options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, service.Close()) })
	state, err := s.Cluster.State(t.Context())
	require.NoError(t, err)
	g, err := s.Cluster.Graph(state, valid.Graph)
	require.NoError(t, err)
	return world{t, s, service, Caller{"operator", state, g}}
}

// empty is a new graph in the same database. It is another cluster's, so that no sweep takes it.
func (w world) empty(t require.TestingT) world {
	state := *w.caller.State
	state.Ledger = "another"
	w.t, w.caller.State, w.caller.Graph = t, &state, w.Cluster.Lifetime(valid.Graph, graph.NewID())
	return w
}

func (w world) as(actor string) world {
	w.caller.Actor = actor
	return w
}

func (w world) now() uint64 { return uint64(w.clock.Load()) }

func (w world) wait(ms int64) { w.clock.Add(ms) }

var methods = func() map[reflect.Type]contract.Method {
	byRequest := map[reflect.Type]contract.Method{}
	for _, method := range contract.CoordinationMethods() {
		byRequest[method.Request] = method
	}
	return byRequest
}()

// try makes a call, and holds both the request and the answer to the contract.
func (w world) try(request any) (any, error) {
	method := methods[reflect.TypeOf(request)]
	body, err := contract.Encode(request)
	require.NoError(w.t, err)
	decoded := reflect.New(method.Request).Interface()
	require.NoError(w.t, contract.Decode(body, decoded))
	result, err := w.service.Call(w.service.life, w.caller, method, decoded)
	if err != nil {
		require.False(w.t, valid.Reveals([]byte(err.Error())))
		return nil, err
	}
	require.Equal(w.t, method.Result, reflect.TypeOf(result))
	answer, err := contract.Encode(result)
	require.NoError(w.t, err)
	require.False(w.t, valid.Reveals(answer), "%s", answer)

	var said struct{ Decision, Status, Reason string }
	require.NoError(w.t, json.Unmarshal(answer, &said, json.MatchCaseInsensitiveNames(true)))
	w.reached.Store(method.Name+" "+said.Decision+said.Status+said.Reason, true)
	fresh := reflect.New(method.Result)
	require.NoError(w.t, contract.Decode(answer, fresh.Interface()))
	return fresh.Elem().Interface(), nil
}

func must[Result any](w world, request any) Result {
	result, err := w.try(request)
	require.NoError(w.t, err)
	return result.(Result)
}

func (w world) refuses(request any, code contract.ErrorCode, words string) {
	_, err := w.try(request)
	require.True(w.t, fault.Is(err, code), "%v", err)
	require.Contains(w.t, fault.Public(err).Message, words)
}

// changed returns a value after the changes.
func changed[T any](value T, changes ...func(*T)) T {
	for _, change := range changes {
		change(&value)
	}
	return value
}

// decisions is every decision that each method can give. The schema allows a few more, which no sequence
// of calls reaches: an item's end always retires its hold, for one, so a finish is never "accepted".
var decisions = map[string]string{
	"SubmitWorkItem":             "ready submitted",
	"ClaimWorkItem":              "claimed empty tenant_quota",
	"RenewWorkItemLease":         " missing fenced",
	"CommitWorkItemResult":       "succeeded failed cancelled dead_letter retry_scheduled missing noop fenced",
	"CancelWorkItem":             "cancelled missing noop in_flight",
	"DeferWorkItem":              "deferred missing fenced",
	"ReserveDevelopmentLane":     "accepted idempotent invalid policy drained conflict input_conflict not_found wrong_kind terminal expired exclusivity quota " + mismatches,
	"RenewDevelopmentLane":       "accepted policy input_conflict not_found conflict terminal stale expired " + mismatches,
	"ObserveDevelopmentLane":     "accepted idempotent invalid policy input_conflict not_found conflict cleanup_required stale expired " + mismatches,
	"FinishDevelopmentLane":      "idempotent policy input_conflict not_found conflict stale terminal " + mismatches,
	"CleanupDevelopmentLane":     "accepted idempotent invalid policy input_conflict not_found conflict cleanup_required stale terminal expired wrong_kind " + mismatches,
	"QueryDevelopmentLane":       "accepted not_found",
	"UpdateDevelopmentLaneQuota": "accepted stale conflict quota",
}

const mismatches = "wrong_tenant wrong_owner wrong_attempt wrong_lease_epoch wrong_fence"

// suite is named cases, each of which gets an empty graph.
type suite map[string]func(world)

func TestConformance(t *testing.T) {
	onBothStores(t, func(t *testing.T, b backend) {
		w := b.site(t).start(t)
		for _, cases := range []suite{itemCases, listCases, reserveCases(), holdCases(), quotaCases(), accessCases} {
			for _, name := range slices.Sorted(maps.Keys(cases)) {
				t.Run(name, func(t *testing.T) { cases[name](w.empty(t)) })
			}
		}
		if strings.Count(flag.Lookup("test.run").Value.String(), "/") > 1 {
			return // only some cases ran
		}
		for method, all := range decisions {
			for _, decision := range strings.Split(all, " ") {
				if _, reached := w.reached.Load(method + " " + decision); !reached {
					t.Errorf("no case gets %q from %s", decision, method)
				}
			}
		}
	})
}
