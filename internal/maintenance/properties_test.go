package maintenance_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

func footerOf(t testing.TB, data iceberg.DataFile) *metadata.FileMetaData {
	stored, err := file.OpenParquetFile(data.FilePath(), false)
	require.NoError(t, err)
	defer func() { require.NoError(t, stored.Close()) }()
	return stored.MetaData()
}

func TestTablePropertiesShapeAFileOnBothPaths(t *testing.T) {
	t.Parallel()
	for name, withIDs := range map[string]bool{"page by page": true, "through Arrow": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newForeign(t, pairSchema, iceberg.Properties{
				table.DefaultNameMappingKey: jsonOf(t, pairSchema.NameMapping()), table.ParquetCompressionKey: "NONE",
				table.ParquetRowGroupSizeBytesKey: "16384", "write.parquet.bloom-filter-enabled.column.k": "true",
				"write.parquet.stats-enabled.column.v": "false", "write.metadata.metrics.column.k": "counts",
				table.DefaultWriteMetricsModeKey: "truncate(2)",
			})
			random := rand.New(rand.NewPCG(1, 2))
			for range 2 {
				rows := make([]map[string]any, 4000)
				for i := range rows {
					rows[i] = map[string]any{"k": random.Int32(), "v": "añb"}
				}
				f.add(f.write(batchOf(t, pairSchema, withIDs, jsonOf(t, rows)), entry{}))
			}
			outcome := f.optimize()
			require.Equal(t, contract.TableOptimized, outcome.Outcome, outcome.Detail)
			require.Equal(t, map[bool]uint64{true: 0, false: 2}[withIDs], outcome.ArrowFallbacks)

			written := f.files()[0]
			require.Equal(t, map[int][]byte{2: []byte("añ")}, written.LowerBoundValues())
			require.Equal(t, map[int][]byte{2: []byte("aò")}, written.UpperBoundValues())
			require.Equal(t, map[int]int64{1: 8000, 2: 8000}, written.ValueCounts())
			groups := footerOf(t, written).RowGroups
			require.GreaterOrEqual(t, len(groups), 4)
			for _, group := range groups {
				k, v := group.Columns[0].MetaData, group.Columns[1].MetaData
				require.LessOrEqual(t, group.GetTotalCompressedSize(), int64(16384*11/10))
				require.EqualValues(t, compress.Codecs.Uncompressed, k.Codec)
				require.Equal(t, []bool{true, false}, []bool{k.IsSetBloomFilterOffset(), v.IsSetBloomFilterOffset()})
				require.Equal(t, []bool{true, false}, []bool{k.Statistics.IsSetMinValue(), v.Statistics.IsSetMinValue()})
			}
		})
	}
}

func TestBothFormsOfLZ4AreReadAndJavasIsWritten(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, iceberg.Properties{table.ParquetCompressionKey: "lz4"})
	for _, codec := range []compress.Compression{compress.Codecs.Lz4, compress.Codecs.Lz4Raw} {
		content := parquetOf(t, batchOf(t, pairSchema, true, `[{"k":1}]`), parquet.WithCompression(codec))
		f.add(entry{path: f.put(".parquet", content), rows: 1, bytes: int64(len(content))})
	}
	f.expectOptimized()
	f.expectRows(`[{"k":1},{"k":1}]`)
	require.EqualValues(t, compress.Codecs.Lz4, footerOf(t, f.files()[0]).RowGroups[0].Columns[0].MetaData.Codec)
}

func TestAPropertyThatCannotBeHonouredIsNamed(t *testing.T) {
	t.Parallel()
	props := iceberg.Properties{
		table.ParquetCompressionKey: "lzo", table.ParquetPageSizeBytesKey: "1MB", "write.parquet.bloom-filter-fpp.column.k": "2",
	}
	for _, name := range slices.Sorted(maps.Keys(props)) {
		f := newForeign(t, pairSchema, iceberg.Properties{name: props[name], "write.parquet.bloom-filter-enabled.column.k": "true"})
		f.add(f.pairs(`[{"k":1}]`), f.pairs(`[{"k":2}]`))
		f.expectFailed(name)
	}
}

func TestOnlyARunThatNamesATableMovesMainFromUnderABranch(t *testing.T) {
	t.Parallel()
	start := func() (f *foreign, branchOff func()) {
		f = newForeign(t, pairSchema, nil)
		head := f.add(f.pairs(`[{"k":1}]`), f.pairs(`[{"k":2}]`))
		return f, func() {
			ahead := f.add(f.pairs(`[{"k":3}]`))
			f.alter(table.NewSetSnapshotRefUpdate("audit", ahead, table.BranchRef, 0, 0, 0),
				table.NewSetSnapshotRefUpdate(table.MainBranch, head, table.BranchRef, 0, 0, 0))
		}
	}
	f, branchOff := start()
	for _, outcome := range []contract.TableOutcome{f.optimize(branchOff), f.optimize()} {
		require.Equal(t, contract.DeferConflict, outcome.Reason)
		require.Contains(t, outcome.Detail, `branch "audit" is ahead`)
	}
	run := f.NewRun()
	run.Tables = []string{foreignKey}
	result, err := run.Run(t.Context())
	require.NoError(t, err)
	require.Equal(t, contract.TableOptimized, result.Outcome.Tables[0].Outcome)
	// The branch has now diverged, so it holds nothing back.
	f.add(f.pairs(`[{"k":4}]`))
	f.expectOptimized()
}

func TestStatusSaysWhenItsRowsAreAnUpperBound(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	rows := f.pairs(`[{"k":1},{"k":2},{"k":3}]`)
	f.add(rows)
	f.add(f.deletePositions(rows, position{rows.path, 0}), f.deletePositions(rows, position{rows.path, 0}))
	counted := func() []any {
		status := f.Status()[foreignKey]
		return []any{int(status.Rows), int(status.DeletedRows), status.RowsUpperBound}
	}
	require.Equal(t, []any{2, 1, false}, counted())
	f.add(f.deleteKeys(`[{"k":2}]`))
	require.Equal(t, []any{2, 1, true}, counted())
	f.expectOptimized()
	require.Equal(t, []any{1, 0, false}, counted())
}

func TestColumnNamesAreStoredAsJavaStoresThem(t *testing.T) {
	t.Parallel()
	inner := &iceberg.StructType{FieldList: []iceberg.NestedField{column(4, "2nd", longType)}}
	schema := iceberg.NewSchema(0, column(1, "a.b", longType), column(2, "año", longType), column(3, "c d", inner))
	f := newForeign(t, schema, nil)
	rows := batchOf(t, schema, true, `[{"a.b":1,"c d":{"2nd":2}}]`)
	f.add(f.write(rows, entry{}), f.write(rows, entry{}))
	f.expectOptimized()
	var paths []string
	for _, chunk := range footerOf(t, f.files()[0]).RowGroups[0].Columns {
		paths = append(paths, chunk.MetaData.PathInSchema...)
	}
	require.Equal(t, []string{"a_x2Eb", "año", "c_x20d", "_2nd"}, paths)
}
