package splice_test

import (
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/stretchr/testify/require"
)

func requireRows(t *testing.T, want arrow.RecordBatch, file []byte) {
	t.Helper()
	_, got := open(t, file, 1<<20)
	require.True(t, got.Next(), got.Err())
	require.Equal(t, spell(want), spell(got.RecordBatch()))
}

func TestFilesOfAnOlderOrStricterSchemaAreJoined(t *testing.T) {
	field := func(id int, name string, of arrow.DataType, nullable bool) arrow.Field {
		return arrow.Field{Name: name, Type: of, Nullable: nullable, Metadata: fieldID(id)}
	}
	nested := func(id int, nullable bool, of arrow.DataType) arrow.Field {
		element := field(id+1, "element", arrow.StructOf(field(id+2, "x", of, nullable)), nullable)
		return field(id, "points", arrow.ListOfField(element), nullable)
	}
	small, wide := &arrow.Decimal128Type{Precision: 5, Scale: 1}, &arrow.Decimal128Type{Precision: 25, Scale: 1}
	stored := arrow.NewSchema([]arrow.Field{
		field(1, "old name", arrow.PrimitiveTypes.Int32, false), field(2, "dropped", arrow.BinaryTypes.String, true),
		field(3, "f", arrow.PrimitiveTypes.Float32, true), field(4, "d", small, false), field(5, "e", wide, true),
		nested(10, false, arrow.PrimitiveTypes.Int32),
	}, nil)
	added := nested(20, true, arrow.BinaryTypes.String)
	added.Name = "added"
	wanted := arrow.NewSchema([]arrow.Field{
		field(3, "f", arrow.PrimitiveTypes.Float64, false), field(1, "n", arrow.PrimitiveTypes.Int64, true), field(4, "d", wide, true),
		field(5, "e", &arrow.Decimal128Type{Precision: 38, Scale: 1}, true), nested(10, true, arrow.PrimitiveTypes.Int64), added,
	}, nil)
	rows := rowsOf(t, stored, `[
		{"old name":-7, "dropped":"x", "f":0.25, "d":"-12.5", "e":"-0.1", "points":[{"x":-1},{"x":2}]},
		{"old name":8, "f":-1.5, "d":"0.1", "points":[]}]`)
	want := `{"f":0.25, "n":-7, "d":"-12.5", "e":"-0.1", "points":[{"x":-1},{"x":2}]}, {"f":-1.5, "n":8, "d":"0.1", "points":[]}`

	joined, err := join(wanted, zstd, [][]byte{
		encode(t, stored, rows, parquet.WithStoreDecimalAsInteger(true)), encode(t, stored, rows, parquet.WithDictionaryDefault(false)),
	})
	require.NoError(t, err)
	requireRows(t, rowsOf(t, wanted, "["+want+","+want+"]")[0], joined)
}

func TestEveryStandardEncodingIsJoined(t *testing.T) {
	e, p, fixed := parquet.Encodings, arrow.PrimitiveTypes, &arrow.FixedSizeBinaryType{ByteWidth: 3}
	for encoding, types := range map[parquet.Encoding][]arrow.DataType{
		e.RLE:                  {arrow.FixedWidthTypes.Boolean},
		e.DeltaBinaryPacked:    {p.Int32, p.Int64},
		e.DeltaLengthByteArray: {arrow.BinaryTypes.String},
		e.DeltaByteArray:       {arrow.BinaryTypes.String},
		e.ByteStreamSplit:      {p.Float32, p.Float64, p.Int64, fixed},
	} {
		for _, of := range types {
			t.Run(encoding.String()+" "+of.Name(), func(t *testing.T) {
				schema := oneColumn(of, 1, true)
				batch := generator{rand.New(rand.NewPCG(1, 2)), 1000, 10}.batch(schema, 3000)
				source := encode(t, schema, []arrow.RecordBatch{batch}, parquet.WithDictionaryDefault(false), parquet.WithEncoding(encoding),
					parquet.WithDataPageVersion(parquet.DataPageV2), parquet.WithDataPageSize(2000))
				joined, err := join(schema, zstd, [][]byte{source})
				require.NoError(t, err)
				requireRows(t, batch, joined)
			})
		}
	}
}
