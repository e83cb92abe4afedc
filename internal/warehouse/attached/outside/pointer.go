package outside

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/storage"
)

// pointers is a catalog that holds only the location of each table's metadata file.
//
// iceberg-go has clients for these, which are not used because their commits harm tables that others made. They
// URL-escape the next file's location, refuse a table whose file is not named as they expect, drop the metadata that
// they do not know, rewrite the columns, owner and description in Glue, and create a table that is absent.
type pointers interface {
	// list repeats each of its requests through patiently.
	list(ctx context.Context, patiently repeater) ([]table.Identifier, error)
	// find returns ErrNoTable for anything but an Iceberg table.
	find(ctx context.Context, id table.Identifier) (pointer, error)
	close() error
}

type repeater func(ctx context.Context, read func() error) error

// pointer is a table's entry in a catalog, as it was read.
type pointer struct {
	location string
	// swap points the entry at the next metadata, or returns ErrConflict if the entry has changed. It sends one
	// request that changes anything, and never repeats that.
	swap func(ctx context.Context, next *Table) error
}

// pointerCatalog does for pointers what a REST server does for its clients.
type pointerCatalog struct {
	pointers
	client     *Client
	properties iceberg.Properties
}

// version is a table at one pointer.
type version struct {
	*Table
	pointer
	// text is the metadata as its writer encoded it.
	text []byte
}

func (c *pointerCatalog) tables(ctx context.Context) ([]table.Identifier, error) {
	return c.list(ctx, c.client.patiently)
}

func (c *pointerCatalog) exists(ctx context.Context, id table.Identifier) (bool, error) {
	_, err := c.find(ctx, id)
	if errors.Is(err, ErrNoTable) {
		return false, nil
	}
	return err == nil, err
}

func (c *pointerCatalog) load(ctx context.Context, id table.Identifier) (*Table, error) {
	current, err := c.read(ctx, id)
	return current.Table, err
}

func (c *pointerCatalog) newTable(location string) *Table {
	return &Table{MetadataLocation: location, stores: c.client.stores, properties: c.properties}
}

func (c *pointerCatalog) read(ctx context.Context, id table.Identifier) (version, error) {
	found, err := c.find(ctx, id)
	if err != nil {
		return version{}, err
	}
	current := version{Table: c.newTable(found.location), pointer: found}
	store, key, err := current.Locate(ctx, found.location)
	if err != nil {
		return version{}, err
	}
	stored, err := store.Read(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return version{}, because(errNoMetadata, err)
	}
	if err != nil {
		return version{}, err
	}
	current.text, err = decompress(stored)
	if err == nil {
		current.Metadata, err = table.ParseMetadataBytes(current.text)
	}
	if err != nil {
		return version{}, because(errUnreadable, fmt.Errorf("%s: %w", found.location, err))
	}
	return current, nil
}

func (c *pointerCatalog) commit(
	ctx context.Context, id table.Identifier, requirements []table.Requirement, updates []table.Update,
) error {
	var (
		base version
		next *Table
	)
	err := c.client.patiently(ctx, func() (err error) {
		base, err = c.read(ctx, id)
		return err
	})
	if isPassing(err) {
		err = also(ErrUnavailable, err)
	}
	if err == nil {
		err = recovered(func() (err error) {
			next, err = c.stage(ctx, base, requirements, updates)
			return err
		})
	}
	if errors.Is(err, ErrConflict) {
		return err
	}
	if err != nil {
		return also(ErrRefused, err)
	}
	err = turnedAway(base.swap(ctx, next))
	if isAny(err, ErrConflict, ErrRefused) {
		c.discard(ctx, id, base, next, errors.Is(err, ErrRefused))
	}
	return err
}

// stage checks a commit against base, and durably writes the metadata file that follows from it.
func (c *pointerCatalog) stage(
	ctx context.Context, base version, requirements []table.Requirement, updates []table.Update,
) (*Table, error) {
	for _, requirement := range requirements {
		err := requirement.Validate(base.Metadata)
		if err != nil {
			return nil, also(ErrConflict, err)
		}
	}
	err := checkRefs(base.Metadata, updates)
	if err != nil {
		return nil, err
	}
	metadata, text, err := applyUpdates(base, updates)
	if err != nil {
		return nil, because(errInvalidUpdate, err)
	}
	location, stored, err := nextFile(base.MetadataLocation, metadata, text)
	if err != nil {
		return nil, err
	}
	next := c.newTable(location)
	next.Metadata = metadata
	store, key, err := next.Locate(ctx, location)
	if err != nil {
		return nil, err
	}
	err = storage.Write(ctx, store, key, stored)
	if err != nil {
		return nil, err
	}
	return next, store.Sync(ctx, []string{key})
}

// checkRefs finds a tag or branch that was set on a snapshot after the caller chose to remove it. Removing the
// snapshot would silently remove the ref, and no requirement can say that a ref of any name must be absent.
func checkRefs(base table.Metadata, updates []table.Update) error {
	snapshots, refs := map[int64]bool{}, map[string]bool{}
	for _, update := range updates {
		var fields struct {
			SnapshotIDs []int64 `json:"snapshot-ids"`
			RefName     string  `json:"ref-name"`
		}
		// The types of updates are not exported.
		err := convert(update, &fields)
		if err != nil {
			return because(errInvalidUpdate, err)
		}
		switch update.Action() {
		case table.UpdateRemoveSnapshots:
			for _, id := range fields.SnapshotIDs {
				snapshots[id] = true
			}
		case table.UpdateRemoveSnapshotRef:
			refs[fields.RefName] = true
		}
	}
	for name, ref := range base.Refs() {
		if snapshots[ref.SnapshotID] && !refs[name] {
			return fmt.Errorf("%w: the ref %q is on the removed snapshot %d", ErrConflict, name, ref.SnapshotID)
		}
	}
	return nil
}

// convert decodes the JSON of from into to.
func convert(from, to any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}

// discard deletes the metadata file of a commit that did not land. The answer is not proof enough, since a proxy may
// have repeated the request. So the table must show another file after base, or, after a refusal, still be at base.
func (c *pointerCatalog) discard(ctx context.Context, id table.Identifier, base version, lost *Table, refused bool) {
	ctx = storage.WithPatience(ctx, 0)
	err := c.client.guard(func() error {
		current, err := c.read(ctx, id)
		if err != nil {
			return err
		}
		var files []string
		for entry := range current.Metadata.PreviousFiles() {
			files = append(files, entry.MetadataFile)
		}
		files = append(files, current.MetadataLocation)
		at := slices.Index(files, base.MetadataLocation)
		overtaken := at >= 0 && at < len(files)-1
		untouched := refused && current.MetadataLocation == base.MetadataLocation
		if slices.Contains(files, lost.MetadataLocation) || !overtaken && !untouched {
			return nil
		}
		store, key, err := lost.Locate(ctx, lost.MetadataLocation)
		if err != nil {
			return err
		}
		return store.Delete(ctx, []string{key})
	})
	if err != nil {
		slog.WarnContext(ctx, "the metadata file of a lost commit is left as an orphan", "error", err.Error())
	}
}
