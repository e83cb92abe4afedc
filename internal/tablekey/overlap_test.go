package tablekey

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMayOverlap(t *testing.T) {
	for _, c := range []struct {
		one, other string
		want       bool
	}{
		{"db:orders", "db.orders", true},
		{"db:orders", "DB.Orders", true},
		{"db:orders", "db:items", false},
		{"db.*", "db:orders", true},
		{"db.*", "sales:orders", false},
		{"db.*", "sales.*", false},
		{"db.*", "*.orders", true},
		{"*_2024", "*_2025", false},
	} {
		require.Equal(t, c.want, MayOverlap([]string{c.one}, []string{c.other}), c)
		require.Equal(t, c.want, MayOverlap([]string{c.other}, []string{c.one}), c)
		require.True(t, MayOverlap(nil, []string{c.one}))
	}
}

func TestRequestsThatSelectOneTableOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.StringMatching(`[ab]{1,2}(\.[ab])?:[ab.]{1,3}`).Draw(t, "key")
		selecting := rapid.Custom(func(t *rapid.T) string {
			text := rapid.SampledFrom([]string{key, Dotted(key)}).Draw(t, "form")
			for range rapid.IntRange(0, 2).Draw(t, "wildcards") {
				from := rapid.IntRange(0, len(text)).Draw(t, "from")
				text = text[:from] + "*" + text[rapid.IntRange(from, len(text)).Draw(t, "to"):]
			}
			return text
		})
		one, other := selecting.Draw(t, "one"), selecting.Draw(t, "other")
		require.True(t, NewPattern(one).Matches(key))
		require.True(t, MayOverlap([]string{one}, []string{other}))
	})
}
