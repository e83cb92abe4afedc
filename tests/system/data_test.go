package system

import (
	"bytes"
	"compress/gzip"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestDataCommandsWorkAlikeOnARootAndThroughAServer(t *testing.T) {
	t.Parallel()
	for _, served := range []bool{false, true} {
		// The root's name holds what a URL or a SQLite URI would misread.
		target, dir, sh := filepath.Join(t.TempDir(), "my data #1 100%?"), t.TempDir(), shell{t: t}.as("writer")
		sh.run("cluster", "apply", "--target", target, "--config", clusterFile(t, testSchema, testPolicy, "g"))
		root := target
		if served {
			target = serveRoot(t, target, nil).API
		}
		sh = sh.with("GRAPHKEEP_TARGET=" + target)

		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, err := w.Write([]byte(testRows(2, 2)))
		require.NoError(t, errors.Join(err, w.Close()))
		plain, gz := writeFile(t, dir, `é "1".ndjson`, testRows(0, 2)), writeFile(t, dir, "2.ndjson.gz", zipped.String())
		loaded := runJSON[contract.LoadResult](sh.feed(testRows(4, 1)), "load", "--mode", "append", plain, gz, "-")
		require.Equal(t, contract.LoadResult{Graph: "g", Rows: 15, Commits: 1, Commit: loaded.Commit}, loaded)

		refused := sh.try("load", writeFile(t, dir, "good", testRows(9, 1)), writeFile(t, dir, "bad", "\n"+`{"type":"City","id":"x"}`+"\n"+testRows(10, 50_000)))
		require.Equal(t, 1, refused.code)
		require.Contains(t, refused.stderr, `bad" line 2: field "name"`)

		require.EqualValues(t, 1, runJSON[contract.DeleteResult](sh, "delete", "--table", "edge:Knows", "k3", "absent").Deleted)
		require.Equal(t, "p2\n", sh.run("neighbors", "--table", "edge:Knows", "--direction", "in", "p1"))
		require.Equal(t, `{"type":"City","id":"c4","data":{"name":"City 4"}}`+"\n", sh.run("get", "--table", "node:City", "c4"))
		require.Equal(t, 1, sh.try("get", "--table", "edge:Knows", "k3").code)
		require.Equal(t, testkit.SortedLines(testRows(0, 5)), testkit.SortedLines(sh.run("export", "--at", loaded.Commit)))
		require.Equal(t, 4, strings.Count(sh.run("export", "--tables", "edge:Knows"), "\n"))
		require.Contains(t, sh.try("export", "--at", "../refs/main").stderr, "retains no commit")

		log := runJSON[[]contract.Commit](sh, "log")
		require.Len(t, log, 3)
		require.Nil(t, log[2].Parent)
		knows := runJSON[contract.Status](sh, "status").Tables[0]
		require.Equal(t, [2]uint64{4, 1}, [2]uint64{knows.Rows, knows.DeletedRows})
		require.Equal(t, !served, strings.HasPrefix(knows.MetadataLocation, root))
	}
}

func TestEachDataRouteNeedsItsOwnAction(t *testing.T) {
	t.Parallel()
	root := newRoot(t, 1)
	shell{t: t}.run("cluster", "apply", "--target", root, "--config", clusterFile(t, testSchema, `
		permit (principal == Actor::"operator", action == Action::"read", resource);
		permit (principal == Actor::"janitor", action == Action::"export", resource);
		permit (principal == Actor::"writer", action == Action::"change", resource);`, "g"))
	server := serveRoot(t, root, nil)
	for _, route := range []struct{ actor, method, path, body string }{
		{"operator", http.MethodGet, "status", ""},
		{"operator", http.MethodGet, "commits", ""},
		{"operator", http.MethodPost, "get", `{"table":"node:City","id":"c1"}`},
		{"operator", http.MethodPost, "neighbors", `{"table":"edge:Knows","id":"p1"}`},
		{"janitor", http.MethodPost, "export", ""},
		{"writer", http.MethodPost, "load/ndjson?mode=merge", testRows(0, 1)},
		{"writer", http.MethodPost, "delete", `{"table":"node:City","ids":["c2"]}`},
	} {
		for _, actor := range []string{"operator", "janitor", "writer", "stranger"} {
			want := http.StatusForbidden
			if actor == route.actor {
				want = http.StatusOK
			}
			require.Equal(t, want, server.send(actor, route.method, "/graphs/g/"+route.path, route.body).status, "%s %s", actor, route.path)
		}
	}
	require.JSONEq(t, `{"graphs":[]}`, server.send("stranger", http.MethodGet, "/graphs", "").body)
}

func TestAStandaloneRootIsOptimizedDirectly(t *testing.T) {
	t.Parallel()
	root, schema := t.TempDir(), writeFile(t, t.TempDir(), "schema.yaml", testSchema)
	sh := shell{t: t}.with("GRAPHKEEP_TARGET=" + root)
	sh.run("init", "--schema", schema, "--graph", "g")
	sh.feed(testRows(0, 9)).run("load", "--batch-rows", "9", "-")
	require.Contains(t, sh.try("init", "--schema", schema, "--graph", "g").stderr, "exists already")
	require.NotEmpty(t, runJSON[contract.DirectResult](sh, "optimize").PublishedCommit)
	require.Empty(t, runJSON[contract.DirectResult](sh, "optimize").PublishedCommit)
	require.Equal(t, testkit.SortedLines(testRows(0, 9)), testkit.SortedLines(sh.as("stranger").run("export", "--target", serveRoot(t, root, nil).API)))
}
