package cluster

import (
	"context"
	"regexp"
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/storage"
)

var graphNameSyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// Its versions are as those of the state.
var deploymentFormat = storage.Format[deployment]{Name: "deployment", Version: 2}

// deployment holds all that any process needs to carry a plan out, any number of times.
type deployment struct {
	ID    string `json:"id"`
	Actor string `json:"actor"`
	// After is the deployment that the plan was made on top of.
	After  string        `json:"after"`
	Policy string        `json:"policy"`
	Create []graphChange `json:"create"`
	Alter  []graphChange `json:"alter"`
	Delete []graphChange `json:"delete"`
	// Attach holds the catalogs that are new, and Reattach those whose tables change. Delete also detaches.
	Attach      []graphChange `json:"attach,omitempty"`
	Reattach    []graphChange `json:"reattach,omitempty"`
	Attachments `json:",inline"`

	changes []contract.Change
}

type graphChange struct {
	Name     string       `json:"name"`
	Lifetime string       `json:"lifetime"`
	Schema   []graph.Type `json:"schema,omitempty"`
}

func checkName(name string) error {
	if !graphNameSyntax.MatchString(name) {
		return fault.Invalid("the graph name %.80q is not 1 to 64 ASCII letters, digits, _ and -, "+
			"starting with a letter or digit", name)
	}
	return nil
}

func parseGraph(declared contract.GraphDeclaration) (graphChange, error) {
	if err := checkName(declared.Name); err != nil {
		return graphChange{}, err
	}
	schema, err := graph.ParseSchema(declared.Schema)
	if err != nil {
		return graphChange{}, fault.Invalid("the schema of graph %q: %v", declared.Name, err)
	}
	return graphChange{Name: declared.Name, Lifetime: graph.NewID(), Schema: schema}, nil
}

// checkPolicy validates only a new text, so that a policy which an earlier release stored blocks no other change.
func checkPolicy(state *State, text string) error {
	policy, err := access.ParsePolicy(text)
	if err != nil || text == state.PolicyText {
		return err
	}
	return policy.Validate()
}

// plan compares a request with state and its graphs. It writes nothing.
func (c *Cluster) plan(ctx context.Context, state *State, request contract.DeploymentRequest) (*deployment, error) {
	d := &deployment{ID: graph.NewID(), After: state.Deployment, Policy: request.Policy, changes: []contract.Change{}}
	if err := checkPolicy(state, request.Policy); err != nil {
		return nil, err
	}
	wanted := map[string]bool{}
	for _, declared := range request.Graphs {
		change, err := parseGraph(declared)
		if err != nil {
			return nil, err
		}
		if wanted[change.Name] {
			return nil, fault.Invalid("graph %q is declared twice", change.Name)
		}
		if _, isAttached := state.Catalogs[change.Name]; isAttached {
			return nil, fault.Invalid("%q is an attached catalog; detach it before a graph takes its name",
				change.Name)
		}
		wanted[change.Name] = true
		if lifetime, exists := state.Graphs[change.Name]; !exists {
			d.Create = append(d.Create, change)
			d.changes = append(d.changes, contract.Change{
				Kind: contract.ChangeCreateGraph, Graph: change.Name,
				Detail: plural.Count(len(change.Schema), "table"),
			})
		} else if err := d.planAlteration(ctx, c.Lifetime(change.Name, lifetime), change); err != nil {
			return nil, err
		}
	}
	if err := d.planCatalogs(state, request, wanted); err != nil {
		return nil, err
	}
	if err := d.planRules(state, request); err != nil {
		return nil, err
	}
	for _, name := range state.GraphNames() {
		if wanted[name] {
			continue
		}
		if !request.AllowDelete {
			return nil, fault.Invalid("graph %q is no longer declared, which would delete all its data; "+
				"nothing was changed. Pass --allow-delete if you mean that", name)
		}
		d.Delete = append(d.Delete, graphChange{Name: name, Lifetime: state.Graphs[name]})
		d.changes = append(d.changes, contract.Change{Kind: contract.ChangeDeleteGraph, Graph: name})
	}
	if request.Policy != state.PolicyText {
		d.changes = append(d.changes, contract.Change{Kind: contract.ChangeSetPolicy})
	}
	return d, nil
}

func (d *deployment) planAlteration(ctx context.Context, g *graph.Graph, change graphChange) error {
	var differences []typeChange
	err := g.View(ctx, func(_ graph.Ref, head *graph.Commit) (err error) {
		differences, err = diff(ctx, g, head, change.Schema)
		return err
	})
	if fault.Is(err, contract.CodeBadRequest) {
		return fault.Invalid("%s; nothing was changed", fault.Public(err).Message)
	}
	if len(differences) > 0 {
		change.Lifetime = g.Lifetime
		d.Alter = append(d.Alter, change)
	}
	for _, difference := range differences {
		d.changes = append(d.changes, difference.describe(g.Name))
	}
	return err
}

// affected returns the lifetimes of the existing graphs that the deployment changes.
func (d *deployment) affected() []string {
	var lifetimes []string
	for _, change := range slices.Concat(d.Alter, d.Reattach, d.Delete) {
		lifetimes = append(lifetimes, change.Lifetime)
	}
	return lifetimes
}
