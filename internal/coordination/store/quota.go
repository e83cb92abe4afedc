package store

import (
	"strconv"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/coordination/rules"
)

// privateScope is the one scope whose members' names are secret.
const privateScope = rules.Host

// counter names a row of gk_usage.
type counter struct {
	id, tenant []byte
	scope      rules.Scope
}

func (tx *Tx) counter(scope rules.Scope, intent contract.DevelopmentLaneIntent) counter {
	switch member := rules.Members(intent)[scope]; scope {
	case rules.Global:
		return counter{tx.name(), tx.name(), scope}
	case privateScope:
		return counter{tx.box.Hash("host", tx.graph.Lifetime, intent.TenantRef, member), tx.name(intent.TenantRef), scope}
	default:
		return counter{tx.name(intent.TenantRef, strconv.Itoa(int(scope)), member), tx.name(intent.TenantRef), scope}
	}
}

func (tx *Tx) usage(c counter) (u rules.Usage, changes uint64) {
	tx.row("SELECT holds, predicted, observed, retained, changes FROM gk_usage WHERE graph = $1 AND id = $2",
		[]any{tx.graph.Lifetime, c.id}, &u.Holds, &u.Predicted, &u.Observed, &u.Retained, &changes)
	return u, changes
}

// charge replaces one hold's part of a counter.
func (tx *Tx) charge(c counter, from, to rules.Usage) {
	if from == to {
		return
	}
	tx.exec(`INSERT INTO gk_usage AS u VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 1) ON CONFLICT (graph, id) DO UPDATE SET
		holds = u.holds + $5, predicted = u.predicted + $6, observed = u.observed + $7, retained = u.retained + $8, changes = u.changes + 1`,
		tx.graph.Lifetime, c.id, c.tenant, int64(c.scope),
		int64(to.Holds-from.Holds), int64(to.Predicted-from.Predicted), int64(to.Observed-from.Observed), int64(to.Retained-from.Retained))
	// Sessions and workspaces come and go. The other two stay, since callers see their counts of changes.
	if to == (rules.Usage{}) && c.scope != rules.Tenant && c.scope != rules.Global {
		tx.exec("DELETE FROM gk_usage WHERE graph = $1 AND id = $2 AND holds = 0 AND retained = 0", tx.graph.Lifetime, c.id)
	}
}

// Totals returns the usage of a tenant and of the graph.
func (tx *Tx) Totals(tenant string) rules.Totals {
	var intent contract.DevelopmentLaneIntent
	intent.TenantRef = tenant
	own, ownChanges := tx.usage(tx.counter(rules.Tenant, intent))
	global, globalChanges := tx.usage(tx.counter(rules.Global, intent))
	return rules.Totals{Tenant: own, Global: global, Changes: max(ownChanges, globalChanges)}
}

// Peak returns the highest of each figure in each of a tenant's scopes.
func (tx *Tx) Peak(tenant string) (peak rules.Scoped) {
	var scope rules.Scope
	var u rules.Usage
	tx.rows("SELECT scope, max(holds), max(predicted), max(observed), max(retained) FROM gk_usage WHERE tenant IN ($1, $2) GROUP BY scope",
		[]any{tx.name(tenant), tx.name()}, func() { peak[scope] = u }, &scope, &u.Holds, &u.Predicted, &u.Observed, &u.Retained)
	return peak
}

// Policies returns the policies that govern a tenant.
func (tx *Tx) Policies(tenant string) rules.Policies {
	policies := rules.Policies{Global: tx.policy(rules.Everyone)}
	if tenant != rules.Everyone {
		policies.Tenant = tx.policy(tenant)
	}
	return policies
}

func (tx *Tx) policy(tenant string) (policy *rules.Policy) {
	var body []byte
	if tx.row("SELECT body FROM gk_policies WHERE graph = $1 AND id = $2", []any{tx.graph.Lifetime, []byte(tenant)}, &body) {
		tx.decode(body, &policy)
	}
	return policy
}

// SavePolicies stores the policies that govern a tenant.
func (tx *Tx) SavePolicies(tenant string, policies rules.Policies) {
	for _, owner := range []string{rules.Everyone, tenant} {
		tx.exec("INSERT INTO gk_policies VALUES ($1, $2, $3) ON CONFLICT (graph, id) DO UPDATE SET body = $3",
			tx.graph.Lifetime, []byte(owner), tx.encode(policies.Of(owner)))
	}
}
