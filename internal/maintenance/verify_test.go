package maintenance_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// verify returns the table's faults, and checks that looking for them wrote nothing.
func (f *foreign) verify(deep bool) []contract.TableFault {
	f.t.Helper()
	before := storedFiles(f.t, f.Graph)
	report, err := maintenance.Verify(f.t.Context(), native.Warehouse(f.Graph.Graph), contract.VerifyRequest{Deep: deep}, slog.New(slog.DiscardHandler))
	require.NoError(f.t, err)
	require.Equal(f.t, before, storedFiles(f.t, f.Graph))
	require.Equal(f.t, len(report.Tables[0].Faults) == 0, report.Sound)
	return report.Tables[0].Faults
}

func (f *foreign) expectFault(deep bool, problem, remedy string) {
	f.t.Helper()
	faults := f.verify(deep)
	require.Len(f.t, faults, 1)
	require.Contains(f.t, faults[0].Problem, problem)
	require.Contains(f.t, faults[0].Remedy, remedy)
	require.NotContains(f.t, fmt.Sprint(faults), f.Store.Location(""))
}

func TestVerifyNamesEachFaultOfAFile(t *testing.T) {
	t.Parallel()
	claiming := func(metrics func(*iceberg.DataFileBuilder)) func(*foreign, string) {
		return func(f *foreign, _ string) {
			e := f.pairs(`[{"k":5,"v":"a"},{"k":7}]`)
			e.metrics = metrics
			f.add(e)
		}
	}
	for problem, c := range map[string]struct {
		deep   bool
		remedy string
		spoil  func(f *foreign, path string)
	}{
		"it is missing": {false, "backup", func(f *foreign, path string) { require.NoError(f.t, os.Remove(path)) }},
		"it has 10 bytes": {false, "backup", func(f *foreign, path string) {
			editFile(f.t, path, func(file []byte) []byte { return file[:10] })
		}},
		"checksum": {true, "backup", func(f *foreign, path string) {
			editFile(f.t, path, func(file []byte) []byte {
				file[footerOf(f.t, f.files()[0]).RowGroups[0].Columns[1].MetaData.DataPageOffset-1] ^= 1
				return file
			})
		}},
		`lower bound for column "k"`:    {true, "engine", claiming(func(b *iceberg.DataFileBuilder) { b.LowerBoundValues(map[int][]byte{1: long(6)}) })},
		`upper bound for column "v"`:    {true, "engine", claiming(func(b *iceberg.DataFileBuilder) { b.UpperBoundValues(map[int][]byte{2: []byte("Z")}) })},
		`count of nulls for column "v"`: {true, "engine", claiming(func(b *iceberg.DataFileBuilder) { b.NullValueCounts(map[int]int64{1: 0, 2: 0}) })},
	} {
		t.Run(problem, func(t *testing.T) {
			t.Parallel()
			f := newForeign(t, pairSchema, nil)
			f.add(f.pairs(`[{"k":1}]`), f.pairs(`[{"k":2}]`))
			f.expectOptimized()
			require.Empty(t, f.verify(true))
			c.spoil(f, f.files()[0].FilePath())
			if c.deep {
				require.Empty(t, f.verify(false))
			}
			f.expectFault(c.deep, problem, c.remedy)
		})
	}
}

func TestVerifyReadsDeleteFilesAndReportsADamagedList(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	rows := f.pairs(`[{"k":1},{"k":2}]`)
	f.add(rows)
	f.add(f.deletePositions(rows, position{rows.path, 0}), f.deleteKeys(`[{"k":2}]`))
	require.Empty(t, f.verify(true))
	editFile(t, f.open().CurrentSnapshot().ManifestList, func(file []byte) []byte { return file[:len(file)-5] })
	f.expectFault(false, "manifest list", "backup")
}

// firstRelease adds a file under the sort of name that the first release gave its own.
func (f *foreign) firstRelease(rows string, metrics func(*iceberg.DataFileBuilder), options ...parquet.WriterProperty) entry {
	batch := batchOf(f.t, f.open().Schema(), true, rows)
	content, key := parquetOf(f.t, batch, options...), native.Directory(f.uuid.String())+"/data/"+graph.NewID()+".parquet"
	require.NoError(f.t, storage.Write(f.t.Context(), f.Store, key, content))
	e := entry{path: f.Store.Location(key), rows: batch.NumRows(), bytes: int64(len(content)), metrics: metrics}
	f.add(e)
	return e
}

func TestOneRunReplacesTheFirstReleasesFlawedFilesAndNoOthers(t *testing.T) {
	t.Parallel()
	schema := iceberg.NewSchema(0, column(1, "x", iceberg.PrimitiveTypes.Float64), column(2, "v", stringType))
	random, repeating := rand.New(rand.NewPCG(1, 2)), make([]map[string]string, 5000)
	for i := range repeating {
		repeating[i] = map[string]string{"v": fmt.Sprint("a rather long foreign key ", random.IntN(50))}
	}
	for flaw, c := range map[string]struct {
		rows    string
		metrics func(*iceberg.DataFileBuilder)
		option  parquet.WriterProperty
	}{
		"unsafe bounds": {`[{"x":1},{"x":"NaN"}]`, nil, parquet.WithStats(true)},
		"upper bound":   {`[{"v":"b"}]`, func(b *iceberg.DataFileBuilder) { b.UpperBoundValues(map[int][]byte{2: []byte("a")}) }, parquet.WithStats(true)},
		"would do":      {jsonOf(t, repeating), nil, parquet.WithDictionaryDefault(false)},
		"LZ4_RAW":       {`[{"x":1}]`, nil, parquet.WithCompression(compress.Codecs.Lz4Raw)},
	} {
		t.Run(flaw, func(t *testing.T) {
			t.Parallel()
			// No file is small, so the table has converged.
			f := newForeign(t, schema, iceberg.Properties{table.WriteTargetFileSizeBytesKey: "100", table.ParquetCompressionKey: "lz4"})
			sound, flawed := f.firstRelease(`[{"x":2,"v":"c"}]`, nil), f.firstRelease(c.rows, c.metrics, c.option)
			f.expectFault(true, flaw, "graphkeep optimize")
			require.Equal(t, filepath.Base(flawed.path), f.verify(true)[0].File)

			f.expectOptimized()
			require.Empty(t, f.verify(true))
			var paths []string
			var rows int64
			for _, file := range f.files() {
				paths, rows = append(paths, file.FilePath()), rows+file.Count()
			}
			require.Contains(t, paths, sound.path)
			require.NotContains(t, paths, flawed.path)
			require.Equal(t, sound.rows+flawed.rows, rows)
			require.False(t, f.Status()[foreignKey].NeedsOptimize)
			require.Empty(t, f.Optimize().Commit)
		})
	}
}

func TestADroppedColumnIsNoFlawOfAFile(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	random, rows := rand.New(rand.NewPCG(1, 2)), make([]map[string]any, 5000)
	for i := range rows {
		rows[i] = map[string]any{"k": 1, "v": fmt.Sprint(random.Uint64())}
	}
	f.firstRelease(jsonOf(t, rows), nil)
	f.setSchema(pairSchema.Field(0))
	require.Empty(t, f.verify(true))
}
