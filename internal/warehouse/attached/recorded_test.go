package attached_test

import (
	"context"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// operation is a run that holds the slot of a real record.
type operation struct {
	*lake
	keeper *record.Keeper
	run    record.Run
	nonce  string
	// onWrite, if set, is called before each write of the record.
	onWrite func()
}

// watched is a root that tells its operation of writes.
type watched struct {
	storage.Store
	by *operation
}

func (w watched) Put(ctx context.Context, key string, data []byte, from storage.Version) (storage.Version, error) {
	if w.by.onWrite != nil {
		w.by.onWrite()
	}
	return w.Store.Put(ctx, key, data, from)
}

func (l *lake) admit(request contract.OperationRequest) *operation {
	t := l.t
	l.keepJournals()
	o := &operation{lake: l, run: record.Run{OperationID: ulid.Make().String(), RunID: "run"}, nonce: storage.NewID()}
	o.keeper = record.NewKeeper(watched{must(storage.NewLocal(t.TempDir()))(t), o}, "ledger")
	require.NoError(t, o.keeper.Create(t.Context()))
	submission := record.Submission{OperationID: o.run.OperationID, Graph: l.options.Name, Request: request}
	must(o.keeper.Update(t.Context(), func(r *record.Record) error {
		_, err := r.Admit(submission, o.run.RunID, o.nonce, time.Now())
		return err
	}))(t)
	return o
}

// takeOver starts a new attempt.
func (o *operation) takeOver() *record.Book {
	journal := storage.Sub(o.options.Journal, warehouse.RunPrefix(o.nonce))
	return must(o.keeper.OpenBook(o.t.Context(), o.run, journal))(o.t)
}

func (o *operation) optimize() *run {
	r := o.attempt(o.nonce)
	r.Book, r.About.OperationID = o.takeOver(), o.run.OperationID
	return r
}

func (o *operation) recorded() []contract.TableOutcome {
	return must(o.keeper.Read(o.t.Context()))(o.t).Active.Outcome.Tables
}

func (r *run) plan() maintenance.Cursor { return must(r.Plan(r.lake.t.Context(), ""))(r.lake.t) }

func (r *run) finish(cursor maintenance.Cursor) {
	t := r.lake.t
	for !cursor.Done() {
		cursor = must(r.Rewrite(t.Context(), cursor))(t)
	}
	must(r.Publish(t.Context(), cursor, r.Book))(t)
}

func TestAStalledAttemptPublishesNothing(t *testing.T) {
	t.Parallel()
	for moment, arrange := range moments {
		for name, finishesFirst := range map[string]bool{"a finished retry": true, "a begun retry": false} {
			t.Run(name+" "+moment, func(t *testing.T) {
				l := newLake(t)
				a, b := l.filled("a"), l.filled("b")
				o := l.admit(contract.OperationRequest{Kind: contract.KindOptimize})
				stalled := o.optimize()
				cursor := stalled.plan()
				var retry *run
				arrange(stalled, func() {
					retry = o.optimize()
					if finishesFirst {
						retry.finish(cursor)
					}
				})
				_, err := stalled.Rewrite(t.Context(), cursor)
				require.ErrorIs(t, err, record.ErrSuperseded)
				if !finishesFirst {
					require.Len(t, a.snapshots(), 2)
					retry.finish(cursor)
				}
				retry.Discard(t.Context())

				requireStates(t, "optimized optimized", o.recorded()...)
				for i, tb := range []*lakeTable{a, b} {
					tb.check()
					require.Len(t, tb.snapshots(), 3)
					require.EqualValues(t, tb.head(), o.recorded()[i].PublishedSnapshot)
				}
			})
		}
	}
}

func TestATableThatWasIdleIsNotReadUntilItChanges(t *testing.T) {
	l := newLake(t)
	tb, memo := l.filled("t"), must(storage.NewLocal(t.TempDir()))(t)
	remembering := func() *run {
		r := l.newRun()
		r.Memo = memo
		return r
	}
	remembering().expect("optimized", tb)
	list := tb.load().CurrentSnapshot().ManifestList
	content := readAll(t, l.files, list)
	require.NoError(t, l.files.Remove(list))
	remembering().expect("unchanged")
	l.newRun().expect("failed")
	require.NoError(t, l.files.WriteFile(list, content))
	tb.add(1)
	remembering().expect("optimized", tb)
}

// wide makes a table whose plan has two batches.
func (l *lake) wide(name string) *lakeTable {
	byPair := iceberg.NewPartitionSpec(iceberg.PartitionField{
		SourceIDs: []int{idField}, FieldID: 1000, Name: "pair", Transform: iceberg.TruncateTransform{Width: 2},
	})
	tb := l.createAt(name, l.root+"/"+name, &byPair)
	var sides [2][]int64
	for _, id := range tb.newIDs(66) {
		sides[id%2] = append(sides[id%2], id)
	}
	tb.insert(sides[0])
	tb.insert(sides[1])
	return tb
}

// spread goes on to the next table's stored plan, and runs its batches in other handles, each twice.
func (o *operation) spread(r *run, cursor maintenance.Cursor) maintenance.Cursor {
	t := o.t
	for next := cursor.Spreads + 1; cursor.Spreads < next; {
		cursor = must(r.Rewrite(t.Context(), cursor))(t)
	}
	require.Greater(t, cursor.Spread.Batches, 1)
	for i := range 2 * cursor.Spread.Batches {
		require.False(t, must(o.attempt(o.nonce).RunBatch(t.Context(), cursor, i/2))(t).Stopped)
	}
	return cursor
}

func TestDiscardKeepsAPublishedPlansFilesAndDeletesTheRest(t *testing.T) {
	l := newLake(t)
	published, abandoned := l.wide("a"), l.wide("b")
	o := l.admit(contract.OperationRequest{Kind: contract.KindOptimize})
	r := o.optimize()
	r.Spreads = true
	cursor := o.spread(r, r.plan())
	o.spread(r, cursor)
	requireStates(t, "optimized", o.recorded()...)
	require.Len(t, r.files(), len(namedLike(o.nonce, published.named()))+33)

	// A process that has seen nothing of the run ends it.
	o.attempt(o.nonce).Discard(t.Context())
	r.check(published, abandoned)
	require.Equal(t, table.OpAppend, abandoned.load().CurrentSnapshot().Summary.Operation)
	for object := range l.options.Journal.List(t.Context(), warehouse.Runs) {
		require.Fail(t, "the journal is left", object.Key)
	}
}
