package storage_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

// onSmallDisk returns a root that holds one object, "old", of 4 MiB.
func onSmallDisk(t *testing.T) (store storage.Store, disk string) {
	disk = storagetest.SmallDisk(t, 16)
	store, err := storage.NewLocal(filepath.Join(disk, "root"))
	require.NoError(t, err)
	require.NoError(t, storage.Write(t.Context(), store, "old", noise(4<<20)))
	return store, disk
}

func TestAFullDiskStillTakesSwapsAndACleanupsObjects(t *testing.T) {
	store, disk := onSmallDisk(t)
	version := storage.Absent
	// Another program takes whatever room each write leaves over.
	for _, key := range []string{"a/1", "b/2", "c/3"} {
		storagetest.FillDisk(t, disk)
		var err error
		version, err = store.Put(t.Context(), "refs/main", []byte(key), version)
		require.NoError(t, err)
		err = storage.Write(t.Context(), store, "ordinary", []byte("1"))
		require.Equal(t, "the disk is full", fault.Public(err).Message, "it may not have what the put left")

		storagetest.FillDisk(t, disk)
		want := noise(1 << 20)
		require.NoError(t, storage.Write(storage.WithReserve(t.Context()), store, key, want))
		got, err := store.Read(t.Context(), key)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	require.ElementsMatch(t, []string{"old", "refs/main", "a/1", "b/2", "c/3"}, storagetest.Keys(t, store, ""))

	_, err := store.Put(t.Context(), "refs/main", noise(9<<20), version)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.NotErrorIs(t, err, storage.ErrUnknown)
	_, err = store.Put(t.Context(), "refs/main", []byte("unchanged until now"), version)
	require.NoError(t, err)
}

func TestTheReserveComesBackOnceThereIsRoom(t *testing.T) {
	for name, makeRoom := range map[string]func(t *testing.T, store storage.Store){
		"by a delete": func(t *testing.T, store storage.Store) {
			require.NoError(t, store.Delete(t.Context(), []string{"large"}))
		},
		"by a write": func(t *testing.T, store storage.Store) {
			require.NoError(t, os.Remove(store.Location("large")))
			require.NoError(t, storage.Write(t.Context(), store, rand.Text(), nil))
		},
	} {
		t.Run(name, func(t *testing.T) {
			store, disk := onSmallDisk(t)
			for range 2 {
				storagetest.FillDisk(t, disk)
				require.NoError(t, storage.Write(storage.WithReserve(t.Context()), store, "large", noise(7<<20)))
				makeRoom(t, store)
			}
		})
	}
}

func TestAReserveThatABackupLeftSparseIsMadeAgain(t *testing.T) {
	store, disk := onSmallDisk(t)
	pieces, err := filepath.Glob(store.Location(".swap/reserve/*"))
	require.NoError(t, err)
	require.NotEmpty(t, pieces)
	for _, piece := range pieces {
		info, err := os.Stat(piece)
		require.NoError(t, err)
		require.NoError(t, os.Truncate(piece, 0))
		require.NoError(t, os.Truncate(piece, info.Size()))
	}
	restored, err := storage.NewLocal(store.Location(""))
	require.NoError(t, err)
	require.NoError(t, storage.CheckWrites(t.Context(), restored))
	storagetest.FillDisk(t, disk)
	_, err = restored.Put(t.Context(), "record", noise(2<<20), storage.Absent)
	require.NoError(t, err)
}

func TestAWriteThatFillsTheDiskLeavesNothing(t *testing.T) {
	store, disk := onSmallDisk(t)
	writer, err := store.Create(t.Context(), "large")
	require.NoError(t, err)
	_, err = writer.Write(noise(5 << 20))
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, []string{"old"}, storagetest.Keys(t, store, ""), "even before it is aborted")
	require.ErrorIs(t, writer.Close(), syscall.ENOSPC)

	require.NoError(t, storage.CheckRoom(disk))
	storagetest.FillDisk(t, disk)
	require.ErrorIs(t, storage.CheckRoom(disk), syscall.ENOSPC)
}
