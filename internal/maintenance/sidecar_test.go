package maintenance_test

import (
	"context"
	"fmt"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

// expectLookups compares get and neighbors with an export.
func expectLookups(t *testing.T, g *testkit.Graph) {
	t.Helper()
	exported, found := g.Export(""), []string{}
	for i := range 30 {
		for _, key := range itemTables {
			if line := getLine(t, g, key, fmt.Sprint("r", i)); line != "" {
				found = append(found, line)
			}
		}
	}
	require.ElementsMatch(t, exported, found)
	for _, node := range []string{"n0", "n1", "n7"} {
		all := strings.Join(exported, "\n")
		require.Len(t, neighborsOf(t, g, node, contract.DirectionOut), strings.Count(all, `"from":"`+node+`"`))
		require.Len(t, neighborsOf(t, g, node, contract.DirectionIn), strings.Count(all, `"to":"`+node+`"`))
	}
}

// fragmentsRead counts the data files that misses and neighbors open in the tables with sidecars.
func fragmentsRead(t *testing.T, g *testkit.Graph) int64 {
	var reads atomic.Int64
	g = g.Reopen()
	g.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if strings.HasSuffix(call.Key, ".parquet") && !strings.HasSuffix(call.Key, ".deletes.parquet") {
			reads.Add(1)
		}
		return do()
	})
	require.Empty(t, getLine(t, g, itemTable, "r15x")+getLine(t, g, linkTable, "r15x"))
	require.NotEmpty(t, neighborsOf(t, g, "n1", contract.DirectionOut))
	return reads.Load()
}

func TestLookupsEqualAScanAfterAnIndexedFragmentIsRewritten(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	for round := range 3 {
		g.Optimize()
		require.Zero(t, fragmentsRead(t, g))
		expectLookups(t, g)
		g.Delete(itemTable, fmt.Sprint("r", round))
		g.Delete(linkTable, fmt.Sprint("r", round))
		g.Load(0, nodeLine(itemTable, "r9", round), linkLine("r9", "n1", "n7", round))
		expectLookups(t, g)
	}
}

func TestABadSidecarChangesNoAnswerAndIsRebuiltForANamedTable(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(data, other []byte) []byte{
		"missing": func(_, _ []byte) []byte { return nil },
		"empty":   func(_, _ []byte) []byte { return []byte{} },
		"cut":     func(data, _ []byte) []byte { return data[:len(data)/2] },
		"flipped": func(data, _ []byte) []byte { data[20] ^= 1; return data },
		"foreign": func(_, other []byte) []byte { return other },
	} {
		t.Run(name, func(t *testing.T) {
			g := itemGraph(t)
			g.Optimize()
			var sidecars []string
			var contents [][]byte
			for key := range storedFiles(t, g) {
				if path.Base(path.Dir(key)) == "derived" {
					data, err := g.Store.Read(t.Context(), key)
					require.NoError(t, err)
					sidecars, contents = append(sidecars, g.Store.Location(key)), append(contents, data)
				}
			}
			require.Len(t, sidecars, 3)
			for i, file := range sidecars {
				require.NoError(t, os.Remove(file))
				if data := spoil(contents[i], contents[(i+1)%3]); data != nil {
					require.NoError(t, os.WriteFile(file, data, 0o600))
				}
			}
			require.EqualValues(t, 3, fragmentsRead(t, g))
			expectLookups(t, g)
			_, err := g.TryLoad(contract.LoadAppend, 0, nodeLine(itemTable, "r3", 0))
			require.ErrorContains(t, err, "already has")
			cleanUp(t, newCleanup(g, 1))

			for _, want := range []string{"optimized optimized unchanged", "unchanged unchanged unchanged"} {
				run := g.NewRun()
				run.Tables = itemTables
				require.Equal(t, want, statesOf(runAll(t, run).Outcome.Tables))
			}
			require.Zero(t, fragmentsRead(t, g))
			expectLookups(t, g)
		})
	}
}

func TestTheArtifactsOutcomes(t *testing.T) {
	t.Parallel()
	g := itemGraph(t)
	expect := func(limit int64, artifact contract.ArtifactState, detail, states string) {
		t.Helper()
		run := g.NewRun()
		run.Bounds.ArtifactBytes = limit
		result := runAll(t, run)
		require.Equal(t, artifact, result.Outcome.Artifact.Outcome)
		require.Regexp(t, detail, result.Outcome.Artifact.Detail)
		require.Equal(t, states, statesOf(result.Outcome.Tables))
		require.Equal(t, strings.Contains(states, "optimized"), result.Commit != "")
		expectLookups(t, g)
	}
	g.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Write && strings.HasSuffix(call.Key, ".adjacency") {
			return syscall.ENOSPC
		}
		return do()
	})
	expect(1<<20, contract.ArtifactFailed, "the disk is full", "optimized optimized optimized")
	g.Faults.Intercept(nil)
	expect(50, contract.ArtifactSkipped, "edge:Link .* limit of 50 bytes", "unchanged unchanged unchanged")
	for key := range storedFiles(t, g) {
		require.NotContains(t, key, ".adjacency")
	}
	expect(1<<20, contract.ArtifactRefreshed, "^$", "optimized unchanged unchanged")
	expect(1<<20, contract.ArtifactUnchanged, "^$", "unchanged unchanged unchanged")
}
