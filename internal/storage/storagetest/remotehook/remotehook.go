// Package remotehook lets a storagetest.Hook in a test rule on the storage calls of another process.
// Each call is one TCP connection.
package remotehook

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

// Variable names the environment variable that gives a process the address at which the test calls Serve.
const Variable = "GRAPHKEEP_TEST_FAULTS"

// Connect opens the store at a location.
type Connect = func(ctx context.Context, location string) (storage.Store, error)

// Wrap puts every store that connect opens under the test's hook, if Variable is set.
func Wrap(connect Connect) Connect {
	address := os.Getenv(Variable)
	if address == "" {
		return connect
	}
	return func(ctx context.Context, location string) (storage.Store, error) {
		store, err := connect(ctx, location)
		if err != nil {
			return nil, err
		}
		faulty := storagetest.NewFaulty(store)
		faulty.Intercept(askTest(address))
		return faulty, nil
	}
}

// Serve passes the calls of processes to hook, with ctx, until the listener is closed.
func Serve(ctx context.Context, listener net.Listener, hook storagetest.Hook) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			return
		}
		go rule(ctx, connection, hook)
	}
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

// rule answers one call of askTest.
func rule(ctx context.Context, connection net.Conn, hook storagetest.Hook) {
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
	err := hook(ctx, call, do)
	r := rulingOf(err)
	r.Real = err != nil && errors.Is(result, err)
	_ = out.Encode(r) // the process may be dead
}
