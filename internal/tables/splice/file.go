package splice

import (
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// fileWriter lays encoded row groups out as a file, with their page indexes and the footer.
type fileWriter struct {
	out    io.Writer
	offset int64
	// err is the first failure. Nothing is written after it.
	err error

	leaves  []leaf
	footer  format.FileMetaData
	tallies []tally
	// indexes holds the page indexes of every row group's columns, in order.
	indexes []pageIndex
}

type pageIndex struct {
	offsets format.OffsetIndex
	bounds  *format.ColumnIndex
}

func (f *fileWriter) start(out io.Writer, layout *Layout) error {
	empty := layout.empty
	f.out, f.leaves, f.tallies = out, empty.leaves, make([]tally, len(empty.leaves))
	f.footer = format.FileMetaData{
		Version: 2, Schema: empty.footer.Schema, ColumnOrders: empty.footer.ColumnOrders, CreatedBy: "graphkeep version 1.0.0",
	}
	f.write([]byte(magic))
	return f.err
}

// write returns where it put data.
func (f *fileWriter) write(data []byte) (offset int64, length int32) {
	if f.err == nil {
		_, f.err = f.out.Write(data)
	}
	offset, f.offset = f.offset, f.offset+int64(len(data))
	return offset, int32(len(data))
}

func (f *fileWriter) writeStruct(value any) (offset int64, length int32) {
	encoded, err := thrift.Marshal(compact, value)
	if err != nil && f.err == nil {
		f.err = fmt.Errorf("encode a footer or a page index: %w", err)
	}
	return f.write(encoded)
}

func (f *fileWriter) writeGroup(g group) error {
	// The count is of what the columns hold, so that a caller's check of it means something.
	described := format.RowGroup{NumRows: g[0].rows, FileOffset: f.offset, Ordinal: int16(len(f.footer.RowGroups))}
	for i, c := range g {
		if c.rows != described.NumRows {
			return fmt.Errorf("the columns of a row group have %d and %d rows", described.NumRows, c.rows)
		}
		if c.dictionary != nil {
			c.metadata.DictionaryPageOffset, _ = f.write(c.dictionary)
		}
		c.metadata.DataPageOffset = f.offset
		for page := range c.pages {
			f.write(c.pages[page])
			c.offsets.PageLocations[page].Offset += c.metadata.DataPageOffset
		}
		described.Columns = append(described.Columns, format.ColumnChunk{MetaData: c.metadata})
		described.TotalByteSize += c.metadata.TotalUncompressedSize
		described.TotalCompressedSize += c.metadata.TotalCompressedSize
		f.indexes = append(f.indexes, pageIndex{c.offsets, c.index})
		f.tallies[i] = f.leaves[i].union(f.tallies[i], c.tally)
	}
	for i, c := range g {
		if m := &described.Columns[i].MetaData; c.bloom != nil {
			m.BloomFilterOffset, m.BloomFilterLength = f.write(c.bloom)
		}
	}
	f.footer.RowGroups = append(f.footer.RowGroups, described)
	f.footer.NumRows += described.NumRows
	return f.err
}

func (f *fileWriter) close() error {
	column := func(i int) *format.ColumnChunk { return &f.footer.RowGroups[i/len(f.leaves)].Columns[i%len(f.leaves)] }
	for i, index := range f.indexes {
		if index.bounds != nil {
			column(i).ColumnIndexOffset, column(i).ColumnIndexLength = f.writeStruct(index.bounds)
		}
	}
	for i, index := range f.indexes {
		column(i).OffsetIndexOffset, column(i).OffsetIndexLength = f.writeStruct(&index.offsets)
	}
	_, length := f.writeStruct(&f.footer)
	f.write(append(little.AppendUint32(nil, uint32(length)), magic...))
	return f.err
}
