package contract

// GetOperationRequest names an operation, to be read as one of the protocol's types.
type GetOperationRequest struct {
	SchemaVersion Version1 `json:"schema_version"`
	OperationID   string   `json:"operation_id" rule:"ulid"`
}

// ResultStatus is how an OperationResult ended.
type ResultStatus string

// The values of ResultStatus.
const (
	ResultSucceeded  ResultStatus = "succeeded"
	ResultFailed     ResultStatus = "failed"
	ResultRedirected ResultStatus = "redirected"
)

// OperationResult is the end of an operation.
type OperationResult struct {
	SchemaVersion Version1           `json:"schema_version"`
	OperationID   string             `json:"operation_id"`
	Status        ResultStatus       `json:"status"`
	ResultKind    *string            `json:"result_kind"`
	ResultRef     *string            `json:"result_ref"`
	Error         *OperationError    `json:"error"`
	Redirect      *OperationRedirect `json:"redirect"`
}

// OperationError is why an operation failed.
type OperationError struct {
	Code          string  `json:"code"`
	Retryable     bool    `json:"retryable"`
	CorrelationID string  `json:"correlation_id"`
	DetailRef     *string `json:"detail_ref"`
}

// RedirectKind is why an operation belongs elsewhere.
type RedirectKind string

// The values of RedirectKind.
const (
	RedirectPlacement RedirectKind = "placement"
)

// OperationRedirect says where to send an operation instead.
type OperationRedirect struct {
	Kind         RedirectKind `json:"kind"`
	TargetRef    string       `json:"target_ref"`
	Group        uint64       `json:"group"`
	Epoch        uint64       `json:"epoch"`
	FencingToken uint64       `json:"fencing_token"`
	LeaderRef    *string      `json:"leader_ref"`
}

// JobState is where an AnalyticsJob stands.
type JobState string

// The values of JobState.
const (
	JobSubmitted JobState = "submitted"
	JobRunning   JobState = "running"
	JobSucceeded JobState = "succeeded"
	JobFailed    JobState = "failed"
	JobCancelled JobState = "cancelled"
)

// AnalyticsJob is a computation over artifacts.
type AnalyticsJob struct {
	SchemaVersion      Version1        `json:"schema_version"`
	JobID              string          `json:"job_id"`
	Context            RequestContext  `json:"context"`
	Kind               string          `json:"kind"`
	State              JobState        `json:"state"`
	InputArtifactRefs  []string        `json:"input_artifact_refs"`
	ParametersDigest   string          `json:"parameters_digest"`
	Algorithm          string          `json:"algorithm"`
	AlgorithmVersion   string          `json:"algorithm_version"`
	CheckpointRef      *string         `json:"checkpoint_ref"`
	OutputArtifactRefs []string        `json:"output_artifact_refs"`
	Progress           float64         `json:"progress"`
	Attempt            uint64          `json:"attempt"`
	MaxAttempts        uint64          `json:"max_attempts"`
	CreatedAtMS        uint64          `json:"created_at_ms"`
	UpdatedAtMS        uint64          `json:"updated_at_ms"`
	Error              *AnalyticsError `json:"error"`
}

// AnalyticsError is why an AnalyticsJob failed.
type AnalyticsError struct {
	Code      string  `json:"code"`
	Retryable bool    `json:"retryable"`
	DetailRef *string `json:"detail_ref"`
}

// TraceStatus is how a traced operation ended.
type TraceStatus string

// The values of TraceStatus.
const (
	TraceSucceeded TraceStatus = "succeeded"
	TraceFailed    TraceStatus = "failed"
	TraceCancelled TraceStatus = "cancelled"
	TraceDenied    TraceStatus = "denied"
)

// PolicyDecision is what the policy said of a traced operation.
type PolicyDecision string

// The values of PolicyDecision.
const (
	PolicyAllow         PolicyDecision = "allow"
	PolicyDeny          PolicyDecision = "deny"
	PolicyNotApplicable PolicyDecision = "not_applicable"
)

// TraceOutcome measures an operation. It holds codes, references and numbers, and never content.
type TraceOutcome struct {
	SchemaVersion      Version1           `json:"schema_version"`
	OutcomeID          string             `json:"outcome_id"`
	TraceID            string             `json:"trace_id"`
	ContextID          string             `json:"context_id"`
	Operation          string             `json:"operation"`
	Status             TraceStatus        `json:"status"`
	StartedAtMS        uint64             `json:"started_at_ms"`
	EndedAtMS          uint64             `json:"ended_at_ms"`
	InputArtifactRefs  []string           `json:"input_artifact_refs"`
	OutputArtifactRefs []string           `json:"output_artifact_refs"`
	Metrics            map[string]float64 `json:"metrics"`
	PolicyDecision     PolicyDecision     `json:"policy_decision"`
	ErrorCode          *string            `json:"error_code"`
	ErrorDetailRef     *string            `json:"error_detail_ref"`
	EvaluationScores   map[string]float64 `json:"evaluation_scores"`
}
