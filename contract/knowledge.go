package contract

import "github.com/go-json-experiment/json/jsontext"

// MaxArtifactBytes bounds an artifact.
const MaxArtifactBytes = 64 << 20

// ArtifactQuery is the query of an upload.
type ArtifactQuery struct {
	// Digest, if set, is the SHA-256 that the body must have.
	Digest string `json:"digest,omitzero"`
}

// Artifact describes stored content by its digest.
type Artifact struct {
	SchemaVersion  Version1        `json:"schema_version"`
	ArtifactID     string          `json:"artifact_id"`
	TenantID       string          `json:"tenant_id"`
	MediaType      string          `json:"media_type"`
	Digest         string          `json:"digest"`
	ByteLength     uint64          `json:"byte_length"`
	ContentRef     string          `json:"content_ref"`
	Classification Classification  `json:"classification"`
	ProvenanceRefs []string        `json:"provenance_refs"`
	OccurrenceIDs  []string        `json:"occurrence_ids"`
	RenditionIDs   []string        `json:"rendition_ids"`
	SegmentIDs     []string        `json:"segment_ids"`
	FeatureIDs     []string        `json:"feature_ids"`
	DerivationIDs  []string        `json:"derivation_ids"`
	Loci           []ArtifactLocus `json:"loci"`
	CreatedAtMS    uint64          `json:"created_at_ms"`
}

// LocusKind is the way in which a locus points into an artifact.
type LocusKind string

// The values of LocusKind.
const (
	LocusDocumentSpan    LocusKind = "document_span"
	LocusTableCellRange  LocusKind = "table_cell_range"
	LocusImageRegion     LocusKind = "image_region"
	LocusPageBox         LocusKind = "page_box"
	LocusAudioSegment    LocusKind = "audio_segment"
	LocusVideoFrameRange LocusKind = "video_frame_range"
	LocusMetricWindow    LocusKind = "metric_window"
	LocusRowVersion      LocusKind = "row_version"
)

// ArtifactLocus is a place within an Artifact.
type ArtifactLocus struct {
	Kind     LocusKind                 `json:"kind"`
	Start    *uint64                   `json:"start"`
	End      *uint64                   `json:"end"`
	Selector map[string]jsontext.Value `json:"selector"`
}

// KnowledgeEncoding is the form of the rows of a KnowledgeBatch.
type KnowledgeEncoding string

// The values of KnowledgeEncoding.
const (
	EncodingJSONRows KnowledgeEncoding = "json_rows"
	EncodingArrowIPC KnowledgeEncoding = "arrow_ipc"
)

// ReadKnowledgeRequest asks for a page of a node or edge table. All pages of one read are of the first one's commit.
type ReadKnowledgeRequest struct {
	SchemaVersion Version1       `json:"schema_version"`
	Context       RequestContext `json:"context"`
	Table         string         `json:"table"`
	// Cursor is that of the page before.
	Cursor *string `json:"cursor,omitzero" rule:"opaque"`
	Limit  uint64  `json:"limit" rule:"min=1,max=10000"`
	// At is the commit of a first page, or an RFC 3339 time. The default is the head.
	At string `json:"at,omitzero"`
}

// KnowledgeBatch is one page of a stream of rows.
type KnowledgeBatch struct {
	SchemaVersion Version1           `json:"schema_version"`
	BatchID       string             `json:"batch_id"`
	Context       RequestContext     `json:"context"`
	Fields        []KnowledgeField   `json:"fields"`
	Encoding      KnowledgeEncoding  `json:"encoding"`
	Rows          [][]jsontext.Value `json:"rows"`
	DataRef       *string            `json:"data_ref"`
	Cursor        *string            `json:"cursor"`
	EndOfStream   bool               `json:"end_of_stream"`
	SourceRefs    []string           `json:"source_refs"`
}

// KnowledgeType is the type of a column.
type KnowledgeType string

// The values of KnowledgeType.
const (
	KnowledgeNull        KnowledgeType = "null"
	KnowledgeBoolean     KnowledgeType = "boolean"
	KnowledgeI64         KnowledgeType = "i64"
	KnowledgeU64         KnowledgeType = "u64"
	KnowledgeF64         KnowledgeType = "f64"
	KnowledgeUTF8        KnowledgeType = "utf8"
	KnowledgeBinary      KnowledgeType = "binary"
	KnowledgeTimestampMS KnowledgeType = "timestamp_ms"
	KnowledgeJSON        KnowledgeType = "json"
)

// KnowledgeField is one column of a KnowledgeBatch.
type KnowledgeField struct {
	Name     string        `json:"name"`
	DataType KnowledgeType `json:"data_type"`
	Nullable bool          `json:"nullable"`
}

// EvidenceBundle is an answer with the claims that support it.
type EvidenceBundle struct {
	SchemaVersion    Version1        `json:"schema_version"`
	BundleID         string          `json:"bundle_id"`
	Resolved         bool            `json:"resolved"`
	AnswerRef        *string         `json:"answer_ref"`
	Claims           []EvidenceClaim `json:"claims"`
	PolicyExclusions []string        `json:"policy_exclusions"`
	NextActionRefs   []string        `json:"next_action_refs"`
}

// EvidenceClaim is one claim of an EvidenceBundle.
type EvidenceClaim struct {
	ClaimRef          string            `json:"claim_ref"`
	Kind              string            `json:"kind"`
	Score             *float64          `json:"score"`
	Confidence        float64           `json:"confidence"`
	ValidTime         EvidenceTimeRange `json:"valid_time"`
	TransactionTime   EvidenceTimeRange `json:"transaction_time"`
	SourceRefs        []string          `json:"source_refs"`
	EvidenceLocusRefs []string          `json:"evidence_locus_refs"`
	ContradictionRefs []string          `json:"contradiction_refs"`
	ProofRefs         []string          `json:"proof_refs"`
	PolicyLabels      []string          `json:"policy_labels"`
}

// EvidenceTimeRange is a span of time. A null end is open.
type EvidenceTimeRange struct {
	StartMS *uint64 `json:"start_ms"`
	EndMS   *uint64 `json:"end_ms"`
}
