package reclaim

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tablekey"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached"
)

// surveysAhead is how many tables are looked through at once. Each holds the names of all its files.
const surveysAhead = 4

// CatalogCleanup cleans the tables of an attached catalog, one by one: it commits a table's expiry, and then
// deletes. A table in which it cannot tell what is needed loses nothing, and is failed.
type CatalogCleanup struct {
	Catalog *attached.Catalog
	// Request has passed CheckRequest.
	Request contract.OperationRequest
	About   warehouse.About
	// Book is nil for a run with no record.
	Book *record.Book
	// OpenRuns holds the nonces of the recorded runs that have not ended. Their files are no orphans.
	OpenRuns []string
	Log      *slog.Logger
	Progress func(contract.Progress)

	neighbours func() (*neighbours, error)
}

// Run previews or performs the cleanup. With an error, the result still tells what was removed.
func (c *CatalogCleanup) Run(ctx context.Context) (record.Result, error) {
	// A cached copy would hide damage.
	c = new(*c)
	c.Catalog = c.Catalog.Fresh()
	c.neighbours = sync.OnceValues(func() (*neighbours, error) { return findNeighbours(ctx, c.Catalog, c.Log) })
	started, direct := time.Now(), c.Book == nil
	if direct {
		c.Book = record.DirectBook(record.CleanupOutcome(!c.confirmed()))
	}
	watched, deletes := storage.WatchDeletes(ctx)
	err := c.run(watched)
	if c.Book.Standing() == nil {
		err = cmp.Or(c.Book.Flush(context.WithoutCancel(ctx)), err)
	}
	result := record.Result{Outcome: c.Book.Outcome()}
	if direct && err != nil {
		result.Outcome = c.Book.Stop(err)
	}
	result.Outcome = withWarning(result.Outcome, deletes)
	result.Timings.ComputeMS = new(record.Milliseconds(time.Since(started)))
	return result, err
}

func (c *CatalogCleanup) confirmed() bool { return c.Request.Confirm != nil && *c.Request.Confirm }

func (c *CatalogCleanup) run(ctx context.Context) error {
	list := func() ([]tablekey.Choice, error) { return c.Catalog.Choose(ctx, c.Request.Tables) }
	chosen, err := c.Book.Tables(context.WithoutCancel(ctx), list)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	tally := c.Book.Tally()
	survey := func(ctx context.Context, choice tablekey.Choice) (*tableCleanup, error) {
		t := &tableCleanup{run: c, choice: choice}
		t.outcome = contract.TableOutcome{TypeKey: choice.Key, SnapshotsExpired: new(uint64)}
		// An operation commits to a table once, so after an earlier attempt's commit this one only deletes.
		if inHand := tally.InHand; inHand != nil && inHand.TypeKey == choice.Key {
			t.outcome, t.committed = *inHand, true
		}
		return t, t.survey(ctx)
	}
	progress := contract.Progress{TablesDone: uint64(tally.Done), TablesTotal: uint64(len(chosen))}
	for t, err := range pipeline.Ahead(ctx, chosen[tally.Done:], surveysAhead, survey) {
		if t == nil || ctx.Err() != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		progress.Table = t.choice.Key
		if err == nil {
			err = t.clean(ctx, progress)
		}
		if err := c.conclude(ctx, t, err); err != nil {
			return err
		}
		progress.TablesDone++
	}
	return nil
}

// conclude gives a table its outcome. It returns err if that stops the run.
func (c *CatalogCleanup) conclude(ctx context.Context, t *tableCleanup, err error) error {
	if t.concluded || c.Book.Standing() != nil {
		return err
	}
	outcome := t.outcome
	changed := *outcome.SnapshotsExpired+outcome.RefsExpired+outcome.FilesRemoved > 0
	stops := err != nil && (ctx.Err() != nil || warehouse.Halts(err))
	conflict, conflicts := errors.AsType[tables.Conflict](err)
	switch {
	case stops && errors.Is(context.Cause(ctx), record.ErrCancelled) && !changed:
		return record.ErrCancelled
	case stops && (ctx.Err() == nil || !changed):
		// A later attempt takes the table up again.
		return cmp.Or(context.Cause(ctx), err)
	case stops:
		outcome.Outcome = contract.TableOptimized
		outcome.Detail = "the run stopped, and the next cleanup deletes the rest"
	case conflicts && !changed:
		outcome.Outcome, outcome.Reason = contract.TableDeferred, contract.DeferConflict
		outcome.Detail = string(conflict)
	case conflicts:
		outcome.Outcome, outcome.Detail = contract.TableOptimized, "no file was deleted: "+string(conflict)
	case err != nil:
		outcome.Outcome = contract.TableFailed
		outcome.Detail = fault.Detail(ctx, c.Log.With("table", outcome.TypeKey), err)
	case changed:
		outcome.Outcome = contract.TableOptimized
	default:
		outcome.Outcome = contract.TableUnchanged
	}
	c.Book.Add(outcome)
	if stops {
		return context.Cause(ctx)
	}
	if changed && c.confirmed() {
		return c.Book.Flush(context.WithoutCancel(ctx))
	}
	return nil
}

// tableCleanup is the cleanup of one table.
type tableCleanup struct {
	run     *CatalogCleanup
	choice  tablekey.Choice
	outcome contract.TableOutcome
	// committed says that the operation's expiry has landed, and concluded that the book has the table's outcome.
	committed, concluded bool

	// sweep is nil if there is nothing to do.
	sweep *tableSweep
	due   Due
}

// survey decides what goes. It writes nothing.
func (t *tableCleanup) survey(ctx context.Context) error {
	c := t.run
	table, err := c.Catalog.Open(ctx, t.choice.Key)
	if err != nil {
		return err
	}
	own, err := c.Catalog.Rules().Resolve(table.Key, table.Properties())
	if err != nil || !own.Enabled && !t.choice.Named {
		return err
	}
	if !collects(table.Metadata) {
		t.outcome.Detail = "the table sets gc.enabled to false"
		return nil
	}
	s := newTableSweep(table.Table, table.Locate)
	if idle, err := t.idle(ctx, s); idle || err != nil {
		return err
	}
	if err := s.listAll(ctx); err != nil {
		return err
	}
	// With the table loaded after the listing, each listed file that was committed is known to be.
	if table, err = t.reload(ctx, s); err != nil {
		return err
	}
	if t.due, err = t.dueIn(ctx, table.Table); err != nil {
		return err
	}
	if err := t.mark(ctx, s, table.Table); err != nil {
		return err
	}
	if len(s.garbage)+len(s.lists) > 0 || !t.due.Empty() {
		t.sweep = s
		return t.spareNeighbours(ctx, s)
	}
	return nil
}

// idle tells from the metadata directory alone that there is nothing to do, as in most tables on most nights.
func (t *tableCleanup) idle(ctx context.Context, s *tableSweep) (bool, error) {
	due, err := t.dueIn(ctx, s.table)
	if err != nil || !due.Empty() || t.run.Request.Orphans {
		return false, err
	}
	if err := s.list(ctx, s.paths.Metadata); err != nil {
		return false, err
	}
	age, err := policyOf(t.run.Request).age(s.table.Metadata)
	old := func(file string) bool { return time.Since(s.listing[file].Modified) >= age }
	return len(s.listsLeft()) == 0 && !slices.ContainsFunc(s.strayMetadata(), old), err
}

func (t *tableCleanup) dueIn(ctx context.Context, table *tables.Table) (due Due, err error) {
	if !t.committed {
		due, err = policyOf(t.run.Request).Due(table.Metadata, time.Now())
	}
	if len(due.Snapshots) > 0 {
		due.Snapshots, err = table.SpareWitnesses(ctx, due.Snapshots)
	}
	return due, err
}

// reload returns the table as it is now, if it is still the one that a sweep is for.
func (t *tableCleanup) reload(ctx context.Context, s *tableSweep) (*attached.Table, error) {
	table, err := t.run.Catalog.Open(ctx, t.choice.Key)
	switch {
	case err != nil:
		return nil, err
	case table.UUID() != s.table.UUID():
		return nil, warehouse.Replaced
	case !collects(table.Metadata), normalPaths(table.Metadata) != s.paths:
		return nil, tables.Conflict("the table's locations, or its gc.enabled, changed during the run")
	}
	return table, nil
}

func (t *tableCleanup) mark(ctx context.Context, s *tableSweep, table *tables.Table) error {
	request := t.run.Request
	s.table = table
	if err := s.markExpired(ctx, table, t.due); err != nil {
		return err
	}
	if err := s.markListed(ctx); err != nil {
		return err
	}
	age, err := policyOf(request).age(table.Metadata)
	if err == nil {
		err = s.markOldMetadata(ctx, age, request.Orphans)
	}
	if err == nil && request.Orphans {
		err = s.markOrphans(ctx, orphanAge(request), t.run.OpenRuns)
	}
	if err != nil {
		return err
	}
	return s.checkSpellings()
}

// spareNeighbours refuses a table that overlaps another of its catalog, and leaves to the others what may be theirs.
func (t *tableCleanup) spareNeighbours(ctx context.Context, s *tableSweep) error {
	key := t.choice.Key
	near, err := t.run.neighbours()
	if err != nil {
		return err
	}
	if other, found := near.overlapping(key, s.paths); found {
		return fault.Invalid("the table's location overlaps that of table %.160q, "+
			"so neither can tell which files are its own", other)
	}
	maps.DeleteFunc(s.garbage, func(location string, _ garbage) bool {
		_, found := near.landlord(key, location)
		return found
	})
	// A table that was registered twice and then moved still names its old files.
	for _, other := range near.byUUID[s.table.UUID()] {
		if other == key {
			continue
		}
		twin, err := t.run.Catalog.Open(ctx, other)
		if err == nil {
			err = s.spare(ctx, twin.Table)
		}
		if err != nil && (ctx.Err() != nil || warehouse.Halts(err)) {
			return err
		}
		if err != nil {
			return fault.Because(fault.Invalid("table %.160q has the same UUID, and may need the same files, "+
				"but what it needs cannot be told", other), err)
		}
	}
	return nil
}

// clean commits the expiry and deletes, or for a preview only counts.
func (t *tableCleanup) clean(ctx context.Context, progress contract.Progress) error {
	report := func() {
		if t.run.Progress != nil {
			t.run.Progress(progress)
		}
	}
	report()
	s := t.sweep
	if s == nil {
		return nil
	}
	count := func(gone []garbage) {
		for _, file := range gone {
			t.outcome.FilesRemoved++
			t.outcome.BytesRemoved += uint64(file.bytes)
			if file.orphan {
				t.outcome.OrphansRemoved++
			}
		}
		progress.FilesDone, progress.FilesTotal = t.outcome.FilesRemoved, uint64(len(s.garbage))
		report()
	}
	if !t.run.confirmed() {
		t.outcome = expired(t.outcome, t.due)
		count(s.sorted())
		return nil
	}
	if !t.due.Empty() {
		if err := t.expire(ctx); err != nil || t.concluded {
			return err
		}
	}
	// What is deleted is decided by the table as it is now, whatever was planned or committed.
	table, err := t.reload(ctx, s)
	if err == nil {
		err = s.spare(ctx, table.Table)
	}
	if err != nil {
		return err
	}
	return s.delete(ctx, count)
}

func expired(outcome contract.TableOutcome, due Due) contract.TableOutcome {
	if !due.Empty() {
		outcome.Outcome = contract.TableOptimized
		outcome.SnapshotsExpired, outcome.RefsExpired = new(uint64(len(due.Snapshots))), uint64(len(due.Refs))
	}
	return outcome
}

// expire keeps the list of files durably, and then commits.
func (t *tableCleanup) expire(ctx context.Context) error {
	c, s := t.run, t.sweep
	list, err := s.writeList(ctx)
	if err != nil {
		return err
	}
	planned, outcome := setOf(t.due.Snapshots), t.outcome
	draft := func(ctx context.Context, current *attached.Table) (*attached.Commit, record.Result, error) {
		due, err := policyOf(c.Request).Due(current.Metadata, time.Now())
		if err != nil {
			return nil, record.Result{}, err
		}
		due.Snapshots = slices.DeleteFunc(due.Snapshots, func(id int64) bool { return !planned[id] })
		// A new tag may keep a snapshot that needs a witness.
		due.Snapshots, err = current.SpareWitnesses(ctx, due.Snapshots)
		if due.Empty() || err != nil {
			return nil, record.Result{}, err
		}
		next, err := current.Expire(due.Snapshots, due.Refs...)
		if err != nil {
			return nil, record.Result{}, err
		}
		outcome = expired(t.outcome, due)
		result := record.Result{Outcome: contract.Outcome{Tables: []contract.TableOutcome{outcome}}}
		return attached.Diff(current, next.Metadata, cmp.Or(c.About.OperationID, c.About.Nonce)), result, nil
	}
	sent, err := c.Catalog.Send(ctx, t.choice.Key, s.table.UUID(), c.Book, draft)
	if sent.Verdict == record.Lost && err != nil && !warehouse.Halts(err) {
		// A list whose commit did not land does no harm, so it is no matter if this fails.
		_ = s.remove(context.WithoutCancel(ctx), []string{list})
	}
	if sent.Verdict == record.Lost || sent.Verdict == record.InDoubt {
		return err
	}
	if err := c.Book.Decide(context.WithoutCancel(ctx), sent.Verdict); err != nil {
		return warehouse.Halt(err)
	}
	t.outcome, t.concluded = outcome, sent.Verdict == record.Unknowable
	return nil
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
