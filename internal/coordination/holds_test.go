package coordination

import (
	"reflect"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
)

// stands requires a hold's state and its hold and lifecycle revisions.
func (l *lane) stands(state contract.DevelopmentLaneState, revision, lifecycle uint64) {
	hold := l.look()
	require.Equal(l.t, []any{state, revision, lifecycle}, []any{hold.State, hold.HoldRevision, hold.LifecycleRevision})
	require.Equal(l.t, state == contract.HoldActive, hold.ActiveCountCharged)
	require.Equal(l.t, state != contract.HoldActive, hold.Tombstone)
}

// setting returns a request of any type with one field changed.
func setting(request any, field string, value any) any {
	copied := reflect.New(reflect.TypeOf(request)).Elem()
	copied.Set(reflect.ValueOf(request))
	copied.FieldByName(field).Set(reflect.ValueOf(value))
	return copied.Interface()
}

func briefly(i *intent) { i.TTLMS = 1000 }

func holdCases() suite {
	cases := suite{
		"a lane lives from reservation to cleanup": func(w world) {
			l := w.reserved("a")
			l.gets(l.observation(1, 250), contract.LaneAccepted)
			l.stands(contract.HoldActive, 2, 1)
			w.wait(10)
			l.gets(l.renewal(5000), contract.LaneAccepted)
			l.stands(contract.HoldActive, 3, 2)
			require.Equal(w.t, []uint64{w.now() + 5000, w.now()}, []uint64{l.hold.ExpiresAtMS, l.hold.LastRenewedAtMS})

			before := l.finishing(contract.ItemSucceeded)
			l.succeed().stands(contract.HoldCleanupPending, 4, 3)
			l.gets(before, contract.LaneIdempotent)
			charge := l.gets(l.finishing(contract.ItemSucceeded), contract.LaneIdempotent).QuotaCharge
			require.Equal(w.t, []uint64{250, 250, 0, 0, 0}, []uint64{l.hold.RetainedDiskBytes, charge.HostRetainedDiskBytes, charge.HostCount, charge.HostPredictedDiskBytes, charge.HostObservedDiskBytes})

			request := l.cleaning()
			l.gets(request, contract.LaneAccepted)
			l.stands(contract.HoldCleaned, 5, 4)
			require.Equal(w.t, []any{uint64(0), uint64(1), request.CleanupWorkItemID, "lease-fence-v1:1", u(1), u(1), u(1)},
				[]any{l.hold.RetainedDiskBytes, l.hold.CleanupRevision, *l.hold.CleanupWorkItemID, *l.hold.CleanupWorkItemFence, l.hold.CleanupAttempt, l.hold.CleanupLeaseEpoch, l.hold.CleanupFencingToken})
			l.gets(changed(request, func(r *cleaning) { r.IdempotencyKey = valid.Key() }), contract.LaneIdempotent)
			l.gets(changed(request, func(r *cleaning) { r.IdempotencyKey, r.RemovalProofRef = valid.Key(), "another" }), contract.LaneInputConflict)
		},
		"a renewal needs a fresh observation": func(w world) {
			l := w.reserved("a")
			l.gets(l.renewal(1000), contract.LaneStale)
			l.gets(l.observation(1, 0), contract.LaneAccepted)
			require.Nil(w.t, l.gets(l.renewal(999), contract.LanePolicy).Hold)
			l.gets(setting(l.renewal(1000), "ExpectedHoldRevision", uint64(1)), contract.LaneStale)
			w.wait(-1)
			l.gets(l.renewal(1000), contract.LaneStale)
			w.wait(1 + valid.LeaseMS/2)
			l.gets(l.renewal(1000), contract.LaneAccepted)
			w.wait(1)
			l.gets(l.renewal(1000), contract.LaneStale)
		},
		"observations only grow, past any quota": func(w world) {
			l := w.reserved("a")
			l.gets(l.observation(0, 1), contract.LaneInvalid)
			l.gets(l.observation(5, 50), contract.LaneAccepted)
			l.gets(l.observation(5, 50), contract.LaneIdempotent)
			for _, stale := range [][2]uint64{{4, 50}, {5, 51}, {6, 49}} {
				l.gets(l.observation(stale[0], stale[1]), contract.LaneStale)
			}
			l.gets(setting(l.observation(6, 60), "ExpectedHoldRevision", uint64(1)), contract.LaneStale)
			l.gets(l.observation(6, 1<<50), contract.LaneAccepted)
			l.stands(contract.HoldActive, 3, 1)
		},
		"a hold expires when it is next used": func(w world) {
			renewed, observed := w.reserved("a", briefly), w.reserved("b", briefly)
			w.wait(1000)
			renewed.stands(contract.HoldActive, 1, 1)
			renewed.gets(renewed.renewal(1000), contract.LaneExpired)
			observed.gets(observed.observation(1, 1), contract.LaneExpired)
			for _, l := range []*lane{renewed, observed} {
				l.stands(contract.HoldExpired, 2, 2)
				require.EqualValues(w.t, 100, l.hold.RetainedDiskBytes)
				l.gets(l.renewal(1000), contract.LaneTerminal)
				l.gets(l.observation(1, 1), contract.LaneCleanupRequired)
				l.gets(l.cleaning(), contract.LaneTerminal)
				l.succeed().stands(contract.HoldExpired, 2, 2)
				l.gets(l.finishing(contract.ItemSucceeded), contract.LaneInputConflict)
				l.gets(l.cleaning(), contract.LaneAccepted)
			}
		},
		"a lapsed lease is fenced from its lane": func(w world) {
			l := w.reserved("a")
			w.wait(valid.LeaseMS)
			l.gets(l.observation(1, 1), contract.LaneExpired)
			l.gets(l.renewal(1000), contract.LaneExpired)
			l.gets(l.finishing(contract.ItemSucceeded), contract.LaneTerminal)
			w.fenced(l.item)
			l.stands(contract.HoldActive, 1, 1)
		},
		"a finish must match the item's end": func(w world) {
			l := w.reserved("a")
			l.gets(setting(l.finishing(contract.ItemFailed), "ExpectedHoldRevision", uint64(9)), contract.LaneStale)
			l.succeed()
			l.gets(l.finishing(contract.ItemFailed), contract.LaneInputConflict)
			l.gets(setting(l.finishing(contract.ItemSucceeded), "ExpectedHoldRevision", uint64(9)), contract.LaneInputConflict)
		},
		"a cancel hands the hold the new epoch": func(w world) {
			l := w.reserved("a")
			before := l.finishing(contract.ItemCancelled)
			w.wait(valid.LeaseMS)
			w.moves(cancel("a"), contract.TransitionCancelled)
			l.stands(contract.HoldCleanupPending, 2, 2)
			l.gets(before, contract.LaneIdempotent)
			l.gets(l.finishing(contract.ItemCancelled), contract.LaneInputConflict)
			l.gets(l.cleaning(), contract.LaneWrongLeaseEpoch)
			l.lease.LeaseEpoch, l.lease.FencingToken = l.hold.LeaseEpoch, l.hold.FencingToken
			l.gets(l.finishing(contract.ItemCancelled), contract.LaneIdempotent)
			l.gets(l.cleaning(), contract.LaneAccepted)
		},
		"an item with an active hold is neither retried nor deferred": func(w world) {
			l := w.reserved("a")
			w.refuses(retry(l.item), contract.CodeConflict, "active lane hold")
			w.refuses(deferral(l.item, w.now()), contract.CodeConflict, "active lane hold")
			require.True(w.t, w.renew(l.item).Renewed)

			last := w.claimed(valid.Intent(tenant, "b"), changed(valid.SubmitLane("b", valid.Intent(tenant, "b")), oneAttempt))
			last.gets(last.reservation(), contract.LaneAccepted)
			w.moves(retry(last.item), contract.TransitionDeadLetter)
			last.gets(last.finishing(contract.ItemDeadLetter), contract.LaneIdempotent)
		},
		"a reclaim or a dead letter expires the hold, which can be cleaned": func(w world) {
			reclaimed, dead := w.reserved("a"), w.claimed(valid.Intent(tenant, "b"), changed(valid.SubmitLane("b", valid.Intent(tenant, "b")), oneAttempt))
			dead.gets(dead.reservation(), contract.LaneAccepted)
			w.wait(valid.LeaseMS)
			require.Equal(w.t, contract.ClaimEmpty, w.claim(func(r *claiming) { r.QueueRef = new("job") }).Reason)
			reclaimed.stands(contract.HoldActive, 1, 1)
			require.Equal(w.t, []string{"a"}, w.drain())
			for _, l := range []*lane{reclaimed, dead} {
				l.stands(contract.HoldExpired, 2, 2)
				l.gets(l.renewal(1000), contract.LaneTerminal)
				l.gets(l.cleaning(), contract.LaneAccepted)
			}
		},
		"an expired hold can be cleaned after its item moved on": func(w world) {
			l := w.reserved("a", briefly)
			w.wait(1000)
			l.gets(l.renewal(1000), contract.LaneExpired)
			w.moves(retry(l.item), contract.TransitionRetryScheduled)
			l.gets(l.cleaning(), contract.LaneAccepted)
		},
		"a cleanup needs a running item that was made for it": func(w world) {
			l := w.reserved("a")
			early := l.cleaning()
			l.gets(early, contract.LaneCleanupRequired)
			l.succeed()
			l.gets(changed(early, func(r *cleaning) { r.IdempotencyKey = valid.Key() }), contract.LaneStale)
			l.gets(changed(early, func(r *cleaning) { r.IdempotencyKey, r.ExpectedHoldRevision = valid.Key(), 2 }), contract.LaneInputConflict)
			l.gets(l.cleaning(func(r *submission) { r.Metadata = nil }), contract.LaneInputConflict)
			l.gets(l.cleaning(func(r *submission) { r.Kind = "job" }), contract.LaneWrongKind)
			l.gets(l.cleaning(func(r *submission) { r.Context.TenantID = other }), contract.LaneWrongTenant)
			l.gets(setting(l.cleaning(), "CleanupWorkItemID", "a"), contract.LaneInvalid)
			l.gets(setting(l.cleaning(), "CleanupWorkItemID", "nothing"), contract.LaneNotFound)
			l.gets(setting(l.cleaning(), "CleanupAttempt", uint64(2)), contract.LaneWrongAttempt)
			l.gets(setting(l.cleaning(), "CleanupLeaseEpoch", uint64(2)), contract.LaneWrongLeaseEpoch)
			l.gets(setting(l.cleaning(), "CleanupFencingToken", uint64(2)), contract.LaneWrongFence)
			late := l.cleaning()
			w.wait(valid.LeaseMS)
			l.gets(late, contract.LaneExpired)
			l.stands(contract.HoldCleanupPending, 2, 2)
		},
	}
	for verb, build := range map[string]func(*lane) any{
		"renewal":     func(l *lane) any { return l.renewal(1000) },
		"observation": func(l *lane) any { return l.observation(1, 1) },
		"finish":      func(l *lane) any { return l.finishing(contract.ItemSucceeded) },
		"cleanup":     func(l *lane) any { return l.cleaning() },
	} {
		cases["each "+verb+" must match the hold"] = func(w world) {
			l := w.lane("a")
			reservation := l.reservation()
			l.gets(reservation, contract.LaneAccepted)
			hidden := func(field, value string, want decision) {
				require.Equal(w.t, contract.DevelopmentLaneResult{QueryDevelopmentLaneResult: contract.QueryDevelopmentLaneResult{Decision: want}, ChangedWorkItemIDs: []string{}},
					l.gets(setting(build(l), field, value), want))
			}
			hidden("IdempotencyKey", reservation.IdempotencyKey, contract.LaneInputConflict)
			hidden("HoldID", "nothing", contract.LaneNotFound)
			hidden("TenantRef", other, contract.LanePolicy)
			w.setPolicy(valid.SetPolicy(other, 0), contract.LaneAccepted)
			hidden("TenantRef", other, map[bool]decision{true: contract.LaneNotFound, false: contract.LaneWrongTenant}[verb == "cleanup"])

			// Each fault is added to those before it, and is checked earlier than they are.
			shown := func(want decision) { require.NotNil(w.t, l.gets(build(l), want).Hold) }
			for i := len(wrongLeases) - 1; i >= 0; i-- {
				wrongLeases[i].spoil(&l.lease)
				shown(wrongLeases[i].want)
			}
			l.lease.OwnerID = "another"
			shown(contract.LaneWrongOwner)
			l.lease.WorkItemID = "another"
			shown(contract.LaneConflict)
			l.stands(contract.HoldActive, 1, 1)
		}
	}
	return cases
}
