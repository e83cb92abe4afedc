package system

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/client"
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestCleanupShowsATableThatFailedAndCleansTheRest(t *testing.T) {
	t.Parallel()
	root, sh := newRoot(t, 3), shell{t: t}
	store, err := storage.NewLocal(root)
	require.NoError(t, err)
	list := testkit.OpenGraph(t, store).HeadTable("node:Person").Metadata.CurrentSnapshot().ManifestList
	require.NoError(t, os.Remove(list))

	preview := sh.try("cleanup", "--target", root, "--keep", "1")
	require.Zero(t, preview.code)
	require.Regexp(t, `node:Person +failed [0 ]+B +the manifest list .* a stored file is missing`, preview.stdout)
	require.Contains(t, preview.stderr, "warning: table node:Person failed")
	require.Contains(t, preview.stderr, list, "the log names the file")

	server := serveRoot(t, root, nil)
	request := contract.CleanupRequest{OperationID: client.NewOperationID(), Keep: new(uint64(1)), Confirm: true}
	_, err = server.graph("operator").SubmitCleanup(t.Context(), request)
	require.NoError(t, err)
	ended := server.await(request.OperationID)
	require.Equal(t, contract.StateSucceeded, ended.State)
	require.Len(t, ended.Outcome.Tables, 1)
	require.Equal(t, contract.TableFailed, ended.Outcome.Tables[0].Outcome)
	require.NotContains(t, ended.Outcome.Tables[0].Detail, root)
	require.NotZero(t, *ended.Outcome.FilesRemoved)
}
