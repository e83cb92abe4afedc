package system

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
	temporalclient "go.temporal.io/sdk/client"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/workflows"
)

// Each directory of testdata/formats holds a root as a release left it, and what
// that release answered about it. Every later release must answer the same.
// Never write one again: add another when a format's version rises.
var writeFixture = flag.String("write-fixture", "", "add a root to testdata/formats under this `name`")

type fixture struct {
	Succeeded string `json:"succeeded"`
	InDoubt   string `json:"in_doubt"`
	// Unindexed sorts after the names of the fragments that have sidecars, and before the others.
	Unindexed string     `json:"unindexed"`
	Answers   []exchange `json:"answers"`
}

type exchange struct {
	Method string `json:"method"`
	Path   string `json:"path"`
	Body   string `json:"body,omitzero"`
	// Lines are the JSON values of the answer.
	Lines []jsontext.Value `json:"lines"`
}

func (e exchange) ask(s *served) (lines []jsontext.Value) {
	answer := s.send("operator", e.Method, e.Path, e.Body)
	require.Equal(s.t, http.StatusOK, answer.status, answer.body)
	for _, line := range testkit.SortedLines(answer.body) {
		lines = append(lines, jsontext.Value(line))
	}
	return lines
}

// fixtureRows are the rows of a fixture's head.
func fixtureRows() []string {
	return slices.DeleteFunc(testkit.SortedLines(testRows(0, 40)), func(line string) bool {
		return strings.Contains(line, `"id":"k7"`) || strings.Contains(line, `"id":"p35"`)
	})
}

func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("only with -write-fixture")
	}
	// Iceberg metadata holds this path, so it is one that says nothing of the machine.
	root := filepath.Join(os.TempDir(), "graphkeep-fixture")
	require.NoError(t, os.Mkdir(root, 0o700))
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	sh, f := shell{t: t}.with("GRAPHKEEP_TARGET="+root), newFaults(t)
	sh.run("cluster", "apply", "--config", clusterFile(t, testSchema, testPolicy, "g"))
	sh.feed(testRows(0, 30)).run("load", "--batch-rows", "45", "-")

	server, kept := serveRoot(t, root, f.env), fixture{Succeeded: client.NewOperationID(), InDoubt: client.NewOperationID()}
	sh.as("scheduler").run("optimize", "--target", server.API, "--operation-id", kept.Succeeded)
	kept.Unindexed = client.NewOperationID()
	sh.feed(testRows(28, 12)).run("load", "-")
	sh.run("delete", "--table", "edge:Knows", "k7")
	sh.run("delete", "--table", "node:Person", "p35")
	require.Equal(t, http.StatusOK, server.send("operator", http.MethodPost, "/iceberg/v1/g/namespaces", `{"namespace":["sales"],"properties":{"owner":"a"}}`).status)
	worker := exec.CommandContext(t.Context(), "go", "run", "../../docs/examples/worker", "-server", server.API, "-graph", "g", "-workspace", t.TempDir())
	worker.Env = append(os.Environ(), "GRAPHKEEP_BEARER_TOKEN="+tokenOf("operator"))
	output, err := worker.CombinedOutput()
	require.NoError(t, err, "%s", output)

	stalled := f.stallBefore(advancesMain)
	sh.as("scheduler").run("optimize", "--target", server.API, "--operation-id", kept.InDoubt, "--no-wait")
	stalled.await()
	server.signal(syscall.SIGKILL)
	server = serveRoot(t, root, nil)

	const lanes = `{"schema_version":"1","tenant_ref":"example","hold_id":null,"lane_id":null,"work_item_id":null,"limit":10,"cursor":null,"now_ms":0}`
	holds := parse[contract.DevelopmentLaneStatusResult](t, server.send("operator", http.MethodPost, "/graphs/g/methods/DevelopmentLaneStatus", lanes).body).Holds
	item, err := contract.Encode(contract.GetWorkItemRequest{TenantRef: "example", WorkItemID: holds[0].WorkItemID})
	require.NoError(t, err)
	kept.Answers = []exchange{
		{Method: http.MethodGet, Path: "/graphs/g/operations"},
		{Method: http.MethodGet, Path: "/graphs/g/commits"},
		{Method: http.MethodGet, Path: "/iceberg/v1/g/namespaces/sales"},
		{Method: http.MethodPost, Path: "/graphs/g/get", Body: `{"table":"node:Person","id":"p3"}`},
		{Method: http.MethodPost, Path: "/graphs/g/neighbors", Body: `{"table":"edge:Knows","id":"p3","direction":"in"}`},
		{Method: http.MethodPost, Path: "/graphs/g/methods/DevelopmentLaneStatus", Body: lanes},
		{Method: http.MethodPost, Path: "/graphs/g/methods/GetWorkItem", Body: string(item)},
	}
	for _, commit := range runJSON[[]contract.Commit](sh, "log") {
		kept.Answers = append(kept.Answers, exchange{Method: http.MethodPost, Path: "/graphs/g/export", Body: fmt.Sprintf(`{"at":%q}`, commit.Commit)})
	}
	for i, e := range kept.Answers {
		kept.Answers[i].Lines = e.ask(server)
	}
	require.Zero(t, server.signal(syscall.SIGTERM))

	var archive bytes.Buffer
	zipped := zip.NewWriter(&archive)
	require.NoError(t, zipped.AddFS(os.DirFS(root)))
	require.NoError(t, zipped.Close())
	answers, err := json.Marshal(kept)
	require.NoError(t, err)
	dir := filepath.Join("testdata", "formats", *writeFixture)
	require.NoDirExists(t, dir)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	writeFile(t, dir, "root.zip", archive.String())
	writeFile(t, dir, "answers.json", string(answers)+"\n")
}

// requireKept checks that got says all that want does. A later release may add fields.
func requireKept(t *testing.T, path string, want, got jsontext.Value) {
	t.Helper()
	require.Equal(t, want.Kind(), got.Kind(), path)
	switch want.Kind() {
	case '{':
		members := parse[map[string]jsontext.Value](t, string(got))
		for name, value := range parse[map[string]jsontext.Value](t, string(want)) {
			requireKept(t, path+"."+name, value, members[name])
		}
	case '[':
		wanted, elements := parse[[]jsontext.Value](t, string(want)), parse[[]jsontext.Value](t, string(got))
		require.Len(t, elements, len(wanted), path)
		for i := range wanted {
			requireKept(t, fmt.Sprintf("%s[%d]", path, i), wanted[i], elements[i])
		}
	default:
		require.Equal(t, string(want), string(got), path)
	}
}

func TestRootsOfEarlierReleasesOpenWholeAtANewPath(t *testing.T) {
	t.Parallel()
	dirs, err := filepath.Glob("testdata/formats/*")
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) { openFixture(t, dir) })
	}
}

func openFixture(t *testing.T, dir string) {
	archive, err := zip.OpenReader(filepath.Join(dir, "root.zip"))
	require.NoError(t, err)
	defer func() { _ = archive.Close() }()
	root := t.TempDir()
	require.NoError(t, os.CopyFS(root, archive))
	answers, err := os.ReadFile(filepath.Join(dir, "answers.json"))
	require.NoError(t, err)
	kept, f := parse[fixture](t, string(answers)), newFaults(t)
	server, sh := serveRoot(t, root, f.env), shell{t: t}.with("GRAPHKEEP_TARGET="+root)

	for _, e := range kept.Answers {
		lines := e.ask(server)
		require.Len(t, lines, len(e.Lines), "%s %s", e.Path, e.Body)
		for i := range lines {
			requireKept(t, e.Path, e.Lines[i], lines[i])
		}
	}
	require.Equal(t, fixtureRows(), testkit.SortedLines(sh.run("export")))

	// A sidecar that no longer opened would change no answer, but lookups would scan.
	f.fail(func(call storagetest.Call) bool {
		return call.Verb == storagetest.Read && strings.HasSuffix(call.Key, ".parquet") && filepath.Base(call.Key)[:26] < kept.Unindexed
	}, errors.New("an indexed fragment was read"))
	served := sh.as("writer").with("GRAPHKEEP_TARGET=" + server.API)
	require.Equal(t, "p4\np5\n", served.run("neighbors", "--table", "edge:Knows", "--direction", "in", "p2"))
	require.Contains(t, served.try("get", "--table", "node:City", "c10x").stderr, "has no row")
	f.intercept(nil)

	temporal, err := temporalclient.DialContext(t.Context(), temporalclient.Options{HostPort: server.Temporal})
	require.NoError(t, err)
	defer temporal.Close()
	// The server has started, so its Temporal has the namespace that the root is stamped with. It keeps a run for 30 days.
	var summary workflows.Summary
	if err := temporal.GetWorkflow(t.Context(), kept.Succeeded, "").Get(t.Context(), &summary); time.Since(server.await(kept.Succeeded).AcceptedAt) < 29*24*time.Hour {
		require.NoError(t, err)
		require.Equal(t, server.await(kept.Succeeded).PublishedCommit, summary.PublishedCommit)
	}

	for _, table := range runJSON[contract.Status](sh, "status").Tables {
		require.True(t, table.NeedsOptimize, table.TypeKey)
	}
	require.NotEmpty(t, runJSON[contract.OperationEnvelope](sh.as("scheduler"), "optimize", "--target", server.API).Operation.PublishedCommit)
	require.Equal(t, "not_committed", server.await(kept.InDoubt).Reason)
	sh.with("GRAPHKEEP_CLEANUP_GRACE_SECONDS=0").run("cleanup", "--keep", "1", "--confirm")
	require.Equal(t, fixtureRows(), testkit.SortedLines(sh.run("export")))
	require.Equal(t, testkit.ByValue(t, fixtureRows()), testkit.IcebergRows(t, runJSON[contract.Status](sh, "status").Tables...))

	// The first release's database has no search attributes.
	sh.feed(testRows(50, 1)).run("load", "-")
	breakTable(t, graphAtRoot(t, root), "node:City")
	partial := runJSON[contract.OperationEnvelope](sh.as("scheduler"), "optimize", "--target", server.API).Operation
	r := &rig{served: server, t: t}
	r.requireFound("GraphkeepGraph = 'g' AND GraphkeepOutcome = 'partial'", partial.OperationID)
}
