package outside

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage"
)

func clientAt(t *testing.T, location string) *Client {
	uri, _ := newSQLite(t, location)
	return connect(t, iceberg.Properties{"uri": uri})
}

func storedMembers(t *testing.T, location string) (stored members) {
	text, err := os.ReadFile(storage.Normal(location))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &stored))
	return stored
}

func TestACommitChangesOnlyWhatItNames(t *testing.T) {
	firstVersion := strings.NewReplacer(`"format-version":2`, `"format-version":1,"partition-spec":[],"schema":`+
		`{"type":"struct","schema-id":0,"fields":[{"id":1,"name":"n","required":false,"type":"long"}]}`,
		`"last-sequence-number":2,`, "", `"sequence-number":1,`, "", `"sequence-number":2,`, "")
	thirdVersion := strings.NewReplacer(`"format-version":2`, `"format-version":3,"next-row-id":7,`+
		`"encryption-keys":[{"key-id":"k","encrypted-key-metadata":"AA=="}]`,
		`"type":"long"`, `"type":"long","initial-default":9007199254740993,"write-default":9007199254740993`,
		`"vendor-note"`, `"first-row-id":3,"added-rows":4,"key-id":"k","vendor-note"`,
		`"sequence-number":1,`, `"sequence-number":1,"first-row-id":0,"added-rows":3,`)
	versions := map[string]*strings.Replacer{"1": firstVersion, "2": strings.NewReplacer(), "3": thirdVersion}
	for name, change := range versions {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			location := writeMetadata(t, dir, "v3.metadata.json", change.Replace(metadataAt(dir)))
			client := clientAt(t, location)
			expire := []table.Update{table.NewRemoveSnapshotsUpdate([]int64{1}, false)}
			require.NoError(t, client.Commit(t.Context(), orders, nil, expire))

			before, after := storedMembers(t, location), storedMembers(t, load(t, client, orders).MetadataLocation)
			require.Len(t, after, len(before))
			kept, err := entriesOf(before["snapshots"])
			require.NoError(t, err)
			before["snapshots"] = []byte("[" + string(kept[1].text) + "]")
			for _, changed := range []string{"last-updated-ms", "snapshot-log", "metadata-log"} {
				before[changed] = after[changed]
			}
			for name := range before {
				// Encoding takes out the spaces, and keeps every digit.
				want, err := json.Marshal(before[name])
				require.NoError(t, err)
				require.Equal(t, string(want), string(after[name]), name)
			}
			requireAddsASnapshot(t, client)
		})
	}
}

func requireAddsASnapshot(t *testing.T, client *Client) {
	base := load(t, client, orders).Metadata
	snapshot := &table.Snapshot{
		SnapshotID: 3, ParentSnapshotID: new(int64(2)), TimestampMs: time.Now().UnixMilli(),
		ManifestList: "/none/3.avro", Summary: &table.Summary{Operation: table.OpReplace},
	}
	if base.Version() > 1 {
		snapshot.SequenceNumber = 3
	}
	if base.Version() > 2 {
		snapshot.FirstRowID, snapshot.AddedRows = new(base.NextRowID()), new(int64(0))
	}
	require.NoError(t, client.Commit(t.Context(), orders, mainIsAt(2), []table.Update{
		table.NewAddSnapshotUpdate(snapshot), table.NewSetSnapshotRefUpdate("main", 3, table.BranchRef, -1, -1, -1),
	}))
	next := load(t, client, orders).Metadata
	require.True(t, snapshot.Equals(*next.CurrentSnapshot()))
	require.Equal(t, snapshot.SequenceNumber, next.LastSequenceNumber())
}

func TestTheNextMetadataFileIsWhereOtherEnginesLook(t *testing.T) {
	location := writeTable(t)
	client := clientAt(t, location)
	commit := func(key, value string) (dir, name string) {
		require.NoError(t, client.Commit(t.Context(), orders, nil, setProperty(key, value)))
		next := load(t, client, orders).MetadataLocation
		require.FileExists(t, storage.Normal(next))
		return path.Split(next)
	}
	wantDir, _ := path.Split(location)
	dir, name := commit("k", "v")
	require.Equal(t, wantDir, dir)
	require.Regexp(t, `^00008-[0-9a-f-]{36}\.metadata\.json$`, name)
	_, name = commit(table.MetadataCompressionKey, "GZIP")
	require.Regexp(t, `^00009-[0-9a-f-]{36}\.gz\.metadata\.json$`, name)
	elsewhere := t.TempDir() + "/a b/"
	dir, _ = commit(table.WriteMetadataPathKey, elsewhere)
	require.Equal(t, elsewhere, dir)

	for name, want := range map[string]int64{"v7.gz.metadata.json": 8, "restored.json": 0, "-1-a.json": 0, "12": 0} {
		require.Equal(t, want, nextVersion("s3://b/1-2/"+name), name)
	}
}

func TestAnExpiryDoesNotTakeANewRefWithIt(t *testing.T) {
	client := clientAt(t, writeTable(t))
	tag := table.NewSetSnapshotRefUpdate("audit", 1, table.TagRef, -1, -1, -1)
	require.NoError(t, client.Commit(t.Context(), orders, nil, []table.Update{tag}))
	for _, snapshot := range []int64{1, 2} {
		expire := []table.Update{table.NewRemoveSnapshotsUpdate([]int64{snapshot}, false)}
		require.ErrorIs(t, client.Commit(t.Context(), orders, mainIsAt(2), expire), ErrConflict)
	}
	both := []table.Update{
		table.NewRemoveSnapshotRefUpdate("audit"), table.NewRemoveSnapshotsUpdate([]int64{1}, false),
	}
	require.NoError(t, client.Commit(t.Context(), orders, mainIsAt(2), both))
	require.Len(t, load(t, client, orders).Metadata.Snapshots(), 1)
}

func TestACommitWhoseFileCannotBeWrittenIsRefused(t *testing.T) {
	location := writeTable(t)
	client := clientAt(t, location)
	underAFile := setProperty(table.WriteMetadataPathKey, location+"/below")
	require.ErrorIs(t, client.Commit(t.Context(), orders, nil, underAFile), ErrRefused)
	require.Equal(t, location, load(t, client, orders).MetadataLocation)
}

func TestABrokenTableFailsAlone(t *testing.T) {
	dir := t.TempDir()
	withNull := strings.Replace(metadataAt(dir), `"schemas":[`, `"schemas":[null,`, 1)
	for location, words := range map[string]string{
		filepath.Join(dir, "gone.json"):                 "metadata file is missing",
		writeMetadata(t, dir, "cut.json", "{"):          "damaged",
		writeMetadata(t, dir, "null.json", withNull):    "damaged",
		"hdfs://u:" + secret + "@node/t/1.json":         "not on local disk",
		"file://warehouse/t/metadata/1.json":            "neither an absolute path",
		dir + "/metadata/../metadata/00001-a.meta.json": "has a .. part",
	} {
		_, err := clientAt(t, location).Load(t.Context(), orders)
		requireTells(t, err, words)
		require.NotErrorIs(t, err, ErrUnavailable)
		require.NotErrorIs(t, err, ErrNoTable)
	}
}
