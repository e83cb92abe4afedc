package storage

import (
	"context"
	"iter"
	"strings"
)

// Sub returns the part of store under prefix, which ends in a slash.
func Sub(store Store, prefix string) Store { return subStore{sub{store, prefix}, store} }

// SubObjects is Sub for a place without swapped objects.
func SubObjects(store Objects, prefix string) Objects { return sub{store, prefix} }

type subStore struct {
	sub
	whole Store
}

func (s subStore) Get(ctx context.Context, key string) ([]byte, Version, error) {
	return s.whole.Get(ctx, s.prefix+key)
}

func (s subStore) Put(ctx context.Context, key string, data []byte, from Version) (Version, error) {
	return s.whole.Put(ctx, s.prefix+key, data, from)
}

func (s subStore) DeleteSwapped(ctx context.Context, key string) error {
	return s.whole.DeleteSwapped(ctx, s.prefix+key)
}

type sub struct {
	store  Objects
	prefix string
}

func (s sub) Location(key string) string { return s.store.Location(s.prefix + key) }

func (s sub) Read(ctx context.Context, key string) ([]byte, error) {
	return s.store.Read(ctx, s.prefix+key)
}

func (s sub) Open(ctx context.Context, key string) (Reader, error) {
	return s.store.Open(ctx, s.prefix+key)
}

func (s sub) Create(ctx context.Context, key string) (Writer, error) {
	return s.store.Create(ctx, s.prefix+key)
}

func (s sub) Sync(ctx context.Context, keys []string) error { return s.store.Sync(ctx, s.all(keys)) }

func (s sub) Delete(ctx context.Context, keys []string) error {
	return s.store.Delete(ctx, s.all(keys))
}

func (s sub) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for object, err := range s.store.List(ctx, s.prefix+prefix) {
			object.Key = strings.TrimPrefix(object.Key, s.prefix)
			if !yield(object, err) {
				return
			}
		}
	}
}

func (s sub) all(keys []string) []string {
	prefixed := make([]string, len(keys))
	for i, key := range keys {
		prefixed[i] = s.prefix + key
	}
	return prefixed
}
