package reclaim_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const day = 24 * time.Hour

// dated is a snapshot of a history. Its id is its place there, from 1.
type dated struct {
	day     int
	parent  int64
	summary iceberg.Properties
}

// history returns a table with some snapshots and branches, and the start of its day 0.
func history(
	t *testing.T, props iceberg.Properties, branches map[string]int64, snapshots ...dated,
) (table.Metadata, time.Time) {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "k", Type: iceberg.PrimitiveTypes.Int64})
	metadata, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, "/t", props)
	require.NoError(t, err)
	start := time.UnixMilli(metadata.LastUpdatedMillis())
	var updates []table.Update
	for i, s := range snapshots {
		snapshot := &table.Snapshot{
			SnapshotID: int64(i + 1), SequenceNumber: int64(i + 1), ManifestList: "/t/list.avro",
			TimestampMs: start.Add(time.Duration(s.day) * day).UnixMilli(),
			Summary:     &table.Summary{Operation: table.OpAppend, Properties: s.summary},
		}
		if s.parent != 0 {
			snapshot.ParentSnapshotID = &s.parent
		}
		updates = append(updates, table.NewAddSnapshotUpdate(snapshot))
		for name, id := range branches {
			if id == snapshot.SnapshotID {
				updates = append(updates, table.NewSetSnapshotRefUpdate(name, id, table.BranchRef, 0, 0, 0))
			}
		}
	}
	metadata, err = table.UpdateTableMetadata(metadata, updates, "")
	require.NoError(t, err)
	return metadata, start
}

func flink(job, operator, checkpoint string) iceberg.Properties {
	return iceberg.Properties{
		"flink.job-id": job, "flink.operator-id": operator, "flink.max-committed-checkpoint-id": checkpoint,
	}
}

func spark(query string) iceberg.Properties {
	return iceberg.Properties{"spark.sql.streaming.queryId": query, "spark.sql.streaming.epochId": "1"}
}

func kafka(group string) iceberg.Properties {
	return iceberg.Properties{"kafka.connect.offsets.control." + group: "{}"}
}

// line is five snapshots on main, one a day. The second and third have the given summaries, and the first the second's.
func line(second, third iceberg.Properties) []dated {
	return []dated{{0, 0, second}, {1, 1, second}, {2, 2, third}, {3, 3, nil}, {4, 4, nil}}
}

func TestWhichSnapshotsATableKeeps(t *testing.T) {
	markerAge := func(seconds string) iceberg.Properties {
		return iceberg.Properties{"graphkeep.streaming-marker-seconds": seconds}
	}
	threeDays := iceberg.Properties{"history.expire.max-snapshot-age-ms": "259200000"}
	forever := iceberg.Properties{"history.expire.max-snapshot-age-ms": "9223372036854775807"}
	// The second and the fourth are on no branch.
	aside := func(summary iceberg.Properties) []dated {
		return []dated{{0, 0, nil}, {0, 1, summary}, {1, 1, nil}, {3, 3, summary}, {4, 3, nil}}
	}
	staged := iceberg.Properties{"wap.id": "audit"}
	for name, c := range map[string]struct {
		props     iceberg.Properties
		snapshots []dated
		side      int64
		day       int
		kept      []int64
	}{
		"no marker": {snapshots: line(nil, nil), day: 4, kept: []int64{5}},
		"one Flink writer": {
			snapshots: line(flink("j", "o", "1"), flink("j", "o", "2")), day: 4, kept: []int64{3, 4, 5},
		},
		"two Flink jobs": {
			snapshots: line(flink("j", "o", "1"), flink("k", "o", "2")), day: 4, kept: []int64{2, 3, 4, 5},
		},
		"two Flink operators": {
			snapshots: line(flink("j", "o", "1"), flink("j", "p", "2")), day: 4, kept: []int64{2, 3, 4, 5},
		},
		"one Spark query":         {snapshots: line(spark("q"), spark("q")), day: 4, kept: []int64{3, 4, 5}},
		"two Spark queries":       {snapshots: line(spark("q"), spark("r")), day: 4, kept: []int64{2, 3, 4, 5}},
		"one connector":           {snapshots: line(kafka("g"), kafka("g")), day: 4, kept: []int64{3, 4, 5}},
		"two connectors":          {snapshots: line(kafka("g"), kafka("h")), day: 4, kept: []int64{2, 3, 4, 5}},
		"one marker a week old":   {snapshots: line(kafka("g"), spark("q")), day: 8, kept: []int64{3, 4, 5}},
		"both markers a week old": {snapshots: line(kafka("g"), spark("q")), day: 9, kept: []int64{5}},
		"markers kept longer": {
			props: markerAge("2592000"), snapshots: line(nil, spark("q")), day: 20, kept: []int64{3, 4, 5},
		},
		"markers not kept": {props: markerAge("0"), snapshots: line(nil, spark("q")), day: 4, kept: []int64{5}},
		"a marker on a branch": {
			snapshots: []dated{{0, 0, nil}, {0, 1, spark("q")}, {0, 2, nil}, {0, 1, nil}, {0, 4, nil}},
			side:      3, kept: []int64{2, 3, 5},
		},
		"unreached, by the table's age": {props: threeDays, snapshots: aside(nil), day: 5, kept: []int64{4, 5}},
		"unreached, for ever":           {props: forever, snapshots: aside(nil), day: 5, kept: []int64{1, 2, 3, 4, 5}},
		"unreached, with no age":        {snapshots: aside(nil), day: 4, kept: []int64{5}},
		"staged, with no age":           {snapshots: aside(staged), day: 6, kept: []int64{4, 5}},
		"staged, past the table's age":  {props: threeDays, snapshots: aside(staged), day: 7, kept: []int64{5}},
	} {
		t.Run(name, func(t *testing.T) {
			metadata, start := history(t, c.props, map[string]int64{"main": 5, "side": c.side}, c.snapshots...)
			kept := map[int64]bool{1: true, 2: true, 3: true, 4: true, 5: true}
			due, err := reclaim.Policy{StagedAge: 5 * day}.Due(metadata, start.Add(time.Duration(c.day)*day))
			require.NoError(t, err)
			for _, id := range due.Snapshots {
				delete(kept, id)
			}
			require.Equal(t, c.kept, slices.Sorted(maps.Keys(kept)))
		})
	}
}

func TestWhichOfFlinksManifestsArePending(t *testing.T) {
	metadata, start := history(t, nil, map[string]int64{"main": 1}, dated{5, 0, flink("job", "sink", "3")})
	for _, c := range []struct {
		name         string
		written, now int
		pending      bool
	}{
		{"job-sink-00000-0-4-00001.avro", 0, 11, true},
		{"job-sink-00000-0-4-00001-8c5e0a52-1234-4321-9999-123456789012.avro", 0, 11, true},
		{"job-sink-00000-0-4-00001.avro", 0, 12, false},
		{"job-sink-00000-0-3-00001.avro", 0, 11, false},
		{"other-sink-00000-0-4-00001.avro", 0, 11, false},
		{"other-sink-00000-0-1-00001.avro", 5, 11, true},
	} {
		manifest := storage.Object{Key: "metadata/" + c.name, Modified: start.Add(time.Duration(c.written) * day)}
		require.True(t, reclaim.IsFlinkManifest(manifest.Key))
		now := start.Add(time.Duration(c.now) * day)
		pending, err := reclaim.PendingManifests(metadata, now, []storage.Object{manifest})
		require.NoError(t, err)
		require.Equal(t, c.pending, len(pending) == 1, "%+v", c)
	}
	const digits = "12345678-1234-1234-1234-123456789012"
	require.False(t, reclaim.IsFlinkManifest("snap-123456789-1-"+digits+".avro"))
	require.False(t, reclaim.IsFlinkManifest(digits+"-m0.avro"))
}
