package maintenance

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// Version 2 lets a merge have several files or partitions, and a fold apply equality deletes. Any other page is written as
// version 1, which a worker of the first release can still publish.
var (
	journalFormat      = storage.Format[journalPage]{Name: "run journal", Version: 2}
	firstJournalFormat = storage.Format[journalPage]{Name: journalFormat.Name, Version: 1}
)

// errJournal is the cause of every fault of the journal, which is no fault of a table.
var errJournal = errors.New("the run's journal")

// journalPage holds the results of one call of Rewrite. Each attempt writes its
// own page, so one that stalls and wakes overwrites nothing.
type journalPage struct {
	Previous string        `json:"previous,omitzero"`
	Results  []tableResult `json:"results"`
}

// tableResult is what a run did with a table that was not clean.
type tableResult struct {
	Outcome  contract.TableOutcome    `json:"outcome"`
	Artifact contract.ArtifactOutcome `json:"artifact,omitzero"`
	Staged   *compact.Staged          `json:"staged,omitzero"`
}

func (p *journalPage) files() (keys []string) {
	for _, result := range p.Results {
		if result.Staged != nil {
			keys = append(keys, result.Staged.Files...)
		}
	}
	return keys
}

func (o *Optimize) prefix() string { return warehouse.RunPrefix(o.About.Nonce) }

func (o *Optimize) pageKey(page string) string { return o.prefix() + page + ".json" }

func journalFault(err error, verb string) error {
	return fault.Internal(fmt.Errorf("%w: %w", errJournal, err), "the run's journal cannot be %s", verb)
}

// write creates an object of the journal. It is not durable until synced.
func write[T any](ctx context.Context, o *Optimize, format storage.Format[T], key string, value *T) error {
	data, err := format.Encode(value)
	if err == nil {
		err = storage.Write(ctx, o.Warehouse.Staging(), key, data)
	}
	if err != nil {
		return journalFault(err, "written")
	}
	return nil
}

func read[T any](ctx context.Context, o *Optimize, format storage.Format[T], key string) (value *T, err error) {
	data, err := o.Warehouse.Staging().Read(ctx, key)
	if err == nil {
		value, err = format.Decode(data)
	}
	if err != nil {
		return nil, journalFault(err, "read")
	}
	return value, nil
}

// sync makes files durable, because the next step may run after this machine has lost power.
func (o *Optimize) sync(ctx context.Context, keys []string) error {
	store := o.Warehouse.Staging()
	err := store.Sync(ctx, keys)
	if errors.Is(err, fs.ErrNotExist) {
		// A cleanup took some. Publish finds out which, so save the others.
		err = nil
		for _, key := range keys {
			if failure := store.Sync(ctx, []string{key}); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
	}
	if err != nil {
		return fault.Internal(fmt.Errorf("%w: %w", errJournal, err), "staged files cannot be made durable")
	}
	return nil
}

// appendJournal makes results and their files durable, and returns the new page's name.
func (o *Optimize) appendJournal(ctx context.Context, previous string, results []tableResult) (string, error) {
	name, page, format := storage.NewID(), &journalPage{previous, results}, firstJournalFormat
	if slices.ContainsFunc(results, func(r tableResult) bool { return r.Staged != nil && r.Staged.Novel() }) {
		format = journalFormat
	}
	if err := write(ctx, o, format, o.pageKey(name), page); err != nil {
		return "", err
	}
	if o.ownPages == nil {
		o.ownPages = map[string]*journalPage{}
	}
	o.ownPages[name] = page
	return name, o.sync(ctx, append(page.files(), o.pageKey(name)))
}

func (o *Optimize) readPage(ctx context.Context, name string) (*journalPage, error) {
	if page := o.ownPages[name]; page != nil {
		return page, nil
	}
	return read(ctx, o, journalFormat, o.pageKey(name))
}

// readJournal returns a run's results by table key.
func (o *Optimize) readJournal(ctx context.Context, name string) (map[string]tableResult, error) {
	results := map[string]tableResult{}
	for name != "" {
		page, err := o.readPage(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, result := range page.Results {
			results[result.Outcome.TypeKey] = result
		}
		o.readPages[o.pageKey(name)], o.known = true, append(o.known, page.files()...)
		name = page.Previous
	}
	return results, nil
}
