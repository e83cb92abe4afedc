package outside

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage"
)

func tableWith(t *testing.T, properties iceberg.Properties) *Table {
	stores := newStores()
	t.Cleanup(stores.close)
	return &Table{stores: stores, properties: properties}
}

func locate(t *testing.T, in *Table, location string) (storage.Objects, string) {
	t.Helper()
	store, key, err := in.Locate(t.Context(), location)
	require.NoError(t, err)
	require.Equal(t, storage.Normal(location), store.Location(key))
	return store, key
}

func read(t *testing.T, in *Table, location string) string {
	t.Helper()
	store, key := locate(t, in, location)
	data, err := store.Read(t.Context(), key)
	require.NoError(t, err)
	return string(data)
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// newMirror is a store in which each object holds the request that read it.
func newMirror(t *testing.T) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintln(w, r.URL.Path, r.URL.RawQuery,
			r.Header.Get("Authorization"), r.Header.Get("X-Amz-Security-Token"))
	})
}

func s3Properties(endpoint string) iceberg.Properties {
	return iceberg.Properties{
		"s3.endpoint": endpoint, "client.access-key-id": "test", "client.secret-access-key": "test-secret",
	}
}

func TestLocationsAreLiteralAndCarryTheirCredentials(t *testing.T) {
	mirror := newMirror(t)
	const key, azure = "a b//c=%3A+#?", "wasbs://c@account.blob.core.windows.net/"
	connection := "AccountName=account;AccountKey=a2V5;BlobEndpoint=" + mirror
	onAzure := func(name, value string) iceberg.Properties {
		return iceberg.Properties{"adls.account-host": mirror, name: value}
	}
	for _, c := range []struct {
		root       string
		properties iceberg.Properties
		want       string
	}{
		{"s3n://bucket/", s3Properties(mirror), "Credential=test/"},
		{"s3://bucket/", iceberg.Properties{"s3.endpoint": mirror, "s3.anonymous": "true"}, "GetObject  \n"},
		{"gcs://bucket/", iceberg.Properties{"gcs.service.host": mirror, gcsTokenKey: "t"}, "Bearer t"},
		{azure, onAzure("adls.sas-token.account.dfs.core.windows.net", "?sig=a%2B"), " sig=a%2B "},
		{azure, onAzure("adls.account-key", "a2V5"), "SharedKey account:"},
		{azure, onAzure("adls.token", "t"), "Bearer t"},
		{azure, onAzure("adls.connection-string", connection), "SharedKey"},
	} {
		request := read(t, tableWith(t, c.properties), c.root+key)
		require.Contains(t, request, "/"+key+" ")
		require.Contains(t, request, c.want)
	}
	another := onAzure("adls.connection-string", "AccountName=other;AccountKey="+secret+";BlobEndpoint="+mirror)
	_, _, err := tableWith(t, another).Locate(t.Context(), azure)
	requireTells(t, err, "another account")
}

func TestS3FindsTheRegionOfABucket(t *testing.T) {
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
			w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
			w.WriteHeader(http.StatusMovedPermanently)
		}
		_, _ = io.WriteString(w, "here")
	})
	require.Equal(t, "here", read(t, tableWith(t, s3Properties(endpoint)), "s3://bucket/k"))
}

func TestGCSAndAzureNameTheirFaults(t *testing.T) {
	var status atomic.Int64
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if status.Load() == 0 {
			panic(http.ErrAbortHandler)
		}
		if status.Load() == http.StatusNotFound {
			w.Header().Set("X-Ms-Error-Code", "BlobNotFound")
		}
		refuseWith(w, int(status.Load()), "", r.URL.RawQuery+" "+r.Header.Get("Authorization"))
	})
	in := tableWith(t, iceberg.Properties{
		"gcs.service.host": endpoint, gcsTokenKey: secret,
		"adls.account-host": endpoint, "adls.sas-token": "sv=1&sig=" + secret,
	})
	for _, location := range []string{"gs://bucket/k", "abfss://c@account.dfs.core.windows.net/k"} {
		store, key := locate(t, in, location)
		faults := map[int64]string{0: "did not answer", 503: "failing", 403: "denied", 401: "rejected"}
		for code, words := range faults {
			status.Store(code)
			_, err := store.Read(impatient(t), key)
			requireTells(t, err, words)
			require.NotErrorIs(t, err, fs.ErrNotExist)
		}
		status.Store(http.StatusForbidden)
		requireTells(t, storage.Write(t.Context(), store, key, []byte("x")), "denied")
		status.Store(http.StatusNotFound)
		_, err := store.Open(t.Context(), key)
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.NoError(t, store.Delete(t.Context(), []string{key}))
		require.ErrorIs(t, store.Delete(t.Context(), []string{""}), fs.ErrInvalid)
	}
}

func TestTablesShareAStoreUnlessCredentialsAreVended(t *testing.T) {
	other := table.Identifier{"db", "other"}
	server := newRESTServer(t, orders, other)
	properties := s3Properties(newMirror(t))
	properties["uri"] = server.URL
	client := connect(t, properties)
	require.NoError(t, client.Commit(t.Context(), other, nil, setProperty("s3.endpoint", "http://"+closedAddress(t))))
	first, _ := locate(t, load(t, client, orders), "s3://bucket/orders/a")
	second, _ := locate(t, load(t, client, other), "s3a://bucket")
	require.Same(t, first, second)

	server.setVend(func() storageAnswer {
		fresh := iceberg.Properties{"s3.access-key-id": storage.NewID(), "s3.secret-access-key": secret}
		return storageAnswer{Config: fresh}
	})
	for range 5 {
		require.NotContains(t, read(t, load(t, client, orders), "s3://bucket/orders/a"), "Credential=test/")
	}
	require.Len(t, client.stores.s3, 1)
	require.Len(t, client.stores.aws, 2)
}

func TestVendedCredentialsAreChosenByPrefixAndRenewed(t *testing.T) {
	server, mirror := newRESTServer(t, orders), newMirror(t)
	issued := 0
	server.setVend(func() storageAnswer {
		issued++
		name := "n" + strconv.Itoa(issued)
		ends := strconv.FormatInt(time.Now().Add(time.Hour).UnixMilli(), 10)
		onS3 := func(id string) iceberg.Properties {
			return iceberg.Properties{
				"s3.access-key-id": id, "s3.secret-access-key": secret, "s3.session-token": name,
				"s3.session-token-expires-at-ms": ends,
			}
		}
		return storageAnswer{
			Config: iceberg.Properties{
				"s3.endpoint": mirror, "s3.remote-signing-enabled": "true",
				"gcs.service.host": mirror, "adls.account-host": mirror,
			},
			Credentials: []grant{
				{"s3", onS3("wide")}, {"s3a://bucket/orders/", onS3("narrow")},
				{"gs://bucket", iceberg.Properties{gcsTokenKey: name}},
				{"abfs://c@a.dfs.core.windows.net/", iceberg.Properties{"adls.sas-token.a": "sig=" + name}},
			},
		}
	})
	loaded := load(t, connect(t, iceberg.Properties{"uri": server.URL}), orders)
	require.Contains(t, read(t, loaded, "s3://bucket/orders/k"), "Credential=narrow/")
	require.Contains(t, read(t, loaded, "s3://bucket/orders2/k"), "Credential=wide/")
	locations := []string{"s3://bucket/orders/k", "gs://bucket/k", "abfss://c@a.dfs.core.windows.net/k"}
	requireAllUse := func(name string) {
		for _, location := range locations {
			require.Regexp(t, `[ =]`+name+`\s`, read(t, loaded, location))
		}
	}
	endIn := func(left time.Duration) {
		aged := *loaded.lease.term.Load()
		aged.renewAt, aged.ends = time.Now(), time.Now().Add(left)
		loaded.lease.term.Store(&aged)
	}
	requireAllUse("n1")
	require.WithinDuration(t, time.Now().Add(time.Hour-renewalMargin), loaded.lease.term.Load().renewAt, time.Minute)
	endIn(time.Minute)
	requireAllUse("n2")

	server.intercept(answering(503, ""))
	endIn(time.Minute)
	requireAllUse("n2")
	server.intercept(answering(404, "NoSuchTableException"))
	endIn(0)
	store, key := locate(t, loaded, "s3://bucket/orders/k")
	_, err := store.Read(t.Context(), key)
	requireTells(t, err, "credentials")
	require.NotErrorIs(t, err, fs.ErrNotExist)
}

func TestRemoteSigningIsRefusedPlainly(t *testing.T) {
	_, _, err := tableWith(t, iceberg.Properties{"s3.signer": "S3V4RestSigner"}).Locate(t.Context(), "s3://bucket/k")
	requireTells(t, err, "remote signing")
}
