package record

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

func TestSlotsNeverShareATableAndAnIDRunsOnce(t *testing.T) {
	const slots = 4
	tables := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"d:a", "d:b", "d:c", "d:d", "d:e"}), 1, 2, rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		r, ran := &Record{Ledger: "l"}, map[string]bool{}
		for step := range 150 {
			before := r
			held := slices.Clone(before.Running())
			r = r.Clone()
			if len(held) > 0 && rapid.Bool().Draw(t, "end") {
				require.NoError(t, r.Finish(rapid.SampledFrom(held).Draw(t, "run").Run(), Result{}))
				require.Len(t, r.Running(), len(held)-1)
				require.Equal(t, held, before.Running(), "a transition changed its input")
				continue
			}
			s := Submission{Lifetime: rapid.SampledFrom([]string{"one", "other"}).Draw(t, "graph"), Terms: Terms{Slots: slots}}
			s.OperationID = idAt(time.Duration(step-rapid.SampledFrom([]int{0, 0, 0, 1, 100}).Draw(t, "age")) * time.Millisecond)
			s.Request = contract.OperationRequest{Kind: contract.KindOptimize, Tables: tables.Draw(t, "tables")}
			busy := len(held) == slots || slices.ContainsFunc(held, func(e *Entry) bool {
				shared := func(key string) bool { return slices.Contains(s.Request.Tables, key) }
				return e.SchemaIdentityDomain == s.Lifetime && slices.ContainsFunc(e.Request.Tables, shared)
			})
			_, err := r.Admit(s, "run", "nonce", now)
			if fault.Is(err, contract.CodeConflict) || before.Find(s.OperationID) != nil {
				continue
			}
			require.Equal(t, busy, err != nil)
			require.False(t, err == nil && ran[s.OperationID], "an id ran twice")
			ran[s.OperationID] = ran[s.OperationID] || err == nil
			require.Equal(t, len(r.Running()) > 1, r.version() == 3)
			require.True(t, r.wellFormed())
		}
	})
}
