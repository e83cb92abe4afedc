package splice_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

func audit(t *testing.T, file []byte) error {
	_, err := splice.Audit(t.Context(), bytes.NewReader(file), int64(len(file)))
	return err
}

func TestAnAuditFindsEachFalseBound(t *testing.T) {
	joined, err := join(longs, splice.Options{}, [][]byte{numbers(t, arrow.PrimitiveTypes.Int64, 1)})
	require.NoError(t, err)
	greatest := binary.LittleEndian.AppendUint64(nil, 19_999*7919)
	// From the end of the file, the value is in the footer, in the page index, and in its page.
	for _, claim := range []string{"unsafe bounds", "page bounds", "checksum"} {
		at := bytes.LastIndex(joined, greatest)
		joined[at]--
		require.ErrorContains(t, audit(t, joined), claim)
	}
}

func TestBoundsThatSomeEngineMisreadsAreNeverStated(t *testing.T) {
	for rows, of := range map[string]arrow.DataType{
		`[{"n":1},{"n":"NaN"}]`: arrow.PrimitiveTypes.Float64,
		`[{"n":"10000000-0000-0000-0000-000000000000"},{"n":"90000000-0000-0000-0000-000000000000"}]`: extensions.NewUUIDType(),
	} {
		schema := oneColumn(of, 1, false)
		source := encode(t, schema, rowsOf(t, schema, rows))
		require.ErrorContains(t, audit(t, source), "unsafe bounds")
		joined, err := join(schema, zstd, [][]byte{source})
		require.NoError(t, err)
		stored, _ := open(t, joined, 1)
		require.Empty(t, statistics(t, stored, 0).bounds)
	}
}

func TestACheckedReaderGivesNoByteOfADamagedPage(t *testing.T) {
	joined, err := join(longs, splice.Options{PageBytes: 4096}, [][]byte{numbers(t, arrow.PrimitiveTypes.Int64, 1)})
	require.NoError(t, err)
	stored, _ := open(t, joined, 1)
	chunk := stored.MetaData().RowGroups[0].Columns[0].MetaData
	span := splice.ChunkSpan(0, chunk.DataPageOffset, chunk.TotalCompressedSize)
	read := func() ([]byte, error) {
		checked := splice.Check(bytes.NewReader(joined))
		checked.Guard([]splice.Span{span})
		return io.ReadAll(io.NewSectionReader(checked, span.Offset, span.Length))
	}
	whole, err := read()
	require.NoError(t, err)
	require.Equal(t, joined[span.Offset:][:span.Length], whole)

	joined[span.Offset+100_000] ^= 1
	before, err := read()
	require.ErrorIs(t, err, splice.ErrChecksum)
	require.Less(t, len(before), 100_000)
}
