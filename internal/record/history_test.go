package record

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

// historyRig runs operations through a keeper whose storage can be broken.
type historyRig struct {
	t      *testing.T
	store  *storagetest.Faulty
	keeper *Keeper
	// ids has the newest first.
	ids []string
}

func newHistoryRig(t *testing.T) *historyRig {
	local, err := storage.NewLocal(t.TempDir())
	require.NoError(t, err)
	h := &historyRig{t: t, store: storagetest.NewFaulty(local)}
	h.keeper = NewKeeper(h.store, "l")
	require.NoError(t, h.keeper.Create(t.Context()))
	return h
}

func (h *historyRig) try() error {
	id := idAt(time.Duration(len(h.ids)) * time.Millisecond)
	_, err := h.keeper.Update(h.t.Context(), func(r *Record) error {
		return errors.Join(admit(r, id), r.Finish(Run{id, "run"}, staged))
	})
	if err == nil {
		h.ids = slices.Insert(h.ids, 0, id)
	}
	return err
}

func (h *historyRig) run(times int) {
	for range times {
		require.NoError(h.t, h.try())
	}
}

func (h *historyRig) fail(verb storagetest.Verb, prefix string) {
	h.store.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == verb && strings.HasPrefix(call.Key, prefix) {
			return syscall.ENOSPC
		}
		return do()
	})
}

// read returns the ids in the history, each of which it has read whole.
func (h *historyRig) read() (ids []string) {
	ctx := h.t.Context()
	current, err := h.keeper.Read(ctx)
	require.NoError(h.t, err)
	all, err := h.keeper.History(ctx, current, "g", now)
	require.NoError(h.t, err)
	for _, ended := range all {
		op, err := h.keeper.ReadEnded(ctx, ended)
		require.NoError(h.t, err)
		require.Equal(h.t, staged.Outcome, op.Outcome)
		require.NotNil(h.t, op.EndedAt)
		ids = append(ids, op.OperationID)
	}
	return ids
}

func TestNoFaultLosesOrDoublesAnEndedOperation(t *testing.T) {
	h := newHistoryRig(t)
	h.run(MaxTerminal + 2)
	require.Equal(t, h.ids, h.read())

	h.fail(storagetest.Put, Key)
	require.ErrorIs(t, h.try(), ErrNotWritten)
	require.Equal(t, h.ids, h.read(), "an operation is in both the record and the history")

	h.fail(storagetest.Write, historyPrefix)
	h.run(MaxTerminal + 3)
	require.Equal(t, h.ids, h.read(), "what cannot be stored stays in the record")
	h.store.Intercept(nil)
	h.run(1)
	require.Equal(t, h.ids, h.read())
	current, err := h.keeper.Read(t.Context())
	require.NoError(t, err)
	require.Len(t, current.Terminal, MaxTerminal)

	require.NoError(t, h.keeper.ExpireHistory(t.Context(), now))
	require.Equal(t, h.ids, h.read())
	require.NoError(t, h.keeper.ExpireHistory(t.Context(), now.Add(time.Millisecond)))
	require.Equal(t, h.ids[:MaxTerminal], h.read())
}

func TestTheHistoryOutlivesTheRecord(t *testing.T) {
	h := newHistoryRig(t)
	h.run(2)
	require.NoError(t, h.store.Delete(t.Context(), []string{Key}))
	_, replaced, err := h.keeper.Repair(t.Context(), now, nil)
	require.NoError(t, err)
	require.True(t, replaced)
	require.Equal(t, h.ids, h.read())
}

func TestTheServersOwnRunsEvictNoCallers(t *testing.T) {
	r := &Record{}
	complete := func(id string) {
		submission := Submission{OperationID: id, Request: contract.OperationRequest{Kind: contract.KindOptimize}}
		_, err := r.Admit(submission, "run", "nonce", time.Now())
		require.NoError(t, err)
		require.NoError(t, r.Finish(Run{id, "run"}, Result{}))
	}
	callers, unsent, own := storage.NewID(), storage.NewID(), NewOwnID()
	complete(callers)
	complete(own)
	require.Equal(t, 1, r.version())
	for range MaxTerminal {
		complete(NewOwnID())
	}
	require.NotNil(t, r.Find(callers))
	require.Nil(t, r.Find(own))
	require.ErrorContains(t, r.Admissible(Submission{OperationID: own}, time.Now()), contract.PrefixIDExpired)
	require.NoError(t, r.Admissible(Submission{OperationID: unsent}, time.Now()))
	require.Equal(t, 3, r.version(), "the first release would run an evicted id again")
}
