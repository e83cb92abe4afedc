package record

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/tablekey"
)

// bookedRun is theRun on a catalog, with its tables listed.
type bookedRun struct {
	*Book
	t      *testing.T
	store  *storagetest.Faulty
	keeper *Keeper
}

func keyOf(table int) string { return fmt.Sprint("db:t", table) }

func newBookedRun(t *testing.T, kind contract.OperationKind, tables int) *bookedRun {
	local, err := storage.NewLocal(t.TempDir())
	require.NoError(t, err)
	b := &bookedRun{t: t, store: storagetest.NewFaulty(local)}
	b.keeper = NewKeeper(b.store, "ledger")
	require.NoError(t, b.keeper.Create(t.Context()))
	request := contract.OperationRequest{Kind: kind}
	if kind == contract.KindCleanup {
		request.Confirm = new(true)
	}
	b.apply(func(r *Record) error {
		_, err := r.Admit(Submission{theRun.OperationID, "lake", "life", "actor", request, Terms{}}, "run", "nonce", now)
		return errors.Join(err, r.Start(theRun, "", now))
	})
	b.takeOver()
	_, err = b.Tables(t.Context(), func() (chosen []tablekey.Choice, _ error) {
		for table := range tables {
			chosen = append(chosen, tablekey.Choice{Key: keyOf(table)})
		}
		return chosen, nil
	})
	require.NoError(t, err)
	return b
}

// takeOver opens a new Book, and returns the one before it.
func (b *bookedRun) takeOver() (earlier *Book) {
	book, err := b.keeper.OpenBook(b.t.Context(), theRun, storage.Sub(b.store, "journal/"))
	require.NoError(b.t, err)
	earlier, b.Book = b.Book, book
	return earlier
}

func (b *bookedRun) apply(change transition) {
	_, err := b.keeper.Update(b.t.Context(), change)
	require.NoError(b.t, err)
}

// stored goes through the record's stored form.
func (b *bookedRun) stored() *Record {
	current, err := NewKeeper(b.store, "ledger").Read(b.t.Context())
	require.NoError(b.t, err)
	return current
}

func (b *bookedRun) operation() *Entry { return b.stored().Find(theRun.OperationID) }

func claimOf(table int) (Claim, Result) {
	outcome := contract.TableOutcome{
		TypeKey: keyOf(table), Outcome: contract.TableOptimized, PublishedSnapshot: 7, SourceBytes: 10, FilesRemoved: 2,
	}
	return Claim{Commit: keyOf(table)}, Result{Outcome: contract.Outcome{Tables: []contract.TableOutcome{outcome}}}
}

func (b *bookedRun) tryClaim(table int) error {
	claim, result := claimOf(table)
	return b.Claim(b.t.Context(), claim, result)
}

func (b *bookedRun) claim(table int) { require.NoError(b.t, b.tryClaim(table)) }

func (b *bookedRun) decide(verdict Verdict) { require.NoError(b.t, b.Decide(b.t.Context(), verdict)) }

func unchanged(table int) contract.TableOutcome {
	return contract.TableOutcome{TypeKey: keyOf(table), Outcome: contract.TableUnchanged}
}

// states gives the first letter of each table's outcome.
func (b *bookedRun) states() (letters string) {
	for i, table := range b.operation().Outcome.Tables {
		require.Equal(b.t, keyOf(i), table.TypeKey)
		require.Equal(b.t, table.Outcome == contract.TableOptimized, table.PublishedSnapshot != 0)
		letters += string(table.Outcome[:1])
	}
	return letters
}

func TestEveryEndOfATally(t *testing.T) {
	id := theRun.OperationID
	fail, interrupt, cancel := transitions["fail"], transitions["interrupt"], transitions["cancel"]
	finish := func(r *Record) error { return r.Finish(theRun, Result{}) }
	settle := func(verdict Verdict) transition { return sure(func(r *Record) { r.SettleTable(id, verdict) }) }
	detach := sure(func(r *Record) { r.ForgetGraph("life") })
	const short, ended = StoppedShort + "it had published: ", "the workflow ended before the operation did"
	for name, c := range map[string]struct {
		// verdicts has that of each claim. A lost one leaves its table to the next.
		verdicts       []Verdict
		then           []transition
		state          contract.OperationState
		reason, tables string
	}{
		"fails":          {nil, []transition{fail}, "failed", "broken", "ddd"},
		"is interrupted": {nil, []transition{interrupt}, "interrupted", ended, "ddd"},
		"is cancelled":   {nil, []transition{cancel, finish}, "cancelled", "cancelled by x", "ddd"},
		"loses, and is cancelled": {
			[]Verdict{Lost}, []transition{cancel, finish}, "cancelled", "cancelled by x", "ddd",
		},
		"loses, and fails": {[]Verdict{Lost}, []transition{fail}, "failed", "broken", "ddd"},
		"lands, and fails": {[]Verdict{Lost, Landed}, []transition{fail}, "succeeded", short + "broken", "odd"},
		"lands, and dies":  {[]Verdict{Landed}, []transition{interrupt}, "succeeded", short + ended, "odd"},
		"lands, and is cancelled": {
			[]Verdict{Landed}, []transition{cancel, finish}, "succeeded", short + "cancelled by x", "odd",
		},
		"its table goes":    {[]Verdict{Unknowable}, []transition{fail}, "unsettled", ReasonUnknowable, "fdd"},
		"stays in doubt":    {[]Verdict{InDoubt}, []transition{fail, settle(InDoubt)}, "publishing", "", ""},
		"the doubt is lost": {[]Verdict{InDoubt}, []transition{interrupt, settle(Lost)}, "failed", ended, "ddd"},
		"the doubt lands": {
			[]Verdict{InDoubt}, []transition{fail, settle(Landed)}, "succeeded", short + "broken", "odd",
		},
		"the catalog goes":    {[]Verdict{InDoubt}, []transition{fail, detach}, "unsettled", ReasonUnknowable, "fdd"},
		"the second is in it": {[]Verdict{Landed, InDoubt}, []transition{interrupt}, "publishing", "", "o"},
		"the second is lost": {
			[]Verdict{Landed, InDoubt}, []transition{fail, settle(Lost)}, "succeeded", short + "broken", "odd",
		},
		"the second's table goes": {
			[]Verdict{Landed, InDoubt}, []transition{fail, settle(Unknowable)}, "succeeded", short + "broken", "ofd",
		},
		"is settled twice": {
			[]Verdict{InDoubt}, []transition{fail, settle(Lost), settle(Landed)}, "failed", "broken", "ddd",
		},
		"lands all": {[]Verdict{Landed, Landed, Landed}, []transition{finish}, "succeeded", "", "ooo"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBookedRun(t, contract.KindOptimize, 3)
			for _, verdict := range c.verdicts {
				b.claim(b.Tally().Done)
				if verdict != InDoubt {
					b.decide(verdict)
				}
			}
			for _, change := range c.then {
				b.apply(change)
			}
			operation := b.operation()
			require.Equal(t, c.state, operation.State)
			require.Equal(t, c.reason, operation.Reason)
			require.Equal(t, c.tables, b.states())
			require.Nil(t, b.stored().Active)
			require.Equal(t, !c.state.Terminal(), b.stored().InDoubt(id))
			require.Equal(t, c.state.Terminal(), b.stored().version() == 1)
			require.ErrorIs(t, b.Flush(t.Context()), ErrNotActive)
		})
	}
}

func TestARunWithAClaimCannotFinishOrPassItsTable(t *testing.T) {
	b := newBookedRun(t, contract.KindOptimize, 2)
	b.claim(0)
	require.ErrorIs(t, b.stored().Clone().Finish(theRun, Result{}), ErrClaimed)
	require.ErrorIs(t, b.tryClaim(1), ErrClaimed)
	b.Add(unchanged(0))
	require.ErrorIs(t, b.Flush(t.Context()), ErrClaimed)
}

func TestEachClaimYieldsToACancellation(t *testing.T) {
	b := newBookedRun(t, contract.KindOptimize, 3)
	b.claim(0)
	b.apply(transitions["cancel"])
	b.claim(0)
	b.decide(Landed)
	b.Add(unchanged(1))
	require.ErrorIs(t, b.tryClaim(2), ErrCancelled)
	require.NoError(t, b.Flush(t.Context()))
	require.Equal(t, "ou", b.states())
}

func TestACleanupCommitsToATableOnceAndKeepsThatIfItDies(t *testing.T) {
	b := newBookedRun(t, contract.KindCleanup, 2)
	b.claim(0)
	b.decide(Landed)
	b.takeOver()
	require.Equal(t, keyOf(0), b.Tally().InHand.TypeKey)
	require.ErrorIs(t, b.tryClaim(0), ErrClaimed)
	b.apply(transitions["interrupt"])
	require.Equal(t, contract.StateSucceeded, b.operation().State)
	require.Equal(t, "od", b.states())
	require.EqualValues(t, 2, *b.operation().Outcome.FilesRemoved)
}

func TestACleanupOfACatalogKeepsItsWarning(t *testing.T) {
	b := newBookedRun(t, contract.KindCleanup, 1)
	b.Add(unchanged(0))
	require.NoError(t, b.Flush(t.Context()))
	result := Result{Outcome: b.Outcome()}
	result.Outcome.Warning = "versions are kept"
	b.apply(func(r *Record) error { return r.Finish(theRun, result) })
	require.Equal(t, "versions are kept", b.operation().Outcome.Warning)
}

func TestAFailedTableIsListedBeforeAnUnchangedOne(t *testing.T) {
	var outcome contract.Outcome
	for table := range MaxListedTables {
		List(&outcome, unchanged(table))
	}
	full, failed := outcome.Tables, contract.TableOutcome{TypeKey: "db:last", Outcome: contract.TableFailed}
	List(&outcome, failed)
	require.Equal(t, slices.Concat(full[1:], []contract.TableOutcome{failed}), outcome.Tables)
	require.Equal(t, map[contract.TableState]uint64{contract.TableUnchanged: 1}, outcome.MoreTables)
	require.Equal(t, unchanged(0), full[0])
}

func TestATallyCountsTheTablesThatItCannotList(t *testing.T) {
	const total = MaxListedTables + 10
	b := newBookedRun(t, contract.KindOptimize, total)
	require.Len(t, b.Tally().Ahead, MaxListedTables)
	for table := range MaxListedTables + 2 {
		b.Add(unchanged(table))
	}
	b.claim(MaxListedTables + 2)
	b.decide(Landed)
	b.takeOver()
	chosen, err := b.Tables(t.Context(), nil)
	require.NoError(t, err)
	require.Len(t, chosen, total)
	b.apply(transitions["interrupt"])

	require.Equal(t, contract.StateSucceeded, b.operation().State)
	require.Len(t, b.states(), MaxListedTables)
	more := map[contract.TableState]uint64{"unchanged": 2, "optimized": 1, "deferred": 7}
	require.Equal(t, more, b.operation().Outcome.MoreTables)
}

func TestASupersededBookChangesNothing(t *testing.T) {
	b := newBookedRun(t, contract.KindOptimize, 3)
	b.Add(unchanged(0))
	b.claim(1)
	stale := b.takeOver()
	before := b.stored()
	require.ErrorIs(t, stale.Withdraw(t.Context(), Claim{}), ErrSuperseded)
	require.ErrorIs(t, stale.Flush(t.Context()), ErrSuperseded)
	require.Equal(t, before, b.stored())

	b.decide(Landed)
	b.apply(transitions["cancel"])
	b.apply(func(r *Record) error { return r.Finish(theRun, Result{Outcome: stale.Outcome()}) })
	require.Equal(t, "uod", b.states(), "the stale attempt's result lacks a table that was published")
}

func TestAWriteOfATallyFindsItsOwnEffect(t *testing.T) {
	for _, answer := range []error{storage.ErrUnknown, storage.ErrRefused} {
		b := newBookedRun(t, contract.KindOptimize, 4)
		b.store.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
			err := do()
			if call.Verb == storagetest.Put && err == nil {
				return answer
			}
			return err
		})
		b.takeOver()
		b.Add(unchanged(0))
		b.claim(1)
		b.decide(Lost)
		b.claim(1)
		b.decide(Landed)
		b.Add(unchanged(2))
		require.NoError(t, b.Flush(t.Context()))
		require.Equal(t, "uou", b.states())
		tally := b.Tally()
		require.Equal(t, []int{3, 1, 10}, []int{tally.Done, tally.Landed, int(tally.SourceBytes)})
		require.Equal(t, []string{keyOf(3)}, tally.Ahead)
	}
}

// A flush that succeeds lets the table's staged files be deleted, and the next attempt would send the claim.
func TestNothingIsFlushedBehindAClaimThatMayHaveBeenWritten(t *testing.T) {
	b := newBookedRun(t, contract.KindOptimize, 2)
	var written atomic.Bool
	b.store.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if written.Load() {
			return syscall.EIO
		}
		if call.Verb != storagetest.Put {
			return do()
		}
		written.Store(true)
		return errors.Join(do(), storage.ErrUnknown)
	})
	b.Add(unchanged(0))
	require.Error(t, b.tryClaim(1))
	b.store.Intercept(func(_ context.Context, _ storagetest.Call, do func() error) error { return do() })
	require.NotNil(t, b.operation().Claim)

	b.Add(Undone(unchanged(1), contract.TableDeferred, contract.DeferCancelled, ""))
	require.Error(t, b.Flush(t.Context()))
}

func TestTheNextRunStartsBehindTheTableThatFailedOne(t *testing.T) {
	b := newBookedRun(t, contract.KindOptimize, 3)
	b.Add(unchanged(0))
	require.NoError(t, b.Flush(t.Context()))
	b.apply(transitions["fail"])
	require.Equal(t, keyOf(2), b.stored().Resume["life"])
}

func TestARecordWithAnImpossibleTallyIsDamaged(t *testing.T) {
	for _, damage := range []func(*Entry){
		func(e *Entry) { e.Claim = &first },
		func(e *Entry) { e.editTally().Done = 4 },
	} {
		b := newBookedRun(t, contract.KindOptimize, 3)
		b.apply(sure(func(r *Record) { damage(r.edit(theRun)) }))
		_, err := NewKeeper(b.store, "ledger").Read(t.Context())
		require.ErrorAs(t, err, new(UnusableError))
	}
}

func TestOneTableCannotFillTheRecordWithDoubts(t *testing.T) {
	b := newBookedRun(t, contract.KindOptimize, 2)
	b.claim(0)
	doubt := b.stored().Active
	b.decide(Lost)
	for range maxDoubtsOfTable {
		b.claim(0)
		b.decide(Lost)
		b.apply(sure(func(r *Record) { r.Unresolved = append(r.Unresolved, doubt) }))
		b.takeOver()
	}
	require.ErrorIs(t, b.tryClaim(0), ErrDoubted)
	b.Add(unchanged(0))
	b.claim(1)
}
