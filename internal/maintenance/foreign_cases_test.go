package maintenance_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

func identityOf(source int) iceberg.PartitionField {
	return iceberg.PartitionField{SourceIDs: []int{source}, FieldID: 1000, Name: "part", Transform: iceberg.IdentityTransform{}}
}

func TestARewriteBringsNoDeletedRowBack(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	first := f.pairs(`[{"k":1},{"k":2},{"k":3},{"k":null}]`)
	f.add(first)
	f.add(f.deletePositions(first, position{first.path, 0}))
	f.add(f.deleteKeys(`[{"k":1},{"k":2},{"k":null}]`), f.pairs(`[{"k":2,"v":"new"}]`))
	f.expectOptimized()
	f.expectRows(`[{"k":3},{"k":2,"v":"new"}]`)
	require.Len(t, f.files(), 1)
	require.Equal(t, table.OpReplace, f.open().CurrentSnapshot().Summary.Operation)
}

func TestASharedDeleteFileStillAppliesToTheFragmentThatStays(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, iceberg.Properties{table.WriteTargetFileSizeBytesKey: "4000"})
	var rows []map[string]int
	for k := range 1000 {
		rows = append(rows, map[string]int{"k": k})
	}
	large, small := f.pairs(jsonOf(t, rows)), f.pairs(`[{"k":-1},{"k":-2}]`)
	f.add(large, small)
	f.add(f.deletePositions(large, position{large.path, 0}, position{small.path, 0}))
	f.expectOptimized()
	f.expectRows(jsonOf(t, append(rows[1:], map[string]int{"k": -2})))
	require.True(t, slices.ContainsFunc(f.files(), func(file iceberg.DataFile) bool { return file.FilePath() == large.path }))
}

func TestEqualityDeletesDuringARun(t *testing.T) {
	t.Parallel()
	start := func() *foreign {
		f := newForeign(t, pairSchema, nil)
		f.add(f.pairs(`[{"k":1},{"k":2},{"k":3}]`))
		f.add(f.deleteKeys(`[{"k":1}]`))
		return f
	}
	f := start()
	f.expectOptimized(func() { f.add(f.deleteKeys(`[{"k":2}]`)) })
	f.expectRows(`[{"k":3}]`)

	f = start()
	require.Equal(t, contract.DeferConflict, f.optimize(func() {
		old := f.deleteKeys(`[{"k":2}]`)
		old.sequence = new(int64(2))
		f.add(old)
	}).Reason)
	f.expectRows(`[{"k":3}]`)

	f = start()
	// The equality delete stays for the file that it now applies to.
	f.expectOptimized(func() {
		old := f.pairs(`[{"k":1},{"k":4}]`)
		old.sequence = new(int64(1))
		f.add(old)
	})
	f.expectRows(`[{"k":2},{"k":3},{"k":4}]`)
}

func TestATableCreatedAgainDuringARunIsUntouched(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	f.add(f.pairs(`[{"k":1}]`), f.pairs(`[{"k":2}]`))
	var created string
	outcome := f.optimize(func() {
		f.create(pairSchema, nil)
		created = f.metadataKey()
	})
	require.Equal(t, contract.DeferConflict, outcome.Reason)
	require.Equal(t, created, f.metadataKey())
}

func TestALowerCaseFormatIsRewrittenOrRespelt(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	f.setSpec(identityOf(2))
	var entries []entry
	for k, v := range []string{"merged", "merged", "kept"} {
		e := f.pairs(fmt.Sprintf(`[{"k":%d,"v":%q}]`, k, v))
		e.format, e.spec, e.partition = "parquet", 1, map[int]any{1000: v}
		entries = append(entries, e)
	}
	f.add(entries...)
	f.expectOptimized()
	f.expectRows(`[{"k":0,"v":"merged"},{"k":1,"v":"merged"},{"k":2,"v":"kept"}]`)
	require.Len(t, f.files(), 2)
}

func TestAnIdentityColumnThatFilesLackGetsItsPartitionValue(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, iceberg.Properties{table.DefaultNameMappingKey: jsonOf(t, pairSchema.NameMapping())})
	f.setSpec(identityOf(2))
	bare := iceberg.NewSchema(0, pairSchema.Field(0))
	place := entry{spec: 1, partition: map[int]any{1000: "x"}}
	f.add(f.write(batchOf(t, bare, true, `[{"k":1}]`), place), f.write(batchOf(t, bare, false, `[{"k":2}]`), place))
	// The partition's value also comes before a column that only the name mapping finds.
	f.add(f.write(batchOf(t, pairSchema, false, `[{"k":3,"v":"stale"}]`), place))
	f.expectOptimized()
	f.expectRows(`[{"k":1,"v":"x"},{"k":2,"v":"x"},{"k":3,"v":"x"}]`)
	require.Zero(t, f.files()[0].NullValueCounts()[2])
}

func TestATableUpgradedFromVersion1(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, iceberg.Properties{table.PropertyFormatVersion: "1"})
	f.add(f.pairs(`[{"k":1}]`), f.pairs(`[{"k":2}]`))
	f.alter(table.NewUpgradeFormatVersionUpdate(2))
	f.expectOptimized(func() { f.add(f.deleteKeys(`[{"k":1}]`)) })
	f.expectRows(`[{"k":2}]`)
	f.expectOptimized()
	f.expectRows(`[{"k":2}]`)
}

func TestWhatCannotBeRewrittenFailsWithItsCause(t *testing.T) {
	t.Parallel()
	with := func(change func(*entry)) func(*foreign) {
		return func(f *foreign) {
			e := f.pairs(`[{"k":1}]`)
			change(&e)
			f.add(e)
		}
	}
	twice := func(f *foreign, batch arrow.RecordBatch) { f.add(f.write(batch, entry{}), f.write(batch, entry{})) }
	for cause, spoil := range map[string]func(*foreign){
		"the type unknown": func(f *foreign) {
			f.alter(table.NewUpgradeFormatVersionUpdate(3))
			f.setSchema(pairSchema.Field(0), pairSchema.Field(1), column(3, "any", &iceberg.ListType{ElementID: 4, Element: iceberg.UnknownType{}}))
		},
		"is encrypted":    func(f *foreign) { f.alter(table.NewSetPropertiesUpdate(iceberg.Properties{"encryption.key-id": "k"})) },
		"ORC":             with(func(e *entry) { e.format = iceberg.OrcFile }),
		"encrypted files": with(func(e *entry) { e.keyMetadata = []byte("k") }),
		"no name mapping": func(f *foreign) { twice(f, batchOf(f.t, pairSchema, false, `[{"k":1}]`)) },
		"required column": func(f *foreign) {
			f.setSchema(iceberg.NestedField{ID: 1, Name: "k", Type: longType, Required: true})
			twice(f, batchOf(f.t, pairSchema, true, `[{"k":null}]`))
		},
		"cannot hold exactly": func(f *foreign) {
			f.setSchema(column(3, "at", iceberg.PrimitiveTypes.Timestamp))
			twice(f, batchOf(f.t, iceberg.NewSchema(0, column(3, "at", iceberg.PrimitiveTypes.TimestampNs)), true, `[{"at":1001}]`))
		},
		"lacks the column": func(f *foreign) {
			f.add(f.pairs(`[{"v":"a"}]`))
			f.add(f.write(batchOf(f.t, iceberg.NewSchema(0, pairSchema.Field(1)), true, `[{"v":"b"}]`), entry{content: iceberg.EntryContentEqDeletes, keys: []int{1}}))
		},
		"another partition": func(f *foreign) {
			file := f.pairs(`[{"k":1}]`)
			f.setSpec(identityOf(2))
			f.add(file, f.deletePositions(entry{spec: 1, partition: map[int]any{1000: "x"}}, position{file.path, 0}))
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			f := newForeign(t, pairSchema, nil)
			spoil(f)
			before, outcome := f.metadataKey(), f.optimize()
			require.Equal(t, contract.TableFailed, outcome.Outcome)
			require.Contains(t, outcome.Detail, cause)
			require.Equal(t, before, f.metadataKey())
			require.True(t, f.Status()[foreignKey].NeedsOptimize)
		})
	}
}

func TestARewriteFollowsTheSortOrder(t *testing.T) {
	type pair struct {
		K    *int             `json:"k"`
		V    string           `json:"v"`
		Tags []map[string]any `json:"tags"`
	}
	tags := column(3, "tags", &iceberg.MapType{KeyID: 4, KeyType: stringType, ValueID: 5, ValueType: &iceberg.ListType{ElementID: 6, Element: stringType}})
	schema := iceberg.NewSchema(0, append(pairSchema.Fields(), tags)...)
	for name, memory := range map[string]int64{"in memory": 1 << 30, "through a temporary file": 2 << 20} {
		t.Run(name, func(t *testing.T) {
			testkit.SetBudget(t, memory)
			f := newForeign(t, schema, nil)
			f.setOrder(
				table.SortField{SourceIDs: []int{2}, Transform: iceberg.TruncateTransform{Width: 1}, Direction: table.SortASC, NullOrder: table.NullsFirst},
				table.SortField{SourceIDs: []int{1}, Transform: iceberg.IdentityTransform{}, Direction: table.SortDESC, NullOrder: table.NullsFirst})
			random := rand.New(rand.NewPCG(1, 2))
			var last entry
			for range 7 {
				rows := make([]pair, 700)
				for i := range rows {
					rows[i].V = fmt.Sprint(random.IntN(40))
					if k := random.IntN(50) - 25; k != 0 {
						rows[i].K, rows[i].Tags = &k, []map[string]any{{"key": rows[i].V, "value": []string{fmt.Sprint(k)}}}
					}
				}
				last = f.write(batchOf(t, schema, true, jsonOf(t, rows)), entry{})
				f.add(last)
			}
			var before []string
			f.expectOptimized(func() {
				f.add(f.deletePositions(last, position{last.path, 3}))
				before = f.scan()
			})
			after := f.scan()
			require.Equal(t, slices.Sorted(slices.Values(before)), slices.Sorted(slices.Values(after)))
			rows := make([]pair, len(after))
			for i, line := range after {
				require.NoError(t, json.Unmarshal([]byte(line), &rows[i]))
			}
			require.True(t, slices.IsSortedFunc(rows, func(a, b pair) int {
				return cmp.Or(cmp.Compare(a.V[0], b.V[0]), cmp.Compare(*cmp.Or(b.K, new(99)), *cmp.Or(a.K, new(99))))
			}))
			require.Len(t, f.paths(), 1)
			for _, file := range f.files() {
				if file.ContentType() == iceberg.EntryContentData {
					require.Equal(t, new(1), file.SortOrderID())
				}
			}
		})
	}
}

func TestTheMetadataLogKeepsToTheTablesLimit(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, iceberg.Properties{table.MetadataPreviousVersionsMaxKey: "2"})
	for range 3 {
		f.add(f.pairs(`[{"k":1}]`), f.pairs(`[{"k":2}]`))
		f.expectOptimized()
	}
	require.Len(t, slices.Collect(f.open().Metadata().PreviousFiles()), 2)
}

func TestFilesOfDuckDBAndPyarrowCompactToEqualValues(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	testkit.Python(t, "testdata/foreign.py", "write", directory)
	f := newForeign(t, iceberg.NewSchema(0,
		column(1, "small", iceberg.PrimitiveTypes.Int32), column(2, "text", stringType), column(3, "price", iceberg.DecimalTypeOf(9, 2)),
		column(4, "at", iceberg.PrimitiveTypes.TimestampTz), column(5, "clock", iceberg.PrimitiveTypes.Time), column(6, "id", iceberg.PrimitiveTypes.UUID),
		column(7, "list", &iceberg.ListType{ElementID: 10, Element: longType}),
		column(8, "map", &iceberg.MapType{KeyID: 11, KeyType: stringType, ValueID: 12, ValueType: iceberg.PrimitiveTypes.Float64}),
		column(9, "point", &iceberg.StructType{FieldList: []iceberg.NestedField{column(13, "x", longType)}})), nil)
	f.alter(table.NewSetPropertiesUpdate(iceberg.Properties{table.DefaultNameMappingKey: jsonOf(t, f.open().Schema().NameMapping())}))
	for _, name := range []string{"plain", "int96", "pages", "coarse", "fine", "some-ids", "duck1", "duck2"} {
		content, err := os.ReadFile(filepath.Join(directory, name+".parquet"))
		require.NoError(t, err)
		f.add(entry{path: f.put(".parquet", content), rows: 3, bytes: int64(len(content))})
	}
	f.expectOptimized()
	require.Len(t, f.files(), 1)
	same := testkit.Python(t, "testdata/foreign.py", "compare", f.Store.Location(f.metadataKey()), filepath.Join(directory, "expected.parquet"))
	require.Equal(t, "same\n", string(same))
}
