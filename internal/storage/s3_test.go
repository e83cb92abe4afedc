package storage_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// proxied is an empty root, seen both through a proxy and directly.
type proxied struct {
	*testkit.S3Proxy
	root         string
	store, sound storage.Store
}

func TestS3(t *testing.T) {
	server := testkit.StartS3(t)
	t.Run("conforms", func(t *testing.T) {
		storagetest.Conform(t, func(t *testing.T) storage.Store { return server.Connect(t, testkit.NewS3Root()) })
	})
	for name, test := range map[string]func(*testing.T, proxied){
		"a put says only what is certain":                    putsSayWhatIsCertain,
		"a store that ignores conditions is refused":         ignoredConditions,
		"a refusal names the step and the remedy":            namedProbeSteps,
		"a store that wants bare ETags gets them":            bareETags,
		"bare ETags excuse no store that ignores them":       ignoredBareETags,
		"a delete leaves a tombstone only where it must":     tombstonesOnlyWhereNeeded,
		"a doubtful probe leaves no doubt about the write":   doubtfulProbe,
		"failures name their cause, and are no missing file": namedFailures,
		"any ranges read back, in few requests":              fewRangedRequests,
		"a body that breaks off is fetched again":            brokenBodies,
		"a large upload is whole or leaves nothing":          multipartUploads,
		"a key that was not deleted is an error":             partialDeletes,
		"a key that met an overload is sent again":           overloadedDeletes,
		"every sort of request outlasts an outage":           everyRequestOutlastsAnOutage,
		"ranges and listings that break off are repeated":    brokenRangesAndListings,
		"a put that meets its own copy is not refused":       putsThatMeetTheirOwnCopy,
		"lasting faults and cancels end a call at once":      lastingFaultsAndCancels,
	} {
		t.Run(name, func(t *testing.T) {
			p := proxied{S3Proxy: server.Proxy(t), root: testkit.NewS3Root()}
			// The variable limits our attempts, and must not bring the SDK's own back.
			p.store, p.sound = p.Connect(t, p.root, "AWS_MAX_ATTEMPTS=3"), server.Connect(t, p.root)
			test(t, p)
		})
	}
}

func putsSayWhatIsCertain(t *testing.T, p proxied) {
	require.NoError(t, storage.CheckWrites(t.Context(), p.store))
	conflict := testkit.S3Error(http.StatusConflict, "ConditionalRequestConflict")
	for name, c := range map[string]struct {
		hook                             testkit.S3Hook
		requests                         int
		stored, failed, refused, unknown bool
	}{
		"answer lost":      {hook: testkit.DropAnswer.Times(1), requests: 2, stored: true, failed: true, unknown: true},
		"500":              {hook: testkit.S3Error(500, "InternalError"), requests: 3, failed: true, unknown: true},
		"503":              {hook: testkit.S3Error(503, "SlowDown").Times(2), requests: 3, stored: true},
		"412":              {hook: testkit.S3Error(412, "PreconditionFailed"), requests: 1, failed: true, refused: true},
		"object deleted":   {hook: testkit.S3Error(404, "NoSuchKey"), requests: 1, failed: true, refused: true},
		"bucket deleted":   {hook: testkit.S3Error(404, "NoSuchBucket"), requests: 1, failed: true},
		"token expired":    {hook: testkit.S3Error(400, "ExpiredToken"), requests: 1, failed: true},
		"quota":            {hook: testkit.S3Error(403, "QuotaExceeded"), requests: 1, failed: true},
		"unlisted 4xx":     {hook: testkit.S3Error(400, "XSomethingElse"), requests: 1, failed: true},
		"429":              {hook: testkit.S3Error(429, "TooManyRequests"), requests: 3, failed: true},
		"408":              {hook: testkit.S3Error(408, "Timeout"), requests: 3, failed: true, unknown: true},
		"499":              {hook: testkit.S3Error(499, "Gone"), requests: 1, failed: true, unknown: true},
		"passing conflict": {hook: conflict.Times(2), requests: 3, stored: true},
		"lasting conflict": {hook: conflict, requests: 3, failed: true},
	} {
		from, err := p.sound.Put(t.Context(), name, []byte("old"), storage.Absent)
		require.NoError(t, err)
		p.Intercept(c.hook)
		p.Requests.Store(0)
		_, err = p.store.Put(t.Context(), name, []byte("new"), from)
		require.Equal(t, []bool{c.failed, c.refused, c.unknown}, []bool{err != nil, errors.Is(err, storage.ErrRefused), errors.Is(err, storage.ErrUnknown)}, "%s: %v", name, err)
		require.EqualValues(t, c.requests, p.Requests.Load(), name)
		data, _, err := p.sound.Get(t.Context(), name)
		require.NoError(t, err)
		require.Equal(t, c.stored, string(data) == "new", name)
	}

	// A put that is given up on the wire may land. One that never left cannot.
	ctx, cancel := context.WithCancel(t.Context())
	p.Intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		<-r.Context().Done()
	})
	_, err := p.store.Put(ctx, "given up", []byte("1"), storage.Absent)
	require.ErrorIs(t, err, storage.ErrUnknown)
	_, err = p.store.Put(ctx, "given up", []byte("1"), storage.Absent)
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, storage.ErrUnknown)

	var orphan storage.Store
	t.Run("while the proxy lives", func(t *testing.T) {
		p.Intercept(nil)
		orphan = p.Proxy(t).Connect(t, p.root, "AWS_MAX_ATTEMPTS=2")
		require.NoError(t, storage.CheckWrites(t.Context(), orphan))
	})
	_, _, err = orphan.Get(t.Context(), "unsent")
	require.Equal(t, "the object store did not answer", fault.Public(err).Message)
	_, err = orphan.Put(t.Context(), "unsent", []byte("1"), storage.Absent)
	require.Equal(t, "the object store did not answer", fault.Public(err).Message)
	require.NotErrorIs(t, err, storage.ErrUnknown)
}

func ignoredConditions(t *testing.T, p proxied) {
	require.NoError(t, storage.Write(t.Context(), p.sound, "kept", []byte("1")))
	overwrite := p.overwrite()
	for _, header := range []string{"If-None-Match", "If-Match"} {
		for _, hook := range []testkit.S3Hook{overwrite, testkit.S3Error(501, "NotImplemented"), testkit.S3Error(412, "PreconditionFailed")} {
			p.Intercept(hook.When(func(r *http.Request) bool { return r.Header.Get(header) != "" }))
			_, err := p.store.Put(t.Context(), "new", []byte("1"), storage.Absent)
			require.ErrorIs(t, err, storage.ErrUnconditional, header)
			require.NotErrorIs(t, err, storage.ErrRefused)
			require.ErrorIs(t, storage.Write(t.Context(), p.store, "new", nil), storage.ErrUnconditional)
			require.ErrorIs(t, p.store.Delete(t.Context(), []string{"kept"}), storage.ErrUnconditional)
			require.Equal(t, []string{"kept"}, storagetest.Keys(t, p.store, ""), "reads need no check, and no probe stays")
		}
	}
}

func doubtfulProbe(t *testing.T, p proxied) {
	p.Intercept(testkit.DropAnswer.When(func(r *http.Request) bool { return r.Method == http.MethodPut }))
	_, err := p.store.Put(storage.WithPatience(t.Context(), 0), "x", []byte("1"), storage.Absent)
	require.Error(t, err)
	require.NotErrorIs(t, err, storage.ErrUnknown)
	p.Intercept(testkit.DropAnswer.Times(1))
	_, err = p.store.Put(t.Context(), "x", []byte("1"), storage.Absent)
	require.NoError(t, err)
	require.Equal(t, []string{"x"}, storagetest.Keys(t, p.sound, ""))
}

func namedFailures(t *testing.T, p proxied) {
	check := func(store storage.Store, words string) {
		t.Helper()
		_, _, getErr := store.Get(t.Context(), "x")
		_, openErr := store.Open(t.Context(), "x")
		errs := []error{getErr, openErr}
		for _, err := range store.List(t.Context(), "") {
			errs = append(errs, err)
		}
		require.Len(t, errs, 3, words)
		for _, err := range errs {
			require.NotErrorIs(t, err, fs.ErrNotExist)
			require.Equal(t, words, fault.Public(err).Message, "%v", err)
		}
	}
	check(p.Connect(t, "s3://no-such-bucket/root"), "the bucket does not exist")
	check(p.Connect(t, p.root, "AWS_SECRET_ACCESS_KEY=wrong"), "the object store rejected the credentials")
	check(p.Connect(t, p.root, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_ENDPOINT_URL_STS="+string(p.S3),
		"AWS_ROLE_ARN=arn:aws:iam::000000000000:role/test", "AWS_WEB_IDENTITY_TOKEN_FILE="+filepath.Join(t.TempDir(), "missing")),
		"no credentials for the object store could be obtained")
	misrouted := func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) }
	for words, hook := range map[string]testkit.S3Hook{
		"the credentials for the object store have expired":     testkit.S3Error(400, "ExpiredToken"),
		"the object store denied access":                        testkit.S3Error(403, "AccessDenied"),
		"the object store is full, or a quota on it is used up": testkit.S3Error(507, "XMinioStorageFull"),
		"the object store is failing or overloaded":             testkit.S3Error(503, "SlowDown"),
		"the object store refused the request":                  misrouted,
	} {
		p.Intercept(hook)
		check(p.store, words)
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func fewRangedRequests(t *testing.T, p proxied) {
	want := noise(5<<20 + 12345)
	require.NoError(t, storage.Write(t.Context(), p.sound, "x", want))
	reader, err := p.store.Open(t.Context(), "x")
	require.NoError(t, err)
	defer func() { require.NoError(t, reader.Close()) }()
	_, err = reader.ReadAt(make([]byte, 8), int64(len(want)-8))
	require.NoError(t, err)
	require.EqualValues(t, 1, p.Requests.Load(), "the footer comes with the size")

	p.Intercept(testkit.S3Error(403, "AccessDenied"))
	_, err = reader.ReadAt(make([]byte, 8), 0)
	require.Error(t, err)
	p.Intercept(nil)

	p.Requests.Store(0)
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		at, got := random.IntN(len(want)+10), make([]byte, 1+random.IntN(1<<random.IntN(22)))
		n, err := reader.ReadAt(got, int64(at))
		expected := want[min(at, len(want)):min(at+len(got), len(want))]
		require.True(t, bytes.Equal(expected, got[:n]))
		require.Equal(t, n < len(got), errors.Is(err, io.EOF))
	}
	require.EqualValues(t, 5, p.Requests.Load())
}

func brokenBodies(t *testing.T, p proxied) {
	want := noise(100_000)
	require.NoError(t, storage.Write(t.Context(), p.sound, "x", want))
	var cut testkit.S3Hook = func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Length", "100000")
		_, _ = w.Write(want[:50_000])
	}
	p.Intercept(cut.Times(2))
	got, err := p.store.Read(t.Context(), "x")
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))
	p.Intercept(cut)
	_, err = p.store.Read(t.Context(), "x")
	require.Equal(t, "the object store did not answer", fault.Public(err).Message)
}

func multipartUploads(t *testing.T, p proxied) {
	want := noise(17 << 20)
	var started atomic.Int64
	p.Intercept(testkit.S3Error(403, "AccessDenied").When(func(r *http.Request) bool {
		if r.URL.Query().Has("uploads") {
			started.Add(1)
		}
		return r.URL.Query().Get("partNumber") == "2"
	}))
	require.Equal(t, "the object store denied access", fault.Public(storage.Write(t.Context(), p.store, "failed", want)).Message)

	ctx, cancel := context.WithCancel(t.Context())
	writer, err := p.store.Create(ctx, "cancelled")
	require.NoError(t, err)
	_, err = writer.Write(want[:9<<20])
	require.NoError(t, err)
	require.EqualValues(t, 2, started.Load(), "parts leave before the object ends")
	cancel()
	require.ErrorIs(t, writer.Close(), context.Canceled)

	var completes testkit.S3Hook = func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(httptest.NewRecorder(), r)
		testkit.S3Error(404, "NoSuchUpload")(w, r, server)
	}
	p.Intercept(completes.When(func(r *http.Request) bool { return r.Method == http.MethodPost && r.URL.Query().Has("uploadId") }))
	require.NoError(t, storage.Write(t.Context(), p.store, "whole", want))
	got, err := p.sound.Read(t.Context(), "whole")
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))

	require.Equal(t, []string{"whole"}, storagetest.Keys(t, p.sound, ""))
	open, err := p.Client().ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: new(testkit.Bucket)})
	require.NoError(t, err)
	require.Empty(t, open.Uploads)
}

func partialDeletes(t *testing.T, p proxied) {
	require.NoError(t, storage.CheckWrites(t.Context(), p.store))
	p.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		_, _ = io.WriteString(w, "<DeleteResult><Error><Key>x</Key><Code>AccessDenied</Code></Error></DeleteResult>")
	})
	require.Equal(t, "the object store denied access", fault.Public(p.store.Delete(t.Context(), []string{"x"})).Message)
	for _, key := range []string{"../y", "a//b", "/a", "a/", ""} {
		require.ErrorIs(t, p.store.Delete(t.Context(), []string{key}), fs.ErrInvalid, key)
	}
}

func TestConnectRefusesAMalformedS3Root(t *testing.T) {
	for _, root := range []string{"s3://", "s3:///x", "s3://key:secret@bucket/x", "s3://localhost:9000/bucket", "s3://bucket//x", "s3://bucket/a/../b", "s3://bucket/x?region=y"} {
		_, err := storage.Connect(t.Context(), root)
		require.True(t, fault.Is(err, contract.CodeBadRequest), root)
		require.NotContains(t, err.Error(), "secret")
	}
}
