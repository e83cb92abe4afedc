package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

func (l *lake) commitTogether(transactions ...*table.Transaction) error {
	together, err := icebergcatalog.NewMultiTableTransaction(l.client)
	require.NoError(l.t, err)
	for _, transaction := range transactions {
		require.NoError(l.t, together.AddTransaction(transaction))
	}
	return together.Commit(l.t.Context())
}

func TestTwoTablesCommitTogetherOrNotAtAll(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	a, b := l.create("a"), l.create("b")
	before := l.commits()
	require.NoError(t, l.commitTogether(appending(t, a, 1), appending(t, b, 2)))
	require.Equal(t, before+1, l.commits())
	require.Equal(t, []string{"owner", "iceberg"}, []string{l.served.Log()[0].Actor, l.served.Log()[0].Kind})

	require.ErrorIs(t, l.commitTogether(appending(t, l.load("a"), 3), appending(t, b, 4)), rest.ErrCommitFailed, "b is stale")
	require.Equal(t, before+1, l.commits())
	require.Equal(t, eventRows(1), rowsOf(t, l.load("a")))
	require.Equal(t, eventRows(2), rowsOf(t, l.load("b")))
}

func TestClientsThatAppendDuringRunsLoseNoRow(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.create("events")
	const writers, each = 2, 20
	var ids []int64
	var writing sync.WaitGroup
	for writer := range int64(writers) {
		for i := range int64(each) {
			ids = append(ids, writer*each+i)
		}
		writing.Go(func() {
			for id := writer * each; id < (writer+1)*each; {
				if _, err := appending(t, l.load("events"), id).Commit(t.Context()); err == nil {
					id++
				} else if !errors.Is(err, rest.ErrCommitFailed) {
					t.Errorf("append %d: %v", id, err)
					return
				}
			}
		})
	}
	var done atomic.Bool
	go func() { writing.Wait(); done.Store(true) }()
	published, runner := 0, l.open()
	for !done.Load() {
		outcome := outcomeOf(t, runner.Optimize(), "db:events")
		require.Contains(t, []contract.TableState{contract.TableOptimized, contract.TableUnchanged}, outcome.Outcome, outcome.Detail)
		if outcome.Outcome == contract.TableOptimized {
			published++
		}
	}
	require.Positive(t, published)
	l.cleanUp()
	require.Equal(t, eventRows(ids...), rowsOf(t, l.load("events")))
}

func TestAnAppendThatARunOvertookIsToldToRetry(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	stale := appending(t, fill(t, l.create("events"), 1, 2), 3)
	l.optimize("db:events", contract.TableOptimized)
	_, err := stale.Commit(t.Context())
	require.ErrorIs(t, err, rest.ErrCommitFailed)
	require.ErrorContains(t, err, `CommitFailedException: table "db:events" has changed: branch or tag "main"`)
	require.Equal(t, eventRows(1, 2, 3), rowsOf(t, fill(t, l.load("events"), 3)))
}

func TestATakenSequenceNumberIsAConflict(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	events := fill(t, l.create("events"), 1)
	parent := events.CurrentSnapshot()
	stale := onMain(7, 2, time.Now(), parent.ManifestList, fmt.Sprintf(`,"parent-snapshot-id":%d`, parent.SnapshotID))
	fill(t, events, 2, 3)
	l.update("events", stale).requireRefusal(t, http.StatusConflict, "CommitFailedException")
	require.EqualValues(t, 3, l.load("events").Metadata().LastSequenceNumber())
}

// during runs an optimize in another process, with meanwhile between its rewrites and its publication.
func (l *lake) during(meanwhile func()) record.Result {
	ctx, run := l.t.Context(), l.open().NewRun()
	cursor, err := run.Plan(ctx, "")
	for err == nil && !cursor.Done() {
		cursor, err = run.Rewrite(ctx, cursor)
	}
	require.NoError(l.t, err)
	meanwhile()
	result, err := run.Publish(ctx, cursor, record.Unrecorded{})
	require.NoError(l.t, err)
	return result
}

func TestATableReplacedOrRenamedDuringARunIsDeferred(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	for _, name := range []string{"replaced", "renamed", "appended"} {
		fill(t, l.create(name), 1, 2)
	}
	var replacement *table.Table
	result := l.during(func() {
		require.NoError(t, l.client.DropTable(t.Context(), table.Identifier{"db", "replaced"}))
		replacement = fill(t, l.create("replaced"), 7, 8)
		_, err := l.client.RenameTable(t.Context(), table.Identifier{"db", "renamed"}, table.Identifier{"db", "moved"})
		require.NoError(t, err)
		fill(t, l.load("appended"), 3)
	})
	for _, key := range []string{"db:replaced", "db:renamed"} {
		outcome := outcomeOf(t, result, key)
		require.Equal(t, "deferred conflict", fmt.Sprint(outcome.Outcome, " ", outcome.Reason))
	}
	require.Equal(t, replacement.MetadataLocation(), l.load("replaced").MetadataLocation())
	require.NotContains(t, l.served.Status(), "db:renamed")
	require.Equal(t, contract.TableOptimized, outcomeOf(t, result, "db:appended").Outcome)
	l.cleanUp()
	for name, rows := range map[string][]string{"replaced": eventRows(7, 8), "moved": eventRows(1, 2), "appended": eventRows(1, 2, 3)} {
		require.Equal(t, rows, rowsOf(t, l.load(name)), name)
	}
}

func TestACommitThatNamesAFileWhichCleanupTookIsRefused(t *testing.T) {
	t.Parallel()
	for name, take := range map[string]func(l *lake, dataFile string){
		"deleted":            func(l *lake, _ string) { l.cleanUp() },
		"only the data file": func(l *lake, dataFile string) { require.NoError(l.t, os.Remove(dataFile)) },
		"condemned, and still there": func(l *lake, dataFile string) {
			ref, err := l.served.Ref(l.t.Context())
			require.NoError(l.t, err)
			_, key, _ := strings.Cut(dataFile, graph.Prefix(l.served.Lifetime))
			_, err = l.served.Condemn(l.t.Context(), ref, 0, []string{key})
			require.NoError(l.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			events := l.create("events")
			staged := appending(t, events, 1)
			take(l, filesUnder(t, events.Location()+"/data")[0])
			_, err := staged.Commit(t.Context())
			require.ErrorIs(t, err, rest.ErrCommitFailed)
			require.ErrorContains(t, err, "a cleanup took it")
			require.Equal(t, eventRows(1), rowsOf(t, fill(t, l.load("events"), 1)))
		})
	}
}

func TestALostAnswerFromStorageIsSettledOrCalledUnknown(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	events := l.create("events")
	loseAnswer := func(thenBlind bool) {
		var lost atomic.Bool
		l.served.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
			switch {
			case lost.Load() && thenBlind:
				return os.ErrPermission
			case call.Verb == storagetest.Put && !lost.Swap(true):
				return errors.Join(do(), storage.ErrUnknown)
			}
			return do()
		})
	}
	loseAnswer(false)
	events = fill(t, events, 1)

	loseAnswer(true)
	_, err := appending(t, events, 2).Commit(t.Context())
	require.ErrorIs(t, err, rest.ErrCommitStateUnknown)
	require.ErrorContains(t, err, "CommitStateUnknownException")
	l.served.Faults.Intercept(nil)
	require.Equal(t, eventRows(1, 2), rowsOf(t, l.load("events")))
}

func TestACommitsStorageCallsDoNotGrowWithHistoryOrCatalog(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	events := fill(t, l.create("events"), 0)
	callsOfAnAppend := func() int64 {
		var calls atomic.Int64
		l.served.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
			if !strings.Contains(call.Key, "/catalog/") {
				calls.Add(1)
			} else {
				require.NotEqual(t, storagetest.Read, call.Verb)
			}
			return do()
		})
		defer l.served.Faults.Intercept(nil)
		events = fill(t, events, 1)
		return calls.Load()
	}
	first := callsOfAnAppend()
	events = fill(t, events, make([]int64, 30)...)
	l.createMany(100)
	require.Equal(t, first, callsOfAnAppend())
}

func TestTablesOfOtherFormatVersionsCommitAndAreOptimized(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	for _, version := range []string{"1", "3"} {
		created := l.create("v"+version, icebergcatalog.WithProperties(iceberg.Properties{"format-version": version}))
		fill(t, created, 1, 2)
		require.True(t, l.served.Status()["db:v"+version].NeedsOptimize)
		l.optimize("db:v"+version, contract.TableOptimized)
		require.Equal(t, eventRows(1, 2), rowsOf(t, l.load("v"+version)))
	}
	l.update("v1", `{"action":"upgrade-format-version","format-version":2}`).requireOK(t)
	fill(t, l.load("v1"), 3)
	l.optimize("db:v1", contract.TableOptimized)
	l.cleanUp()
	require.Equal(t, eventRows(1, 2, 3), rowsOf(t, l.load("v1")))
	require.Equal(t, eventRows(1, 2), rowsOf(t, l.load("v3")))
}

func TestAStagedCreationMakesNothingUntilItsCommit(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	before := l.commits()
	staged := l.send("owner", http.MethodPost, "/g/namespaces/db/tables", `{"name":"t","stage-create":true,"schema":`+oneColumn+`}`)
	staged.requireOK(t)
	require.NotContains(t, staged.body, "metadata-location")
	require.Equal(t, before, l.commits())

	const path = "/g/namespaces/db/tables/t"
	l.send("owner", http.MethodPost, path, creation("t", "")).requireOK(t)
	l.send("owner", http.MethodPost, path, creation("t", "")).requireRefusal(t, http.StatusConflict, "assert-create does not hold")
	created := l.load("t")
	require.Equal(t, l.served.Store.Location("tables/"+created.Metadata().TableUUID().String()), created.Location())

	// A UUID is a claim to a directory.
	assign := fmt.Sprintf(`{"action":"assign-uuid","uuid":%q}`, created.Metadata().TableUUID())
	l.send("owner", http.MethodPost, path+"2", creation("t2", assign+",")).requireRefusal(t, http.StatusBadRequest, "may not share")
	fresh := `{"action":"assign-uuid","uuid":"7b3f0d5e-1111-4222-8333-444455556666"}`
	l.update("t", fresh).requireRefusal(t, http.StatusBadRequest, "cannot change")
	l.send("owner", http.MethodPost, "/g/transactions/commit", `{"table-changes":[`+creation("x", fresh+",")+","+creation("y", fresh+",")+`]}`).
		requireRefusal(t, http.StatusBadRequest, "may not share")
	require.Equal(t, before+1, l.commits())
}

func TestADroppedTablesFilesGoWithACleanup(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	events := fill(t, l.create("events"), 1, 2)
	require.NoError(t, l.client.PurgeTable(t.Context(), events.Identifier()))
	l.register("restored", events.MetadataLocation()).requireOK(t)
	l.cleanUp()
	require.Equal(t, eventRows(1, 2), rowsOf(t, l.load("restored")))

	require.NoError(t, l.client.DropTable(t.Context(), table.Identifier{"db", "restored"}))
	l.cleanUp()
	require.Empty(t, filesUnder(t, events.Location()))
}
