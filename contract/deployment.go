package contract

// DeploymentRequest is the whole desired state of a cluster.
type DeploymentRequest struct {
	Graphs []GraphDeclaration `json:"graphs"`
	// Policy is Cedar text.
	Policy      string `json:"policy"`
	AllowDelete bool   `json:"allow_delete,omitzero"`
	DryRun      bool   `json:"dry_run,omitzero"`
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
	ChangeCreateGraph ChangeKind = "create_graph"
	ChangeDeleteGraph ChangeKind = "delete_graph"
	ChangeAddType     ChangeKind = "add_type"
	ChangeAlterType   ChangeKind = "alter_type"
	ChangeSetPolicy   ChangeKind = "set_policy"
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
