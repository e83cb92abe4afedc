package coordination

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
	"github.com/graphkeep/graphkeep/internal/coordination/rules"
	"github.com/graphkeep/graphkeep/internal/coordination/store"
)

var seeds = flag.Uint64("seeds", 2, "the number of random sequences in each property test")

// forEachSeed gives each seed an empty graph on both stores.
func forEachSeed(t *testing.T, run func(world, *rand.Rand)) {
	onBothStores(t, func(t *testing.T, b backend) {
		w := b.site(t).start(t)
		for seed := range *seeds {
			if testing.Short() && seed > 0 {
				break
			}
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { run(w.empty(t), rand.New(rand.NewPCG(seed, 0))) })
		}
	})
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func TestCountersEqualARecountAndNoKeyIsHeldTwice(t *testing.T) {
	forEachSeed(t, func(w world, r *rand.Rand) {
		for _, name := range []string{tenant, other} {
			w.setPolicy(changed(valid.SetPolicy(name, 0), limiting("HostCountLimit", 2), limiting("OwnerRetainedDiskBytes", 900)), contract.LaneAccepted)
		}
		var lanes, open []*lane
		states := map[contract.DevelopmentLaneState]bool{}
		for step := range 150 {
			if len(open) == 0 || r.IntN(4) == 0 {
				if l := randomLane(w, r); l.hold != nil {
					lanes, open = append(lanes, l), append(open, l)
				}
			} else {
				l := pick(r, open...)
				randomCall(l, r)
				states[l.look().State] = true
			}
			if step%50 == 49 {
				_, err := Rotate(w.service.life, w.Options)
				require.NoError(w.t, err)
			}
			recount(w, lanes)
			open = slices.DeleteFunc(open, func(l *lane) bool { return l.hold.State == contract.HoldCleaned })
		}
		require.Len(w.t, states, 4, "the sequence is too tame")
	})
}

// randomLane tries to reserve a lane whose names are likely to be those of others.
func randomLane(w world, r *rand.Rand) *lane {
	name := func(n int) string { return fmt.Sprint(r.IntN(n)) }
	i := valid.Intent(pick(r, tenant, other), valid.Key())
	i.OwnerID, i.SessionID, i.WorkspaceRef, i.RepositoryID, i.HostRef = name(2), name(3), name(2), name(2), name(2)
	i.LaneID, i.Branch, i.WorktreeLocator, i.PredictedDiskBytes, i.TTLMS = name(8), name(4), name(3), 1+r.Uint64N(200), pick[uint64](r, 1000, 2*valid.LeaseMS)
	request := valid.SubmitLane(valid.Key(), i)
	request.MaxAttempts = 1 + r.Uint64N(2)
	must[contract.SubmitWorkItemResult](w, request)
	claim := w.claim(only(*request.WorkItemID), func(c *claiming) { c.TenantRef, c.WorkerRef = i.TenantRef, i.OwnerID })
	l := &lane{world: w, intent: i, item: valid.Lease(i.TenantRef, claim), lease: valid.LaneLease(i.TenantRef, claim)}
	l.hold = must[contract.DevelopmentLaneResult](w, l.reservation()).Hold
	return l
}

func randomCall(l *lane, r *rand.Rand) {
	l.lease.LeaseEpoch, l.lease.FencingToken = l.hold.LeaseEpoch, l.hold.FencingToken
	l.wait(pick[int64](r, 0, 0, 0, 500, 500, valid.LeaseMS/2))
	request := pick(r,
		func() any { return l.observation(r.Uint64N(9), r.Uint64N(400)) },
		func() any { return l.observation(l.now(), l.hold.ObservedDiskBytes+r.Uint64N(200)) },
		func() any { return l.renewal(5000) },
		func() any { return l.finishing(contract.ItemSucceeded) },
		func() any { return l.reservation() },
		func() any { return l.cleaning() },
		func() any { return l.cleaning() },
		func() any { return valid.Commit(l.item, contract.WorkSucceeded) },
		func() any {
			return pick[any](r, retry(l.item), deferral(l.item, l.now()), valid.Commit(l.item, contract.WorkFailed))
		},
		func() any { return setting(cancel(l.item.WorkItemID), "Tenant", l.item.Tenant) },
		func() any { return valid.Claim(l.item.Tenant) },
	)()
	if _, err := l.try(request); err != nil {
		require.ErrorContains(l.t, err, "active lane hold")
	}
}

// recount adds up the holds as callers see them, and compares every counter that any of them ever touched.
func recount(w world, lanes []*lane) {
	holds := map[string]contract.DevelopmentLaneHold{}
	for _, name := range []string{tenant, other} {
		for _, hold := range w.status(func(r *listing) { r.TenantRef = name }).Holds {
			holds[hold.HoldID] = hold
		}
	}
	require.Len(w.t, holds, len(lanes))
	groups := func(i intent) []string {
		t := i.TenantRef
		return []string{t, t + " owner " + i.OwnerID, t + " session " + i.SessionID, t + " workspace " + i.WorkspaceRef, t + " repository " + i.RepositoryID, t + " host " + i.HostRef, ""}
	}
	sums, held := map[string]rules.Usage{}, map[[4]string]bool{}
	for _, l := range lanes {
		i, hold := l.intent, holds[l.hold.HoldID]
		l.hold = &hold
		if hold.State == contract.HoldCleaned {
			continue
		}
		for _, group := range groups(i) {
			sum := sums[group]
			if hold.State == contract.HoldActive {
				sum.Holds, sum.Predicted, sum.Observed = sum.Holds+1, sum.Predicted+hold.PredictedDiskBytes, sum.Observed+hold.ObservedDiskBytes
			} else {
				sum.Retained += max(hold.PredictedDiskBytes, hold.ObservedDiskBytes)
			}
			sums[group] = sum
		}
		for _, key := range [][4]string{{"lane", i.TenantRef, i.LaneID}, {"branch", i.TenantRef, i.RepositoryID, i.Branch}, {"place", i.HostRef, i.WorkspaceRef, i.WorktreeLocator}} {
			require.False(w.t, held[key], "%q is held twice", key)
			held[key] = true
		}
	}
	counted, seen := map[string]rules.Usage{}, map[string]bool{}
	require.NoError(w.t, w.service.store.Load().Do(w.service.life, store.Graph{Lifetime: w.caller.Graph.Lifetime}, func(tx *store.Tx) error {
		for _, l := range lanes {
			if names := groups(l.intent); slices.ContainsFunc(names, func(name string) bool { return !seen[name] }) {
				for scope, usage := range tx.Rivals(l.reservation()).Usage {
					if seen[names[scope]] = true; usage != (rules.Usage{}) {
						counted[names[scope]] = usage
					}
				}
			}
		}
		return nil
	}))
	require.Equal(w.t, sums, counted)
}

// scanned is an item in the plainest queue that follows the protocol: one that reads every item at each claim.
type scanned struct {
	submission
	lease                            contract.WorkItemLease
	created, until, retryAt, attempt uint64
	leased, ended                    bool
}

func scan(items []*scanned, request claiming, now uint64) (changed []string, inFlight uint64, winner *scanned) {
	var candidates []*scanned
	for _, item := range items {
		switch id := *item.WorkItemID; {
		case item.ended:
		case item.leased && item.until > now:
			inFlight++
		case request.WorkItemID != nil && *request.WorkItemID != id:
		case item.leased && item.attempt >= item.MaxAttempts:
			item.ended, changed = true, append(changed, id)
		case (request.QueueRef == nil || *request.QueueRef == item.Kind) && item.retryAt <= now && (item.DeadlineUnix == nil || *item.DeadlineUnix >= float64(now)/1000):
			candidates = append(candidates, item)
		}
	}
	if slices.Sort(changed); inFlight >= request.MaxTenantInFlight || len(candidates) == 0 {
		return changed, inFlight, nil
	}
	deadline := func(item *scanned) float64 { return *cmp.Or(item.DeadlineUnix, new(math.Inf(1))) }
	winner = slices.MinFunc(candidates, func(a, b *scanned) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(deadline(a), deadline(b)), cmp.Compare(a.created, b.created), cmp.Compare(*a.WorkItemID, *b.WorkItemID))
	})
	winner.leased, winner.until, winner.attempt = true, now+request.LeaseMS, winner.attempt+1
	return append(changed, *winner.WorkItemID), inFlight + 1, winner
}

func TestClaimsMatchAScanOfEveryItem(t *testing.T) {
	forEachSeed(t, func(w world, r *rand.Rand) {
		var items []*scanned
		for step := range 400 {
			w.wait(pick[int64](r, 0, 0, 500))
			if step < 5 || r.IntN(4) == 0 {
				request := valid.Submit(tenant, fmt.Sprint(r.IntN(100), "-", step))
				request.Kind, request.Priority, request.MaxAttempts = pick(r, "a", "b"), r.Int64N(3)-1, 1+r.Uint64N(3)
				request.DeadlineUnix = pick(r, nil, new(float64(w.now()+500*r.Uint64N(20))/1000))
				must[contract.SubmitWorkItemResult](w, request)
				items = append(items, &scanned{submission: request, created: w.now()})
				continue
			}
			item := pick(r, items[max(0, len(items)-10):]...)
			switch live := item.leased && !item.ended && item.until > w.now(); {
			case live && r.IntN(3) == 0:
				item.until = *w.renew(item.lease).LeaseExpiresAtMS
			case live && r.IntN(2) == 0:
				item.leased, item.retryAt, item.attempt = false, w.now()+1000, item.attempt-1
				must[contract.DeferWorkItemResult](w, deferral(item.lease, item.retryAt))
			case live:
				item.leased, item.retryAt, item.ended = false, w.now()+1000<<(item.attempt-1), item.attempt == item.MaxAttempts
				must[contract.WorkItemTransition](w, retry(item.lease))
			case !item.ended && r.IntN(10) == 0:
				item.ended = true
				w.moves(cancel(*item.WorkItemID), contract.TransitionCancelled)
			default:
				request := valid.Claim(tenant)
				request.WorkItemID, request.QueueRef = pick(r, nil, nil, item.WorkItemID), pick(r, nil, nil, new("a"))
				request.LeaseMS, request.MaxTenantInFlight = 500*(1+r.Uint64N(8)), 1+r.Uint64N(12)
				changed, inFlight, winner := scan(items, request, w.now())
				claim := must[contract.ClaimWorkItemResult](w, request)
				require.Equal(w.t, []any{fmt.Sprint(changed), inFlight, winner != nil}, []any{fmt.Sprint(claim.ChangedWorkItemIDs), *claim.TenantInFlight, claim.Claimed}, "step %d", step)
				if winner != nil {
					winner.lease = valid.Lease(tenant, claim)
				}
			}
		}
	})
}
