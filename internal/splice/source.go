package splice

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const magic = "PAR1"

var compact = &thrift.CompactProtocol{}

// Source is a Parquet file whose columns are those of a Writer's output.
type Source struct {
	file   io.ReaderAt
	size   int64
	footer format.FileMetaData
}

// Rows is the number of rows that the file's row groups hold.
func (s *Source) Rows() (rows int64) {
	for _, group := range s.footer.RowGroups {
		rows += group.NumRows
	}
	return rows
}

func unsuited(why string) error { return fmt.Errorf("%w: %s", ErrUnsuited, why) }

func openSource(file io.ReaderAt, size int64) (*Source, error) {
	s := &Source{file: file, size: size}
	trailer, err := s.read(nil, size-8, 8)
	if err != nil {
		return nil, err
	}
	if string(trailer[4:]) != magic {
		return nil, unsuited("no plain Parquet footer")
	}
	length := int64(binary.LittleEndian.Uint32(trailer))
	footer, err := s.read(nil, size-8-length, length)
	if err != nil {
		return nil, err
	}
	if err := thrift.Unmarshal(compact, footer, &s.footer); err != nil || len(s.footer.Schema) == 0 {
		return nil, unsuited("the footer does not parse")
	}
	return s, nil
}

// read returns a part of the file, in buffer if it fits.
func (s *Source) read(buffer []byte, offset, length int64) ([]byte, error) {
	if offset < 0 || length < 0 || length > s.size-offset {
		return nil, unsuited("a part lies outside the file")
	}
	buffer = slices.Grow(buffer[:0], int(length))[:length]
	if n, err := s.file.ReadAt(buffer, offset); int64(n) < length {
		return nil, errors.Join(io.ErrUnexpectedEOF, err)
	}
	return buffer, nil
}

// piece is one row group of a source on its way into the output.
type piece struct {
	source *Source
	group  *format.RowGroup
	// dropped holds the sorted positions, within the group, of the rows to leave out.
	dropped []int64
}

func droppedBetween(dropped *roaring64.Bitmap, first, end int64) []int64 {
	if dropped == nil {
		return nil
	}
	var within []int64
	positions := dropped.Iterator()
	for positions.AdvanceIfNeeded(uint64(first)); positions.HasNext() && positions.PeekNext() < uint64(end); {
		within = append(within, int64(positions.Next())-first)
	}
	return within
}
