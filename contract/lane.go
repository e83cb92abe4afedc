package contract

// HostTargetKind says how the host of a lane is named.
type HostTargetKind string

// The values of HostTargetKind.
const (
	HostLocal          HostTargetKind = "local"
	HostInventoryAlias HostTargetKind = "inventory_alias"
)

// DevelopmentLaneTerms is the part of an intent that may be shown.
type DevelopmentLaneTerms struct {
	SchemaVersion         Version1       `json:"schema_version"`
	TenantRef             string         `json:"tenant_ref" rule:"opaque"`
	RequestID             string         `json:"request_id" rule:"opaque"`
	LaneID                string         `json:"lane_id" rule:"opaque"`
	RepositoryID          string         `json:"repository_id" rule:"opaque"`
	BaseRef               string         `json:"base_ref" rule:"opaque"`
	BaseSHA               string         `json:"base_sha" rule:"sha"`
	Branch                string         `json:"branch" rule:"opaque"`
	HostTargetKind        HostTargetKind `json:"host_target_kind"`
	ResourceReservationID string         `json:"resource_reservation_id" rule:"opaque"`
	WorkspaceRef          string         `json:"workspace_ref" rule:"opaque"`
	OwnerID               string         `json:"owner_id" rule:"opaque"`
	SessionID             string         `json:"session_id" rule:"opaque"`
	FairnessGroup         string         `json:"fairness_group" rule:"opaque"`
	QuotaPolicyName       string         `json:"quota_policy_name" rule:"opaque"`
	QuotaPolicyVersion    string         `json:"quota_policy_version" rule:"opaque"`
	PredictedDiskBytes    uint64         `json:"predicted_disk_bytes" rule:"disk"`
	TTLMS                 uint64         `json:"ttl_ms" rule:"ttl"`
	InputFingerprint      string         `json:"input_fingerprint" rule:"fingerprint"`
}

// DevelopmentLanePlacement is where a lane lives. It is sent to the server, and never comes back.
type DevelopmentLanePlacement struct {
	HostTargetAlias *string `json:"host_target_alias" rule:"opaque,nullwhen=host_target_kind:local"`
	HostRef         string  `json:"host_ref" rule:"opaque"`
	WorktreeLocator string  `json:"worktree_locator" rule:"locator"`
}

// DevelopmentLaneRedaction stands for the placement in every answer. It has no room for one.
type DevelopmentLaneRedaction struct {
	HostTargetAlias Withheld `json:"host_target_alias,omitzero"`
	HostRef         Redacted `json:"host_ref"`
	WorktreeLocator Redacted `json:"worktree_locator"`
}

// DevelopmentLaneIntent is what a work item of kind lane.lifecycle wants reserved. The item carries it at
// metadata.repository_work_item.development_lane_intent.
type DevelopmentLaneIntent struct {
	DevelopmentLaneTerms
	DevelopmentLanePlacement
}

// DevelopmentLanePublicIntent is an intent as answers show it.
type DevelopmentLanePublicIntent struct {
	DevelopmentLaneTerms
	DevelopmentLaneRedaction
}

// Public leaves the placement out.
func (i DevelopmentLaneIntent) Public() DevelopmentLanePublicIntent {
	return DevelopmentLanePublicIntent{DevelopmentLaneTerms: i.DevelopmentLaneTerms}
}

// DevelopmentLaneCleanupIntent is what a work item of kind lane.cleanup cleans. The item carries it at
// metadata.repository_work_item.development_lane_cleanup.
type DevelopmentLaneCleanupIntent struct {
	SchemaVersion        Version1 `json:"schema_version"`
	HoldID               string   `json:"hold_id" rule:"opaque"`
	LaneID               string   `json:"lane_id" rule:"opaque"`
	ExpectedHoldRevision uint64   `json:"expected_hold_revision"`
}

// DevelopmentLaneState is where a hold stands. The server gives active, expired, cleanup_pending and cleaned.
type DevelopmentLaneState string

// The values of DevelopmentLaneState.
const (
	HoldAllocating     DevelopmentLaneState = "allocating"
	HoldActive         DevelopmentLaneState = "active"
	HoldSubmitted      DevelopmentLaneState = "submitted"
	HoldReleased       DevelopmentLaneState = "released"
	HoldExpired        DevelopmentLaneState = "expired"
	HoldCleanupPending DevelopmentLaneState = "cleanup_pending"
	HoldCleaned        DevelopmentLaneState = "cleaned"
	HoldAborted        DevelopmentLaneState = "aborted"
	HoldAbsent         DevelopmentLaneState = "absent"
)

// DevelopmentLaneHoldFacts is the part of a hold that may be shown.
type DevelopmentLaneHoldFacts struct {
	SchemaVersion        Version1                   `json:"schema_version"`
	HoldID               string                     `json:"hold_id"`
	LaneID               string                     `json:"lane_id"`
	TenantRef            string                     `json:"tenant_ref"`
	RequestID            string                     `json:"request_id"`
	WorkItemID           string                     `json:"work_item_id"`
	OwnerID              string                     `json:"owner_id"`
	SessionID            string                     `json:"session_id"`
	FairnessGroup        string                     `json:"fairness_group"`
	WorkspaceRef         string                     `json:"workspace_ref"`
	RepositoryID         string                     `json:"repository_id"`
	BaseRef              string                     `json:"base_ref"`
	BaseSHA              string                     `json:"base_sha"`
	Branch               string                     `json:"branch"`
	HostTargetKind       HostTargetKind             `json:"host_target_kind"`
	QuotaPolicyName      string                     `json:"quota_policy_name"`
	QuotaPolicyVersion   string                     `json:"quota_policy_version"`
	InputFingerprint     string                     `json:"input_fingerprint"`
	PredictedDiskBytes   uint64                     `json:"predicted_disk_bytes"`
	ObservedDiskBytes    uint64                     `json:"observed_disk_bytes"`
	RetainedDiskBytes    uint64                     `json:"retained_disk_bytes"`
	ActiveCountCharged   bool                       `json:"active_count_charged"`
	QuotaCharge          DevelopmentLaneQuotaCharge `json:"quota_charge"`
	State                DevelopmentLaneState       `json:"state"`
	Attempt              uint64                     `json:"attempt"`
	LeaseEpoch           uint64                     `json:"lease_epoch"`
	FencingToken         uint64                     `json:"fencing_token"`
	WorkItemFence        string                     `json:"work_item_fence"`
	HoldRevision         uint64                     `json:"hold_revision"`
	LifecycleRevision    uint64                     `json:"lifecycle_revision"`
	AllocationRevision   uint64                     `json:"allocation_revision"`
	CleanupRevision      uint64                     `json:"cleanup_revision"`
	ExpiresAtMS          uint64                     `json:"expires_at_ms"`
	LastRenewedAtMS      uint64                     `json:"last_renewed_at_ms"`
	CleanupWorkItemID    *string                    `json:"cleanup_work_item_id"`
	CleanupWorkItemFence *string                    `json:"cleanup_work_item_fence"`
	CleanupAttempt       *uint64                    `json:"cleanup_attempt"`
	CleanupLeaseEpoch    *uint64                    `json:"cleanup_lease_epoch"`
	CleanupFencingToken  *uint64                    `json:"cleanup_fencing_token"`
	Tombstone            bool                       `json:"tombstone"`
}

// DevelopmentLaneHold is a reserved lane as answers show it.
type DevelopmentLaneHold struct {
	DevelopmentLaneHoldFacts
	DevelopmentLaneRedaction
}

// DevelopmentLanePrivateHold is a hold with its placement. No answer holds one.
type DevelopmentLanePrivateHold struct {
	DevelopmentLaneHoldFacts
	DevelopmentLanePlacement
}

// Public leaves the placement out.
func (h DevelopmentLanePrivateHold) Public() DevelopmentLaneHold {
	return DevelopmentLaneHold{DevelopmentLaneHoldFacts: h.DevelopmentLaneHoldFacts}
}
