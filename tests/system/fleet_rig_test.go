package system

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// services is what fleets share.
type services struct {
	s3       testkit.S3
	temporal *testkit.Temporal
}

// fleet is a rig on S3 and an external Temporal. Its front end has no worker.
type fleet struct {
	*rig
	services
	// proxy stands between the fleet's processes and S3. The rig's own view goes around it.
	proxy *testkit.S3Proxy
	env   []string
}

// newFleet makes a graph that needs optimizing, and starts no process.
func newFleet(t testing.TB, on services) *fleet {
	f := emptyFleet(t, on, testSchema)
	f.fragment()
	f.fragment()
	return f
}

func emptyFleet(t testing.TB, on services, schema string) *fleet {
	f := &fleet{rig: &rig{t: t, root: testkit.NewS3Root()}, services: on, proxy: on.s3.Proxy(t)}
	f.env = append(f.proxy.Env(), fmt.Sprintf("GRAPHKEEP_OPERATION_ADMISSION_TIMEOUT_SECONDS=%.0f", patience.Seconds()), "GRAPHKEEP_OPTIMIZE_GATE_HOLD_SECONDS=300")
	store := on.s3.Connect(t, f.root)
	_, err := cluster.Apply(t.Context(), store, "test", declaring(schema, "g"))
	require.NoError(t, err)
	f.data = testkit.OpenGraph(t, store)
	return f
}

// front starts a front end, which the rig talks to from then on.
func (f *fleet) front(env ...string) *served {
	f.served = serveRoot(f.t, f.root, slices.Concat(f.env, env), "--temporal", f.services.temporal.Address, "--no-worker")
	return f.served
}

// worker starts a worker. The address of its health routes is in API.
func (f *fleet) worker(env ...string) *served {
	p := start(f.t, slices.Concat(f.env, []string{"GRAPHKEEP_LOG_FORMAT=json"}, env),
		"worker", "--root", f.root, "--temporal", f.services.temporal.Address, "--bind", "127.0.0.1:0")
	return &served{process: p, API: parse[struct {
		Health string `json:"health"`
	}](f.t, p.awaitLine(`"msg":"working"`)).Health}
}

// heldRun is a run whose only worker is stalled at a storage call.
type heldRun struct {
	*stall
	id     string
	worker *served
}

func (f *fleet) hold(at func(*faults) *stall) heldRun {
	faults := newFaults(f.t)
	held := heldRun{stall: at(faults), worker: f.worker(faults.env...)}
	held.id = f.submitUntil(held.stall)
	return held
}

func inRewrite(f *faults) *stall  { return f.stallBefore(writesFragment) }
func beforeSwap(f *faults) *stall { return f.stallBefore(advancesMain) }
func afterSwap(f *faults) *stall  { return f.stallAfter(advancesMain) }

// shell runs commands with the fleet's settings.
func (f *fleet) shell() shell { return shell{t: f.t, env: serverEnv(f.env...)} }

// objects describes everything under the root, by key.
func (f *fleet) objects() map[string]string {
	objects := map[string]string{}
	for object, err := range f.data.Cluster.Store.List(f.t.Context(), "") {
		require.NoError(f.t, err)
		data, err := f.data.Cluster.Store.Read(f.t.Context(), object.Key)
		require.NoError(f.t, err)
		objects[object.Key] = string(data)
	}
	return objects
}
