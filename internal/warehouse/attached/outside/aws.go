package outside

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/apache/iceberg-go"
	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const defaultRegion = "us-east-1"

// awsSettings are what one AWS configuration is made from. What they leave empty comes from the SDK's usual places.
type awsSettings struct {
	profile, region, proxy   string
	keyID, secret, token     string
	roleARN, roleSessionName string
}

// awsSettingsFor reads the keys of a service, such as s3.region, and then those for all, such as client.region.
func awsSettingsFor(service string, properties iceberg.Properties) awsSettings {
	get := func(name string) string { return first(properties, service+"."+name, "client."+name) }
	settings := awsSettings{
		profile: get("profile-name"), region: get("region"), proxy: properties[service+".proxy-uri"],
		roleARN: get("role-arn"), roleSessionName: get("role-session-name"),
	}
	// The three parts of a credential belong together.
	owner := "client."
	if properties[service+".access-key-id"] != "" {
		owner = service + "."
	}
	settings.keyID = properties[owner+"access-key-id"]
	settings.secret = get("secret-access-key")
	settings.token = first(properties, service+".session-token", owner+"session-token")
	return settings
}

// awsConfig is loadAWS for a caller that does not hold the lock.
func (s *stores) awsConfig(ctx context.Context, settings awsSettings) (aws.Config, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loadAWS(ctx, settings)
}

// loadAWS reads the SDK's files and variables once for each settings. Credentials are looked up on first use.
func (s *stores) loadAWS(ctx context.Context, settings awsSettings) (aws.Config, error) {
	if loaded, found := s.aws[settings]; found {
		return loaded, nil
	}
	options, err := settings.options()
	if err != nil {
		return aws.Config{}, err
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		public := fault.Invalid("the AWS configuration cannot be read")
		return aws.Config{}, fault.Because(public, errors.New(err.Error()))
	}
	// The SDK has added any certificates of AWS_CA_BUNDLE. It would give each client a copy of this pool.
	if built, ok := loaded.HTTPClient.(*awshttp.BuildableClient); ok {
		loaded.HTTPClient = s.newPool(built.GetTransport())
	}
	if settings.roleARN != "" {
		client := sts.NewFromConfig(loaded, func(o *sts.Options) { o.Region = cmp.Or(o.Region, defaultRegion) })
		role := stscreds.NewAssumeRoleProvider(client, settings.roleARN, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = cmp.Or(settings.roleSessionName, "graphkeep")
		})
		loaded.Credentials = aws.NewCredentialsCache(role, renewEarly)
	}
	s.aws[settings] = loaded
	return loaded, nil
}

func renewEarly(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewalMargin }

func (s awsSettings) options() ([]func(*config.LoadOptions) error, error) {
	pool := storage.NewHTTPClient()
	if s.proxy != "" {
		proxy, err := url.Parse(s.proxy)
		if err != nil {
			return nil, fault.Invalid("the proxy-uri setting is not a URL")
		}
		pool = pool.WithTransportOptions(func(t *http.Transport) { t.Proxy = http.ProxyURL(proxy) })
	}
	options := []func(*config.LoadOptions) error{
		config.WithHTTPClient(pool), config.WithLogger(logging.Nop{}),
		config.WithRegion(s.region), config.WithSharedConfigProfile(s.profile),
	}
	if (s.keyID == "") != (s.secret == "") {
		return nil, fault.Invalid("an AWS credential needs both access-key-id and secret-access-key")
	}
	if s.keyID != "" {
		static := credentials.NewStaticCredentialsProvider(s.keyID, s.secret, s.token)
		options = append(options, config.WithCredentialsProvider(static))
	}
	return options, nil
}

// catalogCredentials gives a failure to obtain credentials its condition.
type catalogCredentials struct{ aws.CredentialsProvider }

func (c catalogCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	found, err := c.CredentialsProvider.Retrieve(ctx)
	if err != nil {
		err = because(errNoCredential, errors.New(err.Error()))
	}
	return found, err
}
