package testkit

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// Bucket is the one bucket of a test's S3 server.
const Bucket = "graphs"

const accessKey, secretKey = "test", "test-secret"

// S3 is the URL of a real S3 server on loopback, or of a proxy to one.
type S3 string

// StartS3 starts an empty SeaweedFS, which checks signatures. It skips the test as Tool does.
func StartS3(t testing.TB) S3 {
	t.Helper()
	d := newDaemon(t, "weed")
	d.env = []string{"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey}
	d.args = []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.raftHashicorp", "-master.electionTimeout=1s", "-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=0",
		"-s3", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	ports := freePorts(t, 8)
	for i, part := range []string{"s3", "filer", "volume", "master"} {
		d.args = append(d.args, fmt.Sprintf("-%s.port=%s", part, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%s", part, ports[2*i+1]))
	}
	return startS3(d, ports[0])
}

// startS3 starts a server that listens at a port, and makes its bucket.
func startS3(d *daemon, port string) S3 {
	d.t.Helper()
	server := S3("http://127.0.0.1:" + port)
	client := server.Client()
	d.start(func(ctx context.Context) error {
		// The write shows whether the bucket is there, and that a volume takes data.
		_, _ = client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(Bucket)})
		_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: new(Bucket), Key: new("ready"), Body: strings.NewReader("yes")})
		return err
	})
	return server
}

// Client is for what a storage.Store does not show.
func (s S3) Client() *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: new(string(s)), UsePathStyle: true, Region: "us-east-1", Retryer: aws.NopRetryer{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: accessKey, SecretAccessKey: secretKey}, nil
		}),
	})
}

// Env holds the variables that point the AWS SDK at this server, and at nothing else.
func (s S3) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL_S3=" + string(s), "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_SESSION_TOKEN=", "AWS_PROFILE=", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// NewS3Root returns the URL of an empty root.
func NewS3Root() string { return "s3://" + Bucket + "/" + strings.ToLower(rand.Text()) }

// environment is held while the process's variables point at a server.
var environment sync.Mutex

// with runs body under Env and more variables. Unlike t.Setenv it suits parallel tests.
func (s S3) with(t require.TestingT, more []string, body func()) {
	environment.Lock()
	defer environment.Unlock()
	for _, variable := range append(s.Env(), more...) {
		name, value, _ := strings.Cut(variable, "=")
		if old, set := os.LookupEnv(name); set {
			defer func() { require.NoError(t, os.Setenv(name, old)) }()
		} else {
			defer func() { require.NoError(t, os.Unsetenv(name)) }()
		}
		require.NoError(t, os.Setenv(name, value))
	}
	body()
}

// Connect opens a root on this server. env adds to Env.
func (s S3) Connect(t testing.TB, root string, env ...string) (store storage.Store) {
	t.Helper()
	s.with(t, env, func() {
		var err error
		store, err = storage.Connect(t.Context(), root)
		require.NoError(t, err)
	})
	return store
}

// IcebergRows is the function of that name, for tables on this server.
func (s S3) IcebergRows(t testing.TB, tables ...contract.TableStatus) (rows []string) {
	t.Helper()
	s.with(t, nil, func() { rows = IcebergRows(t, tables...) })
	return rows
}

// S3Hook stands between a client and the server. It may wait, change the request,
// answer by itself, or pass the request on, to w or to a writer that loses the answer.
type S3Hook func(w http.ResponseWriter, r *http.Request, server http.Handler)

// S3Proxy counts the requests to a server, and puts them through a hook.
type S3Proxy struct {
	S3
	Requests atomic.Int64
	hook     atomic.Pointer[S3Hook]
}

// Proxy starts a proxy to the server. Until Intercept, every request passes.
func (s S3) Proxy(t testing.TB) *S3Proxy {
	target, err := url.Parse(string(s))
	require.NoError(t, err)
	transport := &http.Transport{MaxIdleConnsPerHost: 128, DisableCompression: true}
	server := &httputil.ReverseProxy{
		Transport: transport,
		// The signature covers the host that the client named.
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	p := &S3Proxy{}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.Requests.Add(1)
		if hook := p.hook.Load(); hook != nil && *hook != nil {
			(*hook)(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
		transport.CloseIdleConnections()
	})
	p.S3 = S3(front.URL)
	return p
}

// Intercept replaces the hook. With nil, every request passes.
func (p *S3Proxy) Intercept(hook S3Hook) { p.hook.Store(&hook) }

// S3Error is the hook that answers with one of S3's errors, and leaves the server alone.
func S3Error(status int, code string) S3Hook {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>injected</Message></Error>", code)
	}
}

// DropAnswer is the hook that lets a request take effect, and then cuts the connection.
var DropAnswer S3Hook = func(_ http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// When applies the hook to the requests that match, and passes the others.
func (hook S3Hook) When(matches func(*http.Request) bool) S3Hook {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if matches(r) {
			hook(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	}
}

// Times applies the hook to the first n requests that it sees.
func (hook S3Hook) Times(n int64) S3Hook {
	var seen atomic.Int64
	return hook.When(func(*http.Request) bool { return seen.Add(1) <= n })
}
