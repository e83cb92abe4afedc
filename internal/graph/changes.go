package graph

import (
	"context"
	"maps"
	"slices"

	"github.com/graphkeep/graphkeep/internal/pipeline"
)

// Changed returns, in order, the keys of the tables that a commit added, changed or dropped. parent is nil for the
// first commit. It walks both catalogs a level at a time, and skips the pages that they share at a level.
func (g *Graph) Changed(ctx context.Context, parent, commit *Commit) ([]string, error) {
	before, after := catalogWalk{metadata: map[string]string{}}, catalogWalk{metadata: map[string]string{}}
	if parent != nil {
		before.take(&parent.Catalog)
	}
	after.take(&commit.Catalog)
	for len(before.level)+len(after.level) > 0 {
		removed, added := without(before.level, after.level), without(after.level, before.level)
		if err := before.descend(ctx, g, removed); err != nil {
			return nil, err
		}
		if err := after.descend(ctx, g, added); err != nil {
			return nil, err
		}
	}
	changed := maps.Clone(before.metadata)
	maps.Copy(changed, after.metadata)
	maps.DeleteFunc(changed, func(key, _ string) bool { return before.metadata[key] == after.metadata[key] })
	return slices.Sorted(maps.Keys(changed)), nil
}

// catalogWalk is what has been read of one commit's catalog.
type catalogWalk struct {
	// metadata has the metadata file of each table that was seen.
	metadata map[string]string
	// level holds the pages below those that were read last.
	level []child
}

func (w *catalogWalk) take(p *page) {
	for _, entry := range p.Entries {
		w.metadata[entry.Key] = entry.Metadata
	}
	w.level = append(w.level, p.Children...)
}

// descend reads some pages of the current level, and drops the others.
func (w *catalogWalk) descend(ctx context.Context, g *Graph, pages []child) error {
	w.level = nil
	for p, err := range pipeline.Ahead(ctx, pages, pageReaders, g.page) {
		if err != nil {
			return err
		}
		w.take(p)
	}
	return nil
}

func without(pages, others []child) []child {
	return slices.DeleteFunc(slices.Clone(pages), func(c child) bool { return slices.Contains(others, c) })
}
