package rules_test

import (
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/rules"
)

func TestLaterRulesWinAndPropertiesWinOverAll(t *testing.T) {
	set := rules.For("lake", []contract.Rule{
		{Tables: "*/*", QuietSeconds: new(uint64(60)), MinInputFiles: new(uint64(3))},
		{Tables: "lake/db.events*", QuietSeconds: new(uint64(900)), Enabled: new(false)},
		{Tables: "pond/*", MinInputFiles: new(uint64(9))},
	})
	own := iceberg.Properties{"graphkeep.enabled": " TRUE"}
	resolved, err := set.Resolve("db:events_eu", own)
	require.NoError(t, err)
	require.Equal(t, rules.Table{Enabled: true, MinInputFiles: 3, QuietSeconds: 900}, resolved)
	require.Equal(t, []contract.AppliedSetting{
		{TypeKey: "db:events_eu", Name: "enabled", Value: "TRUE"},
		{TypeKey: "db:events_eu", Name: "min-input-files", Value: "3", Rule: "*/*"},
		{TypeKey: "db:events_eu", Name: "quiet-seconds", Value: "900", Rule: "lake/db.events*"},
	}, set.Explain("db:events_eu", own))

	resolved, err = set.Resolve("db:orders", nil)
	require.NoError(t, err)
	require.Equal(t, rules.Table{Enabled: true, MinInputFiles: 3, QuietSeconds: 60}, resolved)
}

func TestAValueThatCannotBeReadIsRefused(t *testing.T) {
	for name, value := range map[string]string{"enabled": "no", "min-input-files": "1", "quiet-seconds": "10m"} {
		_, err := rules.Set{}.Resolve("db:t", iceberg.Properties{"graphkeep." + name: value})
		require.ErrorContains(t, err, "graphkeep."+name+" must be")
	}
	names := []string{"a"}
	require.ErrorContains(t, rules.Check(contract.Rule{Tables: "db.*"}, names), "a slash")
	require.ErrorContains(t, rules.Check(contract.Rule{Tables: "b/*"}, names), "declared")
	require.ErrorContains(t, rules.Check(contract.Rule{Tables: "a/*", MinInputFiles: new(uint64)}, names), "min-input-files")
}
