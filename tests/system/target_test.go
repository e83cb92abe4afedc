package system

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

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
