package contract

// DevelopmentLaneQuotaCharge is what counts against the quota in each of the seven scopes.
type DevelopmentLaneQuotaCharge struct {
	SchemaVersion                Version1 `json:"schema_version"`
	TenantCount                  uint64   `json:"tenant_count"`
	OwnerCount                   uint64   `json:"owner_count"`
	SessionCount                 uint64   `json:"session_count"`
	WorkspaceCount               uint64   `json:"workspace_count"`
	RepositoryCount              uint64   `json:"repository_count"`
	HostCount                    uint64   `json:"host_count"`
	GlobalCount                  uint64   `json:"global_count"`
	TenantPredictedDiskBytes     uint64   `json:"tenant_predicted_disk_bytes"`
	OwnerPredictedDiskBytes      uint64   `json:"owner_predicted_disk_bytes"`
	SessionPredictedDiskBytes    uint64   `json:"session_predicted_disk_bytes"`
	WorkspacePredictedDiskBytes  uint64   `json:"workspace_predicted_disk_bytes"`
	RepositoryPredictedDiskBytes uint64   `json:"repository_predicted_disk_bytes"`
	HostPredictedDiskBytes       uint64   `json:"host_predicted_disk_bytes"`
	GlobalPredictedDiskBytes     uint64   `json:"global_predicted_disk_bytes"`
	TenantObservedDiskBytes      uint64   `json:"tenant_observed_disk_bytes"`
	OwnerObservedDiskBytes       uint64   `json:"owner_observed_disk_bytes"`
	SessionObservedDiskBytes     uint64   `json:"session_observed_disk_bytes"`
	WorkspaceObservedDiskBytes   uint64   `json:"workspace_observed_disk_bytes"`
	RepositoryObservedDiskBytes  uint64   `json:"repository_observed_disk_bytes"`
	HostObservedDiskBytes        uint64   `json:"host_observed_disk_bytes"`
	GlobalObservedDiskBytes      uint64   `json:"global_observed_disk_bytes"`
	TenantRetainedDiskBytes      uint64   `json:"tenant_retained_disk_bytes"`
	OwnerRetainedDiskBytes       uint64   `json:"owner_retained_disk_bytes"`
	SessionRetainedDiskBytes     uint64   `json:"session_retained_disk_bytes"`
	WorkspaceRetainedDiskBytes   uint64   `json:"workspace_retained_disk_bytes"`
	RepositoryRetainedDiskBytes  uint64   `json:"repository_retained_disk_bytes"`
	HostRetainedDiskBytes        uint64   `json:"host_retained_disk_bytes"`
	GlobalRetainedDiskBytes      uint64   `json:"global_retained_disk_bytes"`
	Revision                     uint64   `json:"revision"`
	PolicyRevision               uint64   `json:"policy_revision"`
}

// DevelopmentLaneQuotaPolicy limits the lanes in each of the seven scopes.
type DevelopmentLaneQuotaPolicy struct {
	SchemaVersion                Version1 `json:"schema_version"`
	PolicyName                   string   `json:"policy_name" rule:"opaque"`
	PolicyVersion                string   `json:"policy_version" rule:"opaque"`
	TenantCountLimit             uint64   `json:"tenant_count_limit" rule:"count"`
	OwnerCountLimit              uint64   `json:"owner_count_limit" rule:"count"`
	SessionCountLimit            uint64   `json:"session_count_limit" rule:"count"`
	WorkspaceCountLimit          uint64   `json:"workspace_count_limit" rule:"count"`
	RepositoryCountLimit         uint64   `json:"repository_count_limit" rule:"count"`
	HostCountLimit               uint64   `json:"host_count_limit" rule:"count"`
	GlobalCountLimit             uint64   `json:"global_count_limit" rule:"count"`
	TenantPredictedDiskBytes     uint64   `json:"tenant_predicted_disk_bytes" rule:"disk"`
	OwnerPredictedDiskBytes      uint64   `json:"owner_predicted_disk_bytes" rule:"disk"`
	SessionPredictedDiskBytes    uint64   `json:"session_predicted_disk_bytes" rule:"disk"`
	WorkspacePredictedDiskBytes  uint64   `json:"workspace_predicted_disk_bytes" rule:"disk"`
	RepositoryPredictedDiskBytes uint64   `json:"repository_predicted_disk_bytes" rule:"disk"`
	HostPredictedDiskBytes       uint64   `json:"host_predicted_disk_bytes" rule:"disk"`
	GlobalPredictedDiskBytes     uint64   `json:"global_predicted_disk_bytes" rule:"disk"`
	TenantObservedDiskBytes      uint64   `json:"tenant_observed_disk_bytes" rule:"disk"`
	OwnerObservedDiskBytes       uint64   `json:"owner_observed_disk_bytes" rule:"disk"`
	SessionObservedDiskBytes     uint64   `json:"session_observed_disk_bytes" rule:"disk"`
	WorkspaceObservedDiskBytes   uint64   `json:"workspace_observed_disk_bytes" rule:"disk"`
	RepositoryObservedDiskBytes  uint64   `json:"repository_observed_disk_bytes" rule:"disk"`
	HostObservedDiskBytes        uint64   `json:"host_observed_disk_bytes" rule:"disk"`
	GlobalObservedDiskBytes      uint64   `json:"global_observed_disk_bytes" rule:"disk"`
	TenantRetainedDiskBytes      uint64   `json:"tenant_retained_disk_bytes" rule:"disk"`
	OwnerRetainedDiskBytes       uint64   `json:"owner_retained_disk_bytes" rule:"disk"`
	SessionRetainedDiskBytes     uint64   `json:"session_retained_disk_bytes" rule:"disk"`
	WorkspaceRetainedDiskBytes   uint64   `json:"workspace_retained_disk_bytes" rule:"disk"`
	RepositoryRetainedDiskBytes  uint64   `json:"repository_retained_disk_bytes" rule:"disk"`
	HostRetainedDiskBytes        uint64   `json:"host_retained_disk_bytes" rule:"disk"`
	GlobalRetainedDiskBytes      uint64   `json:"global_retained_disk_bytes" rule:"disk"`
	MinTTLMS                     uint64   `json:"min_ttl_ms" rule:"ttl,atmost=max_ttl_ms"`
	MaxTTLMS                     uint64   `json:"max_ttl_ms" rule:"ttl"`
	MaxObservationStalenessMS    uint64   `json:"max_observation_staleness_ms" rule:"ttl,min=0"`
	DrainOnly                    bool     `json:"drain_only"`
}

// UpdateDevelopmentLaneQuotaRequest replaces a tenant's policy, or the global one if tenant_ref is "*".
type UpdateDevelopmentLaneQuotaRequest struct {
	SchemaVersion          Version1                   `json:"schema_version"`
	TenantRef              string                     `json:"tenant_ref" rule:"opaque"`
	Policy                 DevelopmentLaneQuotaPolicy `json:"policy"`
	ExpectedPolicyRevision uint64                     `json:"expected_policy_revision"`
	ExpectedPolicyVersion  *string                    `json:"expected_policy_version" rule:"opaque"`
	IdempotencyKey         string                     `json:"idempotency_key" rule:"opaque"`
	NowMS                  uint64                     `json:"now_ms"`
}

// UpdateDevelopmentLaneQuotaResult is the policy in force after an update, accepted or not.
type UpdateDevelopmentLaneQuotaResult struct {
	SchemaVersion  Version1                    `json:"schema_version"`
	Decision       DevelopmentLaneDecision     `json:"decision" rule:"only=accepted:idempotent:stale:conflict:quota:policy:drained:invalid"`
	Policy         *DevelopmentLaneQuotaPolicy `json:"policy"`
	Counters       DevelopmentLaneQuotaCharge  `json:"counters"`
	PolicyRevision uint64                      `json:"policy_revision"`
}
