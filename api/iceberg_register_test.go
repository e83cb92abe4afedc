package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/graph"
)

// leftBehind drops a table of one row, and returns a function that writes its metadata with one field set.
func (l *lake) leftBehind(version string) func(field, value string) string {
	properties := icebergcatalog.WithProperties(iceberg.Properties{"format-version": version})
	former := fill(l.t, l.create("former", properties, icebergcatalog.WithLocation(l.allowed+"/former")), 1)
	text, err := os.ReadFile(former.MetadataLocation())
	require.NoError(l.t, err)
	require.NoError(l.t, l.client.DropTable(l.t.Context(), former.Identifier()))
	return func(field, value string) string {
		var fields map[string]json.RawMessage
		require.NoError(l.t, json.Unmarshal(text, &fields))
		fields[field] = json.RawMessage(value)
		edited, err := json.Marshal(fields)
		require.NoError(l.t, err)
		return put(l.t, former.Location()+"/metadata/"+graph.NewID()+".metadata.json", edited)
	}
}

func TestACounterOfALaterVersionDoesNotStopARegistration(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	for i, c := range [][2]string{{"2", "next-row-id"}, {"1", "next-row-id"}, {"1", "last-sequence-number"}} {
		name := fmt.Sprint("t", i)
		l.register(name, l.leftBehind(c[0])(c[1], "0")).requireOK(t)
		require.Equal(t, eventRows(1, 2), rowsOf(t, fill(t, l.load(name), 2)))
	}
}

func TestARestoredStateDeletesNoMetadataOfLaterOnes(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	file := l.leftBehind("2")("properties", `{"write.metadata.delete-after-commit.enabled":"true"}`)
	l.register("t", file).requireOK(t)
	require.NotContains(t, l.load("t").Properties(), table.MetadataDeleteAfterCommitEnabledKey)
}

func TestARefusalNamesItsCauseAndNoPath(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	with := l.leftBehind("2")
	for _, c := range [][3]string{
		{"encryption-keys", `[{"key-id":"k","encrypted-key-metadata":"AA=="}]`, "encryption-keys"},
		{"current-schema-id", "7", "current-schema-id"},
		{"last-column-id", `"two"`, "last-column-id"},
		{"last-updated-ms", fmt.Sprint(time.Now().Add(time.Hour).UnixMilli()), "ahead of the server's clock"},
	} {
		l.register("t", with(c[0], c[1])).requireRefusal(t, http.StatusBadRequest, c[2])
	}

	events := l.create("t")
	manifest := manifestOf(t, events.Location(), iceberg.ParquetFile, l.allowed+"/f")
	list := listOf(t, events.Location(), manifest)
	require.NoError(t, os.Truncate(manifest, 7))
	l.update("t", addSnapshot(events, list)).requireRefusal(t, http.StatusBadRequest, "(... has 7 bytes")
	l.update("t", `{"action":"set-properties","updates":{"snapshot-count":"1"}}`).
		requireRefusal(t, http.StatusBadRequest, "snapshot-count")
	l.update("t", fmt.Sprintf(`{"action":"remove-snapshot-ref","ref-name":%q}`, l.root)).
		requireRefusal(t, http.StatusBadRequest, "ref not found: ...")
}
