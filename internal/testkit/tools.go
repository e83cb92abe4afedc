// Package testkit holds what the tests of several packages share: real graphs
// in temporary directories, and the outside programs that some tests run.
package testkit

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Tool returns the path of an outside program. It skips the test unless
// GRAPHKEEP_TEST_TOOLS names the environment that .ci/tools installs.
func Tool(t testing.TB, name string) string {
	t.Helper()
	prefix := os.Getenv("GRAPHKEEP_TEST_TOOLS")
	if prefix == "" {
		t.Skipf("this test needs %s: run `source .ci/tools` first", name)
	}
	path := filepath.Join(prefix, "bin", name)
	require.FileExists(t, path)
	return path
}

// Python runs a script with PyIceberg, pyarrow and DuckDB at hand, and returns its stdout.
func Python(t testing.TB, script string, args ...string) []byte {
	t.Helper()
	command := exec.CommandContext(t.Context(), Tool(t, "python"), append([]string{script}, args...)...)
	command.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "PYTHONDONTWRITEBYTECODE=1")
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	require.NoError(t, err, "%s", &stderr)
	return stdout
}
