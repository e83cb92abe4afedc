package outside

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	endpoints "github.com/aws/smithy-go/endpoints"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

type s3Settings struct {
	awsSettings
	bucket, endpoint string
	anonymous        bool
	// virtualHosts and paths each force a way of naming the bucket.
	virtualHosts, paths bool
}

func (s *stores) openS3(ctx context.Context, bucket string, a access) (storage.Objects, error) {
	p := a.properties
	pathStyle := p["s3.path-style-access"]
	settings := s3Settings{
		awsSettings:  awsSettingsFor("s3", p),
		bucket:       bucket,
		endpoint:     withScheme(p["s3.endpoint"]),
		anonymous:    isTrue(p["s3.anonymous"]),
		virtualHosts: isTrue(p["s3.force-virtual-addressing"]) || strings.EqualFold(pathStyle, "false"),
		paths:        isTrue(pathStyle),
	}
	signsRemotely := isTrue(p["s3.remote-signing-enabled"]) || p["s3.signer"] != ""
	switch {
	case a.vended != nil:
		settings.awsSettings = awsSettings{region: settings.region, proxy: settings.proxy}
	case signsRemotely && cmp.Or(settings.keyID, settings.profile, settings.roleARN) == "":
		return nil, fault.Invalid("the catalog asks for remote signing of S3 requests, which is not supported; " +
			"have it vend credentials, or set s3.access-key-id and s3.secret-access-key")
	}
	return share(s.s3, settings, a, func() (storage.Objects, error) {
		loaded, err := s.loadAWS(ctx, settings.awsSettings)
		if err != nil {
			return nil, err
		}
		switch {
		case a.vended != nil:
			loaded.Credentials = aws.CredentialsProviderFunc(a.awsCredentials)
		case settings.anonymous:
			loaded.Credentials = aws.AnonymousCredentials{}
		}
		return storage.NewBucket(loaded, bucket, settings.apply)
	})
}

// withScheme completes an endpoint that is only a host, as Arrow does.
func withScheme(endpoint string) string {
	if endpoint == "" || strings.Contains(endpoint, "://") {
		return endpoint
	}
	return "https://" + endpoint
}

func (a access) awsCredentials(ctx context.Context) (aws.Credentials, error) {
	vended, err := a.vended(ctx)
	return aws.Credentials{
		AccessKeyID:     vended["s3.access-key-id"],
		SecretAccessKey: vended["s3.secret-access-key"],
		SessionToken:    vended["s3.session-token"],
	}, err
}

func (s s3Settings) apply(o *s3.Options) {
	if s.endpoint != "" {
		o.BaseEndpoint = &s.endpoint
		// Many servers that speak S3's protocol reject the SDK's optional checksums.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	}
	o.UsePathStyle = s.paths || o.BaseEndpoint != nil && !s.virtualHosts
	finder := &regionFinder{pool: o.HTTPClient, resolver: s3.NewDefaultEndpointResolverV2()}
	finder.region.Store(new(o.Region))
	o.HTTPClient, o.EndpointResolverV2 = finder, finder
}

// regionFinder learns a bucket's region from the first answer that names another. A catalog's buckets may be in
// several, and PyIceberg finds them too.
type regionFinder struct {
	pool     s3.HTTPClient
	resolver s3.EndpointResolverV2
	region   atomic.Pointer[string]
}

func (f *regionFinder) ResolveEndpoint(ctx context.Context, p s3.EndpointParameters) (endpoints.Endpoint, error) {
	p.Region = f.region.Load()
	return f.resolver.ResolveEndpoint(ctx, p)
}

func (f *regionFinder) Do(request *http.Request) (*http.Response, error) {
	answer, err := f.pool.Do(request)
	if err != nil {
		return nil, err
	}
	region := answer.Header.Get("X-Amz-Bucket-Region")
	misplaced := answer.StatusCode >= http.StatusMultipleChoices && answer.StatusCode <= http.StatusBadRequest
	if !misplaced || region == "" {
		return answer, nil
	}
	signedForIt := strings.Contains(request.Header.Get("Authorization"), "/"+region+"/")
	if signedForIt || strings.Contains(request.URL.Host, "."+region+".") {
		return answer, nil
	}
	f.region.Store(&region)
	_ = answer.Body.Close() // nothing in it is needed
	// The store repeats a request that got no answer.
	return nil, fmt.Errorf("the bucket is in the region %s", region)
}
