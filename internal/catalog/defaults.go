package catalog

import (
	"context"
	"maps"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const (
	// locationProperty is the property of a namespace under which Trino places a new table.
	locationProperty = "location"
	// newTables is the key of that location, unless a client has set another. No table has files there:
	// one that asks for a place below it is given its own directory, and clients use what they are given.
	newTables = "new-tables"
)

// withLocation returns a namespace's stored properties as clients see them.
func (c Catalog) withLocation(stored map[string]string) map[string]string {
	shown := map[string]string{locationProperty: c.Graph.Store.Location(newTables)}
	maps.Copy(shown, stored)
	return shown
}

// withoutLocation undoes withLocation. A client may send back what it saw, which would be stale once the root moved.
func (c Catalog) withoutLocation(shown map[string]string) map[string]string {
	stored := maps.Clone(shown)
	if key, inside := native.KeyOf(c.Graph, stored[locationProperty]); inside && key == newTables {
		delete(stored, locationProperty)
	}
	return stored
}

func (c Catalog) ownDirectory(tableUUID uuid.UUID) string {
	return c.Graph.Store.Location(native.Directory(tableUUID.String()))
}

func (c Catalog) underNewTables(location string) bool {
	key, inside := native.KeyOf(c.Graph, strings.TrimRight(location, "/"))
	return inside && strings.HasPrefix(key+"/", newTables+"/")
}

// checkPlaced refuses a table that a client has put below its namespace's location without asking, as
// Trino 434 does to replace one. Its files are there by now, where cleanup could not tell whose they are.
func (c Catalog) checkPlaced(id Identifier, metadata table.Metadata) error {
	if !c.underNewTables(metadata.Location()) {
		return nil
	}
	return fault.Invalid("table %q cannot move under its namespace's location; to replace it, "+
		"give the statement the table's present location, or drop the table first", id.Key())
}

// place chooses a new table's location, given the one that its creator asked for, if any.
func (c Catalog) place(ctx context.Context, tableUUID uuid.UUID, asked string) (string, error) {
	asked = strings.TrimRight(asked, "/")
	if asked == "" || c.underNewTables(asked) {
		return c.ownDirectory(tableUUID), nil
	}
	key, inside := native.KeyOf(c.Graph, asked)
	former, err := uuid.Parse(strings.TrimPrefix(key, native.Directory("")))
	if err != nil || !inside || key != native.Directory(former.String()) {
		return asked, nil
	}
	// SHOW CREATE TABLE gives a table's directory. After a drop, the statement makes a table with a new one.
	var holder string
	err = c.view(ctx, func(head *graph.Commit) (err error) {
		holder, err = c.holder(ctx, head, former.String())
		return err
	})
	if err != nil {
		return "", err
	}
	if holder != "" {
		return "", sharedDirectory(holder)
	}
	return c.ownDirectory(tableUUID), nil
}

// newProperties returns what a new table keeps of the properties asked for, by the rules of Iceberg's reference
// server. Reserved ones describe the table that they were copied from, and only the format version is a request.
func newProperties(asked iceberg.Properties) iceberg.Properties {
	// Without this property, Java's writers use gzip.
	properties := iceberg.Properties{table.ParquetCompressionKey: "zstd"}
	maps.Copy(properties, asked)
	for _, name := range table.ReservedProperties {
		if name != table.PropertyFormatVersion {
			delete(properties, name)
		}
	}
	return properties
}
