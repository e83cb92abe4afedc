package access

import (
	"cmp"
	"fmt"

	"github.com/cedar-policy/cedar-go"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
)

// Action is something that a policy can permit. None implies another.
type Action string

// The actions.
const (
	Read         Action = "read"
	Export       Action = "export"
	Change       Action = "change"
	Maintain     Action = "maintain"
	Reclaim      Action = "reclaim"
	ConfigManage Action = "config_manage"
	Coordinate   Action = "coordinate"
	Admin        Action = "admin"
)

// GraphActions are the actions whose resource is a graph.
var GraphActions = []Action{Read, Export, Change, Maintain, Reclaim, Coordinate, Admin}

func (a Action) hasTenant() bool { return a == Coordinate || a == Admin }

// The attributes of a request's context.
const (
	branchAttribute = "branch"
	tableAttribute  = "table"
	tenantAttribute = "tenant"
)

var clusterResource = cedar.NewEntityUID("Cluster", "root")

// Policy decides requests. A nil Policy, a standalone root's, permits everything.
type Policy struct {
	set         *cedar.PolicySet
	tenantRules []tenantRule
	// tableRules read context.table, and otherRules are the rest of set.
	tableRules []tableRule
	otherRules *cedar.PolicySet
}

// Request asks whether an actor may do an action on a graph or, if Graph is
// empty, on the cluster.
type Request struct {
	Actor  string
	Action Action
	Graph  string
	// Table is a key. It is empty for the graph as a whole.
	Table string
	// Tenant is set on the methods of the typed protocol.
	Tenant *string
}

// ParsePolicy reads Cedar text.
func ParsePolicy(text string) (*Policy, error) {
	set, err := cedar.NewPolicySetFromBytes("policy", []byte(text))
	if err != nil {
		return nil, fault.Invalid("the policy is not valid Cedar: %.300v", err)
	}
	p := &Policy{set: set, tenantRules: tenantRules(set)}
	p.tableRules, p.otherRules = splitByTable(set)
	return p, nil
}

func (r Request) inCedar() cedar.Request {
	resource := clusterResource
	if r.Graph != "" {
		resource = cedar.NewEntityUID("Graph", cedar.String(r.Graph))
	}
	context := cedar.RecordMap{
		branchAttribute: cedar.String(record.Branch),
		tableAttribute:  cedar.String(cmp.Or(r.Table, wholeGraph)),
	}
	if r.Tenant != nil {
		context[tenantAttribute] = cedar.String(*r.Tenant)
	}
	return cedar.Request{
		Principal: cedar.NewEntityUID("Actor", cedar.String(r.Actor)),
		Action:    cedar.NewEntityUID("Action", cedar.String(r.Action)),
		Resource:  resource,
		Context:   cedar.NewRecord(context),
	}
}

// Permits denies whatever no rule permits.
func (p *Policy) Permits(r Request) bool {
	if p == nil {
		return true
	}
	decision, _ := cedar.Authorize(p.set, cedar.EntityMap{}, r.inCedar())
	return decision == cedar.Allow
}

// Require is Permits with the refusal as an error.
func (p *Policy) Require(r Request) error {
	if p.Permits(r) {
		return nil
	}
	resource := fmt.Sprintf("graph %q", r.Graph)
	switch {
	case r.Graph == "":
		resource = "the cluster"
	case r.Table != "":
		resource = fmt.Sprintf("table %.160q of %s", r.Table, resource)
	case r.Tenant == nil && p.PermitsSome(r):
		resource += " as a whole, only on some of its tables"
	}
	return fault.New(contract.CodeForbidden,
		"the policy does not permit actor %q the action %q on %s", r.Actor, r.Action, resource)
}
