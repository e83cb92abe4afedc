package tables

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// ErrUnwritable is the cause of every failure to store a file. Unlike a failure
// to read one, it is seldom the fault of one table.
var ErrUnwritable = errors.New("storage refused a write")

// Stage remembers the new files of a change, for its commit. It is safe for concurrent use.
type Stage struct {
	// proves says that each data or delete file is read back and checked.
	proves bool

	mu   sync.Mutex
	keys []string
}

// NewStage starts an empty set of staged files.
func NewStage() *Stage { return &Stage{} }

// NewRewriteStage is NewStage for files that will take the place of others. Each of its
// files of rows is read back, and refused unless it holds its rows and its figures are true.
func NewRewriteStage() *Stage { return &Stage{proves: true} }

// Keys returns the keys of the files completed so far.
func (s *Stage) Keys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.keys)
}

// Write stages a file whole.
func (s *Stage) Write(ctx context.Context, files Files, key string, data []byte) error {
	file, err := s.Create(ctx, files, key)
	if err != nil {
		return err
	}
	defer file.Abort()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Complete()
}

func unwritable(err error) error {
	if err == nil {
		return nil
	}
	return fault.Internal(fmt.Errorf("%w: %w", ErrUnwritable, err), "a table's file cannot be written")
}

// NewKey names a new file of the table.
func (t *Table) NewKey(folder Folder, suffix string) string {
	return t.Files.Key(folder, storage.NewID()+suffix)
}

// StagedFile is a staged file being streamed.
type StagedFile struct {
	Key string
	// Size counts the bytes written so far.
	Size int64

	stage  *Stage
	file   storage.Writer
	buffer *bufio.Writer
}

// Create starts a file, which joins the stage when it is completed.
func (s *Stage) Create(ctx context.Context, files Files, key string) (*StagedFile, error) {
	file, err := files.Create(ctx, key)
	if err != nil {
		return nil, unwritable(err)
	}
	return &StagedFile{Key: key, stage: s, file: file, buffer: bufio.NewWriterSize(file, 16<<10)}, nil
}

// Write implements io.Writer.
func (f *StagedFile) Write(p []byte) (int, error) {
	n, err := f.buffer.Write(p)
	f.Size += int64(n)
	return n, unwritable(err)
}

// Complete closes the file.
func (f *StagedFile) Complete() error {
	if err := f.buffer.Flush(); err != nil {
		return unwritable(err)
	}
	if err := f.file.Close(); err != nil {
		return unwritable(err)
	}
	f.stage.mu.Lock()
	defer f.stage.mu.Unlock()
	f.stage.keys = append(f.stage.keys, f.Key)
	return nil
}

// Abort discards the file, unless it was completed.
func (f *StagedFile) Abort() { f.file.Abort() }
