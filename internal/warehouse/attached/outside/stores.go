package outside

import (
	"context"
	"net/http"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/apache/iceberg-go"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/graphkeep/graphkeep/internal/storage"
)

// access is how a table reaches a store.
type access struct {
	properties iceberg.Properties
	// vended returns the credential of the moment. It is nil if the catalog vended none.
	vended func(context.Context) (iceberg.Properties, error)
}

// stores holds what the tables of a catalog share: connection pools, credential look-ups, and the stores that use the
// user's own credentials. A store with vended credentials is kept by its Table alone, and goes with it.
type stores struct {
	mu    sync.Mutex
	aws   map[awsSettings]aws.Config
	s3    map[s3Settings]storage.Objects
	gcs   map[gcsSettings]storage.Objects
	azure map[azureSettings]storage.Objects
	pools []*http.Client
	// blobPool serves GCS and Azure.
	blobPool   *http.Client
	google     googleDefault
	identities map[azureIdentity]azcore.TokenCredential
}

func newStores() *stores {
	s := &stores{
		aws:        map[awsSettings]aws.Config{},
		s3:         map[s3Settings]storage.Objects{},
		gcs:        map[gcsSettings]storage.Objects{},
		azure:      map[azureSettings]storage.Objects{},
		identities: map[azureIdentity]azcore.TokenCredential{},
	}
	s.blobPool = s.newPool(storage.NewHTTPClient().GetTransport())
	return s
}

// newPool is called with the lock held.
func (s *stores) newPool(transport *http.Transport) *http.Client {
	pool := &http.Client{
		Transport:     transport,
		Timeout:       storage.NewHTTPClient().GetTimeout(),
		CheckRedirect: followNoRedirect,
	}
	s.pools = append(s.pools, pool)
	return pool
}

func followNoRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

func (s *stores) open(ctx context.Context, b bucket, a access) (storage.Objects, error) {
	// What is opened outlives the call.
	ctx = context.WithoutCancel(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch b.scheme {
	case "s3":
		return s.openS3(ctx, b.authority, a)
	case "gs":
		return s.openGCS(ctx, b.authority, a)
	}
	return s.openAzure(b.authority, a)
}

// share returns the store that is kept under settings, and opens it if need be.
func share[S comparable](
	kept map[S]storage.Objects, settings S, a access, open func() (storage.Objects, error),
) (storage.Objects, error) {
	if a.vended != nil {
		return open()
	}
	if store, found := kept[settings]; found {
		return store, nil
	}
	store, err := open()
	if err != nil {
		return nil, err
	}
	kept[settings] = store
	return store, nil
}

func (s *stores) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pool := range s.pools {
		pool.CloseIdleConnections()
	}
}
