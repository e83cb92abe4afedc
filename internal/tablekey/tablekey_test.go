package tablekey_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/internal/tablekey"
	_ "github.com/graphkeep/graphkeep/internal/testkit" // seeds the property tests
)

func TestAKeyGivesItsNameBack(t *testing.T) {
	part := rapid.StringMatching(`([a.:,% ]|%2E|%25){1,5}`)
	rapid.Check(t, func(t *rapid.T) {
		namespace, name := rapid.SliceOfN(part, 1, 3).Draw(t, "namespace"), part.Draw(t, "name")
		gotNamespace, gotName := tablekey.Split(tablekey.Of(namespace, name))
		require.Equal(t, namespace, gotNamespace)
		require.Equal(t, name, gotName)
	})
}

func TestWhatARequestChooses(t *testing.T) {
	keys := []string{"a.b:c", `db:back\slash`, "db:orders", "db:star*", "db:stars", "dbx:orders"}
	source := tablekey.Source{
		Description: "the lake",
		Has:         func(key string) (bool, error) { return slices.Contains(keys, key), nil },
		All:         func() ([]string, error) { return keys, nil },
	}
	// A plus marks a table that counts as named.
	for _, c := range []struct{ asked, chosen []string }{
		{nil, keys},
		{[]string{"dbx.orders", "db:orders", "a.b.c"}, []string{"+dbx:orders", "+db:orders", "+a.b:c"}},
		{[]string{"*.orders", "db.orders"}, []string{"+db:orders", "dbx:orders"}},
		{[]string{"db?:*", `db.back\*`}, []string{"dbx:orders", `db:back\slash`}},
		{[]string{"db.star*"}, []string{"+db:star*"}},
	} {
		chosen, err := source.Choose(c.asked)
		require.NoError(t, err)
		var got []string
		for _, choice := range chosen {
			got = append(got, map[bool]string{true: "+"}[choice.Named]+choice.Key)
		}
		require.Equal(t, c.chosen, got)
	}
	for refusal, asked := range map[string][]string{
		"is empty":         {},
		"twice":            {"db.orders", "db:orders"},
		"does not have":    {"orders"},
		"matches no table": {"db.[*"},
	} {
		_, err := source.Choose(asked)
		require.ErrorContains(t, err, refusal)
	}
}
