// Package storage keeps objects under a root. An object is either immutable,
// written once under a name that is never used again, or swapped, changed only
// by a conditional put. Every guarantee of Graphkeep rests on that put.
package storage

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"time"
)

// Version identifies the content of a swapped object. Equal content may have an
// equal version, so every swapped object carries a counter.
type Version string

// Absent is the version of an object that does not exist.
const Absent Version = ""

var (
	// ErrRefused means that the object is not at the version the put named.
	ErrRefused = errors.New("the object has changed")
	// ErrUnknown means that the put may have landed, or may land yet.
	ErrUnknown = errors.New("the write has no definite answer")
)

// Store is a root's objects, both immutable and swapped.
type Store interface {
	Objects

	// Get reads a swapped object.
	Get(ctx context.Context, key string) ([]byte, Version, error)
	// Put durably replaces the object if it is at version from, and returns the
	// new version. After any error but ErrUnknown, nothing was written.
	Put(ctx context.Context, key string, data []byte, from Version) (Version, error)
	// DeleteSwapped removes a swapped object so that no put from one of its versions lands afterwards, which
	// Delete does not promise. It may leave a tombstone that List shows and Get does not; the key is then used up.
	DeleteSwapped(ctx context.Context, key string) error
}

// Objects is a place for immutable objects. Keys are clean, relative, slash-separated paths.
// A missing object is fs.ErrNotExist. A call waits out a passing fault of an
// object store for minutes, unless its context ends or has less patience.
type Objects interface {
	// Location is the absolute path or URL by which other programs find key.
	Location(key string) string

	// Read reads an immutable object whole.
	Read(ctx context.Context, key string) ([]byte, error)
	// Open opens an immutable object for ranged reads, which use ctx.
	Open(ctx context.Context, key string) (Reader, error)
	// Create starts an immutable object. It is readable once closed, and durable after Sync.
	Create(ctx context.Context, key string) (Writer, error)
	// Sync makes closed objects durable. One call for many keys is far cheaper than many calls.
	Sync(ctx context.Context, keys []string) error

	// List yields the objects under a prefix that is empty or ends in a slash, in no order.
	List(ctx context.Context, prefix string) iter.Seq2[Object, error]
	// Delete removes objects. Missing ones are no error.
	Delete(ctx context.Context, keys []string) error
}

// Reader is an open object.
type Reader interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Writer is an object being written.
type Writer interface {
	io.WriteCloser
	// Abort discards the object. After a successful Close it does nothing.
	Abort()
}

// Object is one entry of a listing.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time
}

// Write creates an immutable object from data.
func Write(ctx context.Context, store Objects, key string, data []byte) error {
	w, err := store.Create(ctx, key)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Close()
}

// DeleteAll removes every object under prefix but the spared ones.
func DeleteAll(ctx context.Context, store Objects, prefix string, spared ...string) error {
	var keys []string
	for object, err := range store.List(ctx, prefix) {
		if err != nil {
			return err
		}
		if !slices.Contains(spared, object.Key) {
			keys = append(keys, object.Key)
		}
	}
	return store.Delete(ctx, keys)
}
