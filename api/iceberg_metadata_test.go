package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const (
	deleteAfterCommitKey = "write.metadata.delete-after-commit.enabled"
	deleteAfterCommit    = `{"action":"set-properties","updates":{"` + deleteAfterCommitKey + `":"true"}}`
)

// createPruned makes a table that keeps two earlier metadata files in its log.
func (l *lake) createPruned(deleting bool) *table.Table {
	return l.create("events", icebergcatalog.WithProperties(iceberg.Properties{
		table.MetadataDeleteAfterCommitEnabledKey: fmt.Sprint(deleting),
		table.MetadataPreviousVersionsMaxKey:      "2",
	}))
}

func metadataFiles(t *testing.T, of *table.Table, suffix string) []string {
	files, err := filepath.Glob(of.Location() + "/metadata/*" + suffix)
	require.NoError(t, err)
	return files
}

// retainedSnapshots opens the table at each retained commit with an empty cache, and counts its snapshots there.
func (l *lake) retainedSnapshots() (counts []int) {
	l.t.Helper()
	g, ctx := l.open(), l.t.Context()
	ref, head, err := g.Head(ctx)
	require.NoError(l.t, err)
	for commit, err := range g.History(ctx, head.ID, ref.Floor) {
		require.NoError(l.t, err)
		entry, found, err := g.Lookup(ctx, commit, "db:events")
		require.NoError(l.t, err)
		if found {
			state, err := native.Open(ctx, g.Graph, entry)
			require.NoError(l.t, err)
			counts = append(counts, len(state.Metadata.Snapshots()))
		}
	}
	return counts
}

func TestOldMetadataIsDeletedAndEveryRetainedCommitStillOpens(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const appends = 40
	events := fill(t, l.createPruned(true), make([]int64, appends)...)
	require.Len(t, metadataFiles(t, events, ".metadata.json"), 3)
	archives := metadataFiles(t, events, ".archive")
	require.Len(t, archives, appends-2)
	for _, path := range archives {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Less(t, info.Size(), int64(1024), "an archive does not grow with the table's history")
	}
	counts := l.retainedSnapshots()
	require.Len(t, counts, appends+1)
	for age, count := range counts {
		require.Equal(t, appends-age, count)
	}

	cleanup := cleanupOf(l.open())
	cleanup.Keep = new(uint64(20))
	_, err := cleanup.Run(t.Context())
	require.NoError(t, err)
	require.Len(t, l.retainedSnapshots(), 20)
	require.Less(t, len(metadataFiles(t, events, ".archive")), 20)
	l.cleanUp()
	require.Empty(t, metadataFiles(t, events, ".archive"))
	require.Len(t, rowsOf(t, fill(t, l.load("events"), 1, 2, 3)), appends+3)
}

func TestAClientWithAnOldLogDeletesNothingThatACommitNeeds(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	stale := fill(t, l.createPruned(false), 1, 2, 3)
	for i := range 6 {
		l.update("events", fmt.Sprintf(`{"action":"set-properties","updates":{"round":"%d"}}`, i)).requireOK(t)
	}
	require.Empty(t, metadataFiles(t, stale, ".archive"))

	// iceberg-go deletes the files of its own log that the answer's log lacks.
	enabling := stale.NewTransaction()
	require.NoError(t, enabling.SetProperties(iceberg.Properties{table.MetadataDeleteAfterCommitEnabledKey: "true"}))
	events := committed(t, enabling)
	require.Len(t, metadataFiles(t, events, ".metadata.json"), 4)
	require.Len(t, l.retainedSnapshots(), 11)

	// A run's commit pushes a file out of the log too, and an empty change is answered with that log.
	l.optimize("db:events", contract.TableOptimized)
	l.update("events").requireOK(t)
	require.Len(t, metadataFiles(t, events, ".metadata.json"), 3)
	require.Len(t, l.retainedSnapshots(), 12)
}

func TestAnArchiveThatACrashCutShortIsWrittenAgain(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	created := l.createPruned(true)
	put(t, native.ArchiveKey(created.MetadataLocation()), []byte(`{"format":"archived table`))
	fill(t, created, 1, 2, 3)
	require.NoFileExists(t, created.MetadataLocation())
	require.Equal(t, []int{3, 2, 1, 0}, l.retainedSnapshots())
}

func TestRacingCommitsArchiveTheSameFiles(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	created := l.createPruned(false)
	l.update("events", deleteAfterCommit).requireOK(t)
	const writers, each = 4, 10
	var writing sync.WaitGroup
	for writer := range writers {
		writing.Go(func() {
			for i := range each {
				answer := l.update("events", fmt.Sprintf(`{"action":"set-properties","updates":{"%d":"%d"}}`, writer, i))
				assert.Equal(t, http.StatusOK, answer.status, answer.body)
			}
		})
	}
	writing.Wait()
	require.Len(t, l.retainedSnapshots(), writers*each+2)

	// These writers delete nothing themselves, and those that lost a race left files that no commit names.
	require.NoFileExists(t, created.MetadataLocation())
}

func TestARunOutlastsTheMetadataThatItPinned(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	pinned := fill(t, l.createPruned(true), 1, 2)
	result := l.during(func() { fill(t, pinned, 3, 4, 5, 6) })
	require.NoFileExists(t, pinned.MetadataLocation())
	require.Equal(t, contract.TableOptimized, outcomeOf(t, result, "db:events").Outcome)
	require.Equal(t, eventRows(1, 2, 3, 4, 5, 6), rowsOf(t, l.load("events")))
}
