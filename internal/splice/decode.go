package splice

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/graphkeep/graphkeep/internal/storage"
)

// maxPageBytes bounds what one page may decode to. A repeated dictionary value
// can make a small page huge, and the general reader takes that in batches.
const maxPageBytes = 256 << 20

// oldDictionary is what Parquet 1.0 writers call both a dictionary page's encoding and its data pages'.
const oldDictionary = format.PlainDictionary //nolint:staticcheck // such files must still be read

// page is a decoded data page.
type page struct {
	// count is the number of levels: values, nulls and empty lists. A kind of level that is always 0 is left out.
	count                  int
	repetition, definition []uint8
	values                 []byte
	present                int
}

func (p *page) reset() {
	*p = page{repetition: p.repetition[:0], definition: p.definition[:0], values: p.values[:0]}
}

// rows counts the rows that start in the page.
func (p *page) rows() int64 {
	if len(p.repetition) == 0 {
		return int64(p.count)
	}
	return int64(bytes.Count(p.repetition, []byte{0}))
}

// storedPage is a page's body as a file holds it.
type storedPage struct {
	body         []byte
	uncompressed int
}

// decoder reads the column chunks of one leaf. Its buffers serve chunk after chunk.
type decoder struct {
	leaf  *leaf
	codec format.CompressionCodec
	rest  []byte

	page page
	// stored is set if the current page is a version 1 page of PLAIN values, which any chunk with its codec can hold.
	stored storedPage

	chunk, plain, expanded, dictionary []byte
	// starts holds the offset of each dictionary value, and the end of the last.
	starts  []int32
	indexes []int32
}

func (d *decoder) open(p piece, column int) (err error) {
	chunk := &p.group.Columns[column]
	start := chunk.MetaData.DataPageOffset
	if first := chunk.MetaData.DictionaryPageOffset; first > 0 && (first < start || start == 0) {
		start = first
	}
	if chunk.FilePath != "" || chunk.MetaData.Type != d.leaf.kind {
		return unsuited("a column chunk is elsewhere")
	}
	d.chunk, err = p.source.read(d.chunk, start, chunk.MetaData.TotalCompressedSize)
	d.rest, d.codec, d.starts = d.chunk, chunk.MetaData.Codec, d.starts[:0]
	return err
}

// next decodes the chunk's next data page into d.page, and reports whether there was one.
func (d *decoder) next() (bool, error) {
	for len(d.rest) > 0 {
		var header format.PageHeader
		reader := compact.NewReaderFromBytes(d.rest)
		if err := thrift.NewDecoder(reader).Decode(&header); err != nil {
			return false, unsuited("a page header does not parse")
		}
		rest, size := d.rest[reader.BytesRead():], int(header.UncompressedPageSize)
		if header.CompressedPageSize < 0 || int(header.CompressedPageSize) > len(rest) || size < 0 || size > maxPageBytes {
			return false, unsuited("a page's size is out of range")
		}
		body := rest[:header.CompressedPageSize]
		d.rest, d.stored = rest[len(body):], storedPage{}
		if header.CRC != 0 && uint32(header.CRC) != crc32.ChecksumIEEE(body) {
			return false, fmt.Errorf("%w: a page does not match its checksum", storage.ErrDamaged)
		}
		switch {
		case header.Type == format.DataPage && header.DataPageHeader.Valid:
			return true, d.version1(header.DataPageHeader.V, body, size)
		case header.Type == format.DataPageV2 && header.DataPageHeaderV2.Valid:
			return true, d.version2(header.DataPageHeaderV2.V, body, size)
		case header.Type != format.DictionaryPage || !header.DictionaryPageHeader.Valid:
			return false, unsuited("an unknown sort of page")
		}
		if err := d.readDictionary(header.DictionaryPageHeader.V, body, size); err != nil {
			return false, err
		}
	}
	return false, nil
}

func (d *decoder) decompress(buffer *[]byte, body []byte, size int) (_ []byte, err error) {
	if d.codec == format.Uncompressed {
		return body, nil
	}
	if !slices.Contains([]format.CompressionCodec{format.Zstd, format.Snappy, format.Gzip, format.Brotli, format.Lz4Raw}, d.codec) {
		return nil, unsuited("an unusual codec")
	}
	if *buffer = slices.Grow((*buffer)[:0], size); size > 0 {
		*buffer, err = parquet.LookupCompressionCodec(d.codec).Decode(*buffer, body)
	}
	if err != nil || len(*buffer) != size {
		return nil, fmt.Errorf("%w: a page does not decompress to its size: %v", storage.ErrDamaged, err) //nolint:errorlint // it may be nil
	}
	return *buffer, nil
}

func (d *decoder) readDictionary(header format.DictionaryPageHeader, body []byte, size int) error {
	values, err := d.decompress(&d.plain, body, size)
	if err != nil {
		return err
	}
	plain := header.Encoding == format.Plain || header.Encoding == oldDictionary
	if !plain || d.leaf.kind == format.Boolean || header.NumValues < 0 || d.leaf.extent(values, int(header.NumValues)) < 0 {
		return unsuited("the dictionary does not parse")
	}
	d.dictionary, d.starts = append(d.dictionary[:0], values...), append(d.starts[:0], 0)
	for i := range int(header.NumValues) {
		d.starts = append(d.starts, d.starts[i]+int32(d.leaf.size(values[d.starts[i]:])))
	}
	return nil
}

func (d *decoder) version1(header format.DataPageHeader, body []byte, size int) error {
	data, err := d.decompress(&d.plain, body, size)
	if err != nil {
		return err
	}
	cut := func(most uint8, encoding format.Encoding) (levels []byte) {
		if most == 0 {
			return nil
		}
		if encoding != format.RLE || len(data) < 4 || int(binary.LittleEndian.Uint32(data)) > len(data)-4 {
			err = unsuited("the levels are not run-length encoded")
			return nil
		}
		end := 4 + int(binary.LittleEndian.Uint32(data))
		levels, data = data[4:end], data[end:]
		return levels
	}
	repetition := cut(d.leaf.maxRepetition, header.RepetitionLevelEncoding)
	definition := cut(d.leaf.maxDefinition, header.DefinitionLevelEncoding)
	if err != nil {
		return err
	}
	if header.Encoding == format.Plain {
		d.stored = storedPage{body, size}
	}
	return d.decode(int(header.NumValues), repetition, definition, header.Encoding, data)
}

func (d *decoder) version2(header format.DataPageHeaderV2, body []byte, size int) (err error) {
	repetitionEnd := int(header.RepetitionLevelsByteLength)
	definitionEnd := repetitionEnd + int(header.DefinitionLevelsByteLength)
	if repetitionEnd < 0 || definitionEnd < repetitionEnd || definitionEnd > min(len(body), size) {
		return unsuited("the levels lie outside their page")
	}
	data := body[definitionEnd:]
	if compressed, set := header.IsCompressed.Get(); compressed || !set {
		if data, err = d.decompress(&d.plain, data, size-definitionEnd); err != nil {
			return err
		}
	}
	return d.decode(int(header.NumValues), body[:repetitionEnd], body[repetitionEnd:definitionEnd], header.Encoding, data)
}

func (d *decoder) decode(count int, repetition, definition []byte, encoding format.Encoding, data []byte) (err error) {
	p := &d.page
	if p.count, p.present = count, count; count < 0 {
		return unsuited("a page has a negative count")
	}
	if p.repetition, err = decodeLevels(p.repetition, repetition, d.leaf.maxRepetition, count); err != nil {
		return err
	}
	if p.definition, err = decodeLevels(p.definition, definition, d.leaf.maxDefinition, count); err != nil {
		return err
	}
	if d.leaf.maxDefinition > 0 {
		p.present = bytes.Count(p.definition, []byte{d.leaf.maxDefinition})
	}
	switch {
	case encoding == format.RLEDictionary || encoding == oldDictionary:
		return d.expand(data)
	case encoding != format.Plain:
		return unsuited("an unusual encoding")
	case d.leaf.kind == format.Boolean && len(data)*8 >= p.present:
		d.expanded = d.expanded[:0]
		for i := range p.present {
			d.expanded = append(d.expanded, data[i/8]>>(i%8)&1)
		}
		data = d.expanded
	}
	end := d.leaf.extent(data, p.present)
	if end < 0 {
		return unsuited("a page has fewer values than it says")
	}
	p.values = data[:end]
	return nil
}

func levelEncoding(most uint8) *rle.Encoding { return &rle.Encoding{BitWidth: bits.Len8(most)} }

func decodeLevels(levels []uint8, encoded []byte, most uint8, count int) (_ []uint8, err error) {
	if most == 0 || count == 0 {
		return levels[:0], nil
	}
	if levels, err = levelEncoding(most).DecodeLevels(levels, encoded); err != nil || len(levels) < count || slices.Max(levels[:count]) > most {
		return levels, unsuited("the levels do not parse")
	}
	return levels[:count], nil
}

// expand replaces a page's dictionary indexes with their values.
func (d *decoder) expand(data []byte) (err error) {
	if d.indexes, err = new(rle.DictionaryEncoding).DecodeInt32(d.indexes, data); err != nil || len(d.indexes) < d.page.present {
		return unsuited("the dictionary indexes do not parse")
	}
	d.expanded = d.expanded[:0]
	for _, index := range d.indexes[:d.page.present] {
		if index < 0 || int(index) >= len(d.starts)-1 || len(d.expanded) > maxPageBytes {
			return unsuited("a dictionary index is out of range, or its page too large")
		}
		d.expanded = append(d.expanded, d.dictionary[d.starts[index]:d.starts[index+1]]...)
	}
	d.page.values = d.expanded
	return nil
}
