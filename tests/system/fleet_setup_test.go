package system

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/operatorservice/v1"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// secure puts Temporal behind a proxy that asks for a client certificate and an
// API key, and shows each call to before. It returns the proxy's address and the variables that get through it.
func secure(t *testing.T, temporal string, before func(*http.Request)) (address string, env []string) {
	const apiKey = "the-api-key"
	var plain http.Protocols
	plain.SetUnencryptedHTTP2(true)
	onward := &httputil.ReverseProxy{
		Transport: &http.Transport{Protocols: &plain}, FlushInterval: -1,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", temporal
			r.Out.Header.Del("Authorization")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	proxy := httptest.NewUnstartedServer(nil)
	// The test server's one certificate serves as the client's too.
	proxy.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+apiKey || !bytes.Equal(r.TLS.PeerCertificates[0].Raw, proxy.Certificate().Raw) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		before(r)
		onward.ServeHTTP(w, r)
	})
	proxy.EnableHTTP2, proxy.TLS = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	proxy.StartTLS()
	t.Cleanup(proxy.Close)

	key, err := x509.MarshalPKCS8PrivateKey(proxy.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	write := func(kind string, der []byte) string {
		return writeFile(t, t.TempDir(), "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	certificate := write("CERTIFICATE", proxy.Certificate().Raw)
	return proxy.Listener.Addr().String(), []string{
		"TEMPORAL_TLS_SERVER_CA_CERT_PATH=" + certificate, "TEMPORAL_TLS_CLIENT_CERT_PATH=" + certificate,
		"TEMPORAL_TLS_CLIENT_KEY_PATH=" + write("PRIVATE KEY", key), "TEMPORAL_API_KEY=" + apiKey,
	}
}

func securedTemporal(t *testing.T, f *fleet) {
	address, env := secure(t, f.services.temporal.Address, func(*http.Request) {})
	f.services.temporal = &testkit.Temporal{Address: address}
	f.env = slices.Concat(f.env, env, []string{"TEMPORAL_NAMESPACE=" + otherNamespace})
	for _, wrong := range [][]string{
		{"TEMPORAL_API_KEY=wrong-key"},
		{"TEMPORAL_TLS_SERVER_CA_CERT_PATH="},
		{"TEMPORAL_TLS_CLIENT_CERT_PATH=", "TEMPORAL_TLS_CLIENT_KEY_PATH="},
		{"TEMPORAL_NAMESPACE=missing"},
	} {
		refused := f.shell().with(wrong...).try("worker", "--root", f.root, "--temporal", address)
		require.Equal(t, exitFailed, refused.code, wrong)
		require.Contains(t, refused.stderr, "Temporal", wrong)
		require.NotRegexp(t, "the-api-key|wrong-key", refused.stderr)
	}
	f.front()
	f.worker()
	f.requirePublished(f.submit())
	state, err := f.data.Cluster.State(t.Context())
	require.NoError(t, err)
	require.Contains(t, state.Bindings[cluster.TemporalRole], "namespace "+otherNamespace)
}

func refusedAttributes(t *testing.T, f *fleet) {
	address, env := secure(t, f.services.temporal.Address, func(r *http.Request) {
		if strings.Contains(r.URL.Path, "OperatorService") {
			r.URL.Path += "IsNotOffered"
		}
	})
	f.services.temporal = &testkit.Temporal{Address: address}
	f.env = slices.Concat(f.env, env, []string{"TEMPORAL_NAMESPACE=" + plainNamespace})
	f.front().awaitLine("workflows go without search attributes")
	f.worker()
	require.Equal(t, http.StatusOK, f.createSchedule("scheduler", everySecond).status)
	f.requireEnd(f.awaitSubmitted(), contract.StateSucceeded, "")
}

func deletedNamespace(t *testing.T, f *fleet) {
	f.front("TEMPORAL_NAMESPACE=" + doomedNamespace)
	require.Equal(t, http.StatusOK, f.send("", http.MethodGet, "/readyz", "").status)
	request := &operatorservice.DeleteNamespaceRequest{Namespace: doomedNamespace}
	_, err := f.rig.temporal().OperatorService().DeleteNamespace(t.Context(), request)
	require.NoError(t, err)
	requireRefusals(t, f.served, refusalCase{status: 503, says: "nothing was accepted: its namespace is gone"})
	answer := f.send("", http.MethodGet, "/readyz", "")
	require.Equal(t, http.StatusServiceUnavailable, answer.status)
	require.Contains(t, answer.body, "its namespace is gone")
}

// rebound is what `cluster rebind --json` prints.
type rebound struct {
	Ended string `json:"ended"`
}

func reboundRoot(t *testing.T, f *fleet) {
	const other = "TEMPORAL_NAMESPACE=" + otherNamespace
	address, sh := f.services.temporal.Address, f.shell()
	refuse := func(sh shell, words string, args ...string) {
		t.Helper()
		result := sh.try(args...)
		require.Equal(t, exitFailed, result.code, result.stderr)
		require.Contains(t, result.stderr, words)
	}
	rebind := func(flags ...string) []string {
		return append([]string{"cluster", "rebind", "--target", f.root}, flags...)
	}
	f.front()
	held := f.hold(inRewrite)
	refuse(sh.with(other), "graphkeep cluster rebind", "worker", "--root", f.root, "--temporal", address)
	refuse(sh, held.id+" may still run", rebind()...)
	refuse(sh, held.id+" still runs", rebind("--from", address)...)
	refuse(sh.with(other), "the root is stamped with", rebind("--from", address)...)
	refuse(sh.with("TEMPORAL_NAMESPACE=missing"), "missing", rebind("--temporal", address, "--force")...)
	require.Equal(t, contract.StateRunning, f.lookup(held.id).State)

	// The worker that is left on the old Temporal can do nothing more.
	require.Equal(t, held.id, runJSON[rebound](sh.with(other), rebind("--temporal", address, "--force")...).Ended)
	held.release()
	require.Error(t, f.awaitWorkflow(held.id))
	f.requireEnd(held.id, contract.StateInterrupted, ".+")
	held.worker.signal(syscall.SIGKILL)
	f.kill()
	refuse(sh, "graphkeep cluster rebind", "worker", "--root", f.root, "--temporal", address)
	worker := f.worker(other)
	f.front(other)
	f.requireRecovered()
	worker.signal(syscall.SIGKILL)
	f.kill()

	// A run that ended unseen needs no force.
	sh.run(rebind()...)
	f.fragment()
	f.front()
	held = f.hold(inRewrite)
	held.worker.signal(syscall.SIGKILL)
	require.NoError(t, f.rig.temporal().TerminateWorkflow(t.Context(), held.id, "", "test"))
	require.Equal(t, held.id, runJSON[rebound](sh, rebind("--from", address)...).Ended)
	f.requireEnd(held.id, contract.StateInterrupted, ".+")
}

func embeddedOnS3(t *testing.T, f *fleet) {
	sh := f.shell()
	refused := sh.try("serve", "--root", f.root, "--bind", "127.0.0.1:0")
	require.Equal(t, exitUsage, refused.code)
	require.Contains(t, refused.stderr, "--state-dir")

	f.proxy.Intercept(testkit.S3Error(501, "NotImplemented").When(func(r *http.Request) bool { return r.Header.Get("If-Match") != "" }))
	for _, command := range []string{"serve", "worker"} {
		require.Contains(t, sh.try(command, "--root", f.root, "--temporal", f.services.temporal.Address).stderr, "does not enforce conditional writes")
	}
	require.Contains(t, sh.feed(testRows(100, 1)).try("load", "--target", f.root, "-").stderr, "does not enforce conditional writes")
	require.Equal(t, f.data.Export(""), testkit.SortedLines(sh.run("export", "--target", f.root)))
	f.proxy.Intercept(nil)

	// Variables that are meant for an external Temporal do not reach the embedded one.
	dir, env := t.TempDir(), append(f.env, "TEMPORAL_NAMESPACE=elsewhere", "TEMPORAL_TLS=true", "TEMPORAL_API_KEY=key")
	f.front().signal(syscall.SIGTERM)
	sh.with(env...).run("cluster", "rebind", "--target", f.root, "--state-dir", dir)
	f.served = serveRoot(t, f.root, env, "--state-dir", dir)
	f.requirePublished(f.submit())
}
