package graph

import (
	"context"
	"iter"
	"strings"
)

// A commit keeps the Iceberg catalog's namespaces in a second tree of the same
// kind as its tables, so nothing that visits tables meets one. A namespace's
// entry has a Key and, if it has properties, the key of their object in Metadata.

// TablesFrom yields, in order, the tables whose keys have a prefix and come after a given key.
func (g *Graph) TablesFrom(ctx context.Context, commit *Commit, prefix, after string) iter.Seq2[Entry, error] {
	return g.scan(ctx, &commit.Catalog, prefix, after)
}

// NamespacesFrom is TablesFrom for namespaces.
func (g *Graph) NamespacesFrom(ctx context.Context, commit *Commit, prefix, after string) iter.Seq2[Entry, error] {
	return g.scan(ctx, &commit.Namespaces, prefix, after)
}

// LookupNamespace finds a namespace in a commit.
func (g *Graph) LookupNamespace(ctx context.Context, commit *Commit, key string) (entry Entry, found bool, err error) {
	return g.Lookup(ctx, &Commit{Catalog: commit.Namespaces}, key)
}

// ReachNamespaces reports the key of each object that a commit's namespaces need.
// If visit returns false for a page, what that page names is skipped.
func (g *Graph) ReachNamespaces(ctx context.Context, commit *Commit, visit func(key string) bool) error {
	entries, err := g.EntriesUnder(ctx, &Commit{Catalog: commit.Namespaces}, visit)
	for _, entry := range entries {
		if entry.Metadata != "" {
			visit(entry.Metadata)
		}
	}
	return err
}

func (g *Graph) scan(ctx context.Context, root *page, prefix, after string) iter.Seq2[Entry, error] {
	from := max(prefix, after)
	return func(yield func(Entry, error) bool) {
		var walk func(p *page) (more bool)
		walk = func(p *page) bool {
			for _, entry := range p.Entries {
				if entry.Key >= from && entry.Key != after && (!strings.HasPrefix(entry.Key, prefix) || !yield(entry, nil)) {
					return false
				}
			}
			for _, c := range p.Children[p.childFor(from):] {
				below, err := g.page(ctx, c)
				if err != nil {
					yield(Entry{}, err)
				}
				if err != nil || !walk(below) {
					return false
				}
			}
			return true
		}
		walk(root)
	}
}

// update applies each of updates to the tree of commit that it is for.
func (w *catalogWriter) update(ctx context.Context, commit *Commit, updates []Update) (err error) {
	var tables, namespaces []Update
	for _, update := range updates {
		switch {
		case update.Entry.Receipt != nil:
			if err := w.addReceipt(ctx, commit, update.Entry); err != nil {
				return err
			}
		case update.Namespace:
			namespaces = append(namespaces, update)
		default:
			tables = append(tables, update)
		}
	}
	if commit.Catalog, err = w.rewrite(ctx, commit.Catalog, tables); err == nil {
		commit.Namespaces, err = w.rewrite(ctx, commit.Namespaces, namespaces)
	}
	return err
}
