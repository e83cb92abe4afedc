package maintenance

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/tablekey"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// In a warehouse that is not atomic, each table publishes as soon as it is staged, and its outcome goes to the run's
// Book and not to the journal. The Book outlasts an attempt that dies, so the next one goes on from there.

// bookedOrder is the same in every step, whatever tables come and go.
func (o *Optimize) bookedOrder(ctx context.Context, cursor Cursor) ([]warehouse.Listing, error) {
	chosen, err := o.Book.Tables(ctx, func() (chosen []tablekey.Choice, _ error) {
		listings, err := o.list(ctx, cursor)
		for _, listed := range listings {
			chosen = append(chosen, tablekey.Choice{Key: listed.TypeKey, Named: listed.Named})
		}
		return chosen, err
	})
	if err != nil {
		return nil, err
	}
	return warehouse.Uncounted(chosen), nil
}

// catchUp moves a cursor past the tables that an earlier attempt of the same step dealt with.
func (o *Optimize) catchUp(cursor Cursor) Cursor {
	if o.Book == nil {
		return cursor
	}
	if tally := o.Book.Tally(); tally.Done > cursor.Next {
		cursor.Next, cursor.Spread, cursor.SourceBytes = tally.Done, nil, tally.SourceBytes
	}
	return cursor
}

// publishTable gives the table at the cursor its outcome for good, and deletes what it staged in vain.
func (s *slice) publishTable(ctx context.Context, result tableResult) error {
	o, plan, key := s.run, s.cursor.Spread, result.Outcome.TypeKey
	if result.Staged == nil {
		o.Book.Add(result.Outcome)
		return nil
	}
	// From here on a commit may name these files, so only a verdict lets them go.
	s.written = nil
	if err := o.surrender(ctx, plan); err != nil {
		return err
	}
	p := &publisher{run: o, cursor: s.cursor, results: map[string]tableResult{key: result}}
	outcome := func(ctx context.Context, refused map[string]error) contract.Outcome {
		p.refuse(ctx, refused)
		return contract.Outcome{Tables: []contract.TableOutcome{p.results[key].Outcome}}
	}
	published, err := o.Warehouse.Publish(ctx, warehouse.Publication{
		About: o.About, Changes: p.changes(), Ledger: o.Book, Outcome: outcome,
	})
	if published.Verdict == record.InDoubt {
		return err
	}
	if err != nil && errors.Is(cmp.Or(context.Cause(ctx), err), record.ErrCancelled) {
		s.cursor.Stop, err = contract.DeferCancelled, nil
		published.Outcome.Tables = []contract.TableOutcome{deferred(result.Outcome, contract.DeferCancelled, "")}
	}
	if err == nil {
		err = o.enter(context.WithoutCancel(ctx), published)
	}
	if err != nil {
		// The record may hold a claim of these files that a later attempt will send.
		return err
	}
	o.discardTable(ctx, plan, slices.Concat(result.Staged.Files, published.Written), published.Needed)
	if published.Verdict == record.Landed && o.idle != nil {
		// The next run need not read the table to learn that this one left no work.
		_, _ = o.planTable(ctx, p.latest, warehouse.Listing{})
	}
	return nil
}

// enter writes the end of one table's publication into the Book.
func (o *Optimize) enter(ctx context.Context, published warehouse.Published) error {
	if published.Verdict != record.Lost {
		return o.Book.Decide(ctx, published.Verdict)
	}
	o.Book.Add(published.Outcome.Tables[0])
	return o.Book.Flush(ctx)
}

// closeBook defers the tables that the run did not reach, and returns its result.
func (o *Optimize) closeBook(ctx context.Context, cursor Cursor) (record.Result, error) {
	for _, listed := range o.order[o.catchUp(cursor).Next:] {
		o.Book.Add(deferred(contract.TableOutcome{TypeKey: listed.TypeKey}, cursor.Stop, ""))
	}
	err := o.Book.Flush(ctx)
	outcome, frame := o.Book.Outcome(), o.emptyOutcome(cursor)
	frame.Tables, frame.MoreTables = append(frame.Tables, outcome.Tables...), outcome.MoreTables
	return record.Result{Outcome: frame, Timings: contract.Timings{ComputeMS: &cursor.ComputeMS}}, err
}

// runApiece is Run. With an error, its result still tells of the tables that were published.
func (o *Optimize) runApiece(ctx context.Context) (record.Result, error) {
	o.Book = record.DirectBook(contract.Outcome{Kind: o.kind()})
	started := time.Now()
	cursor, err := o.rewriteAll(ctx)
	if err != nil {
		timings := contract.Timings{ComputeMS: new(record.Milliseconds(time.Since(started)))}
		return record.Result{Outcome: o.Book.Stop(err), Timings: timings}, err
	}
	return o.closeBook(ctx, cursor)
}
