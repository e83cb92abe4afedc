// Package outside reaches a catalog that Graphkeep does not own, and the files of its tables, with the settings that
// PyIceberg users already have.
//
// A REST catalog applies a commit itself. SQL, Glue and Hive catalogs only hold the location of each table's metadata
// file, so for those this package applies the commit, writes the next file, and swaps the location.
package outside

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	connectTimeout = 15 * time.Second
	commitTimeout  = 2 * time.Minute
	// quickTries is how often a read is tried whose fault seems to be one table's own.
	quickTries = 3
)

// backend is one kind of catalog. Its errors carry one of the conditions in errors.go, where one applies.
type backend interface {
	tables(ctx context.Context) ([]table.Identifier, error)
	exists(ctx context.Context, id table.Identifier) (bool, error)
	load(ctx context.Context, id table.Identifier) (*Table, error)
	commit(ctx context.Context, id table.Identifier, requirements []table.Requirement, updates []table.Update) error
	close() error
}

// Client is a connection to a catalog. It is safe for concurrent use.
type Client struct {
	backend backend
	stores  *stores
	secrets secrets
	retrier *storage.Retrier
}

// Connect makes first contact. It repeats nothing, so that a wrong address, warehouse or credential is reported at
// once. The Client outlives ctx.
func Connect(ctx context.Context, settings Settings) (*Client, error) {
	kind, err := typeOf(settings.Properties)
	if err != nil {
		return nil, err
	}
	c := &Client{
		stores:  newStores(),
		secrets: secretsIn(settings.Properties),
		retrier: storage.NewRetrier("the catalog", worthRepeating),
	}
	bounded, cancel := context.WithTimeoutCause(ctx, connectTimeout, errUnreachable)
	defer cancel()
	err = c.guard(func() (err error) {
		c.backend, err = c.open(storage.WithPatience(bounded, 0), kind, settings)
		return err
	})
	if err == nil {
		return c, nil
	}
	c.stores.close()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case isPublic(err):
		return nil, err
	case isPassing(err):
		return nil, fault.Because(fault.Unavailable("cannot connect to the catalog"), also(ErrUnavailable, err))
	}
	return nil, fault.Because(fault.Invalid("cannot connect to the catalog"), err)
}

func (c *Client) open(ctx context.Context, kind string, settings Settings) (backend, error) {
	if kind == typeREST {
		return openREST(ctx, c, settings)
	}
	var (
		opened pointers
		err    error
	)
	switch kind {
	case typeSQL:
		opened, err = openSQL(ctx, settings)
	case typeGlue:
		opened, err = openGlue(ctx, c.stores, settings.Properties)
	case typeHive:
		opened, err = openHive(ctx, settings.Properties)
	}
	if err != nil {
		return nil, err
	}
	return &pointerCatalog{pointers: opened, client: c, properties: settings.Properties}, nil
}

// Close frees the connections to the catalog and to storage.
func (c *Client) Close() error {
	defer c.stores.close()
	return c.guard(c.backend.close)
}

// Tables returns every Iceberg table of every namespace, sorted. A namespace that may not be listed, or that has
// vanished, is logged and skipped.
func (c *Client) Tables(ctx context.Context) (ids []table.Identifier, err error) {
	// A listing is many requests, so the backend repeats each by itself.
	err = c.guard(func() (err error) {
		ids, err = c.backend.tables(ctx)
		return err
	})
	if err != nil {
		return nil, readFailure(ctx, "the catalog's tables cannot be listed", err)
	}
	slices.SortFunc(ids, slices.Compare)
	return slices.CompactFunc(ids, slices.Equal), nil
}

// Exists reports whether the catalog has an Iceberg table of this name.
func (c *Client) Exists(ctx context.Context, id table.Identifier) (exists bool, err error) {
	if !isTableName(id) {
		return false, nil
	}
	err = c.patiently(ctx, func() (err error) {
		exists, err = c.backend.exists(ctx, id)
		return err
	})
	if err != nil {
		return false, readFailure(ctx, "the table cannot be looked up", err)
	}
	return exists, nil
}

// Load returns a table as it is now, with all its snapshots, or ErrNoTable.
func (c *Client) Load(ctx context.Context, id table.Identifier) (loaded *Table, err error) {
	if !isTableName(id) {
		return nil, readFailure(ctx, "", ErrNoTable)
	}
	err = c.patiently(ctx, func() (err error) {
		loaded, err = c.backend.load(ctx, id)
		return err
	})
	if err != nil {
		return nil, readFailure(ctx, "the table cannot be loaded", err)
	}
	return loaded, nil
}

// Commit sends one commit, once, and never creates a table. nil means that it landed. ErrConflict and ErrRefused are
// the catalog's answers to this sending, and say nothing of an earlier one. After any other error the commit may have
// landed, or may land yet.
func (c *Client) Commit(
	ctx context.Context, id table.Identifier, requirements []table.Requirement, updates []table.Update,
) error {
	ctx, cancel := context.WithTimeoutCause(ctx, commitTimeout, errUnreachable)
	defer cancel()
	creates := func(r table.Requirement) bool { return r.GetType() == table.AssertCreate().GetType() }
	err := c.guard(func() error {
		if !isTableName(id) || slices.ContainsFunc(requirements, creates) {
			return also(ErrRefused, because(errBadRequest, errors.New("a commit must name a table that exists")))
		}
		return c.backend.commit(ctx, id, requirements, updates)
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrConflict):
		return fault.Because(fault.Conflict("another writer changed the table first"), err)
	case errors.Is(err, ErrRefused):
		return fault.Because(fault.Invalid("the commit was not made"), err)
	}
	return fault.Because(fault.Unknown("the commit has no definite answer"), err)
}

func isTableName(id table.Identifier) bool { return len(id) >= 2 && !slices.Contains(id, "") }

// patiently repeats a read for as long as its fault may pass.
func (c *Client) patiently(ctx context.Context, read func() error) error {
	return c.retrier.Do(ctx, func() error { return c.guard(read) })
}

// guard turns a panic, which a library may raise on strange metadata, into an error, and keeps secrets out of both.
func (c *Client) guard(call func() error) error { return c.secrets.hide(recovered(call)) }

func recovered(call func() error) (err error) {
	defer func() {
		if raised := recover(); raised != nil {
			err = because(errUnreadable, fmt.Errorf("panic: %v", raised))
		}
	}()
	return call()
}

func readFailure(ctx context.Context, words string, err error) error {
	switch {
	case errors.Is(err, ErrNoTable):
		return fault.Because(fault.NotFound("the catalog has no such table"), err)
	case ctx.Err() != nil:
		return fmt.Errorf("%s: %w", words, context.Cause(ctx))
	case isPassing(err):
		return fault.Because(fault.Unavailable("%s", words), also(ErrUnavailable, err))
	case errors.Is(err, errCredential), errors.Is(err, errForbidden):
		return fault.Because(fault.Invalid("%s", words), err)
	}
	return fault.Internal(err, "%s", words)
}

func isPublic(err error) bool {
	_, public := errors.AsType[*contract.Error](err)
	return public
}
