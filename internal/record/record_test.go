package record

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

var (
	now    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	theRun = Run{idAt(0), "run"}
	first  = Claim{Commit: "first", Parent: "a", Depth: 1}
	second = Claim{Commit: "second", Parent: "b", Depth: 2}
	staged = Result{Outcome: contract.Outcome{
		Kind: contract.KindOptimize, ResumeAt: "node:B", Tables: []contract.TableOutcome{{TypeKey: "node:A", Outcome: contract.TableOptimized}},
	}}
)

func idAt(offset time.Duration) string {
	return ulid.MustNew(ulid.Timestamp(now.Add(offset)), nil).String()
}

func admit(r *Record, id string) error {
	request := contract.OperationRequest{Kind: contract.KindOptimize}
	_, err := r.Admit(Submission{id, "g", "life", "actor", request, Terms{}}, "run", "nonce", now)
	return err
}

type transition func(*Record) error

func sure(apply func(*Record)) transition { return func(r *Record) error { apply(r); return nil } }

func finish(commit string) transition {
	return func(r *Record) error {
		return r.Finish(theRun, Result{Commit: commit, Outcome: staged.Outcome})
	}
}

func settle(search Search) transition {
	return sure(func(r *Record) {
		r.Settle(&Entry{Operation: contract.Operation{OperationID: theRun.OperationID}}, search)
	})
}

// transitions is everything that can happen to theRun.
var transitions = map[string]transition{
	"admit":       func(r *Record) error { return admit(r, theRun.OperationID) },
	"start":       func(r *Record) error { return r.Start(theRun, "a", now) },
	"claim":       func(r *Record) error { return r.Claim(theRun, first, staged) },
	"claim2":      func(r *Record) error { return r.Claim(theRun, second, staged) },
	"withdraw":    func(r *Record) error { return r.Withdraw(theRun, first) },
	"publish":     finish("first"),
	"publish2":    finish("second"),
	"finish":      finish(""),
	"fail":        func(r *Record) error { return r.Fail(theRun, "broken", "c") },
	"interrupt":   sure(func(r *Record) { r.Interrupt(theRun) }),
	"cancel":      func(r *Record) error { return r.Cancel(theRun.OperationID, CancelledBy("x"), now) },
	"shutdown":    func(r *Record) error { return r.Cancel(theRun.OperationID, Shutdown, now) },
	"deploy":      func(r *Record) error { return r.BeginDeployment("D", "x", []string{"life"}, now) },
	"deployOther": func(r *Record) error { return r.BeginDeployment("D", "x", []string{"other"}, now) },
	"found":       settle(Search{Landed: true}),
	"notFound":    settle(Search{}),
	"page":        settle(Search{Next: "n", Visited: 2}),
	"forget":      sure(func(r *Record) { r.ForgetGraph("life") }),
	"repair":      sure(func(r *Record) { r.Repair(now, nil) }),
	"repairFound": sure(func(r *Record) { r.Repair(now, map[string]string{"nonce": "second"}) }),
	"resetRun":    func(r *Record) error { return r.Claim(Run{theRun.OperationID, "reset"}, first, staged) },
}

func TestTransitions(t *testing.T) {
	const late = "a cancellation arrived after the publication started: "
	for _, c := range []struct {
		steps          string
		state          contract.OperationState
		reason, commit string
		// refusal is what the last step says.
		refusal string
	}{
		{steps: "admit", state: "accepted"},
		{steps: "start start", state: "running"},
		{steps: "start claim claim start", state: "publishing"},
		{steps: "start finish", state: "succeeded"},
		{steps: "claim publish cancel admit", state: "succeeded", commit: "first"},
		{steps: "claim withdraw claim2 withdraw publish2", state: "succeeded", commit: "second"},
		{steps: "claim claim2", state: "publishing", refusal: ErrClaimed.Error()},
		{steps: "claim finish", state: "publishing", refusal: ErrClaimed.Error()},
		{steps: "claim publish2", state: "publishing", refusal: ErrClaimed.Error()},
		{steps: "start publish", state: "running", refusal: ErrClaimed.Error()},
		{steps: "resetRun", state: "accepted", refusal: ErrNotActive.Error()},
		{steps: "start fail", state: "failed", reason: "broken"},
		{steps: "claim withdraw fail", state: "failed", reason: "broken"},
		{steps: "interrupt claim", state: "interrupted", reason: "the workflow ended before the operation did", refusal: ErrNotActive.Error()},
		{steps: "start cancel claim", state: "running", refusal: ErrCancelled.Error()},
		{steps: "cancel shutdown finish", state: "cancelled", reason: "cancelled by x"},
		{steps: "shutdown cancel fail", state: "cancelled", reason: "the server is shutting down"},
		{steps: "deploy finish", state: "cancelled", reason: "deployment D"},
		{steps: "deployOther finish", state: "succeeded"},
		{steps: "claim cancel publish", state: "succeeded", reason: late + "cancelled by x", commit: "first"},
		{steps: "claim cancel withdraw claim2 publish2", state: "succeeded", reason: late + "cancelled by x", commit: "second"},
		{steps: "claim notFound forget", state: "publishing"},
		{steps: "claim fail cancel", state: "publishing", refusal: contract.PrefixPublicationInDoubt},
		{steps: "claim fail found", state: "succeeded", commit: "first"},
		{steps: "claim interrupt notFound", state: "failed", reason: "not_committed"},
		{steps: "claim interrupt page notFound", state: "publishing"},
		{steps: "claim interrupt forget found", state: "unsettled", reason: "graph_deleted"},
		{steps: "start repair", state: "interrupted", reason: "the record was repaired"},
		{steps: "claim repair repair found", state: "succeeded", commit: "first"},
		{steps: "claim interrupt repairFound", state: "succeeded", commit: "second"},
	} {
		t.Run(c.steps, func(t *testing.T) {
			r := &Record{}
			err := admit(r, theRun.OperationID)
			for step := range strings.FieldsSeq(c.steps) {
				require.NoError(t, err)
				err = transitions[step](r)
			}
			if c.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.refusal)
			}
			entry := r.Find(theRun.OperationID)
			require.Equal(t, []string{string(c.state), c.reason, c.commit}, []string{string(entry.State), entry.Reason, entry.PublishedCommit})
			if c.state != contract.StateSucceeded {
				require.Empty(t, r.Resume)
			} else {
				require.Equal(t, "node:B", r.Resume["life"])
			}
		})
	}
}

// Keeper.Update relies on these: it repeats a transition after a write in doubt, and shares what it has read.
func TestTransitionsAreIdempotentAndLeaveTheirInputAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := &Record{Ledger: "l"}
		require.NoError(t, admit(r, theRun.OperationID))
		encoded := func(r *Record) string {
			data, err := format.Encode(r)
			require.NoError(t, err)
			return string(data)
		}
		for _, step := range rapid.SliceOf(rapid.SampledFrom(slices.Sorted(maps.Keys(transitions)))).Draw(t, "steps") {
			before, next := encoded(r), r.Clone()
			err := transitions[step](next)
			require.Equal(t, before, encoded(r))
			if err != nil {
				continue
			}
			again := next.Clone()
			_ = transitions[step](again) // it may refuse, having been done
			require.Equal(t, encoded(next), encoded(again))
			require.Len(t, next.Entries(), 1)
			require.True(t, next.wellFormed())
			if len(r.Terminal) == 1 {
				require.Equal(t, r.Terminal, next.Terminal, "a terminal operation changed")
			}
			r = next
		}
	})
}

func TestEvictionRaisesAMarkThatNeverFalls(t *testing.T) {
	r := &Record{}
	complete := func(id string) {
		require.NoError(t, admit(r, id))
		require.NoError(t, r.Finish(Run{id, "run"}, Result{}))
	}
	newest, older := idAt(-time.Second), idAt(-time.Hour)
	complete(newest)
	complete(older)
	for i := range MaxTerminal - 2 {
		complete(idAt(time.Duration(i) * time.Second))
	}
	require.Nil(t, r.MarkMS)
	complete(idAt(MaxSkew))
	require.Len(t, r.Terminal, 32)
	require.ErrorContains(t, admit(r, newest), contract.PrefixIDExpired)
	require.NoError(t, admit(r, older), "a retained id answers whatever the mark says")
	require.Nil(t, r.Active)
	complete(idAt(-time.Second + time.Millisecond))
	require.ErrorContains(t, admit(r, older), contract.PrefixIDExpired)
	require.ErrorContains(t, admit(r, newest), contract.PrefixIDExpired)
	require.ErrorContains(t, admit(r, idAt(MaxSkew+time.Millisecond)), "ahead")
}

func TestUpdateSaysNoEffectsOnlyWhenThatIsCertain(t *testing.T) {
	for name, c := range map[string]struct {
		lands      bool
		put, reads error
		code       contract.ErrorCode
	}{
		"not written":                    {put: syscall.ENOSPC, code: contract.CodeServiceUnavailable},
		"may land yet":                   {put: storage.ErrUnknown, code: contract.CodeOutcomeUnknown},
		"landed, and read back":          {lands: true, put: storage.ErrUnknown},
		"landed, and refused":            {lands: true, put: storage.ErrRefused},
		"landed, and cannot be read":     {lands: true, put: storage.ErrUnknown, reads: syscall.EIO, code: contract.CodeOutcomeUnknown},
		"refused, and cannot be checked": {lands: true, put: storage.ErrRefused, reads: syscall.EIO, code: contract.CodeOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			local, err := storage.NewLocal(t.TempDir())
			require.NoError(t, err)
			store := storagetest.NewFaulty(local)
			keeper := NewKeeper(store, "l")
			require.NoError(t, keeper.Create(t.Context()))
			var reads error
			store.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
				if call.Verb != storagetest.Put {
					return cmp.Or(reads, do())
				}
				if reads = c.reads; c.lands {
					_ = do() // its answer is lost
				}
				return c.put
			})
			if _, err = keeper.Update(t.Context(), transitions["admit"]); c.code == "" {
				require.NoError(t, err)
			} else {
				require.Equal(t, c.code, fault.Public(err).Code)
			}
			require.Equal(t, c.code == contract.CodeServiceUnavailable, errors.Is(err, ErrNotWritten))
			stored, err := NewKeeper(local, "l").Read(t.Context())
			require.NoError(t, err)
			require.Equal(t, c.lands, stored.Holds(theRun))
		})
	}
}
