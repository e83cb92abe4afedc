package contract

// DeploymentRequest is the whole desired state of a cluster.
type DeploymentRequest struct {
	Graphs []GraphDeclaration `json:"graphs"`
	// Policy is Cedar text.
	Policy      string `json:"policy"`
	AllowDelete bool   `json:"allow_delete,omitzero"`
	DryRun      bool   `json:"dry_run,omitzero"`
	// Catalogs share their names with graphs. Of the Rules that set one thing for a table, the last wins.
	Catalogs []CatalogDeclaration `json:"catalogs,omitzero"`
	Rules    []Rule               `json:"rules,omitzero"`
}

// CatalogDeclaration attaches an outside catalog. Each process finds it under Name in its own PyIceberg settings.
type CatalogDeclaration struct {
	Name string `json:"name"`
	// A table belongs if it matches a pattern of Include, or there is none, and no pattern of Exclude.
	Include []string `json:"include,omitzero"`
	Exclude []string `json:"exclude,omitzero"`
}

// Rule sets how some tables are maintained, unless their own properties say otherwise.
type Rule struct {
	// Tables is a graph's or catalog's name, a slash and a table's name, each of which may be a pattern.
	Tables        string   `json:"tables"`
	Enabled       *bool    `json:"enabled,omitzero"`
	ClusterBy     []string `json:"cluster_by,omitzero"`
	MinInputFiles *uint64  `json:"min_input_files,omitzero"`
	QuietSeconds  *uint64  `json:"quiet_seconds,omitzero"`
	DeleteOutside *bool    `json:"delete_outside,omitzero"`
}

// GraphDeclaration is one graph of a DeploymentRequest. Schema is YAML text.
type GraphDeclaration struct {
	Name   string `json:"name"`
	Schema string `json:"schema"`
}

// ChangeKind is one sort of step in a deployment.
type ChangeKind string

// The kinds of change.
const (
	ChangeCreateGraph   ChangeKind = "create_graph"
	ChangeDeleteGraph   ChangeKind = "delete_graph"
	ChangeAddType       ChangeKind = "add_type"
	ChangeAlterType     ChangeKind = "alter_type"
	ChangeSetPolicy     ChangeKind = "set_policy"
	ChangeAttachCatalog ChangeKind = "attach_catalog"
	ChangeAlterCatalog  ChangeKind = "alter_catalog"
	ChangeDetachCatalog ChangeKind = "detach_catalog"
	ChangeSetRules      ChangeKind = "set_rules"
)

// Change is one step of a deployment's plan.
type Change struct {
	Kind    ChangeKind `json:"kind"`
	Graph   string     `json:"graph,omitzero"`
	TypeKey string     `json:"type_key,omitzero"`
	Detail  string     `json:"detail,omitzero"`
}

// DeploymentResult is a deployment's plan. DeploymentID is set if it was applied.
type DeploymentResult struct {
	DeploymentID string   `json:"deployment_id,omitzero"`
	Changes      []Change `json:"changes"`
}
