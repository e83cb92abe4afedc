package tables

import (
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// tally counts a set of files.
type tally struct {
	bytes int64
	// files and rows are by iceberg.ManifestEntryContent.
	files, rows [3]int64
}

func (t *tally) add(file iceberg.DataFile) {
	t.bytes += ownBytes(file)
	t.files[file.ContentType()]++
	t.rows[file.ContentType()] += file.Count()
}

// properties names the counts as Iceberg does, which calls data files "deleted" and other things "removed".
func (t *tally) properties(prefix, dataPrefix string) map[string]int64 {
	return map[string]int64{
		prefix + "-files-size":       t.bytes,
		dataPrefix + "-data-files":   t.files[iceberg.EntryContentData],
		dataPrefix + "-records":      t.rows[iceberg.EntryContentData],
		prefix + "-delete-files":     t.files[iceberg.EntryContentPosDeletes] + t.files[iceberg.EntryContentEqDeletes],
		prefix + "-position-deletes": t.rows[iceberg.EntryContentPosDeletes],
		prefix + "-equality-deletes": t.rows[iceberg.EntryContentEqDeletes],
	}
}

// summarize describes a snapshot to other engines: its totals, and what it changed.
func summarize(change Change, before, after *Contents) *table.Summary {
	var added, removed, total tally
	for _, addition := range change.Add {
		added.add(addition.Data)
	}
	for _, file := range before.Files() {
		if change.Remove[file.ID()] {
			removed.add(file.Data)
		}
	}
	for _, file := range after.Files() {
		total.add(file.Data)
	}
	properties := iceberg.Properties{"engine-name": "graphkeep"}
	for name, count := range total.properties("total", "total") {
		properties[name] = strconv.FormatInt(count, 10)
	}
	changes := []map[string]int64{added.properties("added", "added"), removed.properties("removed", "deleted")}
	for _, changed := range changes {
		for name, count := range changed {
			if count > 0 {
				properties[name] = strconv.FormatInt(count, 10)
			}
		}
	}
	return &table.Summary{Operation: change.Operation, Properties: properties}
}
