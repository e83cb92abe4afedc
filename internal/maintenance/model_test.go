package maintenance_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// Each case is some thirty real operations. -rapid.checks=N runs more.
func init() {
	if err := flag.Set("rapid.checks", "15"); err != nil {
		panic(err)
	}
}

const modelIDs, modelNodes = 24, 4

type modelRow struct{ line, from, to string }

// model is what a graph should hold, beside the graph and its runs in flight.
type model struct {
	g       *testkit.Graph
	rows    map[string]map[string]modelRow
	version int
	// commits holds the export of each commit that should be retained, oldest first.
	commits []modelCommit
	staged  []stagedRun
}

type modelCommit struct {
	id    string
	lines []string
}

type stagedRun struct {
	*maintenance.Optimize
	cursor maintenance.Cursor
}

func (m *model) lines() (lines []string) {
	for _, rows := range m.rows {
		for _, row := range rows {
			lines = append(lines, row.line)
		}
	}
	slices.Sort(lines)
	return lines
}

func (m *model) committed(id string) {
	if id != "" {
		m.commits = append(m.commits, modelCommit{id, m.lines()})
	}
}

func drawID(t *rapid.T) string { return fmt.Sprint("r", rapid.IntRange(0, modelIDs-1).Draw(t, "id")) }

func (m *model) load(t *rapid.T) {
	mode := rapid.SampledFrom([]contract.LoadMode{"merge", "merge", "merge", "merge", "merge", "append", "append", "overwrite"}).Draw(t, "mode")
	loaded, refused := map[string]map[string]modelRow{}, false
	var lines []string
	for range rapid.IntRange(1, 12).Draw(t, "rows") {
		m.version++
		key, id := rapid.SampledFrom(itemTables).Draw(t, "table"), drawID(t)
		row := modelRow{line: nodeLine(key, id, m.version)}
		if key == linkTable {
			node := rapid.IntRange(0, modelNodes-1)
			row.from, row.to = fmt.Sprint("n", node.Draw(t, "from")), fmt.Sprint("n", node.Draw(t, "to"))
			row.line = linkLine(id, row.from, row.to, m.version)
		}
		if loaded[key] == nil {
			loaded[key] = map[string]modelRow{}
		}
		refused = refused || mode == contract.LoadAppend && loaded[key][id].line+m.rows[key][id].line != ""
		loaded[key][id], lines = row, append(lines, row.line)
	}
	result, err := m.g.TryLoad(mode, 0, lines...)
	if refused {
		require.ErrorContains(t, err, "--mode merge")
		return
	}
	require.NoError(t, err)
	for key, rows := range loaded {
		if mode == contract.LoadOverwrite {
			clear(m.rows[key])
		}
		maps.Copy(m.rows[key], rows)
	}
	m.committed(result.Commit)
}

func (m *model) delete(t *rapid.T) {
	key, ids := rapid.SampledFrom(itemTables).Draw(t, "table"), rapid.SliceOfN(rapid.Custom(drawID), 1, 6).Draw(t, "ids")
	before := len(m.rows[key])
	for _, id := range ids {
		delete(m.rows[key], id)
	}
	deleted := m.g.Delete(key, ids...)
	require.EqualValues(t, before-len(m.rows[key]), deleted)
	if deleted > 0 {
		m.committed(m.g.Log()[0].Commit)
	}
}

// newRun draws bounds under which all, some or none of the fragments are small.
func (m *model) newRun(t *rapid.T, g *testkit.Graph) *maintenance.Optimize {
	run := g.NewRun()
	run.Bounds.TargetFileBytes = rapid.SampledFrom([]int64{1 << 20, 1 << 20, 2400, 1600, 1024}).Draw(t, "target")
	run.Bounds.DeletedPercent = rapid.SampledFrom([]int64{0, 40, 100}).Draw(t, "percent")
	run.Bounds.ArtifactBytes = rapid.SampledFrom([]int64{1 << 20, 250, 0}).Draw(t, "artifact")
	return run
}

func (m *model) stage(t *rapid.T) {
	run := m.newRun(t, m.g)
	m.staged = append(m.staged, stagedRun{run, stageAll(t, run)})
}

func (m *model) publish(t *rapid.T) {
	if len(m.staged) == 0 {
		m.stage(t)
	}
	i := rapid.IntRange(0, len(m.staged)-1).Draw(t, "run")
	result, err := m.staged[i].Publish(context.Background(), m.staged[i].cursor, record.Unrecorded{})
	require.NoError(t, err)
	m.staged = slices.Delete(m.staged, i, i+1)
	optimized := false
	for _, table := range result.Outcome.Tables {
		require.NotEqual(t, contract.TableFailed, table.Outcome, table.Detail)
		optimized = optimized || table.Outcome == contract.TableOptimized
	}
	require.Equal(t, optimized, result.Commit != "")
	m.committed(result.Commit)
}

func (m *model) cancel(t *rapid.T) {
	g, writes := m.g.Reopen(), rapid.IntRange(0, 5).Draw(t, "writes")
	run := m.newRun(t, g)
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	cursor, err := run.Plan(ctx, "")
	require.NoError(t, err)
	g.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Write {
			if writes--; writes < 0 {
				cancel(record.ErrCancelled)
			}
		}
		return do()
	})
	if !cursor.Done() {
		cursor, err = run.Rewrite(ctx, cursor)
		require.NoError(t, err)
	}
	if cursor.Stop == contract.DeferCancelled {
		_, err = run.Publish(ctx, cursor, record.Unrecorded{})
		require.ErrorIs(t, err, record.ErrCancelled)
	}
}

func (m *model) cleanup(t *rapid.T) {
	keep := rapid.IntRange(1, 4).Draw(t, "keep")
	dropped := max(len(m.commits)-keep, 0)
	require.EqualValues(t, dropped, *cleanUp(t, newCleanup(m.g, uint64(keep))).CommitsRemoved)
	m.commits = m.commits[dropped:]
	m.checkHistory(t)
}

func (m *model) checkHistory(t *rapid.T) {
	cold := m.g.Reopen()
	for _, commit := range m.commits {
		require.Equal(t, commit.lines, cold.Export(commit.id))
	}
}

func (m *model) check(t *rapid.T) {
	require.Equal(t, m.lines(), m.g.Export(""))
	log := m.g.Log()
	require.Len(t, log, len(m.commits))
	require.Equal(t, m.commits[len(m.commits)-1].id, log[0].Commit)
	status := m.g.Status()
	for _, key := range itemTables {
		require.EqualValues(t, len(m.rows[key]), status[key].Rows, key)
		id := drawID(t)
		require.Equal(t, m.rows[key][id].line, getLine(t, m.g, key, id))
	}
	node, out, in := fmt.Sprint("n", rapid.IntRange(0, modelNodes-1).Draw(t, "node")), []string{}, []string{}
	for _, link := range m.rows[linkTable] {
		if link.from == node {
			out = append(out, link.to)
		}
		if link.to == node {
			in = append(in, link.from)
		}
	}
	require.ElementsMatch(t, out, neighborsOf(t, m.g, node, contract.DirectionOut))
	require.ElementsMatch(t, in, neighborsOf(t, m.g, node, contract.DirectionIn))
}

// unsynced spares a test that never loses power the wait for the disk.
type unsynced struct{ storage.Store }

func (s unsynced) Sync(ctx context.Context, keys []string) error {
	for _, key := range keys {
		if _, err := os.Stat(s.Location(key)); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func TestInterleavedWorkAgreesWithAModel(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp("", "graphkeep-model-")
		require.NoError(t, err)
		defer func() { _ = os.RemoveAll(dir) }()
		m := &model{rows: map[string]map[string]modelRow{itemTable: {}, tagTable: {}, linkTable: {}}}
		m.g = testkit.OpenGraph(t, unsynced{testkit.NewGraphIn(t, dir, itemSchema).Faults.Store})
		m.committed(m.g.Log()[0].Commit)
		t.Repeat(map[string]func(*rapid.T){
			"load": m.load, "load again": m.load, "load once more": m.load, "delete": m.delete,
			"stage": m.stage, "publish": m.publish, "publish again": m.publish, "cancel": m.cancel, "cleanup": m.cleanup, "": m.check,
		})
		m.checkHistory(t)
	})
}
