package tables

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/keyfile"
	"github.com/graphkeep/graphkeep/internal/pipeline"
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
	Fragment *File
	Position int64
}

// Finder finds a fixed set of ids in successive states of one declared table,
// and searches each fragment once.
type Finder struct {
	ids      []string
	searched map[string][]keyfile.Match
}

// NewFinder takes ownership of ids.
func NewFinder(ids []string) *Finder {
	slices.Sort(ids)
	return &Finder{slices.Compact(ids), map[string][]keyfile.Match{}}
}

// Find returns the live rows that have the ids.
func (f *Finder) Find(ctx context.Context, t *Table) ([]Row, error) {
	contents, err := t.Contents(ctx)
	if err != nil {
		return nil, err
	}
	fresh := slices.DeleteFunc(slices.Clone(contents.Fragments), func(fragment *File) bool {
		_, done := f.searched[fragment.Path]
		return done || len(fragment.within(f.ids)) == 0
	})
	found, err := pipeline.Map(ctx, fresh, searchers, func(ctx context.Context, fragment *File) ([]keyfile.Match, error) {
		return t.findIDs(ctx, fragment, fragment.within(f.ids))
	})
	if err != nil {
		return nil, err
	}
	for i, fragment := range fresh {
		f.searched[fragment.Path] = found[i]
	}

	var rows []Row
	err = t.eachLive(ctx, contents, f.searched, func(fragment *File, match keyfile.Match) {
		rows = append(rows, Row{match.Key, fragment, match.Row})
	})
	return rows, err
}

// eachLive visits the matches, held by fragment path, whose rows are not deleted.
func (t *Table) eachLive(ctx context.Context, contents *Contents, matches map[string][]keyfile.Match, visit func(*File, keyfile.Match)) error {
	hit := slices.DeleteFunc(slices.Clone(contents.Fragments), func(f *File) bool { return len(matches[f.Path]) == 0 })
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

func (t *Table) findIDs(ctx context.Context, fragment *File, ids []string) ([]keyfile.Match, error) {
	matches, indexed := t.consult(ctx, KeyIndex, fragment, ids)
	if indexed {
		return matches, nil
	}
	if fragment.Rows > cachedIDRows {
		err := t.readKeys(ctx, source{File: fragment}, KeyIndex, func(row int64, id, _ string) {
			if i, found := slices.BinarySearch(ids, id); found {
				matches = append(matches, keyfile.Match{Key: ids[i], Row: row})
			}
		})
		return matches, err
	}

	held, err := t.sortedIDs(ctx, fragment)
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

func (t *Table) sortedIDs(ctx context.Context, fragment *File) ([]heldID, error) {
	return cache.Load(t.graph.Cache, cacheKey(t.graph, "ids", fragment.Path), func() (held []heldID, size int, err error) {
		s, err := t.fetch(ctx, fragment)
		if err != nil {
			return nil, 0, err
		}
		held = make([]heldID, 0, fragment.Rows)
		err = t.readKeys(ctx, s, KeyIndex, func(row int64, id, _ string) {
			held = append(held, heldID{strings.Clone(id), row})
			size += len(id) + 32
		})
		slices.SortFunc(held, func(a, b heldID) int { return strings.Compare(a.id, b.id) })
		return held, size, err
	})
}

// ReadRow returns a batch of the one row.
func (t *Table) ReadRow(ctx context.Context, row Row) (_ arrow.RecordBatch, err error) {
	s, err := t.fetch(ctx, row.Fragment)
	if err != nil {
		return nil, err
	}
	r, err := t.reader(ctx, s, t.schema, 1)
	if err != nil {
		return nil, err
	}
	defer r.close()
	defer t.describe(&err, "a data file")
	defer guard(&err)
	if err := r.records.SeekToRow(row.Position); err != nil {
		return nil, cmp.Or(r.checked.Err(), err)
	}
	return r.next(ctx)
}

// Neighbors returns the other end of each live edge that leaves node, or that
// enters it, in sorted order.
func (t *Table) Neighbors(ctx context.Context, node string, entering bool) ([]string, error) {
	contents, err := t.Contents(ctx)
	if err != nil {
		return nil, err
	}
	found, err := pipeline.Map(ctx, contents.Fragments, searchers, func(ctx context.Context, fragment *File) ([]keyfile.Match, error) {
		return t.findEdges(ctx, fragment, node, entering)
	})
	if err != nil {
		return nil, err
	}
	matches := map[string][]keyfile.Match{}
	for i, fragment := range contents.Fragments {
		matches[fragment.Path] = found[i]
	}
	neighbors := []string{}
	err = t.eachLive(ctx, contents, matches, func(_ *File, match keyfile.Match) { neighbors = append(neighbors, match.Value) })
	slices.Sort(neighbors)
	return neighbors, err
}

func (t *Table) findEdges(ctx context.Context, fragment *File, node string, entering bool) ([]keyfile.Match, error) {
	end := fromEnd
	if entering {
		end = toEnd
	}
	matches, linked := t.consult(ctx, Adjacency, fragment, []string{end + node})
	if linked {
		return matches, nil
	}
	s, err := t.fetch(ctx, fragment)
	if err != nil {
		return nil, err
	}
	err = t.readKeys(ctx, s, Adjacency, func(row int64, near, far string) {
		if entering {
			near, far = far, near
		}
		if near == node {
			matches = append(matches, keyfile.Match{Row: row, Value: strings.Clone(far)})
		}
	})
	return matches, err
}
