package main

import (
	"net/http/httptest"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

func TestEveryCommandHasAnExample(t *testing.T) {
	t.Parallel()
	for commands := []*cobra.Command{new(app).root()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		require.Contains(t, commands[0].Example, commands[0].CommandPath())
	}
}

func TestAWrongTargetGetsItsNextStep(t *testing.T) {
	t.Parallel()
	sh, root := shell{t: t}, t.TempDir()
	require.Zero(t, sh.try("cluster", "apply", "--target", root, "--config", "../../docs/examples/people/cluster.yaml").code)
	stopped := httptest.NewServer(nil)
	stopped.Close()
	for advice, args := range map[string][]string{
		"starts with http://":      {"--target", "127.0.0.1:8080"},
		"graphkeep cluster apply":  {"--target", t.TempDir()},
		`the root has ["people"]`:  {"--target", root, "--graph", "peeple"},
		"check its URL, and that ": {"--target", stopped.URL},
	} {
		result := sh.try(append([]string{"status"}, args...)...)
		require.Equal(t, exitFailed, result.code, result.stderr)
		require.Contains(t, result.stderr, advice)
	}
}
