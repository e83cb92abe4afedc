package storage_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

func onDisk(dir string) storage.Objects { return storage.SubObjects(storage.Disk{}, dir[1:]+"/") }

func TestDiskConforms(t *testing.T) {
	storagetest.ConformObjects(t, func(t *testing.T) storage.Objects { return onDisk(t.TempDir()) })
}

func TestDiskTouchesOnlyFiles(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	store := onDisk(dir)
	require.NoError(t, storage.Write(ctx, store, "data/a/file", nil))
	require.NoError(t, os.Symlink(store.Location("data/a/file"), store.Location("data/link")))
	require.Equal(t, []string{"data/a/file"}, storagetest.Keys(t, store, ""))
	require.Empty(t, storagetest.Keys(t, store, "data/a/file/"))

	require.NoError(t, store.Delete(ctx, []string{"data/a/file"}))
	require.Error(t, store.Delete(ctx, []string{"data/a"}))
	require.DirExists(t, store.Location("data/a"))
	made, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, made, 1)
}

func TestDiskSyncsBelowADirectoryThatMayOnlyBeCrossed(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may read every directory")
	}
	dir := filepath.Join(t.TempDir(), "home")
	store := onDisk(dir)
	require.NoError(t, storage.Write(t.Context(), store, "lake/file", nil))
	require.NoError(t, os.Chmod(dir, 0o100))
	t.Cleanup(func() { require.NoError(t, os.Chmod(dir, 0o700)) })
	require.NoError(t, store.Sync(t.Context(), []string{"lake/file"}))
}
