package system

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/testkit/stepclock"
)

func TestOperationsGoOnWhenTheClockIsSetBack(t *testing.T) {
	if !stepclock.Works {
		t.Skip("a process's clock cannot be set here")
	}
	t.Parallel()
	r := newRig(t, "", stepclock.Variable+"=1")
	before := r.requireEnd(r.submit(), contract.StateSucceeded, "")
	// Ten steps are more than the test waits for anything, and more than an id may be ahead.
	const steps = 10
	for range steps {
		at := r.serverTime()
		require.NoError(t, r.command.Process.Signal(stepclock.Signal))
		r.until("the clock went back", func() bool { return r.serverTime().Before(at) })
	}
	r.fragment()
	id := idDated(r.serverTime())
	answer := r.post(id)
	require.Less(t, answer.status, 300, answer.body)
	after := r.requireEnd(id, contract.StateSucceeded, "")
	require.NotEmpty(t, after.PublishedCommit)
	require.True(t, after.EndedAt.Before(before.AcceptedAt), "the run waited for the clock to catch up")
}

func (r *rig) serverTime() time.Time {
	at, err := time.Parse(time.RFC1123, r.send("", "GET", "/healthz", "").header.Get("Date"))
	require.NoError(r.t, err)
	return at
}
