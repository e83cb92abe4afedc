// Package system tests the whole of Graphkeep, by running the program as real processes.
package system

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	programPackage = "../../cmd/graphkeep"
	// faultsTag adds fault injection to the program. It changes no other package, so those come from the build cache.
	faultsTag = "-tags=faults"
	// otherProgram is a variable for one process's env. It names a binary to run in place of
	// the one built here, such as an earlier release's. A released binary injects no faults.
	otherProgram = "GRAPHKEEP_TEST_PROGRAM"
)

// built is the program that TestMain made.
var built struct {
	path string
	// sources are the directories and files of this module that went into it.
	sources []string
}

func TestMain(m *testing.M) {
	code, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "build the program:", err)
		os.Exit(1)
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (code int, err error) {
	dir, err := os.MkdirTemp("", "graphkeep-system-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	built.path = filepath.Join(dir, "graphkeep")
	// Leaving out the debugging information shortens the link.
	_, err = runGo("build", faultsTag, "-buildvcs=false", "-ldflags=-s -w", "-o", built.path, programPackage)
	if err != nil {
		return 0, err
	}
	built.sources, err = listSources()
	if err != nil {
		return 0, err
	}
	return m.Run(), nil
}

func listSources() ([]string, error) {
	const format = `{{if and .Module .Module.Main}}{{println .Module.GoMod}}{{println .Dir}}` +
		`{{range .EmbedFiles}}{{$.Dir}}/{{println .}}{{end}}{{end}}`
	listing, err := runGo("list", faultsTag, "-buildvcs=false", "-deps", "-f", format, programPackage)
	if err != nil {
		return nil, err
	}
	return strings.FieldsFunc(listing, func(r rune) bool { return r == '\n' }), nil
}

func runGo(args ...string) (string, error) {
	command := exec.Command("go", args...)
	command.Stderr = os.Stderr
	output, err := command.Output()
	return string(output), err
}

// builtProgram returns the path of the program.
//
// go test reuses a result until the test binary changes, or a file or directory that a test opened.
// The program is not in the test binary, so this opens its sources. TestMain cannot: what it opens is not noted.
var builtProgram = sync.OnceValue(func() string {
	for _, source := range built.sources {
		file, err := os.Open(source)
		if err == nil { // an attempt that fails is noted too
			_ = file.Close()
		}
	}
	return built.path
})

// program returns a run of graphkeep that sees only the settings in env.
func program(ctx context.Context, env []string, args ...string) *exec.Cmd {
	path := builtProgram()
	for _, variable := range env {
		if other, ok := strings.CutPrefix(variable, otherProgram+"="); ok {
			path = other
		}
	}
	inherited := slices.DeleteFunc(os.Environ(), isSetting)
	offline := []string{"AWS_EC2_METADATA_DISABLED=true", "TEMPORAL_VERSION_CHECK_DISABLED=1"}
	command := exec.CommandContext(ctx, path, args...)
	command.Env = slices.Concat(inherited, offline, env)
	return command
}

func isSetting(variable string) bool {
	prefixes := []string{"GRAPHKEEP_", "OMNIGRAPH_", "TEMPORAL_", "AWS_", "PYICEBERG_"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}

func TestAProcessCanRunAnotherBinary(t *testing.T) {
	t.Parallel()
	sh := shell{t: t}
	require.Regexp(t, "^graphkeep ", sh.run("version"))
	require.Regexp(t, "^go version ", sh.with(otherProgram+"=go").run("version"))
}

func TestAReleasedProgramHoldsNoFaultInjection(t *testing.T) {
	t.Parallel()
	builtProgram() // the result depends on its sources
	packages, err := runGo("list", "-buildvcs=false", "-deps", programPackage)
	require.NoError(t, err)
	require.Contains(t, packages, "/internal/storage\n")
	require.NotRegexp(t, "/storagetest|/testkit", packages)
}
