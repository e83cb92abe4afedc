package graph

import (
	"cmp"
	"context"
	"slices"
	"sort"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// A commit's catalog is a copy-on-write B-tree of entries by key, with its root
// inside the commit. A one-table write therefore costs a page for each level.
const (
	pageCapacity = 64
	pageReaders  = 16
)

var pageFormat = storage.Format[page]{Name: "catalog page", Version: 1}

// Entry pins one table.
type Entry struct {
	Key  string `json:"key"`
	UUID string `json:"uuid"`
	// Metadata is the key of the table's Iceberg metadata file in the graph's store.
	Metadata string `json:"metadata"`
	// Declared is the digest of the table's Type, and empty if no schema declares the table.
	Declared string `json:"declared,omitzero"`
	// Home is a digest of the graph's location when the counts were taken.
	Home string `json:"home,omitzero"`
	Counts
	// Receipt is set, with Key alone, in a tree of receipts.
	Receipt *Receipt `json:"receipt,omitzero"`
}

// Counts lets a run pass over a clean table without opening it.
type Counts struct {
	Rows        int64 `json:"rows,omitzero"`
	DeletedRows int64 `json:"deleted_rows,omitzero"`
	Bytes       int64 `json:"bytes,omitzero"`
	Fragments   int64 `json:"fragments,omitzero"`
	DeleteFiles int64 `json:"delete_files,omitzero"`
	// PairBytes is the least size that two fragments of one partition are both
	// within, and 0 if no partition has two. It answers "are there small
	// fragments to merge?" for any target size.
	PairBytes int64 `json:"pair_bytes,omitzero"`
	// TargetBytes is the table's own target file size, if it has one.
	TargetBytes   int64 `json:"target_bytes,omitzero"`
	UnindexedRows int64 `json:"unindexed_rows,omitzero"`
	// UnlinkedRows counts edges that the adjacency artifact does not cover.
	UnlinkedRows int64 `json:"unlinked_rows,omitzero"`
	// Irregular marks a table that a run must open whatever the counts say.
	Irregular bool `json:"irregular,omitzero"`
	// Rules is CountingRules as it was when the counts were taken. It is 0 if they were worked out from an earlier
	// entry: PairBytes and Irregular may then miss work, so a run opens the table.
	Rules int `json:"rules,omitzero"`
}

// CountingRules rises when a release finds work in tables that earlier ones took for clean.
const CountingRules = 1

// Update is a change to one entry of the catalog.
type Update struct {
	Entry Entry
	// Drop removes the entry with Entry.Key.
	Drop bool
	// Namespace makes this a change to a namespace, not to a table.
	Namespace bool
	// Files are the keys of the new objects that the entry reaches.
	Files []string
}

type page struct {
	Entries  []Entry `json:"entries,omitempty"`
	Children []child `json:"children,omitempty"`
}

// child is a page that holds the keys from First up to the next child's.
type child struct {
	First string `json:"first"`
	Page  string `json:"page"`
}

func (p *page) childFor(key string) int {
	return max(sort.Search(len(p.Children), func(i int) bool { return p.Children[i].First > key })-1, 0)
}

func (g *Graph) page(ctx context.Context, c child) (*page, error) {
	p, err := ReadObject(ctx, g, pageFormat, c.Page)
	if err != nil {
		return nil, fault.Internal(err, "the list of tables cannot be read")
	}
	return p, nil
}

// Lookup finds a table in a commit.
func (g *Graph) Lookup(ctx context.Context, commit *Commit, key string) (entry Entry, found bool, err error) {
	p := &commit.Catalog
	for len(p.Children) > 0 {
		if p, err = g.page(ctx, p.Children[p.childFor(key)]); err != nil {
			return Entry{}, false, err
		}
	}
	if i, found := slices.BinarySearchFunc(p.Entries, key, byKey); found {
		return g.here(p.Entries[i]), true, nil
	}
	return Entry{}, false, nil
}

// here returns an entry as it holds for this location. In a root that was moved,
// a table names its files by their old paths until a run has rewritten them.
func (g *Graph) here(entry Entry) Entry {
	entry.Irregular = entry.Irregular || entry.Fragments > 0 && entry.Home != "" && entry.Home != g.Home
	return entry
}

func byKey(entry Entry, key string) int { return cmp.Compare(entry.Key, key) }

// Entries returns a commit's tables in key order.
func (g *Graph) Entries(ctx context.Context, commit *Commit) ([]Entry, error) {
	return g.EntriesUnder(ctx, commit, func(string) bool { return true })
}

// EntriesUnder is Entries for the catalog pages that enter accepts, by key. It
// lets a walk over many commits skip the pages that they share.
func (g *Graph) EntriesUnder(ctx context.Context, commit *Commit, enter func(key string) bool) ([]Entry, error) {
	var entries []Entry
	var walk func(p *page) error
	walk = func(p *page) error {
		for _, entry := range p.Entries {
			entries = append(entries, g.here(entry))
		}
		wanted := slices.DeleteFunc(slices.Clone(p.Children), func(c child) bool { return !enter(c.Page) })
		for below, err := range pipeline.Ahead(ctx, wanted, pageReaders, g.page) {
			if err == nil {
				err = walk(below)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := walk(&commit.Catalog); err != nil {
		return nil, err
	}
	return entries, nil
}

// catalogWriter collects the pages that a change to the catalog creates.
type catalogWriter struct {
	graph *Graph
	pages map[string]*page
}

// rewrite returns the root of the catalog after updates, whose keys are distinct.
func (w *catalogWriter) rewrite(ctx context.Context, root page, updates []Update) (page, error) {
	sorted := slices.SortedFunc(slices.Values(updates), func(a, b Update) int { return byKey(a.Entry, b.Entry.Key) })
	root, err := w.apply(ctx, &root, sorted)
	for len(root.Entries)+len(root.Children) > pageCapacity {
		root = page{Children: w.split(root)}
	}
	return root, err
}

func (w *catalogWriter) apply(ctx context.Context, p *page, updates []Update) (page, error) {
	if len(p.Children) == 0 {
		return page{Entries: merge(p.Entries, updates)}, nil
	}
	var next page
	for i, c := range p.Children {
		n := sort.Search(len(updates), func(u int) bool { return p.childFor(updates[u].Entry.Key) > i })
		if n == 0 {
			next.Children = append(next.Children, c)
			continue
		}
		below, err := w.graph.page(ctx, c)
		if err != nil {
			return page{}, err
		}
		changed, err := w.apply(ctx, below, updates[:n])
		if err != nil {
			return page{}, err
		}
		next.Children = append(next.Children, w.split(changed)...)
		updates = updates[n:]
	}
	return next, nil
}

func merge(entries []Entry, updates []Update) []Entry {
	merged := make([]Entry, 0, len(entries)+len(updates))
	for _, update := range updates {
		i, found := slices.BinarySearchFunc(entries, update.Entry.Key, byKey)
		merged = append(merged, entries[:i]...)
		if found {
			i++
		}
		entries = entries[i:]
		if !update.Drop {
			merged = append(merged, update.Entry)
		}
	}
	return append(merged, entries...)
}

// split stores p as pages of equal size within the capacity: none if it is empty.
func (w *catalogWriter) split(p page) []child {
	size := len(p.Entries) + len(p.Children)
	children := make([]child, (size+pageCapacity-1)/pageCapacity)
	for i := range children {
		from, to := i*size/len(children), (i+1)*size/len(children)
		part, key := &page{}, "catalog/"+NewID()+".json"
		if len(p.Entries) > 0 {
			part.Entries = p.Entries[from:to]
			children[i] = child{part.Entries[0].Key, key}
		} else {
			part.Children = p.Children[from:to]
			children[i] = child{part.Children[0].First, key}
		}
		w.pages[key] = part
	}
	return children
}
