package api_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// addSnapshot is the update that adds the table's next snapshot, on no branch.
func addSnapshot(to *table.Table, manifestList string) string {
	next := to.Metadata().LastSequenceNumber() + 1
	return fmt.Sprintf(`{"action":"add-snapshot","snapshot":{"snapshot-id":%d,"sequence-number":%[1]d,"timestamp-ms":%d,"manifest-list":%q,"summary":{"operation":"append"}}}`,
		next, time.Now().UnixMilli(), manifestList)
}

// manifestOf writes a manifest of data files, in dir.
func manifestOf(t *testing.T, dir string, format iceberg.FileFormat, dataFiles ...string) string {
	var entries []iceberg.ManifestEntry
	for _, path := range dataFiles {
		file, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData, path, format, nil, nil, nil, 1, 100)
		require.NoError(t, err)
		entries = append(entries, iceberg.NewManifestEntry(iceberg.EntryStatusADDED, new(int64(1)), nil, nil, file.Build()))
	}
	var content bytes.Buffer
	path := dir + "/metadata/" + graph.NewID() + ".avro"
	_, err := iceberg.WriteManifest(path, &content, 2, *iceberg.UnpartitionedSpec, eventSchema, 1, entries)
	require.NoError(t, err)
	return put(t, path, content.Bytes())
}

// listOf writes a list, in dir, of manifests of one file each. They need not exist.
func listOf(t *testing.T, dir string, manifests ...string) string {
	var listed []iceberg.ManifestFile
	for _, manifest := range manifests {
		length := int64(100)
		if info, err := os.Stat(strings.TrimPrefix(manifest, "file:")); err == nil {
			length = info.Size()
		}
		file := iceberg.NewManifestFile(2, manifest, length, 0, 1).AddedFiles(1).AddedRows(1).SequenceNum(1, 1)
		listed = append(listed, file.Build())
	}
	var content bytes.Buffer
	require.NoError(t, iceberg.WriteManifestList(2, &content, 1, nil, new(int64(1)), 0, listed))
	return put(t, dir+"/metadata/"+graph.NewID()+".avro", content.Bytes())
}

func setStatistics(path string) string {
	return fmt.Sprintf(`{"action":"set-statistics","statistics":{"snapshot-id":1,"statistics-path":%q,"file-size-in-bytes":1,"file-footer-size-in-bytes":1,"blob-metadata":[]}}`, path)
}

func link(t *testing.T, target, name string) string {
	require.NoError(t, os.Symlink(target, name))
	return name
}

func TestEveryPathThatAClientNamesIsChecked(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	events, neighbour := l.create("events"), l.create("neighbour")
	foreign, err := l.clientOf(otherGraph).CreateTable(t.Context(), table.Identifier{"db", "secrets"}, eventSchema)
	require.NoError(t, err)
	own, private := events.Location(), l.base+"/private"
	inGraph := strings.TrimPrefix(own, l.root)

	const notAllowed, inRoot, notPlain, linked = "under no prefix", "is in the root", "not a plain absolute path", "symbolic link"
	barred := map[string]string{
		private:                  notAllowed,
		"file://" + private:      notAllowed,
		l.allowed + "-next-door": notAllowed,
		"s3://bucket/lake":       notAllowed,
		"file://host" + own:      "spelt like a path in this graph",
		l.allowed + inGraph:      "spelt like a path in this graph",

		l.root:                                inRoot,
		l.served.Store.Location("refs"):       inRoot,
		l.served.Store.Location("commits"):    inRoot,
		neighbour.Location():                  inRoot,
		own + "-next-door":                    inRoot,
		foreign.Location():                    inRoot,
		"file:" + foreign.Location():          inRoot,
		"file://" + foreign.Location():        inRoot,
		l.allowed + "/../private":             notPlain,
		l.allowed + "//root":                  notPlain,
		l.allowed + "/./root":                 notPlain,
		own + "/../../refs":                   notPlain,
		"lake":                                notPlain,
		"file:/" + l.allowed:                  notPlain,
		link(t, private, l.allowed+"/out"):    linked,
		link(t, l.root, l.allowed+"/in"):      linked,
		link(t, foreign.Location(), own+"/x"): linked,
	}
	for _, dir := range []string{private, l.allowed + "-next-door", l.allowed + inGraph, neighbour.Location(), foreign.Location()} {
		put(t, dir+"/f", []byte("not for this table"))
	}

	before := l.commits()
	for dir, why := range barred {
		file := dir + "/f"
		for what, answer := range map[string]reply{
			"the table's location":                 l.update("events", fmt.Sprintf(`{"action":"set-location","location":%q}`, dir)),
			"the directory in write.data.path":     l.update("events", fmt.Sprintf(`{"action":"set-properties","updates":{"write.data.path":%q}}`, dir)),
			"the directory in write.metadata.path": l.update("events", fmt.Sprintf(`{"action":"set-properties","updates":{"write.metadata.path":%q}}`, dir)),
			"the manifest list of":                 l.update("events", addSnapshot(events, file)),
			"a manifest of":                        l.update("events", addSnapshot(events, listOf(t, own, file))),
			"a data or delete file of":             l.update("events", addSnapshot(events, listOf(t, own, manifestOf(t, own, iceberg.ParquetFile, file)))),
			"a statistics file":                    l.update("events", setStatistics(file)),
			"a statistics": l.update("events",
				fmt.Sprintf(`{"action":"set-partition-statistics","partition-statistics":{"snapshot-id":1,"statistics-path":%q,"file-size-in-bytes":1}}`, file)),
		} {
			require.Equal(t, http.StatusBadRequest, answer.status, "%s as %s: %s", dir, what, answer.body)
			require.Regexp(t, "^"+what+".*"+why, answer.Error.Message, dir)
		}
		created := l.send("owner", http.MethodPost, "/g/namespaces/db/tables", fmt.Sprintf(`{"name":"new","location":%q,"schema":%s}`, dir, oneColumn))
		created.requireRefusal(t, http.StatusBadRequest, "the table's location")
	}
	l.register("new", foreign.MetadataLocation()).requireRefusal(t, http.StatusBadRequest, inRoot)
	l.register("new", l.served.Store.Location(graph.RefKey)).requireRefusal(t, http.StatusBadRequest, inRoot)
	l.register("new", private+"/f").requireRefusal(t, http.StatusBadRequest, notAllowed)
	l.register("new", link(t, foreign.MetadataLocation(), l.allowed+"/m.json")).requireRefusal(t, http.StatusBadRequest, linked)
	l.register("new", neighbour.MetadataLocation()).requireRefusal(t, http.StatusBadRequest, "may not share")
	l.update("events", fmt.Sprintf(`{"action":"set-location","location":%q}`, l.allowed)).requireRefusal(t, http.StatusBadRequest, "contains the root")

	// To name a manifest as another kind of file first does not spare it the walk.
	manifest := manifestOf(t, own, iceberg.ParquetFile, private+"/f")
	l.update("events", setStatistics(manifest), addSnapshot(events, listOf(t, own, manifest))).requireRefusal(t, http.StatusBadRequest, notAllowed)
	require.Equal(t, before, l.commits())

	for _, dir := range []string{own, l.allowed + "/root-next-door"} {
		put(t, dir+"/f", nil)
		for _, spelling := range []string{"", "file:", "file://"} {
			list := listOf(t, dir, spelling+manifestOf(t, dir, iceberg.ParquetFile, spelling+dir+"/f"))
			l.update("events", addSnapshot(l.load("events"), spelling+list), fmt.Sprintf(`{"action":"set-location","location":%q}`, spelling+dir+"/")).requireOK(t)
		}
	}
}

func TestAnAllowedPrefixThatIsALinkDoesNotLeadIntoTheRoot(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	alias := link(t, l.allowed, l.base+"/alias")
	l.served.Outside[0] = l.connect(alias)
	l.register("t", alias+"/root/cluster.json").requireRefusal(t, http.StatusBadRequest, "is in the root")
	require.Equal(t, eventRows(1), rowsOf(t, fill(t, l.create("t", icebergcatalog.WithLocation(alias+"/t")), 1)))
}

func TestMissingDamagedAndOversizedFilesAreRefused(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	events := l.create("events")
	own := events.Location()
	junk, huge := put(t, own+"/junk", []byte("Obj\x01 and no more")), put(t, own+"/huge", nil)
	require.NoError(t, os.Truncate(huge, tables.MaxMetadataBytes+1))
	for list, words := range map[string]string{
		"":                   "has no manifest list",
		junk:                 "the manifest list of snapshot 1 is damaged",
		listOf(t, own, junk): "a manifest of snapshot 1 is damaged",
		huge:                 "larger than the limit",
		own + "/metadata":    "not a regular file",
		junk + "/below":      "not a regular file",
		l.allowed + "/none":  "does not exist",
		listOf(t, own, manifestOf(t, own, iceberg.ParquetFile, l.allowed+"/none")): "a data or delete file of snapshot 1 does not exist",
	} {
		l.update("events", addSnapshot(events, list)).requireRefusal(t, http.StatusBadRequest, words)
	}
	l.register("t", junk).requireRefusal(t, http.StatusBadRequest, "JSON is malformed")
	l.register("t", put(t, l.allowed+"/m.json", []byte(`{"format-version":9}`))).requireRefusal(t, http.StatusBadRequest, "not valid Iceberg table metadata")
	l.register("t", l.allowed+"/none").requireRefusal(t, http.StatusBadRequest, "does not exist")

	orc := addSnapshot(events, listOf(t, own, manifestOf(t, own, iceberg.OrcFile, junk)))
	l.update("events", orc, `{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":1}`).requireOK(t)
	require.Contains(t, l.optimize("db:events", contract.TableFailed).Detail, "ORC")
}

func TestPathsAreCheckedAgainAtEachRead(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	events := fill(t, l.create("events", icebergcatalog.WithLocation(l.allowed+"/events")), 1, 2)
	foreign, err := l.clientOf(otherGraph).CreateTable(t.Context(), table.Identifier{"db", "secrets"}, eventSchema)
	require.NoError(t, err)
	secret := filesUnder(t, fill(t, foreign, 666).Location()+"/data")[0]

	stricter := l.open()
	stricter.Outside = nil
	require.Contains(t, outcomeOf(t, stricter.Optimize(), "db:events").Detail, "under no prefix")

	dataFile := filesUnder(t, events.Location()+"/data")[0]
	require.NoError(t, os.Remove(dataFile))
	link(t, secret, dataFile)
	require.Contains(t, l.optimize("db:events", contract.TableFailed).Detail, "symbolic link")

	// The list has more files than the one that it replaces, or it would be taken for damaged.
	var manifests []string
	for _, file := range []string{secret, secret + "2", secret + "3"} {
		manifests = append(manifests, manifestOf(t, events.Location(), iceberg.ParquetFile, file))
	}
	forged := listOf(t, events.Location(), manifests...)
	require.NoError(t, os.Rename(forged, events.CurrentSnapshot().ManifestList))
	l.update("events", `{"action":"set-properties","updates":{"a":"b"}}`).requireOK(t)
	require.Contains(t, l.optimize("db:events", contract.TableFailed).Detail, "is in the root")
}

func TestARegisteredTableIsRewrittenIntoTheRootAndLosesNoFile(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	home := l.allowed + "/events"
	original := fill(t, l.create("events", icebergcatalog.WithLocation(home)), 1, 2, 3)
	text, err := os.ReadFile(original.MetadataLocation())
	require.NoError(t, err)
	require.NoError(t, l.client.DropTable(t.Context(), original.Identifier()))
	l.cleanUp()

	// As another catalog would have left it.
	const properties = `"properties":{`
	text = bytes.Replace(text, []byte(properties), []byte(properties+`"`+deleteAfterCommitKey+`":"true",`), 1)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(text)
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	location := "file://" + put(t, home+"/metadata/v4.gz.metadata.json", packed.Bytes())
	files := filesUnder(t, home)

	adopted, err := l.client.RegisterTable(t.Context(), table.Identifier{"db", "adopted"}, location)
	require.NoError(t, err)
	require.Equal(t, home, adopted.Location())
	require.Equal(t, "true", adopted.Properties()[deleteAfterCommitKey])
	l.register("adopted", location).requireRefusal(t, http.StatusConflict, "AlreadyExistsException")
	l.register("twin", location).requireRefusal(t, http.StatusBadRequest, "may not share")
	l.send("owner", http.MethodPost, "/g/namespaces/db/register", fmt.Sprintf(`{"name":"adopted","overwrite":true,"metadata-location":%q}`, location)).requireOK(t)

	l.optimize("db:adopted", contract.TableOptimized)
	l.cleanUp()
	require.Equal(t, files, filesUnder(t, home))
	tasks, err := l.load("adopted").Scan().PlanFiles(t.Context())
	require.NoError(t, err)
	require.Len(t, tasks, 1)
	require.True(t, strings.HasPrefix(tasks[0].File.FilePath(), l.root+"/"))

	// The client's next manifest list, outside the root, is what keeps the rewritten file.
	fill(t, l.load("adopted"), 4)
	l.cleanUp()
	require.Equal(t, eventRows(1, 2, 3, 4), rowsOf(t, l.load("adopted")))
	require.NoError(t, l.client.PurgeTable(t.Context(), adopted.Identifier()))
	l.cleanUp()
	require.Subset(t, filesUnder(t, home), files)
}

func TestAWithdrawnPrefixFailsItsTableOnlyWhileACommitThatStaysNeedsIt(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	events := fill(t, l.create("events", icebergcatalog.WithLocation(l.allowed+"/events")), 1, 2)
	l.optimize("db:events", contract.TableOptimized)
	fill(t, l.load("events"), 3)
	stricter := l.open()
	stricter.Outside = nil
	cleanup := cleanupOf(stricter)
	cleanup.Grace = time.Hour
	own := stricter.Store.Location(native.Directory(events.Metadata().TableUUID().String()))
	files := filesUnder(t, own)
	result, err := cleanup.Run(t.Context())
	require.NoError(t, err)
	require.Len(t, result.Outcome.Tables, 1)
	require.Contains(t, result.Outcome.Tables[0].Detail, "GRAPHKEEP_ICEBERG_ALLOWED_PREFIXES")
	require.Equal(t, files, filesUnder(t, own))

	require.NoError(t, l.client.DropTable(t.Context(), events.Identifier()))
	result, err = cleanup.Run(t.Context())
	require.NoError(t, err)
	require.Empty(t, result.Outcome.Tables)
	require.Equal(t, 1, l.commits())
}
