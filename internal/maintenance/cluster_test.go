package maintenance_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

var clusterRounds = flag.Int("cluster.rounds", 20, "how many rounds of append and optimize a clustered table gets")

// visit is a row of the tables here. Its id is unique.
type visit struct {
	site     string
	user, id int64
}

var visitSchema = iceberg.NewSchema(0, column(1, "site", stringType), column(2, "user", longType), column(3, "id", longType))

// visits is a table, and the rows that it must hold.
type visits struct {
	*foreign
	random *rand.Rand
	draw   func(*rand.Rand) visit
	rows   []visit
	// appended counts the bytes of the files that clients added.
	appended int64
}

func evenVisit(r *rand.Rand) visit {
	return visit{site: fmt.Sprint("s", r.IntN(100_000)), user: r.Int64N(1_000_000)}
}

func newVisits(t *testing.T, draw func(*rand.Rand) visit, props iceberg.Properties) *visits {
	return &visits{foreign: newForeign(t, visitSchema, props), random: rand.New(rand.NewPCG(1, 2)), draw: draw}
}

func (v *visits) set(name string, value any) {
	v.alter(table.NewSetPropertiesUpdate(iceberg.Properties{name: fmt.Sprint(value)}))
}

func (v *visits) file(rows int) entry {
	form, err := table.SchemaToArrowSchema(visitSchema, nil, true, false)
	require.NoError(v.t, err)
	b := array.NewRecordBuilder(memory.DefaultAllocator, form)
	for range rows {
		row := v.draw(v.random)
		row.id = int64(len(v.rows))
		v.rows = append(v.rows, row)
		b.Field(0).(*array.StringBuilder).Append(row.site)
		b.Field(1).(*array.Int64Builder).Append(row.user)
		b.Field(2).(*array.Int64Builder).Append(row.id)
	}
	batch, lower, upper := b.NewRecordBatch(), map[int][]byte{}, map[int][]byte{}
	for id := 2; id <= 3; id++ {
		values := batch.Column(id - 1).(*array.Int64).Int64Values()
		lower[id] = binary.LittleEndian.AppendUint64(nil, uint64(slices.Min(values)))
		upper[id] = binary.LittleEndian.AppendUint64(nil, uint64(slices.Max(values)))
	}
	return v.write(batch, entry{metrics: func(file *iceberg.DataFileBuilder) { file.LowerBoundValues(lower).UpperBoundValues(upper) }})
}

func (v *visits) append(files, rows int) (entries []entry) {
	before := v.bytes()
	for range files {
		entries = append(entries, v.file(rows))
	}
	v.add(entries...)
	v.appended += v.bytes() - before
	return entries
}

// deleteSome deletes by position from the table's first files, which have that many rows each. It returns the ids.
func (v *visits) deleteSome(files []entry, rows int) (ids []int64) {
	var positions []position
	for i, file := range files {
		for range 40 {
			at := v.random.IntN(rows)
			positions, ids = append(positions, position{file.path, at}), append(ids, int64(i*rows+at))
		}
	}
	v.add(v.deletePositions(files[0], positions...))
	return ids
}

func (v *visits) deleteIDs(rows string) {
	keys := iceberg.NewSchema(0, visitSchema.Field(2))
	v.add(v.write(batchOf(v.t, keys, true, rows), entry{content: iceberg.EntryContentEqDeletes, keys: []int{3}}))
}

func (v *visits) bytes() (total int64) {
	if v.open().CurrentSnapshot() == nil {
		return 0
	}
	for _, file := range v.files() {
		total += file.FileSizeBytes()
	}
	return total
}

// planned is iceberg-go's own count of the files and bytes that a filter reads.
func (v *visits) planned(filter iceberg.BooleanExpression) (files int, bytes int64) {
	tasks, err := v.open().Scan(table.WithRowFilter(filter)).PlanFiles(v.t.Context())
	require.NoError(v.t, err)
	for _, task := range tasks {
		bytes += task.File.FileSizeBytes()
	}
	return len(tasks), bytes
}

// pointReads gives the most files, and the mean bytes, that filters for the values of some rows read.
func (v *visits) pointReads() (most int, mean float64) {
	const probes = 12
	for i := range probes {
		row := v.rows[i*len(v.rows)/probes]
		for _, filter := range []iceberg.BooleanExpression{
			iceberg.EqualTo(iceberg.Reference("site"), row.site), iceberg.EqualTo(iceberg.Reference("user"), row.user),
		} {
			files, bytes := v.planned(filter)
			require.Positive(v.t, files)
			most, mean = max(most, files), mean+float64(bytes)/(2*probes)
		}
	}
	return most, mean
}

func (v *visits) expectIDs(gone ...int64) {
	var wanted, found []int64
	for _, row := range v.rows {
		if !slices.Contains(gone, row.id) {
			wanted = append(wanted, row.id)
		}
	}
	_, batches, err := v.open().Scan().ToArrowRecords(v.t.Context())
	require.NoError(v.t, err)
	for batch, err := range batches {
		require.NoError(v.t, err)
		for i, id := range batch.Column(2).(*array.Int64).Int64Values() {
			row := visit{batch.Column(0).(*array.String).Value(i), batch.Column(1).(*array.Int64).Value(i), id}
			if row != v.rows[id] {
				require.Equal(v.t, v.rows[id], row)
			}
			found = append(found, id)
		}
	}
	slices.Sort(found)
	require.True(v.t, slices.Equal(wanted, found), "%d rows for %d", len(found), len(wanted))
}

func (f *foreign) rewrite(options contract.RewriteOptions, meanwhile ...func()) contract.TableOutcome {
	run := f.NewRun()
	run.Tables, run.Options = []string{foreignKey}, &options
	cursor := stageAll(f.t, run)
	for _, step := range meanwhile {
		step()
	}
	return publishAll(f.t, run, cursor).Outcome.Tables[0]
}

func (f *foreign) paths() (paths []string) {
	for _, file := range f.files() {
		if file.ContentType() == iceberg.EntryContentData {
			paths = append(paths, file.FilePath())
		}
	}
	slices.Sort(paths)
	return paths
}

func ascending(ids ...int) (fields []table.SortField) {
	for _, id := range ids {
		fields = append(fields, table.SortField{
			SourceIDs: []int{id}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst,
		})
	}
	return fields
}

func TestASortOrderLetsAFilterSkipFiles(t *testing.T) {
	t.Parallel()
	v := newVisits(t, func(r *rand.Rand) visit { return visit{site: strconv.Itoa(r.IntN(10)), user: r.Int64()} }, nil)
	v.setOrder(ascending(1, 2)...)
	v.append(20, 8000)
	v.set(table.WriteTargetFileSizeBytesKey, 100<<10)
	v.expectOptimized()
	require.Greater(t, len(v.paths()), 15)
	for site := range 10 {
		files, _ := v.planned(iceberg.EqualTo(iceberg.Reference("site"), strconv.Itoa(site)))
		require.LessOrEqual(t, files, len(v.paths())/10+2)
	}
	v.expectIDs()
	require.Equal(t, contract.TableUnchanged, v.optimize().Outcome)

	sorted := v.paths()
	v.append(2, 5)
	v.expectOptimized()
	require.Subset(t, v.paths(), sorted)
}

func TestFilesThatDoNotOverlapAreLeftAlone(t *testing.T) {
	t.Parallel()
	v := newVisits(t, evenVisit, nil)
	v.setOrder(ascending(3)...)
	v.set(table.WriteTargetFileSizeBytesKey, 96<<10)
	var earlier []string
	for range 4 {
		v.append(6, 1200)
		v.expectOptimized()
		require.Subset(t, v.paths(), earlier)
		earlier = nil
		for _, file := range v.files() {
			if file.FileSizeBytes() >= 48<<10 {
				earlier = append(earlier, file.FilePath())
			}
		}
		require.NotEmpty(t, earlier)
	}
}

func TestClusteringLetsAFilterOnEitherColumnSkipFiles(t *testing.T) {
	t.Parallel()
	for name, draw := range map[string]func(*rand.Rand) visit{
		"even": evenVisit,
		"skewed": func(r *rand.Rand) visit {
			return visit{site: fmt.Sprint(int(math.Exp(3 + 12*r.Float64()))), user: int64(math.Exp(3 + 30*r.Float64()))}
		},
		"a long prefix": func(r *rand.Rand) visit {
			return visit{site: fmt.Sprint("https://shop.example.com/catalogue/items/", r.IntN(100_000)), user: r.Int64()}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newVisits(t, draw, iceberg.Properties{"graphkeep.cluster-by": "site, user"})
			v.append(8, 4000)
			v.set(table.WriteTargetFileSizeBytesKey, v.bytes()/64)
			report, err := v.NewRun().DryRun(t.Context())
			require.NoError(t, err)
			effect := v.optimize().Effect
			require.InDelta(t, 64, effect.FilesAfter, 4)
			require.InDelta(t, effect.FilesAfter, report.Tables[0].Effect.FilesAfter, 4)
			most, mean := v.pointReads()
			require.LessOrEqual(t, most, len(v.paths())/4)
			for i, key := range effect.Keys {
				require.Greater(t, key.ReadBefore, 0.8)
				require.InDelta(t, mean/float64(effect.BytesAfter), key.ReadAfter, 0.04)
				require.InDelta(t, key.ReadAfter, report.Tables[0].Effect.Keys[i].ReadAfter, 0.04)
			}
			v.expectIDs()
		})
	}
}

func TestClusteringRewritesEachByteAFewTimes(t *testing.T) {
	t.Parallel()
	v := newVisits(t, evenVisit, iceberg.Properties{"graphkeep.cluster-by": "site,user"})
	v.set(table.WriteTargetFileSizeBytesKey, 32<<10)
	var written uint64
	for range *clusterRounds {
		v.append(1, 1500)
		written += v.optimize().BytesWritten
		require.Equal(t, contract.TableUnchanged, v.optimize().Outcome)
	}
	_, incremental := v.pointReads()
	require.Equal(t, contract.TableOptimized, v.rewrite(contract.RewriteOptions{All: true}).Outcome)
	_, full := v.pointReads()
	t.Logf("wrote %.1f times the bytes appended, and %.1f times those at the end; filters read %.1f times as much",
		float64(written)/float64(v.appended), float64(written)/float64(v.bytes()), incremental/full)
	// The client does not compress, so its bytes would flatter the ratio.
	require.Less(t, int64(written), 6*min(v.appended, v.bytes()))
	require.Less(t, incremental, 3*full)
	v.expectIDs()
}

func TestDeletesDuringASortAreCarriedOver(t *testing.T) {
	t.Parallel()
	for _, columns := range []string{"user", "site,user"} {
		v := newVisits(t, evenVisit, iceberg.Properties{"graphkeep.cluster-by": columns})
		v.set(table.WriteTargetFileSizeBytesKey, 64<<10)
		const rows = 5000
		files := v.append(5, rows)
		var gone []int64
		deleteSome := func() { gone = append(gone, v.deleteSome(files, rows)...) }
		deleteSome()
		outcome := v.optimize(deleteSome, deleteSome)
		require.Equal(t, contract.TableOptimized, outcome.Outcome, outcome.Detail)
		require.Greater(t, outcome.FragmentsAdded, uint64(2))
		v.expectIDs(gone...)
	}
}

func TestALargeFileIsNotRewrittenToAbsorbTinyOnes(t *testing.T) {
	t.Parallel()
	v := newVisits(t, evenVisit, nil)
	large := v.append(1, 80_000)[0].path
	for range 12 {
		v.append(1, 10)
		v.optimize()
		require.Contains(t, v.paths(), large)
		require.Len(t, v.paths(), 2)
	}
	require.False(t, v.Status()[foreignKey].NeedsOptimize)
	v.append(1, 40_000)
	v.expectOptimized()
	require.Len(t, v.paths(), 1)
	v.expectIDs()
}

func TestAnEqualityDeleteRewritesNoFullFile(t *testing.T) {
	t.Parallel()
	v := newVisits(t, evenVisit, nil)
	v.set(table.WriteTargetFileSizeBytesKey, 64<<10)
	v.append(12, 2000)
	require.Equal(t, contract.TableOptimized, v.rewrite(contract.RewriteOptions{ClusterBy: []string{"id"}}).Outcome)
	full := v.paths()
	v.deleteIDs(`[{"id":0},{"id":9000}]`)
	outcome := v.optimize(func() { v.deleteIDs(`[{"id":7}]`) })
	require.EqualValues(t, 1, outcome.DeleteFilesRemoved, outcome.Detail)
	v.expectIDs(0, 7, 9000)
	v.deleteIDs(`[{"id":-1}]`)
	v.expectOptimized()
	require.Equal(t, full, v.paths())
	require.Len(t, v.files(), len(full)+1, "one file of positions, and none of keys")
	v.expectIDs(0, 7, 9000)
	require.Equal(t, contract.TableUnchanged, v.optimize().Outcome)
}

func TestARewriteSplitsFilesAndTakesOnlyThoseThatMayMatch(t *testing.T) {
	t.Parallel()
	v := newVisits(t, evenVisit, nil)
	v.append(1, 40_000)
	size := new(uint64(64 << 10))
	require.Greater(t, v.rewrite(contract.RewriteOptions{TargetFileBytes: size}).FragmentsAdded, uint64(3))
	before := v.paths()
	require.Equal(t, contract.TableUnchanged, v.rewrite(contract.RewriteOptions{TargetFileBytes: size, All: true, Where: "id < 0"}).Outcome)
	outcome := v.rewrite(contract.RewriteOptions{TargetFileBytes: size, All: true, Where: "id IN (0, 39999) AND NOT site IS NULL"})
	require.EqualValues(t, 2, outcome.FragmentsRemoved)
	require.Len(t, slices.DeleteFunc(before, func(path string) bool { return slices.Contains(v.paths(), path) }), 2)
	v.expectIDs()
	tiny := contract.RewriteOptions{TargetFileBytes: new(uint64(1024))}
	require.Equal(t, contract.TableUnchanged, v.rewrite(tiny).Outcome, "no file can be written smaller")

	for refusal, options := range map[string]contract.RewriteOptions{
		`at character 12: the table has no column "usr"`: {Where: "id = 1 AND usr = 2"},
		`at character 6: "x" is no long`:                 {Where: "id = 'x'"},
		`no column "usr" to cluster by`:                  {ClusterBy: []string{"usr"}},
	} {
		require.Contains(t, v.rewrite(options).Detail, refusal)
	}
}

func TestARewriteChangesNoValueOfARandomTable(t *testing.T) {
	t.Parallel()
	seeds := *foreignSeeds
	if testing.Short() {
		seeds = 4
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			c := randomTable(t, 500+seed)
			c.add(c.appendRows()...)
			c.evolveSpec()
			c.add(c.appendRows()...)
			options := contract.RewriteOptions{TargetFileBytes: new(uint64(1024))}
			for _, leaf := range leaves(c.fields)[:min(seed%3, len(leaves(c.fields)))] {
				name, _ := c.open().Schema().FindColumnName(leaf.ID)
				options.ClusterBy = append(options.ClusterBy, name)
			}
			outcome := c.rewrite(options)
			require.Equal(t, contract.TableOptimized, outcome.Outcome, outcome.Detail)
			c.add()
			c.expectRows(c.rows())

			spec, wanted, found := c.open().Spec(), map[string]int64{}, map[string]int64{}
			for _, row := range c.live {
				wanted[partitionName(spec.ID(), c.partition(spec, row.values))]++
			}
			for _, file := range c.files() {
				found[partitionName(int(file.SpecID()), file.Partition())] += file.Count()
			}
			require.Equal(t, wanted, found)
		})
	}
}
