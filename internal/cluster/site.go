package cluster

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/rules"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// Site is what operations run on: one lifetime of a graph, or of an attached catalog.
type Site struct {
	Name, Lifetime string
	// Graph is nil for an attached catalog.
	Graph *graph.Graph
	// Rules are the whole cluster's.
	Rules []contract.Rule

	catalog attached.Options
}

// Attached reports whether the site is an outside catalog.
func (s Site) Attached() bool { return s.Graph == nil }

// Warehouse returns the site for the run with a nonce, or with none for a reader.
func (s Site) Warehouse(nonce string) warehouse.Warehouse {
	if s.Attached() {
		return s.Catalog(nonce)
	}
	return native.Warehouse(s.Graph, s.Rules...)
}

// Catalog is Warehouse for a site that is attached.
func (s Site) Catalog(nonce string) *attached.Catalog {
	options := s.catalog
	options.Nonce = nonce
	return attached.New(options)
}

// Keys returns the keys of the tables that a request selects, or for nil all of them.
func (s Site) Keys(ctx context.Context, asked []string) (keys []string, err error) {
	w := s.Warehouse("")
	err = warehouse.View(ctx, w, func(pin warehouse.Pin) error {
		listed, err := w.List(ctx, pin, asked)
		keys = make([]string, len(listed))
		for i, table := range listed {
			keys[i] = table.TypeKey
		}
		return err
	})
	return keys, err
}

// Identity is equal for sites that have the same tables under the same rules.
func (s Site) Identity() string {
	encoded, _ := json.Marshal([]any{s.Lifetime, s.Rules, s.catalog.CatalogDeclaration}) // strings and numbers
	return string(encoded)
}

// Journal is an attached site's part of the root.
func (s Site) Journal() storage.Store { return s.catalog.Journal }

// Unrecorded returns the site for a run with no record, which on a catalog needs no journal.
func (s Site) Unrecorded() Site {
	s.catalog.Journal = nil
	return s
}

// Standalone returns a catalog as a site of no cluster.
func Standalone(connection *attached.Connection) (Site, error) {
	name, err := connection.Alias()
	options := attached.Options{CatalogDeclaration: contract.CatalogDeclaration{Name: name}, Connection: connection}
	return Site{Name: name, catalog: options}, err
}

// Site returns the graph or catalog that state has under a name.
func (c *Cluster) Site(state *State, name string) (Site, error) {
	lifetime, exists := state.Graphs[name]
	if !exists {
		return Site{}, fault.NotFound("there is no graph %.80q", name)
	}
	return c.SiteAt(state, name, lifetime), nil
}

// SiteAt returns one lifetime of a site. A catalog that has been detached is as a graph that has been deleted.
func (c *Cluster) SiteAt(state *State, name, lifetime string) Site {
	site := Site{Name: name, Lifetime: lifetime, Rules: state.Rules}
	declared, isAttached := state.Catalogs[name]
	if !isAttached || state.Graphs[name] != lifetime {
		site.Graph = c.Lifetime(name, lifetime)
		return site
	}
	connection, _ := c.connections.LoadOrStore(name, &attached.Connection{Name: name})
	site.catalog = attached.Options{
		CatalogDeclaration: declared, Connection: connection.(*attached.Connection),
		Rules: rules.For(name, state.Rules),
		// A deployment that detaches the catalog deletes this, as it does a graph.
		Journal: storage.Sub(c.Store, graph.Prefix(lifetime)), Cache: c.cache,
	}
	return site
}

// Use gives the attached catalog with a name its connection, in place of the one that the environment describes.
func (c *Cluster) Use(name string, connection *attached.Connection) {
	c.connections.Store(name, connection)
}

// Close ends the connections to attached catalogs.
func (c *Cluster) Close() (failures error) {
	for _, connection := range c.connections.Range {
		failures = errors.Join(failures, connection.(*attached.Connection).Close())
	}
	return failures
}

// OpenNonces returns the nonces of a site's runs that have not ended.
func (c *Cluster) OpenNonces(ctx context.Context, site Site) (nonces []string, _ error) {
	current, err := c.Record.Read(ctx)
	if err != nil {
		return nil, err
	}
	for _, entry := range current.Open() {
		if entry.SchemaIdentityDomain == site.Lifetime {
			nonces = append(nonces, entry.Nonce)
		}
	}
	return nonces, nil
}
