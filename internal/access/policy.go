package access

import (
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

// Policy decides requests. A nil Policy, a standalone root's, permits everything.
type Policy struct {
	set         *cedar.PolicySet
	tenantRules []tenantRule
}

// Request asks whether an actor may do an action on a graph or, if Graph is
// empty, on the cluster.
type Request struct {
	Actor  string
	Action Action
	Graph  string
	// Tenant is set on the methods of the typed protocol.
	Tenant *string
}

// ParsePolicy reads Cedar text.
func ParsePolicy(text string) (*Policy, error) {
	set, err := cedar.NewPolicySetFromBytes("policy", []byte(text))
	if err != nil {
		return nil, fault.Invalid("the policy is not valid Cedar: %.300v", err)
	}
	return &Policy{set, tenantRules(set)}, nil
}

// Permits denies whatever no rule permits.
func (p *Policy) Permits(r Request) bool {
	if p == nil {
		return true
	}
	resource := cedar.NewEntityUID("Cluster", "root")
	if r.Graph != "" {
		resource = cedar.NewEntityUID("Graph", cedar.String(r.Graph))
	}
	context := cedar.RecordMap{"branch": cedar.String(record.Branch)}
	if r.Tenant != nil {
		context["tenant"] = cedar.String(*r.Tenant)
	}
	decision, _ := cedar.Authorize(p.set, cedar.EntityMap{}, cedar.Request{
		Principal: cedar.NewEntityUID("Actor", cedar.String(r.Actor)),
		Action:    cedar.NewEntityUID("Action", cedar.String(r.Action)),
		Resource:  resource,
		Context:   cedar.NewRecord(context),
	})
	return decision == cedar.Allow
}

// Require is Permits with the refusal as an error.
func (p *Policy) Require(r Request) error {
	switch {
	case p.Permits(r):
		return nil
	case r.Graph == "":
		return fault.New(contract.CodeForbidden, "the policy does not permit actor %q the action %q on the cluster", r.Actor, r.Action)
	}
	return fault.New(contract.CodeForbidden, "the policy does not permit actor %q the action %q on graph %q", r.Actor, r.Action, r.Graph)
}
