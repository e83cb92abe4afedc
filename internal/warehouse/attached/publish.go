package attached

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// lookers is how many staged files are looked for at once.
const lookers = 32

// Publish implements warehouse.Warehouse, for one change at most.
func (c *Catalog) Publish(ctx context.Context, p warehouse.Publication) (warehouse.Published, error) {
	if len(p.Changes) != 1 {
		return warehouse.Published{Result: p.Result, Verdict: record.Lost}, checkNone(p.Changes)
	}
	d := &rebaser{Publication: p, catalog: c, change: p.Changes[0]}
	// This comes before the table is loaded, so as not to lengthen the race with its writers.
	sent, err := Sent{Verdict: record.Lost}, c.checkStaged(ctx, d.change.Key, d.change.Files)
	if err == nil {
		sent, err = c.Send(ctx, d.change.Key, d.change.UUID, p.Ledger, d.draft)
	}
	published := warehouse.Published{Result: d.Result, Verdict: sent.Verdict, Written: d.written}
	switch {
	case sent.Verdict == record.Landed:
		published.Commit, published.Needed = sent.Commit.claim().Commit, d.needed
	case sent.Verdict != record.Lost, sent.Unproven:
		published.Needed = slices.Concat(d.change.Files, d.written)
	}
	if err == nil || warehouse.Halts(err) || ctx.Err() != nil {
		return published, err
	}
	published.Outcome = p.Outcome(ctx, map[string]error{d.change.Key: err})
	return published, nil
}

func checkNone(changes []warehouse.Change) error {
	if len(changes) > 0 {
		return errors.New("an attached catalog publishes one table at a time")
	}
	return nil
}

// rebaser rebases one change on each state of its table.
type rebaser struct {
	warehouse.Publication
	catalog *Catalog
	change  warehouse.Change
	// needed holds the files that the latest draft names, and written those that any draft wrote.
	needed, written []string
}

// checkStaged looks for a table's staged files, which another program's search for orphans may have taken.
func (c *Catalog) checkStaged(ctx context.Context, tableKey string, keys []string) error {
	t, err := c.tableOfStaged(ctx, tableKey)
	if err != nil {
		return err
	}
	files := c.newFiles(tableKey, t)
	_, err = pipeline.Map(ctx, keys, lookers, func(ctx context.Context, key string) (struct{}, error) {
		file, err := files.Open(ctx, files.Location(key))
		if err != nil {
			return struct{}{}, err
		}
		return struct{}{}, file.Close()
	})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return warehouse.Reclaimed
	case err != nil:
		return fault.Internal(err, "a staged file cannot be read")
	}
	return nil
}

func (d *rebaser) draft(ctx context.Context, current *Table) (*Commit, record.Result, error) {
	stage := tables.NewRewriteStage()
	next, needed, err := d.change.Rebase(ctx, current.Table, stage)
	d.written = append(d.written, stage.Keys()...)
	if err != nil {
		return nil, d.Result, err
	}
	d.needed = slices.Concat(needed, stage.Keys())
	if err := d.catalog.Staging().Sync(ctx, d.needed); err != nil {
		return nil, d.Result, fault.Internal(err, "staged files cannot be made durable")
	}
	d.Result.Outcome = d.Outcome(ctx, nil)
	commit := Diff(current, next.Metadata, cmp.Or(d.About.OperationID, d.About.Nonce))
	commit.Files = d.needed
	return commit, d.Result, nil
}
