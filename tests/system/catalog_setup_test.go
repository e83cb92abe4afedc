package system

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

var serveCatalog = []string{
	"serve", "--catalog", "lake", "--bind", "127.0.0.1:0", "--temporal-bind", "127.0.0.1:0", "--ui-bind", "127.0.0.1:0",
}

func TestServingACatalogNeedsNothingElse(t *testing.T) {
	t.Parallel()
	l, dir := newLake(t, "a"), t.TempDir()
	serve := func(env []string) *process {
		command := program(context.Background(), env, serveCatalog...)
		command.Dir, command.Env = dir, append(command.Env, "GRAPHKEEP_LOG_FORMAT=json")
		return launch(t, command)
	}
	gone := httptest.NewServer(nil)
	gone.Close()
	with := func(setting string) []string { return append(l.env("lake"), "PYICEBERG_CATALOG__LAKE__"+setting) }
	for message, env := range map[string][]string{
		"no catalog has the name":      l.env("pond"),
		"nothing answered":             with("URI=" + gone.URL),
		"is not a catalog":             with("URI=" + l.proxy.URL + "/elsewhere"),
		"credential is missing, wrong": with("TOKEN=a-wrong-token"),
	} {
		p := serve(env)
		p.awaitLine(message)
		<-p.exited
		require.Equal(t, exitFailed, p.command.ProcessState.ExitCode())
		require.NotContains(t, p.output(), "a-wrong-token")
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Empty(t, entries, message)
	}

	var ids []string
	var firstToken []byte
	for range 2 {
		l.fragment()
		p, tokenFile := serve(l.env("lake")), filepath.Join(dir, "graphkeep-lake", "state", "token")
		api := parse[map[string]any](t, p.awaitLine(`"msg":"serving"`))["api"].(string)
		p.awaitLine(filepath.Join("state", "token"))
		token, err := os.ReadFile(tokenFile)
		require.NoError(t, err)
		info, err := os.Stat(tokenFile)
		require.NoError(t, err)
		require.Equal(t, fs.FileMode(0o600), info.Mode())
		if firstToken == nil {
			firstToken = token
		}
		require.Equal(t, firstToken, token)

		sh := shell{t: t}.with("GRAPHKEEP_TARGET=" + api)
		require.Equal(t, exitFailed, sh.as("operator").try("optimize").code)
		sh = sh.with("GRAPHKEEP_BEARER_TOKEN=" + strings.TrimSpace(string(token)))
		operation := runJSON[contract.OperationEnvelope](sh, "optimize").Operation
		published := []uint64{operation.Outcome.Tables[0].PublishedSnapshot}
		require.Equal(t, published, l.snapshotsOf("a", operation.OperationID))
		ids = append(ids, operation.OperationID)
		require.Contains(t, sh.run("operations", "list"), ids[0])
		require.Zero(t, p.signal(syscall.SIGTERM))
		require.NotContains(t, p.output(), strings.TrimSpace(string(token)))
	}
	l.requireWhole()
}

func TestCatalogsAndRulesAreDeployed(t *testing.T) {
	t.Parallel()
	l, dir := newLake(t, "events", "orders", "tmp_x", "users"), t.TempDir()
	l.fragment()
	writeFile(t, dir, "schema.yaml", testSchema)
	writeFile(t, dir, "policy.cedar", `permit (principal == Actor::"operator", action, resource);
permit (principal == Actor::"scheduler", action == Action::"maintain", resource == Graph::"lake");`)
	root := filepath.Join(dir, "root")
	apply := func(sections string, flags ...string) ran {
		text := "version: 1\npolicy: policy.cedar\n" + strings.ReplaceAll(sections, "NS", l.namespace)
		file := writeFile(t, dir, "cluster.yaml", text)
		return shell{t: t}.try(append([]string{"cluster", "apply", "--target", root, "--config", file}, flags...)...)
	}
	const (
		graphs   = "graphs: {g: {schema: schema.yaml}}\n"
		catalogs = `catalogs: {lake: {include: ["NS.*"], exclude: ["NS.tmp_*"]}}` + "\n"
		rules    = `rules: [{tables: "lake/NS.*", min-input-files: 9}, {tables: "lake/NS.events", min-input-files: 2},
  {tables: "lake/NS.users", enabled: false}]` + "\n"
	)
	require.Contains(t, apply(graphs+"catalogs: {g: {}}\n").stderr, "share their names")
	require.Contains(t, apply(graphs+rules).stderr, "lake")
	require.NoDirExists(t, filepath.Join(root, "graphs"))
	deployed := apply(graphs + catalogs + rules)
	require.Zero(t, deployed.code, deployed.stderr)

	server := serveRoot(t, root, l.env("lake"))
	sh := shell{t: t}.with("GRAPHKEEP_TARGET=" + server.API)
	dryRun := sh.as("operator").run("optimize", "--graph", "lake", "--dry-run")
	require.Contains(t, dryRun, fmt.Sprintf("min-input-files is 2, by the rule for lake/%s.events", l.namespace))
	require.Contains(t, dryRun, "enabled is false")
	require.NotContains(t, dryRun, "tmp_x")

	require.Contains(t, sh.as("scheduler").try("optimize", "--graph", "g").stderr, "policy")
	require.Contains(t, sh.as("scheduler").try("cleanup", "--graph", "lake").stderr, "policy")
	excluded := sh.as("scheduler").try("optimize", "--graph", "lake", "--tables", l.key("tmp_x"))
	require.Contains(t, excluded.stderr, "does not have")
	operation := runJSON[contract.OperationEnvelope](sh.as("scheduler"), "optimize", "--graph", "lake").Operation
	require.Len(t, operation.Outcome.Tables, 3)
	require.Len(t, l.snapshotsOf("events", operation.OperationID), 1)
	require.Empty(t, l.snapshotsOf("users", operation.OperationID))
	require.Empty(t, l.snapshotsOf("tmp_x", operation.OperationID))

	require.Contains(t, apply(graphs).stderr, "--allow-delete")
	require.Contains(t, apply("catalogs: {g: {}, lake: {}}\n", "--allow-delete").stderr, "is a graph")
	files := l.stored("events")
	require.Zero(t, apply(graphs, "--allow-delete").code)
	require.Equal(t, http.StatusNotFound, server.send("operator", http.MethodGet, "/graphs/lake/status", "").status)
	require.Equal(t, files, l.stored("events"))
	l.requireWhole()
	require.Equal(t, 1, formatsIn(t, root)["cluster state"], "the first release can use the root again")
}

func TestACatalogsAddressAndTokenStayInItsProcesses(t *testing.T) {
	t.Parallel()
	l := newLake(t, "a", "b")
	l.fragment()
	r := newLakeRig(l, "")
	address := strings.TrimPrefix(l.proxy.URL, "http://")
	_, port, _ := strings.Cut(address, ":")
	inspect := func(what, text string) {
		require.NotContains(t, text, lakeToken, what)
		require.NotContains(t, text, address, what)
		// A port alone could be any number, such as a size.
		if strings.Contains(text, port) {
			require.NotRegexp(t, `(?i)(localhost|port)\W*`+port, text, what)
		}
	}
	send := func(method, path, body string) answered {
		answer := r.send("operator", method, "/graphs/g"+path, body)
		inspect(path, fmt.Sprint(answer))
		return answer
	}
	var ids []string
	useAll := func(trouble string) {
		send(http.MethodGet, "/status", "")
		send(http.MethodPost, "/verify", "{}")
		send(http.MethodPost, "/optimize/dry-run", "{}")
		send(http.MethodPost, "/optimize/dry-run", fmt.Sprintf(`{"tables":[%q]}`, l.key("a")))
		for kind, fields := range map[string]string{"optimize": "", "cleanup": `,"confirm":true,"older_than_ms":0`} {
			id := client.NewOperationID()
			answer := send(http.MethodPost, "/operations/"+kind, `{"operation_id":"`+id+`"`+fields+"}")
			require.Less(t, answer.status, http.StatusMultipleChoices, answer.body)
			ids = append(ids, id)
			_ = r.awaitWorkflow(id) // it may have failed
			require.Contains(t, send(http.MethodGet, "/operations/"+id, "").body, trouble)
		}
	}
	l.intercept(dropRequest)
	useAll("nothing answered")
	l.intercept(tokenIsRevoked)
	useAll("credential")
	l.treat(loadOf("a"), refusing(http.StatusInternalServerError, "RuntimeException"))
	useAll("internal error")
	l.fragment()
	l.treat(commitTo("a"), forbid)
	useAll("lacks a permission")
	id, _ := r.leaveInDoubt("a", r.submit)
	send(http.MethodGet, "/operations", "")

	for _, id := range append(ids, id) {
		for _, event := range r.history(id, "") {
			encoded, err := event.Marshal()
			require.NoError(t, err)
			inspect("the history", string(encoded))
		}
	}
	require.NotContains(t, r.output(), lakeToken, "the log")
	r.kill()
	eachFile(t, r.root, func(path string, data []byte) { inspect(path, string(data)) })
	require.Contains(t, formatsIn(t, r.root), "table commit")
}

func eachFile(t testing.TB, dir string, visit func(path string, data []byte)) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		visit(path, data)
		return err
	}))
}
