package splice

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"
)

const (
	// readAhead is how much of a column chunk one request to storage asks for.
	readAhead = 4 << 20
	// maxPageLevels bounds the values and nulls of a page that this package decodes.
	maxPageLevels = 1 << 24
)

// oldDictionary is what Parquet 1.0 writers call both a dictionary page's encoding and its data pages'.
const oldDictionary = format.PlainDictionary //nolint:staticcheck // such files must still be read

// decoder reads a column chunk as pages of an output's column. Its buffers serve chunk after chunk.
type decoder struct {
	// from is the column as it is stored, and to as the output has it.
	from, to *leaf
	column   sourceColumn
	codec    format.CompressionCodec
	pages    pageReader

	page   page
	stored storedPage
	// storedDictionary has no body until the chunk's dictionary has been read.
	storedDictionary storedPage

	dictionary, plain, widened values
	encodings                  encodings
	decompressed               []byte
	definition                 []uint8
}

func (d *decoder) open(source *Source, group *format.RowGroup, column sourceColumn, to *leaf) error {
	d.from, d.to, d.column = &source.leaves[column.index], to, column
	chunk := &group.Columns[column.index]
	m := &chunk.MetaData
	if chunk.FilePath != "" || m.Type != d.from.kind {
		return unsuited("a column chunk is elsewhere")
	}
	span := ChunkSpan(m.DictionaryPageOffset, m.DataPageOffset, m.TotalCompressedSize)
	d.pages.file, d.pages.end, d.pages.ahead = source.file, span.Offset+span.Length, readAhead
	d.pages.seek(span.Offset)
	d.codec, d.storedDictionary.body = m.Codec, d.storedDictionary.body[:0]
	d.dictionary.reset(to.width)
	d.page.row, d.page.count, d.page.repetition = 0, 0, d.page.repetition[:0]
	return source.check(span)
}

// resumePoint is a data page at which a row starts.
type resumePoint struct{ offset, row int64 }

// resume skips to a page of the chunk that was just opened, by way of its dictionary.
func (d *decoder) resume(at resumePoint) error {
	first, err := d.pages.read(d.pages.next)
	if err == nil && first.header.Type == format.DictionaryPage {
		err = d.readDictionary(first)
	}
	d.pages.seek(at.offset)
	d.page.row = at.row
	return err
}

// next returns the chunk's next data page, which lasts until the next call, or nil at its end.
func (d *decoder) next() (_ *page, err error) {
	d.page.row += d.page.rows()
	d.page.count, d.page.repetition, d.page.stored = 0, d.page.repetition[:0], nil
	for d.pages.next < d.pages.end {
		d.stored, err = d.pages.read(d.pages.next)
		header := &d.stored.header
		switch {
		case err != nil:
		case header.UncompressedPageSize < 0 || header.UncompressedPageSize > maxPageBytes:
			err = unsuited("a page is too large")
		case header.Type == format.DictionaryPage:
			err = d.readDictionary(d.stored)
		case header.Type == format.DataPage && header.DataPageHeader.Valid:
			err = d.version1(header.DataPageHeader.V)
		case header.Type == format.DataPageV2 && header.DataPageHeaderV2.Valid:
			err = d.version2(header.DataPageHeaderV2.V)
		default:
			err = unsuited("an unknown sort of page")
		}
		if err != nil {
			return nil, err
		}
		if d.page.count > 0 {
			return &d.page, nil
		}
	}
	return nil, nil
}

func (d *decoder) readDictionary(stored storedPage) error {
	header := stored.header.DictionaryPageHeader
	isPlain := header.V.Encoding == format.Plain || header.V.Encoding == oldDictionary
	if !header.Valid || !isPlain || header.V.NumValues < 0 || d.from.kind == format.Boolean || d.dictionary.len() > 0 {
		return unsuited("an unusual dictionary")
	}
	data, err := decompressPage(&d.decompressed, stored.body, d.codec, int(stored.header.UncompressedPageSize))
	if err != nil {
		return err
	}
	entries, err := d.readValues(format.Plain, data, int(header.V.NumValues))
	if err != nil {
		return err
	}
	d.dictionary.addFrom(&page{values: entries}, 0, entries.len())
	stored.body = append(d.storedDictionary.body[:0], stored.body...)
	d.storedDictionary = stored
	return nil
}

func (d *decoder) version1(header format.DataPageHeader) error {
	data, err := decompressPage(&d.decompressed, d.stored.body, d.codec, int(d.stored.header.UncompressedPageSize))
	if err != nil {
		return err
	}
	repetition, data, first := cutLevels(data, d.from.maxRepetition, header.RepetitionLevelEncoding)
	definition, data, second := cutLevels(data, d.from.maxDefinition, header.DefinitionLevelEncoding)
	if !first || !second {
		return unsuited("the levels are not run-length encoded")
	}
	usual := header.Encoding == format.Plain || isIndexed(header.Encoding)
	if usual && d.column.levels == nil && d.column.widen == nil {
		d.page.stored = &d.stored
	}
	return d.decode(int(header.NumValues), repetition, definition, header.Encoding, data)
}

func cutLevels(data []byte, most uint8, encoding format.Encoding) (levels, rest []byte, ok bool) {
	if most == 0 {
		return nil, data, true
	}
	if encoding != format.RLE || len(data) < 4 || int(little.Uint32(data)) > len(data)-4 {
		return nil, nil, false
	}
	end := 4 + int(little.Uint32(data))
	return data[4:end], data[end:], true
}

func (d *decoder) version2(header format.DataPageHeaderV2) (err error) {
	body, size := d.stored.body, int(d.stored.header.UncompressedPageSize)
	repetitionEnd := int(header.RepetitionLevelsByteLength)
	definitionEnd := repetitionEnd + int(header.DefinitionLevelsByteLength)
	if repetitionEnd < 0 || definitionEnd < repetitionEnd || definitionEnd > min(len(body), size) {
		return unsuited("the levels lie outside their page")
	}
	data := body[definitionEnd:]
	if compressed, set := header.IsCompressed.Get(); compressed || !set {
		data, err = decompressPage(&d.decompressed, data, d.codec, size-definitionEnd)
		if err != nil {
			return err
		}
	}
	return d.decode(int(header.NumValues), body[:repetitionEnd], body[repetitionEnd:definitionEnd], header.Encoding, data)
}

func isIndexed(encoding format.Encoding) bool {
	return encoding == format.RLEDictionary || encoding == oldDictionary
}

func (d *decoder) decode(count int, repetition, definition []byte, encoding format.Encoding, data []byte) (err error) {
	if count < 0 || count > maxPageLevels {
		return unsuited("a page has too many values")
	}
	p := &d.page
	p.count, p.present, p.indexed = count, count, isIndexed(encoding)
	if p.repetition, err = decodeLevels(p.repetition, repetition, d.from.maxRepetition, count); err != nil {
		return err
	}
	if count > 0 && p.row == 0 && !p.startsRow(0) {
		return unsuited("a column starts in the middle of a row")
	}
	if err := d.readDefinition(definition); err != nil {
		return err
	}
	if p.indexed {
		return d.readIndexes(data)
	}
	p.values, err = d.readValues(encoding, data, p.present)
	return err
}

func levelEncoding(most uint8) *rle.Encoding { return &rle.Encoding{BitWidth: bits.Len8(most)} }

func decodeLevels(levels []uint8, encoded []byte, most uint8, count int) ([]uint8, error) {
	if most == 0 || count == 0 {
		return levels[:0], nil
	}
	if !runsFit(encoded, bits.Len8(most), count) {
		return levels, unsuited("a page has more levels than it says")
	}
	levels, err := levelEncoding(most).DecodeLevels(levels, encoded)
	if err != nil || len(levels) < count || exceeds(levels[:count], most) {
		return levels, unsuited("the levels do not parse")
	}
	return levels[:count], nil
}

// exceeds counts first, which is quick, since most pages have neither nulls nor lists.
func exceeds(levels []uint8, most uint8) bool {
	return bytes.Count(levels, []byte{most})+bytes.Count(levels, []byte{0}) < len(levels) && slices.Max(levels) > most
}

func (d *decoder) readDefinition(encoded []byte) (err error) {
	p, mapped := &d.page, d.column.levels
	if d.definition, err = decodeLevels(d.definition, encoded, d.from.maxDefinition, p.count); err != nil {
		return err
	}
	if d.from.maxDefinition > 0 {
		p.present = bytes.Count(d.definition, []byte{d.from.maxDefinition})
	}
	if mapped != nil {
		if d.from.maxDefinition == 0 {
			d.definition = append(d.definition, make([]uint8, p.count)...)
		}
		for i, level := range d.definition {
			d.definition[i] = mapped[level]
		}
		if bytes.IndexByte(d.definition, noLevel) >= 0 {
			return unsuited("a required column holds a null")
		}
	}
	p.definition = d.definition
	if d.to.maxDefinition == 0 {
		p.definition = nil
	}
	return nil
}

func (d *decoder) readIndexes(data []byte) (err error) {
	p := &d.page
	p.values, p.indexes = &d.dictionary, p.indexes[:0]
	if p.present == 0 {
		return nil
	}
	if len(data) > 0 && !runsFit(data[1:], int(data[0]), p.present) {
		return unsuited("a page has more dictionary indexes than it says")
	}
	p.indexes, err = new(rle.DictionaryEncoding).DecodeInt32(p.indexes, data)
	if err != nil || len(p.indexes) < p.present {
		return unsuited("the dictionary indexes do not parse")
	}
	p.indexes = p.indexes[:p.present]
	entries := uint32(d.dictionary.len())
	for _, index := range p.indexes {
		if uint32(index) >= entries {
			return unsuited("a dictionary index is out of range")
		}
	}
	return nil
}

// readValues returns count values in the output's type.
func (d *decoder) readValues(encoding format.Encoding, data []byte, count int) (*values, error) {
	data, err := d.encodings.toPlain(d.from, encoding, data, count)
	if err != nil {
		return nil, err
	}
	if !d.plain.parse(d.from.width, data, count) {
		return nil, unsuited("a page has fewer values than it says")
	}
	if d.column.widen == nil {
		return &d.plain, nil
	}
	d.widened.reset(d.to.width)
	for i := range count {
		d.widened.data = d.column.widen(d.widened.data, d.plain.at(i))
	}
	return &d.widened, nil
}
