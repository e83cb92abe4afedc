package system

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

// passage is what a proxy does with one request.
type passage func(w http.ResponseWriter, request *http.Request, server http.Handler)

func passOn(w http.ResponseWriter, request *http.Request, server http.Handler) {
	server.ServeHTTP(w, request)
}

func dropRequest(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

func dropResponse(_ http.ResponseWriter, request *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), request)
	panic(http.ErrAbortHandler)
}

func gatewayTimesOut(w http.ResponseWriter, request *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), request)
	http.Error(w, "<html>", http.StatusGatewayTimeout)
}

func tokenIsRevoked(w http.ResponseWriter, request *http.Request, server http.Handler) {
	request.Header.Del("Authorization")
	server.ServeHTTP(w, request)
}

var printedID = regexp.MustCompile(`(?m)^operation id: ([0-9A-Z]{26})$`)

// optimizeThrough runs optimize through a proxy that treats the submission and the
// first few lookups as told. It returns the printed id and how many lookups came.
func (r *rig) optimizeThrough(submission, lookup passage, few int32) (result ran, id string, lookups int32) {
	target, err := url.Parse(r.API)
	require.NoError(r.t, err)
	var posts, gets atomic.Int32
	server := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPost {
			posts.Add(1)
			submission(w, request, server)
		} else if gets.Add(1) <= few {
			lookup(w, request, server)
		} else {
			passOn(w, request, server)
		}
	}))
	// Go repeats a GET that a kept connection dropped, which would spoil the count.
	proxy.Config.SetKeepAlivesEnabled(false)
	proxy.Start()
	defer proxy.Close()
	result = shell{t: r.t}.as("scheduler").try("optimize", "--target", proxy.URL, "--graph", "g")
	require.EqualValues(r.t, 1, posts.Load(), "the command submits exactly once")
	require.Regexp(r.t, printedID, result.stderr)
	return result, printedID.FindStringSubmatch(result.stderr)[1], gets.Load()
}

func TestExitCodes(t *testing.T) {
	t.Parallel()
	r, sh := newRig(t, ""), shell{t: t}.as("scheduler")
	for _, c := range []struct {
		name               string
		submission, lookup passage
		few                int32
		code               int
		lookups            int32
		ran                bool
	}{
		{"the response is lost", dropResponse, nil, 0, 0, 0, true},
		{"a gateway answers instead", gatewayTimesOut, nil, 0, 0, 0, true},
		{"the request is lost", dropRequest, nil, 0, 2, 3, false},
		{"four lookups are lost", dropResponse, dropResponse, 4, 0, 0, true},
		{"five lookups are lost", passOn, dropResponse, 99, 2, 5, true},
		{"a lookup is refused", passOn, tokenIsRevoked, 99, 2, 1, true},
		{"the submission is refused", tokenIsRevoked, nil, 0, 1, 0, false},
	} {
		r.fragment()
		result, id, lookups := r.optimizeThrough(c.submission, c.lookup, c.few)
		require.Equal(t, c.code, result.code, "%s: %s", c.name, result.stderr)
		if c.code != 0 {
			require.Equal(t, c.lookups, lookups, c.name)
		}
		require.Equal(t, c.ran, r.requireTruth(id) != nil, c.name)
	}

	expect := func(code int, args ...string) ran {
		t.Helper()
		result := sh.try(append(args, "--target", r.API)...)
		require.Equal(t, code, result.code, "%v: %s", args, result.stderr)
		return result
	}
	r.faults.fail(writesRecord, syscall.ENOSPC)
	expect(1, "optimize")
	r.faults.fail(writesRecord, errAnswerLost)
	expect(2, "optimize")
	r.faults.fail(writesFragment, syscall.ENOSPC)
	require.Contains(t, expect(1, "optimize").stderr, "ended failed")
	r.faults.intercept(nil)
	expect(1, "optimize", "--max-gate-hold", "1h")
	expect(2, "optimize", "--operation", client.NewOperationID())
	expect(2, "operations", "show", client.NewOperationID())
	expect(64, "optimize", "--timeout", "soon")

	held := r.faults.stallBefore(writesFragment)
	waited := expect(2, "optimize", "--timeout", "0", "--tables", "node:Person,node:City", "--max-gate-hold", "90", "--json")
	operation := parse[contract.OperationEnvelope](t, waited.stdout).Operation
	id := operation.OperationID
	require.Equal(t, contract.OperationRequest{Kind: "optimize", Tables: []string{"node:Person", "node:City"}, MaxGateHoldMS: new(uint64(90_000))}, operation.Request)
	held.await()
	require.Contains(t, expect(75, "optimize").stderr, id)
	expect(4, "optimize", "--operation-id", id)
	expect(0, "optimize", "--operation", id, "--no-wait")
	require.Regexp(t, id+` +optimize +running`, expect(0, "operations", "list").stdout)

	watching := start(t, sh.env, "optimize", "--target", r.API, "--operation", id)
	watching.awaitLine("operation id: " + id)
	require.Equal(t, 2, watching.signal(syscall.SIGINT))
	require.Contains(t, watching.output(), "graphkeep operations cancel --target "+r.API+" --graph g "+id)
	require.Nil(t, r.lookup(id).CancellationRequest, "Ctrl-C ends the wait only")
	expect(0, "operations", "cancel", id)
	require.Contains(t, expect(1, "optimize", "--operation", id).stderr, "cancelled by scheduler")
	require.Contains(t, expect(0, "operations", "show", id).stdout, "cancelled")

	held = r.faults.stallBefore(writesFragment)
	id = printedID.FindStringSubmatch(expect(0, "optimize", "--no-wait").stderr)[1]
	held.await()
	r.terminate(id)
	require.Contains(t, expect(1, "optimize", "--operation", id).stderr, "ended interrupted")

	runCrontabLine(r)
	r.kill()
	expect(1, "optimize", "--graph", "g")
}

// runCrontabLine runs the manual's line as cron does: by sh, with next to no environment.
func runCrontabLine(r *rig) {
	manual, err := os.ReadFile("../../docs/operations.md")
	require.NoError(r.t, err)
	line := regexp.MustCompile(`(?m)^17 \* \* \* \* (.*)$`).FindSubmatch(manual)
	require.NotNil(r.t, line)
	require.NotContains(r.t, string(line[1]), "%", "cron ends a command there")
	home := r.t.TempDir()
	writeFile(r.t, home, "graphkeep.yaml", "target: "+r.API+"\nbearer_token: "+tokenOf("scheduler")+"\n")

	before := len(r.data.Log())
	command := exec.CommandContext(r.t.Context(), "/bin/sh", "-c", strings.Replace(string(line[1]), "/usr/local/bin/graphkeep", `"$PROGRAM"`, 1))
	command.Env = []string{"HOME=" + home, "PATH=/usr/bin:/bin", "PROGRAM=" + builtProgram(), "TEMPORAL_VERSION_CHECK_DISABLED=1"}
	mail, err := command.CombinedOutput()
	require.NoError(r.t, err, "%s", mail)
	require.Empty(r.t, mail)
	logged, err := os.ReadFile(filepath.Join(home, "optimize.log"))
	require.NoError(r.t, err)
	require.Contains(r.t, string(logged), "published commit")
	require.Len(r.t, r.data.Log(), before+1)
}
