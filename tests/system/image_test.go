package system

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// These tests run what the Dockerfile says as plain processes. They need no Docker, and do not build the image.

// imageCommand returns the words of the Dockerfile's instruction that starts so, with pairs of them replaced.
func imageCommand(t *testing.T, start string, replacements ...string) []string {
	dockerfile, err := os.ReadFile("../../Dockerfile")
	require.NoError(t, err)
	found := regexp.MustCompile(`(?m)^` + start + ` (\[.*\])$`).FindSubmatch(dockerfile)
	require.NotNil(t, found)
	return parse[[]string](t, strings.NewReplacer(replacements...).Replace(string(found[1])))
}

// runImage starts the image's default command on a volume, with free ports on loopback.
func runImage(t *testing.T, volume string, env ...string) *served {
	const anyPort = "127.0.0.1:0"
	args := imageCommand(t, "CMD", "/data", volume, "0.0.0.0:8080", anyPort)
	args = append(args, "--temporal-bind", anyPort, "--ui-bind", anyPort)
	return awaitServing(start(t, append(env, "GRAPHKEEP_LOG_FORMAT=json"), args...))
}

func awaitServing(p *process) *served {
	return &served{process: p, API: parse[map[string]any](p.t, p.awaitLine(`"msg":"serving"`))["api"].(string)}
}

// checkHealth runs the image's health check on the port of a URL.
func checkHealth(t *testing.T, address string, env ...string) ran {
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	words := imageCommand(t, " +CMD", "8080", parsed.Port())
	require.Equal(t, "graphkeep", words[0])
	return shell{t: t, env: env}.try(words[1:]...)
}

func TestTheImageStartsOnAnEmptyVolumeAndIsHealthy(t *testing.T) {
	t.Parallel()
	volume, keys := t.TempDir(), t.TempDir()
	first := runImage(t, volume)
	token, err := os.ReadFile(filepath.Join(volume, "state", "token"))
	require.NoError(t, err)
	sh := shell{t: t}.with("GRAPHKEEP_BEARER_TOKEN=" + strings.TrimSpace(string(token)))
	require.Zero(t, checkHealth(t, first.API).code)
	require.Equal(t, http.StatusUnauthorized, first.send("stranger", http.MethodGet, "/graphs", "").status)
	file := clusterFile(t, testSchema, testPolicy, "g")
	sh.run("cluster", "apply", "--target", first.API, "--config", file)
	require.Zero(t, first.signal(syscall.SIGTERM))
	require.Equal(t, exitFailed, checkHealth(t, first.API).code)

	sh = sh.with("SSL_CERT_FILE=" + writeFile(t, t.TempDir(), "ca.pem", writeSelfSigned(t, keys)))
	secure := []string{
		"GRAPHKEEP_SERVER_TLS_CERT_FILE=" + keys + "/cert.pem", "GRAPHKEEP_SERVER_TLS_KEY_FILE=" + keys + "/key.pem",
	}
	second := runImage(t, volume, secure...)
	require.Regexp(t, "^https://", second.API)
	require.Zero(t, checkHealth(t, second.API, secure...).code)
	require.Contains(t, sh.run("cluster", "apply", "--target", second.API, "--config", file), "as declared")

	// Like a worker's, this listener has no TLS whatever the settings say.
	unready := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Temporal cannot be reached", http.StatusServiceUnavailable)
	}))
	defer unready.Close()
	checked := checkHealth(t, unready.URL, secure...)
	require.Equal(t, exitFailed, checked.code)
	require.Contains(t, checked.stderr, "Temporal cannot be reached")
}

// withoutZones runs a command in a mount namespace of its own, in which Go finds no time zone database.
func withoutZones(ctx context.Context, env []string, args ...string) *exec.Cmd {
	const script = `for dir in /usr/share/zoneinfo /usr/share/lib/zoneinfo /usr/lib/locale/TZ /etc/zoneinfo; do
		[ ! -d $dir ] || mount -t tmpfs none $dir || exit; done; exec "$@"`
	unshare := []string{"--map-root-user", "--mount", "sh", "-c", script, "sh"}
	command := exec.CommandContext(ctx, "unshare", slices.Concat(unshare, args)...)
	command.Env = slices.Concat(env, []string{"ZONEINFO=", "GOROOT=" + os.DevNull})
	return command
}

func TestCronTakesAZoneOnAMachineThatKnowsNone(t *testing.T) {
	t.Parallel()
	if said, err := withoutZones(t.Context(), os.Environ(), "true").CombinedOutput(); err != nil {
		t.Skipf("this test needs a mount namespace, which this %s does not give: %v %s", runtime.GOOS, err, said)
	}
	const anyPort = "127.0.0.1:0"
	serve := program(t.Context(), serverEnv(),
		"serve", "--root", newRoot(t, 0), "--bind", anyPort, "--temporal-bind", anyPort, "--ui-bind", anyPort)
	front := awaitServing(launch(t, withoutZones(context.Background(), serve.Env, serve.Args...)))
	schedule, err := front.graph("operator").CreateSchedule(t.Context(), contract.ScheduleRequest{
		Name: "yearly", Cron: "CRON_TZ=Asia/Kolkata 0 12 1 7 *",
		Request: contract.OperationRequest{Kind: contract.KindOptimize},
	})
	require.NoError(t, err)
	require.Equal(t, "06:30:00", schedule.NextAt.UTC().Format(time.TimeOnly))
}

func TestComposeSpillsToDisk(t *testing.T) {
	t.Parallel()
	command := exec.CommandContext(t.Context(), testkit.Tool(t, "docker-compose"),
		"--file", "../../docker-compose.yml", "config", "--format", "json")
	command.Env = []string{"POSTGRES_PASSWORD=x", "S3_SECRET_KEY=x", "OPERATOR_TOKEN=x", "COORDINATION_KEY=x"}
	output, err := command.Output()
	require.NoError(t, err)
	type mount struct {
		Type   string `json:"type"`
		Source string `json:"source"`
		Target string `json:"target"`
	}
	services := parse[struct {
		Services map[string]struct {
			Tmpfs   []string `json:"tmpfs"`
			Volumes []mount  `json:"volumes"`
		} `json:"services"`
	}](t, string(output)).Services
	for _, name := range []string{"front", "worker", "cluster-setup"} {
		require.Empty(t, services[name].Tmpfs, name)
		require.Contains(t, services[name].Volumes, mount{Type: "volume", Target: "/tmp"}, name)
	}
}
