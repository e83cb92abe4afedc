package system

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

// patience bounds a wait for something that is sure to happen. It is no measure of speed.
const patience = 2 * time.Minute

// The exit codes that the manual promises.
const (
	exitFailed = 1
	exitUsage  = 64
)

// ran is a finished command.
type ran struct {
	code           int
	stdout, stderr string
}

// shell runs commands with the same environment and input.
type shell struct {
	t     testing.TB
	env   []string
	stdin string
}

func (s shell) with(env ...string) shell { return shell{s.t, slices.Concat(s.env, env), s.stdin} }

func (s shell) feed(stdin string) shell { return shell{s.t, s.env, stdin} }

// as sends an actor's token.
func (s shell) as(actor string) shell { return s.with("GRAPHKEEP_BEARER_TOKEN=" + tokenOf(actor)) }

func (s shell) try(args ...string) ran {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	command := program(s.t.Context(), s.env, args...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(s.stdin), &stdout, &stderr
	if err := command.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(s.t, err)
	}
	return ran{command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// run returns the stdout of a command that must succeed.
func (s shell) run(args ...string) string {
	s.t.Helper()
	result := s.try(args...)
	require.Zero(s.t, result.code, "graphkeep %s\n%s", strings.Join(args, " "), result.stderr)
	return result.stdout
}

// runJSON runs a command with --json, and decodes what it prints.
func runJSON[T any](s shell, args ...string) T {
	s.t.Helper()
	return parse[T](s.t, s.run(append(args, "--json")...))
}

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// The cluster that most tests use has one graph, "g". Its actors are an operator, who may do
// anything, a scheduler (maintain), a janitor (reclaim), a writer (read, export, change) and a stranger.
const (
	testSchema = `
nodes:
  City: {properties: {name: string}}
  Person: {properties: {name: string, age: int?}}
edges:
  Knows: {from: Person, to: Person}
`
	testPolicy = `
permit (principal == Actor::"operator", action, resource);
permit (principal == Actor::"scheduler", action == Action::"maintain", resource) when { context.branch == "main" };
permit (principal == Actor::"janitor", action == Action::"reclaim", resource);
permit (principal == Actor::"writer", action in [Action::"read", Action::"export", Action::"change"], resource);
`
)

func tokenOf(actor string) string { return "secret-of-" + actor }

func writeFile(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// clusterFile writes a cluster file in which each named graph has the schema.
func clusterFile(t testing.TB, schema, policy string, graphs ...string) string {
	dir := t.TempDir()
	writeFile(t, dir, "schema.yaml", schema)
	writeFile(t, dir, "policy.cedar", policy)
	text := "version: 1\npolicy: policy.cedar\ngraphs:\n"
	for _, name := range graphs {
		text += fmt.Sprintf("  %s: {schema: schema.yaml}\n", name)
	}
	return writeFile(t, dir, "cluster.yaml", text)
}

// testRows returns n rows for each table of testSchema, as export writes them.
func testRows(first, n int) string {
	var lines strings.Builder
	for i := first; i < first+n; i++ {
		fmt.Fprintf(&lines, `{"type":"City","id":"c%d","data":{"name":"City %[1]d"}}`+"\n", i)
		fmt.Fprintf(&lines, `{"type":"Person","id":"p%d","data":{"name":"Person %[1]d","age":%d}}`+"\n", i, i%90)
		fmt.Fprintf(&lines, `{"edge":"Knows","id":"k%d","from":"p%[1]d","to":"p%d","data":{}}`+"\n", i, i/2)
	}
	return lines.String()
}

// newRoot makes the usual cluster, with testRows(0, 10*fragments) in that many fragments a table.
func newRoot(t testing.TB, fragments int) string {
	root, sh := filepath.Join(t.TempDir(), "root"), shell{t: t}
	sh.run("cluster", "apply", "--target", root, "--config", clusterFile(t, testSchema, testPolicy, "g"))
	if fragments > 0 {
		sh.feed(testRows(0, 10*fragments)).run("load", "--target", root, "--batch-rows", "30", "-")
	}
	return root
}

// process is a graphkeep that runs in the background, until the test ends at the latest.
type process struct {
	t       testing.TB
	command *exec.Cmd
	exited  chan struct{}

	mu      sync.Mutex
	lines   []string
	changed chan struct{}
}

func start(t testing.TB, env []string, args ...string) *process {
	t.Helper()
	return launch(t, program(context.Background(), env, args...))
}

func launch(t testing.TB, command *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, command: command, exited: make(chan struct{}), changed: make(chan struct{})}
	output, err := p.command.StderrPipe()
	require.NoError(t, err)
	p.command.Stdout = p.command.Stderr
	require.NoError(t, p.command.Start())
	go func() {
		defer close(p.exited)
		lines := bufio.NewScanner(output)
		for lines.Buffer(nil, 16<<20); lines.Scan(); {
			p.mu.Lock()
			close(p.changed)
			p.lines, p.changed = append(p.lines, lines.Text()), make(chan struct{})
			p.mu.Unlock()
		}
		_ = p.command.Wait()
	}()
	t.Cleanup(func() {
		if p.signal(syscall.SIGKILL); t.Failed() {
			t.Logf("output of %q:\n%s", command.Args[1:], p.output())
		}
	})
	return p
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(p.lines, "\n")
}

// awaitLine returns the first line of output that holds text.
func (p *process) awaitLine(text string) string {
	p.t.Helper()
	timeout := time.After(patience)
	for exited := false; ; {
		p.mu.Lock()
		lines, changed := p.lines, p.changed
		p.mu.Unlock()
		if i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, text) }); i >= 0 {
			return lines[i]
		}
		require.False(p.t, exited, "the process ended without printing %q", text)
		select {
		case <-changed:
		case <-p.exited:
			exited = true
		case <-timeout:
			require.FailNow(p.t, "the process did not print "+text)
		}
	}
}

// signal sends a signal that ends the process, and returns its exit code.
func (p *process) signal(signal syscall.Signal) int {
	_ = p.command.Process.Signal(signal) // it may have ended
	<-p.exited
	return p.command.ProcessState.ExitCode()
}

// served is a running server.
type served struct {
	*process
	API, Temporal, UI string
}

// serverEnv is the settings of a test's server: the usual actors, and the routes on.
func serverEnv(env ...string) []string {
	var tokens []string
	for _, actor := range []string{"operator", "scheduler", "janitor", "writer", "stranger"} {
		tokens = append(tokens, fmt.Sprintf("%q:%q", actor, tokenOf(actor)))
	}
	return append([]string{
		"GRAPHKEEP_SERVER_BEARER_TOKENS_JSON={" + strings.Join(tokens, ",") + "}", "GRAPHKEEP_OPERATION_ROUTES=true", "GRAPHKEEP_LOG_FORMAT=json",
	}, env...)
}

// serveRoot starts a server on free ports, and waits until it serves. env adds to serverEnv.
func serveRoot(t testing.TB, root string, env []string, flags ...string) *served {
	t.Helper()
	const anyPort = "127.0.0.1:0"
	p := start(t, serverEnv(env...), append([]string{"serve", "--root", root, "--bind", anyPort, "--temporal-bind", anyPort, "--ui-bind", anyPort}, flags...)...)
	addresses := parse[struct {
		API      string `json:"api"`
		Temporal string `json:"temporal"`
		UI       string `json:"ui"`
	}](t, p.awaitLine(`"msg":"serving"`))
	return &served{p, addresses.API, addresses.Temporal, addresses.UI}
}

// graph is the Go client of graph "g", for an actor.
func (s *served) graph(actor string) *client.Graph {
	return client.New(s.API, tokenOf(actor)).Graph("g")
}

// answered is an HTTP answer.
type answered struct {
	status int
	header http.Header
	body   string
}

// send makes one request as an actor. A body is sent as JSON, unless headers, which are pairs, say otherwise.
func (s *served) send(actor, method, path, body string, headers ...string) answered {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.API+path, strings.NewReader(body))
	require.NoError(s.t, err)
	request.Header.Set("Authorization", "Bearer "+tokenOf(actor))
	request.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return answered{response.StatusCode, response.Header, string(text)}
}

// await returns the terminal record of an operation on graph "g".
func (s *served) await(id string) *contract.Operation {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	answer, err := s.graph("operator").Wait(ctx, id, client.WaitOptions{})
	require.NoError(s.t, err)
	return answer.Operation
}
