package system

import (
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestARootOnMinIO(t *testing.T) {
	t.Parallel()
	server := testkit.StartMinIO(t)
	for name, test := range map[string]func(*testing.T, testkit.S3){
		"a graph is kept, and once deleted stays so":    graphOnS3,
		"a cleanup warns of a bucket's versions":        versionedRoot,
		"the bucket can be named in the request's host": virtualHosts,
	} {
		t.Run(name, func(t *testing.T) { test(t, server) })
	}
}

// optimizedRoot makes the usual cluster, with files for a cleanup to remove.
func optimizedRoot(sh shell, root string) {
	sh.run("cluster", "apply", "--target", root, "--config", clusterFile(sh.t, testSchema, testPolicy, "g"))
	sh.feed(testRows(0, 20)).run("load", "--target", root, "--batch-rows", "30", "-")
	sh.run("optimize", "--target", root)
}

func graphOnS3(t *testing.T, server testkit.S3) {
	sh, root := shell{t: t, env: server.Env()}, testkit.NewS3Root()
	optimizedRoot(sh, root)
	store := server.Connect(t, root)
	before := storagetest.Keys(t, store, "")
	cleaned := runJSON[contract.DirectResult](sh, "cleanup", "--target", root, "--keep", "1", "--confirm").Outcome
	require.NotZero(t, *cleaned.FilesRemoved)
	require.Len(t, storagetest.Keys(t, store, ""), len(before)-int(*cleaned.FilesRemoved))
	require.Empty(t, cleaned.Warning)
	require.ElementsMatch(t, strings.Fields(testRows(0, 20)), strings.Fields(sh.run("export", "--target", root)))

	g := testkit.OpenGraph(t, store)
	ref, version, err := g.Store.Get(t.Context(), graph.RefKey)
	require.NoError(t, err)
	another := clusterFile(t, testSchema, testPolicy, "h")
	sh.run("cluster", "apply", "--target", root, "--config", another, "--allow-delete")
	_, err = g.Store.Put(t.Context(), graph.RefKey, ref, version)
	require.ErrorIs(t, err, storage.ErrRefused, "a slow writer brought the graph back")
	_, _, err = g.Store.Get(t.Context(), graph.RefKey)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.Subset(t, []string{graph.RefKey}, storagetest.Keys(t, g.Store, ""))
}

func versionedRoot(t *testing.T, server testkit.S3) {
	const root = "s3://versioned/root"
	server.NewVersionedBucket(t, "versioned")
	optimizedRoot(shell{t: t, env: server.Env()}, root)
	front := serveRoot(t, root, server.Env(), "--state-dir", t.TempDir())
	cleaned := shell{t: t}.as("operator").try("cleanup", "--target", front.API, "--keep", "1", "--confirm", "--json")
	require.Zero(t, cleaned.code, cleaned.stderr)
	require.Contains(t, cleaned.stderr, "warning: the bucket keeps versions")
	require.Contains(t, parse[contract.OperationEnvelope](t, cleaned.stdout).Operation.Outcome.Warning, "lifecycle rule")
}

func virtualHosts(t *testing.T, server testkit.S3) {
	proxy := server.Proxy(t)
	var host atomic.Value
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		host.Store(r.Host)
		server.ServeHTTP(w, r)
	})
	// Through the proxy, no name has to resolve.
	sh := shell{t: t, env: server.Env()}.with(
		"AWS_ENDPOINT_URL_S3=http://"+testkit.MinIODomain, "HTTP_PROXY="+string(proxy.S3), "NO_PROXY=", "no_proxy=")
	root, schema := testkit.NewS3Root(), writeFile(t, t.TempDir(), "schema.yaml", testSchema)
	sh.with("GRAPHKEEP_S3_ADDRESSING_STYLE=virtual").run("init", "--target", root, "--schema", schema)
	require.Equal(t, testkit.Bucket+"."+testkit.MinIODomain, host.Load())
	require.Contains(t, sh.run("status", "--target", root), "node:City")
	require.Equal(t, testkit.MinIODomain, host.Load())
}

func TestOnlyTheQueueNeedsItsDatabase(t *testing.T) {
	t.Parallel()
	postgres, root := testkit.StartPostgres(t), newRoot(t, 2)
	env := []string{"GRAPHKEEP_COORDINATION_DATABASE_URL=" + postgres.NewDatabase(t)}
	postgres.Stop()
	front := serveRoot(t, root, env)
	front.awaitLine("work items and lanes answer 503")
	require.Equal(t, http.StatusOK, front.send("operator", http.MethodGet, "/readyz", "").status)
	shell{t: t}.as("operator").run("optimize", "--target", front.API)
	claim, err := contract.Encode(valid.Claim("acme"))
	require.NoError(t, err)
	answer := func() answered {
		return front.send("operator", http.MethodPost, "/graphs/g/methods/ClaimWorkItem", string(claim))
	}
	require.Equal(t, http.StatusServiceUnavailable, answer().status)
	postgres.Start()
	require.Equal(t, http.StatusOK, answer().status)
}

func TestAServerRestartsBehindPgBouncer(t *testing.T) {
	t.Parallel()
	site := newQueueSite(t)
	env := []string{"GRAPHKEEP_COORDINATION_DATABASE_URL=" + testkit.StartPostgres(t).NewPooledDatabase(t)}
	submit := valid.Submit("acme", "a")
	for _, replayed := range []bool{false, true} {
		front := serveRoot(t, site.root, env)
		result, err := client.New(front.API, tokenOf("operator")).Graph("g").SubmitWorkItem(t.Context(), submit)
		require.NoError(t, err)
		require.Equal(t, replayed, result.Replayed)
		front.signal(syscall.SIGKILL)
	}
}
