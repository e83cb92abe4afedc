package storagetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/graphkeep/graphkeep/internal/storage"
)

// Conform checks what storage.Store promises. open returns an empty store.
func Conform(t *testing.T, open func(*testing.T) storage.Store) {
	for name, check := range map[string]func(*testing.T, storage.Store){
		"a missing swapped object is ErrNotExist": missingSwapped,
		"a put needs the current version":         conditionalPuts,
		"racing puts lose no update":              racingPuts,
	} {
		t.Run(name, func(t *testing.T) { check(t, open(t)) })
	}
	ConformObjects(t, func(t *testing.T) storage.Objects { return open(t) })
}

// ConformObjects checks what storage.Objects promises. open returns an empty place.
func ConformObjects(t *testing.T, open func(*testing.T) storage.Objects) {
	for name, check := range map[string]func(*testing.T, storage.Objects){
		"a missing object is ErrNotExist":   missingObjects,
		"an object reads back, in any part": rangedReads,
		"an aborted object does not exist":  abortedObjects,
		"a listing is its prefix, whole":    listings,
	} {
		t.Run(name, func(t *testing.T) { check(t, open(t)) })
	}
}

func missingSwapped(t *testing.T, store storage.Store) {
	_, _, err := store.Get(t.Context(), "a/b")
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func missingObjects(t *testing.T, store storage.Objects) {
	_, err := store.Read(t.Context(), "a/b")
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = store.Open(t.Context(), "a/b")
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.NoError(t, store.Delete(t.Context(), []string{"a/b"}))
	require.Empty(t, Keys(t, store, "a/"))
}

func conditionalPuts(t *testing.T, store storage.Store) {
	ctx := t.Context()
	first, err := store.Put(ctx, "refs/x", []byte("1"), storage.Absent)
	require.NoError(t, err)
	_, err = store.Put(ctx, "refs/x", []byte("other"), storage.Absent)
	require.ErrorIs(t, err, storage.ErrRefused)
	second, err := store.Put(ctx, "refs/x", []byte("2"), first)
	require.NoError(t, err)
	_, err = store.Put(ctx, "refs/x", []byte("stale"), first)
	require.ErrorIs(t, err, storage.ErrRefused)

	data, version, err := store.Get(ctx, "refs/x")
	require.NoError(t, err)
	require.Equal(t, "2", string(data))
	require.Equal(t, second, version)

	require.NoError(t, store.DeleteSwapped(ctx, "refs/x"))
	_, err = store.Put(ctx, "refs/x", []byte("3"), second)
	require.ErrorIs(t, err, storage.ErrRefused, "a put must not bring a deleted object back")
	_, _, err = store.Get(ctx, "refs/x")
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.NoError(t, store.DeleteSwapped(ctx, "refs/x"))
}

// Increment adds one to the number under key, as every user of a swapped object changes one.
func Increment(ctx context.Context, store storage.Store, key string) error {
	for {
		data, version, err := store.Get(ctx, key)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		n, _ := strconv.Atoi(string(data))
		if _, err := store.Put(ctx, key, []byte(strconv.Itoa(n+1)), version); !errors.Is(err, storage.ErrRefused) {
			return err
		}
	}
}

func racingPuts(t *testing.T, store storage.Store) {
	const increments = 40
	var racers errgroup.Group
	racers.SetLimit(8)
	for range increments {
		racers.Go(func() error { return Increment(t.Context(), store, "counter") })
	}
	require.NoError(t, racers.Wait())
	data, _, err := store.Get(t.Context(), "counter")
	require.NoError(t, err)
	require.Equal(t, strconv.Itoa(increments), string(data))
}

func rangedReads(t *testing.T, store storage.Objects) {
	for _, size := range []int{0, 1, 70_000, 20 << 20} {
		key, want := fmt.Sprintf("data/é +%%#?&%d", size), make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(want)
		require.NoError(t, storage.Write(t.Context(), store, key, want))
		require.NoError(t, store.Sync(t.Context(), []string{key}))

		whole, err := store.Read(t.Context(), key)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, whole))
		reader, err := store.Open(t.Context(), key)
		require.NoError(t, err)
		require.EqualValues(t, size, reader.Size())
		tail := make([]byte, size)
		n, err := reader.ReadAt(tail, int64(size/2+size%2))
		if size > 0 {
			require.ErrorIs(t, err, io.EOF)
		}
		require.True(t, bytes.Equal(want[size/2+size%2:], tail[:n]))
		require.NoError(t, reader.Close())
	}
}

func abortedObjects(t *testing.T, store storage.Objects) {
	for _, key := range []string{"aborted", "closed"} {
		writer, err := store.Create(t.Context(), key)
		require.NoError(t, err)
		_, err = writer.Write([]byte("x"))
		require.NoError(t, err)
		if key == "closed" {
			require.NoError(t, writer.Close())
		}
		writer.Abort()
	}
	require.Equal(t, []string{"closed"}, Keys(t, store, ""))
}

func listings(t *testing.T, store storage.Objects) {
	// More than one page of an object store's listing.
	var want []string
	var writers errgroup.Group
	writers.SetLimit(16)
	for i := range 1010 {
		key := fmt.Sprintf("a/%d/%04d", i%3, i)
		want = append(want, key)
		writers.Go(func() error { return storage.Write(t.Context(), store, key, []byte("abc")) })
	}
	require.NoError(t, writers.Wait())
	require.NoError(t, storage.Write(t.Context(), store, "ab/other", nil))
	slices.Sort(want)
	require.Equal(t, want, Keys(t, store, "a/"))
	for object, err := range store.List(t.Context(), "a/0/") {
		require.NoError(t, err)
		require.EqualValues(t, 3, object.Size)
		require.WithinDuration(t, time.Now(), object.Modified, time.Hour)
	}
	require.NoError(t, storage.DeleteAll(t.Context(), store, "a/"))
	require.Equal(t, []string{"ab/other"}, Keys(t, store, ""))
}

// Keys returns the sorted keys under a prefix.
func Keys(t require.TestingT, store storage.Objects, prefix string) []string {
	var keys []string
	for object, err := range store.List(context.Background(), prefix) {
		require.NoError(t, err)
		keys = append(keys, object.Key)
	}
	slices.Sort(keys)
	return keys
}
