package contract

// MutationDomain is the sort of data that a mutation touches.
type MutationDomain string

// The values of MutationDomain.
const (
	DomainGraph      MutationDomain = "graph"
	DomainRDF        MutationDomain = "rdf"
	DomainVector     MutationDomain = "vector"
	DomainTimeseries MutationDomain = "timeseries"
	DomainArtifact   MutationDomain = "artifact"
	DomainJob        MutationDomain = "job"
	DomainWorkItem   MutationDomain = "work_item"
)

// MutationAction is what a mutation does to its target.
type MutationAction string

// The values of MutationAction.
const (
	MutationUpsert     MutationAction = "upsert"
	MutationDelete     MutationAction = "delete"
	MutationAppend     MutationAction = "append"
	MutationTransition MutationAction = "transition"
	MutationLink       MutationAction = "link"
	MutationUnlink     MutationAction = "unlink"
)

// A payload_ref is PayloadPrefix and a load line in base64, or ArtifactPrefix and the digest of one.
const (
	PayloadPrefix  = "data:application/json;base64,"
	ArtifactPrefix = "artifact:"
)

// MutationBatch is a list of mutations that apply together.
type MutationBatch struct {
	SchemaVersion        Version1            `json:"schema_version"`
	BatchID              string              `json:"batch_id"`
	Context              RequestContext      `json:"context"`
	Graph                string              `json:"graph"`
	PlacementEpoch       *uint64             `json:"placement_epoch"`
	ExpectedGraphVersion *uint64             `json:"expected_graph_version"`
	IdempotencyKey       string              `json:"idempotency_key"`
	Operations           []MutationOperation `json:"operations"`
	SubmittedAtMS        uint64              `json:"submitted_at_ms"`
}

// MutationOperation is one step of a MutationBatch.
type MutationOperation struct {
	OperationID     string         `json:"operation_id"`
	Domain          MutationDomain `json:"domain"`
	Action          MutationAction `json:"action"`
	TargetID        string         `json:"target_id"`
	PayloadRef      *string        `json:"payload_ref"`
	PayloadDigest   *string        `json:"payload_digest"`
	ExpectedVersion *uint64        `json:"expected_version"`
}

// SourceOperation is what happened to an object in an outside source.
type SourceOperation string

// The values of SourceOperation.
const (
	SourceUpsert           SourceOperation = "upsert"
	SourceDelete           SourceOperation = "delete"
	SourceSnapshotComplete SourceOperation = "snapshot_complete"
)

// ChangeEnvelope is one change that a connector saw in an outside source.
type ChangeEnvelope struct {
	SchemaVersion    Version1        `json:"schema_version"`
	EnvelopeID       string          `json:"envelope_id"`
	Context          RequestContext  `json:"context"`
	ConnectorKind    string          `json:"connector_kind"`
	SourceInstanceID string          `json:"source_instance_id"`
	SourceObjectID   string          `json:"source_object_id"`
	SourceVersion    string          `json:"source_version"`
	Operation        SourceOperation `json:"operation"`
	SchemaID         string          `json:"schema_id"`
	EventTimeMS      *uint64         `json:"event_time_ms"`
	ValidTimeMS      *uint64         `json:"valid_time_ms"`
	ObservedTimeMS   uint64          `json:"observed_time_ms"`
	ArtifactRefs     []string        `json:"artifact_refs"`
	PayloadRef       *string         `json:"payload_ref"`
	PayloadDigest    *string         `json:"payload_digest"`
	Access           SourceAccess    `json:"access"`
	ProvenanceRefs   []string        `json:"provenance_refs"`
	CheckpointRef    *string         `json:"checkpoint_ref"`
	IdempotencyKey   string          `json:"idempotency_key"`
}

// Classification is how sensitive some content is.
type Classification string

// The values of Classification.
const (
	ClassPublic       Classification = "public"
	ClassInternal     Classification = "internal"
	ClassConfidential Classification = "confidential"
	ClassRestricted   Classification = "restricted"
	ClassRegulated    Classification = "regulated"
)

// SourceAccess says who may read an ingested object, and how long it is kept.
type SourceAccess struct {
	Classification    Classification `json:"classification"`
	ReadScopes        []string       `json:"read_scopes"`
	PurposeTags       []string       `json:"purpose_tags"`
	RetentionPolicyID *string        `json:"retention_policy_id"`
	LegalHold         bool           `json:"legal_hold"`
}
