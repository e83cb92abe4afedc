package dataset

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAnIDSetActsAsAMap(t *testing.T) {
	inputs := []*inputName{nil, {name: "a"}, {name: "b"}}
	rapid.Check(t, func(t *rapid.T) {
		var set idSet
		model := map[string]placed{}
		for step, n := range rapid.SliceOfN(rapid.IntRange(-40, 120), 0, 400).Draw(t, "steps") {
			id := fmt.Sprint(max(n, -n))
			want, present := model[id]
			var got placed
			var had bool
			if n < 0 {
				got, had = set.remove(id)
				delete(model, id)
			} else {
				model[id] = placed{origin{inputs[step%3], int64(step)}, int32(n), int32(-step)}
				got, had = set.put(id, model[id])
			}
			require.Equal(t, present, had)
			require.Equal(t, want, got)
			require.Equal(t, model[id], set.get(id))
			require.Equal(t, len(model), set.count)
		}
		require.ElementsMatch(t, slices.Collect(maps.Keys(model)), set.list())
	})
}
