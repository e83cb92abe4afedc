package tables

import (
	"cmp"
	"strings"

	"github.com/apache/iceberg-go/table"
)

// Paths are the directories that a table's metadata calls its own, as it spells them, with no slash at the end.
type Paths struct{ Location, Data, Metadata string }

// PathsOf follows Iceberg's Java library, which still honours two older names for the data path.
func PathsOf(metadata table.Metadata) Paths {
	properties := metadata.Properties()
	trimmed := func(name string) string { return strings.TrimRight(properties[name], "/") }
	location, scattered := strings.TrimRight(metadata.Location(), "/"), ""
	if strings.EqualFold(properties[table.ObjectStoreEnabledKey], "true") {
		scattered = trimmed("write.object-storage.path")
	}
	data := cmp.Or(trimmed(table.WriteDataPathKey), scattered, trimmed("write.folder-storage.path"))
	return Paths{
		Location: location,
		Data:     cmp.Or(data, location+"/data"),
		Metadata: cmp.Or(trimmed(table.WriteMetadataPathKey), location+"/metadata"),
	}
}
