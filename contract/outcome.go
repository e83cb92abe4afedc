package contract

// Outcome is what an operation did. Kind decides which fields are set.
type Outcome struct {
	Kind OperationKind `json:"kind"`

	StartAt string `json:"start_at,omitzero"`
	// Tables holds the first 1,024 tables in visit order; MoreTables counts the rest.
	Tables     []TableOutcome        `json:"tables,omitzero"`
	MoreTables map[TableState]uint64 `json:"more_tables,omitzero"`
	ResumeAt   string                `json:"resume_at,omitzero"`
	Artifact   *ArtifactOutcome      `json:"artifact,omitzero"`

	Previewed      *bool   `json:"previewed,omitzero"`
	CommitsRemoved *uint64 `json:"commits_removed,omitzero"`
	FilesRemoved   *uint64 `json:"files_removed,omitzero"`
	BytesRemoved   *uint64 `json:"bytes_removed,omitzero"`
	// Warning is set by a cleanup whose deletes freed no room, because the bucket keeps versions.
	Warning string `json:"warning,omitzero"`
}

// TableState is what a run did with one table. A table that a cleanup took something from is optimized.
type TableState string

// The table states.
const (
	TableOptimized TableState = "optimized"
	TableUnchanged TableState = "unchanged"
	TableDeferred  TableState = "deferred"
	TableFailed    TableState = "failed"
)

// DeferReason says why a table was left for a later run.
type DeferReason string

// The reasons to defer.
const (
	DeferGateHoldLimit DeferReason = "gate_hold_limit"
	DeferByteBudget    DeferReason = "byte_budget"
	DeferResourceLimit DeferReason = "resource_limit"
	DeferCancelled     DeferReason = "cancelled"
	DeferConflict      DeferReason = "conflict"
)

// TableOutcome is one table's part of an Outcome.
type TableOutcome struct {
	TypeKey          string      `json:"type_key"`
	Outcome          TableState  `json:"outcome"`
	Reason           DeferReason `json:"reason,omitzero"`
	Detail           string      `json:"detail,omitzero"`
	FragmentsRemoved uint64      `json:"fragments_removed"`
	FragmentsAdded   uint64      `json:"fragments_added"`
	DurationMS       uint64      `json:"duration_ms"`
	SourceBytes      uint64      `json:"source_bytes,omitzero"`
	// BytesWritten is the size of the new data files.
	BytesWritten       uint64 `json:"bytes_written,omitzero"`
	DeleteFilesRemoved uint64 `json:"delete_files_removed,omitzero"`
	// TasksDeferred counts the tasks of an optimized table that a conflict or a ceiling left to a later run.
	TasksDeferred uint64 `json:"tasks_deferred,omitzero"`
	// ArrowFallbacks counts the data files that could not be joined page by page, and took the slower way.
	ArrowFallbacks uint64 `json:"arrow_fallbacks,omitzero"`
	// Effect is set for an optimized table. In a dry run it is a prediction.
	Effect *TableEffect `json:"effect,omitzero"`
	// PublishedSnapshot is the id of the snapshot that the run added to a table of an attached catalog.
	PublishedSnapshot uint64 `json:"published_snapshot,omitzero"`

	// SnapshotsExpired is set by a cleanup, and RefsExpired counts the branches and tags that it removed.
	SnapshotsExpired *uint64 `json:"snapshots_expired,omitzero"`
	RefsExpired      uint64  `json:"refs_expired,omitzero"`
	// FilesRemoved counts what a cleanup deleted of this table. OrphansRemoved is the part that nothing named.
	FilesRemoved   uint64 `json:"files_removed,omitzero"`
	OrphansRemoved uint64 `json:"orphans_removed,omitzero"`
	BytesRemoved   uint64 `json:"bytes_removed,omitzero"`
}

// TableEffect is a table's data files before and after a run.
type TableEffect struct {
	FilesBefore uint64 `json:"files_before"`
	FilesAfter  uint64 `json:"files_after"`
	BytesBefore uint64 `json:"bytes_before"`
	BytesAfter  uint64 `json:"bytes_after"`
	// Keys has each column that the table is clustered by, or the first of its sort order.
	Keys []KeyEffect `json:"keys,omitzero"`
}

// KeyEffect is the share of a table's bytes, from 0 to 1, that a filter for one value of a column reads.
type KeyEffect struct {
	Column     string  `json:"column"`
	ReadBefore float64 `json:"read_before"`
	ReadAfter  float64 `json:"read_after"`
}

// ArtifactState is what an optimize did with the adjacency artifact.
type ArtifactState string

// The artifact states.
const (
	ArtifactRefreshed ArtifactState = "refreshed"
	ArtifactUnchanged ArtifactState = "unchanged"
	ArtifactSkipped   ArtifactState = "skipped"
	ArtifactFailed    ArtifactState = "failed"
)

// ArtifactOutcome is the adjacency artifact's part of an Outcome.
type ArtifactOutcome struct {
	Outcome ArtifactState `json:"outcome"`
	Detail  string        `json:"detail,omitzero"`
}

// DirectResult is what optimize or cleanup did on a root, where nothing is recorded.
type DirectResult struct {
	Graph           string  `json:"graph"`
	InputCommit     string  `json:"input_commit"`
	PublishedCommit string  `json:"published_commit,omitzero"`
	Outcome         Outcome `json:"outcome"`
	Timings         Timings `json:"timings"`
}

// DryRunRequest asks what an optimize would do.
type DryRunRequest struct {
	Tables []string `json:"tables,omitzero" rule:"nullable"`
	// Rewrite asks instead what a rewrite with these options would do.
	Rewrite *RewriteOptions `json:"rewrite,omitzero"`
}

// DryRun is what an optimize of Commit would do. Each table's Detail gives the reason.
type DryRun struct {
	Graph  string         `json:"graph"`
	Commit string         `json:"commit"`
	Tables []TableOutcome `json:"tables"`
	// Settings holds each setting that a rule or a table's property has taken off its default.
	Settings []AppliedSetting `json:"settings,omitzero"`
}

// AppliedSetting is one setting of one table.
type AppliedSetting struct {
	TypeKey string `json:"type_key"`
	Name    string `json:"name"`
	Value   string `json:"value"`
	// Rule is the pattern of the rule that set it. Without one, it is the table's own property.
	Rule string `json:"rule,omitzero"`
}
