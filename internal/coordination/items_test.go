package coordination

import (
	"crypto/sha256"
	"fmt"
	"math"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
)

type (
	submission = contract.SubmitWorkItemRequest
	claiming   = contract.ClaimWorkItemRequest
)

func (w world) submit(id string, changes ...func(*submission)) contract.SubmitWorkItemResult {
	return must[contract.SubmitWorkItemResult](w, changed(valid.Submit(tenant, id), changes...))
}

func (w world) claim(changes ...func(*claiming)) contract.ClaimWorkItemResult {
	return must[contract.ClaimWorkItemResult](w, changed(valid.Claim(tenant), changes...))
}

func only(id string) func(*claiming) { return func(r *claiming) { r.WorkItemID = &id } }

func oneAttempt(r *submission) { r.MaxAttempts = 1 }

// lease submits an item and claims it.
func (w world) lease(id string, changes ...func(*submission)) contract.WorkItemLease {
	w.submit(id, changes...)
	return valid.Lease(tenant, w.claim(only(id)))
}

// drain claims until nothing is left, and returns the ids in order.
func (w world) drain(changes ...func(*claiming)) (ids []string) {
	for claim := w.claim(changes...); claim.Claimed; claim = w.claim(changes...) {
		ids = append(ids, *claim.WorkItemID)
	}
	return ids
}

func (w world) get(id string) contract.WorkItem {
	return must[contract.WorkItem](w, contract.GetWorkItemRequest{TenantRef: tenant, WorkItemID: id})
}

func (w world) renew(lease contract.WorkItemLease) contract.RenewWorkItemLeaseResult {
	return must[contract.RenewWorkItemLeaseResult](w, contract.RenewWorkItemLeaseRequest{WorkItemLease: lease, LeaseMS: valid.LeaseMS})
}

// moves makes a commit or a cancel, which must have the status.
func (w world) moves(request any, want contract.TransitionStatus) contract.WorkItemTransition {
	result := must[contract.WorkItemTransition](w, request)
	require.Equal(w.t, want, result.Status)
	return result
}

func retry(lease contract.WorkItemLease) contract.CommitWorkItemResultRequest {
	request := valid.Commit(lease, contract.WorkFailed)
	request.Retryable = true
	return request
}

func cancel(id string) contract.CancelWorkItemRequest {
	return contract.CancelWorkItemRequest{Tenant: tenant, WorkItemID: id, IdempotencyKey: valid.Key()}
}

func deferral(lease contract.WorkItemLease, until uint64) contract.DeferWorkItemRequest {
	return contract.DeferWorkItemRequest{WorkItemLease: lease, IdempotencyKey: valid.Key(), NextRetryAtMS: until}
}

// fenced requires that nothing can be done under a lease.
func (w world) fenced(lease contract.WorkItemLease) {
	want := contract.WorkItemTransition{Status: contract.TransitionFenced, WorkItemID: &lease.WorkItemID, ChangedWorkItemIDs: []string{}}
	require.Equal(w.t, contract.RenewWorkItemLeaseResult{Reason: new(contract.RenewFenced), ChangedWorkItemIDs: []string{}}, w.renew(lease))
	require.Equal(w.t, want, w.moves(valid.Commit(lease, contract.WorkSucceeded), contract.TransitionFenced))
	require.Equal(w.t, contract.DeferWorkItemResult{WorkItemTransition: want}, must[contract.DeferWorkItemResult](w, deferral(lease, w.now())))
}

func u(n uint64) *uint64 { return &n }

var itemCases = suite{
	"a submission and a claim give every field": func(w world) {
		request := changed(valid.Submit(tenant, ""), func(r *submission) { r.WorkItemID, r.IdempotencyKey, r.ProvenanceRefs = nil, "key", []string{"p"} })
		id := fmt.Sprintf("work-item:%x", sha256.Sum256([]byte("g\x00acme\x00key")))
		require.Equal(w.t, contract.SubmitWorkItemResult{
			WorkItemID: id, Status: contract.ItemReady, Created: true, CommandSequence: 1, IdempotencyKey: "key", AdmittedCount: 1, MaxTenantInFlight: 4096,
			OutboxID: "outbox:1", CommandDigest: strings.Repeat("ab", 32), ProvenanceRefs: []string{"p"}, ChangedWorkItemIDs: []string{id},
		}, must[contract.SubmitWorkItemResult](w, request))
		created := w.now()
		w.wait(5)
		claim := w.claim()
		require.Equal(w.t, contract.ClaimWorkItemResult{
			Claimed: true, Reason: contract.ClaimClaimed, WorkItemID: &id, Kind: new("job"), PayloadRef: new("input"), LeaseHolderRef: new(valid.Worker),
			LeaseEpoch: u(1), FencingToken: u(1), LeaseExpiresAtMS: u(w.now() + valid.LeaseMS), Attempt: u(1), MaxAttempts: u(3), TenantInFlight: u(1), ChangedWorkItemIDs: []string{id},
		}, claim)
		request.Context.Scopes = []string{}
		require.Equal(w.t, contract.WorkItem{WorkItemFacts: contract.WorkItemFacts{
			WorkItemID: id, Context: request.Context, Kind: "job", State: "leased", DependsOn: []string{}, InputArtifactRefs: []string{"input"}, OutputArtifactRefs: []string{},
			LeaseHolderID: new(valid.Worker), LeaseExpiresAtMS: claim.LeaseExpiresAtMS, Attempt: 1, MaxAttempts: 3, CreatedAtMS: created, UpdatedAtMS: w.now(), IdempotencyKey: "key",
			SubmittedBy: "operator",
		}}, w.get(id))
		require.Equal(w.t, contract.ClaimWorkItemResult{Reason: contract.ClaimEmpty, TenantInFlight: u(1), ChangedWorkItemIDs: []string{}}, w.claim())

		second := w.submit("bare", func(r *submission) { r.InputRef = "" })
		require.Equal(w.t, []uint64{2, 2}, []uint64{second.CommandSequence, second.AdmittedCount})
		require.Nil(w.t, w.claim().PayloadRef)
	},
	"a submission is refused in order, and leaves nothing": func(w world) {
		w.submit("taken")
		w.submit("theirs", func(r *submission) { r.Context.TenantID = other })
		request := changed(valid.Submit(tenant, "taken"), func(r *submission) { r.Context.Graph, r.DependsOn, r.MaxTenantInFlight = "h", []string{"nothing"}, 1 })
		w.refuses(request, contract.CodeBadRequest, "context.graph")
		request.Context.Graph = valid.Graph
		w.refuses(request, contract.CodeBadRequest, "no such work item")
		request.DependsOn = []string{"theirs"}
		w.refuses(request, contract.CodeForbidden, "ACCESS_DENIED")
		request.DependsOn = nil
		w.refuses(request, contract.CodeConflict, "TENANT_QUOTA")
		w.moves(cancel("taken"), contract.TransitionCancelled)
		w.refuses(request, contract.CodeConflict, "IDEMPOTENCY_CONFLICT")
		request.WorkItemID = new("free")
		require.EqualValues(w.t, 3, must[contract.SubmitWorkItemResult](w, request).CommandSequence)
	},
	"a repeat gets the stored answer": func(w world) {
		request := changed(valid.Submit(tenant, "a"), func(r *submission) { r.Metadata = map[string]jsontext.Value{"m": []byte(`{"x":1,"y":2}`)} })
		first := must[contract.SubmitWorkItemResult](w, request)
		commit := valid.Commit(valid.Lease(tenant, w.claim()), contract.WorkSucceeded)
		committed := w.moves(commit, contract.TransitionSucceeded)

		request.Metadata["m"], commit.NowMS = []byte(`{"y":2, "x":1}`), 7
		first.Created, first.Replayed = false, true
		require.Equal(w.t, first, must[contract.SubmitWorkItemResult](w, request))
		require.Equal(w.t, committed, w.moves(commit, contract.TransitionSucceeded))

		w.as("confined").refuses(commit, contract.CodeConflict, "IDEMPOTENCY_CONFLICT")
		w.refuses(changed(request, func(r *submission) { r.Priority = 1 }), contract.CodeConflict, "IDEMPOTENCY_CONFLICT")
		w.refuses(contract.CancelWorkItemRequest{Tenant: tenant, WorkItemID: "a", IdempotencyKey: commit.IdempotencyKey}, contract.CodeConflict, "IDEMPOTENCY_CONFLICT")
		require.True(w.t, w.submit("b", func(r *submission) { r.Context.TenantID, r.IdempotencyKey = other, request.IdempotencyKey }).Created)

		later := deferral(w.lease("c"), w.now()+1)
		deferred := must[contract.DeferWorkItemResult](w, later)
		w.wait(2)
		require.Equal(w.t, deferred, must[contract.DeferWorkItemResult](w, later), "the time has passed, and the repeat is still no error")
	},
	"a blank key is never replayed": func(w world) {
		for _, key := range []string{"", " \u3000"} {
			id := valid.Key()
			stop := contract.CancelWorkItemRequest{Tenant: tenant, WorkItemID: id, IdempotencyKey: key}
			w.moves(stop, contract.TransitionMissing)
			later := contract.DeferWorkItemRequest{WorkItemLease: w.lease(id), IdempotencyKey: key, NextRetryAtMS: w.now()}
			require.Equal(w.t, contract.TransitionDeferred, must[contract.DeferWorkItemResult](w, later).Status)
			commit := contract.CommitWorkItemResultRequest{WorkItemLease: valid.Lease(tenant, w.claim()), IdempotencyKey: key, Outcome: contract.WorkSucceeded}
			w.moves(commit, contract.TransitionSucceeded)
			w.moves(commit, contract.TransitionNoop)
			w.moves(stop, contract.TransitionNoop)
		}
	},
	"an unknown outcome is the last thing that a commit is refused for": func(w world) {
		w.moves(valid.Commit(contract.WorkItemLease{Tenant: tenant, WorkItemID: "a"}, "done"), contract.TransitionMissing)
		lease := w.lease("a")
		w.moves(valid.Commit(changed(lease, func(l *contract.WorkItemLease) { l.WorkerID = "" }), "done"), contract.TransitionFenced)
		request := valid.Commit(lease, "")
		for _, request.Outcome = range []string{"", "done", "ready", "dead_letter"} {
			w.refuses(request, contract.CodeBadRequest, "outcome must be one of")
		}
		request.Outcome = contract.WorkSucceeded
		w.moves(request, contract.TransitionSucceeded)
		w.moves(valid.Commit(lease, "done"), contract.TransitionNoop)
	},
	"a reservation is still the same one after its item's cancel": func(w world) {
		w.setPolicy(valid.SetPolicy(tenant, 0), contract.LaneAccepted)
		intent := valid.Intent(tenant, "a")
		must[contract.SubmitWorkItemResult](w, valid.SubmitLane("a", intent))
		lease := valid.LaneLease(tenant, w.claim())
		require.Equal(w.t, contract.LaneAccepted, must[contract.DevelopmentLaneResult](w, valid.Reserve(lease, intent)).Decision)
		w.wait(valid.LeaseMS)
		w.moves(cancel("a"), contract.TransitionCancelled)
		again := must[contract.DevelopmentLaneResult](w, valid.Reserve(lease, intent))
		require.Equal(w.t, contract.LaneIdempotent, again.Decision)
		require.Equal(w.t, contract.HoldCleanupPending, again.Hold.State)
	},
	"children wait for success": func(w world) {
		w.moves(valid.Commit(w.lease("done"), contract.WorkSucceeded), contract.TransitionSucceeded)
		second, first, doomed := w.lease("p2"), w.lease("p1"), w.lease("doomed")
		child := w.submit("child", func(r *submission) { r.DependsOn = []string{"p2", "done", "p1"} })
		require.Equal(w.t, []string{"child", "p1", "p2"}, child.ChangedWorkItemIDs)
		require.Equal(w.t, contract.ItemSubmitted, child.Status)
		require.EqualValues(w.t, 3, child.DependencyCount)
		w.submit("aborted", func(r *submission) { r.DependsOn = []string{"p1"} })
		w.submit("orphan", func(r *submission) { r.DependsOn = []string{"doomed"} })
		w.moves(cancel("aborted"), contract.TransitionCancelled)

		require.Equal(w.t, []string{"p1", "aborted", "child"}, w.moves(valid.Commit(first, contract.WorkSucceeded), contract.TransitionSucceeded).ChangedWorkItemIDs)
		require.Equal(w.t, []string{"doomed"}, w.moves(valid.Commit(doomed, contract.WorkFailed), contract.TransitionFailed).ChangedWorkItemIDs)
		require.Empty(w.t, w.drain())
		w.moves(valid.Commit(second, contract.WorkSucceeded), contract.TransitionSucceeded)
		require.Equal(w.t, []string{"child"}, w.drain())
		require.Equal(w.t, []string{"cancelled", "submitted"}, []string{w.get("aborted").State, w.get("orphan").State})
	},
	"the rank is priority, deadline, age and id": func(w world) {
		due := func(ms uint64) func(*submission) {
			return func(r *submission) { r.DeadlineUnix = new(float64(w.now()+ms) / 1000) }
		}
		w.submit("low", func(r *submission) { r.Priority = 1 }, due(5))
		w.submit("old")
		w.submit("overdue", due(0))
		w.wait(1)
		for _, id := range []string{"é", "a", "B"} {
			w.submit(id)
		}
		w.submit("far", func(r *submission) { r.DeadlineUnix = new(math.MaxFloat64) })
		w.submit("due now", due(0))
		w.submit("urgent", func(r *submission) { r.Priority = -1024 })
		require.Equal(w.t, []string{"urgent", "due now", "far", "old", "B", "a", "é", "low"}, w.drain())
		require.False(w.t, w.claim(only("overdue")).Claimed)
		require.Equal(w.t, "ready", w.get("overdue").State)
	},
	"selectors are exact": func(w world) {
		w.submit("a")
		w.submit("b", func(r *submission) { r.Kind = "build" })
		w.submit("c")
		build := func(r *claiming) { r.QueueRef = new("build") }
		require.Empty(w.t, w.drain(func(r *claiming) { r.ResourceClass = new("gpu") }))
		require.Empty(w.t, w.drain(func(r *claiming) { r.FairnessGroup = new("group") }))
		require.Empty(w.t, w.drain(only("a"), build))
		require.Empty(w.t, w.drain(only("")))
		require.Equal(w.t, []string{"b"}, w.drain(build))
		require.Equal(w.t, []string{"c"}, w.drain(only("c")))
		require.Equal(w.t, []string{"a"}, w.drain(func(r *claiming) { r.ResourceClass, r.FairnessGroup = new(""), new("") }))
	},
	"the cap counts every live lease of the tenant": func(w world) {
		w.lease("a", func(r *submission) { r.Kind = "build" })
		w.submit("b")
		capped := func(r *claiming) { r.MaxTenantInFlight, r.QueueRef = 1, new("job") }
		require.Equal(w.t, contract.ClaimWorkItemResult{Reason: contract.ClaimTenantQuota, TenantInFlight: u(1), ChangedWorkItemIDs: []string{}}, w.claim(capped))
		require.Equal(w.t, contract.ClaimEmpty, w.claim(capped, func(r *claiming) { r.TenantRef = other }).Reason)
		w.wait(valid.LeaseMS)
		require.Equal(w.t, u(1), w.claim(capped, only("b")).TenantInFlight)
		require.Equal(w.t, "leased", w.get("a").State, "a lapsed item that does not win is unchanged")
	},
	"a lease is fenced from its expiry on": func(w world) {
		lease := w.lease("a")
		w.wait(valid.LeaseMS - 1)
		require.Equal(w.t, contract.RenewWorkItemLeaseResult{
			Renewed: true, WorkItemID: new("a"), LeaseEpoch: u(1), FencingToken: u(1), LeaseExpiresAtMS: u(w.now() + valid.LeaseMS), ChangedWorkItemIDs: []string{"a"},
		}, w.renew(lease))
		require.Equal(w.t, "running", w.get("a").State)
		w.wait(valid.LeaseMS - 1)
		require.Empty(w.t, w.drain())
		w.wait(1)
		w.fenced(lease)
		next := w.claim()
		require.Equal(w.t, []*uint64{u(3), u(3), u(2)}, []*uint64{next.LeaseEpoch, next.FencingToken, next.Attempt})
		w.fenced(lease)
	},
	"a lease is fenced if any part differs": func(w world) {
		lease := w.lease("a")
		w.fenced(changed(lease, func(l *contract.WorkItemLease) { l.WorkerID = "another" }))
		w.fenced(changed(lease, func(l *contract.WorkItemLease) { l.LeaseEpoch++ }))
		w.fenced(changed(lease, func(l *contract.WorkItemLease) { l.FencingToken = math.MaxUint64 }))
		lease.WorkItemID = "nothing"
		require.Equal(w.t, new(contract.RenewMissing), w.renew(lease).Reason)
		require.Nil(w.t, w.moves(valid.Commit(lease, contract.WorkFailed), contract.TransitionMissing).WorkItemID)
		require.Equal(w.t, contract.TransitionMissing, must[contract.DeferWorkItemResult](w, deferral(lease, w.now())).Status)
		w.moves(cancel("nothing"), contract.TransitionMissing)
	},
	"a clock that steps back revives no lease whose place was taken": func(w world) {
		lease := w.lease("a")
		w.submit("b")
		w.wait(valid.LeaseMS)
		require.True(w.t, w.claim(only("b"), func(r *claiming) { r.MaxTenantInFlight = 1 }).Claimed)
		w.wait(-10)
		w.fenced(lease)
	},
	"now_ms decides nothing": func(w world) {
		lease := w.lease("a")
		require.False(w.t, w.claim(func(r *claiming) { r.NowMS = math.MaxUint64 }).Claimed)
		w.moves(changed(cancel("a"), func(r *contract.CancelWorkItemRequest) { r.NowMS = math.MaxUint64 }), contract.TransitionInFlight)
		then := w.now()
		w.wait(valid.LeaseMS)
		require.False(w.t, must[contract.RenewWorkItemLeaseResult](w, contract.RenewWorkItemLeaseRequest{WorkItemLease: lease, NowMS: then, LeaseMS: 1}).Renewed)
	},
	"the longest lease and wait do not wrap around": func(w world) {
		w.submit("a")
		claim := w.claim(func(r *claiming) { r.LeaseMS = math.MaxUint64 })
		require.Equal(w.t, u(math.MaxUint64), claim.LeaseExpiresAtMS)
		require.Empty(w.t, w.drain())
		require.Equal(w.t, contract.TransitionDeferred, must[contract.DeferWorkItemResult](w, deferral(valid.Lease(tenant, claim), math.MaxUint64)).Status)
		require.Empty(w.t, w.drain())
	},
	"a lapsed last attempt is a dead letter": func(w world) {
		for _, id := range []string{"c", "b", "a"} {
			w.lease(id, oneAttempt)
			w.wait(1)
		}
		w.submit("next", func(r *submission) { r.Kind = "build" })
		w.wait(valid.LeaseMS)
		require.Empty(w.t, w.claim(only("a"), func(r *claiming) { r.TenantRef = other }).ChangedWorkItemIDs)
		require.Equal(w.t, []string{"b"}, w.claim(only("b")).ChangedWorkItemIDs)
		require.Equal(w.t, "leased", w.get("a").State)
		require.Equal(w.t, []string{"a", "c", "next"}, w.claim(func(r *claiming) { r.QueueRef = new("build") }).ChangedWorkItemIDs)
		require.Equal(w.t, "dead_letter", w.get("a").State)
		require.EqualValues(w.t, 2, w.submit("more").AdmittedCount)
	},
	"retries wait twice as long each time": func(w world) {
		lease := w.lease("a")
		for _, pause := range []int64{1000, 2000} {
			require.Equal(w.t, &lease.LeaseEpoch, w.moves(retry(lease), contract.TransitionRetryScheduled).LeaseEpoch)
			w.fenced(lease)
			w.wait(pause - 1)
			require.Empty(w.t, w.drain())
			w.wait(1)
			lease = valid.Lease(tenant, w.claim())
		}
		require.Equal(w.t, u(5), w.moves(retry(lease), contract.TransitionDeadLetter).FencingToken)
		w.moves(retry(lease), contract.TransitionNoop)
	},
	"a commit keeps its result": func(w world) {
		request := valid.Commit(w.lease("a"), contract.WorkCancelled)
		request.ResultRef, request.Retryable = new("partial"), true
		w.moves(request, contract.TransitionCancelled)
		item := w.get("a")
		require.Equal(w.t, []string{"partial"}, item.OutputArtifactRefs)
		require.Nil(w.t, item.LeaseHolderID)
	},
	"a cancel waits for the lease": func(w world) {
		w.lease("a")
		w.moves(cancel("a"), contract.TransitionInFlight)
		w.wait(valid.LeaseMS)
		require.Equal(w.t, u(2), w.moves(cancel("a"), contract.TransitionCancelled).LeaseEpoch)
		w.moves(cancel("a"), contract.TransitionNoop)
		require.Empty(w.t, w.drain())
	},
	"a deferral spends no attempt": func(w world) {
		lease := w.lease("a", oneAttempt)
		w.refuses(deferral(lease, w.now()-1), contract.CodeBadRequest, "next_retry_at_ms")
		require.Equal(w.t, contract.DeferWorkItemResult{
			WorkItemTransition: contract.WorkItemTransition{Status: contract.TransitionDeferred, WorkItemID: new("a"), LeaseEpoch: u(2), FencingToken: u(2), ChangedWorkItemIDs: []string{"a"}},
			NextRetryAtMS:      u(w.now() + 10), Attempt: u(0), DeferCount: u(1),
		}, must[contract.DeferWorkItemResult](w, deferral(lease, w.now()+10)))
		require.Empty(w.t, w.drain())
		w.wait(10)
		require.Equal(w.t, u(1), w.claim().Attempt)
	},
	"any text stays text, at its longest": func(w world) {
		odd, long := "'; DROP TABLE gk_items; --\x00\\%$1😀", strings.Repeat("k", 1<<20)
		w.submit(odd, func(r *submission) {
			r.Context.TenantID, r.Kind, r.IdempotencyKey, r.InputRef = odd+long, long, long, long
		})
		claim := w.claim(func(r *claiming) { r.TenantRef, r.QueueRef, r.WorkerRef = odd+long, &long, odd })
		require.True(w.t, *claim.WorkItemID == odd && *claim.Kind == long && *claim.PayloadRef == long && *claim.LeaseHolderRef == odd)
		w.moves(cancel(long), contract.TransitionMissing)
	},
}

var accessCases = suite{
	"a policy confines an actor to a tenant, and quotas need admin": func(w world) {
		confined, planner := w.as("confined"), w.as("planner")
		confined.lease("a")
		confined.refuses(valid.Submit(other, "b"), contract.CodeForbidden, "coordinate")
		confined.refuses(valid.Claim(other), contract.CodeForbidden, "coordinate")
		confined.refuses(valid.SetPolicy(tenant, 0), contract.CodeForbidden, "admin")
		planner.refuses(valid.Claim(tenant), contract.CodeForbidden, "coordinate")
		planner.setPolicy(valid.SetPolicy(tenant, 0), contract.LaneAccepted)
	},
	"no tenant gets another's item or hold": func(w world) {
		l := w.reserved("a")
		w.submit("ready")
		w.setPolicy(valid.SetPolicy(other, 0), contract.LaneAccepted)
		w.refuses(contract.GetWorkItemRequest{TenantRef: other, WorkItemID: "a"}, contract.CodeNotFound, "no work item")
		require.Empty(w.t, w.drain(only("ready"), func(r *claiming) { r.TenantRef = other }))
		stolen := changed(l.item, func(l *contract.WorkItemLease) { l.Tenant = other })
		require.Equal(w.t, new(contract.RenewFenced), w.renew(stolen).Reason)
		require.Equal(w.t, contract.TransitionFenced, must[contract.DeferWorkItemResult](w, deferral(stolen, w.now())).Status)
		w.moves(valid.Commit(stolen, contract.WorkFailed), contract.TransitionMissing)
		w.moves(contract.CancelWorkItemRequest{Tenant: other, WorkItemID: "ready", IdempotencyKey: valid.Key()}, contract.TransitionMissing)

		require.Equal(w.t, contract.QueryDevelopmentLaneResult{Decision: contract.LaneNotFound},
			must[contract.QueryDevelopmentLaneResult](w, contract.QueryDevelopmentLaneRequest{TenantRef: other, HoldID: l.hold.HoldID}))
		status := w.status(func(r *listing) { r.TenantRef, r.HoldID = other, &l.hold.HoldID })
		require.Empty(w.t, status.Holds)
		require.Equal(w.t, []uint64{0, 1}, []uint64{status.Counters.TenantCount, status.Counters.GlobalCount})
	},
}
