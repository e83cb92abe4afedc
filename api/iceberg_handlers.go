package api

import (
	"slices"
	"strings"

	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/catalog"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tablekey"
)

type icebergNamespace struct {
	Namespace  catalog.Namespace `json:"namespace"`
	Properties map[string]string `json:"properties,omitzero"`
}

// nextPage ends a listing. The last page's token is null.
type nextPage struct {
	Token *string `json:"next-page-token"`
}

func pageAfter(token string) nextPage {
	if token == "" {
		return nextPage{}
	}
	return nextPage{&token}
}

func (c icebergCall) listNamespaces() error {
	page, err := c.page()
	if err != nil {
		return err
	}
	var parent catalog.Namespace
	if levels := c.gin.Query("parent"); levels != "" {
		parent = strings.Split(levels, levelSeparator)
	}
	namespaces, next, err := c.catalog.Namespaces(c.ctx, parent, page)
	return c.reply(struct {
		Namespaces []catalog.Namespace `json:"namespaces"`
		nextPage
	}{namespaces, pageAfter(next)}, err)
}

func (c icebergCall) createNamespace() error {
	if err := c.require(access.Change); err != nil {
		return err
	}
	var body icebergNamespace
	if err := c.request(&body); err != nil {
		return err
	}
	if body.Properties == nil {
		body.Properties = map[string]string{}
	}
	return c.reply(body, c.catalog.CreateNamespace(c.ctx, body.Namespace, body.Properties))
}

func (c icebergCall) loadNamespace() error {
	properties, err := c.catalog.Properties(c.ctx, c.named.Namespace)
	return c.reply(icebergNamespace{c.named.Namespace, properties}, err)
}

func (c icebergCall) namespaceExists() error {
	_, err := c.catalog.Properties(c.ctx, c.named.Namespace)
	return c.done(err)
}

func (c icebergCall) dropNamespace() error {
	if err := c.require(access.Change); err != nil {
		return err
	}
	return c.done(c.catalog.DropNamespace(c.ctx, c.named.Namespace))
}

func (c icebergCall) updateProperties() error {
	if err := c.require(access.Change); err != nil {
		return err
	}
	var body struct {
		Updates  map[string]string `json:"updates"`
		Removals []string          `json:"removals"`
	}
	if err := c.request(&body); err != nil {
		return err
	}
	return c.reply(c.catalog.UpdateProperties(c.ctx, c.named.Namespace, body.Updates, body.Removals))
}

func (c icebergCall) listTables() error {
	page, err := c.page()
	if err != nil {
		return err
	}
	identifiers, next, err := c.catalog.Tables(c.ctx, c.named.Namespace, page)
	hidden := c.hidden()
	identifiers = slices.DeleteFunc(identifiers, func(id catalog.Identifier) bool { return hidden(id.Key()) })
	return c.reply(struct {
		Identifiers []catalog.Identifier `json:"identifiers"`
		nextPage
	}{identifiers, pageAfter(next)}, err)
}

func (c icebergCall) createTable() error {
	var body catalog.Creation
	if err := c.request(&body); err != nil {
		return err
	}
	if err := c.requireKeys(access.Change, tablekey.Of(c.named.Namespace, body.Name)); err != nil {
		return err
	}
	return c.reply(c.catalog.Create(c.ctx, c.named.Namespace, body))
}

func (c icebergCall) registerTable() error {
	var body catalog.Registration
	if err := c.request(&body); err != nil {
		return err
	}
	// The file may be any table's.
	if err := c.requireTables(access.Change, nil); err != nil {
		return err
	}
	if err := c.requireKeys(access.Change, tablekey.Of(c.named.Namespace, body.Name)); err != nil {
		return err
	}
	return c.reply(c.catalog.Register(c.ctx, c.named.Namespace, body))
}

func (c icebergCall) loadTable() error { return c.reply(c.catalog.Load(c.ctx, c.named)) }

func (c icebergCall) tableExists() error { return c.done(c.catalog.Exists(c.ctx, c.named)) }

func (c icebergCall) commitTable() error {
	var body catalog.Change
	if err := c.request(&body); err != nil {
		return err
	}
	// Only the name is compared: some clients start the body's namespace with their own name for the catalog.
	if name := body.Identifier.Name; name != "" && name != c.named.Name {
		return fault.Invalid("the body names another table than the path")
	}
	body.Identifier = c.named
	return c.reply(c.catalog.Commit(c.ctx, body))
}

// dropTable does the same with purgeRequested as without: retained commits still need the files.
func (c icebergCall) dropTable() error { return c.done(c.catalog.Drop(c.ctx, c.named)) }

func (c icebergCall) renameTable() error {
	var body struct {
		Source      catalog.Identifier `json:"source"`
		Destination catalog.Identifier `json:"destination"`
	}
	if err := c.request(&body); err != nil {
		return err
	}
	if err := c.requireKeys(access.Change, body.Source.Key(), body.Destination.Key()); err != nil {
		return err
	}
	return c.done(c.catalog.Rename(c.ctx, body.Source, body.Destination))
}

func (c icebergCall) commitTransaction() error {
	var body struct {
		Changes []catalog.Change `json:"table-changes"`
	}
	if err := c.request(&body); err != nil {
		return err
	}
	var keys []string
	for _, change := range body.Changes {
		keys = append(keys, change.Identifier.Key())
	}
	if err := c.requireKeys(access.Change, keys...); err != nil {
		return err
	}
	return c.done(c.catalog.Transact(c.ctx, body.Changes))
}
