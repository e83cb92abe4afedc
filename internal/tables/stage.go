package tables

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// ErrUnwritable is the cause of every failure to store a file. Unlike a failure
// to read one, it is seldom the fault of one table.
var ErrUnwritable = errors.New("storage refused a write")

// allTables holds the directories of a graph's tables.
const allTables = "tables"

// Directory is where a table's new files go, whatever location its metadata gives.
func Directory(tableUUID string) string { return allTables + "/" + tableUUID }

func newKey(tableUUID, folder, suffix string) string {
	return path.Join(Directory(tableUUID), folder, graph.NewID()+suffix)
}

// Stage creates the files of a change, and remembers them for its commit. It
// is safe for concurrent use.
type Stage struct {
	graph *graph.Graph
	// proves says that each Parquet file is read back and checked.
	proves bool

	mu   sync.Mutex
	keys []string
}

// NewStage starts a set of staged files in g.
func NewStage(g *graph.Graph) *Stage { return &Stage{graph: g} }

// NewRewriteStage is NewStage for files that will take the place of others. Each of its
// Parquet files is read back, and refused unless it holds its rows and its figures are true.
func NewRewriteStage(g *graph.Graph) *Stage { return &Stage{graph: g, proves: true} }

// Keys returns the keys of the files completed so far.
func (s *Stage) Keys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.keys)
}

func (s *Stage) completed(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys = append(s.keys, key)
}

func (s *Stage) write(ctx context.Context, key string, data []byte) error {
	if err := storage.Write(ctx, s.graph.Store, key, data); err != nil {
		return unwritable(err)
	}
	s.completed(key)
	return nil
}

func unwritable(err error) error {
	if err == nil {
		return nil
	}
	return fault.Internal(fmt.Errorf("%w: %w", ErrUnwritable, err), "a table's file cannot be written")
}

// sink is a staged file being streamed.
type sink struct {
	stage  *Stage
	key    string
	file   storage.Writer
	buffer *bufio.Writer
	size   int64
}

func (s *Stage) create(ctx context.Context, key string) (*sink, error) {
	file, err := s.graph.Store.Create(ctx, key)
	if err != nil {
		return nil, unwritable(err)
	}
	return &sink{stage: s, key: key, file: file, buffer: bufio.NewWriterSize(file, 64<<10)}, nil
}

func (s *sink) Write(p []byte) (int, error) {
	n, err := s.buffer.Write(p)
	s.size += int64(n)
	return n, unwritable(err)
}

func (s *sink) complete() error {
	if err := s.buffer.Flush(); err != nil {
		return unwritable(err)
	}
	if err := s.file.Close(); err != nil {
		return unwritable(err)
	}
	s.stage.completed(s.key)
	return nil
}
