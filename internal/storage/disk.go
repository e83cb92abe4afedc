package storage

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// Disk is the whole local file system, for directories that other programs write too. A key is an absolute path
// without its first slash. Unlike Local it keeps no file of its own, and removes no directory.
type Disk struct{}

var wholeDisk = &Local{dir: "/"}

// Location implements Objects.
func (Disk) Location(key string) string { return wholeDisk.Location(key) }

// Read implements Objects.
func (Disk) Read(ctx context.Context, key string) ([]byte, error) { return wholeDisk.Read(ctx, key) }

// Open implements Objects.
func (Disk) Open(ctx context.Context, key string) (Reader, error) { return wholeDisk.Open(ctx, key) }

// Create implements Objects.
func (Disk) Create(ctx context.Context, key string) (Writer, error) {
	name, err := wholeDisk.path(ctx, key)
	if err != nil {
		return nil, err
	}
	return new(localWriter).create(name)
}

// Sync implements Objects.
func (Disk) Sync(ctx context.Context, keys []string) error {
	syncs := map[string]func(string) error{}
	for _, key := range keys {
		name, err := wholeDisk.path(ctx, key)
		if err != nil {
			return err
		}
		syncs[name] = fsync
		// Any directory on the way may be new, whoever made it.
		for dir := filepath.Dir(name); syncs[dir] == nil; dir = filepath.Dir(dir) {
			syncs[dir] = fsyncAncestor
		}
	}
	var group errgroup.Group
	group.SetLimit(syncWidth)
	for name, sync := range syncs {
		group.Go(func() error { return sync(name) })
	}
	return group.Wait()
}

// fsyncAncestor passes over a directory that this user may only cross, or whose file system syncs no directories.
func fsyncAncestor(dir string) error {
	err := fsync(dir)
	for _, harmless := range []error{fs.ErrPermission, errors.ErrUnsupported, syscall.EINVAL, syscall.EROFS} {
		if errors.Is(err, harmless) {
			return nil
		}
	}
	return err
}

// List implements Objects. It yields regular files, and follows no link below the prefix.
func (Disk) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for object, err := range wholeDisk.List(ctx, prefix) {
			if err == nil && !strings.HasPrefix(object.Key, prefix) {
				// The prefix names a file, so nothing is under it.
				return
			}
			if !yield(object, err) {
				return
			}
		}
	}
}

// Delete implements Objects. An emptied directory stays, since another writer may be about to use it.
func (Disk) Delete(ctx context.Context, keys []string) error {
	for _, key := range keys {
		name, err := wholeDisk.path(ctx, key)
		if err != nil {
			return err
		}
		// os.Remove would also take an empty directory.
		err = syscall.Unlink(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return &os.PathError{Op: "remove", Path: name, Err: err}
		}
	}
	return nil
}
