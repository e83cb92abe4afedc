package attached

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached/outside"
)

// A staged file's key is its table's, escaped, a space and its location.
// Only the table leads to the credentials for it.

func stagedKey(tableKey, location string) string { return url.PathEscape(tableKey) + " " + location }

// splitKey reports false for a key of the journal.
func splitKey(key string) (tableKey, location string, staged bool) {
	escaped, location, staged := strings.Cut(key, " ")
	tableKey, _ = url.PathUnescape(escaped) // stagedKey escaped it
	return tableKey, location, staged
}

// files is where a table's own properties say that its files go.
type files struct {
	catalog *Catalog
	key     string
	table   *outside.Table
	paths   tables.Paths
	// scatters says that data files are spread over many prefixes, for the sake of an object store's rate limits.
	scatters bool
}

func (c *Catalog) newFiles(key string, loaded *outside.Table) *files {
	scatters := strings.EqualFold(loaded.Metadata.Properties()[table.ObjectStoreEnabledKey], "true")
	return &files{c, key, loaded, tables.PathsOf(loaded.Metadata), scatters}
}

func (f *files) Read(ctx context.Context, location string) ([]byte, error) {
	store, key, err := f.table.Locate(ctx, location)
	if err != nil {
		return nil, err
	}
	return store.Read(ctx, key)
}

func (f *files) Open(ctx context.Context, location string) (storage.Reader, error) {
	store, key, err := f.table.Locate(ctx, location)
	if err != nil {
		return nil, err
	}
	return store.Open(ctx, key)
}

func (f *files) Key(folder tables.Folder, name string) string {
	name = cmp.Or(f.catalog.options.Nonce, "graphkeep") + "-" + name
	switch {
	case folder != tables.DataFolder:
		return stagedKey(f.key, f.paths.Metadata+"/"+name)
	case f.scatters:
		return stagedKey(f.key, f.paths.Data+scatter(name))
	}
	return stagedKey(f.key, f.paths.Data+"/"+name)
}

// scatter puts a name under Iceberg's hash of it. The library is not given the table's path, which it would escape.
func scatter(name string) string {
	properties := iceberg.Properties{table.ObjectStoreEnabledKey: "true", table.WriteDataPathKey: "/"}
	provider, _ := table.LoadLocationProvider("/", properties) // both are valid URLs
	return provider.NewDataLocation(name)
}

func (*files) Location(key string) string {
	_, location, _ := splitKey(key)
	return location
}

func (f *files) Create(ctx context.Context, key string) (storage.Writer, error) {
	store, key, err := f.table.Locate(ctx, f.Location(key))
	if err != nil {
		return nil, err
	}
	f.catalog.writtenTo.Store(f.key, f.table)
	return store.Create(ctx, key)
}

func (*files) Moved(location string) (string, bool) { return location, false }

// staging is the journal, and beside it the staged files of every table, which it can only sync and delete.
type staging struct {
	storage.Store
	catalog *Catalog
}

// Staging implements warehouse.Warehouse.
func (c *Catalog) Staging() storage.Store { return staging{c.options.Journal, c} }

func (s staging) Sync(ctx context.Context, keys []string) error {
	return s.each(ctx, keys, storage.Objects.Sync)
}

func (s staging) Delete(ctx context.Context, keys []string) error {
	return s.each(ctx, keys, storage.Objects.Delete)
}

func (s staging) each(
	ctx context.Context, keys []string, act func(storage.Objects, context.Context, []string) error,
) error {
	var own []string
	locations := map[string][]string{}
	for _, key := range keys {
		if tableKey, location, staged := splitKey(key); staged {
			locations[tableKey] = append(locations[tableKey], location)
		} else {
			own = append(own, key)
		}
	}
	var failures error
	for tableKey, ofTable := range locations {
		t, err := s.catalog.tableOfStaged(ctx, tableKey)
		if err == nil {
			err = storage.EachStore(ctx, t.Locate, ofTable, act)
		}
		failures = errors.Join(failures, err)
	}
	if len(own) > 0 {
		failures = errors.Join(failures, act(s.Store, ctx, own))
	}
	return failures
}

func (c *Catalog) tableOfStaged(ctx context.Context, key string) (*outside.Table, error) {
	if known, found := c.writtenTo.Load(key); found {
		return known.(*outside.Table), nil
	}
	t, err := c.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	return t.outside, nil
}
