package system

import (
	"archive/zip"
	"bytes"
	"context"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/warehouse"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached"
)

// Each directory of testdata/catalogs holds a root with an attached catalog, as a release left it when it was
// killed. Never write one again: add another when a format's version rises.
var writeCatalogFixture = flag.String("write-catalog-fixture", "", "add a root to testdata/catalogs under this `name`")

// catalogFixture describes a root in which a deployment of a rule is outstanding. The active optimize has published
// table a, and claimed its commit to b. A cleanup's commit to table listed is in doubt. Table idle needs nothing.
type catalogFixture struct {
	Active  string     `json:"active"`
	InDoubt string     `json:"in_doubt"`
	Answers []exchange `json:"answers"`
	// Commit is the request that was on its way to table b.
	Commit jsontext.Value `json:"commit"`
	// Metadata holds each table's. Their files were under Dir, and are not kept, since they cannot be moved.
	Metadata map[string]jsontext.Value `json:"metadata"`
	Dir      string                    `json:"dir"`
	// List is the cleanup's list of expired files, and ListName the name that it had.
	List     string `json:"list"`
	ListName string `json:"list_name"`
}

var formatStamp = regexp.MustCompile(`^\{"format":"([^"]+)","version":(\d+)`)

// formatsIn returns the highest version of each format under a directory.
func formatsIn(t testing.TB, dir string) map[string]int {
	formats := map[string]int{}
	eachFile(t, dir, func(_ string, data []byte) {
		if stamp := formatStamp.FindSubmatch(data); stamp != nil {
			version, err := strconv.Atoi(string(stamp[2]))
			require.NoError(t, err)
			formats[string(stamp[1])] = max(formats[string(stamp[1])], version)
		}
	})
	return formats
}

func writesClusterState(call storagetest.Call) bool {
	return call.Verb == storagetest.Put && call.Key == "cluster.json"
}

func TestWriteCatalogFixture(t *testing.T) {
	if *writeCatalogFixture == "" {
		t.Skip("only with -write-catalog-fixture")
	}
	// Iceberg metadata holds this path, so it is one that says nothing of the machine.
	top := filepath.Join(os.TempDir(), "graphkeep-fixture")
	require.NoError(t, os.Mkdir(top, 0o700))
	t.Cleanup(func() { _ = os.RemoveAll(top) })
	l, root := lakeAt(t, newMemoryCatalog(t).URL, "db", filepath.Join(top, "lake")), filepath.Join(top, "root")
	for _, name := range []string{"a", "b", "idle", "listed"} {
		l.create(name)
	}
	l.fragment()
	policy := writeFile(t, t.TempDir(), "policy.cedar", testPolicy)
	apply := func(rules string) []string {
		text := "version: 1\npolicy: policy.cedar\ncatalogs: {g: {exclude: [db.tmp_*]}}\n" + rules
		config := writeFile(t, filepath.Dir(policy), "cluster.yaml", text)
		return []string{"cluster", "apply", "--target", root, "--config", config}
	}
	shell{t: t}.run(apply("")...)
	r := serveLake(l, root, "--temporal=")
	succeeded := r.requireEnd(r.submit(), contract.StateSucceeded, "").OperationID

	kept := catalogFixture{Dir: l.dir, Metadata: map[string]jsontext.Value{}}
	kept.InDoubt, _ = r.leaveInDoubt("listed", func() string { return r.submitCleanup(false) })
	for _, id := range []string{succeeded, kept.InDoubt} {
		lookup := exchange{Method: http.MethodGet, Path: "/graphs/g/operations/" + id}
		lookup.Lines = lookup.ask(r.served)
		kept.Answers = append(kept.Answers, lookup)
	}
	l.addFile("a")
	l.addFile("b")
	commit := make(chan []byte, 1)
	held := l.hold(commitTo("b"), func(_ http.ResponseWriter, request *http.Request, _ http.Handler) {
		body, _ := io.ReadAll(request.Body) // it is in memory
		commit <- body
	})
	kept.Active = r.submitUntil(held)
	r.kill()
	held.release()
	kept.Commit = <-commit

	held = r.faults.stallBefore(writesClusterState)
	deploying := start(t, r.faults.env, apply("rules: [{tables: g/db.b, min-input-files: 3}]\n")...)
	held.await()
	deploying.signal(syscall.SIGKILL)
	// This is only room for a full disk.
	require.NoError(t, os.RemoveAll(filepath.Join(root, ".swap")))

	for _, name := range l.names() {
		metadata, err := os.ReadFile(strings.TrimPrefix(l.load(name).MetadataLocation(), "file://"))
		require.NoError(t, err)
		kept.Metadata[name] = metadata
	}
	eachFile(t, l.dir, func(path string, data []byte) {
		if formatStamp.Match(data) {
			kept.List, kept.ListName = string(data), filepath.Base(path)
		}
	})
	var archive bytes.Buffer
	zipped := zip.NewWriter(&archive)
	require.NoError(t, zipped.AddFS(os.DirFS(root)))
	require.NoError(t, zipped.Close())
	description, err := json.Marshal(kept, json.Deterministic(true))
	require.NoError(t, err)
	dir := filepath.Join("testdata", "catalogs", *writeCatalogFixture)
	require.NoDirExists(t, dir)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	writeFile(t, dir, "root.zip", archive.String())
	writeFile(t, dir, "fixture.json", string(description)+"\n")
}

func TestRootsWithACatalogOfEarlierReleasesOpenWhole(t *testing.T) {
	t.Parallel()
	dirs, err := filepath.Glob("testdata/catalogs/*")
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			description, err := os.ReadFile(filepath.Join(dir, "fixture.json"))
			require.NoError(t, err)
			kept := parse[catalogFixture](t, string(description))
			archive, err := zip.OpenReader(filepath.Join(dir, "root.zip"))
			require.NoError(t, err)
			defer func() { _ = archive.Close() }()
			root := t.TempDir()
			require.NoError(t, os.CopyFS(root, archive))
			kept.open(t, root)
			kept.openList(t)
		})
	}
}

func (kept catalogFixture) open(t *testing.T, root string) {
	require.Subset(t, formatsIn(t, root), map[string]int{
		"cluster state": 2, "deployment": 2, "operation record": 2,
		"table listing": 1, "table commit": 1, "idle tables": 1,
	})
	tables := newMemoryCatalog(t)
	tables.fileless = true
	for name, text := range kept.Metadata {
		metadata, err := table.ParseMetadataBytes(text)
		require.NoError(t, err)
		tables.tables[name] = loadedTable{metadata.Location() + "/metadata/kept.metadata.json", metadata}
	}
	l := lakeAt(t, tables.URL, "db", "")
	store, err := storage.NewLocal(root)
	require.NoError(t, err)
	c, err := cluster.Open(t.Context(), store)
	require.NoError(t, err)
	defer func() { _ = c.Close() }()
	c.Use("g", &attached.Connection{Name: l.proxy.URL, Properties: map[string]string{"token": lakeToken}})
	require.NoError(t, c.FinishDeployment(t.Context()))
	state, err := c.State(t.Context())
	require.NoError(t, err)
	require.Equal(t, []contract.Rule{{Tables: "g/db.b", MinInputFiles: new(uint64(3))}}, state.Rules)
	require.Equal(t, []string{"db.tmp_*"}, state.Catalogs["g"].Exclude)

	// This is what the next attempt of the active run does, where its Temporal has outlived the process.
	site, err := c.Site(state, "g")
	require.NoError(t, err)
	current, err := c.Record.Read(t.Context())
	require.NoError(t, err)
	journal := storage.Sub(site.Journal(), warehouse.RunPrefix(current.Active.Nonce))
	book, err := c.Record.OpenBook(t.Context(), current.Active.Run(), journal)
	require.NoError(t, err)
	listed, err := book.Tables(t.Context(), nil)
	require.NoError(t, err)
	require.Len(t, listed, len(kept.Metadata))
	require.Equal(t, "db:listed", listed[3].Key)
	decide := func(entry *record.Entry) (record.Verdict, error) {
		return site.Catalog(entry.Nonce).Decide(t.Context(), entry.Nonce, *entry.Claim)
	}
	_, err = decide(current.Active)
	require.ErrorIs(t, err, warehouse.Reclaimed, "the commit knows its files, which are gone")
	arrival := httptest.NewRequest(http.MethodPost, "/v1/namespaces/db/tables/b", bytes.NewReader(kept.Commit))
	tables.Config.Handler.ServeHTTP(httptest.NewRecorder(), arrival)

	r := serveLake(l, root)
	for _, e := range kept.Answers {
		requireKept(t, e.Path, e.Lines[0], e.ask(r.served)[0])
	}
	outcome := r.await(kept.Active).Outcome
	require.Equal(t, []string{"optimized", "optimized", "deferred", "deferred"}, outcomeStates(outcome))
	for i, name := range []string{"a", "b"} {
		require.Equal(t, []uint64{outcome.Tables[i].PublishedSnapshot}, l.snapshotsOf(name, kept.Active))
	}
	verdict, err := decide(current.Find(kept.InDoubt))
	require.NoError(t, err)
	require.Equal(t, record.Landed, verdict)
	require.Equal(t, slices.Repeat([]string{"optimized"}, 4), outcomeStates(r.await(kept.InDoubt).Outcome))
	require.Len(t, l.load("listed").Metadata().Snapshots(), 1)

	// A planner that knew no clustering found it idle, so this one must look again, and misses its manifests.
	request := contract.OptimizeRequest{OperationID: client.NewOperationID(), Tables: []string{"db.idl*"}}
	answer, err := r.graph("scheduler").Optimize(t.Context(), request, client.WaitOptions{})
	require.NoError(t, err)
	require.Equal(t, []string{"failed"}, outcomeStates(answer.Operation.Outcome))
	r.awaitLine("a stored file is missing")
	require.NotContains(t, r.output(), "found idle are read again", "the list itself was understood")
}

// openList gives a new table the list and the files that it names, and has a cleanup finish it.
func (kept catalogFixture) openList(t *testing.T) {
	l := newLake(t, "listed")
	l.addFile("listed")
	list := strings.ReplaceAll(kept.List, kept.Dir, l.dir)
	former, err := table.ParseMetadataBytes(kept.Metadata["listed"])
	require.NoError(t, err)
	now := l.load("listed").Metadata()
	name := strings.Replace(kept.ListName, former.TableUUID().String(), now.TableUUID().String(), 1)
	writeFile(t, filepath.Join(l.dir, "listed", "metadata"), name, list)
	require.Equal(t, map[string]int{"list of expired files": 1}, formatsIn(t, l.dir))
	locations := regexp.MustCompile(regexp.QuoteMeta(l.dir)+`[^"]+`).FindAllString(list, -1)
	require.NotEmpty(t, locations)
	for _, path := range locations {
		writeFile(t, "", path, "expired")
	}
	shell{t: t, env: l.env("lake")}.run("cleanup", "--catalog", "lake", "--confirm")
	l.requireTidy()
}

func TestARootWithoutCatalogsKeepsItsFirstFormats(t *testing.T) {
	t.Parallel()
	root, f := newRoot(t, 2), newFaults(t)
	var mu sync.Mutex
	written := map[string]bool{}
	f.intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		err := do()
		if call.Mutates() {
			mu.Lock()
			defer mu.Unlock()
			for _, pattern := range []string{"*.json", "deployments/*.json"} {
				paths, _ := filepath.Glob(filepath.Join(root, pattern)) // the pattern is valid
				for _, path := range paths {
					data, _ := os.ReadFile(path) // it may have been deleted since
					written[string(formatStamp.Find(data))] = true
				}
			}
		}
		return err
	})
	server := serveRoot(t, root, f.env)
	sh := shell{t: t}.as("operator").with("GRAPHKEEP_TARGET=" + server.API)
	sh.run("cluster", "apply", "--config", clusterFile(t, testSchema, testPolicy, "g", "h"))
	sh.run("optimize", "--graph", "g")
	sh.run("cleanup", "--graph", "g", "--keep", "1", "--confirm")
	require.Zero(t, server.signal(syscall.SIGTERM))

	mu.Lock()
	defer mu.Unlock()
	delete(written, "")
	require.Equal(t, map[string]bool{
		`{"format":"cluster state","version":1`:    true,
		`{"format":"deployment","version":1`:       true,
		`{"format":"operation record","version":1`: true,
	}, written)
}
