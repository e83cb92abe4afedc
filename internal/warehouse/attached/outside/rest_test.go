package outside

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRESTConforms(t *testing.T) {
	conform(t, connect(t, iceberg.Properties{"uri": newRESTServer(t, orders).URL}))
}

func TestRESTReachesTablesOfAnyName(t *testing.T) {
	ids := []table.Identifier{
		{"a b", "c+d"}, {"a+b", "n/1", "t/u"}, {"db", "100%"}, {"db", "a%41"}, {"db", "aA"}, {"x.y", "é", `q"?#.`},
	}
	client := connect(t, iceberg.Properties{"uri": newRESTServer(t, ids...).URL})
	listed, err := client.Tables(t.Context())
	require.NoError(t, err)
	require.Equal(t, ids, listed)
	for _, id := range ids {
		require.NoError(t, client.Commit(t.Context(), id, nil, setProperty("k", "v")))
		require.Equal(t, "s3://bucket/"+id[len(id)-1], load(t, client, id).Metadata.Location())
	}
}

func TestRESTListingCopesWithServers(t *testing.T) {
	nested, other := table.Identifier{"db", "inner", "t"}, table.Identifier{"other", "t"}
	refusing := func(status int, when func(*http.Request) bool) restHook {
		return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if when(r) {
				refuseWith(w, status, "SomeException", "no")
			} else {
				server.ServeHTTP(w, r)
			}
		}
	}
	has := func(part string) func(*http.Request) bool {
		return func(r *http.Request) bool { return strings.Contains(r.URL.String(), part) }
	}
	ignoreParent := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "parent=", "ignored=", 1)
		server.ServeHTTP(w, r)
	}
	for name, c := range map[string]struct {
		hook restHook
		want []table.Identifier
	}{
		"ignores parent":       {ignoreParent, []table.Identifier{orders, other}},
		"rejects parent":       {refusing(400, has("parent=")), []table.Identifier{orders, other}},
		"rejects large pages":  {refusing(400, has("pageSize=")), []table.Identifier{nested, orders, other}},
		"forbids a namespace":  {refusing(403, has("/db/tables")), []table.Identifier{nested, other}},
		"has lost a namespace": {refusing(404, has("other")), []table.Identifier{nested, orders}},
	} {
		server := newRESTServer(t, orders, nested, other)
		server.intercept(c.hook)
		ids, err := connect(t, iceberg.Properties{"uri": server.URL}).Tables(t.Context())
		require.NoError(t, err, name)
		require.Equal(t, c.want, ids, name)
	}
}

func TestRESTLoadsEverySnapshotInOneRequest(t *testing.T) {
	server := newRESTServer(t, orders)
	server.config.Overrides["snapshot-loading-mode"] = "refs"
	client := connect(t, iceberg.Properties{"uri": server.URL, "snapshot-loading-mode": "refs"})
	server.requests.Store(0)
	server.intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		assert.Empty(t, r.URL.RawQuery)
		server.ServeHTTP(w, r)
	})
	load(t, client, orders)
	require.EqualValues(t, 1, server.requests.Load())
}

// answering echoes the request's credential, as a careless server might.
func answering(status int, kind string) restHook {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.Header().Set("Location", r.URL.Path)
		refuseWith(w, status, kind, "you sent "+r.Header.Get("Authorization"))
	}
}

func page(status int) restHook {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "<html>hello</html>")
	}
}

func dropAnswer(_ http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func TestRESTCommitIsSentOnceAndJudgedByItsAnswer(t *testing.T) {
	server := newRESTServer(t, orders)
	client := connect(t, iceberg.Properties{"uri": server.URL, "token": secret, "header.idempotency-key": "k"})
	commit := func(hook restHook) error {
		server.intercept(hook)
		server.requests.Store(0)
		err := client.Commit(t.Context(), orders, nil, setProperty("k", "v"))
		require.EqualValues(t, 1, server.requests.Load())
		requireTells(t, err, "")
		return err
	}
	require.ErrorIs(t, commit(answering(409, "CommitFailedException")), ErrConflict)
	for _, status := range []int{400, 401, 403, 404, 419, 422} {
		require.ErrorIs(t, commit(answering(status, "")), ErrRefused, status)
	}
	for _, status := range []int{202, 302, 307, 408, 429, 499, 500, 502, 503, 504} {
		requireUnknown(t, commit(answering(status, "")))
	}
	for _, hook := range []restHook{dropAnswer, page(200), page(204), answering(400, "CommitStateUnknownException")} {
		requireUnknown(t, commit(hook))
	}
}

func TestRESTReadsWaitOnlyForTheWholeCatalog(t *testing.T) {
	server := newRESTServer(t, orders)
	client := connect(t, iceberg.Properties{"uri": server.URL})
	for _, away := range []restHook{answering(429, ""), page(502), answering(503, ""), dropAnswer} {
		server.intercept(away)
		_, err := client.Load(impatient(t), orders)
		require.ErrorIs(t, err, ErrUnavailable)
		_, err = client.Tables(impatient(t))
		require.ErrorIs(t, err, ErrUnavailable)
		_, err = client.Exists(impatient(t), orders)
		require.ErrorIs(t, err, ErrUnavailable)
	}
	for _, broken := range []restHook{answering(500, ""), page(200), page(404), answering(404, "NotFoundException")} {
		server.intercept(broken)
		server.requests.Store(0)
		_, err := client.Load(t.Context(), orders)
		require.Error(t, err)
		require.False(t, isAny(err, ErrUnavailable, ErrNoTable), err)
		require.LessOrEqual(t, server.requests.Load(), int64(quickTries))
	}
	server.requests.Store(0)
	server.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if server.requests.Load() <= quickTries {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
	load(t, client, orders)
}

func TestRESTSaysWhatIsWrong(t *testing.T) {
	server := newRESTServer(t)
	properties := iceberg.Properties{"uri": server.URL, "token": secret, "warehouse": "w"}
	for _, c := range []struct {
		hook  restHook
		words string
	}{
		{answering(401, "NotAuthorizedException"), "credential is missing, wrong"},
		{answering(403, "ForbiddenException"), "permission"},
		{answering(404, "NoSuchWarehouseException"), "warehouse"},
		{answering(400, "BadRequestException"), "warehouse"},
		{answering(301, ""), "address redirects"},
		{answering(503, ""), "unavailable"},
		{page(404), "address is not a catalog"},
		{page(200), "address is not a catalog"},
	} {
		server.intercept(c.hook)
		server.requests.Store(0)
		requireTells(t, connectError(t, properties), c.words)
		require.EqualValues(t, 1, server.requests.Load())
	}
	for uri, words := range map[string]string{
		"http://u:" + secret + "@" + closedAddress(t):   "nothing answered",
		"http://u:" + secret + "@127.0.0.1:port":        "must be an http or https URL",
		strings.Replace(server.URL, "http", "https", 1): "TLS failed",
	} {
		requireTells(t, connectError(t, iceberg.Properties{"uri": uri}), words)
	}
	requireTells(t, connectError(t, iceberg.Properties{"uri": server.URL, "auth.type": "custom"}), "not supported")

	server.intercept(answering(401, ""))
	basic := iceberg.Properties{"uri": server.URL, "auth.type": "basic", "auth.basic.password": secret}
	require.ErrorContains(t, connectError(t, basic), "you sent Basic "+hidden)
}

func TestRESTGetsATokenAndReplacesOneThatIsRevoked(t *testing.T) {
	server := newRESTServer(t, orders)
	var issued, oldest atomic.Int64
	server.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		assert.Equal(t, "north", r.Header.Get("Realm"))
		_, basic, _ := r.BasicAuth()
		var number int64
		_, _ = fmt.Sscanf(r.Header.Get("Authorization"), "Bearer t%d", &number)
		switch issuing := r.URL.Path == "/v1/oauth/tokens"; {
		case issuing && slices.Contains([]string{basic, r.FormValue("client_secret")}, secret):
			assert.Equal(t, "all", r.FormValue("scope"))
			answerWith(w, map[string]string{"access_token": fmt.Sprint("t", issued.Add(1)), "token_type": "bearer"})
		case issuing, number <= oldest.Load():
			refuseWith(w, http.StatusUnauthorized, "NotAuthorizedException", r.Form.Encode())
		default:
			next.ServeHTTP(w, r)
		}
	})
	for _, properties := range []iceberg.Properties{
		{"credential": "id:" + secret, "scope": "all"},
		{
			"auth.type": "oauth2", "auth.oauth2.client_id": "id", "auth.oauth2.client-secret": secret,
			"auth.oauth2.token_url": server.URL + "/v1/oauth/tokens", "auth.oauth2.scope": "all",
		},
	} {
		properties["uri"], properties["header.realm"] = server.URL, "north"
		before := issued.Load()
		client := connect(t, properties)
		load(t, client, orders)
		require.Equal(t, before+1, issued.Load())
		oldest.Store(issued.Load())
		load(t, client, orders)
	}
	wrong := iceberg.Properties{"uri": server.URL, "header.realm": "north", "credential": "id:" + secret + "x"}
	requireTells(t, connectError(t, wrong), "credential is missing, wrong")
	wrong["oauth2-server-uri"] = "http://" + closedAddress(t)
	requireTells(t, connectError(t, wrong), "OAuth2 server")
}

func TestRESTSignsWithTheClientKeys(t *testing.T) {
	server := newRESTServer(t, orders)
	server.config.Overrides["rest.sigv4-enabled"] = "true"
	server.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		assert.Regexp(t, `^AWS4-HMAC-SHA256 Credential=id/\d+/eu-west-1/glue/`, r.Header.Get("Authorization"))
		assert.Equal(t, "Bearer t", r.Header.Get("Original-Authorization"))
		next.ServeHTTP(w, r)
	})
	conform(t, connect(t, iceberg.Properties{
		"uri": server.URL, "token": "t", "rest.sigv4-enabled": "True", "rest.signing-name": "glue",
		"client.region": "eu-west-1", "client.access-key-id": "id", "client.secret-access-key": secret,
	}))
}

func TestRESTUsesTheCertificatesThatItIsGiven(t *testing.T) {
	server := newUnstartedRESTServer(t, orders)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "both.pem")
	require.NoError(t, os.WriteFile(file, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	), 0o600))

	properties := iceberg.Properties{"uri": server.URL}
	requireTells(t, connectError(t, properties), "not trusted")
	properties["ssl.cabundle"] = file + ".typo"
	requireTells(t, connectError(t, properties), "CA bundle cannot be read")
	properties["ssl.cabundle"] = file
	requireTells(t, connectError(t, properties), "catalog's address")
	properties["ssl.client.cert"] = file
	load(t, connect(t, properties), orders)
}
