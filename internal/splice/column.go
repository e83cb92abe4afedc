package splice

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A lookup decodes one page of each column, so pages are small. A stored page
// from minCopiedBytes up compresses and reads about as well as a full one.
const (
	pageBytes      = 256 << 10
	pageLevels     = 64 << 10
	minCopiedBytes = 32 << 10
)

// chunk is one finished column of a row group. Its page offsets count from the start of pages.
type chunk struct {
	dictionary, pages []byte
	rows              int64
	metadata          format.ColumnMetaData
	offsets           format.OffsetIndex
	// index is nil if a page has no bounds to put there.
	index *format.ColumnIndex
}

// joiner builds one column chunk from the same column of many pieces. Its
// buffers serve chunk after chunk.
type joiner struct {
	leaf   *leaf
	codec  Codec
	source decoder

	pending    page
	dictionary dictionary
	out        chunk
	nulls      int64
	bounds     bounds
	plainPages int32

	body, encoded, compressed []byte
}

func (j *joiner) join(ctx context.Context, l *leaf, codec Codec, column int, pieces []piece) (chunk, error) {
	j.leaf, j.codec, j.source.leaf, j.nulls, j.bounds, j.plainPages = l, codec, l, 0, bounds{}, 0
	j.out = chunk{index: &format.ColumnIndex{}}
	j.pending.reset()
	j.dictionary.reset()
	for _, p := range pieces {
		if err := context.Cause(ctx); err != nil {
			return chunk{}, err
		}
		if err := j.add(p, column); err != nil {
			return chunk{}, err
		}
	}
	if err := j.flush(); err != nil {
		return chunk{}, err
	}
	return j.finish()
}

func (j *joiner) add(p piece, column int) error {
	if err := j.source.open(p, column); err != nil {
		return err
	}
	rows := rowFilter{dropped: p.dropped}
	for copied := true; ; {
		more, err := j.source.next()
		if err != nil {
			return err
		} else if !more {
			break
		}
		source := &j.source.page
		continues := len(source.repetition) > 0 && source.repetition[0] != 0
		if continues && copied {
			return unsuited("a row spans pages")
		}
		end := rows.next + source.rows()
		copied = !continues && j.source.codec == j.codec.format() && j.source.stored.uncompressed >= minCopiedBytes && !rows.dropsBefore(end)
		if !copied {
			err = j.filter(source, &rows)
		} else if err = j.flush(); err == nil {
			j.dictionary.closed, rows.next = true, end
			err = j.emit(source, format.Plain, j.source.stored)
		}
		if err != nil {
			return err
		}
	}
	if rows.next != p.group.NumRows {
		return unsuited("a column has more or fewer rows than its row group")
	}
	return nil
}

// rowFilter walks the rows of a piece.
type rowFilter struct {
	next    int64
	dropped []int64
	// keeping says whether the row before next is kept.
	keeping bool
}

func (f *rowFilter) dropsBefore(end int64) bool { return len(f.dropped) > 0 && f.dropped[0] < end }

func (f *rowFilter) advance() {
	if f.next++; f.dropsBefore(f.next) {
		f.dropped, f.keeping = f.dropped[1:], false
	} else {
		f.keeping = true
	}
}

// filter adds the kept rows of a page to the pending one.
func (j *joiner) filter(source *page, rows *rowFilter) error {
	l, to, values := j.leaf, &j.pending, source.values
	for i := range source.count {
		if l.maxRepetition == 0 || source.repetition[i] == 0 {
			if rows.advance(); len(to.values) >= pageBytes || to.count >= pageLevels {
				if err := j.flush(); err != nil {
					return err
				}
			}
		}
		if l.maxDefinition == 0 || source.definition[i] == l.maxDefinition {
			size := l.size(values)
			if rows.keeping {
				to.values, to.present = append(to.values, values[:size]...), to.present+1
			}
			values = values[size:]
		}
		if !rows.keeping {
			continue
		}
		if to.count++; l.maxRepetition > 0 {
			to.repetition = append(to.repetition, source.repetition[i])
		}
		if l.maxDefinition > 0 {
			to.definition = append(to.definition, source.definition[i])
		}
	}
	return nil
}

// flush encodes and compresses the pending page.
func (j *joiner) flush() (err error) {
	p, encoding := &j.pending, format.Plain
	if p.count == 0 {
		return nil
	}
	j.body = j.body[:0]
	if err := errors.Join(j.appendLevels(p.repetition, j.leaf.maxRepetition), j.appendLevels(p.definition, j.leaf.maxDefinition)); err != nil {
		return err
	}
	switch {
	case j.dictionary.number(j.leaf, p):
		if j.encoded, err = new(rle.DictionaryEncoding).EncodeInt32(j.encoded[:0], j.dictionary.indexes); err != nil {
			return fmt.Errorf("encode dictionary indexes: %w", err)
		}
		j.body, encoding = append(j.body, j.encoded...), format.RLEDictionary
	case j.leaf.kind == format.Boolean:
		for i, value := range p.values {
			if i%8 == 0 {
				j.body = append(j.body, 0)
			}
			j.body[len(j.body)-1] |= value << (i % 8)
		}
	default:
		j.body = append(j.body, p.values...)
	}
	err = j.emit(p, encoding, j.compress(j.body))
	p.reset()
	return err
}

func (j *joiner) appendLevels(levels []uint8, most uint8) (err error) {
	if most == 0 {
		return nil
	}
	if j.encoded, err = levelEncoding(most).EncodeLevels(j.encoded[:0], levels); err != nil {
		return fmt.Errorf("encode levels: %w", err)
	}
	j.body = append(binary.LittleEndian.AppendUint32(j.body, uint32(len(j.encoded))), j.encoded...)
	return nil
}

func (j *joiner) compress(body []byte) storedPage {
	j.compressed = j.codec.encode(j.compressed, body)
	return storedPage{j.compressed, len(body)}
}

// emit adds a data page to the chunk: p, as stored.
func (j *joiner) emit(p *page, encoding format.Encoding, stored storedPage) (err error) {
	nulls, start, b := int64(p.count-p.present), len(j.out.pages), j.leaf.boundsOf(p.values)
	j.out.pages, err = j.appendPage(j.out.pages, stored, format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
		NumValues: int32(p.count), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		Statistics: format.Statistics{NullCount: nulls},
	})})
	j.out.offsets.PageLocations = append(j.out.offsets.PageLocations,
		format.PageLocation{Offset: int64(start), CompressedPageSize: int32(len(j.out.pages) - start), FirstRowIndex: j.out.rows})
	if index := j.out.index; index != nil && (p.present == 0 || b.within(maxPageBound)) {
		index.NullPages, index.NullCounts = append(index.NullPages, p.present == 0), append(index.NullCounts, nulls)
		index.MinValues, index.MaxValues = append(index.MinValues, b.least), append(index.MaxValues, b.greatest)
	} else {
		j.out.index = nil
	}
	if encoding == format.Plain {
		j.plainPages++
	}
	j.out.metadata.NumValues += int64(p.count)
	j.out.rows, j.nulls, j.bounds = j.out.rows+p.rows(), j.nulls+nulls, j.leaf.union(j.bounds, b)
	return err
}

func (j *joiner) appendPage(to []byte, stored storedPage, header format.PageHeader) ([]byte, error) {
	header.UncompressedPageSize, header.CompressedPageSize = int32(stored.uncompressed), int32(len(stored.body))
	header.CRC = int32(crc32.ChecksumIEEE(stored.body))
	encoded, err := thrift.Marshal(compact, &header)
	if err != nil {
		return nil, fmt.Errorf("encode a page header: %w", err)
	}
	j.out.metadata.TotalUncompressedSize += int64(len(encoded) + stored.uncompressed)
	j.out.metadata.TotalCompressedSize += int64(len(encoded) + len(stored.body))
	return append(append(to, encoded...), stored.body...), nil
}

func (j *joiner) finish() (_ chunk, err error) {
	m := &j.out.metadata
	m.Type, m.PathInSchema, m.Codec, m.Statistics = j.leaf.kind, j.leaf.path, j.codec.format(), j.bounds.statistics(j.nulls)
	m.Encoding = []format.Encoding{format.Plain, format.RLE}
	if indexed := int32(len(j.out.offsets.PageLocations)) - j.plainPages; indexed > 0 {
		m.Encoding, m.EncodingStats = append(m.Encoding, format.RLEDictionary), []format.PageEncodingStats{
			{PageType: format.DictionaryPage, Encoding: format.Plain, Count: 1},
			{PageType: format.DataPage, Encoding: format.RLEDictionary, Count: indexed},
		}
		j.out.dictionary, err = j.appendPage(nil, j.compress(j.dictionary.values), format.PageHeader{
			Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(j.dictionary.count), Encoding: format.Plain}),
		})
	}
	if j.plainPages > 0 {
		m.EncodingStats = append(m.EncodingStats, format.PageEncodingStats{PageType: format.DataPage, Encoding: format.Plain, Count: j.plainPages})
	}
	finished := j.out
	j.out = chunk{}
	return finished, err
}
