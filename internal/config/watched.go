package config

import (
	"os"
	"slices"
	"sync"
)

// watched is a value that is read from files, and again when they change.
type watched[T any] struct {
	files []string
	read  func() (*T, error)

	mu   sync.Mutex
	seen []os.FileInfo
	good *T
	// failure is what the last reading failed with, or empty.
	failure string
}

// get returns the last value that was good, even with an error. A change gives each of its errors once.
func (w *watched[T]) get() (*T, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := make([]os.FileInfo, len(w.files))
	for i, file := range w.files {
		now[i], _ = os.Stat(file) // read says what is wrong
	}
	changed := !slices.EqualFunc(now, w.seen, unchanged)
	// A failure may pass with no change that shows, as when the file's mode is mended.
	if !changed && w.failure == "" {
		return w.good, nil
	}
	w.seen = now
	switch value, err := w.read(); {
	case err == nil:
		w.good, w.failure = value, ""
	case changed || err.Error() != w.failure:
		w.failure = err.Error()
		return w.good, err
	}
	return w.good, nil
}

func unchanged(a, b os.FileInfo) bool {
	switch {
	case a == nil || b == nil:
		return a == b
	case !a.Mode().IsRegular() && !b.Mode().IsRegular():
		// A pipe gives its content once, and a second reading might never end.
		return true
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
