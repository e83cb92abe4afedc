package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
)

const reachWorkers = 16

// reach is the set of a graph's objects that some commits need. Commits share
// most of theirs, and each is read once.
type reach struct {
	graph *graph.Graph
	// partial accepts missing files, for commits that are not kept whole.
	partial bool

	mu sync.Mutex
	// seen holds keys, and with a prefix that no key has, the files that were read.
	seen map[string]bool
}

func newReach(g *graph.Graph) *reach { return &reach{graph: g, seen: map[string]bool{}} }

// fork returns a partial reach that starts as a copy of r.
func (r *reach) fork() *reach { return &reach{graph: r.graph, partial: true, seen: maps.Clone(r.seen)} }

// first adds a key, and reports whether it is new.
func (r *reach) first(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	isNew := !r.seen[key]
	r.seen[key] = true
	return isNew
}

func (r *reach) unread(file string) bool { return r.first("/" + file) }

// addHistory adds the commit from and its ancestors down to floor, stopping at one that it has.
func (r *reach) addHistory(ctx context.Context, from string, floor uint64) error {
	for commit, err := range r.graph.History(ctx, from, floor) {
		if err != nil {
			return r.tolerate(err)
		}
		if !r.first(graph.CommitKey(commit.ID)) {
			break
		}
		if err := r.tolerate(r.graph.ReachNamespaces(ctx, commit, r.first)); err != nil {
			return err
		}
		entries, err := r.graph.EntriesUnder(ctx, commit, r.first)
		if err := r.tolerate(err); err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(entry graph.Entry) bool {
			r.first(entry.Metadata)
			r.first(tables.ArchiveKey(entry.Metadata))
			return !r.unread("metadata " + entry.Metadata)
		})
		if _, err := pipeline.Map(ctx, entries, reachWorkers, r.addTable); err != nil {
			return err
		}
	}
	return nil
}

func (r *reach) addTable(ctx context.Context, entry graph.Entry) (struct{}, error) {
	t, err := tables.Open(ctx, r.graph, entry)
	var unclear error
	if err == nil {
		err = t.Reach(ctx, func(location string, _ int64) {
			if key, inside := tables.KeyOf(r.graph, location); inside {
				r.first(key)
			} else if !r.partial && strings.Contains(location, "/"+r.graph.Lifetime+"/") {
				unclear = fault.Because(
					fault.Invalid("table %q names a file of the graph by a path with empty, . or .. parts, so nothing can be deleted safely", t.Key),
					fmt.Errorf("location %q", location))
			}
		}, r.unread)
	}
	return struct{}{}, cmp.Or(unclear, r.tolerate(err))
}

func (r *reach) tolerate(err error) error {
	if r.partial && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, tables.ErrBarred)) {
		return nil
	}
	return err
}
