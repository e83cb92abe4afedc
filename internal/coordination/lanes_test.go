package coordination

import (
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
)

type (
	intent    = contract.DevelopmentLaneIntent
	laneLease = contract.DevelopmentLaneLease
	decision  = contract.DevelopmentLaneDecision
	cleaning  = contract.CleanupDevelopmentLaneRequest
	listing   = contract.DevelopmentLaneStatusRequest
)

// lane is a claimed lifecycle item, and its hold as last seen.
type lane struct {
	world
	intent intent
	item   contract.WorkItemLease
	lease  laneLease
	hold   *contract.DevelopmentLaneHold
}

// take submits an item and claims it.
func (w world) take(request submission) contract.ClaimWorkItemResult {
	must[contract.SubmitWorkItemResult](w, request)
	return w.claim(only(*request.WorkItemID), func(r *claiming) { r.TenantRef = request.Context.TenantID })
}

// claimed is a lane that is ready to be reserved. Its tenant gets the usual policy if it has none.
func (w world) claimed(intent intent, request submission) *lane {
	must[contract.UpdateDevelopmentLaneQuotaResult](w, valid.SetPolicy(intent.TenantRef, 0))
	claim := w.take(request)
	return &lane{world: w, intent: intent, item: valid.Lease(intent.TenantRef, claim), lease: valid.LaneLease(intent.TenantRef, claim)}
}

func (w world) lane(name string, changes ...func(*intent)) *lane {
	intent := changed(valid.Intent(tenant, name), changes...)
	return w.claimed(intent, valid.SubmitLane(name, intent))
}

func (w world) reserved(name string, changes ...func(*intent)) *lane {
	l := w.lane(name, changes...)
	l.gets(l.reservation(), contract.LaneAccepted)
	return l
}

// gets makes a request, which must get the decision.
func (l *lane) gets(request any, want decision) contract.DevelopmentLaneResult {
	result := must[contract.DevelopmentLaneResult](l.world, request)
	require.Equal(l.t, want, result.Decision)
	if result.Hold != nil {
		l.hold = result.Hold
	}
	return result
}

// look reads the hold again.
func (l *lane) look() *contract.DevelopmentLaneHold {
	l.hold = must[contract.QueryDevelopmentLaneResult](l.world, contract.QueryDevelopmentLaneRequest{TenantRef: l.intent.TenantRef, HoldID: l.hold.HoldID}).Hold
	return l.hold
}

func (l *lane) reservation() contract.ReserveDevelopmentLaneRequest {
	return valid.Reserve(l.lease, l.intent)
}

func (l *lane) renewal(ttl uint64) contract.RenewDevelopmentLaneRequest {
	return contract.RenewDevelopmentLaneRequest{DevelopmentLaneLease: l.lease, HoldID: l.hold.HoldID, ExpectedHoldRevision: l.hold.HoldRevision, TTLMS: ttl, IdempotencyKey: valid.Key()}
}

func (l *lane) observation(revision, bytes uint64) contract.ObserveDevelopmentLaneRequest {
	return contract.ObserveDevelopmentLaneRequest{
		DevelopmentLaneLease: l.lease, HoldID: l.hold.HoldID, ExpectedHoldRevision: l.hold.HoldRevision,
		ObservationRevision: revision, ObservedDiskBytes: bytes, IdempotencyKey: valid.Key(),
	}
}

func (l *lane) finishing(state contract.WorkItemState) contract.FinishDevelopmentLaneRequest {
	return contract.FinishDevelopmentLaneRequest{DevelopmentLaneLease: l.lease, HoldID: l.hold.HoldID, ExpectedHoldRevision: l.hold.HoldRevision, TerminalState: state, IdempotencyKey: valid.Key()}
}

// cleaning submits and claims a cleanup item for the hold as last seen.
func (l *lane) cleaning(changes ...func(*submission)) cleaning {
	request := changed(valid.SubmitCleanup(valid.Key(), l.hold), changes...)
	by := valid.LaneLease(l.intent.TenantRef, l.take(request))
	return cleaning{
		DevelopmentLaneLease: l.lease, HoldID: l.hold.HoldID, ExpectedHoldRevision: l.hold.HoldRevision, RemovalProofRef: "proof", IdempotencyKey: valid.Key(),
		CleanupWorkItemID: by.WorkItemID, CleanupWorkItemFence: by.WorkItemFence, CleanupAttempt: by.Attempt, CleanupLeaseEpoch: by.LeaseEpoch, CleanupFencingToken: by.FencingToken,
	}
}

func (l *lane) succeed() *lane {
	l.moves(valid.Commit(l.item, contract.WorkSucceeded), contract.TransitionSucceeded)
	l.look()
	return l
}

// wrongLeases spoil one part of a lease each, in the order of the checks.
var wrongLeases = []struct {
	want  decision
	spoil func(*laneLease)
}{
	{contract.LaneWrongAttempt, func(l *laneLease) { l.Attempt++ }},
	{contract.LaneWrongLeaseEpoch, func(l *laneLease) { l.LeaseEpoch++ }},
	{contract.LaneWrongFence, func(l *laneLease) { l.FencingToken++ }},
	{contract.LaneWrongFence, func(l *laneLease) { l.WorkItemFence += "0" }},
}

func reserveCases() suite {
	cases := suite{
		"a reservation gives every field": func(w world) {
			l := w.lane("golden", func(i *intent) { i.TenantRef = "tenant:golden" })
			result := l.gets(l.reservation(), contract.LaneAccepted)
			charge := result.QuotaCharge
			require.Equal(w.t, contract.DevelopmentLaneHoldFacts{
				HoldID: "v1:24856938e32ad529765a783adefc6a58bea8e1ef8990a96a427f189f455857ec", LaneID: "lane:golden", TenantRef: "tenant:golden", RequestID: "request:golden",
				WorkItemID: "golden", OwnerID: valid.Worker, SessionID: "session", FairnessGroup: "group", WorkspaceRef: "workspace", RepositoryID: "repository",
				BaseRef: "main", BaseSHA: l.intent.BaseSHA, Branch: "branch/golden", HostTargetKind: contract.HostInventoryAlias,
				QuotaPolicyName: "usual", QuotaPolicyVersion: "1", InputFingerprint: l.intent.InputFingerprint, PredictedDiskBytes: 100,
				ActiveCountCharged: true, QuotaCharge: *charge, State: contract.HoldActive, Attempt: 1, LeaseEpoch: 1, FencingToken: 1, WorkItemFence: "lease-fence-v1:1",
				HoldRevision: 1, LifecycleRevision: 1, AllocationRevision: 1, ExpiresAtMS: w.now() + 2*valid.LeaseMS, LastRenewedAtMS: w.now(),
			}, result.Hold.DevelopmentLaneHoldFacts)
			require.Equal(w.t, []uint64{1, 100, 1, 1}, []uint64{charge.HostCount, charge.SessionPredictedDiskBytes, charge.Revision, charge.PolicyRevision})
			item := must[contract.WorkItem](w, contract.GetWorkItemRequest{TenantRef: "tenant:golden", WorkItemID: "golden"})
			require.Equal(w.t, new(l.intent.Public()), item.LaneIntent)
		},
		"a reservation is made once": func(w world) {
			l := w.lane("a")
			request := l.reservation()
			first := l.gets(request, contract.LaneAccepted)
			require.Equal(w.t, first.Hold, l.gets(l.reservation(), contract.LaneIdempotent).Hold)
			l.gets(valid.Reserve(l.lease, changed(l.intent, func(i *intent) { i.HostRef = "elsewhere" })), contract.LaneInputConflict)
			l.gets(valid.Reserve(changed(l.lease, wrongLeases[1].spoil), l.intent), contract.LaneInputConflict)
			require.Nil(w.t, l.gets(valid.Reserve(l.lease, valid.Intent(tenant, "second")), contract.LaneInputConflict).Hold)
			l.succeed()
			request.NowMS = 9
			require.Equal(w.t, first, l.gets(request, contract.LaneAccepted))
			request.Intent.WorktreeLocator = "elsewhere"
			require.Nil(w.t, l.gets(request, contract.LaneInputConflict).Hold)
		},
		"a refusal is replayed too": func(w world) {
			first, second := w.reserved("a"), w.lane("b", func(i *intent) { i.LaneID = "lane:a" })
			request := second.reservation()
			second.gets(request, contract.LaneExclusivity)
			first.gets(first.succeed().cleaning(), contract.LaneAccepted)
			second.gets(request, contract.LaneExclusivity)
			second.gets(second.reservation(), contract.LaneAccepted)
		},
		"a reservation must agree with itself and the policy": func(w world) {
			l := w.lane("a")
			for _, c := range []struct {
				want   decision
				change func(*intent)
			}{
				{contract.LaneInvalid, func(i *intent) { i.TenantRef = other }},
				{contract.LaneInvalid, func(i *intent) { i.OwnerID = "another" }},
				{contract.LanePolicy, func(i *intent) { i.QuotaPolicyName = "another" }},
				{contract.LanePolicy, func(i *intent) { i.QuotaPolicyVersion = "2" }},
				{contract.LanePolicy, func(i *intent) { i.TTLMS = 999 }},
				{contract.LanePolicy, func(i *intent) { i.TTLMS = 1_000_001 }},
				{contract.LaneInputConflict, func(i *intent) { i.HostTargetAlias = new("another") }},
			} {
				require.Nil(w.t, l.gets(valid.Reserve(l.lease, changed(l.intent, c.change)), c.want).Hold)
			}
			for _, unknown := range []string{other, "*"} {
				l.gets(valid.Reserve(changed(l.lease, func(l *laneLease) { l.TenantRef = unknown }), valid.Intent(unknown, "a")), contract.LanePolicy)
			}
		},
		"a reservation needs its item's live lease": func(w world) {
			l := w.lane("a")
			for _, wrong := range wrongLeases {
				l.gets(valid.Reserve(changed(l.lease, wrong.spoil), l.intent), wrong.want)
			}
			l.gets(valid.Reserve(changed(l.lease, func(l *laneLease) { l.WorkItemID = "nothing" }), l.intent), contract.LaneNotFound)
			l.gets(valid.Reserve(changed(l.lease, func(l *laneLease) { l.OwnerID = "thief" }), changed(l.intent, func(i *intent) { i.OwnerID = "thief" })), contract.LaneWrongOwner)
			w.wait(valid.LeaseMS)
			l.gets(l.reservation(), contract.LaneExpired)

			done, retried := w.lane("done"), w.lane("retried")
			w.moves(valid.Commit(done.item, contract.WorkSucceeded), contract.TransitionSucceeded)
			done.gets(done.reservation(), contract.LaneTerminal)
			w.moves(retry(retried.item), contract.TransitionRetryScheduled)
			retried.lease.LeaseEpoch, retried.lease.FencingToken = 2, 2
			retried.gets(retried.reservation(), contract.LaneWrongOwner)
		},
		"a reservation needs its item's intent": func(w world) {
			carrying := func(change func(*intent)) func(*submission) {
				return func(r *submission) {
					r.Metadata = valid.SubmitLane("", changed(valid.Intent(tenant, "a"), change)).Metadata
				}
			}
			for _, c := range []struct {
				want   decision
				change func(*submission)
			}{
				{contract.LaneWrongTenant, func(r *submission) { r.Context.TenantID = other }},
				{contract.LaneWrongKind, func(r *submission) { r.Kind = "job" }},
				{contract.LaneInputConflict, func(r *submission) { r.Metadata = nil }},
				{contract.LaneInputConflict, carrying(func(i *intent) { i.BaseSHA = "short" })},
				{contract.LaneWrongTenant, carrying(func(i *intent) { i.TenantRef = other })},
				{contract.LaneWrongOwner, carrying(func(i *intent) { i.OwnerID = "another" })},
			} {
				l := w.claimed(valid.Intent(tenant, "a"), changed(valid.SubmitLane(valid.Key(), valid.Intent(tenant, "a")), c.change))
				l.gets(l.reservation(), c.want)
			}
		},
		"the longest names fit": func(w world) {
			long := strings.Repeat("é", 256)
			l := w.reserved("a", func(i *intent) {
				i.TenantRef, i.LaneID, i.RepositoryID, i.Branch, i.HostRef, i.WorkspaceRef, i.WorktreeLocator = long, long, long, long, long, long, long
			})
			require.Equal(w.t, long, l.look().LaneID)
		},
	}
	first := valid.Intent(tenant, "a")
	for name, rival := range map[string]struct {
		acrossTenants bool
		change        func(*intent)
	}{
		"lane":   {false, func(i *intent) { i.LaneID = first.LaneID }},
		"branch": {false, func(i *intent) { i.Branch = first.Branch }},
		"place":  {true, func(i *intent) { i.WorktreeLocator = first.WorktreeLocator }},
	} {
		cases["a "+name+" is exclusive until it is cleaned"] = func(w world) {
			holder, second := w.reserved("a"), w.lane("b", rival.change)
			foreign := w.lane("c", rival.change, func(i *intent) { i.TenantRef = other })
			foreign.gets(foreign.reservation(), map[bool]decision{true: contract.LaneExclusivity, false: contract.LaneAccepted}[rival.acrossTenants])
			second.gets(second.reservation(), contract.LaneExclusivity)
			holder.succeed()
			second.gets(second.reservation(), contract.LaneExclusivity)
			holder.gets(holder.cleaning(), contract.LaneAccepted)
			second.gets(second.reservation(), contract.LaneAccepted)
		}
	}
	return cases
}
