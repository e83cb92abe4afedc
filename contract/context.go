package contract

// AuthenticationMethod is how the subject of a request proved who it is.
type AuthenticationMethod string

// The values of AuthenticationMethod.
const (
	AuthenticationWorkloadIdentity AuthenticationMethod = "workload_identity"
	AuthenticationOIDC             AuthenticationMethod = "oidc"
	AuthenticationMutualTLS        AuthenticationMethod = "mutual_tls"
	AuthenticationLocalProcess     AuthenticationMethod = "local_process"
)

// RequestContext is the authority under which a request was made.
type RequestContext struct {
	SchemaVersion        Version2             `json:"schema_version"`
	RequestID            string               `json:"request_id"`
	SubjectID            string               `json:"subject_id"`
	TenantID             string               `json:"tenant_id" rule:"nonblank"`
	AgentID              string               `json:"agent_id"`
	Scopes               []string             `json:"scopes"`
	Audience             string               `json:"audience"`
	AuthenticationMethod AuthenticationMethod `json:"authentication_method"`
	PolicyVersion        string               `json:"policy_version"`
	Graph                string               `json:"graph"`
	PlacementEpoch       *uint64              `json:"placement_epoch"`
	TraceID              string               `json:"trace_id"`
	IssuedAtMS           uint64               `json:"issued_at_ms"`
	ExpiresAtMS          uint64               `json:"expires_at_ms"`
}

// PlacementRouteRequest asks where a partition lives.
type PlacementRouteRequest struct {
	SchemaVersion Version1 `json:"schema_version"`
	TenantRef     string   `json:"tenant_ref"`
	PartitionRef  string   `json:"partition_ref"`
	ClientEpoch   uint64   `json:"client_epoch"`
}

// PlacementRoute says where a partition lives.
type PlacementRoute struct {
	SchemaVersion Version1 `json:"schema_version"`
	RouteID       string   `json:"route_id"`
	TenantRef     string   `json:"tenant_ref"`
	PartitionRef  string   `json:"partition_ref"`
	Authoritative bool     `json:"authoritative"`
	Placed        bool     `json:"placed"`
	Group         uint64   `json:"group"`
	Epoch         uint64   `json:"epoch"`
	FencingToken  uint64   `json:"fencing_token"`
	Stale         bool     `json:"stale"`
	LeaderRef     *string  `json:"leader_ref"`
}
