// Package attached makes someone else's Iceberg catalog a warehouse. Its writers know nothing of Graphkeep, so there
// is no gate and no commit across tables: each table publishes alone, and a lost answer is settled from its metadata.
package attached

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/rules"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tablekey"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached/outside"
)

// cacheBytes is the budget of the cache of a catalog that is given none.
const cacheBytes = 128 << 20

// Options describe an attached catalog.
type Options struct {
	contract.CatalogDeclaration
	Connection *Connection
	Rules      rules.Set
	// Journal is the catalog's part of a root. It is nil if runs are not recorded, and so have one attempt each.
	Journal storage.Store
	Cache   *cache.Cache
	// Nonce is that of the run which uses the catalog, and empty for a reader.
	Nonce string
}

// Catalog implements warehouse.Warehouse.
type Catalog struct {
	options Options
	// writtenTo holds, by key, the tables in which this handle has staged files.
	// One may be dropped before they are deleted.
	writtenTo *sync.Map
}

// New makes no connection.
func New(options Options) *Catalog {
	if options.Cache == nil {
		options.Cache = cache.New(cacheBytes)
	}
	return &Catalog{options: options, writtenTo: &sync.Map{}}
}

// Name implements warehouse.Warehouse.
func (c *Catalog) Name() string { return c.options.Name }

// Atomic implements warehouse.Warehouse.
func (*Catalog) Atomic() bool { return false }

// Rules implements warehouse.Warehouse.
func (c *Catalog) Rules() rules.Set { return c.options.Rules }

// Pin implements warehouse.Warehouse. A catalog has no state as a whole.
func (*Catalog) Pin(context.Context) (warehouse.Pin, error) { return warehouse.Pin{}, nil }

// Reclaimed implements warehouse.Warehouse. Nothing tells of another program's deletions.
func (*Catalog) Reclaimed(context.Context, warehouse.Pin) bool { return false }

// Uncached implements warehouse.Warehouse.
func (c *Catalog) Uncached() warehouse.Warehouse { return c.Fresh() }

// Fresh is Uncached.
func (c *Catalog) Fresh() *Catalog {
	fresh := *c
	fresh.options.Cache = cache.New(cacheBytes)
	return &fresh
}

// List implements warehouse.Warehouse.
func (c *Catalog) List(ctx context.Context, _ warehouse.Pin, asked []string) ([]warehouse.Listing, error) {
	chosen, err := c.Choose(ctx, asked)
	return warehouse.Uncounted(chosen), err
}

// Choose returns the tables that a request selects.
func (c *Catalog) Choose(ctx context.Context, asked []string) ([]tablekey.Choice, error) {
	client, err := c.options.Connection.Client(ctx)
	if err != nil {
		return nil, err
	}
	include, exclude := anyOf(c.options.Include), anyOf(c.options.Exclude)
	foreign := func(key string) bool {
		// Glue and Hive keep names in lower case, and find a table under any other.
		return len(c.options.Include) > 0 && !include(key) || exclude(key) || exclude(strings.ToLower(key))
	}
	source := tablekey.Source{Description: fmt.Sprintf("catalog %q", c.Name())}
	source.Has = func(key string) (bool, error) {
		// Another spelling of an excluded table's key must not reach it.
		if foreign(key) || tablekey.Of(tablekey.Split(key)) != key {
			return false, nil
		}
		return client.Exists(ctx, identifierOf(key))
	}
	source.All = func() ([]string, error) {
		keys, err := c.AllKeys(ctx)
		return slices.DeleteFunc(keys, foreign), err
	}
	return source.Choose(asked)
}

func anyOf(texts []string) func(key string) bool {
	patterns := make([]tablekey.Pattern, len(texts))
	for i, text := range texts {
		patterns[i] = tablekey.NewPattern(text)
	}
	return func(key string) bool {
		return slices.ContainsFunc(patterns, func(p tablekey.Pattern) bool { return p.Matches(key) })
	}
}

// AllKeys returns the key of every table in order, whether the cluster includes it or not.
func (c *Catalog) AllKeys(ctx context.Context) ([]string, error) {
	client, err := c.options.Connection.Client(ctx)
	if err != nil {
		return nil, err
	}
	identifiers, err := client.Tables(ctx)
	keys := make([]string, len(identifiers))
	for i, id := range identifiers {
		keys[i] = tablekey.Of(id[:len(id)-1], id[len(id)-1])
	}
	slices.Sort(keys)
	return keys, warehouse.Halt(err)
}

func identifierOf(key string) table.Identifier {
	namespace, name := tablekey.Split(key)
	return append(namespace, name)
}

// Load implements warehouse.Warehouse. It returns the table as it is now.
func (c *Catalog) Load(ctx context.Context, _ warehouse.Pin, key string) (*tables.Table, error) {
	t, err := c.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	return t.Table, nil
}

// Table is one state of a table of a catalog.
type Table struct {
	*tables.Table
	outside *outside.Table
}

// Open makes one request of the catalog. For a table that is gone, its error is warehouse.Replaced.
func (c *Catalog) Open(ctx context.Context, key string) (*Table, error) {
	client, err := c.options.Connection.Client(ctx)
	if err != nil {
		return nil, err
	}
	loaded, err := client.Load(ctx, identifierOf(key))
	if errors.Is(err, outside.ErrNoTable) {
		return nil, warehouse.Replaced
	}
	if err != nil {
		return nil, haltIfAway(err)
	}
	state := tables.State{
		Key: key, Metadata: loaded.Metadata, MetadataLocation: loaded.MetadataLocation, Files: c.newFiles(key, loaded),
		Cache: c.options.Cache, Scope: c.Name() + "/" + loaded.Metadata.TableUUID().String(),
	}
	return &Table{tables.New(state), loaded}, nil
}

// Locate returns the store that holds a location, under the table's credentials, and its key there.
func (t *Table) Locate(ctx context.Context, location string) (storage.Objects, string, error) {
	return t.outside.Locate(ctx, location)
}
