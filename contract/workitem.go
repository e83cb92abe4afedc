package contract

import "github.com/go-json-experiment/json/jsontext"

// WorkItemFacts is the part of a work item that may be shown.
type WorkItemFacts struct {
	SchemaVersion      Version1       `json:"schema_version"`
	WorkItemID         string         `json:"work_item_id"`
	Context            RequestContext `json:"context"`
	Kind               string         `json:"kind"`
	State              string         `json:"state"`
	Priority           int64          `json:"priority"`
	DependsOn          []string       `json:"depends_on"`
	InputArtifactRefs  []string       `json:"input_artifact_refs"`
	OutputArtifactRefs []string       `json:"output_artifact_refs"`
	LeaseHolderID      *string        `json:"lease_holder_id"`
	LeaseExpiresAtMS   *uint64        `json:"lease_expires_at_ms"`
	Attempt            uint64         `json:"attempt"`
	MaxAttempts        uint64         `json:"max_attempts"`
	CreatedAtMS        uint64         `json:"created_at_ms"`
	UpdatedAtMS        uint64         `json:"updated_at_ms"`
	IdempotencyKey     string         `json:"idempotency_key"`
	// SubmittedBy is the verified actor. An item that the first release stored has none.
	SubmittedBy string `json:"submitted_by,omitzero"`
	// ErrorRef is why the last attempt failed, and ReasonRef why the item was cancelled or deferred.
	ErrorRef  *string `json:"error_ref,omitzero"`
	ReasonRef *string `json:"reason_ref,omitzero"`
}

// WorkItem is a unit of delegated work. Its state is free text; the server gives a WorkItemState.
type WorkItem struct {
	WorkItemFacts
	LaneIntent *DevelopmentLanePublicIntent `json:"lane_intent"`
}

// PrivateWorkItem is a work item whose intent has its placement. No answer holds one.
type PrivateWorkItem struct {
	WorkItemFacts
	LaneIntent *DevelopmentLaneIntent `json:"lane_intent"`
}

// WorkItemState is where a work item stands. The last four are terminal.
type WorkItemState string

// The values of WorkItemState.
const (
	ItemSubmitted  WorkItemState = "submitted"
	ItemReady      WorkItemState = "ready"
	ItemLeased     WorkItemState = "leased"
	ItemRunning    WorkItemState = "running"
	ItemSucceeded  WorkItemState = "succeeded"
	ItemFailed     WorkItemState = "failed"
	ItemCancelled  WorkItemState = "cancelled"
	ItemDeadLetter WorkItemState = "dead_letter"
)

// GetWorkItemRequest names one work item of a tenant.
type GetWorkItemRequest struct {
	SchemaVersion Version1 `json:"schema_version"`
	TenantRef     string   `json:"tenant_ref" rule:"nonblank"`
	WorkItemID    string   `json:"work_item_id" rule:"nonblank"`
}

// ListWorkItemsRequest asks for a tenant's items in the order of their ids. A null filter matches every item.
type ListWorkItemsRequest struct {
	SchemaVersion Version1       `json:"schema_version"`
	TenantRef     string         `json:"tenant_ref" rule:"nonblank"`
	State         *WorkItemState `json:"state,omitzero"`
	Kind          *string        `json:"kind,omitzero"`
	Limit         uint64         `json:"limit" rule:"min=1,max=100"`
	Cursor        *string        `json:"cursor,omitzero" rule:"bytes=512"`
}

// WorkItemPage is some work items. More may follow, even an empty page, until next_cursor is null.
type WorkItemPage struct {
	SchemaVersion Version1   `json:"schema_version"`
	Items         []WorkItem `json:"items"`
	NextCursor    *string    `json:"next_cursor"`
}

// SubmitWorkItemRequest adds an item to the queue named by its kind. A max_tenant_in_flight
// of 0 means 4096, and deadline_unix is in seconds.
type SubmitWorkItemRequest struct {
	SchemaVersion     Version1                  `json:"schema_version"`
	Context           RequestContext            `json:"context"`
	WorkItemID        *string                   `json:"work_item_id,omitzero" rule:"nonblank,bytes=512"`
	IdempotencyKey    string                    `json:"idempotency_key" rule:"nonblank,bytes=1048576"`
	CommandDigest     string                    `json:"command_digest" rule:"digest"`
	Kind              string                    `json:"kind" rule:"nonblank,bytes=1048576"`
	Priority          int64                     `json:"priority" rule:"min=-1024,max=1024"`
	DependsOn         []string                  `json:"depends_on" rule:"items=1024,distinct,nonblank,bytes=512"`
	InputRef          string                    `json:"input_ref" rule:"bytes=1048576"`
	PolicyDigest      string                    `json:"policy_digest" rule:"nonblank,bytes=1048576"`
	CatalogDigest     string                    `json:"catalog_digest" rule:"nonblank,bytes=1048576"`
	ModelDigest       string                    `json:"model_digest" rule:"nonblank,bytes=1048576"`
	MaxAttempts       uint64                    `json:"max_attempts" rule:"min=1,max=4096"`
	DeadlineUnix      *float64                  `json:"deadline_unix,omitzero" rule:"min=0"`
	Metadata          map[string]jsontext.Value `json:"metadata" rule:"encoded=65536"`
	ProvenanceRefs    []string                  `json:"provenance_refs" rule:"items=64,nonblank"`
	MaxTenantInFlight uint64                    `json:"max_tenant_in_flight" rule:"max=4096"`
}

// SubmitWorkItemResult is the item that a submission created, now or before.
type SubmitWorkItemResult struct {
	SchemaVersion      Version1      `json:"schema_version"`
	WorkItemID         string        `json:"work_item_id"`
	Status             WorkItemState `json:"status"`
	Created            bool          `json:"created"`
	Replayed           bool          `json:"replayed"`
	CommandSequence    uint64        `json:"command_sequence"`
	IdempotencyKey     string        `json:"idempotency_key"`
	DependencyCount    uint32        `json:"dependency_count"`
	AdmittedCount      uint64        `json:"admitted_count"`
	MaxTenantInFlight  uint64        `json:"max_tenant_in_flight"`
	OutboxID           string        `json:"outbox_id"`
	CommandDigest      string        `json:"command_digest"`
	ProvenanceRefs     []string      `json:"provenance_refs"`
	ChangedWorkItemIDs []string      `json:"changed_work_item_ids"`
}

// ClaimWorkItemRequest asks for a lease on the best ready item. A null selector matches every item.
type ClaimWorkItemRequest struct {
	SchemaVersion     Version1 `json:"schema_version"`
	TenantRef         string   `json:"tenant_ref" rule:"nonblank"`
	WorkItemID        *string  `json:"work_item_id"`
	QueueRef          *string  `json:"queue_ref"`
	ResourceClass     *string  `json:"resource_class"`
	FairnessGroup     *string  `json:"fairness_group"`
	WorkerRef         string   `json:"worker_ref" rule:"nonblank"`
	NowMS             uint64   `json:"now_ms"`
	LeaseMS           uint64   `json:"lease_ms" rule:"min=1"`
	MaxTenantInFlight uint64   `json:"max_tenant_in_flight" rule:"min=1,max=4096"`
}

// ClaimReason says why a claim did or did not get an item.
type ClaimReason string

// The values of ClaimReason.
const (
	ClaimClaimed     ClaimReason = "claimed"
	ClaimEmpty       ClaimReason = "empty"
	ClaimTenantQuota ClaimReason = "tenant_quota"
)

// ClaimWorkItemResult is a lease, or the reason for none.
type ClaimWorkItemResult struct {
	SchemaVersion      Version1    `json:"schema_version"`
	Claimed            bool        `json:"claimed"`
	Reason             ClaimReason `json:"reason"`
	WorkItemID         *string     `json:"work_item_id"`
	Kind               *string     `json:"kind"`
	PayloadRef         *string     `json:"payload_ref"`
	LeaseHolderRef     *string     `json:"lease_holder_ref"`
	LeaseEpoch         *uint64     `json:"lease_epoch"`
	FencingToken       *uint64     `json:"fencing_token"`
	LeaseExpiresAtMS   *uint64     `json:"lease_expires_at_ms"`
	Attempt            *uint64     `json:"attempt"`
	MaxAttempts        *uint64     `json:"max_attempts"`
	TenantInFlight     *uint64     `json:"tenant_in_flight"`
	ChangedWorkItemIDs []string    `json:"changed_work_item_ids"`
}

// WorkItemLease names the lease under which a worker acts.
type WorkItemLease struct {
	Tenant       string `json:"tenant"`
	WorkItemID   string `json:"work_item_id"`
	WorkerID     string `json:"worker_id"`
	LeaseEpoch   uint64 `json:"lease_epoch"`
	FencingToken uint64 `json:"fencing_token"`
}

// RenewWorkItemLeaseRequest extends a lease to lease_ms from now.
type RenewWorkItemLeaseRequest struct {
	WorkItemLease `rule:"worker_id:nonblank"`
	NowMS         uint64 `json:"now_ms"`
	LeaseMS       uint64 `json:"lease_ms" rule:"min=1"`
}

// RenewRefusal says why a lease was not renewed.
type RenewRefusal string

// The values of RenewRefusal.
const (
	RenewMissing RenewRefusal = "missing"
	RenewFenced  RenewRefusal = "fenced"
)

// RenewWorkItemLeaseResult is the renewed lease, or the reason for none.
type RenewWorkItemLeaseResult struct {
	Renewed            bool          `json:"renewed"`
	Reason             *RenewRefusal `json:"reason,omitzero"`
	WorkItemID         *string       `json:"work_item_id,omitzero"`
	LeaseEpoch         *uint64       `json:"lease_epoch,omitzero"`
	FencingToken       *uint64       `json:"fencing_token,omitzero"`
	LeaseExpiresAtMS   *uint64       `json:"lease_expires_at_ms,omitzero"`
	ChangedWorkItemIDs []string      `json:"changed_work_item_ids"`
}

// The ways in which a worker can say that its attempt ended.
const (
	WorkSucceeded = "succeeded"
	WorkFailed    = "failed"
	WorkCancelled = "cancelled"
)

// CommitWorkItemResultRequest ends a leased attempt. Its outcome is succeeded, failed or cancelled:
// the server refuses any other, once it has found the lease valid.
type CommitWorkItemResultRequest struct {
	WorkItemLease
	IdempotencyKey string  `json:"idempotency_key"`
	Outcome        string  `json:"outcome"`
	ResultRef      *string `json:"result_ref,omitzero"`
	ErrorRef       *string `json:"error_ref,omitzero"`
	Retryable      bool    `json:"retryable,omitzero"`
	NowMS          uint64  `json:"now_ms"`
}

// CancelWorkItemRequest cancels an item that no worker holds.
type CancelWorkItemRequest struct {
	Tenant         string  `json:"tenant"`
	WorkItemID     string  `json:"work_item_id"`
	IdempotencyKey string  `json:"idempotency_key"`
	ReasonRef      *string `json:"reason_ref,omitzero"`
	NowMS          uint64  `json:"now_ms"`
}

// TransitionStatus is what a commit, a cancel or a deferral did, or why it did nothing.
type TransitionStatus string

// The values of TransitionStatus.
const (
	TransitionSucceeded      TransitionStatus = "succeeded"
	TransitionFailed         TransitionStatus = "failed"
	TransitionCancelled      TransitionStatus = "cancelled"
	TransitionDeadLetter     TransitionStatus = "dead_letter"
	TransitionRetryScheduled TransitionStatus = "retry_scheduled"
	TransitionDeferred       TransitionStatus = "deferred"
	TransitionMissing        TransitionStatus = "missing"
	TransitionNoop           TransitionStatus = "noop"
	TransitionFenced         TransitionStatus = "fenced"
	TransitionInFlight       TransitionStatus = "in_flight"
	TransitionNotCancellable TransitionStatus = "not_cancellable"
)

// WorkItemTransition is the answer to a commit or a cancel.
type WorkItemTransition struct {
	Status             TransitionStatus `json:"status"`
	WorkItemID         *string          `json:"work_item_id,omitzero"`
	LeaseEpoch         *uint64          `json:"lease_epoch,omitzero"`
	FencingToken       *uint64          `json:"fencing_token,omitzero"`
	ChangedWorkItemIDs []string         `json:"changed_work_item_ids"`
}

// DeferWorkItemRequest gives a leased item back until a later time, without spending the attempt.
type DeferWorkItemRequest struct {
	WorkItemLease
	IdempotencyKey string  `json:"idempotency_key"`
	NextRetryAtMS  uint64  `json:"next_retry_at_ms"`
	ReasonRef      *string `json:"reason_ref,omitzero"`
	NowMS          uint64  `json:"now_ms"`
}

// DeferWorkItemResult is the answer to a deferral.
type DeferWorkItemResult struct {
	WorkItemTransition
	NextRetryAtMS *uint64 `json:"next_retry_at_ms,omitzero"`
	Attempt       *uint64 `json:"attempt,omitzero"`
	DeferCount    *uint64 `json:"defer_count,omitzero"`
}
