package access

import (
	"bytes"
	"slices"

	"github.com/cedar-policy/cedar-go"
	"github.com/go-json-experiment/json/jsontext"
)

// tenantRule is one permit that mentions the tenant, with every string in it: the tenants that it may name.
type tenantRule struct {
	alone      *Policy
	candidates []string
}

func tenantRules(set *cedar.PolicySet) (rules []tenantRule) {
	for id, policy := range set.All() {
		encoded, _ := policy.MarshalJSON() // a parsed policy always encodes
		rule := tenantRule{alone: &Policy{set: cedar.NewPolicySet()}}
		decoder := jsontext.NewDecoder(bytes.NewReader(encoded))
		for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
			if token.Kind() == '"' {
				rule.candidates = append(rule.candidates, token.String())
			}
		}
		if policy.Effect() == cedar.Permit && slices.Contains(rule.candidates, tenantAttribute) {
			rule.alone.set.Add(id, policy)
			rules = append(rules, rule)
		}
	}
	return rules
}

// PermitsAny reports whether an actor holds any action on a graph, if only for one table or tenant.
// It tries the tenants that the policy names.
func (p *Policy) PermitsAny(actor, graph string) bool {
	holds := func(action Action) bool { return p.PermitsSome(Request{Actor: actor, Action: action, Graph: graph}) }
	if slices.ContainsFunc(GraphActions, holds) {
		return true
	}
	for _, rule := range p.tenantRules {
		for _, tenant := range rule.candidates {
			for _, action := range []Action{Coordinate, Admin} {
				r := Request{Actor: actor, Action: action, Graph: graph, Tenant: &tenant}
				// The rule alone goes first, so that the work does not grow with the square of the policy.
				if rule.alone.Permits(r) && p.Permits(r) {
					return true
				}
			}
		}
	}
	return false
}
