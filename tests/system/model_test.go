package system

import (
	"context"
	"errors"
	"fmt"
	"math"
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
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

// modelTables are the tables that a modelRequest can name.
var modelTables = []string{"node:City", "node:Person", "edge:Knows", "edge:A", "edge:B", "edge:C", "edge:D", "edge:E"}

// modelRequest tells requests under one id apart.
type modelRequest struct {
	hold uint64
	// tables has a bit for each of modelTables. With all of them, the request names none.
	tables uint8
}

func (r modelRequest) under(id string) contract.OptimizeRequest {
	request := contract.OptimizeRequest{OperationID: id, MaxGateHoldMS: &r.hold}
	for i, key := range modelTables {
		if r.tables != math.MaxUint8 && r.tables&(1<<i) != 0 {
			request.Tables = append(request.Tables, key)
		}
	}
	return request
}

// modelCall is a request. Ids are numbered from 1, in the order of their times.
type modelCall struct {
	verb    string
	id      int
	request modelRequest
}

// modelAnswer is a refusal, or what a caller sees of an operation: the zero value for an unknown one.
type modelAnswer struct {
	refusal string
	// state is "running" for accepted too. by is who cancelled.
	state, by string
}

type modelOperation struct {
	id        int
	request   modelRequest
	state, by string
}

// modelRecord is the whole specification that the test holds a server against.
type modelRecord struct {
	slots  int
	active [4]modelOperation
	// ended has the newest first.
	ended     [32]modelOperation
	mark      int
	deploying bool
}

func newestFirst(a, b modelOperation) int { return b.id - a.id }

func (m modelRecord) end(slot int, state string) modelRecord {
	m.mark = max(m.mark, m.ended[len(m.ended)-1].id)
	copy(m.ended[1:], m.ended[:])
	m.active[slot].state = state
	m.ended[0], m.active[slot] = m.active[slot], modelOperation{}
	if m.slots > 1 {
		// No caller sees the order in which runs ended, so each order would be a state to try.
		// The test of several slots stops before an eviction, which alone depends on it.
		slices.SortFunc(m.ended[:], newestFirst)
	}
	return m
}

// futures lists where the runs from a slot on may have got to by themselves.
func (m modelRecord) futures(slot int) []modelRecord {
	if slot == m.slots {
		return []modelRecord{m}
	}
	futures := m.futures(slot + 1)
	switch run := m.active[slot]; {
	case run.id == 0:
		return futures
	case run.state == "publishing":
		return append(futures, m.end(slot, "succeeded").futures(slot+1)...)
	case run.by != "":
		return append(futures, m.end(slot, "cancelled").futures(slot+1)...)
	}
	m.active[slot].state = "publishing"
	return append(futures, m.futures(slot)...)
}

func (m modelRecord) find(id int) modelOperation {
	for _, operation := range slices.Concat(m.ended[:], m.active[:]) {
		if operation.id == id {
			return operation
		}
	}
	return modelOperation{}
}

func (m modelRecord) cancel(by string, chosen func(id int) bool) modelRecord {
	for slot, run := range m.active {
		if run.id != 0 && run.by == "" && chosen(run.id) {
			m.active[slot].by = by
		}
	}
	return m
}

func (m modelRecord) step(call modelCall) (modelRecord, modelAnswer) {
	last := &m.active[m.slots-1]
	slices.SortFunc(m.active[:], newestFirst)
	overlaps := func(run modelOperation) bool { return run.request.tables&call.request.tables != 0 }
	switch known := m.find(call.id); {
	case call.verb == "begin deployment":
		m.deploying = true
		return m.cancel("operator", func(int) bool { return true }), modelAnswer{}
	case call.verb == "end deployment" && m.deploying:
		m.deploying = false
		return m, modelAnswer{}
	case call.verb == "end deployment":
		return m, modelAnswer{refusal: "not begun"}
	case call.verb == "cancel":
		m = m.cancel("scheduler", func(id int) bool { return id == call.id })
	case call.verb != "submit", known.id != 0 && known.request == call.request:
	case known.id != 0:
		return m, modelAnswer{refusal: "mismatch"}
	case m.deploying:
		return m, modelAnswer{refusal: "outstanding"}
	case call.id <= m.mark:
		return m, modelAnswer{refusal: "expired"}
	case last.id != 0, slices.ContainsFunc(m.active[:], overlaps):
		return m, modelAnswer{refusal: "is active"}
	default:
		*last = modelOperation{id: call.id, request: call.request, state: "running"}
	}
	return m, modelAnswer{state: m.find(call.id).state, by: m.find(call.id).by}
}

func recordModel(slots int) porcupine.Model {
	return (&porcupine.NondeterministicModel{
		Init: func() []any { return []any{modelRecord{slots: slots}} },
		Step: func(state, call, answer any) (next []any) {
			// The specification lets a submission be turned away while another is being admitted.
			if answer.(modelAnswer).refusal == "is admitting" {
				return []any{state}
			}
			for _, future := range state.(modelRecord).futures(0) {
				if after, expected := future.step(call.(modelCall)); expected == answer {
					next = append(next, after)
				}
			}
			return next
		},
		Equal: func(a, b any) bool { return a == b },
	}).ToModel()
}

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

// trial is callers who submit, look up, cancel, write and deploy at random, and what each was answered.
type trial struct {
	*rig
	slots  int
	began  time.Time
	ids    []string
	schema string
	// tablesOf chooses the tables that go with an id.
	tablesOf func(id int) uint8
	// newest is the highest id that the callers know to have been accepted.
	newest atomic.Int32

	mu      sync.Mutex
	history []porcupine.Operation
}

func newTrial(r *rig, slots int, tablesOf func(id int) uint8) *trial {
	tr := &trial{rig: r, slots: slots, began: time.Now(), schema: testSchema, tablesOf: tablesOf}
	tr.ids = make([]string, 1000)
	for i := range tr.ids {
		tr.ids[i] = idDated(tr.began.Add(time.Duration(i-len(tr.ids)) * time.Second))
	}
	for _, key := range modelTables[3:] {
		tr.schema += fmt.Sprintf("  %s: {from: Person, to: City}\n", strings.TrimPrefix(key, "edge:"))
	}
	r.deploy(declaring(tr.schema, "g"))
	return tr
}

func (tr *trial) note(do func() (contract.OperationEnvelope, error), calls ...modelCall) modelAnswer {
	called := int64(time.Since(tr.began))
	answer := modelAnswerOf(do())
	returned := int64(time.Since(tr.began))
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, call := range calls {
		tr.history = append(tr.history, porcupine.Operation{Input: call, Output: answer, Call: called, Return: returned})
	}
	return answer
}

// inPeace is true of a third of the runs, which nothing cancels, so that some succeed however slow the machine.
func (tr *trial) inPeace(id int) bool { return id/tr.slots%3 == 0 }

// act makes one random call.
func (tr *trial) act(caller int, random *rand.Rand) {
	g, ctx, latest := tr.graph("scheduler"), tr.t.Context(), int(tr.newest.Load())
	call := modelCall{verb: []string{"submit", "submit", "submit", "lookup", "lookup", "cancel"}[random.IntN(6)]}
	ids := []int{latest, latest + 1, latest + 1, latest + 2, random.IntN(latest + 1), latest - 36}
	call.id = max(1, ids[random.IntN(len(ids))])
	call.request = modelRequest{hold: 60_000 + uint64(random.IntN(8)/7), tables: tr.tablesOf(call.id)}
	id := tr.ids[call.id]
	switch roll := random.IntN(12); {
	case tr.inPeace(latest) && caller == 0 && roll == 0, tr.inPeace(call.id) && call.verb == "cancel":
	case caller == 0 && roll == 0:
		tr.schema += fmt.Sprintf("  Link%d: {from: Person, to: City}\n", len(tr.schema))
		tr.note(func() (contract.OperationEnvelope, error) {
			_, err := tr.tryDeploy(declaring(tr.schema, "g"))
			return contract.OperationEnvelope{}, err
		}, modelCall{verb: "begin deployment"}, modelCall{verb: "end deployment"})
	case caller == 1 && roll < 2:
		tr.fragment()
	case call.verb == "lookup":
		tr.note(func() (contract.OperationEnvelope, error) { return g.Lookup(ctx, id) }, call)
	case call.verb == "cancel":
		tr.note(func() (contract.OperationEnvelope, error) { return g.Cancel(ctx, id) }, call)
	default:
		submit := func() (contract.OperationEnvelope, error) { return g.SubmitOptimize(ctx, call.request.under(id)) }
		if tr.note(submit, call).state != "" && call.id > latest {
			tr.newest.CompareAndSwap(int32(latest), int32(latest+1))
		}
	}
}

// follow looks up the operations from an id on, and returns the first that has not ended. Each run whose end
// nobody has seen multiplies the states that the checker must try.
func (tr *trial) follow(id int) int {
	for ; id <= int(tr.newest.Load()); id++ {
		g := tr.graph("scheduler")
		lookup := func() (contract.OperationEnvelope, error) { return g.Lookup(tr.t.Context(), tr.ids[id]) }
		if state := tr.note(lookup, modelCall{verb: "lookup", id: id}).state; state == "running" || state == "publishing" {
			break
		}
	}
	return id
}

// run has four callers act until there has been enough, and holds their answers against the model.
func (tr *trial) run(enough func() bool) {
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(*soakSeed, uint64(caller)))
			for open := 1; !enough() && time.Since(tr.began) < 3*patience; {
				time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
				tr.act(caller, random)
				if caller == 3 {
					open = tr.follow(open)
				}
			}
		})
	}
	callers.Wait()

	seen := map[string]int{}
	for _, operation := range tr.history {
		answer := operation.Output.(modelAnswer)
		seen[operation.Input.(modelCall).verb+": "+answer.refusal+answer.state]++
	}
	tr.t.Logf("%d calls in %s: %v", len(tr.history), time.Since(tr.began), seen)
	require.NotZero(tr.t, seen["lookup: succeeded"]+seen["submit: succeeded"])
	require.NotZero(tr.t, seen["lookup: cancelled"]+seen["submit: cancelled"])
	require.NotZero(tr.t, seen["submit: is active"])
	require.True(tr.t, enough())
	require.True(tr.t, porcupine.CheckOperations(recordModel(tr.slots), tr.history), "the history is not linearizable")
	for _, id := range tr.ids[1 : tr.newest.Load()+3] {
		require.LessOrEqual(tr.t, len(tr.commitsOf(id)), 1)
	}
}

func TestConcurrentCallsAreLinearizable(t *testing.T) {
	t.Parallel()
	tr := newTrial(newRig(t, ""), 1, func(int) uint8 { return math.MaxUint8 })
	tr.run(func() bool {
		mark := tr.record().MarkMS
		return mark != nil && *mark >= ulid.MustParse(tr.ids[5]).Time()
	})

	evicted := slices.IndexFunc(tr.ids[1:], func(id string) bool { return tr.record().Find(id) == nil }) + 1
	end := int64(time.Since(tr.began))
	require.False(t, porcupine.CheckOperations(recordModel(1), append(tr.history, porcupine.Operation{
		Input: modelCall{verb: "submit", id: evicted}, Output: modelAnswer{state: "running"}, Call: end, Return: end + 1,
	})), "the model lets an evicted id run again")
}

func TestCallsOnFourSlotsAreLinearizable(t *testing.T) {
	t.Parallel()
	// Most ids have a table that none of their neighbours has. Every seventh shares one, and every 13th takes all.
	tr := newTrial(newRig(t, "", fourSlots), 4, func(id int) uint8 {
		if id%13 == 0 {
			return math.MaxUint8
		} else if id%7 == 0 {
			return 1<<(id%8) | 1<<((id-1)%8)
		}
		return 1 << (id % 8)
	})
	var most, shared atomic.Int32
	tr.faults.intercept(func(ctx context.Context, call storagetest.Call, do func() error) error {
		if !writesRecord(call) {
			return do()
		}
		if err := do(); err != nil {
			return err
		}
		written := parse[struct {
			Body record.Record `json:"body"`
		}](t, string(call.Data)).Body
		running, taken := written.Running(), map[string]bool{}
		for _, entry := range running {
			tables := entry.Request.Tables
			if tables == nil {
				tables = modelTables
			}
			for _, key := range tables {
				if taken[key] {
					shared.Add(1)
				}
				taken[key] = true
			}
		}
		most.Store(max(most.Load(), int32(len(running))))
		// A run that has just started waits, so that others join it however fast the machine.
		if len(running) > 0 && running[len(running)-1].State == contract.StateRunning {
			return storage.Sleep(ctx, 400*time.Millisecond)
		}
		return nil
	})
	tr.run(func() bool { return tr.newest.Load() >= record.MaxTerminal-6 })
	require.Zero(t, shared.Load(), "a table was in two runs")
	require.GreaterOrEqual(t, most.Load(), int32(2))
	t.Logf("%d ran at once", most.Load())
	require.False(t, porcupine.CheckOperations(recordModel(1), tr.history), "the history would fit one slot too")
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
