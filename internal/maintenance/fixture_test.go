package maintenance_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// Each file of testdata/runs is a root in the middle of a run: one table has a journal page with a
// merge into several files, and another a stored plan of which one batch is done. Never write one again.
var writeRun = flag.String("write-run", "", "add a run in progress to testdata/runs under this `name`")

const fixtureNonce = "fixture"

func fixtureRun(g *testkit.Graph) *maintenance.Optimize {
	run := g.NewRun()
	run.About.Nonce, run.Spreads, run.Bounds.TargetFileBytes = fixtureNonce, true, 4096
	return run
}

func TestWriteRun(t *testing.T) {
	if *writeRun == "" {
		t.Skip("only with -write-run")
	}
	// Iceberg metadata holds this path, so it is one that says nothing of the machine.
	root := filepath.Join(os.TempDir(), "graphkeep-fixture")
	require.NoError(t, os.Mkdir(root, 0o700))
	defer func() { _ = os.RemoveAll(root) }()
	g := testkit.NewGraphIn(t, root, "nodes: {A: {index: false, properties: {v: long}}, B: {properties: {v: long}}}")
	random, lines, ids := rand.New(rand.NewPCG(1, 2)), []string{}, []string{}
	for i := range 12_000 {
		lines, ids = append(lines, nodeLine("node:A", fmt.Sprint(i), random.Int())), append(ids, fmt.Sprint(i))
	}
	g.Load(0, lines...)
	g.Delete("node:A", ids[:1200]...)
	g.AddFragments("node:B", 80, func(file int, rows *array.RecordBuilder) {
		rows.Field(0).(*array.StringBuilder).Append(fmt.Sprint(file))
		rows.Field(1).(*array.Int64Builder).Append(int64(file))
	})
	run := fixtureRun(g)
	cursor, err := run.Plan(t.Context(), "")
	require.NoError(t, err)
	for cursor.Spread == nil {
		cursor, err = run.Rewrite(t.Context(), cursor)
		require.NoError(t, err)
	}
	_, err = run.RunBatch(t.Context(), cursor, 0)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(root, "cursor.json"), []byte(jsonOf(t, cursor)), 0o600))
	require.NoError(t, os.RemoveAll(filepath.Join(root, ".swap")))

	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	require.NoError(t, errors.Join(archive.AddFS(os.DirFS(root)), archive.Close(), os.MkdirAll("testdata/runs", 0o750)))
	require.NoError(t, os.WriteFile("testdata/runs/"+*writeRun+".zip", packed.Bytes(), 0o600))
}

func TestStoredRunsFinishAtANewPath(t *testing.T) {
	t.Parallel()
	fixtures, err := filepath.Glob("testdata/runs/*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	for _, fixture := range fixtures {
		archive, err := zip.OpenReader(fixture)
		require.NoError(t, err)
		root := t.TempDir()
		require.NoError(t, errors.Join(os.CopyFS(root, archive), archive.Close()))
		stored, err := os.ReadFile(filepath.Join(root, "cursor.json"))
		require.NoError(t, err)
		var cursor maintenance.Cursor
		require.NoError(t, json.Unmarshal(stored, &cursor))
		store, err := storage.NewLocal(root)
		require.NoError(t, err)
		g := testkit.OpenGraph(t, store)
		rows, run := g.Export(""), fixtureRun(g)
		require.Len(t, rows, 10_800+80)

		cursor, err = run.Rewrite(t.Context(), cursor)
		require.NoError(t, err)
		outcomes := publishAll(t, run, cursor).Outcome.Tables
		run.Discard(t.Context())
		require.Equal(t, "optimized optimized", statesOf(outcomes))
		require.Greater(t, outcomes[0].FragmentsAdded, uint64(1))
		require.EqualValues(t, 80, outcomes[1].FragmentsRemoved)
		require.Equal(t, rows, g.Reopen().Export(""))
	}
}
