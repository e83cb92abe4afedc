package splice

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestADictionaryNumbersEachValueOnceOrSaysThatItIsFull(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		width, limit := rapid.SampledFrom([]int{0, 4, 8, 16}).Draw(t, "width"), 1<<rapid.IntRange(4, 22).Draw(t, "limit")
		distinct, count := 1<<rapid.IntRange(0, 16).Draw(t, "distinct"), 1<<rapid.IntRange(0, 13).Draw(t, "count")
		var d dictionary
		d.reset(width, limit)
		var once values
		once.reset(width)
		seen, room := map[string]bool{}, true
		for range 3 {
			p := &page{values: &values{}, indexed: random.IntN(2) == 0, count: count, present: count}
			p.values.reset(width)
			for range count {
				value := little.AppendUint32(make([]byte, max(width-4, 0)), uint32(random.IntN(distinct)))
				p.values.add(value)
				p.indexes = append(p.indexes, random.Int32N(int32(count)))
			}
			var want values
			want.reset(width)
			want.addFrom(p, 0, count)
			for i := range count {
				if value := string(want.at(i)); !seen[value] {
					seen[value], room = true, room && len(once.data)+len(value) <= limit
					once.add(want.at(i))
				}
			}

			d.nextSource()
			numbers, fits := d.number(nil, p, 0, count)
			require.Equal(t, room, fits)
			if !fits {
				require.Empty(t, numbers)
				return
			}
			var got values
			got.reset(width)
			got.gather(&d.entries, numbers)
			require.Equal(t, want.data, got.data)
			require.Equal(t, len(seen), d.entries.len())
		}
	})
}
