package system

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/access/issuertest"
)

// useServer runs, through a server, commands that need each of its parts.
func useServer(run func(args ...string)) {
	run("status")
	run("optimize")
	run("cleanup", "--confirm")
	run("history")
	run("schedule", "list")
}

// issuedBy returns the settings for an issuer, and a token that makes a server ask it.
func issuedBy(t *testing.T, url string) (env []string, token string) {
	signer := issuertest.Start(t)
	claims := signer.Claims("robot")
	claims.Issuer = url
	return []string{"GRAPHKEEP_OIDC_ISSUER=" + url, "GRAPHKEEP_OIDC_AUDIENCE=" + claims.Audience}, signer.Sign(claims)
}

// This test needs only Go, and sees what honours the proxy variables: HTTP and gRPC.
func TestAServerAsksItsProxyOnlyForWhatIsConfigured(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	asked := map[string]bool{}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		asked[r.Host] = true
		w.WriteHeader(http.StatusBadGateway)
	}))
	t.Cleanup(proxy.Close)
	env, token := issuedBy(t, "https://issuer.invalid")
	env = append(env, "HTTP_PROXY="+proxy.URL, "HTTPS_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=")
	server := serveRoot(t, newRoot(t, 2), env)

	sh := shell{t: t}.with("GRAPHKEEP_TARGET=" + server.API).as("operator")
	useServer(func(args ...string) { sh.run(args...) })
	// The UI's first page asks for these. Left to itself, it would look up the latest release.
	for _, path := range []string{"/", "/api/v1/settings", "/api/v1/cluster-info", "/api/v1/releases"} {
		require.Equal(t, http.StatusOK, server.browse(http.MethodGet, path).status, path)
	}
	answer := server.send("", http.MethodGet, "/graphs", "", "Authorization", "Bearer "+token)
	require.Equal(t, http.StatusServiceUnavailable, answer.status)
	require.Zero(t, server.signal(syscall.SIGTERM))

	mu.Lock()
	defer mu.Unlock()
	require.Equal(t, map[string]bool{"issuer.invalid:443": true}, asked)
}

// under makes a command run through the program that prefix starts with.
func under(t *testing.T, command *exec.Cmd, prefix ...string) *exec.Cmd {
	path, err := exec.LookPath(prefix[0])
	require.NoError(t, err)
	command.Path, command.Args = path, slices.Concat(prefix, command.Args)
	return command
}

// This test sees every attempt, by any protocol, a name's lookup included.
func TestWithOnlyLoopbackAServerTriesOnlyWhatIsConfigured(t *testing.T) {
	t.Parallel()
	const api, issuer = "127.0.0.1:8080", "127.0.0.1:8081"
	trace := filepath.Join(t.TempDir(), "trace")
	// Each program replaces the one before it, so that the process's id is the server's.
	closedIn := []string{
		"unshare", "--map-root-user", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh",
		"strace", "-D", "-f", "--seccomp-bpf", "-qq", "-o", trace, "-e", "trace=connect,sendto,sendmsg,sendmmsg",
	}
	probe := exec.Command(closedIn[0], slices.Concat(closedIn[1:], []string{"nsenter", "--version"})...)
	if output, err := probe.CombinedOutput(); err != nil {
		t.Skipf("this needs ip, strace, nsenter, and leave to make a network namespace: %v: %s", err, output)
	}

	env, token := issuedBy(t, "http://"+issuer)
	env = append(env, "HTTP_PROXY=", "HTTPS_PROXY=", "http_proxy=", "https_proxy=")
	serve := program(context.Background(), serverEnv(env...), "serve", "--root", newRoot(t, 2))
	server := launch(t, under(t, serve, closedIn...))
	server.awaitLine(`"msg":"serving"`)
	pid := server.command.Process.Pid
	inside := func(token string, args ...string) (string, error) {
		env := []string{"GRAPHKEEP_TARGET=http://" + api, "GRAPHKEEP_BEARER_TOKEN=" + token}
		output, err := under(t, program(t.Context(), env, args...),
			"nsenter", "--target", strconv.Itoa(pid), "--user", "--net", "--preserve-credentials").CombinedOutput()
		return string(output), err
	}
	useServer(func(args ...string) {
		output, err := inside(tokenOf("operator"), args...)
		require.NoError(t, err, output)
	})
	output, err := inside(token, "status")
	require.Error(t, err)
	require.Contains(t, output, "issuer")

	own := listeningOn(t, pid)
	require.Len(t, own, 6, "the API, Temporal, its UI and its three internal ports")
	require.Subset(t, own, []string{api, "127.0.0.1:7233", "127.0.0.1:8233"})
	require.Zero(t, server.signal(syscall.SIGTERM))
	tried := destinationsIn(t, trace)
	require.Contains(t, tried, "127.0.0.1:7233")
	others := slices.DeleteFunc(tried, func(address string) bool { return slices.Contains(own, address) })
	require.Equal(t, []string{issuer}, others)
}

func TestTheUICanBeTurnedOff(t *testing.T) {
	t.Parallel()
	server := serveRoot(t, newRoot(t, 0), nil, "--ui-bind", "off")
	require.Empty(t, server.UI)
	shell{t: t}.as("operator").run("optimize", "--target", server.API)
	if runtime.GOOS == "linux" {
		own := listeningOn(t, server.command.Process.Pid)
		require.Len(t, own, 5)
		for _, address := range own {
			require.Regexp(t, `^127\.0\.0\.1:`, address)
		}
	}
}

// destinationsIn returns the distinct IP addresses in a trace. One of IPv6 stays as strace wrote it.
func destinationsIn(t *testing.T, trace string) []string {
	text, err := os.ReadFile(trace)
	require.NoError(t, err)
	v4 := regexp.MustCompile(`.*sin_port=htons\((\d+)\), sin_addr=inet_addr\("([^"]+)"\).*`)
	addresses := regexp.MustCompile(`sa_family=AF_INET[^}]*`).FindAllString(string(text), -1)
	for i, address := range addresses {
		addresses[i] = v4.ReplaceAllString(address, "$2:$1")
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// listeningOn returns the TCP addresses of a process on Linux. Any but 127.0.0.1 stays in hexadecimal.
func listeningOn(t *testing.T, pid int) (addresses []string) {
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	require.NoError(t, err)
	open := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // it may have been closed
		open[target] = true
	}
	tables, err := filepath.Glob(fmt.Sprintf("/proc/%d/net/tcp*", pid))
	require.NoError(t, err)
	for _, name := range tables {
		table, err := os.ReadFile(name)
		require.NoError(t, err)
		for line := range strings.Lines(string(table)) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			fields := strings.Fields(line)
			if fields[state] != listening || !open["socket:["+fields[inode]+"]"] {
				continue
			}
			host, hexPort, _ := strings.Cut(fields[local], ":")
			port, err := strconv.ParseUint(hexPort, 16, 16)
			require.NoError(t, err)
			host = strings.Replace(host, "0100007F", "127.0.0.1", 1)
			addresses = append(addresses, fmt.Sprintf("%s:%d", host, port))
		}
	}
	return addresses
}
