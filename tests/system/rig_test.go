package system

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	temporalclient "go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// rig is the usual cluster with a server whose storage the test can break, and
// with the test's own, sound view of the root.
type rig struct {
	*served
	t      testing.TB
	root   string
	data   *testkit.Graph
	faults *faults
	flags  []string
	// rows is how many of testRows were loaded.
	rows int
}

// declaring is the deployment in which each named graph has the schema.
func declaring(schema string, graphs ...string) contract.DeploymentRequest {
	request := contract.DeploymentRequest{Policy: testPolicy, AllowDelete: true}
	for _, name := range graphs {
		request.Graphs = append(request.Graphs, contract.GraphDeclaration{Name: name, Schema: schema})
	}
	return request
}

// newRig serves a graph that needs optimizing. With an empty address, the server embeds its Temporal.
func newRig(t testing.TB, temporal string, env ...string) *rig {
	r := &rig{t: t, root: t.TempDir(), faults: newFaults(t), flags: []string{"--temporal=" + temporal}}
	store, err := storage.NewLocal(r.root)
	require.NoError(t, err)
	_, err = cluster.Apply(t.Context(), store, "test", declaring(testSchema, "g"))
	require.NoError(t, err)
	r.data = testkit.OpenGraph(t, store)
	r.fragment()
	r.fragment()
	r.serve(env...)
	return r
}

// spareTemporal is a Temporal for rigs to share, which spares each the start of its own.
func spareTemporal(t testing.TB) string { return serveRoot(t, newRoot(t, 0), nil).Temporal }

func (r *rig) serve(env ...string) {
	patient := []string{fmt.Sprintf("GRAPHKEEP_OPERATION_ADMISSION_TIMEOUT_SECONDS=%.0f", patience.Seconds())}
	r.served = serveRoot(r.t, r.root, slices.Concat(r.faults.env, patient, env), r.flags...)
}

func (r *rig) kill() { r.signal(syscall.SIGKILL) }

// fragment makes one commit, which adds a fragment to each table.
func (r *rig) fragment() {
	r.data.Load(0, testRows(r.rows, 2))
	r.rows += 2
}

func (r *rig) record() *record.Record {
	current, err := r.data.Cluster.Record.Read(r.t.Context())
	require.NoError(r.t, err)
	return current
}

func (r *rig) editRecord(change func(*record.Record)) {
	_, err := r.data.Cluster.Record.Update(r.t.Context(), func(current *record.Record) error { change(current); return nil })
	require.NoError(r.t, err)
}

func (r *rig) post(id string) answered {
	return r.send("scheduler", http.MethodPost, "/graphs/g/operations/optimize", fmt.Sprintf(`{"operation_id":%q}`, id))
}

// submit has a new optimize accepted.
func (r *rig) submit() string {
	r.t.Helper()
	id := client.NewOperationID()
	answer := r.post(id)
	require.Less(r.t, answer.status, http.StatusMultipleChoices, answer.body)
	return id
}

// submitUntil returns once a new optimize is held at the stall.
func (r *rig) submitUntil(s *stall) string {
	r.t.Helper()
	id := r.submit()
	s.await()
	return id
}

// lookup returns nil for an unknown id.
func (r *rig) lookup(id string) *contract.Operation {
	r.t.Helper()
	answer, err := r.graph("operator").Lookup(r.t.Context(), id)
	require.NoError(r.t, err)
	return answer.Operation
}

// until polls for what no event announces, such as a state of the record.
func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "it never happened that %s", what)
	}
}

func (r *rig) commitsOf(id string) (commits []string) {
	for _, commit := range r.data.Log() {
		if commit.OperationID == id {
			commits = append(commits, commit.Commit)
		}
	}
	return commits
}

// requireTruth waits for an operation's end, making the commit that settles a
// doubt, and holds the record against main. It returns nil for an unknown id.
func (r *rig) requireTruth(id string) (operation *contract.Operation) {
	r.t.Helper()
	r.until("the operation ended", func() bool {
		if operation = r.lookup(id); r.record().InDoubt(id) {
			r.fragment()
		}
		return operation == nil || operation.State.Terminal()
	})
	var published []string
	if operation != nil && operation.PublishedCommit != "" {
		require.Equal(r.t, contract.StateSucceeded, operation.State)
		published = []string{operation.PublishedCommit}
	} else if operation != nil {
		for _, table := range operation.Outcome.Tables {
			require.NotEqual(r.t, contract.TableOptimized, table.Outcome, "nothing was published")
		}
	}
	require.Equal(r.t, published, r.commitsOf(id), "main differs from the record: %+v", operation)
	require.Equal(r.t, testkit.SortedLines(testRows(0, r.rows)), r.data.Reopen().Export(""))
	return operation
}

// requireEnd is requireTruth for an operation whose end is certain.
func (r *rig) requireEnd(id string, state contract.OperationState, reason string) *contract.Operation {
	r.t.Helper()
	operation := r.requireTruth(id)
	require.NotNil(r.t, operation)
	require.Equal(r.t, state, operation.State, operation.Reason)
	require.Regexp(r.t, "^"+reason+"$", operation.Reason)
	return operation
}

// requireRecovered checks that the slot is free and that a new run does its work.
func (r *rig) requireRecovered() {
	r.t.Helper()
	r.requireEnd(r.submit(), contract.StateSucceeded, "")
	for key, table := range r.data.Status() {
		require.EqualValues(r.t, 1, table.Fragments, key)
	}
}

// temporal is what an operator's Temporal tools and web UI use.
func (r *rig) temporal() temporalclient.Client {
	c, err := temporalclient.DialContext(r.t.Context(), temporalclient.Options{
		HostPort: r.Temporal, Identity: "test", Logger: sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	})
	require.NoError(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

// awaitWorkflow returns how the latest workflow under an id ended.
func (r *rig) awaitWorkflow(id string) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	err := r.temporal().GetWorkflow(ctx, id, "").Get(ctx, nil)
	require.NoError(r.t, ctx.Err())
	return err
}

// together runs subtests all at once. They mostly wait for time-outs, and
// t.Parallel would run only as many as there are cores.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}
