package maintenance_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestOneRunMakesAMovedRootReadableToOthers(t *testing.T) {
	t.Parallel()
	from, to := filepath.Join(t.TempDir(), "old"), filepath.Join(t.TempDir(), "new")
	g := testkit.NewGraphIn(t, from, personSchema)
	g.Load(5, personLines(0, 10)...)
	g.Optimize()
	require.False(t, g.Status()[personKey].NeedsOptimize)

	require.NoError(t, os.Rename(from, to))
	store, err := storage.NewLocal(to)
	require.NoError(t, err)
	g = testkit.OpenGraph(t, store)
	require.True(t, g.Status()[personKey].NeedsOptimize)
	require.NotEmpty(t, g.Optimize().Commit)
	require.False(t, g.Status()[personKey].NeedsOptimize)
	require.Contains(t, g.HeadTable(personKey).Metadata.Location(), to)
	personExpect(t, g, personLines(0, 10))
}
