package system

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

// scrape returns each series by its name and labels.
func (s *served) scrape(actor string) map[string]float64 {
	s.t.Helper()
	answer := s.send(actor, http.MethodGet, "/metrics", "")
	require.Equal(s.t, http.StatusOK, answer.status, answer.body)
	series := map[string]float64{}
	for line := range strings.Lines(answer.body) {
		if cut := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64)
			require.NoError(s.t, err)
			series[line[:cut]] = value
		}
	}
	return series
}

func TestMetricsLogsAndReadiness(t *testing.T) {
	t.Parallel()
	const scraper = "GRAPHKEEP_METRICS_ACTOR=stranger"
	temporal := serveRoot(t, newRoot(t, 0), nil)
	r := newRig(t, temporal.Temporal, scraper)
	require.Equal(t, http.StatusUnauthorized, r.send("nobody", http.MethodGet, "/metrics", "").status)
	require.Equal(t, http.StatusForbidden, r.send("writer", http.MethodGet, "/metrics", "").status)
	require.EqualValues(t, 6, r.scrape("stranger")[`graphkeep_graph_fragments{graph="g"}`])

	succeeded := r.requireEnd(r.submit(), contract.StateSucceeded, "")
	var bytes float64
	for _, table := range r.data.Status() {
		bytes += float64(table.Bytes)
	}
	r.faults.fail(advancesMain, syscall.ENOSPC)
	r.fragment()
	failed := r.await(r.submit())
	require.Equal(t, contract.StateFailed, failed.State)
	r.faults.intercept(nil)
	require.Contains(t, r.awaitLine(failed.CorrelationID), `"operation_id":"`+failed.OperationID)
	for _, message := range []string{"operation accepted", "operation left the slot"} {
		require.Contains(t, r.awaitLine(message), `"operation_id":"`+succeeded.OperationID)
	}

	r.send("operator", "BREW", "/a-callers-text", "")
	series := r.scrape("stranger")
	require.EqualValues(t, 2, series[`graphkeep_http_requests_total{route="POST /graphs/:graph/operations/optimize",status="202"}`])
	// Outside its window, the autopilot has its series and starts no run.
	r.switchOn("operator", "--every", "1h", "--window", closedWindow())
	var all strings.Builder
	for name := range r.scrape("stranger") {
		all.WriteString(name + "\n")
	}
	require.NotRegexp(t, "BREW|a-callers-text|"+failed.OperationID, all.String())
	require.Regexp(t, `temporal_activity_execution_latency_seconds_count\{activity_type="PublishCommit"`, all.String())
	for _, file := range []string{"examples/alerts.yml", "monitoring.md"} {
		text, err := os.ReadFile("../../docs/" + file)
		require.NoError(t, err)
		names := regexp.MustCompile(`graphkeep_\w+`).FindAllString(string(text), -1)
		require.NotEmpty(t, names)
		for _, name := range names {
			require.Regexp(t, `(?m)^`+name+`(_count)?(\{|$)`, all.String(), "%s names a metric that is not served", file)
		}
	}

	r.kill()
	r.serve(scraper)
	series = r.scrape("stranger")
	require.Subset(t, series, map[string]float64{
		`graphkeep_root_readable`:                                                  1,
		`graphkeep_unresolved_publications`:                                        0,
		`graphkeep_operations{kind="optimize",state="succeeded"}`:                  1,
		`graphkeep_operations{kind="optimize",state="failed"}`:                     1,
		`graphkeep_last_operation_state{graph="g",kind="optimize",state="failed"}`: 1,
		`graphkeep_last_optimize_tables{graph="g",outcome="optimized"}`:            3,
		`graphkeep_last_optimize_tables{graph="g",outcome="deferred"}`:             0,
		`graphkeep_last_optimize_gate_hold_seconds{graph="g"}`:                     float64(*succeeded.Timings.GateHoldMS) / 1000,
		`graphkeep_graph_fragments{graph="g"}`:                                     6,
	})
	require.NotContains(t, series, `graphkeep_last_operation_state{graph="g",kind="optimize",state="succeeded"}`)
	require.Greater(t, series[`graphkeep_graph_bytes{graph="g"}`], bytes)
	ended := time.Unix(int64(series[`graphkeep_last_success_timestamp_seconds{graph="g",kind="optimize"}`]), 0)
	require.WithinRange(t, ended, succeeded.AcceptedAt.Truncate(time.Second), failed.AcceptedAt)

	requireReady := func(status int, says string) {
		t.Helper()
		r.until("/readyz said "+says, func() bool {
			answer := r.send("nobody", http.MethodGet, "/readyz", "")
			return answer.status == status && strings.Contains(answer.body, says)
		})
		require.Equal(t, http.StatusOK, r.send("nobody", http.MethodGet, "/healthz", "").status)
	}
	r.faults.fail(func(storagetest.Call) bool { return true }, syscall.ENOSPC)
	requireReady(http.StatusServiceUnavailable, "storage cannot be read")
	require.Subset(t, r.scrape("stranger"), map[string]float64{"graphkeep_root_readable": 0})
	r.faults.intercept(nil)
	requireReady(http.StatusOK, "ready")
	temporal.signal(syscall.SIGKILL)
	requireReady(http.StatusServiceUnavailable, "Temporal cannot be reached")
}

// writeSelfSigned writes cert.pem and key.pem for the loopback address, and returns the certificate.
func writeSelfSigned(t testing.TB, dir string) string {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
	writeFile(t, dir, "cert.pem", certificate)
	writeFile(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	return certificate
}

func TestTheAPIServesTLSAndTakesUpARenewedCertificate(t *testing.T) {
	t.Parallel()
	dir, root, sh := t.TempDir(), t.TempDir(), shell{t: t}.as("operator")
	sh.run("init", "--target", root, "--schema", writeFile(t, dir, "schema.yaml", testSchema))
	trusting := func(certificate string) shell {
		return sh.with("SSL_CERT_FILE=" + writeFile(t, t.TempDir(), "ca.pem", certificate))
	}
	first := trusting(writeSelfSigned(t, dir))
	env := []string{"GRAPHKEEP_SERVER_TLS_CERT_FILE=" + dir + "/cert.pem", "GRAPHKEEP_SERVER_TLS_KEY_FILE=" + dir + "/key.pem"}
	half := sh.with(serverEnv(env[0])...).try("serve", "--root", root, "--bind", "127.0.0.1:0")
	require.Contains(t, half.stderr, "set both GRAPHKEEP_SERVER_TLS_CERT_FILE and GRAPHKEEP_SERVER_TLS_KEY_FILE")

	server := serveRoot(t, root, env)
	require.Regexp(t, "^https://", server.API)
	require.Contains(t, first.run("status", "--target", server.API), "node:City")
	require.Contains(t, sh.try("status", "--target", server.API).stderr, "certificate")
	require.NotZero(t, first.try("status", "--target", strings.Replace(server.API, "https", "http", 1)).code)

	writeFile(t, dir, "key.pem", "half written")
	first.run("status", "--target", server.API)
	trusting(writeSelfSigned(t, dir)).run("status", "--target", server.API)
	require.Contains(t, first.try("status", "--target", server.API).stderr, "certificate")
}
