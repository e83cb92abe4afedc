package index

import (
	"context"
	"slices"
	"strings"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/dataset/index/keyfile"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
)

const (
	// The ids of an unindexed fragment up to this size are cached, because a load
	// in batches looks in the same small fragments for every batch.
	cachedIDRows = 64 << 10
	// searchers is how many fragments are searched at once.
	searchers = 8
)

// Row is where a declared table keeps an id.
type Row struct {
	ID       string
	Fragment *tables.File
	Position int64
}

// Finder finds a fixed set of ids in successive states of one declared table,
// and searches each fragment once.
type Finder struct {
	// ids are sorted only when there is a fragment to search, which a table's first load lacks.
	ids      []string
	sorted   bool
	searched map[string][]keyfile.Match
}

// NewFinder takes ownership of ids.
func NewFinder(ids []string) *Finder {
	return &Finder{ids: ids, searched: map[string][]keyfile.Match{}}
}

// Find returns the live rows that have the ids.
func (f *Finder) Find(ctx context.Context, t *tables.Table) ([]Row, error) {
	contents, err := t.Contents(ctx)
	if err != nil {
		return nil, err
	}
	if !f.sorted && len(contents.Fragments) > 0 {
		slices.Sort(f.ids)
		f.ids, f.sorted = slices.Compact(f.ids), true
	}
	fresh := slices.DeleteFunc(slices.Clone(contents.Fragments), func(fragment *tables.File) bool {
		_, done := f.searched[fragment.Path]
		return done || len(fragment.Within(f.ids)) == 0
	})
	found, err := pipeline.Map(ctx, fresh, searchers, func(ctx context.Context, fragment *tables.File) ([]keyfile.Match, error) {
		return findIDs(ctx, t, fragment, fragment.Within(f.ids))
	})
	if err != nil {
		return nil, err
	}
	for i, fragment := range fresh {
		f.searched[fragment.Path] = found[i]
	}

	var rows []Row
	err = eachLive(ctx, t, contents, f.searched, func(fragment *tables.File, match keyfile.Match) {
		rows = append(rows, Row{match.Key, fragment, match.Row})
	})
	return rows, err
}

// eachLive visits the matches, held by fragment path, whose rows are not deleted.
func eachLive(ctx context.Context, t *tables.Table, contents *tables.Contents, matches map[string][]keyfile.Match, visit func(*tables.File, keyfile.Match)) error {
	hit := slices.DeleteFunc(slices.Clone(contents.Fragments), func(f *tables.File) bool { return len(matches[f.Path]) == 0 })
	deleted, err := t.Deleted(ctx, contents.Deletes, hit)
	if err != nil {
		return err
	}
	for _, fragment := range hit {
		for _, match := range matches[fragment.Path] {
			if !deleted.Has(fragment.Path, match.Row) {
				visit(fragment, match)
			}
		}
	}
	return nil
}

func findIDs(ctx context.Context, t *tables.Table, fragment *tables.File, ids []string) ([]keyfile.Match, error) {
	matches, indexed := Keys.consult(ctx, t, fragment, ids)
	if indexed {
		return matches, nil
	}
	if fragment.Rows > cachedIDRows {
		err := Keys.read(ctx, t, fragment, func(row int64, id, _ string) error {
			if i, found := slices.BinarySearch(ids, id); found {
				matches = append(matches, keyfile.Match{Key: ids[i], Row: row})
			}
			return nil
		})
		return matches, err
	}

	held, err := sortedIDs(ctx, t, fragment)
	for len(held) > 0 && len(ids) > 0 {
		switch order := strings.Compare(held[0].id, ids[0]); {
		case order > 0:
			ids = ids[1:]
		case order == 0:
			matches = append(matches, keyfile.Match{Key: ids[0], Row: held[0].row})
			fallthrough
		default:
			held = held[1:]
		}
	}
	return matches, err
}

type heldID struct {
	id  string
	row int64
}

func sortedIDs(ctx context.Context, t *tables.Table, fragment *tables.File) ([]heldID, error) {
	return cache.Load(t.Cache, t.CacheKey("ids", fragment.Path), func() (held []heldID, size int, err error) {
		held = make([]heldID, 0, fragment.Rows)
		err = Keys.read(ctx, t, fragment, func(row int64, id, _ string) error {
			held = append(held, heldID{strings.Clone(id), row})
			size += len(id) + 32
			return nil
		})
		slices.SortFunc(held, func(a, b heldID) int { return strings.Compare(a.id, b.id) })
		return held, size, err
	})
}

// Neighbors returns the other end of each live edge that leaves node, or that
// enters it, in sorted order.
func Neighbors(ctx context.Context, t *tables.Table, node string, entering bool) ([]string, error) {
	contents, err := t.Contents(ctx)
	if err != nil {
		return nil, err
	}
	found, err := pipeline.Map(ctx, contents.Fragments, searchers, func(ctx context.Context, fragment *tables.File) ([]keyfile.Match, error) {
		return findEdges(ctx, t, fragment, node, entering)
	})
	if err != nil {
		return nil, err
	}
	matches := map[string][]keyfile.Match{}
	for i, fragment := range contents.Fragments {
		matches[fragment.Path] = found[i]
	}
	neighbors := []string{}
	err = eachLive(ctx, t, contents, matches, func(_ *tables.File, match keyfile.Match) { neighbors = append(neighbors, match.Value) })
	slices.Sort(neighbors)
	return neighbors, err
}

func findEdges(ctx context.Context, t *tables.Table, fragment *tables.File, node string, entering bool) ([]keyfile.Match, error) {
	end := fromEnd
	if entering {
		end = toEnd
	}
	matches, linked := Adjacency.consult(ctx, t, fragment, []string{end + node})
	if linked {
		return matches, nil
	}
	err := Adjacency.read(ctx, t, fragment, func(row int64, near, far string) error {
		if entering {
			near, far = far, near
		}
		if near == node {
			matches = append(matches, keyfile.Match{Row: row, Value: strings.Clone(far)})
		}
		return nil
	})
	return matches, err
}
