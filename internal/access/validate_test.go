package access

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func parsed(t require.TestingT, text string) *Policy {
	policy, err := ParsePolicy(text)
	require.NoError(t, err, text)
	return policy
}

func forbidWhen(condition string) string {
	return "forbid (principal, action, resource) when { " + condition + " };"
}

func TestARuleThatCanMatchNoRequestIsRefused(t *testing.T) {
	const actions = "the actions are [read export change maintain reclaim coordinate admin] and config_manage"
	for _, c := range []struct{ rule, message string }{
		{forbidWhen(`context.tabel == "db:a"`), "attribute `tabel` in context is unknown; " + knownAttributes},
		{forbidWhen(`context has tabel && context.tabel == "db:a"`), "attribute `tabel` is unknown"},
		{forbidWhen(`principal.team == "a"`), "attribute `team` on entity type `Actor` is unknown"},
		{forbidWhen(`resource has table`), "attribute `table` is unknown"},
		{forbidWhen(`action == Action::"optimize"`), "unrecognized action `Action::\"optimize\"`; " + actions},
		{forbidWhen(`context.table > 1`), "expected"},
		{forbidWhen(`context.table == "db.orders"`), `"db.orders" has none`},
		{forbidWhen(`"Person" != context["table"]`), `"Person" has none`},
		{forbidWhen(`["db:a", "db.b"].contains(context.table)`), `"db.b" has none`},
		{forbidWhen(`context.table like "db.*"`), `"db.*" has none`},
		{`forbid (principal, action == Action::"cleanup", resource);`, actions},
		{`forbid (principal, action in [Action::"read", Action::"write"], resource);`, `Action::"write"`},
		{`forbid (principal == User::"a", action, resource);`, "the principal is an Actor"},
		{`forbid (principal, action, resource == Table::"db:a");`, "unrecognized entity type `Table`"},
		{`forbid (principal, action == Action::"config_manage", resource == Graph::"g");`, `Cluster::"root"`},
		{`forbid (principal, action, resource == Cluster::"prod");`, `the only cluster is Cluster::"root"`},
		{`forbid (principal, action == Action::"read", resource) when { context.tenant == "a" };`,
			"only the actions coordinate and admin have context.tenant"},
	} {
		err := parsed(t, "permit (principal, action, resource);\n\n"+c.rule).Validate()
		require.ErrorContains(t, err, "rule at line 3", c.rule)
		require.ErrorContains(t, err, c.message, c.rule)
		require.NotContains(t, err.Error(), "\n")
	}
}

func TestMeaningfulRulesAreValid(t *testing.T) {
	for _, rule := range []string{
		"",
		`permit (principal is Actor, action, resource is Graph);`,
		`permit (principal in Actor::"a", action in Action::"read", resource in Graph::"not-yet-declared");`,
		`permit (principal, action in [Action::"read", Action::"config_manage"], resource == Graph::"g");`,
		`@id("a") permit (principal, action == Action::"config_manage", resource == Cluster::"root");`,
		`permit (principal, action, resource) unless { principal == Actor::"metrics" };`,
		`permit (principal, action in [Action::"read", Action::"admin"], resource) when { context.tenant == "a" };`,
		forbidWhen(`context.branch != "main"`),
		forbidWhen(`context.tenant like "team.*"`),
		forbidWhen(`context has tenant && !["a", "b"].contains(context.tenant)`),
		forbidWhen(`principal in [Actor::"a", Actor::"b"] && action in [Action::"reclaim"]`),
		forbidWhen(`[Graph::"g", Cluster::"root"].contains(resource)`),
		forbidWhen(`resource == Graph::"g" || resource == Cluster::"root"`),
		forbidWhen(`if resource is Graph then resource != Graph::"g" else false`),
		forbidWhen(`context.table == "*" || context.table == "db.eu:a.b"`),
		forbidWhen(`context.table like "*_pii" || context.table like "db.*:*"`),
	} {
		require.NoError(t, parsed(t, rule).Validate(), rule)
	}
}

func TestEveryPolicyInTheDocsIsValid(t *testing.T) {
	examples, err := filepath.Glob("../../docs/examples/*/*.cedar")
	require.NoError(t, err)
	require.NotEmpty(t, examples)
	for _, name := range examples {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		require.NoError(t, parsed(t, string(text)).Validate(), name)
	}

	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	fenced, blocks := regexp.MustCompile("(?s)```cedar\n(.*?)```"), 0
	for _, name := range pages {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		for _, block := range fenced.FindAllStringSubmatch(string(text), -1) {
			require.NoError(t, parsed(t, block[1]).Validate(), name)
			blocks++
		}
	}
	require.Positive(t, blocks)
}

func TestTheSchemaHasEveryAction(t *testing.T) {
	for _, action := range append([]Action{ConfigManage}, GraphActions...) {
		rule := `permit (principal, action == Action::"` + string(action) + `", resource);`
		require.NoError(t, parsed(t, rule).Validate())
	}
}
