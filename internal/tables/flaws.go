package tables

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

// MetadataFaults reads the current snapshot's manifest list and manifests from storage, past any cache, and
// says what is false in them or in the snapshot's totals. One optimize heals every fault that it returns,
// if the table is Rewritable. Damage, which no optimize heals, is an error that wraps storage.ErrDamaged.
func (t *Table) MetadataFaults(ctx context.Context) ([]string, error) {
	snapshot := t.Metadata.CurrentSnapshot()
	if snapshot == nil {
		return nil, nil
	}
	contents, err := t.readContents(ctx, snapshot, t.uncachedManifest)
	if err != nil {
		return nil, err
	}
	faults := contents.wrongTotals()
	for _, m := range contents.manifests {
		if m.flaw != "" {
			faults = append(faults, fmt.Sprintf("manifest %.128q %s", path.Base(m.FilePath()), m.flaw))
		}
	}
	return faults, nil
}

// flawOf says why a manifest must be rewritten, as the end of "the manifest ...". It is empty for a sound one.
func flawOf(listed iceberg.ManifestFile, held *manifestFiles, partitioning manifestfile.Partitioning) string {
	if name, found := partitioning.Misleading(listed.Partitions(), held.partitions); found {
		return fmt.Sprintf("has a summary of partition field %.64q by which an engine can skip rows that match", name)
	}
	if held.unportable {
		return "stores partition values in a form that some engines cannot read"
	}
	if _, known := manifestfile.LiveFiles(listed); !known && listed.Version() > 1 {
		return "is listed with a negative count of files, so an engine can take it for empty"
	}
	return ""
}

// wrongTotals describes each total in the snapshot's summary that is not that of its files.
func (c *Contents) wrongTotals() (faults []string) {
	if c.summary == nil {
		return nil
	}
	var total tally
	for _, file := range c.Files() {
		total.add(file.Data)
	}
	actual := total.properties("total", "total")
	for _, name := range slices.Sorted(maps.Keys(actual)) {
		recorded, present := c.summary.Properties[name]
		if present && recorded != strconv.FormatInt(actual[name], 10) {
			const format = "the snapshot's summary gives %s as %.32q, and its manifests hold %d"
			faults = append(faults, fmt.Sprintf(format, name, recorded, actual[name]))
		}
	}
	return faults
}

// ManifestWork says what a replace would do even if it changed no file. It is empty if there is nothing.
func (c *Contents) ManifestWork() string {
	type class struct {
		manifestKind
		group string
	}
	flawed, mostSmall, small := 0, 0, map[class]int{}
	for _, m := range c.manifests {
		if m.flaw != "" {
			flawed++
		}
		if len(m.files) < fullManifest/2 {
			alike := class{m.kind(), m.group}
			small[alike]++
			mostSmall = max(mostSmall, small[alike])
		}
	}
	switch {
	case flawed > 0:
		return fmt.Sprintf("rewrite %s that some engines misread", plural.Count(flawed, "manifest"))
	case mostSmall > maxSmallManifests:
		return "merge small manifests"
	case len(c.wrongTotals()) > 0:
		return "correct the snapshot's totals"
	}
	return ""
}

// mustRewrite reports whether the next snapshot cannot list the manifest as it is.
func (m manifest) mustRewrite(operation table.Operation) bool {
	// A version 2 list has no way to leave a count out.
	_, counted := manifestfile.LiveFiles(m)
	counted = counted && (m.Version() > 1 || m.AddedRows() >= 0)
	return !counted || operation == table.OpReplace && m.flaw != ""
}
