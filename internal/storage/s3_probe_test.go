package storage_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// overwrite is the hook of a store that ignores a put's conditions.
// The headers are signed, so the proxy cannot strip them: it makes the plain write itself.
func (p proxied) overwrite() testkit.S3Hook {
	client := p.Client()
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		body, _ := io.ReadAll(r.Body)
		key := strings.TrimPrefix(r.URL.Path, "/"+testkit.Bucket+"/")
		input := &s3.PutObjectInput{Bucket: new(testkit.Bucket), Key: &key, Body: bytes.NewReader(body)}
		if answer, err := client.PutObject(r.Context(), input); err == nil {
			w.Header().Set("ETag", *answer.ETag)
		}
	}
}

func has(header string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.Header.Get(header) != "" }
}

func quotesETag(r *http.Request) bool { return strings.HasPrefix(r.Header.Get("If-Match"), `"`) }

var preconditionFailed = testkit.S3Error(http.StatusPreconditionFailed, "PreconditionFailed")

func namedProbeSteps(t *testing.T, p proxied) {
	unimplemented := testkit.S3Error(http.StatusNotImplemented, "NotImplemented")
	for step, hook := range map[string]testkit.S3Hook{
		"refused If-None-Match: * on a new key":              preconditionFailed.When(has("If-None-Match")),
		"accepted If-None-Match: * on an object that exists": p.overwrite().When(has("If-None-Match")),
		"refused If-Match with the current ETag":             preconditionFailed.When(has("If-Match")),
		"does not implement If-Match":                        unimplemented.When(has("If-Match")),
		"accepted If-Match with an old ETag":                 p.overwrite().When(has("If-Match")),
	} {
		p.Intercept(hook)
		err := storage.CheckWrites(t.Context(), p.store)
		require.ErrorIs(t, err, storage.ErrUnconditional)
		require.Regexp(t, `cannot hold a root: it \Q`+step+`\E.*; upgrade it`, fault.Public(err).Message)
	}
}

func bareETags(t *testing.T, p proxied) {
	p.Intercept(preconditionFailed.When(quotesETag))
	first, err := p.store.Put(t.Context(), "n", []byte("1"), storage.Absent)
	require.NoError(t, err)
	require.NoError(t, storagetest.Increment(t.Context(), p.store, "n"))
	_, err = p.store.Put(t.Context(), "n", []byte("stale"), first)
	require.ErrorIs(t, err, storage.ErrRefused)
	data, _, err := p.sound.Get(t.Context(), "n")
	require.NoError(t, err)
	require.Equal(t, "2", string(data))
}

func ignoredBareETags(t *testing.T, p proxied) {
	ignoring := p.overwrite().When(has("If-Match"))
	p.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if quotesETag(r) {
			preconditionFailed(w, r, server)
		} else {
			ignoring(w, r, server)
		}
	})
	require.ErrorContains(t, storage.CheckWrites(t.Context(), p.store), "accepted If-Match with an old ETag")
}

func tombstonesOnlyWhereNeeded(t *testing.T, p proxied) {
	// This store's probe cannot delete, and so does not learn what a put does to a deleted object.
	isDelete := func(r *http.Request) bool { return r.URL.Query().Has("delete") }
	p.Intercept(testkit.S3Error(http.StatusForbidden, "AccessDenied").When(isDelete))
	for key, store := range map[string]storage.Store{"refs/unproven": p.store, "refs/proven": p.sound} {
		_, err := store.Put(t.Context(), key, []byte("1"), storage.Absent)
		require.NoError(t, err)
		require.NoError(t, store.DeleteSwapped(t.Context(), key))
	}
	require.Equal(t, []string{"refs/unproven"}, storagetest.Keys(t, p.sound, "refs/"))
}
