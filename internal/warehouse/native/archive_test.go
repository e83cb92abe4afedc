package native_test

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// The fixture is a table's metadata after three commits, each of which counts up the property "step". Never write it again.
func TestAnArchiveOfVersion1Opens(t *testing.T) {
	t.Parallel()
	g, fixture := testkit.NewGraph(t, "nodes: {A: {}}"), os.DirFS("testdata/archive-1")
	require.NoError(t, os.CopyFS(g.Store.Location("."), fixture))
	archives, err := fs.Glob(fixture, "tables/*/metadata/*.archive")
	require.NoError(t, err)
	first := strings.TrimSuffix(archives[0], ".archive")
	require.NoFileExists(t, g.Store.Location(first))
	metadata, err := native.ReadMetadata(t.Context(), g.Graph, first)
	require.NoError(t, err)
	require.Contains(t, string(metadata), `"step":"0"`)
}
