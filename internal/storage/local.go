package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// syncWidth is how many fsyncs run at once. A journalling file system commits
// concurrent ones together.
const syncWidth = 32

// Local is a Store in a directory. Any number of processes may share it.
type Local struct {
	dir     string
	reserve *reserve
}

// NewLocal returns the store in dir. The first write creates the directory.
func NewLocal(dir string) (*Local, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("resolve %s: %w", dir, err)
	}
	return &Local{dir: abs, reserve: &reserve{dir: filepath.Join(abs, swapDir, "reserve")}}, nil
}

// Location implements Store.
func (l *Local) Location(key string) string { return filepath.Join(l.dir, filepath.FromSlash(key)) }

func (l *Local) path(ctx context.Context, key string) (string, error) {
	if !filepath.IsLocal(key) || path.Clean(key) != key {
		return "", fmt.Errorf("key %q: %w", key, fs.ErrInvalid)
	}
	return l.Location(key), context.Cause(ctx)
}

// Read implements Store.
func (l *Local) Read(ctx context.Context, key string) ([]byte, error) {
	name, err := l.path(ctx, key)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(name)
}

// Open implements Store.
func (l *Local) Open(ctx context.Context, key string) (Reader, error) {
	name, err := l.path(ctx, key)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return localReader{file, info.Size()}, nil
}

type localReader struct {
	*os.File
	size int64
}

func (r localReader) Size() int64 { return r.size }

// Create implements Store.
func (l *Local) Create(ctx context.Context, key string) (Writer, error) {
	name, err := l.path(ctx, key)
	if err != nil {
		return nil, err
	}
	w := &localWriter{}
	if mayUseReserve(ctx) {
		w.reserve = l.reserve
	} else {
		// The reserve comes first, or ordinary writes would take the room that it gave up for a cleanup.
		err = l.reserve.fill()
	}
	if err != nil {
		return nil, err
	}
	return w.create(name)
}

func (w *localWriter) create(name string) (Writer, error) {
	open := func() (err error) {
		w.file, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		return err
	}
	err := w.withRoom(func() error { return inDirectory(name, open) })
	if err != nil {
		return nil, err
	}
	return w, nil
}

// inDirectory runs create, making name's directory if it is missing. Delete
// removes empty directories, so the directory may need making more than once.
func inDirectory(name string, create func() error) error {
	err := create()
	for tries := 0; errors.Is(err, fs.ErrNotExist) && tries < 8; tries++ {
		if err = os.MkdirAll(filepath.Dir(name), 0o777); err == nil {
			err = create()
		}
	}
	return err
}

type localWriter struct {
	file *os.File
	// reserve is nil for an object that may not use it.
	reserve *reserve
	closed  bool
	// failure is set once the file has been removed.
	failure error
}

func (w *localWriter) withRoom(write func() error) error {
	if w.reserve == nil {
		return write()
	}
	return w.reserve.spend(write)
}

func (w *localWriter) Write(p []byte) (n int, err error) {
	if w.failure != nil {
		return 0, w.failure
	}
	err = w.withRoom(func() error {
		written, err := w.file.Write(p[n:])
		n += written
		return err
	})
	if err != nil {
		w.discard(err)
	}
	return n, err
}

func (w *localWriter) Close() error {
	if w.closed || w.failure != nil {
		return w.failure
	}
	err := w.file.Close()
	if err != nil {
		w.discard(err)
	}
	w.closed = err == nil
	return err
}

func (w *localWriter) Abort() { w.discard(fs.ErrClosed) }

// discard frees an unfinished file's room at once, without waiting for the caller to abort.
func (w *localWriter) discard(cause error) {
	if w.closed || w.failure != nil {
		return
	}
	w.failure = cause
	// Nothing names the file, so cleanup reclaims it if this fails.
	_ = w.file.Close()
	_ = os.Remove(w.file.Name())
}

// Sync implements Store.
func (l *Local) Sync(ctx context.Context, keys []string) error {
	names := map[string]bool{}
	for _, key := range keys {
		name, err := l.path(ctx, key)
		if err != nil {
			return err
		}
		// Any directory on the way may be new, whoever made it.
		for ; !names[name] && name != l.dir; name = filepath.Dir(name) {
			names[name] = true
		}
		names[l.dir] = true
	}
	var group errgroup.Group
	group.SetLimit(syncWidth)
	for name := range names {
		group.Go(func() error { return fsync(name) })
	}
	return group.Wait()
}

func fsync(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// List implements Store.
func (l *Local) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		err := fs.WalkDir(os.DirFS(l.dir), path.Clean(prefix), func(key string, entry fs.DirEntry, err error) error {
			var info fs.FileInfo
			// Graphkeep makes no links. One that an operator made, say to another disk, is not an object to delete.
			if err == nil && entry.Type().IsRegular() {
				info, err = entry.Info()
			}
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return nil
			case err != nil:
				return err
			case key == swapDir:
				return fs.SkipDir
			case info != nil && !yield(Object{Key: key, Size: info.Size(), Modified: info.ModTime()}, nil):
				return fs.SkipAll
			}
			return context.Cause(ctx)
		})
		if err != nil {
			yield(Object{}, err)
		}
	}
}

// Delete implements Store.
func (l *Local) Delete(ctx context.Context, keys []string) error {
	parents := map[string]bool{}
	for _, key := range keys {
		name, err := l.path(ctx, key)
		if err != nil {
			return err
		}
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		parents[filepath.Dir(name)] = true
	}
	for dir := range parents {
		for dir != l.dir && removeIfEmpty(dir) {
			dir = filepath.Dir(dir)
		}
	}
	if exists(l.reserve.dir) {
		_ = l.reserve.fill() // if there is still no room, the next write tries again
	}
	return nil
}

// removeIfEmpty leaves a symbolic link to a directory alone, which os.Remove would not.
func removeIfEmpty(dir string) bool {
	info, err := os.Lstat(dir)
	return err == nil && info.IsDir() && os.Remove(dir) == nil
}
