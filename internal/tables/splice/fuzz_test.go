package splice_test

import (
	"math/rand/v2"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// FuzzJoin joins a mutated file to a sound one. The writer may refuse it, but must not crash or
// hang, and whatever it does write must pass its audit and be readable by Arrow.
func FuzzJoin(f *testing.F) {
	schema := numbered(
		arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int64},
		arrow.Field{Name: "s", Type: arrow.BinaryTypes.String, Nullable: true},
		arrow.Field{Name: "b", Type: arrow.FixedWidthTypes.Boolean, Nullable: true},
		arrow.Field{Name: "l", Type: arrow.ListOf(arrow.PrimitiveTypes.Float64), Nullable: true})
	rows := []arrow.RecordBatch{generator{rand.New(rand.NewPCG(1, 1)), 6, 20}.batch(schema, 24)}
	sound, noDictionary := encode(f, schema, rows), parquet.WithDictionaryDefault(false)
	for i, options := range [][]parquet.WriterProperty{
		{},
		{noDictionary, parquet.WithMaxRowGroupLength(13)},
		{parquet.WithDataPageVersion(parquet.DataPageV2), parquet.WithDataPageSize(16), parquet.WithBatchSize(8)},
		{noDictionary, parquet.WithEncodingFor("n", parquet.Encodings.DeltaBinaryPacked), parquet.WithEncodingFor("s", parquet.Encodings.DeltaByteArray)},
		{parquet.WithCompression(codecs[0])}, {parquet.WithCompression(codecs[2])}, {parquet.WithCompression(codecs[6])},
	} {
		f.Add(encode(f, schema, rows, append(options, parquet.WithStats(false))...), uint32(i*0x1011), uint8(i))
	}
	f.Fuzz(func(t *testing.T, file []byte, dropped uint32, shape uint8) {
		positions := roaring64.New()
		for position := range uint64(32) {
			if dropped>>position&1 == 1 {
				positions.Add(position)
			}
		}
		options := splice.Options{Codec: codecs[shape&1], GroupRows: int64(shape >> 1 & 1 * 7), PageRows: int(shape >> 2 & 1 * 3)}
		joined, err := join(schema, options, [][]byte{file, sound}[:1+shape>>3&1], positions)
		require.NotErrorIs(t, err, errUnproven)
		if err != nil {
			return
		}
		stored, records := open(t, joined, 1<<10)
		var read int64
		for records.Next() {
			read += records.RecordBatch().NumRows()
		}
		require.NoError(t, records.Err())
		require.Equal(t, stored.NumRows(), read)
	})
}
