package storage_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// The MinIO of these tests demands Content-MD5 on a delete, and ignores If-Match on a missing object.
func TestMinIO(t *testing.T) {
	server := testkit.StartMinIO(t)
	t.Run("conforms", func(t *testing.T) {
		if testing.Short() {
			t.Skip("it is slow, and the same client code runs on the other server")
		}
		storagetest.Conform(t, func(t *testing.T) storage.Store { return server.Connect(t, testkit.NewS3Root()) })
	})
	t.Run("a put that races a delete does not outlast it", func(t *testing.T) {
		root, proxy := testkit.NewS3Root(), server.Proxy(t)
		deleter, writer := proxy.Connect(t, root), server.Connect(t, root)
		require.NoError(t, storage.CheckWrites(t.Context(), deleter))
		version, err := writer.Put(t.Context(), "ref", []byte("1"), storage.Absent)
		require.NoError(t, err)
		var raced atomic.Value
		var race testkit.S3Hook = func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			next, _ := writer.Put(r.Context(), "ref", []byte("2"), version)
			raced.Store(next)
			server.ServeHTTP(w, r)
		}
		proxy.Intercept(race.Times(1).When(has("If-Match")))
		require.NoError(t, deleter.DeleteSwapped(t.Context(), "ref"))

		require.NotEmpty(t, raced.Load())
		_, err = writer.Put(t.Context(), "ref", []byte("3"), raced.Load().(storage.Version))
		require.ErrorIs(t, err, storage.ErrRefused)
		_, _, err = writer.Get(t.Context(), "ref")
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.Equal(t, []string{"ref"}, storagetest.Keys(t, writer, ""), "no probe stays")
	})
	t.Run("a put past the quota is known not to have landed", func(t *testing.T) {
		_, err := server.Client().CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("small")})
		require.NoError(t, err)
		setQuota(t, server, "small", 1024)
		_, err = server.Connect(t, "s3://small").Put(t.Context(), "ref", noise(2048), storage.Absent)
		require.NotErrorIs(t, err, storage.ErrUnknown)
		require.Contains(t, fault.Public(err).Message, "quota")
	})
	t.Run("a delete tells whether versions are kept", func(t *testing.T) {
		server.NewVersionedBucket(t, "versioned")
		requireDocumentedLifecycle(t, server, "versioned")
		for root, kept := range map[string]bool{testkit.NewS3Root(): false, "s3://versioned": true} {
			store := server.Connect(t, root)
			require.NoError(t, storage.Write(t.Context(), store, "x", []byte("1")))
			ctx, deletes := storage.WatchDeletes(t.Context())
			require.NoError(t, store.Delete(ctx, []string{"x"}))
			require.Equal(t, kept, deletes.VersionsKept(), root)
		}
	})
}

func requireDocumentedLifecycle(t *testing.T, server testkit.S3, bucket string) {
	page, err := os.ReadFile("../../docs/deployment.md")
	require.NoError(t, err)
	rules := regexp.MustCompile(`(?s)--lifecycle-configuration '(.*?)'`).FindSubmatch(page)
	require.NotNil(t, rules)
	input := &s3.PutBucketLifecycleConfigurationInput{Bucket: &bucket}
	require.NoError(t, json.Unmarshal(rules[1], &input.LifecycleConfiguration, json.RejectUnknownMembers(true)))
	withMD5 := s3.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware)
	_, err = server.Client().PutBucketLifecycleConfiguration(t.Context(), input, withMD5)
	require.NoError(t, err)
}

func setQuota(t *testing.T, server testkit.S3, bucket string, bytes int) {
	address := string(server) + "/minio/admin/v3/set-bucket-quota?bucket=" + bucket
	body := fmt.Sprintf(`{"quota": %d, "quotatype": "hard"}`, bytes)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, address, strings.NewReader(body))
	require.NoError(t, err)
	options, digest := server.Client().Options(), fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	credentials, err := options.Credentials.Retrieve(t.Context())
	require.NoError(t, err)
	request.Header.Set("X-Amz-Content-Sha256", digest)
	err = v4.NewSigner().SignHTTP(t.Context(), credentials, request, digest, "s3", options.Region, time.Now())
	require.NoError(t, err)
	answer, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, answer.Body.Close())
	require.Equal(t, http.StatusOK, answer.StatusCode)
}
