package splice

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	// maxPageBytes bounds a page, stored or decompressed, that this package decodes.
	maxPageBytes   = 256 << 20
	maxHeaderBytes = 16 << 20
)

// ErrChecksum means that a page's bytes are not those that were written.
var ErrChecksum = fault.Condition("a page does not match its checksum")

var compact = &thrift.CompactProtocol{}

// storedPage is a page as a file holds it.
type storedPage struct {
	header format.PageHeader
	body   []byte
	offset int64
}

// Span is a range of a file's bytes.
type Span struct{ Offset, Length int64 }

// readAt returns a part of a file, appended to buffer.
func readAt(buffer []byte, file io.ReaderAt, s Span) ([]byte, error) {
	held := len(buffer)
	buffer = slices.Grow(buffer, int(s.Length))[:held+int(s.Length)]
	if n, err := file.ReadAt(buffer[held:], s.Offset); int64(n) < s.Length {
		return nil, errors.Join(io.ErrUnexpectedEOF, err)
	}
	return buffer, nil
}

// pageReader walks the pages of one column chunk, and checks each against its checksum.
type pageReader struct {
	file io.ReaderAt
	// next is the offset of the next page, and end that of the chunk's end.
	next, end int64
	// ahead is the least that one read of the file asks for.
	ahead int64
	// window holds the file's bytes from start on.
	window []byte
	start  int64
}

func (r *pageReader) seek(offset int64) { r.next, r.start, r.window = offset, offset, r.window[:0] }

// peek returns the chunk's bytes from next on: at least n, or all. The window may lose those before keep.
func (r *pageReader) peek(n, keep int64) (_ []byte, err error) {
	filled := r.start + int64(len(r.window))
	if lacking := min(r.next+n, r.end) - filled; lacking > 0 {
		kept := append(r.window[:0], r.window[keep-r.start:]...)
		r.start = keep
		r.window, err = readAt(kept, r.file, Span{filled, min(max(lacking, r.ahead), r.end-filled)})
		if err != nil {
			return nil, err
		}
	}
	return r.window[r.next-r.start:], nil
}

// read returns the next page. Its body, and the window from keep on, last until the next call.
func (r *pageReader) read(keep int64) (storedPage, error) {
	page, length, err := r.readHeader(keep)
	if err != nil {
		return page, err
	}
	size := length + int64(page.header.CompressedPageSize)
	if size < length || size > r.end-r.next {
		return page, damaged("a page runs past its column's end")
	}
	data, err := r.peek(size, keep)
	if err != nil {
		return page, err
	}
	page.body = data[length:size]
	r.next += size
	if page.header.CRC != 0 && uint32(page.header.CRC) != crc32.ChecksumIEEE(page.body) {
		return page, fmt.Errorf("%w: %w", ErrChecksum, storage.ErrDamaged)
	}
	return page, nil
}

// readHeader asks for more and more bytes, since a header does not say how long it is.
func (r *pageReader) readHeader(keep int64) (storedPage, int64, error) {
	for n := int64(256); n <= maxHeaderBytes; n *= 16 {
		data, err := r.peek(n, keep)
		if err != nil {
			return storedPage{}, 0, err
		}
		page, reader := storedPage{offset: r.next}, compact.NewReaderFromBytes(data)
		if thrift.NewDecoder(reader).Decode(&page.header) == nil {
			return page, int64(reader.BytesRead()), nil
		}
	}
	return storedPage{}, 0, damaged("a page's header does not parse")
}

func damaged(why string) error { return fmt.Errorf("%w: %s", storage.ErrDamaged, why) }

// Checked stands between a Parquet file and a reader that ignores checksums, and gives it no
// byte of a page that fails its own. The reader must enter a column chunk only at the start of
// a page, and may read different chunks at once.
type Checked struct {
	file   io.ReaderAt
	chunks []checkedChunk
	failed atomic.Pointer[error]
}

type checkedChunk struct {
	Span
	pages pageReader
}

// Check wraps a file. It passes all reads on until Guard is called.
func Check(file io.ReaderAt) *Checked { return &Checked{file: file} }

// Guard says where the file's column chunks are.
func (c *Checked) Guard(chunks []Span) {
	for _, s := range chunks {
		c.chunks = append(c.chunks, checkedChunk{s, pageReader{file: c.file, end: s.Offset + s.Length, ahead: 256 << 10}})
	}
	slices.SortFunc(c.chunks, func(a, b checkedChunk) int { return cmp.Compare(a.Offset, b.Offset) })
}

// Err is the first failure, which the reader may have reworded or taken for the file's end.
func (c *Checked) Err() error {
	if failed := c.failed.Load(); failed != nil {
		return *failed
	}
	return nil
}

// ReadAt implements io.ReaderAt.
func (c *Checked) ReadAt(p []byte, offset int64) (int, error) {
	i := sort.Search(len(c.chunks), func(i int) bool { return c.chunks[i].Offset > offset }) - 1
	end := offset + int64(len(p))
	if i < 0 || end > c.chunks[i].pages.end {
		return c.file.ReadAt(p, offset)
	}
	pages := &c.chunks[i].pages
	if offset < pages.start || offset > pages.next {
		pages.seek(offset)
	}
	for pages.next < end {
		if _, err := pages.read(offset); err != nil {
			c.failed.CompareAndSwap(nil, &err)
			pages.seek(0)
			return 0, err
		}
	}
	n := copy(p, pages.window[offset-pages.start:])
	if end == pages.end {
		pages.window = nil
		pages.seek(0)
	}
	return n, nil
}
