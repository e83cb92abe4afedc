package attached_test

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// Each test here ends by taking its hazard away, to show that the same cleanup then deletes.

// elsewhere returns another catalog, whose tables lie in the same storage.
func (l *lake) elsewhere() *lake {
	properties := maps.Clone(l.options.Connection.Properties)
	maps.Copy(properties, newSQLite(l.t))
	properties["warehouse"] = l.options.Connection.Properties["warehouse"]
	return openLake(l.t, properties)
}

func (l *lake) removeAll(locations []string) {
	for _, location := range locations {
		require.NoError(l.t, l.files.Remove(location))
	}
}

func metadataFiles(locations []string) []string {
	return slices.DeleteFunc(locations, func(file string) bool { return !strings.HasSuffix(file, ".metadata.json") })
}

func (l *lake) unpartitionedAt(name, location string, properties ...string) *lakeTable {
	return l.createAt(name, location, iceberg.UnpartitionedSpec, properties...)
}

// twinOf registers a table's current state again.
func (l *lake) twinOf(tb *lakeTable) *lakeTable {
	twin := l.register("twin", tb.load().MetadataLocation())
	twin.want, twin.next = maps.Clone(tb.want), 1000
	return twin
}

// rewriteMetadata registers the table again, at a changed copy of its metadata under a name.
func (tb *lakeTable) rewriteMetadata(name string, change func(text []byte) []byte) {
	text := change(readAll(tb.t, tb.files, tb.load().MetadataLocation()))
	tb.plant("metadata/"+name, string(text))
	tb.drop()
	require.NoError(tb.t, tb.registry.register(tb.t.Context(), tb.id, tb.location+"/metadata/"+name))
}

func TestTablesOfOneCatalogThatOverlapAreRefused(t *testing.T) {
	t.Parallel()
	for name, neighbour := range map[string]func(*lakeTable) *lakeTable{
		"shared": func(tb *lakeTable) *lakeTable { return tb.unpartitionedAt("u", tb.location) },
		"nested": func(tb *lakeTable) *lakeTable { return tb.unpartitionedAt("u", tb.location+"/data/u") },
		"around": func(tb *lakeTable) *lakeTable { return tb.unpartitionedAt("u", tb.root) },
		"spelt otherwise": func(tb *lakeTable) *lakeTable {
			return tb.unpartitionedAt("u", storage.Normal(tb.location)+"/")
		},
		"a data path inside": func(tb *lakeTable) *lakeTable {
			return tb.create("u", table.WriteDataPathKey, tb.location+"/data")
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			tb := l.littered("t")
			other := neighbour(tb).litter()
			// Not even a table that the cluster leaves alone is overlooked.
			l.options.Exclude = []string{other.key}
			l.newCleanup(tb).refuses("overlaps")
			l.newCleanup(tb).withOrphans().refuses("")
			l.options.Exclude = nil
			l.newCleanup(other).refuses("overlaps")

			other.drop()
			l.removeAll(slices.DeleteFunc(l.stored(), func(file string) bool {
				return !strings.HasSuffix(file, ".json") || slices.Contains(tb.named(), file)
			}))
			tb.cleans()
		})
	}
}

func TestATableThatWasRegisteredTwiceAndMovedKeepsItsFiles(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t")
	twin := l.twinOf(tb)
	tb.overwrite(10)
	l.newCleanup(tb).refuses("overlaps")
	twin.update(table.NewSetLocationUpdate(l.root + "/twin"))
	l.newCleanup(tb).withOrphans().expect("optimized")
	twin.check()
	twin.drop()
	tb.cleans()
}

func TestTablesMayShareADataPathAboveTheirLocations(t *testing.T) {
	l := newLake(t)
	tb, other := l.create("t", table.WriteDataPathKey, l.root), l.filled("t2")
	tb.adopt(other.dataFiles()...)
	tb.litter()
	other.add(1)
	l.newCleanup().withOrphans().expect("optimized optimized")
	other.check()
	tb.check()
	require.ElementsMatch(t, append(tb.named(), other.named()...), l.stored())
}

func TestATableActsOnNoOtherTablesList(t *testing.T) {
	l := newLake(t)
	shared := []string{table.WriteDataPathKey, l.root + "/data", table.WriteMetadataPathKey, l.root + "/metadata"}
	a, b := l.littered("a", shared...), l.littered("b", shared...)
	// This cleanup has stored its list, and is superseded before it commits.
	stopped := l.newCleanup(a)
	o := l.admit(stopped.Request)
	stopped.Book = o.takeOver()
	stopped.surveyed(func() { o.takeOver() })
	_, err := stopped.Run(t.Context())
	require.ErrorIs(t, err, record.ErrSuperseded)
	require.True(t, slices.ContainsFunc(l.stored(), isList))

	l.newCleanup(b).expect("optimized")
	a.check()
	l.newCleanup(a).expect("optimized")
	require.ElementsMatch(t, append(a.named(), b.named()...), l.stored())
}

func TestNoOrphanGoesWhereSomethingElseLives(t *testing.T) {
	t.Parallel()
	same := func(text []byte) []byte { return text }
	for name, c := range map[string]struct {
		words  string
		settle func(*lakeTable)
	}{
		"another catalog's table": {"another table", func(tb *lakeTable) {
			tb.elsewhere().unpartitionedAt("u", tb.location).fill()
		}},
		"one nested in it, with compressed metadata": {"another table", func(tb *lakeTable) {
			other := tb.elsewhere().unpartitionedAt("u", tb.location+"/u", "write.metadata.compression-codec", "gzip")
			plain := other.load().MetadataLocation()
			other.fill()
			tb.removeAll([]string{plain})
		}},
		"one whose metadata has the same name": {"another table", func(tb *lakeTable) {
			other := tb.elsewhere().unpartitionedAt("u", tb.location+"/u").fill()
			logged := other.named()
			other.rewriteMetadata("v1.metadata.json", same)
			tb.removeAll(metadataFiles(logged))
		}},
		"a view": {"a view", func(tb *lakeTable) {
			tb.plant("v/metadata/00000-a.metadata.json", `{"view-uuid": "fa6506c3-7681-40c8-86dc-e36561f83385"}`)
		}},
		"Delta Lake": {"_delta_log", func(tb *lakeTable) { tb.plant("_delta_log/0.json", "{}") }},
		"Hudi":       {".hoodie", func(tb *lakeTable) { tb.plant("u/.hoodie/hoodie.properties", "") }},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			tb := l.littered("t")
			tb.rewriteMetadata("v1.metadata.json", same)
			own := l.stored()
			c.settle(tb)
			foreign := slices.DeleteFunc(l.stored(), func(file string) bool { return slices.Contains(own, file) })
			orphan := tb.plant("data/orphan.parquet", "orphan")
			l.newCleanup().withOrphans().refuses(c.words)
			// What the table itself once named is still its own.
			l.newCleanup().expect("optimized")
			require.Subset(t, l.stored(), append(foreign, orphan))
			l.removeAll(foreign)
			tb.cleans()
		})
	}
}

func TestATableThatAnotherCatalogWritesIsRefused(t *testing.T) {
	t.Parallel()
	for name, diverge := range map[string]func(tb, twin *lakeTable){
		"two commits": func(_, twin *lakeTable) { twin.fill() },
		"commits on each side": func(tb, twin *lakeTable) {
			twin.fill()
			tb.fill().fill()
		},
		"commits from before the log": func(tb, twin *lakeTable) {
			twin.fill()
			tb.set("write.metadata.previous-versions-max", "1")
			tb.fill().fill()
		},
		"one commit, some time ago": func(tb, twin *lakeTable) {
			if !tb.local() {
				tb.t.Skip("the warehouse is not on local disk")
			}
			twin.add(1)
			tb.backdate(2*time.Hour, twin.load().MetadataLocation())
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			tb := l.littered("t")
			twin := l.elsewhere().twinOf(tb)
			diverge(tb, twin)
			l.newCleanup().refuses("another catalog")
			l.newCleanup().withOrphans().refuses("another catalog")
			l.removeAll(slices.DeleteFunc(twin.named(), func(file string) bool {
				return !strings.HasSuffix(file, ".json") || slices.Contains(tb.named(), file)
			}))
			l.newCleanup().withOrphans().expect("optimized")
			tb.check()
		})
	}
}

func TestALostCommitIsNoTwin(t *testing.T) {
	l := newLake(t)
	tb := l.littered("t")
	l.elsewhere().twinOf(tb).add(1)
	tb.add(1)
	tb.cleans()
}

func TestOldMetadataBeforeAGapIsNoTwin(t *testing.T) {
	l := newLake(t)
	tb := l.create("t", "write.metadata.previous-versions-max", "1").fill()
	gap := tb.fill().load().MetadataLocation()
	tb.fill().fill()
	require.NoError(t, l.files.Remove(gap))
	c := l.newCleanup()
	c.Request.RetainLast = new(uint64(9))
	c.expect("optimized")
	tb.checkTidy()
}

func TestOldMetadataFromAFastClockIsNoTwin(t *testing.T) {
	l := newLake(t)
	tb := l.create("t", "write.metadata.previous-versions-max", "1").fill().fill()
	for _, location := range l.stored() {
		if strings.HasSuffix(location, ".json") && !slices.Contains(tb.named(), location) {
			var metadata map[string]json.RawMessage
			require.NoError(t, json.Unmarshal(readAll(t, l.files, location), &metadata))
			metadata["last-updated-ms"] = must(json.Marshal(time.Now().Add(time.Minute).UnixMilli()))(t)
			require.NoError(t, l.files.Remove(location))
			require.NoError(t, l.files.WriteFile(location, must(json.Marshal(metadata))(t)))
		}
	}
	c := l.newCleanup()
	c.Request.RetainLast = new(uint64(9))
	c.expect("optimized")
	tb.checkTidy()
}

func TestAnotherSpellingOfALocationIsTheSameLocation(t *testing.T) {
	t.Parallel()
	for _, spelling := range []string{"", "file:", "file://localhost", "file:///."} {
		t.Run(spelling+"path", func(t *testing.T) {
			l := newLocalLake(t)
			if _, served := l.registry.(restRegistry); served && spelling == "file://localhost" {
				t.Skip("a server that writes through Hadoop refuses this location")
			}
			tb := l.littered("t")
			tb.update(table.NewSetLocationUpdate(spelling + storage.Normal(tb.location)))
			tb.add(1)
			tb.cleans()
		})
	}
}

func TestAFileThatIsNeededThroughALinkStays(t *testing.T) {
	t.Parallel()
	for name, alias := range map[string]func(l *lake, file string) (target, link, needed string){
		"to the location": func(l *lake, file string) (string, string, string) {
			link := storage.Normal(l.root) + "/link"
			return path.Dir(path.Dir(file)), link, link + "/data/" + path.Base(file)
		},
		"within the location": func(_ *lake, file string) (string, string, string) {
			return path.Dir(file), path.Dir(file) + "2", path.Dir(file) + "2/" + path.Base(file)
		},
		"to the file": func(_ *lake, file string) (string, string, string) {
			link := path.Dir(file) + "/link.parquet"
			return file, link, link
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLocalLake(t)
			tb := l.filled("t")
			target, link, needed := alias(l, tb.dataFiles()[0])
			require.NoError(t, os.Symlink(target, link))
			tb.overwrite(10)
			tb.adopt(needed)
			l.newCleanup().refuses("another scheme, authority or path")
			l.newCleanup().withOrphans().refuses("another scheme, authority or path")
			tb.overwrite(10)
			tb.cleans()
		})
	}
}

func TestAFileThatExpiresThroughALinkStays(t *testing.T) {
	l := newLocalLake(t)
	tb, root := l.filled("t"), storage.Normal(l.root)
	require.NoError(t, os.Symlink(root+"/t/data", root+"/link"))
	tb.set(table.WriteDataPathKey, root+"/link")
	tb.overwrite(10)
	direct := root + "/t/data/" + path.Base(tb.dataFiles()[0])
	tb.transact(func(ctx context.Context, tx *table.Transaction) error {
		return tx.Delete(ctx, iceberg.AlwaysTrue{}, nil)
	})
	tb.adopt(direct)
	l.newCleanup().refuses("another scheme, authority or path")
	tb.update(table.NewRemovePropertiesUpdate([]string{table.WriteDataPathKey}))
	tb.cleans()
}

func TestAYoungOrphanStaysUnlessTheRequestInsists(t *testing.T) {
	l := newLocalLake(t)
	tb := l.create("t")
	tx := tb.load().NewTransaction()
	require.NoError(t, tx.Append(t.Context(), tb.readerOf(tb.batch(1, 2)), nil))
	ages := map[string]time.Duration{"hours": 20 * time.Hour, "days": 2 * day, "week": 7 * day, "month": 30 * day}
	for name, age := range ages {
		l.backdate(age, tb.plant("data/orphan-"+name, name))
	}
	hidden := []string{tb.plant("_temporary/part", "x"), tb.plant("metadata/version-hint.text", "1")}
	l.backdate(30*day, hidden...)
	left := func(c cleanup, count int) {
		t.Helper()
		require.EqualValues(t, 1, c.expect("optimized").OrphansRemoved)
		require.Len(t, namedLike("orphan-", l.stored()), count)
	}
	c := l.newCleanup()
	c.expect("unchanged")
	c.Request.Orphans, c.Request.OlderThanMS = true, new(uint64((10 * day).Milliseconds()))
	left(c, 3)
	c.Request.OlderThanMS = new(uint64(0))
	left(c, 2)
	c.Request.OrphansOlderThanMS = new(uint64(day.Milliseconds()))
	left(c, 1)
	c.Request.OrphansOlderThanMS = new(uint64(time.Hour.Milliseconds()))
	require.ErrorContains(t, reclaim.CheckRequest(c.Request, true), "--allow-young-orphans")
	c.Request.AllowYoungOrphans = true
	left(c, 0)

	must(tx.Commit(t.Context()))(t)
	tb.check()
	require.Subset(t, l.stored(), hidden)
}

func TestATableThatForbidsCollectionLosesNothing(t *testing.T) {
	l := newLake(t)
	tb := l.littered("t")
	tb.plant("data/orphan.parquet", "orphan")
	for _, value := range []string{"false", "FALSE", "no"} {
		tb.set("gc.enabled", value)
		before := l.stored()
		require.Contains(t, l.newCleanup(tb).withOrphans().expect("unchanged").Detail, "gc.enabled")
		require.Equal(t, before, l.stored())
	}
	tb.set("gc.enabled", "TRUE")
	tb.cleans()
}

func TestAdoptedFilesGoOnlyFromTheTablesOwnPaths(t *testing.T) {
	l := newLake(t)
	// The owner's location starts with the table's.
	tb, owner := l.create("t"), l.elsewhere().unpartitionedAt("t2", l.root+"/t2").fill()
	theirs := owner.dataFiles()
	tb.adopt(theirs[0], tb.plant("imported/own.parquet", string(readAll(t, l.files, theirs[0]))))
	tb.withRows()
	l.newRun().expect("optimized", tb)
	tb.cleans()
	owner.check()
}

// withRows takes the table's rows as they are for its model.
func (tb *lakeTable) withRows() {
	clear(tb.want)
	for i, row := range tb.rows() {
		tb.want[int64(-1-i)] = row
	}
}

// cutLastBlock leaves an Avro file that still decodes.
func cutLastBlock(data []byte) []byte {
	const markerBytes = 16
	body, marker := data[:len(data)-markerBytes], data[len(data)-markerBytes:]
	return data[:bytes.LastIndex(body, marker)+markerBytes]
}

func TestADamagedTableLosesNothing(t *testing.T) {
	t.Parallel()
	list := func(tb *lakeTable) string { return tb.load().CurrentSnapshot().ManifestList }
	manifest := func(tb *lakeTable) string {
		_, manifests := tb.live(tb.load().CurrentSnapshot())
		return manifests[0]
	}
	data := func(tb *lakeTable) string { return tb.dataFiles()[0] }
	for name, c := range map[string]struct {
		file func(*lakeTable) string
		// change is nil for a file that is gone.
		change func([]byte) []byte
	}{
		"a cut list": {list, cutLastBlock}, "a cut manifest": {manifest, cutLastBlock},
		"a missing list": {list, nil}, "a missing manifest": {manifest, nil}, "a missing data file": {data, nil},
		"a short data file": {data, func(text []byte) []byte { return text[1:] }},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			tb, sound := l.littered("t").fill(), l.littered("u")
			location := c.file(tb)
			whole := readAll(t, l.files, location)
			require.NoError(t, l.files.Remove(location))
			if c.change != nil {
				require.NotEqual(t, whole, c.change(whole))
				require.NoError(t, l.files.WriteFile(location, c.change(whole)))
			}
			l.newCleanup(tb).refuses("")
			before := l.list(tb.location)
			l.newCleanup().withOrphans().expect("failed optimized")
			require.Equal(t, before, l.list(tb.location))
			sound.checkTidy()

			if c.change != nil {
				require.NoError(t, l.files.Remove(location))
			}
			require.NoError(t, l.files.WriteFile(location, whole))
			tb.cleans()
		})
	}
}

func TestAFlippedPathLeavesTheTrueFile(t *testing.T) {
	t.Parallel()
	for name, rename := range map[string]func(string) string{
		"in its name":      func(file string) string { return strings.TrimSuffix(file, "t") + "u" },
		"in its directory": func(file string) string { return strings.Replace(file, "/t/data/", "/t/date/", 1) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			tb := l.littered("t")
			// To a reader, a changed path in a manifest is the same as a file that has changed its own.
			named := tb.dataFiles()[0]
			content := readAll(t, l.files, named)
			require.NoError(t, l.files.WriteFile(rename(named), content))
			require.NoError(t, l.files.Remove(named))
			l.newCleanup().withOrphans().refuses("")
			require.NoError(t, l.files.WriteFile(named, content))
			tb.cleans()
		})
	}
}

func TestAPuffinFileStaysWhileAnyOfItsVectorsIsNeeded(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t", "format-version", "3")
	tb.remove(1, 11)
	vectors := tb.current(iceberg.EntryContentPosDeletes)
	require.Equal(t, []string{vectors[0], vectors[0]}, vectors)
	tb.remove(2)
	tb.cleans()
	require.Contains(t, l.stored(), vectors[0])
	tb.remove(12)
	tb.cleans()
	require.NotContains(t, l.stored(), vectors[0])
}

const markerSeconds = "graphkeep.streaming-marker-seconds"

func TestAStreamingWritersMarkerStaysWithAllAfterIt(t *testing.T) {
	t.Parallel()
	for _, key := range []string{
		"flink.max-committed-checkpoint-id", "spark.sql.streaming.epochId", "kafka.connect.offsets.control.group",
	} {
		t.Run(key, func(t *testing.T) {
			l := newLake(t)
			tb := l.create("t")
			tb.add(10, key, "1")
			tb.add(10, key, "2")
			tb.add(10)
			l.newRun().expect("optimized", tb)
			fromMarker := tb.snapshots()[1:]
			tb.cleans()
			require.ElementsMatch(t, fromMarker, tb.snapshots())
			tb.set(markerSeconds, "0")
			tb.cleans()
			require.Len(t, tb.snapshots(), 1)
		})
	}
}

func TestWhatFlinkMayStillCommitIsNoOrphan(t *testing.T) {
	t.Parallel()
	for name, directory := range map[string]string{"in the metadata directory": "/t/metadata", "elsewhere": "/flink"} {
		t.Run(name, func(t *testing.T) {
			l := newLocalLake(t)
			tb := l.create("t")
			if name == "elsewhere" {
				tb.set("flink.manifests.location", l.root+directory)
			}
			tb.add(10, "flink.max-committed-checkpoint-id", "7", "flink.job-id", "job", "flink.operator-id", "sink")
			stage := func(checkpoint string) (dataFile string) {
				tx := tb.load().NewTransaction()
				require.NoError(t, tx.Append(t.Context(), tb.readerOf(tb.batch(99)), nil))
				tb.forget([]int64{99})
				files, manifests := tb.live(must(tx.StagedTable())(t).CurrentSnapshot())
				pending := l.root + directory + "/job-sink-00000-0-" + checkpoint + "-00001.avro"
				require.NoError(t, l.files.WriteFile(pending, readAll(t, l.files, manifests[0])))
				require.NotContains(t, tb.named(), storage.Normal(files[0].FilePath()))
				return storage.Normal(files[0].FilePath())
			}
			committed, pending := stage("7"), stage("8")
			l.backdate(30*day, l.stored()...)
			l.newCleanup().withOrphans().expect("optimized")
			require.Contains(t, l.stored(), pending)
			require.Len(t, namedLike("job-sink-00000-0-8", l.stored()), 1)
			require.NotContains(t, l.stored(), committed)
			tb.set(markerSeconds, "0")
			tb.cleans()
		})
	}
}
