package storage

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// swapDir holds the locks and the next contents of swapped objects, and the reserve.
// It is outside every listing, so that cleanup cannot take a file from under a put.
const swapDir = ".swap"

// Get implements Store.
func (l *Local) Get(ctx context.Context, key string) ([]byte, Version, error) {
	data, err := l.Read(ctx, key)
	if err != nil {
		return nil, Absent, err
	}
	return data, Version(digest(data)), nil
}

// Put implements Store.
func (l *Local) Put(ctx context.Context, key string, data []byte, from Version) (Version, error) {
	name, err := l.path(ctx, key)
	if err != nil {
		return Absent, err
	}
	err = l.reserve.spend(func() error { return l.writeAndSwap(ctx, key, data, from) })
	if err != nil {
		return Absent, err
	}
	// The rename is visible, so nothing from here on may be reported as not written.
	err = fsync(filepath.Dir(name))
	if err == nil && from == Absent {
		err = errors.Join(l.Sync(context.WithoutCancel(ctx), []string{key}), fsync(filepath.Dir(l.dir)))
	}
	if err != nil {
		return Absent, fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return Version(digest(data)), nil
}

// writeAndSwap leaves nothing behind if it fails.
func (l *Local) writeAndSwap(ctx context.Context, key string, data []byte, from Version) error {
	next := filepath.Join(l.dir, swapDir, rand.Text()+".next")
	defer func() { _ = os.Remove(next) }() // already gone after a swap
	err := inDirectory(next, func() error { return writeDurably(next, data) })
	if err != nil {
		return err
	}
	return l.swap(ctx, key, next, from)
}

// lock excludes the other writers of a swapped object. The kernel frees the lock of a process that dies.
func (l *Local) lock(ctx context.Context, key string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(l.dir, swapDir, digest([]byte(key))+".lock"), flock.SetPermissions(0o666))
	err := inDirectory(lock.Path(), func() error {
		_, err := lock.TryLockContext(ctx, 200*time.Microsecond)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", key, err)
	}
	return lock, nil
}

// DeleteSwapped implements Store. The lock keeps it from falling between a put's comparison and its rename.
func (l *Local) DeleteSwapped(ctx context.Context, key string) error {
	lock, err := l.lock(ctx, key)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // closing the descriptor unlocks
	return l.Delete(ctx, []string{key})
}

// swap holds the key's lock only to compare and rename.
func (l *Local) swap(ctx context.Context, key, next string, from Version) error {
	lock, err := l.lock(ctx, key)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // closing the descriptor unlocks

	_, current, err := l.Get(ctx, key)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if current != from {
		return ErrRefused
	}
	name := l.Location(key)
	return inDirectory(name, func() error { return os.Rename(next, name) })
}

func writeDurably(name string, data []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
