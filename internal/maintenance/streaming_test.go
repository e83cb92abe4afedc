package maintenance_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
)

// stageAsFlink leaves a data file in a manifest that no snapshot names, a month ago, and returns both.
func (f *foreign) stageAsFlink(name string) []string {
	file := f.pairs(`[{"k":9}]`)
	written := f.manifest(f.open().Metadata(), 0, file).FilePath()
	manifest := filepath.Join(filepath.Dir(written), name)
	require.NoError(f.t, os.Rename(written, manifest))
	require.NoError(f.t, os.Chtimes(manifest, time.Time{}, time.Now().AddDate(0, -1, 0)))
	return []string{manifest, file.path}
}

func TestAStoppedFlinkJobFindsItsMarkerAndItsPendingFiles(t *testing.T) {
	t.Parallel()
	f, _ := appended(t, nil)
	marker := f.addEmptyCommit(iceberg.Properties{
		"flink.job-id": "job", "flink.operator-id": "sink", "flink.max-committed-checkpoint-id": "3",
	}, time.Now())
	committed := f.stageAsFlink("job-sink-00000-0-3-00003.avro")
	pending := f.stageAsFlink("job-sink-00000-0-4-00004.avro")
	halfWritten := filepath.Join(filepath.Dir(pending[0]), "job-sink-00000-0-5-00005.avro")
	require.NoError(t, os.WriteFile(halfWritten, []byte("Obj"), 0o600))
	between := f.add(f.pairs(`[{"k":5}]`))
	f.expectOptimized()
	head := f.open().CurrentSnapshot().SnapshotID

	require.Empty(t, failuresOf(cleanUp(t, newCleanup(f.Graph, 1))))
	require.Equal(t, []int64{marker, between, head}, f.snapshots())
	for i := range pending {
		require.FileExists(t, pending[i])
		require.NoFileExists(t, committed[i])
	}

	f.alter(table.NewSetPropertiesUpdate(iceberg.Properties{"graphkeep.streaming-marker-seconds": "0"}))
	require.Empty(t, failuresOf(cleanUp(t, newCleanup(f.Graph, 1))))
	require.Equal(t, []int64{head}, f.snapshots())
	for _, location := range append(pending, halfWritten) {
		require.NoFileExists(t, location)
	}
}
