package system

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

// modelCall is a request. Ids are numbered from 1, in the order of their times.
type modelCall struct {
	verb string
	id   int
	// hold tells requests under one id apart.
	hold uint64
}

// modelAnswer is a refusal, or what a caller sees of an operation: the zero value for an unknown one.
type modelAnswer struct {
	refusal string
	// state is "running" for accepted too. by is who cancelled.
	state, by string
}

type modelOperation struct {
	id        int
	hold      uint64
	state, by string
}

// modelRecord is the whole specification that the test holds a server against.
type modelRecord struct {
	active modelOperation
	// ended has the newest first.
	ended     [32]modelOperation
	mark      int
	deploying bool
}

func (m modelRecord) end(state string) modelRecord {
	m.mark = max(m.mark, m.ended[len(m.ended)-1].id)
	copy(m.ended[1:], m.ended[:])
	m.active.state = state
	m.ended[0], m.active = m.active, modelOperation{}
	return m
}

// futures lists where the active run may have got to by itself.
func (m modelRecord) futures() []modelRecord {
	switch {
	case m.active.id == 0:
		return []modelRecord{m}
	case m.active.state == "publishing":
		return []modelRecord{m, m.end("succeeded")}
	case m.active.by != "":
		return []modelRecord{m, m.end("cancelled")}
	}
	publishing := m
	publishing.active.state = "publishing"
	return append(publishing.futures(), m)
}

func (m modelRecord) find(id int) modelOperation {
	for _, operation := range append(m.ended[:], m.active) {
		if operation.id == id {
			return operation
		}
	}
	return modelOperation{}
}

func (m modelRecord) step(call modelCall) (modelRecord, modelAnswer) {
	cancel := func(by string) {
		if m.active.id != 0 && m.active.by == "" {
			m.active.by = by
		}
	}
	switch known := m.find(call.id); {
	case call.verb == "begin deployment":
		m.deploying = true
		cancel("operator")
		return m, modelAnswer{}
	case call.verb == "end deployment" && m.deploying:
		m.deploying = false
		return m, modelAnswer{}
	case call.verb == "end deployment":
		return m, modelAnswer{refusal: "not begun"}
	case call.verb == "cancel" && m.active.id == call.id:
		cancel("scheduler")
	case call.verb != "submit", known.id != 0 && known.hold == call.hold:
	case known.id != 0:
		return m, modelAnswer{refusal: "mismatch"}
	case m.deploying:
		return m, modelAnswer{refusal: "outstanding"}
	case call.id <= m.mark:
		return m, modelAnswer{refusal: "expired"}
	case m.active.id != 0:
		return m, modelAnswer{refusal: "is active"}
	default:
		m.active = modelOperation{id: call.id, hold: call.hold, state: "running"}
	}
	return m, modelAnswer{state: m.find(call.id).state, by: m.find(call.id).by}
}

var recordModel = (&porcupine.NondeterministicModel{
	Init: func() []any { return []any{modelRecord{}} },
	Step: func(state, call, answer any) (next []any) {
		// The specification lets a submission be turned away while another is being admitted.
		if answer.(modelAnswer).refusal == "is admitting" {
			return []any{state}
		}
		for _, future := range state.(modelRecord).futures() {
			if after, expected := future.step(call.(modelCall)); expected == answer {
				next = append(next, after)
			}
		}
		return next
	},
	Equal: func(a, b any) bool { return a == b },
}).ToModel()

func modelAnswerOf(envelope contract.OperationEnvelope, err error) (answer modelAnswer) {
	if err != nil {
		for _, refusal := range []string{"mismatch", "outstanding", "expired", "is active", "is admitting"} {
			if strings.Contains(err.Error(), refusal) {
				return modelAnswer{refusal: refusal}
			}
		}
		return modelAnswer{refusal: err.Error()}
	}
	if operation := envelope.Operation; operation != nil {
		if answer.state = strings.Replace(string(operation.State), "accepted", "running", 1); operation.CancellationRequest != nil {
			answer.by = operation.CancellationRequest.By
		}
	}
	return answer
}

func TestConcurrentCallsAreLinearizable(t *testing.T) {
	t.Parallel()
	const clients = 4
	r, began, ids := newRig(t, ""), time.Now(), make([]string, 1000)
	for i := range ids {
		ids[i] = idDated(began.Add(time.Duration(i-len(ids)) * time.Second))
	}
	var mu sync.Mutex
	var history []porcupine.Operation
	note := func(do func() modelAnswer, calls ...modelCall) modelAnswer {
		called := time.Since(began)
		answer := do()
		returned := time.Since(began)
		mu.Lock()
		defer mu.Unlock()
		for _, call := range calls {
			history = append(history, porcupine.Operation{Input: call, Output: answer, Call: int64(called), Return: int64(returned)})
		}
		return answer
	}

	enoughEvicted := func() bool {
		mark := r.record().MarkMS
		return mark != nil && *mark >= ulid.MustParse(ids[5]).Time()
	}
	var newest atomic.Int32
	var callers sync.WaitGroup
	for caller := range clients {
		callers.Go(func() {
			g, random, schema := r.graph("scheduler"), rand.New(rand.NewPCG(*soakSeed, uint64(caller))), testSchema
			for latest := 0; !enoughEvicted() && time.Since(began) < 3*patience; latest = int(newest.Load()) {
				time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
				call := modelCall{verb: []string{"submit", "submit", "submit", "lookup", "lookup", "cancel"}[random.IntN(6)], hold: 60_000 + uint64(random.IntN(8)/7)}
				call.id = max(1, []int{latest, latest + 1, latest + 1, latest + 2, random.IntN(latest + 1), latest - 36}[random.IntN(6)])
				switch roll := random.IntN(12); {
				// Every third run is left in peace, so that some succeed however slow the machine.
				case latest%3 == 0 && (caller == 0 && roll == 0 || call.verb == "cancel"), call.id%3 == 0 && call.verb == "cancel":
				case caller == 0 && roll == 0:
					schema += fmt.Sprintf("  Link%d: {from: Person, to: City}\n", len(schema))
					note(func() modelAnswer {
						_, err := r.tryDeploy(declaring(schema, "g"))
						return modelAnswerOf(contract.OperationEnvelope{}, err)
					}, modelCall{verb: "begin deployment"}, modelCall{verb: "end deployment"})
				case caller == 1 && roll < 2:
					r.fragment()
				case call.verb == "lookup":
					note(func() modelAnswer { return modelAnswerOf(g.Lookup(t.Context(), ids[call.id])) }, call)
				case call.verb == "cancel":
					note(func() modelAnswer { return modelAnswerOf(g.Cancel(t.Context(), ids[call.id])) }, call)
				default:
					answer := note(func() modelAnswer {
						return modelAnswerOf(g.SubmitOptimize(t.Context(), contract.OptimizeRequest{OperationID: ids[call.id], MaxGateHoldMS: &call.hold}))
					}, call)
					if answer.state != "" && call.id > latest {
						newest.CompareAndSwap(int32(latest), int32(latest+1))
					}
				}
			}
		})
	}
	callers.Wait()

	seen := map[string]int{}
	for _, operation := range history {
		answer := operation.Output.(modelAnswer)
		seen[operation.Input.(modelCall).verb+": "+answer.refusal+answer.state]++
	}
	t.Logf("%d calls: %v", len(history), seen)
	require.NotZero(t, seen["lookup: succeeded"])
	require.NotZero(t, seen["lookup: cancelled"])
	require.True(t, enoughEvicted())
	require.True(t, porcupine.CheckOperations(recordModel, history), "the history is not linearizable")

	evicted := slices.IndexFunc(ids[1:], func(id string) bool { return r.record().Find(id) == nil }) + 1
	end := int64(time.Since(began))
	require.False(t, porcupine.CheckOperations(recordModel, append(history, porcupine.Operation{
		Input: modelCall{verb: "submit", id: evicted}, Output: modelAnswer{state: "running"}, Call: end, Return: end + 1,
	})), "the model lets an evicted id run again")
	for _, id := range ids[1 : newest.Load()+3] {
		require.LessOrEqual(t, len(r.commitsOf(id)), 1)
	}
}

func TestSixtyFourClientsRace(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	// A second front end shares nothing with the first but the root and Temporal.
	servers := []*served{r.served, serveRoot(t, r.root, r.faults.env, "--temporal", r.Temporal)}
	for _, distinct := range []bool{false, true} {
		r.fragment()
		held, commits, shared := r.faults.stallBefore(writesFragment), len(r.data.Log()), client.NewOperationID()
		answers, errs := make([]contract.OperationEnvelope, 64), make([]error, 64)
		var clients sync.WaitGroup
		for i := range answers {
			id := shared
			if distinct {
				id = client.NewOperationID()
			}
			clients.Go(func() {
				answers[i], errs[i] = servers[i%2].graph("scheduler").SubmitOptimize(t.Context(), contract.OptimizeRequest{OperationID: id})
			})
		}
		clients.Wait()

		held.await()
		winner, accepted := r.record().Active, 0
		for i, err := range errs {
			if refusal, refused := errors.AsType[*contract.Error](err); refused && distinct {
				require.Equal(t, codeOfStatus[http.StatusTooManyRequests], refusal.Code, refusal.Message)
				require.Contains(t, refusal.Message, winner.OperationID)
				continue
			}
			require.NoError(t, err)
			require.Equal(t, winner.Nonce, answers[i].Operation.Nonce, "two runs at once")
			accepted++
		}
		require.Equal(t, map[bool]int{false: 64, true: 1}[distinct], accepted)
		held.release()
		r.requireEnd(winner.OperationID, contract.StateSucceeded, "")
		require.Len(t, r.data.Log(), commits+1)
	}
	require.Len(t, r.record().Entries(), 2)
}
