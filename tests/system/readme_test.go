package system

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
)

// bash runs a line as a reader would type it, with graphkeep on the path.
func bash(t *testing.T, dir, line string) *exec.Cmd {
	bin := t.TempDir()
	require.NoError(t, os.Symlink(builtProgram(), filepath.Join(bin, "graphkeep")))
	command := exec.CommandContext(t.Context(), "bash", "-c", line)
	command.Dir, command.Env = dir, append(program(t.Context(), nil).Env, "PATH="+bin+":"+os.Getenv("PATH"))
	return command
}

func needs(t *testing.T, programs ...string) {
	for _, name := range programs {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("this test needs %s", name)
		}
	}
}

func TestTheDemoOptimizesAndItsCurlLineWorks(t *testing.T) {
	t.Parallel()
	needs(t, "bash", "curl")
	temporary := t.TempDir()
	demo := start(t, []string{"TMPDIR=" + temporary}, "demo", "--stay")
	before, after := strings.Fields(demo.awaitLine("before ")), strings.Fields(demo.awaitLine("after "))
	require.Equal(t, before[1], after[1], "rows")
	require.Equal(t, "4", after[2], "fragments")
	require.Regexp(t, `^\d{3}$`, before[2], "fragments")

	answer, err := bash(t, temporary, demo.awaitLine("curl -X POST")).Output()
	require.NoError(t, err)
	require.Equal(t, contract.LookupFound, parse[contract.OperationEnvelope](t, string(answer)).Lookup)
	page, err := bash(t, temporary, "curl --fail "+regexp.MustCompile(`http://\S+`).FindString(demo.awaitLine("web UI"))).Output()
	require.NoError(t, err)
	require.Contains(t, string(page), "<html")

	address, token, _ := strings.Cut(regexp.MustCompile(`http://\S+`).FindString(demo.awaitLine("The dashboard")), "/ui/#token=")
	page, err = bash(t, temporary, "curl --fail --location "+address).Output()
	require.NoError(t, err)
	require.Contains(t, string(page), "<html")
	(&rig{t: t}).until("the autopilot merged the writer's files", func() bool {
		history, err := client.New(address, token).Graph("sensors").History(t.Context(), contract.HistoryQuery{})
		require.NoError(t, err)
		// The demo's own runs name no table.
		return slices.ContainsFunc(history.Operations, func(op contract.Operation) bool {
			return op.Request.Tables != nil && op.Outcome.Tables[0].FragmentsRemoved >= 5
		})
	})

	require.Zero(t, demo.signal(syscall.SIGINT))
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestTheREADMEsCommandsWork(t *testing.T) {
	t.Parallel()
	needs(t, "bash", "curl")
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(readme), "## Your own data")
	section, _, _ = strings.Cut(section, "\n## ")
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../../docs/examples/people")))

	// Only the ports differ from the README's, so that the test can run beside a server.
	address, printed := "127.0.0.1:8080", ""
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[1], "\\\n", "")) {
			if line, background := strings.CutSuffix(line, "&\n"); background {
				server := launch(t, bash(t, dir, line+"--bind 127.0.0.1:0 --temporal-bind 127.0.0.1:0 --ui-bind 127.0.0.1:0"))
				address = regexp.MustCompile(`api=http://(\S+)`).FindStringSubmatch(server.awaitLine("serving"))[1]
				continue
			}
			output, err := bash(t, dir, strings.ReplaceAll(line, "127.0.0.1:8080", address)).CombinedOutput()
			require.NoError(t, err, "%s%s", line, output)
			printed += string(output)
		}
	}
	require.Contains(t, printed, "published commit")
	require.Regexp(t, `node:Person +3 +1 `, printed)
	require.Contains(t, printed, `"lookup":"found"`)
}

func TestTheTutorialsDirectCommandsWork(t *testing.T) {
	t.Parallel()
	needs(t, "bash")
	tutorial, err := os.ReadFile("../../docs/tutorial.md")
	require.NoError(t, err)
	_, steps, _ := strings.Cut(string(tutorial), "## 2. ")
	steps, _, _ = strings.Cut(steps, "## 5. ")
	l := newLake(t, "events", "orders")
	for range 6 {
		l.addFile("events")
		l.addFile("orders")
	}
	script := "set -e\n"
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(steps, -1) {
		script += strings.ReplaceAll(block[1], "db.", l.namespace+".")
	}
	command := bash(t, t.TempDir(), script)
	command.Env = append(command.Env, l.env("lake")...)
	printed, err := command.CombinedOutput()
	require.NoError(t, err, "%s", printed)
	require.Equal(t, 2, strings.Count(string(printed), "published a snapshot in 1 of the tables"), "%s", printed)
	require.Regexp(t, `(?s)would remove .*\nremoved `, string(printed))
}

func TestExamplesPrintWhatTheManualShows(t *testing.T) {
	t.Parallel()
	needs(t, "bash")
	example := regexp.MustCompile("(?s)```console\n\\$ (.*?)\n(.*?)```")
	timeOrSize := regexp.MustCompile(`(?m)  [\d.]+( \w*B)? *$`)
	words := func(text string) []string { return strings.Fields(timeOrSize.ReplaceAllString(text, "")) }
	for page, commits := range map[string]map[string]int{
		"README.md":      {"events": 12, "orders": 6},
		"docs/health.md": {"events": 40, "orders": 1},
	} {
		manual, err := os.ReadFile("../../" + page)
		require.NoError(t, err)
		shown := example.FindStringSubmatch(string(manual))
		l := newLake(t, "events", "orders")
		for name, count := range commits {
			for range count {
				l.addFile(name)
			}
		}
		command := bash(t, t.TempDir(), shown[1])
		command.Env = append(command.Env, l.env("lake")...)
		printed, err := command.Output()
		require.NoError(t, err)
		require.Equal(t, words(strings.ReplaceAll(shown[2], "db:", l.key(""))), words(string(printed)), page)
	}
}
