package contract

import "time"

// OperationKind names what a recorded operation does.
type OperationKind string

// The recorded kinds.
const (
	KindOptimize OperationKind = "optimize"
	KindCleanup  OperationKind = "cleanup"
	KindRewrite  OperationKind = "rewrite"
)

// OperationState is where a recorded operation stands.
type OperationState string

// An operation moves through the first three states to one of the others.
const (
	StateAccepted    OperationState = "accepted"
	StateRunning     OperationState = "running"
	StatePublishing  OperationState = "publishing"
	StateSucceeded   OperationState = "succeeded"
	StateFailed      OperationState = "failed"
	StateCancelled   OperationState = "cancelled"
	StateInterrupted OperationState = "interrupted"
	StateUnsettled   OperationState = "unsettled"
)

// Terminal reports whether the state can no longer change.
func (s OperationState) Terminal() bool {
	return s != StateAccepted && s != StateRunning && s != StatePublishing
}

// OptimizeRequest is the body that submits an optimize.
type OptimizeRequest struct {
	OperationID   string   `json:"operation_id" rule:"ulid"`
	Tables        []string `json:"tables,omitzero" rule:"nullable"`
	MaxGateHoldMS *uint64  `json:"max_gate_hold_ms,omitzero"`
}

// RewriteRequest is the body that submits a rewrite. Its options are as in RewriteOptions.
type RewriteRequest struct {
	OperationID     string   `json:"operation_id" rule:"ulid"`
	Tables          []string `json:"tables"`
	Where           string   `json:"where,omitzero" rule:"nullable"`
	ClusterBy       []string `json:"cluster_by,omitzero" rule:"nullable"`
	TargetFileBytes *uint64  `json:"target_file_bytes,omitzero"`
	All             bool     `json:"all,omitzero" rule:"nullable"`
	RunForMS        *uint64  `json:"run_for_ms,omitzero" rule:"min=1,max=31536000000"`
}

// Recorded returns the request as the record keeps it.
func (r RewriteRequest) Recorded() OperationRequest {
	options := RewriteOptions{r.Where, r.ClusterBy, r.TargetFileBytes, r.All, r.RunForMS}
	return OperationRequest{Kind: KindRewrite, Tables: r.Tables}.With(options)
}

// RewriteOptions are what a rewrite has beyond an optimize. They win over a table's own properties.
type RewriteOptions struct {
	// Where is a condition in SQL. Only the files that may hold a matching row are rewritten, whole.
	Where           string   `json:"where,omitzero"`
	ClusterBy       []string `json:"cluster_by,omitzero"`
	TargetFileBytes *uint64  `json:"target_file_bytes,omitzero"`
	// All also rewrites the files that need nothing.
	All bool `json:"all,omitzero"`
	// RunForMS is how long the run keeps starting tables. By default it takes them all.
	RunForMS *uint64 `json:"run_for_ms,omitzero" rule:"min=1,max=31536000000"`
}

// CleanupRequest is the body that submits a cleanup. Without confirm it is a preview.
type CleanupRequest struct {
	OperationID string   `json:"operation_id" rule:"ulid"`
	Keep        *uint64  `json:"keep,omitzero"`
	OlderThanMS *uint64  `json:"older_than_ms,omitzero"`
	Confirm     bool     `json:"confirm,omitzero" rule:"nullable"`
	Tables      []string `json:"tables,omitzero" rule:"nullable"`
	// RetainLast is how many snapshots each branch keeps at least, in place of its table's own setting.
	RetainLast *uint64 `json:"retain_last,omitzero" rule:"min=1"`
	// Orphans also deletes the files in a table's location that nothing names, once they are three days old.
	Orphans            bool    `json:"orphans,omitzero" rule:"nullable"`
	OrphansOlderThanMS *uint64 `json:"orphans_older_than_ms,omitzero"`
	// AllowYoungOrphans lets that age be under a day, which can take the files of a writer that has not committed yet.
	AllowYoungOrphans bool `json:"allow_young_orphans,omitzero" rule:"nullable"`
}

// OperationRequest is a request of any kind as the record keeps it.
type OperationRequest struct {
	Kind          OperationKind `json:"kind"`
	Tables        []string      `json:"tables,omitzero"`
	MaxGateHoldMS *uint64       `json:"max_gate_hold_ms,omitzero"`
	Keep          *uint64       `json:"keep,omitzero"`
	OlderThanMS   *uint64       `json:"older_than_ms,omitzero"`
	Confirm       *bool         `json:"confirm,omitzero"`
	// These are as in CleanupRequest.
	RetainLast         *uint64 `json:"retain_last,omitzero" rule:"min=1"`
	Orphans            bool    `json:"orphans,omitzero"`
	OrphansOlderThanMS *uint64 `json:"orphans_older_than_ms,omitzero"`
	AllowYoungOrphans  bool    `json:"allow_young_orphans,omitzero"`
	// These are as in RewriteOptions.
	Where           string   `json:"where,omitzero"`
	ClusterBy       []string `json:"cluster_by,omitzero"`
	TargetFileBytes *uint64  `json:"target_file_bytes,omitzero"`
	All             bool     `json:"all,omitzero"`
	RunForMS        *uint64  `json:"run_for_ms,omitzero" rule:"min=1,max=31536000000"`
}

// With returns the request with the options of a rewrite.
func (r OperationRequest) With(o RewriteOptions) OperationRequest {
	r.Where, r.ClusterBy, r.TargetFileBytes, r.All = o.Where, o.ClusterBy, o.TargetFileBytes, o.All
	r.RunForMS = o.RunForMS
	return r
}

// RewriteOptions is nil unless the request is of a rewrite.
func (r OperationRequest) RewriteOptions() *RewriteOptions {
	if r.Kind != KindRewrite {
		return nil
	}
	return &RewriteOptions{r.Where, r.ClusterBy, r.TargetFileBytes, r.All, r.RunForMS}
}

// Recorded returns the request as the record keeps it.
func (r CleanupRequest) Recorded() OperationRequest {
	return OperationRequest{
		Kind: KindCleanup, Tables: r.Tables, Keep: r.Keep, OlderThanMS: r.OlderThanMS, Confirm: &r.Confirm,
		RetainLast: r.RetainLast, Orphans: r.Orphans, OrphansOlderThanMS: r.OrphansOlderThanMS,
		AllowYoungOrphans: r.AllowYoungOrphans,
	}
}

// Operation is the record of one operation.
type Operation struct {
	OperationID   string `json:"operation_id"`
	RequestDigest string `json:"request_digest"`
	Graph         string `json:"graph"`
	// SchemaIdentityDomain tells this lifetime of the graph from another of the same name.
	SchemaIdentityDomain string               `json:"schema_identity_domain"`
	SettlementBranch     string               `json:"settlement_branch"`
	Request              OperationRequest     `json:"request"`
	Principal            string               `json:"principal"`
	AcceptedAt           time.Time            `json:"accepted_at"`
	EndedAt              *time.Time           `json:"ended_at,omitzero"`
	State                OperationState       `json:"state"`
	Nonce                string               `json:"nonce,omitzero"`
	InputCommit          string               `json:"input_commit,omitzero"`
	PublishedCommit      string               `json:"published_commit,omitzero"`
	Resolution           *Resolution          `json:"resolution,omitzero"`
	CancellationRequest  *CancellationRequest `json:"cancellation_request,omitzero"`
	Outcome              Outcome              `json:"outcome"`
	Timings              Timings              `json:"timings"`
	Reason               string               `json:"reason,omitzero"`
	CorrelationID        string               `json:"correlation_id,omitzero"`
	Progress             *Progress            `json:"progress,omitzero"`
}

// Resolution is how far the search of history for a publication in doubt has come.
type Resolution struct {
	Cursor  string `json:"cursor,omitzero"`
	Visited uint64 `json:"visited"`
}

// CancellationRequest is the first request to stop an operation.
type CancellationRequest struct {
	By string    `json:"by"`
	At time.Time `json:"at"`
}

// Timings says where an operation's time went.
type Timings struct {
	QueuedMS *uint64 `json:"queued_ms,omitzero"`
	// GateHoldMS is how long writers were held.
	GateHoldMS *uint64 `json:"gate_hold_ms,omitzero"`
	ComputeMS  *uint64 `json:"compute_ms,omitzero"`
}

// Progress says how far a live operation has come.
type Progress struct {
	// TablesDone counts the tables that an optimize has visited, and Table is the key of the one that it is at.
	TablesDone  uint64 `json:"tables_done"`
	TablesTotal uint64 `json:"tables_total"`
	Table       string `json:"table,omitzero"`
	// TasksDone counts that table's finished tasks.
	TasksDone  uint64 `json:"tasks_done,omitzero"`
	TasksTotal uint64 `json:"tasks_total,omitzero"`
	// FilesDone counts the files that a cleanup has deleted.
	FilesDone  uint64 `json:"files_done,omitzero"`
	FilesTotal uint64 `json:"files_total,omitzero"`
	// BytesDone is the size of what those tasks have read, or of those files.
	BytesDone  uint64 `json:"bytes_done,omitzero"`
	BytesTotal uint64 `json:"bytes_total,omitzero"`
}

// Lookup says whether the record holds an id.
type Lookup string

// LookupUnknown does not prove that the operation never ran.
const (
	LookupFound   Lookup = "found"
	LookupUnknown Lookup = "unknown"
)

// OperationEnvelope is the answer to a submission, a lookup and a cancel.
type OperationEnvelope struct {
	Lookup     Lookup     `json:"lookup"`
	Operation  *Operation `json:"operation"`
	InProgress bool       `json:"in_progress"`
}

// OperationList holds a graph's retained operations, newest first.
type OperationList struct {
	Operations []Operation `json:"operations"`
}
