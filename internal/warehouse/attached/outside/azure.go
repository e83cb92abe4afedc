package outside

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

type azureSettings struct {
	authority, container, account string
	// host is the account's dfs host, and endpoint the URL of its blob service.
	host, endpoint string

	connection, key, sas, token string
	identity                    azureIdentity
	anonymous                   bool
}

// azureIdentity is a service principal or, without a secret, Azure's default credential.
type azureIdentity struct{ tenant, client, secret string }

func azureSettingsFor(authority string, p iceberg.Properties) azureSettings {
	s := azureSettings{
		authority: authority,
		key:       first(p, "adls.account-key", "adls.auth.shared-key.account.key"),
		token:     p["adls.token"],
		identity:  azureIdentity{p["adls.tenant-id"], p["adls.client-id"], p["adls.client-secret"]},
		anonymous: isTrue(p["adls.anon"]),
	}
	s.container, s.host, _ = strings.Cut(authority, "@")
	s.account, _, _ = strings.Cut(s.host, ".")
	s.account = cmp.Or(s.account, first(p, "adls.account-name", "adls.auth.shared-key.account.name"))
	if !strings.Contains(s.host, ".") {
		s.host = s.account + ".dfs.core.windows.net"
	}
	s.sas = s.forAccount(p, "adls.sas-token")
	s.connection = s.forAccount(p, "adls.connection-string")

	scheme := cmp.Or(p["adls.blob-storage-scheme"], "https") + "://"
	switch service := p["adls.blob-storage-authority"]; {
	case isHTTP(s.connection):
		// Java's connection string is an endpoint.
		s.endpoint, s.connection = s.connection, ""
	case p["adls.account-host"] != "":
		s.endpoint = withScheme(p["adls.account-host"])
	case strings.HasPrefix(service, "."):
		s.endpoint = scheme + s.account + service
	case service != "":
		s.endpoint = scheme + service + "/" + s.account
	default:
		s.endpoint = scheme + s.blobHost()
	}
	return s
}

func (s azureSettings) blobHost() string { return strings.Replace(s.host, ".dfs.", ".blob.", 1) }

// forAccount reads a key that may end in the host or the name of an account.
func (s azureSettings) forAccount(p iceberg.Properties, key string) string {
	return first(p, key+"."+s.host, key+"."+s.blobHost(), key+"."+s.account, key)
}

func (s *stores) openAzure(authority string, a access) (storage.Objects, error) {
	settings := azureSettingsFor(authority, a.properties)
	return share(s.azure, settings, a, func() (storage.Objects, error) {
		client, err := s.azureClient(settings, a)
		if isPublic(err) {
			return nil, err
		}
		if err != nil {
			return nil, fault.Because(fault.Invalid("the adls settings cannot be used"), err)
		}
		return newBlobs(azureContainer{client}, "abfss://"+authority, a), nil
	})
}

func (s *stores) azureClient(settings azureSettings, a access) (*container.Client, error) {
	options := &container.ClientOptions{}
	options.Transport, options.Retry.MaxRetries = s.blobPool, -1
	address := strings.TrimRight(settings.endpoint, "/") + "/" + settings.container
	withToken := func(held func(context.Context) (iceberg.Properties, error)) (*container.Client, error) {
		options.PerRetryPolicies = []policy.Policy{azureToken{settings, held}}
		return container.NewClientWithNoCredential(address, options)
	}
	switch {
	case a.vended == nil && settings.connection != "":
		if !settings.connectionFits() {
			return nil, fault.Invalid("adls.connection-string is for another account than a location names")
		}
		return container.NewClientFromConnectionString(settings.connection, settings.container, options)
	case settings.account == "":
		return nil, fault.Invalid("an Azure location names no account; set adls.account-name")
	case a.vended != nil:
		return withToken(a.vended)
	case settings.key != "":
		key, err := container.NewSharedKeyCredential(settings.account, settings.key)
		if err != nil {
			return nil, err
		}
		return container.NewClientWithSharedKeyCredential(address, key, options)
	case settings.sas != "" || settings.token != "" || settings.anonymous:
		return withToken(func(context.Context) (iceberg.Properties, error) { return a.properties, nil })
	}
	credential, err := s.azureCredential(settings.identity)
	if err != nil {
		return nil, err
	}
	return container.NewClient(address, credential, options)
}

// connectionFits keeps a container of the same name in another account from being read, or emptied.
func (s azureSettings) connectionFits() bool {
	for part := range strings.SplitSeq(s.connection, ";") {
		if name, found := strings.CutPrefix(part, "AccountName="); found && s.account != "" {
			return strings.EqualFold(name, s.account)
		}
	}
	return true
}

// azureCredential is called with the lock held. The credential sends nothing until it is used.
func (s *stores) azureCredential(identity azureIdentity) (azcore.TokenCredential, error) {
	credential, found := s.identities[identity]
	if found {
		return credential, nil
	}
	var err error
	if identity.secret == "" {
		credential, err = azidentity.NewDefaultAzureCredential(nil)
	} else {
		credential, err = azidentity.NewClientSecretCredential(identity.tenant, identity.client, identity.secret, nil)
	}
	if err != nil {
		return nil, err
	}
	s.identities[identity] = namedAzureCredential{credential}
	return s.identities[identity], nil
}

// namedAzureCredential gives a failure to obtain a token its condition.
type namedAzureCredential struct{ azcore.TokenCredential }

func (c namedAzureCredential) GetToken(ctx context.Context, o policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := c.TokenCredential.GetToken(ctx, o)
	if err != nil {
		err = because(errStoreNoCredentials, err)
	}
	return token, err
}

// azureToken adds the SAS or bearer token of the moment to each request.
type azureToken struct {
	settings azureSettings
	held     func(context.Context) (iceberg.Properties, error)
}

func (t azureToken) Do(request *policy.Request) (*http.Response, error) {
	raw := request.Raw()
	p, err := t.held(raw.Context())
	if err != nil {
		return nil, err
	}
	if sas := strings.TrimPrefix(t.settings.forAccount(p, "adls.sas-token"), "?"); sas != "" {
		// Each attempt has its own copy of the request.
		raw.URL.RawQuery = strings.TrimPrefix(raw.URL.RawQuery+"&"+sas, "&")
	} else if p["adls.token"] != "" {
		raw.Header.Set("Authorization", "Bearer "+p["adls.token"])
	}
	return request.Next()
}

type azureContainer struct{ client *container.Client }

func (c azureContainer) size(ctx context.Context, key string) (int64, error) {
	properties, err := c.client.NewBlobClient(key).GetProperties(ctx, nil)
	return valueOf(properties.ContentLength), err
}

func (c azureContainer) download(ctx context.Context, key string, offset, length int64) (io.ReadCloser, int64, error) {
	options := &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: offset, Count: max(length, 0)}}
	answer, err := c.client.NewBlobClient(key).DownloadStream(ctx, options)
	if err != nil {
		return nil, 0, err
	}
	_, total, _ := strings.Cut(valueOf(answer.ContentRange), "/")
	size, err := strconv.ParseInt(total, 10, 64)
	if err != nil {
		size = valueOf(answer.ContentLength)
	}
	return answer.Body, size, nil
}

func (c azureContainer) upload(ctx context.Context, key string, content io.Reader) error {
	ctx = policy.WithRetryOptions(ctx, policy.RetryOptions{
		MaxRetries: uploadTries - 1, RetryDelay: 200 * time.Millisecond, MaxRetryDelay: 20 * time.Second,
	})
	options := &blockblob.UploadStreamOptions{BlockSize: uploadBlock, Concurrency: 3}
	_, err := c.client.NewBlockBlobClient(key).UploadStream(ctx, content, options)
	return err
}

func (c azureContainer) page(ctx context.Context, prefix, token string) ([]storage.Object, string, error) {
	options := &container.ListBlobsFlatOptions{Prefix: &prefix, Include: container.ListBlobsInclude{Metadata: true}}
	if token != "" {
		options.Marker = &token
	}
	page, err := c.client.NewListBlobsFlatPager(options).NextPage(ctx)
	if err != nil {
		return nil, "", err
	}
	var objects []storage.Object
	for _, item := range valueOf(page.Segment).BlobItems {
		// An account with a hierarchical namespace lists its directories too.
		if strings.EqualFold(valueOf(item.Metadata["hdi_isfolder"]), "true") {
			continue
		}
		properties := valueOf(item.Properties)
		objects = append(objects, storage.Object{
			Key: valueOf(item.Name), Size: valueOf(properties.ContentLength),
			Modified: valueOf(properties.LastModified),
		})
	}
	return objects, valueOf(page.NextMarker), nil
}

func (c azureContainer) remove(ctx context.Context, key string) error {
	_, err := c.client.NewBlobClient(key).Delete(ctx, nil)
	return err
}

func (azureContainer) cause(err error) error {
	answer, answered := errors.AsType[*azcore.ResponseError](err)
	switch {
	case !answered:
		return nil
	case bloberror.HasCode(err, bloberror.BlobNotFound):
		return fs.ErrNotExist
	case bloberror.HasCode(err, bloberror.ContainerNotFound):
		return errStoreNoBucket
	case bloberror.HasCode(err, bloberror.AuthenticationFailed):
		return errStoreRejected
	}
	return statusCause(answer.StatusCode)
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
