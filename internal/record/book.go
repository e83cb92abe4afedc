package record

import (
	"cmp"
	"context"
	"errors"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tablekey"
)

var listingFormat = storage.Format[[]tablekey.Choice]{Name: "table listing", Version: 1}

// maxDoubtsOfTable is how many runs may leave a commit to one table in doubt. The second is a chance to settle the
// first. More would let one table whose commits never get an answer use up MaxUnresolved, and stop the cluster.
const maxDoubtsOfTable = 2

// ErrDoubted is the cause of refusing a claim on a table that has too many in doubt. It is that table's fault alone.
var ErrDoubted = errors.New("the table has commits in doubt")

// Book is one attempt's hold on the tally of a run that publishes table by table. It is the Ledger of each table's
// commit. Opening a Book makes every earlier one of the run fail, so a stalled attempt can decide nothing.
// It is not safe for concurrent use.
type Book struct {
	run     Run
	attempt string
	// journal is nil for a run with no record.
	journal storage.Objects
	update  func(context.Context, func(*Record) error) (*Record, error)
	// entry is as last written, and waiting holds the outcomes of the tables that were done since.
	entry   *Entry
	waiting []contract.TableOutcome
	// doubts counts the unresolved claims of other runs on each of the catalog's tables.
	doubts map[string]int
	// broken is why a write failed. The record may then hold more than entry does, such as a claim.
	broken error
}

// OpenBook takes a run over for a new attempt. journal holds objects of that run alone.
func (k *Keeper) OpenBook(ctx context.Context, run Run, journal storage.Objects) (*Book, error) {
	b := &Book{run: run, attempt: storage.NewID(), journal: journal, update: k.Update}
	opened, err := k.Update(ctx, func(r *Record) error {
		entry := r.edit(run)
		if entry == nil {
			return ErrNotActive
		}
		entry.Tally = cmp.Or(entry.Tally, &Tally{})
		entry.editTally().Attempt = b.attempt
		return nil
	})
	if err != nil {
		return nil, err
	}
	b.entry, b.doubts = opened.Held(run), map[string]int{}
	for _, other := range opened.Unresolved {
		if other.Tally != nil && other.SchemaIdentityDomain == b.entry.SchemaIdentityDomain {
			b.doubts[other.Tally.Claimed.TypeKey]++
		}
	}
	return b, nil
}

// DirectBook returns the book of a run with no record, which starts from an empty outcome.
func DirectBook(outcome contract.Outcome) *Book {
	entry := &Entry{Tally: &Tally{}}
	entry.Request.Kind, entry.Outcome = outcome.Kind, outcome
	inMemory := &Record{Active: entry}
	update := func(_ context.Context, transition func(*Record) error) (*Record, error) {
		next := inMemory.Clone()
		err := transition(next)
		if err == nil {
			inMemory = next
		}
		return inMemory, err
	}
	return &Book{update: update, entry: entry}
}

// write concludes the waiting tables, and applies a change to a copy of the run's entry.
// After any failure but a refused claim, only a new Book can write.
func (b *Book) write(ctx context.Context, change func(*Entry) error) error {
	if b.broken != nil {
		return b.broken
	}
	written, err := b.update(ctx, func(r *Record) error {
		entry := r.edit(b.run)
		switch {
		case entry == nil:
			return ErrNotActive
		case entry.Tally.Attempt != b.attempt:
			return ErrSuperseded
		}
		// If the count has moved, this is a write in doubt that finds its own effect.
		if len(b.waiting) > 0 && entry.Tally.Done == b.entry.Tally.Done {
			if entry.Claim != nil {
				return ErrClaimed
			}
			entry.conclude(b.waiting...)
		}
		return change(entry)
	})
	switch {
	case err == nil:
		b.entry, b.waiting = written.Held(b.run), nil
	case !errors.Is(err, ErrCancelled) && !errors.Is(err, ErrClaimed):
		b.broken = err
	}
	return err
}

// Tables returns the run's tables in order. The first attempt that has listed them decides for all.
func (b *Book) Tables(ctx context.Context, list func() ([]tablekey.Choice, error)) ([]tablekey.Choice, error) {
	if name := b.entry.Tally.Listing; name != "" {
		return b.readListing(ctx, name)
	}
	chosen, err := list()
	if err != nil {
		return nil, err
	}
	name := "tables-" + b.attempt + ".json"
	if err := b.writeListing(ctx, name, chosen); err != nil {
		return nil, fault.Internal(err, "the run's list of tables cannot be written")
	}
	ahead := make([]string, min(len(chosen), MaxListedTables))
	for i := range ahead {
		ahead[i] = chosen[i].Key
	}
	return chosen, b.write(ctx, func(entry *Entry) error {
		tally := entry.editTally()
		tally.Listing, tally.Total, tally.Ahead = name, len(chosen), ahead
		return nil
	})
}

func (b *Book) writeListing(ctx context.Context, name string, chosen []tablekey.Choice) error {
	if b.journal == nil {
		return nil
	}
	data, err := listingFormat.Encode(&chosen)
	if err == nil {
		err = storage.Write(ctx, b.journal, name, data)
	}
	if err != nil {
		return err
	}
	return b.journal.Sync(ctx, []string{name})
}

func (b *Book) readListing(ctx context.Context, name string) ([]tablekey.Choice, error) {
	var chosen *[]tablekey.Choice
	data, err := b.journal.Read(ctx, name)
	if err == nil {
		chosen, err = listingFormat.Decode(data)
	}
	if err != nil {
		return nil, fault.Internal(err, "the run's list of tables cannot be read")
	}
	return *chosen, nil
}

// Tally is the tally as last written.
func (b *Book) Tally() Tally { return *b.entry.Tally }

// Outcome holds the tables whose outcomes have been written.
func (b *Book) Outcome() contract.Outcome { return b.entry.Outcome }

// Standing returns the claim that has no verdict yet, or nil.
func (b *Book) Standing() *Claim { return b.entry.Claim }

// Add gives the next table its outcome, which goes into the record with the next write.
func (b *Book) Add(outcome contract.TableOutcome) { b.waiting = append(b.waiting, outcome) }

// Flush writes the outcomes that were added. Afterwards no attempt can publish those tables.
func (b *Book) Flush(ctx context.Context) error {
	return b.write(ctx, func(*Entry) error { return nil })
}

// Claim implements Ledger for the next table, whose outcome is the only one in result.
// Each claim yields to a cancellation.
func (b *Book) Claim(ctx context.Context, claim Claim, result Result) error {
	table := result.Outcome.Tables[0]
	if doubts := b.doubts[table.TypeKey]; doubts >= maxDoubtsOfTable {
		refusal := fault.Conflict("%d earlier commits to the table are in doubt; "+
			"a commit by any other writer, or by a run with no record, settles them", doubts)
		return fault.Because(refusal, ErrDoubted)
	}
	return b.write(ctx, func(entry *Entry) error {
		switch {
		case entry.Claim != nil && *entry.Claim == claim:
			return nil
		case entry.Claim != nil, entry.Tally.InHand != nil:
			return ErrClaimed
		case entry.Cause != "":
			return ErrCancelled
		}
		entry.State, entry.Claim = contract.StatePublishing, &claim
		entry.editTally().Claimed = &table
		return nil
	})
}

// Withdraw implements Ledger.
func (b *Book) Withdraw(ctx context.Context, _ Claim) error { return b.Decide(ctx, Lost) }

// Decide ends the standing claim. Unless it was lost, that concludes its table, but for a cleanup's that landed.
func (b *Book) Decide(ctx context.Context, verdict Verdict) error {
	return b.write(ctx, func(entry *Entry) error {
		if entry.Claim != nil {
			entry.decide(verdict)
		}
		return nil
	})
}

// Stop returns the outcome of a run with no record that err has stopped.
func (b *Book) Stop(err error) contract.Outcome {
	entry, state := new(*b.entry), contract.StateFailed
	if errors.Is(err, context.Canceled) {
		state = contract.StateCancelled
	}
	entry.conclude(b.waiting...)
	if claimed := entry.Tally.Claimed; claimed != nil {
		const detail = "its commit got no definite answer, and may have landed"
		entry.conclude(Undone(*claimed, contract.TableFailed, "", detail))
	}
	new(Record).stopShort(entry, state, "")
	return entry.Outcome
}
