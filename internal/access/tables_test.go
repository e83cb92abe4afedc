package access

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Package testkit, which fixes the seed for other tests, imports this one.
func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

func TestARuleOnTablesConfinesOnlyThoseWhomItNames(t *testing.T) {
	policy := parsed(t, `
		permit (principal, action, resource == Graph::"g")
			when { [Actor::"free", Actor::"spared"].contains(principal) };
		forbid (principal, action, resource) when { context.table like "*_pii" && principal == Actor::"spared" };
		permit (principal, action, resource == Graph::"g")
			when { context.table like "db:*" && context.table like "*_x" && principal == Actor::"narrow" };
		permit (principal == Actor::"barred", action, resource) when { context.table == "db:a" };
		forbid (principal == Actor::"barred", action, resource);`)
	for actor, want := range map[string]results{
		"free": yes, "spared": yes | no, "narrow": yes | no, "barred": no, "stranger": no,
	} {
		r := Request{Actor: actor, Action: Read, Graph: "g"}
		require.Equal(t, want, policy.decisions(r), actor)
		require.Equal(t, want != no, policy.PermitsAny(actor, "g"), actor)
		require.False(t, policy.PermitsAny(actor, "h"), actor)

		unlisted := errors.New("the tables cannot be listed")
		err := policy.RequireTables(r, false, func() ([]string, error) { return nil, unlisted })
		require.Equal(t, want == yes|no, errors.Is(err, unlisted), "only a confined actor needs a listing: %s", actor)
		require.Equal(t, want == yes, err == nil, actor)
	}
}

func drawCondition(t *rapid.T, depth int) string {
	forms := []string{
		`context.table == "db:a"`, `context.table like "db:*"`, `context.table != "*"`, `context has table`,
		`principal == Actor::"a"`, `principal == Actor::"b"`, `context.tenant == "absent"`,
		`context == {branch: "main", table: "db:b"}`,
	}
	if depth > 0 {
		forms = append(forms, "!(?)", "(? && ?)", "(? && ?)", "(? || ?)", "(? || ?)", "(if ? then ? else ?)")
	}
	parts := strings.Split(rapid.SampledFrom(forms).Draw(t, "form"), "?")
	text := parts[0]
	for _, part := range parts[1:] {
		text += drawCondition(t, depth-1) + part
	}
	return text
}

func TestWhatHoldsForAllTablesHoldsForEach(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text string
		for range rapid.IntRange(1, 4).Draw(t, "rules") {
			text += fmt.Sprintf("%s (principal, action, resource) %s { %s };\n",
				rapid.SampledFrom([]string{"permit", "forbid"}).Draw(t, "effect"),
				rapid.SampledFrom([]string{"when", "unless"}).Draw(t, "clause"), drawCondition(t, 3))
		}
		policy, r := parsed(t, text), Request{Actor: "a", Action: Read, Graph: "g"}
		for _, table := range []string{"", "db:a", "db:b", "other:a"} {
			if policy.Permits(r.On(table)) {
				require.True(t, policy.PermitsSome(r), "%s on %q", text, table)
			} else {
				require.False(t, policy.PermitsAll(r), "%s on %q", text, table)
			}
		}
	})
}
