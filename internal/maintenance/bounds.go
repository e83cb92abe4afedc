package maintenance

import (
	"fmt"
	"time"
)

// Bounds limit one optimize. A nil ceiling is no ceiling.
type Bounds struct {
	// GateHold bounds how long the run keeps starting tables, and how long writers wait.
	GateHold time.Duration `json:"gate_hold"`
	// TargetFileBytes is the size to merge fragments up to, for a table that sets
	// none. A fragment under half of it is small.
	TargetFileBytes int64 `json:"target_file_bytes"`
	// DeletedPercent is the share of deleted rows at which a fragment that is not small is rewritten.
	DeletedPercent      int64 `json:"deleted_percent"`
	PlanningConcurrency int64 `json:"planning_concurrency"`
	ArtifactBytes       int64 `json:"artifact_bytes"`

	MaxSourceFragments *int64 `json:"max_source_fragments,omitzero"`
	MaxSourceRows      *int64 `json:"max_source_rows,omitzero"`
	MaxSourceBytes     *int64 `json:"max_source_bytes,omitzero"`
	MaxBlobBytes       *int64 `json:"max_blob_bytes,omitzero"`
	MaxIndexRows       *int64 `json:"max_index_rows,omitzero"`
	RunSourceBytes     *int64 `json:"run_source_bytes,omitzero"`
}

// measures is the size of one table's work.
type measures struct {
	fragments, rows, bytes, blobBytes, indexRows int64
}

// exceeded names the first ceiling that a table's work is over, if any.
func (b Bounds) exceeded(m measures) string {
	tableBytes := b.MaxSourceBytes
	if tableBytes == nil {
		tableBytes = b.RunSourceBytes
	}
	for _, limit := range []struct {
		name    string
		value   int64
		ceiling *int64
	}{
		{"source_fragments", m.fragments, b.MaxSourceFragments},
		{"source_rows", m.rows, b.MaxSourceRows},
		{"source_bytes", m.bytes, tableBytes},
		{"blob_bytes", m.blobBytes, b.MaxBlobBytes},
		{"index_rows", m.indexRows, b.MaxIndexRows},
	} {
		if limit.ceiling != nil && limit.value > *limit.ceiling {
			return fmt.Sprintf("%s is %d, above the ceiling of %d", limit.name, limit.value, *limit.ceiling)
		}
	}
	return ""
}

// overBudget reports whether a table of the given size does not fit in what a run has left.
func (b Bounds) overBudget(spent, bytes int64) bool {
	return b.RunSourceBytes != nil && spent+bytes > *b.RunSourceBytes
}
