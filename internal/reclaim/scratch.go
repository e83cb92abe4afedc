package reclaim

import (
	"bytes"
	"context"
	"sync"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// scratch is a store whose new objects stay in memory. Read finds them, and List does not.
type scratch struct {
	storage.Store
	objects sync.Map
}

// inScratch returns a handle on g through which nothing is stored.
func inScratch(g *graph.Graph) *graph.Graph {
	handle := *g
	handle.Store = &scratch{Store: g.Store}
	return &handle
}

func (s *scratch) Create(_ context.Context, key string) (storage.Writer, error) {
	object := &scratchObject{}
	s.objects.Store(key, object)
	return object, nil
}

func (s *scratch) Read(ctx context.Context, key string) ([]byte, error) {
	if object, found := s.objects.Load(key); found {
		return object.(*scratchObject).Bytes(), nil
	}
	return s.Store.Read(ctx, key)
}

func (*scratch) Sync(context.Context, []string) error { return nil }

type scratchObject struct{ bytes.Buffer }

func (*scratchObject) Close() error { return nil }
func (*scratchObject) Abort()       {}
