// Package storagetest holds the conformance suite of every storage back end,
// and a wrapper that injects faults into a real one.
package storagetest

import (
	"context"
	"iter"
	"sync/atomic"

	"github.com/graphkeep/graphkeep/internal/storage"
)

// Verb is a sort of call to a store.
type Verb string

// The verbs. Write is the completion of an immutable object that Create began.
const (
	Get    Verb = "get"
	Read   Verb = "read"
	List   Verb = "list"
	Put    Verb = "put"
	Write  Verb = "write"
	Sync   Verb = "sync"
	Delete Verb = "delete"
)

// Call is one call to a store. For Sync and Delete, Key is the first of the keys.
type Call struct {
	Verb Verb
	Key  string
	// Data is set for Put.
	Data []byte
}

// Mutates reports whether the call changes what is stored.
func (c Call) Mutates() bool { return c.Verb != Get && c.Verb != Read && c.Verb != List }

// Hook stands between a caller and the store. It makes the real call with do,
// or does not, may block before or after, and returns what the caller sees.
type Hook func(ctx context.Context, call Call, do func() error) error

// Faulty is a real store behind a Hook.
type Faulty struct {
	storage.Store
	hook atomic.Pointer[Hook]
}

// NewFaulty wraps a store. Until Intercept, every call passes.
func NewFaulty(store storage.Store) *Faulty { return &Faulty{Store: store} }

// Intercept replaces the hook. With nil, every call passes.
func (f *Faulty) Intercept(hook Hook) { f.hook.Store(&hook) }

func (f *Faulty) call(ctx context.Context, call Call, do func() error) error {
	if hook := f.hook.Load(); hook != nil && *hook != nil {
		return (*hook)(ctx, call, do)
	}
	return do()
}

// Get implements storage.Store.
func (f *Faulty) Get(ctx context.Context, key string) (data []byte, version storage.Version, err error) {
	err = f.call(ctx, Call{Verb: Get, Key: key}, func() (err error) {
		data, version, err = f.Store.Get(ctx, key)
		return err
	})
	return data, version, err
}

// Put implements storage.Store.
func (f *Faulty) Put(ctx context.Context, key string, data []byte, from storage.Version) (version storage.Version, err error) {
	err = f.call(ctx, Call{Verb: Put, Key: key, Data: data}, func() (err error) {
		version, err = f.Store.Put(ctx, key, data, from)
		return err
	})
	return version, err
}

// Read implements storage.Store.
func (f *Faulty) Read(ctx context.Context, key string) (data []byte, err error) {
	err = f.call(ctx, Call{Verb: Read, Key: key}, func() (err error) {
		data, err = f.Store.Read(ctx, key)
		return err
	})
	return data, err
}

// Open implements storage.Store. The hook sees it as a Read.
func (f *Faulty) Open(ctx context.Context, key string) (reader storage.Reader, err error) {
	err = f.call(ctx, Call{Verb: Read, Key: key}, func() (err error) {
		reader, err = f.Store.Open(ctx, key)
		return err
	})
	return reader, err
}

// Create implements storage.Store.
func (f *Faulty) Create(ctx context.Context, key string) (storage.Writer, error) {
	writer, err := f.Store.Create(ctx, key)
	if err != nil {
		return nil, err
	}
	return faultyWriter{writer, func() error { return f.call(ctx, Call{Verb: Write, Key: key}, writer.Close) }}, nil
}

type faultyWriter struct {
	storage.Writer
	close func() error
}

func (w faultyWriter) Close() error { return w.close() }

// Sync implements storage.Store.
func (f *Faulty) Sync(ctx context.Context, keys []string) error {
	return f.many(ctx, Sync, keys, f.Store.Sync)
}

// Delete implements storage.Store.
func (f *Faulty) Delete(ctx context.Context, keys []string) error {
	return f.many(ctx, Delete, keys, f.Store.Delete)
}

// DeleteSwapped implements storage.Store. The hook sees it as a Delete.
func (f *Faulty) DeleteSwapped(ctx context.Context, key string) error {
	return f.call(ctx, Call{Verb: Delete, Key: key}, func() error { return f.Store.DeleteSwapped(ctx, key) })
}

func (f *Faulty) many(ctx context.Context, verb Verb, keys []string, do func(context.Context, []string) error) error {
	if len(keys) == 0 {
		return nil
	}
	return f.call(ctx, Call{Verb: verb, Key: keys[0]}, func() error { return do(ctx, keys) })
}

// List implements storage.Store.
func (f *Faulty) List(ctx context.Context, prefix string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		more := true
		err := f.call(ctx, Call{Verb: List, Key: prefix}, func() error {
			for object, err := range f.Store.List(ctx, prefix) {
				if more = yield(object, err) && err == nil; !more {
					break
				}
			}
			return nil
		})
		if err != nil && more {
			yield(storage.Object{}, err)
		}
	}
}
