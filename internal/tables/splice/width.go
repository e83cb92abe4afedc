package splice

import (
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// BatchRows is how many rows of some columns of a file take about that many bytes in Arrow, and
// at least one. A footer gives only encoded sizes, and one stored value may stand for any number of
// rows, so this reads the dictionaries. Like the reader, it may panic on a damaged file.
func BatchRows(stored *file.Reader, columns []int, bytes int64) (int64, error) {
	widest := 1.0
	for i := range stored.NumRowGroups() {
		group := stored.RowGroup(i)
		var decoded float64
		for _, column := range columns {
			size, err := decodedBytes(group, column, bytes/int64(len(columns)*stored.NumRowGroups()))
			if err != nil {
				return 0, err
			}
			decoded += size
		}
		if decoded > 0 {
			widest = max(widest, decoded/float64(max(group.NumRows(), 1)))
		}
	}
	return int64(float64(bytes)/widest) + 1, nil
}

// decodedBytes is about the most that a column chunk decodes to. It reads no chunk that cannot pass harmless bytes.
func decodedBytes(group *file.RowGroupReader, column int, harmless int64) (float64, error) {
	chunk, err := group.MetaData().ColumnChunk(column)
	if err != nil {
		return 0, err
	}
	const widestNumber = 8
	encoded, count := float64(chunk.TotalUncompressedSize()), float64(chunk.NumValues())
	longest := max(widestNumber, group.MetaData().Schema.Column(column).TypeLength())
	if chunk.Type() == parquet.Types.ByteArray && encoded*count > float64(harmless) {
		longest, err = longestShared(group, column, chunk)
	}
	return max(encoded, count*float64(longest)), err
}

// longestShared is the size of the longest value that may be stored once for many rows.
func longestShared(group *file.RowGroupReader, column int, chunk *metadata.ColumnChunkMetaData) (int, error) {
	uses := func(encoding parquet.Encoding) bool { return slices.Contains(chunk.Encodings(), encoding) }
	switch {
	case uses(parquet.Encodings.DeltaByteArray):
		return longestValue(group, column)
	case uses(parquet.Encodings.RLEDict), uses(parquet.Encodings.PlainDict):
		return longestEntry(group, column)
	}
	return 0, nil
}

func longestEntry(group *file.RowGroupReader, column int) (int, error) {
	pages, err := group.GetColumnPageReader(column)
	if err != nil {
		return 0, err
	}
	defer func() { _ = pages.Close() }() // nothing was written
	if !pages.Next() {
		return 0, pages.Err()
	}
	var entries values
	if dictionary, is := pages.Page().(*file.DictionaryPage); is {
		// The reader reports a dictionary that is cut short.
		entries.parse(0, dictionary.Data(), int(dictionary.NumValues()))
	}
	return entries.longest, nil
}

func longestValue(group *file.RowGroupReader, column int) (longest int, _ error) {
	opened, err := group.Column(column)
	if err != nil {
		return 0, err
	}
	defer func() { _ = opened.Close() }() // nothing was written
	const step = 16
	reader := opened.(*file.ByteArrayColumnChunkReader)
	batch, definition, repetition := make([]parquet.ByteArray, step), make([]int16, step), make([]int16, step)
	for reader.HasNext() {
		levels, present, err := reader.ReadBatch(step, batch, definition, repetition)
		if err != nil || levels == 0 {
			return longest, err
		}
		for _, value := range batch[:present] {
			longest = max(longest, len(value))
		}
	}
	return longest, reader.Err()
}
