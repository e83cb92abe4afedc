// Package splice joins Parquet files that have the same columns, and can leave
// rows out. It works on pages and never builds rows. Every page is decoded, so
// damage is found and statistics are exact, but a large page that needs no
// change is copied as it is stored, which spares most of the cost: compression.
package splice

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"
)

// A row group ends once its sources reach either size, which bounds memory.
const (
	groupRows  = 1 << 19
	groupBytes = 64 << 20
	// pieceBytes stands for what a piece holds besides its values.
	pieceBytes = 8 << 10
)

// ErrUnsuited means that a file has other columns than the output, or stores
// them in a way that this package does not read. A general reader may.
var ErrUnsuited = errors.New("the file cannot be spliced")

// Codec is the output's compression.
type Codec struct {
	Kind  compress.Compression
	Level int

	encoder compress.Codec
}

func (c Codec) format() format.CompressionCodec { return format.CompressionCodec(c.Kind) }

func (c Codec) encode(buffer, data []byte) []byte {
	buffer = slices.Grow(buffer[:0], int(c.encoder.CompressBound(int64(len(data)))))
	if c.Kind == compress.Codecs.Uncompressed {
		return append(buffer, data...)
	}
	return c.encoder.EncodeLevel(buffer[:cap(buffer)], data, c.Level)
}

var joiners = sync.Pool{New: func() any { return &joiner{} }}

// Writer writes one file.
type Writer struct {
	out    io.Writer
	offset int64
	codec  Codec
	leaves []leaf
	footer format.FileMetaData
	// chunks holds the page indexes of every row group's columns, in order.
	chunks []chunk

	pieces      []piece
	rows, bytes int64
}

// NewWriter starts a file with the schema of template, which is any Parquet file.
func NewWriter(out io.Writer, template []byte, codec Codec) (*Writer, error) {
	source, err := openSource(bytes.NewReader(template), int64(len(template)))
	if err != nil {
		return nil, err
	}
	leaves, handled := leavesOf(source.footer.Schema)
	if codec.encoder, err = compress.GetCodec(codec.Kind); err != nil || !handled {
		return nil, unsuited("an unusual column type or codec")
	}
	w := &Writer{out: out, codec: codec, leaves: leaves, footer: format.FileMetaData{
		Version: 2, Schema: source.footer.Schema, ColumnOrders: source.footer.ColumnOrders, CreatedBy: "graphkeep version 1.0.0",
	}}
	return w, w.write([]byte(magic))
}

// Open reads the footer of a file to append. Unlike the other methods, it is safe for concurrent use.
func (w *Writer) Open(file io.ReaderAt, size int64) (*Source, error) {
	source, err := openSource(file, size)
	if err != nil {
		return nil, err
	}
	theirs, ours := source.footer.Schema, w.footer.Schema
	if theirs[0].NumChildren != ours[0].NumChildren || !slices.EqualFunc(theirs[1:], ours[1:], sameField) ||
		slices.ContainsFunc(source.footer.RowGroups, func(g format.RowGroup) bool { return len(g.Columns) != len(w.leaves) || g.NumRows < 0 }) {
		return nil, unsuited("it has other columns")
	}
	return source, nil
}

// Append adds a source's rows, less those at the dropped positions. The source
// must stay open until Holds is false, or Close has returned.
func (w *Writer) Append(ctx context.Context, source *Source, dropped *roaring64.Bitmap) error {
	var first int64
	for i := range source.footer.RowGroups {
		group := &source.footer.RowGroups[i]
		p := piece{source, group, droppedBetween(dropped, first, first+group.NumRows)}
		if first += group.NumRows; int64(len(p.dropped)) == group.NumRows {
			continue
		}
		w.pieces, w.rows = append(w.pieces, p), w.rows+group.NumRows-int64(len(p.dropped))
		if w.bytes += group.TotalByteSize + pieceBytes; w.rows >= groupRows || w.bytes >= groupBytes {
			if err := w.writeGroup(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// Holds reports whether the writer will still read a source.
func (w *Writer) Holds(source *Source) bool {
	return slices.ContainsFunc(w.pieces, func(p piece) bool { return p.source == source })
}

func (w *Writer) writeGroup(ctx context.Context) error {
	if len(w.pieces) == 0 {
		return nil
	}
	chunks := make([]chunk, len(w.leaves))
	columns, ctx := errgroup.WithContext(ctx)
	// One more than the cores, so that a column waiting for storage leaves none idle.
	columns.SetLimit(runtime.GOMAXPROCS(0) + 1)
	for i := range w.leaves {
		columns.Go(func() (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = unsuited(fmt.Sprint(cause))
				}
			}()
			j := joiners.Get().(*joiner)
			chunks[i], err = j.join(ctx, &w.leaves[i], w.codec, i, w.pieces)
			joiners.Put(j)
			return err
		})
	}
	if err := columns.Wait(); err != nil {
		return err
	}

	// The count is of what the first column holds, so that a caller's check of it means something.
	group := format.RowGroup{NumRows: chunks[0].rows, FileOffset: w.offset, Ordinal: int16(len(w.footer.RowGroups))}
	for _, c := range chunks {
		if c.rows != group.NumRows {
			return fmt.Errorf("the columns of a row group have %d and %d rows", group.NumRows, c.rows)
		}
		if c.metadata.DataPageOffset = w.offset + int64(len(c.dictionary)); len(c.dictionary) > 0 {
			c.metadata.DictionaryPageOffset = w.offset
		}
		for i := range c.offsets.PageLocations {
			c.offsets.PageLocations[i].Offset += c.metadata.DataPageOffset
		}
		if err := w.write(c.dictionary, c.pages); err != nil {
			return err
		}
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: c.metadata})
		group.TotalByteSize += c.metadata.TotalUncompressedSize
		group.TotalCompressedSize += c.metadata.TotalCompressedSize
		w.chunks = append(w.chunks, chunk{offsets: c.offsets, index: c.index})
	}
	w.footer.RowGroups, w.footer.NumRows = append(w.footer.RowGroups, group), w.footer.NumRows+group.NumRows
	w.pieces, w.rows, w.bytes = nil, 0, 0
	return nil
}

func (w *Writer) write(parts ...[]byte) error {
	for _, part := range parts {
		n, err := w.out.Write(part)
		if w.offset += int64(n); err != nil {
			return err
		}
	}
	return nil
}

// writeStruct returns where it put a Thrift structure.
func (w *Writer) writeStruct(value any) (offset int64, length int32, err error) {
	encoded, err := thrift.Marshal(compact, value)
	if err != nil {
		return 0, 0, fmt.Errorf("encode a page index: %w", err)
	}
	offset = w.offset
	return offset, int32(len(encoded)), w.write(encoded)
}

// Close completes the file, and returns its footer.
func (w *Writer) Close(ctx context.Context) (footer []byte, err error) {
	err = w.writeGroup(ctx)
	column := func(i int) *format.ColumnChunk { return &w.footer.RowGroups[i/len(w.leaves)].Columns[i%len(w.leaves)] }
	for i, c := range w.chunks {
		if err == nil && c.index != nil {
			column(i).ColumnIndexOffset, column(i).ColumnIndexLength, err = w.writeStruct(c.index)
		}
	}
	for i, c := range w.chunks {
		if err == nil {
			column(i).OffsetIndexOffset, column(i).OffsetIndexLength, err = w.writeStruct(&c.offsets)
		}
	}
	if err == nil {
		footer, err = thrift.Marshal(compact, &w.footer)
	}
	if err != nil {
		return nil, err
	}
	return footer, w.write(footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte(magic))
}
