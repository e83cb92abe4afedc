// Package warehousetest holds the tests that every warehouse must pass.
package warehousetest

import (
	"context"
	"maps"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/tablekey"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// Subject is a warehouse with the tables Keys, each of which has two small data files.
type Subject struct {
	// Warehouse is for the run with Nonce.
	warehouse.Warehouse
	// Keys are in order, and at least two.
	Keys []string
	// Append commits one more data file to a table, and Recreate drops it and creates it again.
	Append, Recreate func(key string)
}

// Run runs the suite, with a new subject for each test.
func Run(t *testing.T, newSubject func(*testing.T) Subject) {
	for name, test := range map[string]func(suite){
		"a listing keeps its order and refuses bad keys": suite.lists,
		"an atomic pin holds while others commit":        suite.pins,
		"a change lands on what others committed":        suite.rebases,
		"a change to a table created again is refused":   suite.refusesReplaced,
		"nothing lands unless its claim is recorded":     suite.claimsFirst,
		"a publication with no change claims nothing":    suite.publishesNothing,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(suite{newSubject(t), t})
		})
	}
}

type suite struct {
	Subject
	t *testing.T
}

func (s suite) pin() warehouse.Pin {
	pin, err := s.Pin(s.t.Context())
	require.NoError(s.t, err)
	return pin
}

func (s suite) load(pin warehouse.Pin, key string) *tables.Table {
	loaded, err := s.Load(s.t.Context(), pin, key)
	require.NoError(s.t, err)
	return loaded
}

func (s suite) files(pin warehouse.Pin, key string) int {
	contents, err := s.load(pin, key).Contents(s.t.Context())
	require.NoError(s.t, err)
	return len(contents.Fragments)
}

// merge stages the merge of a table's files.
func (s suite) merge(pin warehouse.Pin, key string) warehouse.Change {
	ctx := s.t.Context()
	plan, err := compact.NewPlan(ctx, s.load(pin, key), compact.Rules{TargetBytes: 1 << 20})
	require.NoError(s.t, err)
	staged := plan.Start()
	for _, task := range plan.Tasks {
		done, err := compact.Execute(ctx, plan.Table, task, math.MaxInt64)
		require.NoError(s.t, err)
		staged.Add(done.Result)
	}
	require.NoError(s.t, s.Staging().Sync(ctx, staged.Files))
	rebase := func(ctx context.Context, current *tables.Table, stage *tables.Stage) (*tables.Table, []string, error) {
		rebased, err := compact.Rebase(ctx, current, stage, staged)
		return rebased.Table, rebased.Files, err
	}
	return warehouse.Change{Key: key, UUID: staged.UUID, Files: staged.Files, Rebase: rebase}
}

// ledger keeps the claims that it is given, and answers each with refusal.
type ledger struct {
	record.Unrecorded
	claims  []record.Claim
	refusal error
}

func (l *ledger) Claim(_ context.Context, claim record.Claim, _ record.Result) error {
	l.claims = append(l.claims, claim)
	return l.refusal
}

// Nonce is that of the run which the suite publishes for.
const Nonce = "the-run"

func (s suite) publish(
	pin warehouse.Pin, l *ledger, changes ...warehouse.Change,
) (_ warehouse.Published, refused map[string]error, _ error) {
	published, err := s.Publish(s.t.Context(), warehouse.Publication{
		Pin: pin, About: warehouse.About{Nonce: Nonce}, Changes: changes, Hold: time.Minute, Ledger: l,
		Outcome: func(_ context.Context, now map[string]error) contract.Outcome {
			refused = maps.Clone(now)
			return contract.Outcome{}
		},
	})
	return published, refused, err
}

func (s suite) landed(claim record.Claim) bool {
	verdict, err := s.Decide(s.t.Context(), Nonce, claim)
	require.NoError(s.t, err)
	return verdict == record.Landed
}

func (s suite) lists() {
	keysOf := func(asked []string) (keys []string) {
		listed, err := s.List(s.t.Context(), s.pin(), asked)
		require.NoError(s.t, err)
		for _, table := range listed {
			keys = append(keys, table.TypeKey)
		}
		return keys
	}
	backwards := []string{s.Keys[1], s.Keys[0]}
	require.Equal(s.t, s.Keys, keysOf(nil))
	require.Equal(s.t, backwards, keysOf(backwards))
	require.Equal(s.t, backwards, keysOf([]string{tablekey.Dotted(s.Keys[1]), "*"})[:2])
	for _, keys := range [][]string{{}, {s.Keys[0], s.Keys[0]}, {"no:such"}} {
		_, err := s.List(s.t.Context(), s.pin(), keys)
		require.True(s.t, fault.Is(err, contract.CodeBadRequest), "%q: %v", keys, err)
	}
}

func (s suite) pins() {
	before := s.pin()
	s.Append(s.Keys[0])
	require.Equal(s.t, map[bool]int{true: 2, false: 3}[s.Atomic()], s.files(before, s.Keys[0]))
	require.Equal(s.t, 3, s.files(s.pin(), s.Keys[0]))
	require.False(s.t, s.Reclaimed(s.t.Context(), before))
}

func (s suite) rebases() {
	pin, l := s.pin(), &ledger{}
	change := s.merge(pin, s.Keys[0])
	s.Append(s.Keys[0])
	published, refused, err := s.publish(pin, l, change)
	require.NoError(s.t, err)
	require.Empty(s.t, refused)
	require.Equal(s.t, 2, s.files(s.pin(), s.Keys[0]), "the merged file and the appended one")
	require.Subset(s.t, published.Needed, change.Files)
	require.Equal(s.t, l.claims[0].Commit, published.Commit)
	s.Append(s.Keys[0])
	require.True(s.t, s.landed(l.claims[0]))
}

func (s suite) refusesReplaced() {
	pin := s.pin()
	changes := []warehouse.Change{s.merge(pin, s.Keys[0]), s.merge(pin, s.Keys[1])}
	s.Recreate(s.Keys[0])
	if !s.Atomic() {
		_, _, err := s.publish(pin, &ledger{}, changes[1])
		require.NoError(s.t, err)
		changes = changes[:1]
	}
	published, refused, err := s.publish(pin, &ledger{}, changes...)
	require.NoError(s.t, err)
	require.Equal(s.t, map[string]error{s.Keys[0]: warehouse.Replaced}, refused)
	require.NotContains(s.t, published.Needed, changes[0].Files[0])
	require.Equal(s.t, []int{0, 1}, []int{s.files(s.pin(), s.Keys[0]), s.files(s.pin(), s.Keys[1])})
}

func (s suite) claimsFirst() {
	pin, l := s.pin(), &ledger{refusal: record.ErrCancelled}
	published, _, err := s.publish(pin, l, s.merge(pin, s.Keys[0]))
	require.ErrorIs(s.t, err, record.ErrCancelled)
	require.Empty(s.t, published.Commit)
	// Without a gate, to decide a claim is to send it, which only a recorded claim may be.
	require.False(s.t, s.Atomic() && s.landed(l.claims[0]))
	require.Equal(s.t, 2, s.files(s.pin(), s.Keys[0]))
}

func (s suite) publishesNothing() {
	pin, l := s.pin(), &ledger{}
	published, _, err := s.publish(pin, l)
	require.NoError(s.t, err)
	require.Empty(s.t, published.Commit)
	require.Empty(s.t, l.claims)
	require.Equal(s.t, pin, s.pin())
}
