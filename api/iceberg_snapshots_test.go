package api_test

import (
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

// onMain is the updates that add a snapshot and make it current. more is JSON fields, each after a comma.
func onMain(id, sequence int64, at time.Time, manifestList, more string) string {
	return fmt.Sprintf(`{"action":"add-snapshot","snapshot":{"snapshot-id":%d,"sequence-number":%d,"timestamp-ms":%d,
		"manifest-list":%q,"summary":{"operation":"append"}%s}},
		{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":%[1]d}`,
		id, sequence, at.UnixMilli(), manifestList, more)
}

func TestAReplacementCommitsAfterARunAndLowersNoSequenceNumber(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	first := fill(t, l.create("events"), 1)
	list := first.CurrentSnapshot().ManifestList
	fill(t, first, 2, 3)
	l.optimize("db:events", contract.TableOptimized)
	last := l.load("events").Metadata().LastSequenceNumber()

	l.update("events", `{"action":"remove-snapshot-ref","ref-name":"main"}`,
		onMain(7, 2, time.Now(), list, ""), onMain(8, 3, time.Now(), list, `,"parent-snapshot-id":7`)).requireOK(t)
	replaced := l.load("events")
	require.Equal(t, last, replaced.Metadata().LastSequenceNumber())
	require.Equal(t, eventRows(1), rowsOf(t, replaced))

	l.update("events", onMain(9, last, time.Now(), list, `,"parent-snapshot-id":8`)).
		requireRefusal(t, http.StatusConflict, "sequence number")
	fill(t, replaced, 4)
	l.optimize("db:events", contract.TableOptimized)
	l.cleanUp()
	require.Equal(t, eventRows(1, 4), rowsOf(t, l.load("events")))
}

func TestTakenRowIDsAreAConflict(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	events := fill(t, l.create("events", icebergcatalog.WithProperties(iceberg.Properties{"format-version": "3"})), 1)
	stale := onMain(7, 2, time.Now(), events.CurrentSnapshot().ManifestList, `,"first-row-id":0,"added-rows":1`)
	l.update("events", stale).requireRefusal(t, http.StatusConflict, "row id 0 is taken")
}

func TestAFastClockBlocksNoOtherWriter(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	events := fill(t, l.create("events"), 1)
	list := events.CurrentSnapshot().ManifestList
	for _, ahead := range []time.Duration{2 * time.Minute, 500_000 * time.Hour} {
		early := onMain(7, 2, time.Now().Add(ahead), list, "")
		l.update("events", early).requireRefusal(t, http.StatusBadRequest, "ahead of the server's clock")
	}
	l.update("events", onMain(7, 2, time.Now().Add(50*time.Second), list, "")).requireOK(t)
	require.Equal(t, eventRows(1, 2), rowsOf(t, fill(t, l.load("events"), 2)))
}

func TestATableIsDroppedAfterAClientDeletedItsFiles(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	events := fill(t, l.create("events"), 1, 2)
	require.NoError(t, os.RemoveAll(events.Location()))
	l.send("owner", http.MethodDelete, "/g/namespaces/db/tables/events?purgeRequested=true", "").requireOK(t)
	_, err := l.client.LoadTable(t.Context(), table.Identifier{"db", "events"})
	require.ErrorIs(t, err, icebergcatalog.ErrNoSuchTable)
	require.Equal(t, eventRows(3), rowsOf(t, fill(t, l.create("events"), 3)))
}
