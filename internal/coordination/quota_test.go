package coordination

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
)

type update = contract.UpdateDevelopmentLaneQuotaRequest

func (w world) setPolicy(request update, want decision) contract.UpdateDevelopmentLaneQuotaResult {
	result := must[contract.UpdateDevelopmentLaneQuotaResult](w, request)
	require.Equal(w.t, want, result.Decision)
	return result
}

func (w world) status(changes ...func(*listing)) contract.DevelopmentLaneStatusResult {
	return must[contract.DevelopmentLaneStatusResult](w, changed(listing{TenantRef: tenant, Limit: 100}, changes...))
}

// limiting changes one field of a policy.
func limiting(field string, limit uint64) func(*update) {
	return func(r *update) { r.Policy = setting(r.Policy, field, limit).(contract.DevelopmentLaneQuotaPolicy) }
}

func draining(r *update) { r.Policy.DrainOnly = true }

// leaving takes an intent out of a scope that it would share with the usual intent.
var leaving = map[string]func(*intent){
	"Tenant":     func(i *intent) { i.TenantRef = other },
	"Owner":      nil, // the owner is the worker, and the property test varies it
	"Session":    func(i *intent) { i.SessionID = "another" },
	"Workspace":  func(i *intent) { i.WorkspaceRef = "another" },
	"Repository": func(i *intent) { i.RepositoryID = "another" },
	"Host":       func(i *intent) { i.HostRef = "another" },
	"Global":     nil,
}

func quotaCases() suite {
	cases := suite{
		"a policy is replaced at its revision": func(w world) {
			versioned := func(r *update) { r.ExpectedPolicyVersion = new("1") }
			require.Nil(w.t, w.setPolicy(valid.SetPolicy(tenant, 1), contract.LaneStale).Policy)
			w.setPolicy(changed(valid.SetPolicy(tenant, 0), versioned), contract.LaneConflict)
			request := valid.SetPolicy(tenant, 0)
			first := w.setPolicy(request, contract.LaneAccepted)
			require.Equal(w.t, []any{&request.Policy, uint64(1)}, []any{first.Policy, first.PolicyRevision})
			require.Equal(w.t, first.Policy, w.setPolicy(valid.SetPolicy("*", 0), contract.LaneStale).Policy)
			w.setPolicy(changed(valid.SetPolicy(tenant, 1), versioned, func(r *update) { r.Policy.PolicyVersion = "2" }), contract.LaneAccepted)
			w.setPolicy(changed(valid.SetPolicy(tenant, 2), versioned), contract.LaneConflict)
			require.Equal(w.t, first, w.setPolicy(request, contract.LaneAccepted))
			require.Equal(w.t, contract.UpdateDevelopmentLaneQuotaResult{Decision: contract.LaneConflict}, w.setPolicy(changed(request, draining), contract.LaneConflict))

			w.setPolicy(changed(valid.SetPolicy(other, 0), draining), contract.LaneConflict)
			for _, shared := range []string{"GlobalCountLimit", "GlobalPredictedDiskBytes", "GlobalObservedDiskBytes", "GlobalRetainedDiskBytes", "MinTTLMS", "MaxTTLMS", "MaxObservationStalenessMS"} {
				w.setPolicy(changed(valid.SetPolicy(other, 0), limiting(shared, 5000)), contract.LaneConflict)
			}
		},
		"a drain stops only reservations, and tenants then write their policies again": func(w world) {
			held, next := w.reserved("a"), w.lane("b")
			tight := limiting("GlobalPredictedDiskBytes", 99)
			w.setPolicy(changed(valid.SetPolicy("*", 1), tight), contract.LaneQuota)
			w.setPolicy(changed(valid.SetPolicy("*", 1), tight, draining), contract.LaneAccepted)
			w.setPolicy(changed(valid.SetPolicy(tenant, 1), tight, draining), contract.LaneQuota)
			next.gets(next.reservation(), contract.LaneDrained)
			held.gets(held.observation(1, 1), contract.LaneAccepted)
			held.gets(held.renewal(1000), contract.LaneAccepted)

			w.setPolicy(valid.SetPolicy("*", 2), contract.LaneAccepted)
			next.gets(next.reservation(), contract.LaneConflict)
			w.setPolicy(valid.SetPolicy(tenant, 1), contract.LaneAccepted)
			next.gets(next.reservation(), contract.LaneAccepted)
			require.EqualValues(w.t, 2, held.gets(held.reservation(), contract.LaneIdempotent).QuotaCharge.PolicyRevision)
		},
		"status pages through the holds by id": func(w world) {
			var ids []string
			for _, name := range []string{"a", "b", "c", "d"} {
				ids = append(ids, w.reserved(name).hold.HoldID)
			}
			retired := w.reserved("e").succeed()
			ids = append(ids, retired.hold.HoldID)
			w.reserved("theirs", leaving["Tenant"])
			slices.Sort(ids)

			var paged []string
			for page := (contract.DevelopmentLaneStatusResult{}); !page.Complete; {
				page = w.status(func(r *listing) { r.Limit, r.Cursor = 1, page.NextCursor })
				require.Len(w.t, page.Holds, 1)
				require.Equal(w.t, page.Complete, page.NextCursor == nil)
				paged = append(paged, page.Holds[0].HoldID)
			}
			require.Equal(w.t, ids, paged)

			for _, filter := range []func(*listing){
				func(r *listing) { r.HoldID = &retired.hold.HoldID }, func(r *listing) { r.LaneID = new("lane:e") }, func(r *listing) { r.WorkItemID = new("e") },
			} {
				require.Equal(w.t, contract.DevelopmentLaneStatusResult{
					Complete: true, Holds: []contract.DevelopmentLaneHold{*retired.hold}, TenantActiveCount: 4, TenantRetainedDiskBytes: 100,
					Counters: contract.DevelopmentLaneQuotaCharge{
						TenantCount: 4, TenantPredictedDiskBytes: 400, TenantRetainedDiskBytes: 100,
						GlobalCount: 5, GlobalPredictedDiskBytes: 500, GlobalRetainedDiskBytes: 100, Revision: 7, PolicyRevision: 1,
					},
				}, w.status(filter))
			}
			require.Empty(w.t, w.status(func(r *listing) { r.LaneID, r.WorkItemID = new("lane:a"), new("e") }).Holds)
		},
	}
	for scope, leave := range leaving {
		// Each limit admits a first lane, and is reached by what then becomes of it.
		for limit, c := range map[string]struct {
			value uint64
			reach func(*lane)
		}{
			"CountLimit":         {1, func(*lane) {}},
			"PredictedDiskBytes": {199, func(*lane) {}},
			"ObservedDiskBytes":  {7, func(l *lane) { l.gets(l.observation(1, 8), contract.LaneAccepted) }},
			"RetainedDiskBytes":  {99, func(l *lane) { l.succeed() }},
		} {
			cases[scope+limit+" refuses within its scope"] = func(w world) {
				tight := limiting(scope+limit, c.value)
				w.setPolicy(changed(valid.SetPolicy(tenant, 0), tight), contract.LaneAccepted)
				c.reach(w.reserved("a"))
				second := w.lane("b")
				second.gets(second.reservation(), contract.LaneQuota)
				if limit != "CountLimit" && scope != "Global" {
					w.setPolicy(changed(valid.SetPolicy(tenant, 1), limiting(scope+limit, 7)), contract.LaneQuota)
				}
				if leave != nil {
					w.reserved("c", leave)
				}
			}
		}
	}
	return cases
}
