package contract

// DevelopmentLaneLease names the work item's lease under which a lane is changed. The owner is the claim's worker.
type DevelopmentLaneLease struct {
	SchemaVersion Version1 `json:"schema_version"`
	TenantRef     string   `json:"tenant_ref" rule:"opaque"`
	WorkItemID    string   `json:"work_item_id" rule:"opaque"`
	OwnerID       string   `json:"owner_id" rule:"opaque"`
	Attempt       uint64   `json:"attempt" rule:"min=1"`
	LeaseEpoch    uint64   `json:"lease_epoch" rule:"min=1"`
	FencingToken  uint64   `json:"fencing_token" rule:"min=1"`
	WorkItemFence string   `json:"work_item_fence" rule:"opaque"`
}

// ReserveDevelopmentLaneRequest reserves the lane that a leased work item intends.
type ReserveDevelopmentLaneRequest struct {
	DevelopmentLaneLease
	Intent         DevelopmentLaneIntent `json:"intent"`
	IdempotencyKey string                `json:"idempotency_key" rule:"opaque"`
	NowMS          uint64                `json:"now_ms"`
}

// RenewDevelopmentLaneRequest extends a hold to ttl_ms from now.
type RenewDevelopmentLaneRequest struct {
	DevelopmentLaneLease
	HoldID               string `json:"hold_id" rule:"opaque"`
	ExpectedHoldRevision uint64 `json:"expected_hold_revision"`
	TTLMS                uint64 `json:"ttl_ms" rule:"ttl"`
	IdempotencyKey       string `json:"idempotency_key" rule:"opaque"`
	NowMS                uint64 `json:"now_ms"`
}

// ObserveDevelopmentLaneRequest reports how much disk a lane uses.
type ObserveDevelopmentLaneRequest struct {
	DevelopmentLaneLease
	HoldID               string `json:"hold_id" rule:"opaque"`
	ExpectedHoldRevision uint64 `json:"expected_hold_revision"`
	ObservedDiskBytes    uint64 `json:"observed_disk_bytes" rule:"disk,min=0"`
	ObservationRevision  uint64 `json:"observation_revision"`
	IdempotencyKey       string `json:"idempotency_key" rule:"opaque"`
	NowMS                uint64 `json:"now_ms"`
}

// FinishDevelopmentLaneRequest retires the hold of a work item that has ended.
type FinishDevelopmentLaneRequest struct {
	DevelopmentLaneLease
	HoldID               string        `json:"hold_id" rule:"opaque"`
	ExpectedHoldRevision uint64        `json:"expected_hold_revision"`
	TerminalState        WorkItemState `json:"terminal_state" rule:"only=succeeded:failed:cancelled:dead_letter"`
	IdempotencyKey       string        `json:"idempotency_key" rule:"opaque"`
	NowMS                uint64        `json:"now_ms"`
}

// CleanupDevelopmentLaneRequest records that a retired lane was removed from its host.
type CleanupDevelopmentLaneRequest struct {
	DevelopmentLaneLease
	CleanupWorkItemID    string `json:"cleanup_work_item_id" rule:"opaque"`
	CleanupWorkItemFence string `json:"cleanup_work_item_fence" rule:"opaque"`
	CleanupAttempt       uint64 `json:"cleanup_attempt" rule:"min=1"`
	CleanupLeaseEpoch    uint64 `json:"cleanup_lease_epoch" rule:"min=1"`
	CleanupFencingToken  uint64 `json:"cleanup_fencing_token" rule:"min=1"`
	HoldID               string `json:"hold_id" rule:"opaque"`
	ExpectedHoldRevision uint64 `json:"expected_hold_revision"`
	RemovalProofRef      string `json:"removal_proof_ref" rule:"opaque"`
	IdempotencyKey       string `json:"idempotency_key" rule:"opaque"`
	NowMS                uint64 `json:"now_ms"`
}

// QueryDevelopmentLaneRequest names one hold of a tenant.
type QueryDevelopmentLaneRequest struct {
	SchemaVersion Version1 `json:"schema_version"`
	TenantRef     string   `json:"tenant_ref" rule:"opaque"`
	HoldID        string   `json:"hold_id" rule:"opaque"`
	NowMS         uint64   `json:"now_ms"`
}

// DevelopmentLaneDecision is the verdict on a lane request.
type DevelopmentLaneDecision string

// The values of DevelopmentLaneDecision.
const (
	LaneAccepted        DevelopmentLaneDecision = "accepted"
	LaneIdempotent      DevelopmentLaneDecision = "idempotent"
	LaneStale           DevelopmentLaneDecision = "stale"
	LaneConflict        DevelopmentLaneDecision = "conflict"
	LaneInputConflict   DevelopmentLaneDecision = "input_conflict"
	LaneQuota           DevelopmentLaneDecision = "quota"
	LanePolicy          DevelopmentLaneDecision = "policy"
	LaneDrained         DevelopmentLaneDecision = "drained"
	LaneNotFound        DevelopmentLaneDecision = "not_found"
	LaneWrongKind       DevelopmentLaneDecision = "wrong_kind"
	LaneWrongTenant     DevelopmentLaneDecision = "wrong_tenant"
	LaneWrongOwner      DevelopmentLaneDecision = "wrong_owner"
	LaneWrongAttempt    DevelopmentLaneDecision = "wrong_attempt"
	LaneWrongLeaseEpoch DevelopmentLaneDecision = "wrong_lease_epoch"
	LaneWrongFence      DevelopmentLaneDecision = "wrong_fence"
	LaneExpired         DevelopmentLaneDecision = "expired"
	LaneTerminal        DevelopmentLaneDecision = "terminal"
	LaneCleanupRequired DevelopmentLaneDecision = "cleanup_required"
	LaneExclusivity     DevelopmentLaneDecision = "exclusivity"
	LaneInvalid         DevelopmentLaneDecision = "invalid"
)

// QueryDevelopmentLaneResult is a decision, with the hold if the caller may see it.
type QueryDevelopmentLaneResult struct {
	SchemaVersion     Version1                `json:"schema_version"`
	Decision          DevelopmentLaneDecision `json:"decision"`
	Hold              *DevelopmentLaneHold    `json:"hold"`
	HoldRevision      uint64                  `json:"hold_revision"`
	LifecycleRevision uint64                  `json:"lifecycle_revision"`
	Tombstone         bool                    `json:"tombstone"`
}

// DevelopmentLaneResult is the answer to each of the five requests that change a hold.
type DevelopmentLaneResult struct {
	QueryDevelopmentLaneResult
	ChangedWorkItemIDs []string                    `json:"changed_work_item_ids"`
	QuotaCharge        *DevelopmentLaneQuotaCharge `json:"quota_charge"`
}

// DevelopmentLaneStatusRequest asks for a page of a tenant's holds. A null filter matches every hold.
type DevelopmentLaneStatusRequest struct {
	SchemaVersion Version1 `json:"schema_version"`
	TenantRef     string   `json:"tenant_ref" rule:"opaque"`
	HoldID        *string  `json:"hold_id" rule:"opaque"`
	LaneID        *string  `json:"lane_id" rule:"opaque"`
	WorkItemID    *string  `json:"work_item_id" rule:"opaque"`
	Limit         uint64   `json:"limit" rule:"min=1,max=100"`
	Cursor        *string  `json:"cursor" rule:"opaque"`
	NowMS         uint64   `json:"now_ms"`
}

// DevelopmentLaneStatusResult is a page of holds in the order of their ids, with the tenant's usage.
type DevelopmentLaneStatusResult struct {
	SchemaVersion           Version1                   `json:"schema_version"`
	Complete                bool                       `json:"complete"`
	NextCursor              *string                    `json:"next_cursor"`
	Holds                   []DevelopmentLaneHold      `json:"holds"`
	Counters                DevelopmentLaneQuotaCharge `json:"counters"`
	TenantActiveCount       uint64                     `json:"tenant_active_count"`
	TenantRetainedDiskBytes uint64                     `json:"tenant_retained_disk_bytes"`
	Tombstone               bool                       `json:"tombstone"`
}
