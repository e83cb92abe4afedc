package maintenance_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/graphkeep/graphkeep/contract"
)

// avroPairs is pairSchema as it might have been before k was widened, with null second in a union.
const avroPairs = `{"type": "record", "name": "row", "fields": [
	{"name": "old_v", "field-id": 2, "type": ["string", "null"]}, {"name": "k", "field-id": 1, "type": "int"}]}`

// avroFile encodes records that are given as JSON.
func avroFile(t *testing.T, schema string, records ...string) []byte {
	var file bytes.Buffer
	parsed := avro.MustParse(schema)
	w, err := ocf.NewWriter(&file, parsed, ocf.WithBlockCount(1), ocf.WithCodec(ocf.SnappyCodec()))
	require.NoError(t, err)
	for _, text := range records {
		var record any
		require.NoError(t, parsed.DecodeJSON([]byte(text), &record))
		require.NoError(t, w.Encode(record))
	}
	require.NoError(t, w.Close())
	return file.Bytes()
}

func (f *foreign) avroEntry(content []byte, rows int64) entry {
	return entry{path: f.put(".avro", content), rows: rows, bytes: int64(len(content)), format: iceberg.AvroFile}
}

func (f *foreign) setFormat(format string) {
	f.alter(table.NewSetPropertiesUpdate(iceberg.Properties{table.WriteFormatDefaultKey: format}))
}

func TestAvroDataAndDeleteFilesAreRead(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	data := f.avroEntry(avroFile(t, avroPairs, `{"k":1,"old_v":"a"}`, `{"k":2,"old_v":null}`, `{"k":3,"old_v":""}`, `{"k":4,"old_v":"d"}`), 4)
	f.add(data, f.pairs(`[{"k":5}]`), f.avroEntry(avroFile(t, avroPairs, `{"k":6,"old_v":"f"}`), 1))
	keys := f.avroEntry(avroFile(t, avroPairs, `{"k":6,"old_v":null}`), 1)
	keys.content, keys.keys = iceberg.EntryContentEqDeletes, []int{1}
	positions := f.avroEntry(avroFile(t, `{"type": "record", "name": "row", "fields": [
		{"name": "file_path", "field-id": 2147483546, "type": "string"}, {"name": "pos", "field-id": 2147483545, "type": "long"}]}`,
		jsonOf(t, position{data.path, 0})), 1)
	positions.content = iceberg.EntryContentPosDeletes
	f.add(keys, positions)

	f.expectOptimized(func() { f.add(f.deletePositions(data, position{data.path, 3})) })
	f.expectRows(`[{"k":2}, {"k":3,"v":""}, {"k":5}]`)
}

func TestAnAvroFileWithoutIDsIsReadByTheNameMapping(t *testing.T) {
	t.Parallel()
	decimal := iceberg.DecimalTypeOf(9, 2)
	schema := iceberg.NewSchema(0, column(1, "suit", stringType), column(2, "low", decimal), column(3, "high", decimal),
		column(4, "at", iceberg.PrimitiveTypes.TimestampTz), column(5, "cost", decimal),
		column(6, "tags", &iceberg.MapType{KeyID: 7, KeyType: stringType, ValueID: 8, ValueType: longType}))
	f := newForeign(t, schema, iceberg.Properties{table.DefaultNameMappingKey: jsonOf(t, schema.NameMapping())})
	file := avroFile(t, `{"type": "record", "name": "row", "namespace": "org.example", "fields": [
		{"name": "suit", "type": {"type": "enum", "name": "suit", "symbols": ["CLUBS", "HEARTS"]}},
		{"name": "low", "type": {"type": "fixed", "name": "money", "size": 4, "logicalType": "decimal", "precision": 9, "scale": 2}},
		{"name": "high", "type": ["null", "org.example.money"]},
		{"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
		{"name": "cost", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}},
		{"name": "tags", "type": {"type": "map", "values": "long"}}]}`,
		`{"suit":"HEARTS","low":"\u00ff\u00ff\u00ff\u00fe","high":"\u0000\u0000\u0001\u0000","at":1500,"cost":"\u0080","tags":{"a":1}}`)
	f.add(f.avroEntry(file, 1), f.avroEntry(file, 1))
	f.expectOptimized()
	const row = `{"suit":"HEARTS","low":"-0.02","high":"2.56","at":"1970-01-01T00:00:01.5Z","cost":"-1.28","tags":[{"key":"a","value":1}]}`
	f.expectRows("[" + row + "," + row + "]")
}

// iceberg-go reads no Avro data file, so the rows go there and back.
func TestEveryTypeSurvivesAvro(t *testing.T) {
	t.Parallel()
	types := iceberg.PrimitiveTypes
	values := []struct {
		kind iceberg.Type
		json string
	}{
		{types.Bool, `true`},
		{types.Int32, `-2147483648`},
		{types.Float32, `"NaN"`},
		{types.Float64, `-0.0`},
		{iceberg.DecimalTypeOf(2, 0), `"-99"`},
		{iceberg.DecimalTypeOf(38, 1), `"-9999999999999999999999999999999999999.9"`},
		{types.Date, `"1969-12-31"`},
		{types.Time, `"23:59:59.999999"`},
		{types.Timestamp, `-1`},
		{types.TimestampTz, `1`},
		{types.TimestampNs, `1000000001`},
		{types.TimestampTzNs, `-1000000001`},
		{types.String, `""`},
		{types.Binary, `""`},
		{types.UUID, `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`},
		{iceberg.FixedTypeOf(2), `"AP8="`},
		{&iceberg.StructType{FieldList: []iceberg.NestedField{column(100, "a.b", longType)}}, `{"a.b":null}`},
		{&iceberg.ListType{ElementID: 101, Element: stringType}, `[]`},
		{&iceberg.ListType{ElementID: 102, Element: stringType}, `[null,"x"]`},
		{&iceberg.MapType{KeyID: 103, KeyType: stringType, ValueID: 104, ValueType: longType}, `[{"key":"z","value":1},{"key":"a","value":null}]`},
	}
	var fields []iceberg.NestedField
	var members []string
	for i, v := range values {
		fields, members = append(fields, column(i+1, fmt.Sprint(i, " größe"), v.kind)), append(members, fmt.Sprintf(`"%d größe":%s`, i, v.json))
	}
	for _, codec := range []string{"gzip", "zstd", "snappy", "uncompressed"} {
		f := newForeign(t, iceberg.NewSchema(0, fields...), iceberg.Properties{"format-version": "3", "write.avro.compression-codec": codec})
		add := func() {
			f.add(f.write(batchOf(t, f.open().Schema(), true, "[{"+strings.Join(members, ",")+"},{}]"), entry{}))
		}
		add()
		add()
		rows := f.scan()[:2]
		f.setFormat("AVRO")
		f.expectOptimized()
		require.Len(t, f.files(), 1)
		require.Equal(t, iceberg.AvroFile, f.files()[0].FileFormat())
		require.EqualValues(t, 2, f.files()[0].NullValueCounts()[1])
		require.NotContains(t, f.files()[0].LowerBoundValues(), 3, "a column with a NaN has no bounds")
		f.setFormat("parquet")
		add()
		f.expectOptimized()
		require.Equal(t, append(append(rows, rows...), rows...), f.scan())
	}
}

func TestAvroFilesEndAtTheTargetSizeAndRunsConverge(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, iceberg.Properties{table.WriteTargetFileSizeBytesKey: "100000", "write.avro.compression-codec": "uncompressed"})
	rows := "[" + strings.Repeat(`{"k":1,"v":"`+strings.Repeat("x", 100)+`"},`, 2999) + "{}]"
	first := f.pairs(rows)
	f.add(first, f.pairs(rows))
	f.setFormat("avro")
	f.expectOptimized(func() { f.add(f.deletePositions(first, position{first.path, 2999})) })
	require.Greater(t, len(f.files()), 4)
	for range 2 {
		f.optimize()
	}
	require.Equal(t, contract.TableUnchanged, f.optimize().Outcome)
	require.EqualValues(t, 5999, f.Status()[foreignKey].Rows)
}

func TestAnAvroFileThatCannotBeTrustedFailsItsTable(t *testing.T) {
	t.Parallel()
	two := avroFile(t, avroPairs, `{"k":1,"old_v":"a"}`, `{"k":2,"old_v":"b"}`)
	other := func(kind, value string) []byte {
		return avroFile(t, `{"type": "record", "name": "row", "fields": [{"name": "k", "field-id": 1, "type": `+kind+`}]}`, `{"k":`+value+`}`)
	}
	for cause, c := range map[string]struct {
		file []byte
		rows int64
	}{
		"holds 2 rows, and its manifest entry says 1": {two, 1},
		"holds 2 rows, and its manifest entry says 3": {two, 3},
		"holds 2 rows, and its manifest entry says 0": {two, 0},
		"damaged":                  {two[:len(two)-3], 2},
		`compressed with "brotli"`: {bytes.Replace(two, []byte("snappy"), []byte("brotli"), 1), 2},
		"a union":                  {other(`["null", "int", "string"]`, "null"), 1},
		"holds itself":             {other(`["null", "row"]`, "null"), 1},
		"does not read as its":     {other(`"double"`, "1"), 1},
	} {
		t.Run(cause, func(t *testing.T) {
			f := newForeign(t, pairSchema, nil)
			spoilt := f.avroEntry(c.file, max(c.rows, 1))
			spoilt.rows = c.rows
			f.add(f.pairs(`[{"k":0}]`), spoilt)
			outcome := f.optimize()
			require.Equal(t, contract.TableFailed, outcome.Outcome)
			require.Contains(t, outcome.Detail, cause)
		})
	}
}
