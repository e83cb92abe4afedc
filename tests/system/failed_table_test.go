package system

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func graphAtRoot(t testing.TB, root string) *testkit.Graph {
	store, err := storage.NewLocal(root)
	require.NoError(t, err)
	return testkit.OpenGraph(t, store)
}

// breakTable takes a table's manifest list away, until heal is called.
func breakTable(t testing.TB, g *testkit.Graph, key string) (heal func()) {
	list := g.HeadTable(key).Metadata.CurrentSnapshot().ManifestList
	content, err := os.ReadFile(list)
	require.NoError(t, err)
	require.NoError(t, os.Remove(list))
	return func() { require.NoError(t, os.WriteFile(list, content, 0o600)) }
}

// cronMails runs each crontab line of a page as cron does, and returns what each printed.
func cronMails(t testing.TB, page, home string, env ...string) (mails []string) {
	manual, err := os.ReadFile("../../docs/" + page)
	require.NoError(t, err)
	for _, line := range regexp.MustCompile(`(?m)^\d+ [\d*]+ \* \* \* (.*)$`).FindAllStringSubmatch(string(manual), -1) {
		require.NotContains(t, line[1], "%", "cron ends a command there")
		script := strings.Replace(line[1], "/usr/local/bin/graphkeep", `"$PROGRAM"`, 1)
		command := exec.CommandContext(t.Context(), "/bin/sh", "-c", script)
		command.Env = append([]string{
			"HOME=" + home, "PATH=/usr/bin:/bin", "PROGRAM=" + builtProgram(),
			"TEMPORAL_VERSION_CHECK_DISABLED=1", "AWS_EC2_METADATA_DISABLED=true",
		}, env...)
		mail, err := command.CombinedOutput()
		require.NoError(t, err, "%s", mail)
		mails = append(mails, string(mail))
	}
	require.NotEmpty(t, mails)
	return mails
}

func TestAFailedTableIsLoudUntilItHeals(t *testing.T) {
	t.Parallel()
	const scraper = "GRAPHKEEP_METRICS_ACTOR=stranger"
	const series = `graphkeep_table_trouble{graph="g",kind="optimize",outcome="failed",table="node:Person"}`
	r, home := newRig(t, "", scraper), t.TempDir()
	cron := func() string {
		writeFile(t, home, "graphkeep.yaml", "target: "+r.API+"\nbearer_token: "+tokenOf("scheduler")+"\n")
		return cronMails(t, "operations.md", home)[0]
	}
	heal := breakTable(t, r.data, "node:Person")

	require.Contains(t, cron(), "graphkeep: 1 table failed: node:Person\n")
	id := r.record().Terminal[0].OperationID
	failed := parse[map[string]any](t, r.awaitLine(`"msg":"table failed"`))
	require.Subset(t, failed, map[string]any{
		"level": "ERROR", "operation_id": id, "graph": "g", "kind": "optimize", "table": "node:Person",
	})
	require.Contains(t, failed["detail"], "a stored file is missing")
	require.Subset(t, parse[map[string]any](t, r.awaitLine(`"msg":"table optimized"`)), map[string]any{
		"level": "INFO", "operation_id": id, "table": "edge:Knows", "fragments_removed": 2.0, "fragments_added": 1.0,
	})
	require.EqualValues(t, 1, r.scrape("stranger")[series])

	sh := shell{t: t}.as("scheduler")
	sh.run("optimize", "--target", r.API, "--operation", id)
	require.Equal(t, exitPartial, sh.try("optimize", "--target", r.API, "--operation", id, "--strict").code)
	require.Equal(t, exitPartial, sh.try("rewrite", "--target", r.API, "--tables", "node:Person", "--strict").code)
	sh.run("optimize", "--target", r.API, "--tables", "node:City", "--strict")
	r.kill()
	r.serve(scraper)
	require.EqualValues(t, 1, r.scrape("stranger")[series], "after a run on another table, and a restart")

	heal()
	require.Empty(t, cron())
	require.NotContains(t, r.scrape("stranger"), series)
}

func TestADirectRunReportsAFailedTable(t *testing.T) {
	t.Parallel()
	root, sh := newRoot(t, 2), shell{t: t}
	breakTable(t, graphAtRoot(t, root), "node:Person")

	lenient := sh.with("GRAPHKEEP_LOG_FORMAT=json").try("optimize", "--target", root)
	require.Zero(t, lenient.code, lenient.stderr)
	require.Regexp(t, `"level":"ERROR","msg":"table failed".*"graph":"g","table":"node:Person"`, lenient.stderr)
	require.Regexp(t, `"level":"INFO","msg":"table optimized".*"table":"node:City"`, lenient.stderr)
	for _, args := range [][]string{{"optimize"}, {"rewrite", "--tables", "node:*"}, {"cleanup"}} {
		strict := sh.try(append(args, "--target", root, "--strict")...)
		require.Equal(t, exitPartial, strict.code, strict.stderr)
		require.Contains(t, strict.stderr, "graphkeep: 1 table failed: node:Person\n")
		require.NotContains(t, strict.stderr, `table failed" `, "a log in text does not repeat the warning")
	}
}

func TestTheTutorialsCrontabMailsOnlyForAFailedTable(t *testing.T) {
	t.Parallel()
	l, home := newLake(t, "a", "b"), t.TempDir()
	l.fragment()
	l.treat(loadOf("b"), forbid)
	for _, mail := range cronMails(t, "tutorial.md", home, l.env("lake")...) {
		require.Contains(t, mail, "graphkeep: 1 table failed: "+l.key("b"))
	}
	l.intercept(passOn)
	require.Equal(t, []string{"", ""}, cronMails(t, "tutorial.md", home, l.env("lake")...))
}

// With a millisecond, only the first table is started: its rewrite alone takes several synced writes.
func TestRunForBoundsARunApartFromItsGateHold(t *testing.T) {
	t.Parallel()
	cutShort := []string{"optimized", "deferred gate_hold_limit", "deferred gate_hold_limit"}
	whole := []string{"optimized", "optimized", "optimized"}
	r, sh := newRig(t, "", "GRAPHKEEP_OPTIMIZE_RUN_SECONDS=3600"), shell{t: t}.as("scheduler")
	direct := func(sh shell, args ...string) []string {
		r.fragment()
		return outcomeStates(runJSON[contract.DirectResult](sh, append(args, "--target", r.root, "--strict")...).Outcome)
	}
	served := func(args ...string) []string {
		r.fragment()
		answer := runJSON[contract.OperationEnvelope](sh, append(args, "--target", r.API, "--strict")...)
		return outcomeStates(answer.Operation.Outcome)
	}
	require.Equal(t, cutShort, direct(sh, "optimize", "--run-for", "1ms"))
	require.Equal(t, cutShort, direct(sh, "rewrite", "--tables", "*", "--run-for", "1ms"))
	require.Equal(t, whole, direct(sh, "optimize", "--run-for", "1h", "--max-gate-hold", "0"))
	require.Equal(t, cutShort, served("rewrite", "--tables", "*", "--run-for", "1ms"))
	require.Equal(t, whole, served("optimize", "--max-gate-hold", "0"))

	refused := sh.try("optimize", "--target", r.API, "--run-for", "1h")
	require.Equal(t, exitUsage, refused.code)
	require.Contains(t, refused.stderr, "a server takes it from its setting GRAPHKEEP_OPTIMIZE_RUN_SECONDS")
	require.Equal(t, exitUsage, sh.try("optimize", "--target", r.root, "--run-for", "0").code)

	l := newLake(t, "a", "b", "c")
	l.fragment()
	sh = sh.with(l.env("lake")...)
	onLake := runJSON[contract.DirectResult](sh, "optimize", "--catalog", "lake", "--run-for", "1ms")
	require.Equal(t, cutShort, outcomeStates(onLake.Outcome))
}
