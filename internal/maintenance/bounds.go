package maintenance

import (
	"cmp"
	"fmt"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// Untimed is a gate hold that no run reaches.
const Untimed = 365 * 24 * time.Hour

// Bounds limit one optimize. A nil ceiling is no ceiling.
type Bounds struct {
	// GateHold bounds how long the run keeps starting tables, and how long writers wait.
	GateHold time.Duration `json:"gate_hold"`
	// RunFor, if set, is how long an optimize keeps starting tables. GateHold then bounds only the wait of writers.
	RunFor time.Duration `json:"run_for,omitzero"`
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
	// Partial makes a run do the tasks of a table that fit its ceilings, in place of deferring it whole.
	Partial bool `json:"partial,omitzero"`
	// Unasked says that no person chose the run's tables, and that such runs come often. It treats the tables as if
	// it had not named them, and rewrites only where that pays.
	Unasked bool `json:"unasked,omitzero"`
}

// clean reports, from its listing alone, that a table needs nothing. The listing of a named table is not trusted.
func (b Bounds) clean(listed warehouse.Listing) bool {
	return !listed.Named && !listed.MustLoad && !listed.MayHaveWork && !b.hasSmallPair(listed)
}

// hasSmallPair reports whether a partition has two small data files.
func (b Bounds) hasSmallPair(listed warehouse.Listing) bool {
	return listed.PairBytes > 0 && compact.IsSmall(listed.PairBytes, cmp.Or(listed.TargetBytes, b.TargetFileBytes))
}

// allow applies the bounds to a table. If it may be rewritten, the outcome says
// what that will do; otherwise the outcome or the cursor says why not.
func (b Bounds) allow(cursor *Cursor, plan *compact.Plan, outcome *contract.TableOutcome) bool {
	outcome.SourceBytes = uint64(plan.Size.Bytes)
	if detail := b.exceeded(plan.Size); detail != "" {
		*outcome = deferred(*outcome, contract.DeferResourceLimit, detail)
		return false
	}
	if b.overBudget(cursor.SourceBytes, plan.Size.Bytes) {
		// As for each table after it, the outcome is the cursor's reason alone.
		cursor.Stop, outcome.SourceBytes = contract.DeferByteBudget, 0
		return false
	}
	cursor.SourceBytes += plan.Size.Bytes
	outcome.Outcome, outcome.TasksDeferred = contract.TableOptimized, uint64(plan.Left)
	outcome.FragmentsRemoved, outcome.FragmentsAdded = uint64(plan.Size.Files), plan.Outputs()
	return true
}

// exceeded names the first ceiling that a table's work is over, if any.
func (b Bounds) exceeded(m compact.Size) string {
	tableBytes := b.MaxSourceBytes
	if tableBytes == nil {
		tableBytes = b.RunSourceBytes
	}
	for _, limit := range []struct {
		name    string
		value   int64
		ceiling *int64
	}{
		{"source_fragments", m.Files, b.MaxSourceFragments},
		{"source_rows", m.Rows, b.MaxSourceRows},
		{"source_bytes", m.Bytes, tableBytes},
		{"blob_bytes", m.BlobBytes, b.MaxBlobBytes},
		{"index_rows", m.IndexRows, b.MaxIndexRows},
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
