package contract

// Session is who the caller is, and what the policy and the server let them do.
type Session struct {
	Actor string `json:"actor"`
	// Operations is false on a server that runs none: one with its operation routes off, or of a standalone root.
	Operations bool `json:"operations"`
	// WorkflowsURL is where Temporal's UI lists the runs, if that is known. A slash and an operation's id lead to one.
	WorkflowsURL string        `json:"workflows_url,omitzero"`
	Graphs       []GraphGrants `json:"graphs"`
}

// GraphGrants is what the caller may do on one graph or attached catalog.
type GraphGrants struct {
	GraphID  string `json:"graph_id"`
	Attached bool   `json:"attached,omitzero"`
	// Actions are those of read, maintain and reclaim that the caller has on some table at least.
	Actions []string `json:"actions"`
	// WholeActions are those of them that the caller has on the graph as a whole.
	WholeActions []string `json:"whole_actions"`
}
