package system

import (
	"flag"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

var (
	soakKills = flag.Int("soak-kills", 3, "how often the soak kills the server during a run; the full soak is 200")
	soakSeed  = flag.Uint64("soak-seed", 1, "the seed of the soak's and the model test's choices")
)

func TestRecordStaysTrueThroughRandomKills(t *testing.T) {
	t.Parallel()
	r, random, ends := newRig(t, ""), rand.New(rand.NewPCG(*soakSeed, 0)), map[string]int{}
	optimize := func(g *client.Graph, id string) (contract.OperationEnvelope, error) {
		return g.SubmitOptimize(t.Context(), contract.OptimizeRequest{OperationID: id})
	}
	for kill := range *soakKills {
		// An undisturbed run shows that the server has recovered, and how long a run takes just now.
		r.fragment()
		began := time.Now()
		id := r.submit()
		r.until("the run ended", func() bool { return r.record().Active == nil })
		span := time.Since(began)
		require.NotEmpty(t, r.requireEnd(id, contract.StateSucceeded, "").PublishedCommit)

		r.fragment()
		id, g, told := client.NewOperationID(), r.graph("scheduler"), make(chan bool, 1)
		go func() {
			_, err := optimize(g, id)
			told <- err == nil
		}()
		time.Sleep(time.Duration(random.Float64() * float64(span)))
		r.kill()
		accepted, left := <-told, "absent"
		if entry := r.record().Find(id); entry != nil {
			left = string(entry.State)
		}
		if random.IntN(10) == 0 {
			starting := start(t, serverEnv(), "serve", "--root", r.root, "--bind=127.0.0.1:0", "--temporal-bind=127.0.0.1:0", "--ui-bind=127.0.0.1:0")
			time.Sleep(time.Duration(random.Float64() * float64(time.Second)))
			starting.signal(syscall.SIGKILL)
			ends["also killed while starting"]++
		}

		r.serve()
		operation := r.requireTruth(id)
		if operation == nil {
			require.False(t, accepted, "an accepted operation was forgotten")
			ends[left]++
			continue
		}
		if ends[left+" -> "+string(operation.State)]++; left == "accepted" || left == "running" {
			require.Equal(t, contract.StateInterrupted, operation.State)
		}
		repeated, err := optimize(r.graph("scheduler"), id)
		require.NoError(t, err)
		require.Equal(t, operation, repeated.Operation)
		if kill%20 == 19 {
			t.Logf("after %d kills: %v", kill+1, ends)
		}
	}
	r.requireRecovered()
	t.Logf("%d kills: %v", *soakKills, ends)
}
