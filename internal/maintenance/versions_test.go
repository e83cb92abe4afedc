package maintenance_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/testkit"
)

func TestNanosecondsSurviveAMergeAndASort(t *testing.T) {
	t.Parallel()
	schema := iceberg.NewSchema(0, column(1, "at", iceberg.PrimitiveTypes.TimestampNs), column(2, "utc", iceberg.PrimitiveTypes.TimestampTzNs))
	for _, properties := range []iceberg.Properties{{}, {"graphkeep.cluster-by": "at"}} {
		properties["format-version"] = "3"
		f := newForeign(t, schema, properties)
		f.add(f.write(batchOf(t, schema, true, `[{"at":1002,"utc":-1}]`), entry{}), f.write(batchOf(t, schema, true, `[{"at":1001},{}]`), entry{}))
		f.expectOptimized()
		f.expectRows(`[{"at":1002,"utc":-1}, {"at":1001}, {}]`)
		f.expectRows(`[{"at":1002,"utc":-1}]`, table.WithRowFilter(iceberg.GreaterThan(iceberg.Reference("at"), iceberg.TimestampNano(1001))))
		require.Equal(t, []byte{0xe9, 3, 0, 0, 0, 0, 0, 0}, f.files()[0].LowerBoundValues()[1])
	}
}

func TestANullPartitionValueComesBeforeADefault(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, iceberg.Properties{"format-version": "3"})
	f.setSchema(pairSchema.Field(0), pairSchema.Field(1), iceberg.NestedField{ID: 3, Name: "w", Type: stringType, InitialDefault: "old"})
	f.add(f.pairs(`[{"k":1}]`), f.pairs(`[{"k":2}]`))
	f.setSpec(identityOf(3))
	inNull := entry{spec: 1, partition: map[int]any{1000: nil}}
	f.add(f.write(batchOf(t, pairSchema, true, `[{"k":3}]`), inNull), f.write(batchOf(t, pairSchema, true, `[{"k":4}]`), inNull))
	f.expectOptimized()
	f.expectRows(`[{"k":1,"w":"old"}, {"k":2,"w":"old"}, {"k":3}, {"k":4}]`)
}

// BenchmarkMergeByFormatVersion merges 200 files of 10,000 orders, of eight columns.
func BenchmarkMergeByFormatVersion(b *testing.B) {
	types := iceberg.PrimitiveTypes
	schema := iceberg.NewSchema(0, column(1, "id", longType), column(2, "customer", longType), column(3, "at", types.TimestampTz),
		column(4, "quantity", types.Int32), column(5, "price", types.Float64), column(6, "status", stringType),
		column(7, "sku", stringType), column(8, "note", stringType))
	for _, version := range []int{2, 3} {
		b.Run(fmt.Sprint("version=", version), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				g, random := testkit.NewGraph(b, "nodes: {Item: {}}"), rand.New(rand.NewPCG(1, 2))
				(&foreign{Graph: g, t: b}).create(schema, iceberg.Properties{"format-version": strconv.Itoa(version)})
				g.AddFragments(foreignKey, 200, func(file int, rows *array.RecordBuilder) {
					for row := range 10_000 {
						id := int64(file*10_000 + row)
						rows.Field(0).(*array.Int64Builder).Append(id)
						rows.Field(1).(*array.Int64Builder).Append(random.Int64N(150_000))
						rows.Field(2).(*array.TimestampBuilder).Append(arrow.Timestamp(1.7e15 + id*1e6 + random.Int64N(1e6)))
						rows.Field(3).(*array.Int32Builder).Append(1 + random.Int32N(50))
						rows.Field(4).(*array.Float64Builder).Append(float64(random.IntN(100_000)) / 100)
						rows.Field(5).(*array.StringBuilder).Append([]string{"open", "paid", "shipped"}[random.IntN(3)])
						rows.Field(6).(*array.StringBuilder).Append(fmt.Sprint("sku-", random.IntN(20_000)))
						rows.Field(7).(*array.StringBuilder).Append(fmt.Sprintf("order %x by way of desk %d", random.Uint32(), random.IntN(99)))
					}
				})
				g = g.Reopen()
				b.StartTimer()
				outcome := g.Optimize().Outcome.Tables[0]
				require.Equal(b, []uint64{200, 0}, []uint64{outcome.FragmentsRemoved, outcome.ArrowFallbacks})
			}
		})
	}
}
