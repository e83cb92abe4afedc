package storage_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// patient opens the root with no limit on attempts, and hardly a pause between them.
func (p proxied) patient(t *testing.T) storage.Store {
	store := p.Connect(t, p.root)
	storage.Hurry(store)
	return store
}

// eachFails lets a request pass only after the same request has failed n times.
func eachFails(hook testkit.S3Hook, n int) testkit.S3Hook {
	var mu sync.Mutex
	seen := map[string]int{}
	return hook.When(func(r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		request := r.Method + r.URL.String() + r.Header.Get("Range")
		seen[request]++
		return seen[request]%(n+1) != 0
	})
}

func everyRequestOutlastsAnOutage(t *testing.T, p proxied) {
	var reset testkit.S3Hook = func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }
	var gateway testkit.S3Hook = func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, "<html>", http.StatusBadGateway)
	}
	faults := []testkit.S3Hook{
		testkit.S3Error(503, "SlowDown"), testkit.S3Error(500, "InternalError"), testkit.S3Error(429, "TooManyRequests"),
		testkit.S3Error(400, "RequestTimeout"), reset, gateway,
	}
	var turn atomic.Int64
	p.Intercept(eachFails(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		faults[int(turn.Add(1))%len(faults)](w, r, server)
	}, 2*len(faults)))
	store, ctx, large := p.patient(t), t.Context(), noise(8<<20+1)

	first, err := store.Put(ctx, "ref", []byte("1"), storage.Absent)
	require.NoError(t, err)
	_, err = store.Put(ctx, "ref", []byte("2"), first)
	require.NoError(t, err)
	data, _, err := store.Get(ctx, "ref")
	require.NoError(t, err)
	require.Equal(t, "2", string(data))

	require.NoError(t, storage.Write(ctx, store, "small", []byte("1")))
	require.NoError(t, storage.Write(ctx, store, "large", large))
	requireRanges(t, store, "large", large)
	require.ElementsMatch(t, []string{"ref", "small", "large"}, storagetest.Keys(t, store, ""))
	require.NoError(t, storage.DeleteAll(ctx, store, ""))
	require.Empty(t, storagetest.Keys(t, p.sound, ""))
}

func requireRanges(t *testing.T, store storage.Store, key string, want []byte) {
	reader, err := store.Open(t.Context(), key)
	require.NoError(t, err)
	got, err := io.ReadAll(io.NewSectionReader(reader, 0, reader.Size()))
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	require.True(t, bytes.Equal(want, got))
}

func brokenRangesAndListings(t *testing.T, p proxied) {
	want := noise(2 << 20)
	require.NoError(t, storage.Write(t.Context(), p.sound, "x", want))
	p.Intercept(eachFails(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		whole := httptest.NewRecorder()
		server.ServeHTTP(whole, r)
		w.Header().Set("Content-Length", fmt.Sprint(whole.Body.Len()))
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	}, 8))
	store := p.patient(t)
	requireRanges(t, store, "x", want)
	require.Equal(t, []string{"x"}, storagetest.Keys(t, store, ""))
}

func putsThatMeetTheirOwnCopy(t *testing.T, p proxied) {
	store := p.patient(t)
	require.NoError(t, storage.CheckWrites(t.Context(), store))
	for name, next := range map[string]testkit.S3Hook{
		"outage": testkit.S3Error(503, "SlowDown").Times(20),
		"denied": testkit.S3Error(403, "AccessDenied").Times(1),
	} {
		var dropped atomic.Bool
		p.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if !dropped.Swap(true) {
				testkit.DropAnswer(w, r, server)
			}
			next(w, r, server)
		})
		_, err := store.Put(t.Context(), name, []byte("1"), storage.Absent)
		require.ErrorIs(t, err, storage.ErrUnknown, name)
		require.NotErrorIs(t, err, storage.ErrRefused, name)
	}

	p.Intercept(testkit.DropAnswer.Times(20))
	version, err := storage.Replace(t.Context(), store, "replaced", []byte("1"), storage.Absent)
	require.NoError(t, err)
	_, err = p.sound.Put(t.Context(), "replaced", []byte("2"), version)
	require.NoError(t, err)
}

func lastingFaultsAndCancels(t *testing.T, p proxied) {
	store := p.patient(t)
	require.NoError(t, storage.CheckWrites(t.Context(), store))
	calls := map[string]func(context.Context) error{
		"read":   func(ctx context.Context) error { _, err := store.Read(ctx, "x"); return err },
		"put":    func(ctx context.Context) error { _, err := store.Put(ctx, "x", nil, storage.Absent); return err },
		"write":  func(ctx context.Context) error { return storage.Write(ctx, store, "x", nil) },
		"list":   func(ctx context.Context) error { return storage.DeleteAll(ctx, store, "") },
		"delete": func(ctx context.Context) error { return store.Delete(ctx, []string{"x"}) },
	}
	for name, call := range calls {
		for code, status := range map[string]int{
			"AccessDenied": 403, "ExpiredToken": 400, "NoSuchBucket": 404, "NotImplemented": 501, "StorageFull": 507,
		} {
			p.Intercept(testkit.S3Error(status, code))
			p.Requests.Store(0)
			require.Error(t, call(t.Context()), name, code)
			require.EqualValues(t, 1, p.Requests.Load(), "%s: %s", name, code)
		}

		ctx, cancel := context.WithCancel(t.Context())
		p.Requests.Store(0)
		p.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if p.Requests.Load() == 10 {
				cancel()
			}
			testkit.S3Error(503, "SlowDown")(w, r, server)
		})
		require.ErrorIs(t, call(ctx), context.Canceled, name)
		require.EqualValues(t, 10, p.Requests.Load(), name)
		cancel()
	}
}

func overloadedDeletes(t *testing.T, p proxied) {
	store := p.patient(t)
	for _, key := range []string{"x", "y"} {
		require.NoError(t, storage.Write(t.Context(), store, key, nil))
	}
	codes := []string{"SlowDown", "InternalError", "SlowDownWrite"}
	var turn atomic.Int64
	var overloaded testkit.S3Hook = func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		name := store.Location("y")[len("s3://"+testkit.Bucket+"/"):]
		code := codes[int(turn.Add(1))%len(codes)]
		_, _ = fmt.Fprintf(w, "<DeleteResult><Error><Key>%s</Key><Code>%s</Code></Error></DeleteResult>", name, code)
	}
	p.Intercept(overloaded.Times(8))
	require.NoError(t, store.Delete(t.Context(), []string{"x", "y"}))
	require.Equal(t, []string{"x"}, storagetest.Keys(t, p.sound, ""), "only the key that failed is sent again")
}
