package catalog

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// maxPropertyBytes bounds the names and values of one namespace's properties together.
const maxPropertyBytes = 256 << 10

var propertiesFormat = storage.Format[map[string]string]{Name: "namespace properties", Version: 1}

// PropertyChanges says what became of each property that an update named.
type PropertyChanges struct {
	Updated []string `json:"updated"`
	Removed []string `json:"removed"`
	Missing []string `json:"missing"`
}

func (c Catalog) lookupNamespace(ctx context.Context, head *graph.Commit, n Namespace) (graph.Entry, bool, error) {
	if len(n) == 1 && n.ofSchema() {
		return graph.Entry{Key: n.key()}, true, nil
	}
	return c.Graph.LookupNamespace(ctx, head, n.key())
}

// namespace finds a namespace that must exist.
func (c Catalog) namespace(ctx context.Context, head *graph.Commit, n Namespace) (graph.Entry, error) {
	if err := n.check(); err != nil {
		return graph.Entry{}, err
	}
	entry, found, err := c.lookupNamespace(ctx, head, n)
	if err == nil && !found {
		err = noSuchNamespace(n)
	}
	return entry, err
}

func (c Catalog) properties(ctx context.Context, head *graph.Commit, n Namespace) (map[string]string, error) {
	properties := map[string]string{}
	entry, err := c.namespace(ctx, head, n)
	if err != nil || entry.Metadata == "" {
		return properties, err
	}
	stored, err := graph.ReadObject(ctx, c.Graph, propertiesFormat, entry.Metadata)
	if err != nil {
		return nil, fault.Internal(err, "the properties of namespace %q cannot be read", n.String())
	}
	maps.Copy(properties, *stored)
	return properties, nil
}

// stageNamespace keeps properties in an object of their own, so that no commit grows with them.
func (c Catalog) stageNamespace(ctx context.Context, n Namespace, properties map[string]string) (graph.Update, error) {
	update, size := graph.Update{Namespace: true, Entry: graph.Entry{Key: n.key()}}, 0
	if len(properties) == 0 {
		return update, nil
	}
	for name, value := range properties {
		size += len(name) + len(value)
	}
	if size > maxPropertyBytes {
		return update, fault.Invalid("a namespace's properties may take %d KiB", maxPropertyBytes>>10)
	}
	key := "namespaces/" + graph.NewID() + ".json"
	if err := graph.WriteObject(ctx, c.Graph, propertiesFormat, key, new(maps.Clone(properties))); err != nil {
		return update, fault.Internal(err, "the properties of namespace %q cannot be written", n.String())
	}
	update.Entry.Metadata, update.Files = key, []string{key}
	return update, nil
}

// Properties returns a namespace's properties, which always include a location.
func (c Catalog) Properties(ctx context.Context, n Namespace) (properties map[string]string, err error) {
	err = c.view(ctx, func(head *graph.Commit) (err error) {
		properties, err = c.properties(ctx, head, n)
		return err
	})
	return c.withLocation(properties), err
}

// Namespaces lists the namespaces directly in parent, and returns the next page's token if there is one.
func (c Catalog) Namespaces(ctx context.Context, parent Namespace, page Page) (namespaces []Namespace, next string, err error) {
	after, err := page.after()
	if err != nil {
		return nil, "", err
	}
	var names []string
	err = c.view(ctx, func(head *graph.Commit) (err error) {
		entries := c.Graph.NamespacesFrom(ctx, head, parent.prefix(), after)
		if len(parent) == 0 {
			entries = withSchemaNamespaces(entries, after)
		} else if _, err := c.namespace(ctx, head, parent); err != nil {
			return err
		}
		names, next, err = page.take(entries)
		return err
	})
	namespaces = make([]Namespace, len(names))
	for i, name := range names {
		namespaces[i] = append(slices.Clone(parent), name)
	}
	return namespaces, next, err
}

// withSchemaNamespaces puts the namespaces that no commit stores in their places among the top ones.
func withSchemaNamespaces(stored iter.Seq2[graph.Entry, error], after string) iter.Seq2[graph.Entry, error] {
	return func(yield func(graph.Entry, error) bool) {
		var waiting []string
		for _, name := range schemaNamespaces {
			if key := (Namespace{name}).key(); key > after {
				waiting = append(waiting, key)
			}
		}
		for entry, err := range stored {
			for ; len(waiting) > 0 && waiting[0] < entry.Key; waiting = waiting[1:] {
				if !yield(graph.Entry{Key: waiting[0]}, nil) {
					return
				}
			}
			if !yield(entry, err) {
				return
			}
		}
		for _, key := range waiting {
			if !yield(graph.Entry{Key: key}, nil) {
				return
			}
		}
	}
}

// CreateNamespace makes a namespace, and those above it that are missing.
func (c Catalog) CreateNamespace(ctx context.Context, n Namespace, properties map[string]string) error {
	taken := namespaceExists(n)
	if len(n) == 1 && n.ofSchema() {
		return taken
	}
	if err := n.checkWritable(); err != nil {
		return err
	}
	return c.commit(ctx, func(ctx context.Context, head *graph.Commit) (updates []graph.Update, err error) {
		for missing := n; len(missing) > 0; missing = missing[:len(missing)-1] {
			if _, found, err := c.lookupNamespace(ctx, head, missing); err != nil {
				return nil, err
			} else if found {
				break
			}
			updates = append(updates, graph.Update{Namespace: true, Entry: graph.Entry{Key: missing.key()}})
		}
		if len(updates) == 0 {
			return nil, taken
		}
		updates[0], err = c.stageNamespace(ctx, n, c.withoutLocation(properties))
		return updates, err
	})
}

// UpdateProperties sets and removes properties of a namespace.
func (c Catalog) UpdateProperties(ctx context.Context, n Namespace, set map[string]string, remove []string) (changes PropertyChanges, err error) {
	if err := n.checkWritable(); err != nil {
		return changes, err
	}
	remove = slices.Compact(slices.Sorted(slices.Values(remove)))
	for _, name := range remove {
		if _, both := set[name]; both {
			return changes, Unprocessable.Mark(fault.Invalid("property %.80q is both set and removed", name))
		}
	}
	err = c.commit(ctx, func(ctx context.Context, head *graph.Commit) ([]graph.Update, error) {
		before, err := c.properties(ctx, head, n)
		if err != nil {
			return nil, err
		}
		after := maps.Clone(before)
		maps.Copy(after, set)
		after = c.withoutLocation(after)
		changes = PropertyChanges{Updated: append([]string{}, slices.Sorted(maps.Keys(set))...), Removed: []string{}, Missing: []string{}}
		for _, name := range remove {
			if _, had := before[name]; had {
				changes.Removed = append(changes.Removed, name)
			} else {
				changes.Missing = append(changes.Missing, name)
			}
			delete(after, name)
		}
		if maps.Equal(before, after) {
			return nil, nil
		}
		update, err := c.stageNamespace(ctx, n, after)
		return []graph.Update{update}, err
	})
	return changes, err
}

// DropNamespace removes a namespace that holds no table and no other namespace.
func (c Catalog) DropNamespace(ctx context.Context, n Namespace) error {
	if err := n.checkWritable(); err != nil {
		return err
	}
	return c.commit(ctx, func(ctx context.Context, head *graph.Commit) ([]graph.Update, error) {
		entry, err := c.namespace(ctx, head, n)
		if err != nil {
			return nil, err
		}
		for _, inside := range []iter.Seq2[graph.Entry, error]{c.Graph.TablesFrom(ctx, head, n.prefix(), ""), c.Graph.NamespacesFrom(ctx, head, n.prefix(), "")} {
			if names, _, err := (Page{Size: 1}).take(inside); err != nil {
				return nil, err
			} else if len(names) > 0 {
				return nil, NamespaceNotEmpty.Mark(fault.Conflict("namespace %q is not empty: it holds %q", n.String(), names[0]))
			}
		}
		return []graph.Update{{Namespace: true, Drop: true, Entry: entry}}, nil
	})
}
