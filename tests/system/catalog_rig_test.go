package system

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// lakeRig is a rig whose "g" is an attached catalog. It can use the rig's methods that read no graph.
type lakeRig struct {
	*rig
	lake *lake
}

func attaching() contract.DeploymentRequest {
	return contract.DeploymentRequest{Policy: testPolicy, Catalogs: []contract.CatalogDeclaration{{Name: "g"}}}
}

// newLakeRig serves a lake. With an empty address, the server embeds its Temporal.
func newLakeRig(l *lake, temporal string, flags ...string) *lakeRig {
	root := l.t.TempDir()
	store, err := storage.NewLocal(root)
	require.NoError(l.t, err)
	_, err = cluster.Apply(l.t.Context(), store, "test", attaching())
	require.NoError(l.t, err)
	return serveLake(l, root, append(flags, "--temporal="+temporal)...)
}

func serveLake(l *lake, root string, flags ...string) *lakeRig {
	store, err := storage.NewLocal(root)
	require.NoError(l.t, err)
	opened, err := cluster.Open(l.t.Context(), store)
	require.NoError(l.t, err)
	view := &testkit.Graph{Cluster: opened}
	r := &lakeRig{&rig{t: l.t, root: root, data: view, faults: newFaults(l.t), flags: flags}, l}
	r.serve()
	return r
}

func (r *lakeRig) serve(env ...string) { r.rig.serve(append(r.lake.env("g"), env...)...) }

// restart follows a death, whose workflow it ends as an embedded Temporal's is.
func (r *lakeRig) restart(id string) {
	err := r.temporal().TerminateWorkflow(r.t.Context(), id, "", "")
	require.True(r.t, err == nil || errors.As(err, new(*serviceerror.NotFound)), err)
	r.serve()
}

// submitCleanup has a cleanup accepted that leaves each table one snapshot.
func (r *lakeRig) submitCleanup(orphans bool) string {
	request := contract.CleanupRequest{
		OperationID: client.NewOperationID(), Confirm: true, OlderThanMS: new(uint64), RetainLast: new(uint64(1)),
	}
	if orphans {
		request.Orphans, request.AllowYoungOrphans, request.OrphansOlderThanMS = true, true, new(uint64)
	}
	_, err := r.graph("janitor").SubmitCleanup(r.t.Context(), request)
	require.NoError(r.t, err)
	return request.OperationID
}

// awaitLeaving returns an operation once it has ended, or left the slot in doubt.
func (r *lakeRig) awaitLeaving(id string) (operation *contract.Operation) {
	r.t.Helper()
	r.until("the operation left the slot", func() bool {
		operation = r.lookup(id)
		return operation.State.Terminal() || r.record().InDoubt(id)
	})
	return r.lookup(id)
}

// requireEnd waits for an operation, and holds it against the tables.
func (r *lakeRig) requireEnd(id string, state contract.OperationState, reason string) *contract.Operation {
	r.t.Helper()
	operation := r.awaitLeaving(id)
	require.Equal(r.t, state, operation.State, operation.Reason)
	require.Regexp(r.t, "^"+reason+"$", operation.Reason)
	r.requireTruth(operation)
	return operation
}

// requireTruth holds an operation that has ended against the histories of the tables.
func (r *lakeRig) requireTruth(operation *contract.Operation) {
	r.t.Helper()
	require.True(r.t, operation.State.Terminal(), "%+v", operation)
	outcomes := outcomesByKey(operation.Outcome.Tables)
	require.Len(r.t, outcomes, len(operation.Outcome.Tables), "a table is listed twice")
	for _, name := range r.lake.names() {
		outcome := outcomes[r.lake.key(name)]
		var snapshots []uint64
		if outcome.PublishedSnapshot != 0 {
			snapshots = []uint64{outcome.PublishedSnapshot}
		}
		require.Equal(r.t, snapshots, r.lake.snapshotsOf(name, operation.OperationID), "%s: %+v", name, operation)

		commits := len(snapshots)
		if operation.Request.Kind == contract.KindOptimize {
			require.Equal(r.t, commits == 1, outcome.Outcome == contract.TableOptimized, "%+v", outcome)
		} else if outcome.SnapshotsExpired != nil && *outcome.SnapshotsExpired > 0 {
			commits++
		}
		properties := r.lake.load(name).Properties()
		marks := properties["graphkeep.commits"] + properties["graphkeep.expiries"]
		require.Equal(r.t, commits, strings.Count(marks, operation.OperationID), "%s: %+v", name, operation)
		require.True(r.t, commits == 0 || operation.State == contract.StateSucceeded, "%+v", operation)
	}
	r.lake.requireWhole()
}

// requireFinishable checks that the next optimize and cleanup leave nothing to do.
func (r *lakeRig) requireFinishable(orphans bool) {
	r.t.Helper()
	r.requireEnd(r.submit(), contract.StateSucceeded, "")
	r.requireEnd(r.submitCleanup(orphans), contract.StateSucceeded, "")
	r.lake.requireTidy()
}

// outcomeStates gives the outcome of each table, and the reason if it has one.
func outcomeStates(outcome contract.Outcome) (states []string) {
	for _, table := range outcome.Tables {
		states = append(states, strings.TrimSpace(string(table.Outcome)+" "+string(table.Reason)))
	}
	return states
}

// requestFilter picks requests to a catalog.
type requestFilter func(*http.Request) bool

func loadOf(name string) requestFilter {
	return func(r *http.Request) bool { return r.Method == http.MethodGet && path.Base(r.URL.Path) == name }
}

func commitTo(name string) requestFilter {
	return func(r *http.Request) bool { return r.Method == http.MethodPost && path.Base(r.URL.Path) == name }
}

// treat gives the requests that match their passage, and passes the others on.
func (l *lake) treat(matches requestFilter, treatment passage) {
	l.intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if matches(r) {
			treatment(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	})
}

// hold keeps the next request that matches from its passage until it is released.
func (l *lake) hold(matches requestFilter, then passage) *stall {
	released, release := context.WithCancel(l.t.Context())
	s := &stall{l.t, make(chan struct{}), release}
	var taken atomic.Bool
	first := func(r *http.Request) bool { return matches(r) && !taken.Swap(true) }
	l.treat(first, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		r = detached(r)
		close(s.reached)
		<-released.Done()
		then(w, r, server)
	})
	return s
}

// detached returns a copy of a request that outlives its sender.
func detached(r *http.Request) *http.Request {
	body, _ := io.ReadAll(r.Body) // the catalog refuses a body that is cut short
	r = r.Clone(context.Background())
	r.Body = io.NopCloser(bytes.NewReader(body))
	return r
}

// delayed returns what makes a request arrive, once.
func delayed(r *http.Request, server http.Handler) (arrive func()) {
	r = detached(r)
	return sync.OnceFunc(func() { server.ServeHTTP(httptest.NewRecorder(), r) })
}

func refusing(status int, kind string) passage {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) { refuseREST(w, r, status, kind) }
}

var (
	forbid     = refusing(http.StatusForbidden, "ForbiddenException")
	overloaded = refusing(http.StatusServiceUnavailable, "ServiceUnavailableException")
)

// claimsTable matches the write of the record that claims a commit to a table.
func claimsTable(key string) callFilter {
	return func(call storagetest.Call) bool {
		return writesRecord(call) && bytes.Contains(call.Data, []byte(`"claimed":{"type_key":"`+key+`"`))
	}
}

// leaveInDoubt kills the server of a new operation at its commit to a table, which is on its way until arrive.
func (r *lakeRig) leaveInDoubt(name string, submit func() string) (id string, arrive func()) {
	captured := make(chan func(), 1)
	held := r.lake.hold(commitTo(name), func(_ http.ResponseWriter, request *http.Request, server http.Handler) {
		captured <- delayed(request, server)
	})
	id = submit()
	held.await()
	r.kill()
	held.release()
	if slices.Contains(r.flags, "--temporal=") {
		r.serve()
	} else {
		r.restart(id)
	}
	require.Equal(r.t, contract.StatePublishing, r.awaitLeaving(id).State)
	return id, <-captured
}

const stoppedShort = record.StoppedShort + "it had published: "

// The exit codes of a run whose end is not known, and of one in which a table failed.
const (
	exitUndecided = 2
	exitPartial   = 3
)
