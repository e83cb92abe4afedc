package outside

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const (
	pageSize = 1000
	// listingWidth is how many namespaces are listed at once.
	listingWidth = 8
	// deepestNamespace stops a server that invents a child for every parent.
	deepestNamespace = 32
)

// restCatalog is iceberg-go's REST client, over a transport that makes up for what that hides or gets wrong.
type restCatalog struct {
	catalog   *rest.Catalog
	transport *restTransport
	client    *Client
	// properties are the user's, between the server's defaults and its overrides.
	properties iceberg.Properties
	// unpaged is set once the server has turned down the page size.
	unpaged atomic.Bool
	// flat is set once the server has turned down a listing of nested namespaces.
	flat atomic.Bool
}

func openREST(ctx context.Context, client *Client, settings Settings) (backend, error) {
	p := settings.Properties
	transport, err := newRESTTransport(ctx, client.stores, p)
	if err != nil {
		return nil, err
	}
	// The library is told nothing of credentials. The transport adds them.
	told := iceberg.Properties{}
	for key, value := range p {
		if strings.HasPrefix(key, "header.") || key == "namespace-separator" {
			told[key] = value
		}
	}
	ctx, sent := newExchange(ctx)
	sent.edit = withoutClientSettings
	catalog, err := rest.NewCatalog(ctx, settings.Name, p["uri"], rest.WithCustomTransport(transport),
		rest.WithWarehouseLocation(p["warehouse"]), rest.WithPrefix(p["prefix"]), rest.WithAdditionalProps(told))
	var config serverConfig
	if err == nil {
		err = json.Unmarshal(sent.body, &config)
	}
	if err != nil {
		transport.close()
		return nil, configFailure(sent, p["warehouse"], err)
	}
	c := &restCatalog{catalog: catalog, transport: transport, client: client, properties: iceberg.Properties{}}
	for _, layer := range []iceberg.Properties{config.Defaults, p, config.Overrides} {
		maps.Copy(c.properties, layer)
	}
	return c, nil
}

type serverConfig struct {
	Defaults  iceberg.Properties `json:"defaults"`
	Overrides iceberg.Properties `json:"overrides"`
	Endpoints []string           `json:"endpoints,omitempty"`
}

// withoutClientSettings keeps a server from making the library load only some snapshots, or sign for itself.
func withoutClientSettings(body []byte) ([]byte, error) {
	var config serverConfig
	err := json.Unmarshal(body, &config)
	if err != nil {
		return nil, err
	}
	keys := []string{"snapshot-loading-mode", "rest.sigv4-enabled", "credential", "metrics-reporter-impl"}
	for _, key := range keys {
		delete(config.Defaults, key)
		delete(config.Overrides, key)
	}
	return json.Marshal(config)
}

// configFailure says which setting the first request found fault with.
func configFailure(sent *exchange, warehouse string, err error) error {
	answer, answered := errors.AsType[*restError](err)
	switch {
	case sent.body != nil:
		return because(errNotCatalog, err)
	case !answered || !isAny(err, errBadRequest, errNotFound, errForbidden, errInternal):
		return err
	}
	blamesWarehouse := strings.Contains(strings.ToLower(answer.Type+answer.Message), "warehouse")
	switch {
	case answer.fromCatalog && blamesWarehouse && !errors.Is(err, errForbidden):
		return because(errWarehouse, answer)
	case isAny(err, errForbidden, errInternal):
		return err
	case answer.fromCatalog && warehouse != "" && !strings.Contains(answer.Message, "route"):
		return because(errWarehouse, answer)
	}
	return because(errNotCatalog, answer)
}

func (c *restCatalog) close() error {
	defer c.transport.close()
	return c.catalog.Close()
}

// tables goes through the namespaces level by level.
func (c *restCatalog) tables(ctx context.Context) ([]table.Identifier, error) {
	found, err := c.list(ctx, nil, c.catalog.ListNamespaces)
	if err != nil {
		return nil, err
	}
	var all []table.Identifier
	seen := map[string]bool{}
	for depth := 0; len(found) > 0; depth++ {
		if depth == deepestNamespace {
			return nil, fault.Condition("the catalog's namespaces nest without end")
		}
		// A server that ignores the parent answers with the top level again.
		var level []table.Identifier
		for _, namespace := range found {
			key := strings.Join(namespace, "\x00")
			if len(namespace) > 0 && !seen[key] {
				seen[key] = true
				level = append(level, namespace)
			}
		}
		tables, children := make([][]table.Identifier, len(level)), make([][]table.Identifier, len(level))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(listingWidth)
		for i, namespace := range level {
			group.Go(func() (err error) {
				tables[i], children[i], err = c.contents(ctx, namespace)
				return err
			})
		}
		err = group.Wait()
		if err != nil {
			return nil, err
		}
		all = append(all, slices.Concat(tables...)...)
		found = slices.Concat(children...)
	}
	return all, nil
}

func (c *restCatalog) contents(
	ctx context.Context, namespace table.Identifier,
) (tables, children []table.Identifier, err error) {
	tables, err = c.list(ctx, namespace, c.listTables)
	err = skipNamespace(ctx, strings.Join(namespace, "."), err)
	if err != nil {
		return nil, nil, err
	}
	// A right to a child does not depend on a right to its parent's tables.
	children, err = c.list(ctx, namespace, c.catalog.ListNamespaces)
	if errors.Is(err, errBadRequest) {
		if !c.flat.Swap(true) {
			slog.InfoContext(ctx, "the catalog does not list nested namespaces", "error", err.Error())
		}
		return tables, nil, nil
	}
	return tables, children, skipNamespace(ctx, strings.Join(namespace, "."), err)
}

// skipNamespace returns nil for the error of a namespace that may not be listed, or has vanished.
func skipNamespace(ctx context.Context, namespace string, err error) error {
	if !isAny(err, errForbidden, errNotFound) {
		return err
	}
	slog.WarnContext(ctx, "a namespace cannot be listed, and is skipped", "namespace", namespace, "error", err.Error())
	return nil
}

func (c *restCatalog) listTables(ctx context.Context, namespace table.Identifier) ([]table.Identifier, error) {
	var ids []table.Identifier
	for id, err := range c.catalog.ListTables(ctx, namespace) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func (c *restCatalog) list(
	ctx context.Context, namespace table.Identifier,
	pages func(context.Context, table.Identifier) ([]table.Identifier, error),
) (ids []table.Identifier, err error) {
	listWith := func(size int) error {
		return c.client.patiently(ctx, func() (err error) {
			ctx, sent := newExchange(c.catalog.SetPageSize(ctx, size))
			ids, err = pages(ctx, sent.standIn(namespace))
			return err
		})
	}
	if !c.unpaged.Load() {
		err = listWith(pageSize)
		if !errors.Is(err, errBadRequest) {
			return ids, err
		}
	}
	err = listWith(0)
	if err == nil && !c.unpaged.Swap(true) {
		slog.InfoContext(ctx, "the catalog turned down large pages, so it chooses their size")
	}
	return ids, err
}

func (c *restCatalog) exists(ctx context.Context, id table.Identifier) (bool, error) {
	ctx, sent := newExchange(ctx)
	exists, err := c.catalog.CheckTableExists(ctx, sent.standIn(id))
	if isAbsent(err) {
		return false, nil
	}
	// A server without HEAD is asked for the table, which is there even if it does not decode.
	if sent.body != nil && json.Valid(sent.body) {
		return true, nil
	}
	return exists, err
}

// isAbsent does not take every 404 at its word. A proxy answers so when it has no route, and Java's server when
// the metadata file is missing.
func isAbsent(err error) bool {
	answer, answered := errors.AsType[*restError](err)
	if !answered || answer.status != http.StatusNotFound {
		return false
	}
	return answer.method == http.MethodHead || answer.fromCatalog && answer.Type != "NotFoundException"
}

// storageAnswer is the part of a loaded table that the library keeps to itself.
type storageAnswer struct {
	Config      iceberg.Properties `json:"config"`
	Credentials []grant            `json:"storage-credentials"`
}

// takeGrants returns the vended credentials, and takes those that are vended the older way out of the configuration.
func (a *storageAnswer) takeGrants() []grant {
	older := grant{Config: iceberg.Properties{}}
	for key, value := range a.Config {
		if hasAnyPrefix(key, "s3.access-key-id", "s3.secret-access-key", "s3.session-token",
			"gcs.oauth2.token", "adls.sas-token", "adls.token") {
			older.Config[key] = value
			delete(a.Config, key)
		}
	}
	if len(older.Config) == 0 {
		return a.Credentials
	}
	return append(a.Credentials, older)
}

func (c *restCatalog) fetch(ctx context.Context, id table.Identifier) (*table.Table, storageAnswer, error) {
	ctx, sent := newExchange(ctx)
	loaded, err := c.catalog.LoadTable(ctx, sent.standIn(id))
	var answer storageAnswer
	if err == nil {
		err = json.Unmarshal(sent.body, &answer)
	}
	switch {
	case isAbsent(err):
		err = also(ErrNoTable, errors.New(err.Error()))
	case err != nil && sent.body != nil:
		err = because(errUnreadable, err)
	}
	return loaded, answer, err
}

func (c *restCatalog) load(ctx context.Context, id table.Identifier) (*Table, error) {
	loaded, answer, err := c.fetch(ctx, id)
	if err != nil {
		return nil, err
	}
	t := &Table{
		Metadata: loaded.Metadata(), MetadataLocation: loaded.MetadataLocation(),
		stores: c.client.stores, properties: maps.Clone(c.properties),
	}
	grants := answer.takeGrants()
	maps.Copy(t.properties, answer.Config)
	if len(grants) > 0 {
		t.lease = newLease(grants, c.renewer(slices.Clone(id), t.Metadata.TableUUID().String()))
	}
	return t, nil
}

// renewer loads the table again, which every server that vends credentials allows.
func (c *restCatalog) renewer(id table.Identifier, tableUUID string) func(context.Context) ([]grant, error) {
	return func(ctx context.Context) (grants []grant, err error) {
		err = c.client.patiently(ctx, func() error {
			loaded, answer, err := c.fetch(ctx, id)
			if err != nil {
				return err
			}
			if now := loaded.Metadata().TableUUID().String(); now != tableUUID {
				return fmt.Errorf("the name now belongs to the table %s", now)
			}
			grants = answer.takeGrants()
			return nil
		})
		return grants, err
	}
}

func (c *restCatalog) commit(
	ctx context.Context, id table.Identifier, requirements []table.Requirement, updates []table.Update,
) error {
	ctx, sent := newExchange(ctx)
	// Servers reject null in place of a list.
	requirements = append([]table.Requirement{}, requirements...)
	updates = append([]table.Update{}, updates...)
	_, _, err := c.catalog.CommitTable(ctx, sent.standIn(id), requirements, updates)
	answer, answered := errors.AsType[*restError](err)
	switch {
	case err == nil:
		return nil
	case !sent.left && !isPassing(err):
		return also(ErrRefused, err)
	case answered && strings.Contains(answer.Type, "CommitStateUnknown"):
		return answer
	case answered && answer.status == http.StatusConflict:
		return also(ErrConflict, answer)
	}
	return turnedAway(err)
}
