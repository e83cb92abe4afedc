package splice

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const magic = "PAR1"

// ErrUnsuited means that a file's columns do not map to the output's one to one, or are stored
// in a way that this package does not read. A general reader may.
var ErrUnsuited = errors.New("the file cannot be joined page by page")

func unsuited(why string) error { return fmt.Errorf("%w: %s", ErrUnsuited, why) }

// Source is an open Parquet file.
type Source struct {
	file   io.ReaderAt
	size   int64
	footer format.FileMetaData
	leaves []leaf
	// columns says how to read each of an output's columns from this file.
	columns []sourceColumn
}

func openSource(file io.ReaderAt, size int64) (*Source, error) {
	s := &Source{file: file, size: size}
	trailer, err := s.read(Span{size - 8, 8})
	if err != nil {
		return nil, err
	}
	if string(trailer[4:]) != magic {
		return nil, unsuited("no plain Parquet footer")
	}
	length := int64(little.Uint32(trailer))
	if err := s.readStruct(Span{size - 8 - length, length}, &s.footer); err != nil {
		return nil, err
	}
	var tree bool
	if len(s.footer.Schema) > 0 {
		s.leaves, tree = leavesOf(s.footer.Schema)
	}
	malformed := func(g format.RowGroup) bool { return len(g.Columns) != len(s.leaves) || g.NumRows < 0 }
	if !tree || slices.ContainsFunc(s.footer.RowGroups, malformed) {
		return nil, unsuited("the row groups do not follow the schema")
	}
	return s, nil
}

// Rows is the number of rows that the file's row groups hold.
func (s *Source) Rows() (rows int64) {
	for _, group := range s.footer.RowGroups {
		rows += group.NumRows
	}
	return rows
}

// Uses reports whether any part of the file is in a codec.
func (s *Source) Uses(codec compress.Compression) bool {
	return slices.ContainsFunc(s.footer.RowGroups, func(g format.RowGroup) bool {
		return slices.ContainsFunc(g.Columns, func(c format.ColumnChunk) bool {
			return c.MetaData.Codec == format.CompressionCodec(codec)
		})
	})
}

// HasDottedName reports whether a field of the file has a dot in its name.
func (s *Source) HasDottedName() bool {
	return slices.ContainsFunc(s.footer.Schema[1:], func(e format.SchemaElement) bool { return strings.Contains(e.Name, ".") })
}

func (s *Source) check(part Span) error {
	if part.Offset < 0 || part.Length < 0 || part.Length > s.size-part.Offset {
		return unsuited("a part lies outside the file")
	}
	return nil
}

func (s *Source) read(part Span) ([]byte, error) {
	if err := s.check(part); err != nil {
		return nil, err
	}
	return readAt(nil, s.file, part)
}

func (s *Source) readStruct(part Span, into any) error {
	data, err := s.read(part)
	if err == nil && thrift.Unmarshal(compact, data, into) != nil {
		return unsuited("the footer or a page index does not parse")
	}
	return err
}

// ChunkSpan is where a column chunk's pages are. Writers differ in what they give as an absent page's offset.
func ChunkSpan(dictionaryOffset, dataOffset, length int64) Span {
	if dictionaryOffset > 0 && (dictionaryOffset < dataOffset || dataOffset == 0) {
		return Span{dictionaryOffset, length}
	}
	return Span{dataOffset, length}
}
