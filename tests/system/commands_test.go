package system

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

func TestLogPagesAndNamesTables(t *testing.T) {
	t.Parallel()
	// A page of a commit's catalog holds 64 tables.
	const tables = 70
	schema := "nodes:\n"
	for i := range tables {
		schema += fmt.Sprintf("  T%02d: {properties: {}}\n", i)
	}
	root, sh := filepath.Join(t.TempDir(), "root"), shell{t: t}.as("operator")
	sh.run("cluster", "apply", "--target", root, "--config", clusterFile(t, schema, testPolicy, "g"))
	for i, types := range []string{"T00", "T69", "T01 T02 T40 T68"} {
		var rows string
		for name := range strings.FieldsSeq(types) {
			rows += fmt.Sprintf(`{"type":%q,"id":"r%d","data":{}}`+"\n", name, i)
		}
		sh.feed(rows).run("load", "--target", root, "-")
	}
	all := runJSON[[]contract.Commit](sh, "log", "--target", root)
	require.Len(t, all, 4)
	require.Equal(t, []string{"node:T01", "node:T02", "node:T40", "node:T68"}, all[0].Changed.Tables)
	require.Equal(t, &contract.ChangedTables{Count: 1, Tables: []string{"node:T69"}}, all[1].Changed)
	require.EqualValues(t, tables, all[3].Changed.Count)
	require.Len(t, all[3].Changed.Tables, 20)

	server := serveRoot(t, root, nil)
	for _, target := range []string{root, server.API} {
		first := sh.try("log", "--target", target, "--limit", "2")
		require.Regexp(t, `^COMMIT .* TABLES\n.* node:T01, node:T02, node:T40 and 1 more\n.* node:T69\n$`, first.stdout)
		require.Equal(t, "older commits follow at --cursor "+all[2].Commit+"\n", first.stderr)
		last := sh.try("log", "--target", target, "--limit", "2", "--cursor", all[2].Commit, "--json")
		require.Equal(t, all[2:], parse[[]contract.Commit](t, last.stdout))
		require.Empty(t, last.stderr)
	}
	malformed := server.send("operator", http.MethodGet, "/graphs/g/commits?cursor=x", "")
	require.Equal(t, http.StatusBadRequest, malformed.status)

	sh.run("cleanup", "--target", root, "--keep", "2", "--confirm")
	require.Regexp(t, `and 1 more\n.* \?\n$`, sh.run("log", "--target", root))
	require.Contains(t, sh.try("log", "--target", root, "--cursor", all[2].Commit).stderr, "main retains no commit")

	pages, err := filepath.Glob(filepath.Join(root, "graphs", "*", "catalog", "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range pages {
		require.NoError(t, os.WriteFile(page, []byte("damaged"), 0o600))
	}
	damaged := sh.try("log", "--target", root)
	require.Regexp(t, all[0].Commit+`.* \?\n`+all[1].Commit, damaged.stdout)
	require.Contains(t, damaged.stderr, "the log leaves out the tables of a commit")
}

func TestVersionIsAFlagToo(t *testing.T) {
	t.Parallel()
	sh := shell{t: t}
	require.Equal(t, sh.run("version"), sh.run("--version"))
}

func TestASettingsFileNamesTheRootTheAddressAndTheGraph(t *testing.T) {
	t.Parallel()
	dir, sh := t.TempDir(), shell{t: t}.as("operator")
	root := filepath.Join(dir, "root")
	sh.run("cluster", "apply", "--target", root, "--config", clusterFile(t, testSchema, testPolicy, "g", "h"))
	file := writeFile(t, dir, "graphkeep.yaml", "root: "+root+"\nbind: 127.0.0.1:0\ngraph: h\n")
	sh = sh.with("GRAPHKEEP_SETTINGS_FILE=" + file)

	const anyPort = "127.0.0.1:0"
	server := start(t, serverEnv(), "serve", "--settings", file, "--temporal-bind", anyPort, "--ui-bind", anyPort)
	api := parse[map[string]any](t, server.awaitLine(`"msg":"serving"`))["api"].(string)
	require.NotEqual(t, "http://127.0.0.1:8080", api)
	for _, target := range []string{root, api} {
		require.Equal(t, "h", runJSON[contract.Status](sh, "status", "--target", target).Graph)
		require.Equal(t, "g", runJSON[contract.Status](sh, "status", "--target", target, "--graph", "g").Graph)
	}
	schema := writeFile(t, dir, "schema.yaml", testSchema)
	require.Equal(t, "created graph h\n", sh.run("init", "--target", filepath.Join(dir, "other"), "--schema", schema))
}

func TestMessagesCountInTheSingularAndPreviewsClaimNoWork(t *testing.T) {
	t.Parallel()
	sh := shell{t: t}.with("GRAPHKEEP_TARGET=" + filepath.Join(t.TempDir(), "root"))
	says := func(output string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			require.Contains(t, output, part)
		}
		require.Empty(t, regexp.MustCompile(`\b1 ([a-z]+ )?(table|file|row|commit|fragment)s\b`).FindString(output))
	}
	load := func(ids ...string) string {
		var rows string
		for _, id := range ids {
			rows += fmt.Sprintf(`{"type":"A","id":%q,"data":{}}`+"\n", id)
		}
		return sh.feed(rows).run("load", "-")
	}
	config := clusterFile(t, "nodes: {A: {properties: {}}}", testPolicy, "g")
	says(sh.run("cluster", "apply", "--config", config), "1 table")
	says(load("a"), "loaded 1 row in 1 commit;")
	says(sh.run("cleanup", "--keep", "1"), "would remove 1 commit and")
	says(load("b", "c"), "loaded 2 rows in 1 commit;")
	says(sh.run("delete", "--table", "node:A", "b"), "deleted 1 row;")
	dryRun := sh.run("optimize", "--dry-run")
	says(dryRun, "would change", "drop 1 deleted row", "2 files (", "-> 1 file (")
	require.NotContains(t, dryRun, "optimized")
	says(sh.run("optimize"), "optimized")
	says(sh.run("verify"), "checked 1 table and", "0 tables have faults")
	stopped := sh.feed(`{"type":"A","id":"d","data":{}}`+"\nnot JSON\n").try("load", "--batch-rows", "1", "-")
	says(stopped.stderr, "the first 1 row stays loaded, in 1 commit")
}
