package outside

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync"

	gcs "cloud.google.com/go/storage"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const gcsTokenKey = "gcs.oauth2.token"

type gcsSettings struct {
	bucket, host, token string
	// payer is the project that is billed for a requester-pays bucket.
	payer     string
	anonymous bool
}

func (s *stores) openGCS(ctx context.Context, bucket string, a access) (storage.Objects, error) {
	p := a.properties
	settings := gcsSettings{
		bucket: bucket, host: withScheme(p["gcs.service.host"]), token: p[gcsTokenKey],
		// gcsfs takes this token to mean none.
		anonymous: isTrue(p["gcs.no-auth"]) || p[gcsTokenKey] == "anon",
	}
	if isTrue(p["gcs.requester-pays"]) {
		settings.payer = p["gcs.project-id"]
	}
	return share(s.gcs, settings, a, func() (storage.Objects, error) {
		pool := *s.blobPool
		pool.Transport = s.gcsTransport(settings, a)
		// The transport authenticates, so the SDK must look for no credentials.
		options := []option.ClientOption{
			option.WithHTTPClient(&pool), option.WithoutAuthentication(), gcs.WithJSONReads(),
		}
		if settings.host != "" {
			options = append(options, option.WithEndpoint(strings.TrimRight(settings.host, "/")+"/storage/v1/"))
		}
		client, err := gcs.NewClient(ctx, options...)
		if err != nil {
			return nil, fault.Because(fault.Invalid("the gcs settings cannot be used"), err)
		}
		handle := client.Bucket(bucket).Retryer(gcs.WithPolicy(gcs.RetryNever))
		if settings.payer != "" {
			handle = handle.UserProject(settings.payer)
		}
		return newBlobs(gcsBucket{handle}, "gs://"+bucket, a), nil
	})
}

func (s *stores) gcsTransport(settings gcsSettings, a access) http.RoundTripper {
	token := func(ctx context.Context) (string, error) {
		switch {
		case a.vended != nil:
			vended, err := a.vended(ctx)
			return vended[gcsTokenKey], err
		case settings.anonymous:
			return "", nil
		case settings.token != "":
			return settings.token, nil
		}
		return s.google.token()
	}
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		bearer, err := token(request.Context())
		if err != nil {
			if request.Body != nil {
				_ = request.Body.Close() // nothing was read
			}
			return nil, err
		}
		if bearer != "" {
			request = request.Clone(request.Context())
			request.Header.Set("Authorization", "Bearer "+bearer)
		}
		return s.blobPool.Transport.RoundTrip(request)
	})
}

// googleDefault is Google's Application Default Credentials, looked up when the first request needs them.
type googleDefault struct {
	mu     sync.Mutex
	source oauth2.TokenSource
}

func (g *googleDefault) token() (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.source == nil {
		// The source keeps its context for every later token.
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: answerTimeout})
		source, err := google.DefaultTokenSource(ctx, gcs.ScopeReadWrite)
		if err != nil {
			return "", because(errStoreNoCredentials, err)
		}
		g.source = source
	}
	token, err := g.source.Token()
	if err != nil {
		return "", because(errStoreNoCredentials, err)
	}
	return token.AccessToken, nil
}

type gcsBucket struct{ handle *gcs.BucketHandle }

func (b gcsBucket) size(ctx context.Context, key string) (int64, error) {
	attributes, err := b.handle.Object(key).Attrs(ctx)
	if err != nil {
		return 0, err
	}
	return attributes.Size, nil
}

func (b gcsBucket) download(ctx context.Context, key string, offset, length int64) (io.ReadCloser, int64, error) {
	reader, err := b.handle.Object(key).NewRangeReader(ctx, offset, length)
	if err != nil {
		return nil, 0, err
	}
	return reader, reader.Attrs.Size, nil
}

func (b gcsBucket) upload(ctx context.Context, key string, content io.Reader) error {
	// To end the context is the only way to abandon a writer.
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	// The name is new, so repeating a request does no harm.
	object := b.handle.Object(key).Retryer(gcs.WithPolicy(gcs.RetryAlways), gcs.WithMaxAttempts(uploadTries))
	writer := object.NewWriter(ctx)
	writer.ChunkSize, writer.ContentType = uploadBlock, "application/octet-stream"
	_, err := io.Copy(writer, content)
	if err != nil {
		return err
	}
	return writer.Close()
}

func (b gcsBucket) page(ctx context.Context, prefix, token string) ([]storage.Object, string, error) {
	var listed []*gcs.ObjectAttrs
	query := &gcs.Query{Prefix: prefix, Projection: gcs.ProjectionNoACL}
	next, err := iterator.NewPager(b.handle.Objects(ctx, query), listingPage, token).NextPage(&listed)
	objects := make([]storage.Object, len(listed))
	for i, attributes := range listed {
		objects[i] = storage.Object{Key: attributes.Name, Size: attributes.Size, Modified: attributes.Updated}
	}
	return objects, next, err
}

func (b gcsBucket) remove(ctx context.Context, key string) error {
	return b.handle.Object(key).Delete(ctx)
}

func (gcsBucket) cause(err error) error {
	answer, answered := errors.AsType[*googleapi.Error](err)
	switch {
	case errors.Is(err, gcs.ErrBucketNotExist), answered && strings.Contains(answer.Error(), "bucket does not exist"):
		return errStoreNoBucket
	case errors.Is(err, gcs.ErrObjectNotExist):
		return fs.ErrNotExist
	case answered:
		return statusCause(answer.Code)
	}
	return nil
}
