package storage

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"iter"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const (
	// A worker heartbeats while it waits for storage, so only these end a request that hangs.
	answerTimeout  = 30 * time.Second
	requestTimeout = 3 * time.Minute
	// idleConnections covers the widest fan-out of reads, so that each burst reuses the last one's.
	idleConnections = 128
	// deleteBatch is the most keys that S3 takes in one request.
	deleteBatch = 1000
)

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{2,254}$`)

// S3 is a Store under a prefix of a bucket, on Amazon S3 or on a server that speaks its protocol.
type S3 struct {
	client *s3.Client
	bucket string
	// prefix is empty or ends in a slash.
	prefix string
	// foreign is set for a bucket that is not a root.
	foreign bool
	retry   *Retrier

	// quirks is nil until conditional writes have been tried out.
	quirks   atomic.Pointer[quirks]
	checking chan struct{}
}

// connectS3 returns the store at "bucket/prefix", configured as the AWS SDK's own variables and files say.
func connectS3(ctx context.Context, place string) (Store, error) {
	bucket, prefix, _ := strings.Cut(strings.TrimSuffix(place, "/"), "/")
	if !bucketName.MatchString(bucket) {
		return nil, fault.Invalid("an S3 root starts with a bucket's name, as in s3://BUCKET/PREFIX; the endpoint and credentials go in the AWS variables")
	}
	if prefix != "" {
		// Iceberg readers parse locations as URLs.
		if !isKey(prefix) || strings.ContainsAny(prefix, "?#") {
			return nil, fault.Invalid("the prefix of an S3 root has no empty, . or .. part, and no ? or #")
		}
		prefix += "/"
	}
	loaded, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(NewHTTPClient()))
	if err != nil {
		return nil, fault.Because(fault.Invalid("the AWS configuration cannot be read"), opaque(err))
	}
	store := newS3(loaded, bucket, addressingOf(ctx))
	store.prefix = prefix
	return store, nil
}

// NewHTTPClient returns a connection pool, with timeouts, that suits an object store.
func NewHTTPClient() *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().WithTimeout(requestTimeout).WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConns, t.MaxIdleConnsPerHost, t.ResponseHeaderTimeout = idleConnections, idleConnections, answerTimeout
	})
}

func newS3(loaded aws.Config, bucket string, options ...func(*s3.Options)) *S3 {
	usual := func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1")
		// A server of one's own seldom has a DNS name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
		// The SDK would write to stderr, past the log and its format.
		o.Logger = logging.Nop{}
		if !aws.IsCredentialsProvider(o.Credentials, aws.AnonymousCredentials{}) {
			o.Credentials = namedCredentials{o.Credentials}
		}
		// The SDK would not repeat an answer that breaks off, and would report a put that met its own copy as refused.
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
	}
	client := s3.NewFromConfig(loaded, append([]func(*s3.Options){usual}, options...)...)
	retry := NewRetrier(ObjectStore, worthRepeating)
	retry.maxAttempts = loaded.RetryMaxAttempts
	return &S3{client: client, bucket: bucket, retry: retry, checking: make(chan struct{}, 1)}
}

// NewBucket returns the whole of a bucket that is not a root. It sends no request, and never tries out conditional
// writes there. Others chose its keys, so they need not be clean paths.
func NewBucket(loaded aws.Config, bucket string, options ...func(*s3.Options)) (Objects, error) {
	if !bucketName.MatchString(bucket) {
		return nil, fault.Invalid("an S3 location does not start with a bucket's name")
	}
	store := newS3(loaded, bucket, options...)
	store.foreign = true
	store.quirks.Store(&quirks{})
	return &objectsOnly{store}, nil
}

// objectsOnly hides the swaps of a store on which they were not tried out.
type objectsOnly struct{ Objects }

func (s *S3) holds(key string) bool {
	if s.foreign {
		return key != "" && !strings.HasSuffix(key, "/")
	}
	return isKey(key)
}

func isKey(key string) bool { return fs.ValidPath(key) && key != "." }

// Location implements Store.
func (s *S3) Location(key string) string {
	return strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix+key, "/")
}

// name returns the object's name in the bucket.
func (s *S3) name(key string) (*string, error) {
	if !s.holds(key) {
		return nil, fmt.Errorf("key %q: %w", key, fs.ErrInvalid)
	}
	return new(s.prefix + key), nil
}

// Sync implements Store. An object is durable once its upload is answered.
func (*S3) Sync(context.Context, []string) error { return nil }

// List implements Store.
func (s *S3) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	if prefix == "/" {
		prefix = ""
	}
	return func(yield func(Object, error) bool) {
		pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: new(s.prefix + prefix)})
		for pages.HasMorePages() {
			var page *s3.ListObjectsV2Output
			err := s.retry.Do(ctx, func() (err error) {
				page, err = pages.NextPage(ctx)
				return err
			})
			if err != nil {
				yield(Object{}, s.failure(ctx, "list", prefix, err))
				return
			}
			for _, listed := range page.Contents {
				// Other tools leave markers of folders, which are no objects of ours.
				key := strings.TrimPrefix(aws.ToString(listed.Key), s.prefix)
				if s.holds(key) && !yield(Object{key, aws.ToInt64(listed.Size), aws.ToTime(listed.LastModified)}, nil) {
					return
				}
			}
		}
	}
}

// Delete implements Store.
func (s *S3) Delete(ctx context.Context, keys []string) error {
	for batch := range slices.Chunk(keys, deleteBatch) {
		if err := s.checkConditions(ctx); err != nil {
			return err
		}
		if err := s.delete(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (s *S3) delete(ctx context.Context, keys []string) (err error) {
	objects := make([]types.ObjectIdentifier, len(keys))
	for i, key := range keys {
		if objects[i].Key, err = s.name(key); err != nil {
			return err
		}
	}
	err = s.retry.Do(ctx, func() (err error) {
		objects, err = s.sendDelete(ctx, objects)
		return err
	})
	if err != nil {
		return s.failure(ctx, "delete", strings.TrimPrefix(aws.ToString(objects[0].Key), s.prefix), err)
	}
	return nil
}

// sendDelete returns the objects that may still be there, and why the first of them is.
func (s *S3) sendDelete(ctx context.Context, objects []types.ObjectIdentifier) ([]types.ObjectIdentifier, error) {
	input := &s3.DeleteObjectsInput{Bucket: &s.bucket, Delete: &types.Delete{Objects: objects}}
	// Many servers demand Content-MD5 here, which the SDK has replaced with a checksum of its own.
	answer, err := s.client.DeleteObjects(ctx, input, s3.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware))
	if err != nil {
		return objects, err
	}
	if slices.ContainsFunc(answer.Deleted, func(o types.DeletedObject) bool { return aws.ToBool(o.DeleteMarker) }) {
		noteVersionKept(ctx)
	}
	// The request succeeds even if none of its keys was deleted.
	var left []types.ObjectIdentifier
	for _, failed := range answer.Errors {
		code := aws.ToString(failed.Code)
		if code == noSuchKey {
			continue
		}
		// Only what was asked for is ever sent again, whatever the answer names.
		i := slices.IndexFunc(objects, func(o types.ObjectIdentifier) bool { return *o.Key == aws.ToString(failed.Key) })
		cause := &smithy.GenericAPIError{Code: code, Message: aws.ToString(failed.Message)}
		if i < 0 {
			return objects, cause
		}
		if err == nil {
			err = cause
		}
		left = append(left, objects[i])
	}
	return left, err
}
