package outside

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	errRelative   fault.Condition = "a location is neither an absolute path nor a URL, or has a .. part"
	errOtherStore fault.Condition = "a location is not on local disk, S3, GCS or Azure"
)

// Table is a table as it was when it was loaded. It is safe for concurrent use.
type Table struct {
	Metadata         table.Metadata
	MetadataLocation string

	stores *stores
	// properties are the storage settings. The table's own properties are not among them, or whoever may set
	// those could send this process's credentials to any endpoint.
	properties iceberg.Properties
	// lease is nil unless the catalog vended credentials.
	lease *lease

	mu      sync.Mutex
	located map[scope]storage.Objects
}

// bucket is an S3 or GCS bucket, or an Azure container.
type bucket struct{ scheme, authority string }

// scope is the part of a bucket that one credential opens.
type scope struct {
	bucket
	vended bool
	prefix string
}

// Locate returns the store that holds a location, with this table's credentials, and the key in it. The store is a
// whole bucket or container, or the local file system, and store.Location(key) is storage.Normal(location). For a
// directory, key+"/" is a prefix to list. It sends no request. Stores can be compared, and used as keys of a map.
func (t *Table) Locate(ctx context.Context, location string) (store storage.Objects, key string, err error) {
	normal := storage.Normal(location)
	if path, local := strings.CutPrefix(normal, "/"); local {
		if strings.Contains(normal+"/", "/../") {
			return nil, "", unusable(errRelative, location)
		}
		return storage.Disk{}, path, nil
	}
	scheme, rest, isURL := strings.Cut(normal, "://")
	authority, key, _ := strings.Cut(rest, "/")
	switch {
	case !isURL || authority == "" || scheme == "file":
		return nil, "", unusable(errRelative, location)
	case scheme != "s3" && scheme != "gs" && scheme != "abfss":
		return nil, "", unusable(errOtherStore, location)
	}
	store, err = t.store(ctx, bucket{scheme, authority}, normal)
	if err != nil {
		return nil, "", secretsIn(t.properties).hide(err)
	}
	return store, key, nil
}

func unusable(why fault.Condition, location string) error {
	cause := fmt.Errorf("%w (%q: %w)", why, secrets{}.scrub(location), fs.ErrInvalid)
	return fault.Because(fault.Invalid("the table's files cannot be reached"), cause)
}

func (t *Table) store(ctx context.Context, b bucket, location string) (storage.Objects, error) {
	where := scope{bucket: b}
	if t.lease != nil {
		where.prefix, where.vended = t.lease.covers(location)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if store, found := t.located[where]; found {
		return store, nil
	}
	access := access{properties: t.properties}
	if where.vended {
		access = t.lease.access(t.properties, location)
	}
	store, err := t.stores.open(ctx, b, access)
	if err != nil {
		return nil, err
	}
	if t.located == nil {
		t.located = map[scope]storage.Objects{}
	}
	t.located[where] = store
	return store, nil
}
