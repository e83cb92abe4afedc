package catalog

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tablekey"
)

const (
	maxLevels   = 16
	maxKeyBytes = 512
)

// Namespace is a path of one or more levels. With none, it is the top of the catalog.
type Namespace []string

// Identifier names a table.
type Identifier struct {
	Namespace Namespace `json:"namespace"`
	Name      string    `json:"name"`
}

// String is the namespace as it stands in a table's key.
func (n Namespace) String() string { return tablekey.Namespace(n) }

// Key is the table's key in its graph.
func (id Identifier) Key() string { return tablekey.Of(id.Namespace, id.Name) }

// prefix starts the keys of the namespace's tables, and of the namespaces directly in it.
func (n Namespace) prefix() string { return graph.Key(n.String(), "") }

func (n Namespace) key() string { return Identifier{n[:len(n)-1], n[len(n)-1]}.Key() }

// nameIn returns the last part of a key: a table's name, or a namespace's last level.
func nameIn(key string) string {
	_, name := tablekey.Split(key)
	return name
}

// schemaNamespaces exist in every graph, and belong to its schema.
var schemaNamespaces = []string{graph.EdgeNamespace, graph.NodeNamespace}

func (n Namespace) ofSchema() bool { return slices.Contains(schemaNamespaces, n[0]) }

func (n Namespace) check() error {
	if len(n) == 0 || len(n) > maxLevels {
		return fault.Invalid("a namespace has 1 to %d levels", maxLevels)
	}
	return checkParts(n.String(), n...)
}

func (id Identifier) check() error {
	if err := id.Namespace.check(); err != nil {
		return err
	}
	return checkParts(id.Key(), id.Name)
}

func checkParts(key string, parts ...string) error {
	for _, part := range parts {
		if part == "" || part == "." || part == ".." || !utf8.ValidString(part) || strings.ContainsFunc(part, unicode.IsControl) {
			return fault.Invalid("%.80q cannot be a name: one is UTF-8 text without control characters, and is not empty, . or ..", part)
		}
	}
	if len(key) > maxKeyBytes {
		return fault.Invalid("a namespace and a name may take %d bytes together, and these take %d", maxKeyBytes, len(key))
	}
	return nil
}

func (n Namespace) checkWritable() error {
	if err := n.check(); err != nil || !n.ofSchema() {
		return err
	}
	return fault.Invalid("namespace %q belongs to the graph's schema, and an Iceberg client's write could break its tables' unique ids or declared columns; "+
		"change rows with `graphkeep load` or `graphkeep delete`, and types with `graphkeep cluster apply`", n[0])
}

func (id Identifier) checkWritable() error {
	if err := id.check(); err != nil {
		return err
	}
	return id.Namespace.checkWritable()
}
