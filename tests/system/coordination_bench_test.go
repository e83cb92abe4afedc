package system

import (
	"errors"
	"flag"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	valid "github.com/graphkeep/graphkeep/internal/coordination/coordinationtest"
)

var finishedItems = flag.Int("finished-items", 100_000, "the finished work items in BenchmarkClaimAmongMany")

const readyItems = 4000

// fillQueue submits items to a tenant, and cancels each one if they are to be finished.
func fillQueue(b *testing.B, g *client.Graph, tenant string, n int, finished bool) {
	shareOut(b, n, func(int) error {
		request := valid.Submit(tenant, "")
		request.WorkItemID = nil
		item, err := g.SubmitWorkItem(b.Context(), request)
		if err == nil && finished {
			_, err = g.CancelWorkItem(b.Context(), contract.CancelWorkItemRequest{Tenant: tenant, WorkItemID: item.WorkItemID, IdempotencyKey: valid.Key()})
		}
		return err
	})
}

func claimOne(b *testing.B, g *client.Graph, tenant string) (contract.ClaimWorkItemResult, error) {
	claim, err := g.ClaimWorkItem(b.Context(), valid.Claim(tenant))
	if err == nil && !claim.Claimed {
		err = errors.New("nothing was claimed")
	}
	return claim, err
}

// BenchmarkClaimRate times queueClients callers who empty a queue, on a cluster with a policy.
func BenchmarkClaimRate(b *testing.B) {
	s := serveRoot(b, newRoot(b, 0), nil)
	g := queueClient(b, s)
	for b.Loop() {
		b.StopTimer()
		tenant := valid.Key()
		fillQueue(b, g, tenant, readyItems, false)
		b.StartTimer()
		shareOut(b, readyItems, func(int) error {
			_, err := claimOne(b, g, tenant)
			return err
		})
	}
	b.ReportMetric(float64(b.N*readyItems)/b.Elapsed().Seconds(), "claims/s")
	s.signal(syscall.SIGTERM)
}

// BenchmarkClaimAmongMany claims in turn from a short queue and a long one, each on its own
// server. An untimed deferral puts each item back, so that the queues keep their lengths.
func BenchmarkClaimAmongMany(b *testing.B) {
	short, long := queueClient(b, serveRoot(b, newQueueSite(b).root, nil)), queueClient(b, serveRoot(b, newQueueSite(b).root, nil))
	fillQueue(b, short, "t", 100, false)
	fillQueue(b, long, "t", *finishedItems, true)
	fillQueue(b, long, "t", readyItems, false)
	var took [2][]time.Duration
	for b.Loop() {
		for i, g := range []*client.Graph{short, long} {
			began := time.Now()
			claim, err := claimOne(b, g, "t")
			took[i] = append(took[i], time.Since(began))
			require.NoError(b, err)
			// The server refuses a time that has passed, which a stall can bring about.
			for pause := 20 * time.Millisecond; ; pause *= 2 {
				until := uint64(time.Now().Add(pause).UnixMilli())
				if _, err = g.DeferWorkItem(b.Context(), contract.DeferWorkItemRequest{WorkItemLease: valid.Lease("t", claim), NextRetryAtMS: until, IdempotencyKey: valid.Key()}); err == nil {
					break
				}
				require.ErrorContains(b, err, "next_retry_at_ms")
			}
		}
	}
	for i, unit := range []string{"µs-among-few", "µs-among-many"} {
		slices.Sort(took[i])
		b.ReportMetric(float64(took[i][len(took[i])/2].Microseconds()), unit)
	}
}
