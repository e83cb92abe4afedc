package rules

import "github.com/graphkeep/graphkeep/contract"

// Scope is a group of holds that shares a quota. All but Global lie within one tenant.
type Scope int

// The scopes. Their numbers are stored.
const (
	Tenant Scope = iota
	Owner
	Session
	Workspace
	Repository
	Host
	Global
	scopes
)

// Members names, for each scope, the group to which an intent belongs.
func Members(intent contract.DevelopmentLaneIntent) [scopes]string {
	return [scopes]string{Owner: intent.OwnerID, Session: intent.SessionID, Workspace: intent.WorkspaceRef, Repository: intent.RepositoryID, Host: intent.HostRef}
}

// Usage is a number of active holds and of bytes of disk, or a limit on them.
type Usage struct{ Holds, Predicted, Observed, Retained uint64 }

func (u Usage) above(limit Usage) bool {
	return u.Holds > limit.Holds || u.Predicted > limit.Predicted || u.Observed > limit.Observed || u.Retained > limit.Retained
}

// Scoped is a Usage for each scope.
type Scoped [scopes]Usage

// exceeds reports whether any scope would be above its limit with more added.
func (s Scoped) exceeds(limits Scoped, more Usage) bool {
	for scope, usage := range s {
		usage.Holds, usage.Predicted = usage.Holds+more.Holds, usage.Predicted+more.Predicted
		if usage.above(limits[scope]) {
			return true
		}
	}
	return false
}

// Charge is the wire form.
func (s Scoped) Charge(revision, policyRevision uint64) contract.DevelopmentLaneQuotaCharge {
	return contract.DevelopmentLaneQuotaCharge{
		TenantCount: s[Tenant].Holds, TenantPredictedDiskBytes: s[Tenant].Predicted,
		TenantObservedDiskBytes: s[Tenant].Observed, TenantRetainedDiskBytes: s[Tenant].Retained,
		OwnerCount: s[Owner].Holds, OwnerPredictedDiskBytes: s[Owner].Predicted,
		OwnerObservedDiskBytes: s[Owner].Observed, OwnerRetainedDiskBytes: s[Owner].Retained,
		SessionCount: s[Session].Holds, SessionPredictedDiskBytes: s[Session].Predicted,
		SessionObservedDiskBytes: s[Session].Observed, SessionRetainedDiskBytes: s[Session].Retained,
		WorkspaceCount: s[Workspace].Holds, WorkspacePredictedDiskBytes: s[Workspace].Predicted,
		WorkspaceObservedDiskBytes: s[Workspace].Observed, WorkspaceRetainedDiskBytes: s[Workspace].Retained,
		RepositoryCount: s[Repository].Holds, RepositoryPredictedDiskBytes: s[Repository].Predicted,
		RepositoryObservedDiskBytes: s[Repository].Observed, RepositoryRetainedDiskBytes: s[Repository].Retained,
		HostCount: s[Host].Holds, HostPredictedDiskBytes: s[Host].Predicted,
		HostObservedDiskBytes: s[Host].Observed, HostRetainedDiskBytes: s[Host].Retained,
		GlobalCount: s[Global].Holds, GlobalPredictedDiskBytes: s[Global].Predicted,
		GlobalObservedDiskBytes: s[Global].Observed, GlobalRetainedDiskBytes: s[Global].Retained,
		Revision: revision, PolicyRevision: policyRevision,
	}
}

func limits(p contract.DevelopmentLaneQuotaPolicy) Scoped {
	return Scoped{
		Tenant:     {p.TenantCountLimit, p.TenantPredictedDiskBytes, p.TenantObservedDiskBytes, p.TenantRetainedDiskBytes},
		Owner:      {p.OwnerCountLimit, p.OwnerPredictedDiskBytes, p.OwnerObservedDiskBytes, p.OwnerRetainedDiskBytes},
		Session:    {p.SessionCountLimit, p.SessionPredictedDiskBytes, p.SessionObservedDiskBytes, p.SessionRetainedDiskBytes},
		Workspace:  {p.WorkspaceCountLimit, p.WorkspacePredictedDiskBytes, p.WorkspaceObservedDiskBytes, p.WorkspaceRetainedDiskBytes},
		Repository: {p.RepositoryCountLimit, p.RepositoryPredictedDiskBytes, p.RepositoryObservedDiskBytes, p.RepositoryRetainedDiskBytes},
		Host:       {p.HostCountLimit, p.HostPredictedDiskBytes, p.HostObservedDiskBytes, p.HostRetainedDiskBytes},
		Global:     {p.GlobalCountLimit, p.GlobalPredictedDiskBytes, p.GlobalObservedDiskBytes, p.GlobalRetainedDiskBytes},
	}
}

// sharesWith compares the fields on which a tenant's policy must agree with the global one.
func sharesWith(a, b contract.DevelopmentLaneQuotaPolicy) bool {
	return limits(a)[Global] == limits(b)[Global] && a.MinTTLMS == b.MinTTLMS && a.MaxTTLMS == b.MaxTTLMS &&
		a.MaxObservationStalenessMS == b.MaxObservationStalenessMS && a.DrainOnly == b.DrainOnly
}

// Everyone is the tenant_ref of the global policy.
const Everyone = "*"

// Policy is a quota policy in force.
type Policy struct {
	Terms    contract.DevelopmentLaneQuotaPolicy `json:"terms"`
	Revision uint64                              `json:"revision"`
	// GlobalRevision is the global policy's when a tenant's was written.
	GlobalRevision uint64 `json:"global_revision,omitzero"`
}

func (p *Policy) revision() uint64 {
	if p == nil {
		return 0
	}
	return p.Revision
}

func (p *Policy) allows(ttl uint64) bool { return p.Terms.MinTTLMS <= ttl && ttl <= p.Terms.MaxTTLMS }

// Policies is the two policies that govern a tenant. Everyone has no Tenant, and so can hold no lane.
type Policies struct{ Tenant, Global *Policy }

func (p Policies) missing() bool { return p.Tenant == nil || p.Global == nil }

// Of returns the policy that a tenant_ref names.
func (p Policies) Of(tenant string) *Policy {
	if tenant == Everyone {
		return p.Global
	}
	return p.Tenant
}

// UpdatePolicy replaces one of the policies. peak is the highest usage in each of the tenant's scopes.
func UpdatePolicy(request contract.UpdateDevelopmentLaneQuotaRequest, p *Policies, peak Scoped) contract.DevelopmentLaneDecision {
	current, terms := p.Of(request.TenantRef), request.Policy
	switch version := request.ExpectedPolicyVersion; {
	case request.ExpectedPolicyRevision != current.revision():
		return contract.LaneStale
	case version != nil && (current == nil || current.Terms.PolicyVersion != *version):
		return contract.LaneConflict
	case request.TenantRef == Everyone:
		if !terms.DrainOnly && peak[Global].above(limits(terms)[Global]) {
			return contract.LaneQuota
		}
		p.Global = &Policy{Terms: terms, Revision: current.revision() + 1}
		return contract.LaneAccepted
	case p.Global != nil && !sharesWith(terms, p.Global.Terms):
		return contract.LaneConflict
	case peak.exceeds(limits(terms), Usage{}):
		return contract.LaneQuota
	case p.Global == nil:
		p.Global = &Policy{Terms: terms, Revision: 1}
	}
	p.Tenant = &Policy{terms, current.revision() + 1, p.Global.Revision}
	return contract.LaneAccepted
}

// Totals is the usage of a tenant and of the whole graph.
type Totals struct {
	Tenant, Global Usage
	// Changes is the larger of the numbers of times that the two have changed.
	Changes uint64
}

// Counters is the wire form, under the tenant's policy.
func (t Totals) Counters(policy *Policy) contract.DevelopmentLaneQuotaCharge {
	return Scoped{Tenant: t.Tenant, Global: t.Global}.Charge(t.Changes, policy.revision())
}

// PolicyResult is the answer to an update, after which policy is in force.
func PolicyResult(decision contract.DevelopmentLaneDecision, policy *Policy, totals Totals) contract.UpdateDevelopmentLaneQuotaResult {
	result := contract.UpdateDevelopmentLaneQuotaResult{Decision: decision, Counters: totals.Counters(policy), PolicyRevision: policy.revision()}
	if policy != nil {
		result.Policy = new(policy.Terms)
	}
	return result
}
