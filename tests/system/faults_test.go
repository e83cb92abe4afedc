package system

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest/remotehook"
)

// faults injects storage faults into any number of processes. One that is started with faults.env asks
// the test about each of its storage calls, so an ordinary storagetest.Hook in the test can stall the
// call, fail it, or kill the process on either side of it:
//
//	f := newFaults(t)
//	server := serveRoot(t, root, f.env)
//	stalled := f.stallBefore(advancesMain)
//	... submit ...
//	stalled.await()
//	... do something meanwhile ...
//	stalled.release()
type faults struct {
	t testing.TB
	// env puts a process's storage under the hook.
	env  []string
	hook atomic.Pointer[storagetest.Hook]
}

func newFaults(t testing.TB) *faults {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	f := &faults{t: t, env: []string{remotehook.Variable + "=" + listener.Addr().String()}}
	go remotehook.Serve(t.Context(), listener, f.applyHook)
	return f
}

// intercept replaces the hook. With nil, every call passes. Keys are relative to
// the root, and the hook's context is the test's.
func (f *faults) intercept(hook storagetest.Hook) { f.hook.Store(&hook) }

func (f *faults) applyHook(ctx context.Context, call storagetest.Call, do func() error) error {
	hook := f.hook.Load()
	if hook == nil || *hook == nil {
		return do()
	}
	return (*hook)(ctx, call, do)
}

// callFilter picks storage calls.
type callFilter func(storagetest.Call) bool

// fail makes every call that matches return err without being made.
func (f *faults) fail(matches callFilter, err error) {
	f.intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if matches(call) {
			return err
		}
		return do()
	})
}

// errAnswerLost is what a caller sees of a write that may have landed.
var errAnswerLost = fmt.Errorf("%w: the connection was reset", storage.ErrUnknown)

// stall is one call that waits for the test.
type stall struct {
	t       testing.TB
	reached chan struct{}
	release func()
}

// stallBefore holds the next call that matches before it is made. All others pass.
func (f *faults) stallBefore(matches callFilter) *stall { return f.stall(matches, false) }

// stallAfter makes the next call that matches, and holds its answer.
func (f *faults) stallAfter(matches callFilter) *stall { return f.stall(matches, true) }

func (f *faults) stall(matches callFilter, after bool) *stall {
	released, release := context.WithCancel(f.t.Context())
	s := &stall{f.t, make(chan struct{}), release}
	var taken atomic.Bool
	f.intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if !matches(call) || taken.Swap(true) {
			return do()
		}
		if do = sync.OnceValue(do); after {
			_ = do() // its result is returned below
		}
		close(s.reached)
		<-released.Done()
		return do()
	})
	return s
}

// await returns once the call is being held.
func (s *stall) await() {
	s.t.Helper()
	select {
	case <-s.reached:
	case <-time.After(patience):
		require.FailNow(s.t, "the process never made the call to stall")
	}
}

func writesRecord(call storagetest.Call) bool {
	return call.Verb == storagetest.Put && call.Key == record.Key
}

// writesFragment matches the writes of a rewrite or a load.
func writesFragment(call storagetest.Call) bool {
	return call.Verb == storagetest.Write && strings.HasSuffix(call.Key, ".parquet")
}

func writesMain(call storagetest.Call) bool {
	return call.Verb == storagetest.Put && strings.HasSuffix(call.Key, graph.RefKey)
}

func takesGate(call storagetest.Call) bool {
	return writesMain(call) && bytes.Contains(call.Data, []byte(`"gate"`))
}

// advancesMain matches the swap that publishes a commit, and one that only opens the gate.
func advancesMain(call storagetest.Call) bool { return writesMain(call) && !takesGate(call) }
