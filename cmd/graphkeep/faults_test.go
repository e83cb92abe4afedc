package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

// A process that is started with faults.env asks the test about each of its
// storage calls, so an ordinary storagetest.Hook in the test can stall the call,
// fail it, or kill the process on either side of it:
//
//	f := newFaults(t)
//	server := serveRoot(t, root, f.env)
//	stalled := f.stallBefore(advancesMain)
//	... submit ...
//	stalled.await()
//	... do something meanwhile ...
//	stalled.release()
const faultsAddress = "GRAPHKEEP_TEST_FAULTS"

func init() {
	beforeMain = append(beforeMain, func() {
		address, plain := os.Getenv(faultsAddress), connect
		if address == "" {
			return
		}
		connect = func(ctx context.Context, root string) (storage.Store, error) {
			store, err := plain(ctx, root)
			if err != nil {
				return nil, err
			}
			faulty := storagetest.NewFaulty(store)
			faulty.Intercept(askTest(address))
			return faulty, nil
		}
	})
}

// ruling is the test's word on a call: make it, or return with a result.
type ruling struct {
	Do bool
	// Real returns the result of the real call. The rest describes a hook's own error.
	Real      bool
	Text      string
	Sentinels []int
	Errno     syscall.Errno
	Condition fault.Condition
}

// carriedErrors keep their identity on the way to the process, as do an Errno and a Condition.
var carriedErrors = []error{storage.ErrUnknown, storage.ErrRefused, fs.ErrNotExist, fs.ErrPermission}

func rulingOf(err error) ruling {
	if err == nil {
		return ruling{}
	}
	r := ruling{Text: err.Error()}
	r.Errno, _ = errors.AsType[syscall.Errno](err)
	r.Condition, _ = errors.AsType[fault.Condition](err)
	for i, sentinel := range carriedErrors {
		if errors.Is(err, sentinel) {
			r.Sentinels = append(r.Sentinels, i)
		}
	}
	return r
}

func (r ruling) err() error {
	if r.Text == "" {
		return nil
	}
	causes := []error{errors.New(r.Text)}
	for _, i := range r.Sentinels {
		causes = append(causes, carriedErrors[i])
	}
	if r.Errno != 0 {
		causes = append(causes, r.Errno)
	}
	if r.Condition != "" {
		causes = append(causes, r.Condition)
	}
	return errors.Join(causes...)
}

// askTest is the hook inside the process.
func askTest(address string) storagetest.Hook {
	return func(ctx context.Context, call storagetest.Call, do func() error) error {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		defer func() { _ = connection.Close() }()
		// A stalled put is like one on the wire, which its caller cannot take back.
		if call.Verb != storagetest.Put {
			defer context.AfterFunc(ctx, func() { _ = connection.Close() })()
		}
		out, in := gob.NewEncoder(connection), gob.NewDecoder(connection)
		var result error
		for err = out.Encode(call); err == nil; err = out.Encode(rulingOf(result)) {
			var r ruling
			switch err := in.Decode(&r); {
			case err != nil:
				return cmp.Or(ctx.Err(), err)
			case r.Real:
				return result
			case !r.Do:
				return r.err()
			}
			result = do()
		}
		return cmp.Or(ctx.Err(), err)
	}
}

// faults is the test's end. Any number of processes may share it.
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
	f := &faults{t: t, env: []string{faultsAddress + "=" + listener.Addr().String()}}
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go f.rule(connection)
		}
	}()
	return f
}

// intercept replaces the hook. With nil, every call passes. Keys are relative to
// the root, and the hook's context is the test's.
func (f *faults) intercept(hook storagetest.Hook) { f.hook.Store(&hook) }

func (f *faults) rule(connection net.Conn) {
	defer func() { _ = connection.Close() }()
	out, in := gob.NewEncoder(connection), gob.NewDecoder(connection)
	var call storagetest.Call
	if in.Decode(&call) != nil {
		return
	}
	var result error
	do := func() error {
		var r ruling
		result = cmp.Or(out.Encode(ruling{Do: true}), in.Decode(&r), r.err())
		return result
	}
	var err error
	if hook := f.hook.Load(); hook != nil && *hook != nil {
		err = (*hook)(f.t.Context(), call, do)
	} else {
		err = do()
	}
	r := rulingOf(err)
	r.Real = err != nil && errors.Is(result, err)
	_ = out.Encode(r) // the process may be dead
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
