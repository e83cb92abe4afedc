package catalog

import (
	"cmp"
	"strings"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// These refusals start with the words of Iceberg's reference server, since
// programs written against that one match them, as its compatibility kit does.

// dotted is a name as Iceberg's clients print it.
func (n Namespace) dotted() string { return strings.Join(n, ".") }

func (id Identifier) dotted() string { return id.Namespace.dotted() + "." + id.Name }

func noSuchNamespace(n Namespace) error {
	return NoSuchNamespace.Mark(fault.NotFound("Namespace does not exist: %s", n.dotted()))
}

func namespaceExists(n Namespace) error {
	return AlreadyExists.Mark(fault.Conflict("Namespace already exists: %s", n.dotted()))
}

func noSuchTable(id Identifier) error {
	return NoSuchTable.Mark(fault.NotFound("Table does not exist: %s", id.dotted()))
}

func tableExists(id Identifier) error {
	return AlreadyExists.Mark(fault.Conflict("Table already exists: %s", id.dotted()))
}

// unmetBecause says what has happened if a requirement of some type does not hold.
var unmetBecause = map[string]string{
	"assert-create":                     "table already exists",
	"assert-current-schema-id":          "current schema changed",
	"assert-default-sort-order-id":      "default sort order changed",
	"assert-default-spec-id":            "default partition spec changed",
	"assert-last-assigned-field-id":     "last assigned field id changed",
	"assert-last-assigned-partition-id": "last assigned partition id changed",
	"assert-table-uuid":                 "UUID does not match",
}

func unmet(id Identifier, r requirement) error {
	if r.ref != "" {
		return overtaken(id, "branch or tag %.80q is not at the snapshot required", r.ref)
	}
	because := cmp.Or(unmetBecause[r.GetType()], "the table changed")
	return CommitFailed.Mark(fault.Conflict("Requirement failed: %s, so %s does not hold for table %q; "+
		"load it again and retry", because, r.GetType(), id.Key()))
}

// overtaken is the refusal after which a client loads the table again and retries.
func overtaken(id Identifier, format string, about any) error {
	conflict := fault.Conflict("table %q has changed: "+format+"; load it again and retry", id.Key(), about)
	return CommitFailed.Mark(conflict)
}
