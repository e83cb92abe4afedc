package system

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

func (r *rig) tryDeploy(request contract.DeploymentRequest) (contract.DeploymentResult, error) {
	return client.New(r.API, tokenOf("operator")).Apply(r.t.Context(), request)
}

func (r *rig) deploy(request contract.DeploymentRequest) contract.DeploymentResult {
	r.t.Helper()
	result, err := r.tryDeploy(request)
	require.NoError(r.t, err)
	return result
}

func TestDeploymentsAndRepairs(t *testing.T) {
	t.Parallel()
	temporal := spareTemporal(t)
	tests := map[string]func(*testing.T){}
	for name, test := range map[string]func(*rig){
		"apply on a live server":             applyOnALiveServer,
		"deleting the graph of a run":        deletingTheGraphOfARun,
		"deleting the graph of a doubt":      deletingTheGraphOfADoubt,
		"the graph closes during admission":  graphClosesDuringAdmission,
		"a restart finishes a deployment":    restartFinishesADeployment,
		"repair after damage":                repairAfterDamage,
		"repair after a restore":             repairAfterARestore,
		"repair of a record older than main": repairOfARecordOlderThanMain,
	} {
		tests[name] = func(t *testing.T) { test(newRig(t, temporal)) }
	}
	together(t, tests)
}

func applyOnALiveServer(r *rig) {
	t, sh := r.t, shell{t: r.t}
	apply := func(actor, file string, flags ...string) ran {
		return sh.as(actor).try(append([]string{"cluster", "apply", "--target", r.API, "--config", file}, flags...)...)
	}
	held := r.faults.stallBefore(writesFragment)
	id := r.submitUntil(held)
	wider := clusterFile(t, testSchema, testPolicy+`permit (principal == Actor::"stranger", action, resource == Graph::"h");`, "g", "h")
	require.Contains(t, apply("scheduler", wider).stderr, "config_manage")
	require.Regexp(t, `create_graph +h.*\nset_policy *\nnothing was changed`, apply("operator", wider, "--dry-run").stdout)
	require.Equal(t, http.StatusNotFound, r.send("stranger", http.MethodGet, "/graphs/h/operations", "").status)
	require.Contains(t, apply("operator", wider).stdout, "applied deployment")
	require.Contains(t, r.send("stranger", http.MethodGet, "/graphs/h/operations/"+id, "").body, `"unknown"`, "the id is another graph's")
	require.Equal(t, http.StatusTooManyRequests, r.send("stranger", http.MethodPost, "/graphs/h/operations/optimize", bodyFor(client.NewOperationID())).status)
	held.release()
	r.requireEnd(id, contract.StateSucceeded, "")

	narrower := clusterFile(t, testSchema, testPolicy, "g")
	refused := apply("operator", narrower)
	require.Equal(t, 1, refused.code)
	require.Contains(t, refused.stderr, "--allow-delete")
	require.Regexp(t, `delete_graph +h`, apply("operator", narrower, "--allow-delete").stdout)
	require.Contains(t, apply("operator", narrower).stdout, "as declared")
}

func deletingTheGraphOfARun(r *rig) {
	id := r.submitUntil(r.faults.stallBefore(writesFragment))
	deployment := r.deploy(declaring(testSchema)).DeploymentID
	require.Equal(r.t, contract.StateCancelled, r.lookup(id).State)
	require.Equal(r.t, "deployment "+deployment, r.lookup(id).Reason)
	require.Equal(r.t, http.StatusNotFound, r.post(id).status)
	require.Equal(r.t, http.StatusNotFound, r.send("stranger", http.MethodGet, "/graphs/g/operations/"+id, "").status)
	for object := range r.data.Store.List(r.t.Context(), "") {
		require.Fail(r.t, "the graph left a file", object.Key)
	}
}

func deletingTheGraphOfADoubt(r *rig) {
	id, swap := r.inDoubt()
	ref := r.data.Store.Location(graph.RefKey)
	require.NoError(r.t, os.Rename(ref, ref+".away"))
	require.Equal(r.t, contract.StatePublishing, r.lookup(id).State, "a damaged graph is not a deleted one")
	require.NoError(r.t, os.Rename(ref+".away", ref))

	r.deploy(declaring(testSchema))
	swap.release()
	unsettled := r.lookup(id)
	require.Equal(r.t, contract.StateUnsettled, unsettled.State)
	require.Equal(r.t, "graph_deleted", unsettled.Reason)

	r.deploy(declaring(testSchema, "g"))
	require.Equal(r.t, unsettled, r.lookup(id))
	require.Equal(r.t, 2, shell{t: r.t}.as("scheduler").try("optimize", "--target", r.API, "--operation", id).code)
	require.Contains(r.t, r.post(id).body, contract.PrefixRequestMismatch, "the graph is another lifetime")
	require.NotEqual(r.t, unsettled.SchemaIdentityDomain, r.await(r.submit()).SchemaIdentityDomain)
}

func graphClosesDuringAdmission(r *rig) {
	held, id, answers := r.faults.stallBefore(writesRecord), client.NewOperationID(), make(chan error)
	go func() {
		_, err := r.graph("scheduler").SubmitOptimize(r.t.Context(), contract.OptimizeRequest{OperationID: id})
		answers <- err
	}()
	held.await()
	r.deploy(declaring(testSchema))
	held.release()
	refusal, _ := errors.AsType[*contract.Error](<-answers)
	require.NotNil(r.t, refusal, "an operation was admitted on a deleted graph")
	require.Equal(r.t, contract.CodeServiceUnavailable, refusal.Code)
	require.Equal(r.t, contract.EffectsNone, refusal.Disposition.Effects)
	require.Nil(r.t, r.record().Find(id))
}

func restartFinishesADeployment(r *rig) {
	held := r.faults.stallBefore(func(call storagetest.Call) bool { return call.Verb == storagetest.Put && call.Key == "cluster.json" })
	wider, server := declaring(testSchema+"  Visits: {from: Person, to: City}\n", "g", "h"), client.New(r.API, tokenOf("operator"))
	go func() { _, _ = server.Apply(r.t.Context(), wider) }()
	held.await()
	require.Contains(r.t, r.post(client.NewOperationID()).body, "is outstanding")
	r.kill()
	r.serve()
	require.Nil(r.t, r.record().Deployment)
	require.Empty(r.t, r.deploy(wider).Changes)
	require.Len(r.t, r.requireEnd(r.submit(), contract.StateSucceeded, "").Outcome.Tables, 4)
}

// repair mends the record, and checks that none of the ids can run again while a new one can.
func (r *rig) repair(replaced bool, lost ...string) {
	r.t.Helper()
	ahead := idDated(time.Now().Add(record.MaxSkew))
	result := runJSON[struct {
		Replaced bool      `json:"replaced"`
		Mark     time.Time `json:"mark"`
	}](shell{t: r.t}, "cluster", "repair", "--target", r.root)
	require.Equal(r.t, replaced, result.Replaced)
	for _, id := range append(lost, ahead) {
		require.Nil(r.t, r.lookup(id))
		require.Contains(r.t, r.post(id).body, contract.PrefixIDExpired)
	}
	// An id dated just past the mark spares the test the minute's wait.
	id := idDated(result.Mark.Add(time.Millisecond))
	require.Equal(r.t, http.StatusAccepted, r.post(id).status)
	r.requireEnd(id, contract.StateSucceeded, "")
}

func repairAfterDamage(r *rig) {
	id := r.await(r.submit()).OperationID
	require.NoError(r.t, os.Remove(filepath.Join(r.root, record.Key)))
	r.kill()
	r.serve()
	require.Contains(r.t, r.post(id).body, contract.PrefixRecordInvalid, "a missing record is not an empty one")
	r.repair(true, id)
	writeFile(r.t, r.root, record.Key, strings.Repeat("\x00", 100))
	r.repair(true, id)
}

func repairAfterARestore(r *rig) {
	held, backup := r.faults.stallBefore(writesFragment), filepath.Join(r.t.TempDir(), "backup")
	caught := r.submitUntil(held)
	require.NoError(r.t, os.CopyFS(backup, os.DirFS(r.root)))
	held.release()
	r.await(caught)
	later := r.await(r.submit()).OperationID
	require.Zero(r.t, r.signal(syscall.SIGTERM))
	require.NoError(r.t, errors.Join(os.RemoveAll(r.root), os.Rename(backup, r.root)))

	r.serve()
	r.repair(false, later)
	r.requireEnd(caught, contract.StateInterrupted, "the record was repaired")
}

func repairOfARecordOlderThanMain(r *rig) {
	held := r.faults.stallBefore(writesFragment)
	id := r.submitUntil(held)
	copied, err := os.ReadFile(filepath.Join(r.root, record.Key))
	require.NoError(r.t, err)
	held.release()
	require.NoError(r.t, r.awaitWorkflow(id))
	r.fragment()
	writeFile(r.t, r.root, record.Key, string(copied))
	r.repair(false)
	require.NotEmpty(r.t, r.requireEnd(id, contract.StateSucceeded, "").PublishedCommit)
}
