package storage

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"iter"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const (
	// s3Attempts is how often a request that is safe to repeat is sent.
	s3Attempts = 5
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

	checked  atomic.Bool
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
	transport := awshttp.NewBuildableClient().WithTimeout(requestTimeout).WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConns, t.MaxIdleConnsPerHost, t.ResponseHeaderTimeout = idleConnections, idleConnections, answerTimeout
	})
	loaded, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(transport))
	if err != nil {
		return nil, fault.Because(fault.Invalid("the AWS configuration cannot be read"), opaque(err))
	}
	client := s3.NewFromConfig(loaded, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1")
		// A server of one's own seldom has a DNS name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
		o.DisableLogOutputChecksumValidationSkipped = true
		o.Credentials = namedCredentials{o.Credentials}
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
			r.MaxAttempts, r.RateLimiter = s3Attempts, ratelimit.None
			r.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) { return backoff(attempt), nil })
		})
	})
	return &S3{client: client, bucket: bucket, prefix: prefix, checking: make(chan struct{}, 1)}, nil
}

// backoff is the pause after a failed attempt: about 75 ms at first, and at most 3.2 s.
func backoff(attempt int) time.Duration {
	least := 25 * time.Millisecond << min(attempt, 6)
	return least + rand.N(least)
}

func isKey(key string) bool { return fs.ValidPath(key) && key != "." }

// Location implements Store.
func (s *S3) Location(key string) string {
	return strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix+key, "/")
}

// name returns the object's name in the bucket.
func (s *S3) name(key string) (*string, error) {
	if !isKey(key) {
		return nil, fmt.Errorf("key %q: %w", key, fs.ErrInvalid)
	}
	return new(s.prefix + key), nil
}

// Sync implements Store. An object is durable once its upload is answered.
func (*S3) Sync(context.Context, []string) error { return nil }

// List implements Store.
func (s *S3) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: new(s.prefix + prefix)})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(Object{}, s.failure(ctx, "list", prefix, err))
				return
			}
			for _, listed := range page.Contents {
				// Other tools leave markers of folders, which are no objects of ours.
				key := strings.TrimPrefix(aws.ToString(listed.Key), s.prefix)
				if isKey(key) && !yield(Object{key, aws.ToInt64(listed.Size), aws.ToTime(listed.LastModified)}, nil) {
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
	answer, err := s.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &s.bucket, Delete: &types.Delete{Objects: objects, Quiet: new(true)}})
	if err != nil {
		return s.failure(ctx, "delete", keys[0], err)
	}
	// The request succeeds even if none of its keys was deleted.
	for _, failed := range answer.Errors {
		if code := aws.ToString(failed.Code); code != noSuchKey {
			key := strings.TrimPrefix(aws.ToString(failed.Key), s.prefix)
			return s.failure(ctx, "delete", key, &smithy.GenericAPIError{Code: code, Message: aws.ToString(failed.Message)})
		}
	}
	return nil
}
