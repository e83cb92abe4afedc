package access

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnActorConfinedToATenantHoldsAnActionOnItsGraphOnly(t *testing.T) {
	policy, err := ParsePolicy(`
		permit (principal == Actor::"reader", action == Action::"read", resource == Graph::"g");
		permit (principal == Actor::"one", action == Action::"coordinate", resource)
			when { context.tenant == "a\"é" && resource == Graph::"g" };
		permit (principal == Actor::"set", action == Action::"admin", resource == Graph::"g")
			when { context has tenant && ["a", "b"].contains(context.tenant) };
		permit (principal == Actor::"prefix", action, resource == Graph::"g") when { context.tenant like "team-*" };
		permit (principal == Actor::"barred", action, resource) when { context.tenant == "a" };
		permit (principal == Actor::"unusable", action == Action::"read", resource) when { context.tenant == "b" };
		forbid (principal, action, resource) when { context.tenant == "a" };`)
	require.NoError(t, err)
	for actor, want := range map[string]bool{
		"reader": true, "one": true, "set": true, "prefix": true,
		"barred": false, "unusable": false, "stranger": false,
	} {
		require.Equal(t, want, policy.PermitsAny(actor, "g"), actor)
		require.False(t, policy.PermitsAny(actor, "h"), actor)
	}
	require.True(t, (*Policy)(nil).PermitsAny("anyone", "g"))
}
