package splice

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// chunk is one finished column of a row group. Its page offsets count from the start of pages.
type chunk struct {
	dictionary, bloom []byte
	pages             [][]byte
	pageBytes         int

	rows     int64
	tally    tally
	metadata format.ColumnMetaData
	offsets  format.OffsetIndex
	// index is nil if a page has no bounds to put there.
	index *format.ColumnIndex
}

// size is about what the chunk adds to its file, apart from a Bloom filter, which was asked for.
func (c *chunk) size() int64 {
	const footerEntry, indexEntry = 80, 30
	return int64(len(c.dictionary) + c.pageBytes + footerEntry + indexEntry*len(c.offsets.PageLocations))
}

// chunkBuilder collects the stored pages of a chunk, with their checksums and statistics.
// Every page goes through it, whether it was encoded or copied.
type chunkBuilder struct {
	leaf    *leaf
	options *Options
	column  ColumnOptions
	level   int
	room    *room

	out          chunk
	indexedPages int32
	hashes       []uint64

	seen       []bool
	compressed []byte
}

func (b *chunkBuilder) start(l *leaf, options *Options, level int) {
	b.leaf, b.options, b.column, b.level = l, options, options.Columns[fieldID(l.element())], level
	b.out, b.indexedPages, b.hashes = chunk{}, 0, b.hashes[:0]
	if !b.column.NoBounds {
		b.out.index = &format.ColumnIndex{}
	}
}

func (b *chunkBuilder) wantsBloom() bool {
	return b.column.BloomRate > 0 && b.leaf.kind != format.Boolean
}

// compress returns a page's body as it will be stored, which lasts until the next call.
func (b *chunkBuilder) compress(body []byte) (stored *storedPage, err error) {
	b.compressed, err = compressPage(b.compressed, body, b.options.Codec, b.level)
	return &storedPage{header: format.PageHeader{UncompressedPageSize: int32(len(body))}, body: b.compressed}, err
}

// addPage adds a data page: p, as stored.
func (b *chunkBuilder) addPage(p *page, stored *storedPage) error {
	out, t := &b.out, b.leaf.tallyOf(p, &b.seen)
	header := format.DataPageHeader{
		NumValues: int32(p.count), Encoding: format.Plain, Statistics: format.Statistics{NullCount: t.nulls},
		DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
	}
	if p.indexed {
		header.Encoding = format.RLEDictionary
		b.indexedPages++
	}
	framed, err := b.frame(stored, format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(header)})
	if err != nil {
		return err
	}
	if err := b.room.take(len(framed)); err != nil {
		return err
	}
	out.offsets.PageLocations = append(out.offsets.PageLocations, format.PageLocation{
		Offset: int64(out.pageBytes), CompressedPageSize: int32(len(framed)), FirstRowIndex: out.rows,
	})
	out.pages, out.pageBytes = append(out.pages, framed), out.pageBytes+len(framed)
	out.rows, out.tally = out.rows+p.rows(), b.leaf.union(out.tally, t)

	if index := out.index; index != nil && (p.present == 0 || b.leaf.bounded(t) && t.within(maxPageBound)) {
		index.NullPages, index.NullCounts = append(index.NullPages, p.present == 0), append(index.NullCounts, t.nulls)
		index.MinValues, index.MaxValues = append(index.MinValues, t.least), append(index.MaxValues, t.greatest)
	} else {
		out.index = nil
	}
	if b.wantsBloom() {
		for value := range p.distinct(&b.seen) {
			b.hashes = append(b.hashes, xxhash.Sum64(value))
		}
	}
	return nil
}

func (b *chunkBuilder) setDictionary(stored *storedPage, entries int) (err error) {
	header := format.DictionaryPageHeader{NumValues: int32(entries), Encoding: format.Plain}
	b.out.dictionary, err = b.frame(stored,
		format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(header)})
	return err
}

// frame returns a page with its header, and counts it.
func (b *chunkBuilder) frame(stored *storedPage, header format.PageHeader) ([]byte, error) {
	header.UncompressedPageSize, header.CompressedPageSize = stored.header.UncompressedPageSize, int32(len(stored.body))
	header.CRC = int32(crc32.ChecksumIEEE(stored.body))
	encoded, err := thrift.Marshal(compact, &header)
	if err != nil {
		return nil, fmt.Errorf("encode a page header: %w", err)
	}
	b.out.metadata.TotalUncompressedSize += int64(len(encoded)) + int64(header.UncompressedPageSize)
	b.out.metadata.TotalCompressedSize += int64(len(encoded) + len(stored.body))
	return append(encoded, stored.body...), nil
}

func (b *chunkBuilder) finish() (finished chunk, err error) {
	finished, b.out = b.out, chunk{}
	m := &finished.metadata
	m.Type, m.PathInSchema, m.Codec = b.leaf.kind, b.leaf.path(), format.CompressionCodec(b.options.Codec)
	m.NumValues, m.Statistics = finished.tally.count, b.leaf.statistics(finished.tally, !b.column.NoBounds)
	m.Encoding = []format.Encoding{format.Plain, format.RLE}
	if b.indexedPages > 0 {
		m.Encoding = append(m.Encoding, format.RLEDictionary)
		m.EncodingStats = []format.PageEncodingStats{
			{PageType: format.DictionaryPage, Encoding: format.Plain, Count: 1},
			{PageType: format.DataPage, Encoding: format.RLEDictionary, Count: b.indexedPages},
		}
	}
	if plainPages := int32(len(finished.offsets.PageLocations)) - b.indexedPages; plainPages > 0 {
		m.EncodingStats = append(m.EncodingStats,
			format.PageEncodingStats{PageType: format.DataPage, Encoding: format.Plain, Count: plainPages})
	}
	if b.wantsBloom() {
		hashed := func(value []byte) bool { return slices.Contains(b.hashes, xxhash.Sum64(value)) }
		if zero := b.leaf.absentZero(hashed); zero != nil {
			b.hashes = append(b.hashes, xxhash.Sum64(zero))
		}
		finished.bloom, err = bloomFilter(b.hashes, b.column.BloomRate, cmp.Or(b.options.BloomBytes, defaultBloomBytes))
	}
	return finished, err
}
