package manifestfile_test

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

var (
	types     = iceberg.PrimitiveTypes
	minusZero = math.Copysign(0, -1)
	lowUUID   = uuid.MustParse("10000000-0000-0000-0000-000000000000")
	highUUID  = uuid.MustParse("f0000000-0000-0000-0000-000000000000")
)

func decimal(unscaled string, scale int) iceberg.DecimalLiteral {
	number, _ := new(big.Int).SetString(unscaled, 10)
	return iceberg.DecimalLiteral{Val: decimal128.FromBigInt(number), Scale: scale}
}

// manifestOf partitions by identity on columns of those types, and has a file for each row of values.
func manifestOf(t *testing.T, kinds []iceberg.Type, rows ...[]any) manifestfile.Manifest {
	var columns []iceberg.NestedField
	var fields []iceberg.PartitionField
	for i, kind := range kinds {
		name := fmt.Sprint("c", i)
		columns = append(columns, iceberg.NestedField{ID: i + 1, Name: name, Type: kind})
		fields = append(fields, iceberg.PartitionField{
			SourceIDs: []int{i + 1}, FieldID: 1000 + i, Name: name, Transform: iceberg.IdentityTransform{},
		})
	}
	m := manifestfile.Manifest{
		Location: "m.avro", Snapshot: snapshot,
		Schema: iceberg.NewSchema(0, columns...), Spec: new(iceberg.NewPartitionSpecID(1, fields...)),
	}
	m.Partitioning = m.Spec.PartitionType(m.Schema).FieldList
	for n, row := range rows {
		values := map[int]any{}
		for i, value := range row {
			values[1000+i] = value
		}
		b, err := iceberg.NewDataFileBuilder(*m.Spec, iceberg.EntryContentData, fmt.Sprint(n),
			iceberg.ParquetFile, values, nil, nil, 1, 1)
		require.NoError(t, err)
		m.Entries = append(m.Entries,
			manifestfile.Entry{Status: iceberg.EntryStatusADDED, Sequence: 9, Data: b.Build()})
	}
	return m
}

func roundTrip(t *testing.T, m manifestfile.Manifest) (iceberg.ManifestFile, []map[int]any) {
	file, listed, err := m.Encode()
	require.NoError(t, err)
	// The second list stands for a later snapshot that keeps the manifest.
	list := []iceberg.ManifestFile{listed}
	for range 2 {
		encoded, err := manifestfile.EncodeList(snapshot, list)
		require.NoError(t, err)
		list, err = manifestfile.ReadList(encoded.File)
		require.NoError(t, err)
	}
	decoded, err := manifestfile.Read(list[0], file)
	require.NoError(t, err)
	require.False(t, decoded.Unportable)
	var partitions []map[int]any
	for _, e := range decoded.Entries {
		partitions = append(partitions, e.Data.Partition())
	}
	return list[0], partitions
}

func TestPartitionValuesSurviveAndTheirSummaryBoundsThem(t *testing.T) {
	nines := strings.Repeat("9", 38)
	for _, c := range []struct {
		kind   iceberg.Type
		values []any
		// summary is the bounds in hexadecimal, then whether there is a null and a NaN.
		summary string
	}{
		{types.Bool, []any{true, false}, "[00] [01] false false"},
		{types.Int32, []any{int32(math.MaxInt32), nil, int32(math.MinInt32)}, "[00000080] [ffffff7f] true false"},
		{types.Int64, []any{int64(-1), int64(256)}, "[ffffffffffffffff] [0001000000000000] false false"},
		{types.Int64, []any{nil}, "none none true false"},
		{types.Float32, []any{float32(0)}, "[00000080] [00000000] false false"},
		{types.Float64, []any{0.0, minusZero, math.NaN()}, "[0000000000000080] [0000000000000000] false true"},
		{types.Float64, []any{math.NaN(), math.Inf(1), -2.0}, "[00000000000000c0] [000000000000f07f] false true"},
		{types.Float64, []any{math.NaN()}, "none none false true"},
		{types.String, []any{"n", "", "\uffff", "😀"}, "[] [f09f9880] false false"},
		{types.String, []any{""}, "[] [] false false"},
		{types.Binary, []any{[]byte{0x80}, []byte{}, []byte{1}}, "[] [80] false false"},
		{iceberg.FixedTypeOf(2), []any{[]byte{0xff, 0}, []byte{0, 0}}, "[0000] [ff00] false false"},
		{types.Date, []any{iceberg.Date(-1), iceberg.Date(math.MaxInt32)}, "[ffffffff] [ffffff7f] false false"},
		{types.Time, []any{iceberg.Time(0), iceberg.Time(86399999999)},
			"[0000000000000000] [ff5fd71d14000000] false false"},
		{types.Timestamp, []any{iceberg.Timestamp(-1)}, "[ffffffffffffffff] [ffffffffffffffff] false false"},
		{
			types.TimestampTz, []any{iceberg.Timestamp(math.MinInt64), iceberg.Timestamp(math.MaxInt64)},
			"[0000000000000080] [ffffffffffffff7f] false false",
		},
		{types.UUID, []any{highUUID}, fmt.Sprintf("[%x] [%[1]x] false false", highUUID[:])},
		{iceberg.DecimalTypeOf(10, 0), []any{decimal("128", 0), decimal("-128", 0)}, "[80] [0080] false false"},
		{iceberg.DecimalTypeOf(2, 2), []any{decimal("0", 2), decimal("99", 2)}, "[00] [63] false false"},
		{
			iceberg.DecimalTypeOf(38, 9), []any{decimal(nines, 9), decimal("-"+nines, 9)},
			"[b4c4b357a5793b85f675ddc000000001] [4b3b4ca85a86c47a098a223fffffffff] false false",
		},
	} {
		t.Run(c.kind.String(), func(t *testing.T) {
			var rows [][]any
			for _, value := range c.values {
				rows = append(rows, []any{value, value})
			}
			m := manifestOf(t, []iceberg.Type{c.kind, c.kind}, rows...)
			listed, partitions := roundTrip(t, m)
			for i, e := range m.Entries {
				want := fmt.Sprintf("%#v", e.Data.Partition())
				require.Equal(t, want, fmt.Sprintf("%#v", partitions[i]))
				record, err := m.Partitioning.EncodeFile(2, e.Data)
				require.NoError(t, err)
				unpacked, err := m.Partitioning.DecodeFile(2, record, 1)
				require.NoError(t, err)
				require.Equal(t, want, fmt.Sprintf("%#v", unpacked.Partition()))
			}
			show := func(bound *[]byte) string {
				if bound == nil {
					return "none"
				}
				return fmt.Sprintf("[%x]", *bound)
			}
			s := listed.Partitions()[1]
			require.Equal(t, c.summary,
				fmt.Sprint(show(s.LowerBound), " ", show(s.UpperBound), " ", s.ContainsNull, *s.ContainsNaN))
			_, misleading := m.Partitioning.Misleading(listed.Partitions(), partitions)
			require.False(t, misleading)
		})
	}
}

func TestValuesFromBeforeAWideningAreWrittenInTheWiderType(t *testing.T) {
	m := manifestOf(t, []iceberg.Type{types.Int64, types.Float64, iceberg.DecimalTypeOf(20, 1)},
		[]any{int32(-1), float32(0.5), decimal("-1", 1)}, []any{int64(1 << 40), 0.1,
			decimal("10000000000000000000", 1)})
	listed, partitions := roundTrip(t, m)
	require.Equal(t, map[int]any{1000: int64(-1), 1001: 0.5, 1002: decimal("-1", 1)}, partitions[0])
	require.Len(t, *listed.Partitions()[0].LowerBound, 8)
}

func TestAValueOfAnotherTypeIsRefused(t *testing.T) {
	for _, kind := range []iceberg.Type{types.Int32, types.String, types.UUID, iceberg.UnknownType{}} {
		_, _, err := manifestOf(t, []iceberg.Type{kind}, []any{int64(1 << 40)}).Encode()
		require.ErrorContains(t, err, `partition field "c0"`)
	}
}

func TestAnyNameOfAPartitionFieldWorks(t *testing.T) {
	names := []string{"a.b", "a_x2Eb", "order date", "2nd", "größe", `"`, "graphkeep.checksum\x1000000000"}
	kinds, values := make([]iceberg.Type, len(names)), make([]any, len(names))
	for i := range names {
		kinds[i], values[i] = types.Int32, int32(i)
	}
	m := manifestOf(t, kinds, values)
	for i, name := range names {
		m.Partitioning[i].Name = name
	}
	_, partitions := roundTrip(t, m)
	require.Equal(t, m.Entries[0].Data.Partition(), partitions[0])

	file, listed, err := m.Encode()
	require.NoError(t, err)
	entries, err := iceberg.ReadManifest(listed, bytes.NewReader(file), false)
	require.NoError(t, err)
	require.Equal(t, partitions[0], entries[0].DataFile().Partition())
	require.Contains(t, string(file), `"name":"order_x20date"`)
}

func TestOtherWritersFormsAreRead(t *testing.T) {
	for name, c := range map[string]struct {
		kind       iceberg.Type
		value      any
		from, to   string
		unportable bool
	}{
		"a name outside ASCII":   {types.Int32, int32(1), `"name":"c0"`, `"name":"é"`, false},
		"a decimal with a scale": {iceberg.DecimalTypeOf(9, 2), decimal("7", 2), "", "", false},
		"a decimal without one":  {iceberg.DecimalTypeOf(9, 0), decimal("7", 0), "", "", true},
	} {
		file, list := byLibrary(t, manifestOf(t, []iceberg.Type{c.kind}, []any{c.value}))
		listed, err := manifestfile.ReadList(list)
		require.NoError(t, err)
		decoded, err := manifestfile.Read(listed[0], bytes.ReplaceAll(file, []byte(c.from), []byte(c.to)))
		require.NoError(t, err, name)
		require.Equal(t, c.value, decoded.Entries[0].Data.Partition()[1000], name)
		require.Equal(t, c.unportable, decoded.Unportable, name)
	}
}

func TestATypeThatTwoFieldsShareIsRead(t *testing.T) {
	kind, values := iceberg.DecimalTypeOf(9, 2), []any{decimal("1", 2), decimal("-2", 2)}
	file, listed, err := manifestOf(t, []iceberg.Type{kind, kind}, values).Encode()
	require.NoError(t, err)
	file = bytes.ReplaceAll(file, []byte("graphkeep.checksum"), []byte("something.else.too"))
	second := regexp.MustCompile(`\{"type":"fixed","name":"fixed_of_1001".*?}`).Find(file)
	for how, replacement := range map[string][]byte{
		"by reference":  fmt.Appendf(nil, "%-*q", len(second), "fixed_of_1000"),
		"defined again": bytes.Replace(second, []byte("1001"), []byte("1000"), 1),
	} {
		decoded, err := manifestfile.Read(listed, bytes.Replace(file, second, replacement, 1))
		require.NoError(t, err, how)
		require.Equal(t, map[int]any{1000: values[0], 1001: values[1]}, decoded.Entries[0].Data.Partition(), how)
		require.True(t, decoded.Unportable, how)
	}
}

// The first release stored staged files with iceberg-go's codec, and its workers may run beside ours.
func TestASingleEntryHasTheBytesOfIcebergGosCodec(t *testing.T) {
	m := manifestOf(t,
		[]iceberg.Type{types.String, types.UUID, iceberg.DecimalTypeOf(10, 0), types.Date, types.Float32,
			types.Binary, types.Time},
		[]any{"", lowUUID, decimal("-7", 0), iceberg.Date(3), float32(1), []byte{1}, nil})
	file := m.Entries[0].Data
	theirs, err := codec.EncodeDataFile(file, *m.Spec, m.Schema, 2)
	require.NoError(t, err)
	ours, err := m.Partitioning.EncodeFile(2, file)
	require.NoError(t, err)
	require.Equal(t, theirs, ours)

	for precision := 1; precision <= 38; precision++ {
		m := manifestOf(t, []iceberg.Type{iceberg.DecimalTypeOf(precision, 1)}, []any{decimal("-7", 1)})
		theirs, err := codec.EncodeDataFile(m.Entries[0].Data, *m.Spec, m.Schema, 2)
		require.NoError(t, err)
		decoded, err := m.Partitioning.DecodeFile(2, theirs, 1)
		require.NoError(t, err, precision)
		require.Equal(t, decimal("-7", 1), decoded.Partition()[1000], precision)
	}
}

func TestASummaryThatAnyEngineMisreadsIsFound(t *testing.T) {
	between := func(lower, upper []byte) iceberg.FieldSummary {
		return iceberg.FieldSummary{LowerBound: &lower, UpperBound: &upper, ContainsNaN: new(false)}
	}
	zero, lowHalf := make([]byte, 8), uuid.MustParse("10000000-0000-0000-8000-000000000000")
	for name, c := range map[string]struct {
		kind    iceberg.Type
		summary iceberg.FieldSummary
		value   any
	}{
		"no lower bound":        {types.String, iceberg.FieldSummary{UpperBound: new([]byte("s"))}, "n"},
		"a value above":         {types.String, between([]byte("a"), []byte("b")), "c"},
		"a value below":         {types.Int64, between(zero[:4], zero[:4]), int64(-1)},
		"a bound of no width":   {types.Int64, between(zero[:3], zero), int64(0)},
		"a null":                {types.Int64, between(zero, zero), nil},
		"a NaN":                 {types.Float64, between(zero, zero), math.NaN()},
		"the other zero":        {types.Float64, between(zero, zero), minusZero},
		"true":                  {types.Bool, between(zero[:1], zero[:1]), true},
		"a negative decimal":    {iceberg.DecimalTypeOf(3, 0), between([]byte{0}, []byte{0x80}), decimal("128", 0)},
		"UUIDs as bytes":        {types.UUID, between(lowUUID[:], highUUID[:]), lowUUID},
		"UUIDs as Java's":       {types.UUID, between(highUUID[:], lowUUID[:]), lowUUID},
		"UUIDs' second halves ": {types.UUID, between(lowUUID[:], lowHalf[:]), lowUUID},
	} {
		p := manifestfile.Partitioning{{ID: 1000, Name: "f", Type: c.kind}}
		partitions := []map[int]any{{1000: c.value}}
		_, found := p.Misleading([]iceberg.FieldSummary{c.summary}, partitions)
		require.True(t, found, name)
		_, found = p.Misleading(nil, partitions)
		require.False(t, found, name)
	}
}
