package attached_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage"
)

func (tb *lakeTable) lineage() []string { return tb.rows(table.WithRowLineage()) }

func (tb *lakeTable) upgrade(version int) { tb.update(table.NewUpgradeFormatVersionUpdate(version)) }

// believe makes the model what the table holds. iceberg-go leaves the rows of a position delete file out of a new
// vector, which brings them back, and so a run that has dropped them must give way.
func (tb *lakeTable) believe() {
	clear(tb.want)
	for _, row := range tb.rows() {
		id, _, _ := strings.Cut(row, ",")
		tb.want[must(strconv.ParseInt(id, 10, 64))(tb.t)] = row
	}
}

func (tb *lakeTable) hasPositionFiles() bool {
	isFile := func(location string) bool { return strings.HasSuffix(location, ".parquet") }
	return slices.ContainsFunc(tb.current(iceberg.EntryContentPosDeletes), isFile)
}

// requireUniqueIDs checks that each row has an id of its own, below the table's next.
func (tb *lakeTable) requireUniqueIDs() {
	tb.t.Helper()
	seen, next := map[int64]bool{}, tb.load().Metadata().NextRowID()
	for _, row := range tb.lineage() {
		id := must(strconv.ParseInt(strings.Split(row, ", ")[schema.NumFields()], 10, 64))(tb.t)
		require.False(tb.t, seen[id] || id >= next, row)
		seen[id] = true
	}
}

func TestEachFormatVersionIsOptimizedAndStaysAsItIs(t *testing.T) {
	t.Parallel()
	for version := 1; version <= 3; version++ {
		for name, spec := range map[string]*iceberg.PartitionSpec{"plain": iceberg.UnpartitionedSpec, "partitioned": &bySide} {
			t.Run(fmt.Sprint(version, " ", name), func(t *testing.T) {
				l := newLake(t)
				tb := l.createAt("t", l.root+"/t", spec, "format-version", strconv.Itoa(version)).fill()
				r := l.newRun()
				r.rebased = once(func() { tb.add(2) })
				require.Zero(t, r.expect("optimized", tb)[0].ArrowFallbacks)
				l.newRun().expect("optimized", tb)
				l.newRun().expect("unchanged", tb)
				require.Equal(t, version, tb.load().Metadata().Version())
				require.Len(t, tb.dataFiles(), spec.NumFields()+1)
				tb.add(1)
				tb.cleans()
			})
		}
	}
}

func TestAnUpgradeDuringARunDefersTheTable(t *testing.T) {
	t.Parallel()
	for moment, arrange := range moments {
		for version := 1; version <= 2; version++ {
			t.Run(fmt.Sprint(moment, " from ", version), func(t *testing.T) {
				l := newLake(t)
				tb, r := l.filled("t", "format-version", strconv.Itoa(version)), l.newRun()
				before := tb.dataFiles()
				arrange(r, func() { tb.upgrade(version + 1) })
				outcomes := must(r.Run(t.Context()))(t).Outcome.Tables
				requireStates(t, "conflict", outcomes...)
				require.Contains(t, outcomes[0].Detail, "format version changed")
				if moment == "after the rebase" && version == 1 {
					// Java's catalog answers this commit in a way that does not prove it lost, so its files stay.
					tb.check()
				} else {
					r.check(tb)
				}
				require.Equal(t, before, tb.dataFiles())
				l.newRun().expect("optimized", tb)
			})
		}
	}
}

func TestRowsThatGetIDsDuringARunKeepThem(t *testing.T) {
	l := newLake(t)
	tb, r := l.filled("t"), l.newRun()
	tb.upgrade(3)
	r.staged = once(func() { tb.add(1) })
	require.Contains(t, r.expect("conflict", tb)[0].Detail, "gave ids")
	before := tb.lineage()
	l.newRun().expect("optimized", tb)
	require.Equal(t, before, tb.lineage())
}

func TestAVectorStaysWhenAnotherInItsFileGoes(t *testing.T) {
	l := newLake(t)
	tb := l.create("t", "format-version", "3", table.WriteTargetFileSizeBytesKey, "1024")
	tb.add(10)
	tb.add(2000)
	tb.remove(1, 2, 3, 4, 1000)
	vectors, before := tb.current(iceberg.EntryContentPosDeletes), tb.lineage()
	require.Equal(t, []string{vectors[0], vectors[0]}, vectors)
	require.EqualValues(t, 1, l.newRun().expect("optimized", tb)[0].FragmentsRemoved)
	tb.cleans()
	require.Equal(t, vectors[:1], tb.current(iceberg.EntryContentPosDeletes))
	require.Equal(t, before, tb.lineage())
	l.newRun().expect("unchanged", tb)
}

func TestADefaultThatWouldBeRoundedKeepsATableAsItIs(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t", "format-version", "3")
	large := iceberg.NestedField{ID: 4, Name: "large", Type: iceberg.PrimitiveTypes.Int64, WriteDefault: int64(1 << 60)}
	tb.update(table.NewAddSchemaUpdate(iceberg.NewSchema(1, append(schema.Fields(), large)...)))
	before := tb.load().MetadataLocation()
	require.Contains(t, l.newRun().expect("failed", tb)[0].Detail, "2^53")
	tb.newCleanup(tb).expect("failed")
	require.Equal(t, before, tb.load().MetadataLocation())
}

func TestAReplaceKeepsTheStatisticsInUse(t *testing.T) {
	l := newLake(t)
	tb := l.filled("t")
	statistics := table.StatisticsFile{
		SnapshotID: tb.head(), StatisticsPath: tb.location + "/metadata/a.stats", FileSizeInBytes: 4,
		BlobMetadata: []table.BlobMetadata{{
			Type: table.BlobTypeApacheDatasketchesThetaV1, SnapshotID: tb.head(), SequenceNumber: 2,
			Fields: []int32{idField}, Properties: map[string]string{"ndv": "20"},
		}},
	}
	require.NoError(t, l.files.WriteFile(statistics.StatisticsPath, []byte("PFA1")))
	tb.update(table.NewSetStatisticsUpdate(statistics))
	l.newRun().expect("optimized", tb)
	tb.cleans()
	statistics.SnapshotID = tb.head()
	require.Equal(t, []table.StatisticsFile{statistics}, slices.Collect(tb.load().Metadata().Statistics()))
	require.Contains(t, l.stored(), storage.Normal(statistics.StatisticsPath))
}

// Each history starts in version 2 or 3, and has appends and deletes before its runs and during them.
func TestNoRunChangesARowsLineage(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		if testing.Short() && seed%6 != 0 {
			continue
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			l, random := newLake(t), rand.New(rand.NewPCG(seed, 0))
			properties := []string{"format-version", strconv.Itoa(2 + int(seed%2))}
			if seed%3 == 0 {
				properties = append(properties, "graphkeep.cluster-by", "note,id")
			}
			if seed%4 < 2 {
				properties = append(properties, table.WriteTargetFileSizeBytesKey, "4096")
			}
			tb := l.createAt("t", l.root+"/t", []*iceberg.PartitionSpec{iceberg.UnpartitionedSpec, &bySide}[seed/6], properties...)
			write := func() {
				some := []int64{random.Int64N(tb.next), random.Int64N(tb.next), random.Int64N(tb.next)}
				switch roll := random.IntN(5); {
				case roll < 2:
					tb.add([]int{5, 20, 3000}[random.IntN(3)])
				case roll == 2 && seed < 6:
					tb.removeByEquality(some...)
				default:
					tb.remove(some...)
					tb.believe()
				}
			}
			tb.add(3000)
			tb.fill().remove(1, 3001)
			if seed%2 == 0 {
				tb.upgrade(3)
			}
			for range 3 {
				tb.add(4)
				write()
				write()
				mayGiveWay := tb.hasPositionFiles()
				before, r := tb.lineage(), l.newRun()
				moments[[]string{"after staging", "after the rebase"}[random.IntN(2)]](r, func() {
					write()
					before = tb.lineage()
				})
				outcome := must(r.Run(t.Context()))(t).Outcome.Tables[0]
				require.True(t, outcome.Outcome == "optimized" || mayGiveWay, outcome.Detail)
				r.check(tb)
				require.Equal(t, before, tb.lineage())
				tb.requireUniqueIDs()
			}
			must(l.newRun().Run(t.Context()))(t)
			require.False(t, tb.hasPositionFiles())
			tb.cleans()
		})
	}
}
