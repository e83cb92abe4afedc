package splice

import (
	"cmp"

	"github.com/apache/arrow-go/v18/parquet/compress"

	"github.com/graphkeep/graphkeep/internal/budget"
)

// Options shape a file. A size or count of 0 leaves the choice to the writer.
type Options struct {
	Codec compress.Compression
	// Level is the codec's own. Without one, the writer starts fast, and works harder where a file would grow.
	Level *int
	// GroupBytes and GroupRows bound a row group.
	GroupBytes, GroupRows int64
	// PageBytes and PageRows bound a page before it is compressed.
	PageBytes, PageRows int
	DictionaryBytes     int
	// BloomBytes bounds one Bloom filter.
	BloomBytes int
	// Columns holds the options of single columns, by field id.
	Columns map[int]ColumnOptions
	// Reencode copies no page, for sources whose encoding may be poor.
	Reencode bool
}

// ColumnOptions shape one column.
type ColumnOptions struct {
	// BloomRate, if not 0, asks for a Bloom filter with that rate of false positives.
	BloomRate    float64
	NoBounds     bool
	NoDictionary bool
}

const (
	// These three are Iceberg's defaults.
	defaultGroupBytes      = 128 << 20
	defaultDictionaryBytes = 2 << 20
	defaultBloomBytes      = 1 << 20
	// A lookup decodes one page of each column, so pages are small.
	defaultPageBytes = 256 << 10
	defaultPageRows  = 64 << 10
	// A stored page from minCopiedBytes up compresses and reads about as well as a full one.
	minCopiedBytes = 32 << 10
	// largeDictionaryBytes is for a column that grew with the default.
	largeDictionaryBytes = 16 << 20
	// hugeDictionaryBytes is for rows that are encoded again. Several sources' dictionaries may have
	// been expanded into one row group of theirs, and it is no longer known where each ended.
	hugeDictionaryBytes = 64 << 20

	fastZstd, strongZstd = 1, 7
)

// MemoryBytes is about the most that a writer takes: its inputs, a row group, and another try at that.
func (o *Options) MemoryBytes() int64 { return 4 * budget.Fit(max(o.GroupBytes, defaultGroupBytes)) }

// groupBytes bounds a row group, which is whole in memory before it is written.
func (o *Options) groupBytes() int64 { return budget.Fit(cmp.Or(o.GroupBytes, defaultGroupBytes)) }

// effort is a way to encode a column chunk.
type effort int

const (
	// quick copies the pages that it can, and soon gives up on a dictionary for values that do not repeat.
	quick effort = iota
	// patient does neither.
	patient
	// hardIndexed and hardPlain compress harder, with a large dictionary and with none.
	hardIndexed
	hardPlain
)

func (o *Options) level(e effort) int {
	switch {
	case o.Level != nil:
		return *o.Level
	case o.Codec != compress.Codecs.Zstd:
		return compress.DefaultCompressionLevel
	case e >= hardIndexed:
		return strongZstd
	}
	return fastZstd
}

func (o *Options) dictionaryBytes(e effort) int {
	switch {
	case o.DictionaryBytes > 0:
		return o.DictionaryBytes
	case o.Reencode:
		return int(budget.Fit(hugeDictionaryBytes))
	case e == hardIndexed:
		return largeDictionaryBytes
	}
	return defaultDictionaryBytes
}

// allows reports whether a stored page keeps to the sizes that were asked for. Writers end a page
// only after it has passed its size, so that has some slack.
func (o *Options) allows(p *page) bool {
	return (o.PageBytes == 0 || int(p.stored.header.UncompressedPageSize) <= 2*o.PageBytes) &&
		(o.PageRows == 0 || p.rows() <= int64(o.PageRows))
}
