package tables

import (
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// defaultBloomRate is Iceberg's.
const defaultBloomRate = 0.01

// codecs has Java's meaning of "lz4", since Trino cannot read the newer LZ4_RAW.
var codecs = map[string]compress.Compression{
	"zstd": compress.Codecs.Zstd, "snappy": compress.Codecs.Snappy, "gzip": compress.Codecs.Gzip,
	"brotli": compress.Codecs.Brotli, "lz4": compress.Codecs.Lz4, "lz4_raw": compress.Codecs.Lz4Raw,
	"uncompressed": compress.Codecs.Uncompressed, "none": compress.Codecs.Uncompressed,
}

// fileProperties reads the table properties that shape a file, and keeps the first fault.
type fileProperties struct {
	props iceberg.Properties
	// prefixes are tried in order.
	prefixes []string
	err      error
}

func (p *fileProperties) text(name string) (key, value string) {
	for _, prefix := range p.prefixes {
		if value := strings.TrimSpace(p.props[prefix+name]); value != "" {
			return prefix + name, value
		}
	}
	return "", ""
}

func (p *fileProperties) refuse(key, value, must string) {
	if p.err == nil {
		p.err = fault.Invalid("the table property %.100s is %.32q, and must be %s", key, value, must)
	}
}

// size is 0 for a property that is not set.
func (p *fileProperties) size(name string) int {
	key, value := p.text(name)
	n, err := strconv.Atoi(value)
	if value != "" && (err != nil || n <= 0) {
		p.refuse(key, value, "a whole number from 1")
	}
	return n
}

// level is the codec's, which lies between two others, or else the usual one.
func (p *fileProperties) level(least, most, usual int) int {
	key, value := p.text("compression-level")
	if value == "" {
		return usual
	}
	level, err := strconv.Atoi(value)
	if err != nil || level < least || level > most {
		p.refuse(key, value, "a level of the table's codec")
		return usual
	}
	return level
}

func (p *fileProperties) is(name, word string) bool {
	_, value := p.text(name)
	return strings.EqualFold(value, word)
}

func (p *fileProperties) codec() (compress.Compression, *int) {
	key, name := p.text("compression-codec")
	codec, known := codecs[strings.ToLower(name)]
	if name == "" {
		codec = compress.Codecs.Zstd
	} else if !known {
		p.refuse(key, name, "a codec that can be written: zstd, snappy, gzip, brotli, lz4, lz4_raw or uncompressed")
	}
	switch _, level := p.text("compression-level"); {
	case level == "":
		return codec, nil
	case codec == compress.Codecs.Gzip:
		return codec, new(p.level(-1, 9, -1))
	}
	return codec, new(p.level(math.MinInt, math.MaxInt, 1))
}

func (p *fileProperties) column(name string) (options splice.ColumnOptions) {
	options.NoBounds = p.is("stats-enabled.column."+name, "false")
	options.NoDictionary = p.is("dict-encoding-enabled.column."+name, "false")
	if !p.is("bloom-filter-enabled.column."+name, "true") {
		return options
	}
	options.BloomRate = defaultBloomRate
	if key, value := p.text("bloom-filter-fpp.column." + name); value != "" {
		options.BloomRate, _ = strconv.ParseFloat(value, 64) // what does not parse is out of range
		if !(options.BloomRate > 0 && options.BloomRate < 1) {
			p.refuse(key, value, "between 0 and 1")
		}
	}
	return options
}

// fileOptions is how the table wants its data files, or its delete files, to be written.
func (t *Table) fileOptions(content iceberg.ManifestEntryContent) (splice.Options, error) {
	p := fileProperties{props: t.props, prefixes: []string{"write.parquet."}}
	options := splice.Options{Columns: map[int]splice.ColumnOptions{}}
	if content == iceberg.EntryContentData {
		for _, id := range primitiveIDs(t.schema.Fields(), true) {
			name, _ := t.schema.FindColumnName(id)
			options.Columns[id] = p.column(name)
		}
		options.Columns[iceberg.RowIDFieldID] = splice.ColumnOptions{NoDictionary: true}
	} else {
		p.prefixes = []string{"write.delete.parquet.", "write.parquet."}
	}
	options.Codec, options.Level = p.codec()
	options.GroupBytes, options.GroupRows = int64(p.size("row-group-size-bytes")), int64(p.size("row-group-limit"))
	options.PageBytes, options.PageRows = p.size("page-size-bytes"), p.size("page-row-limit")
	options.DictionaryBytes, options.BloomBytes = p.size("dict-size-bytes"), p.size("bloom-filter-max-bytes")
	return options, p.err
}

// primitiveIDs lists the primitive fields among some, level by level, with or without those in lists and maps.
func primitiveIDs(fields []iceberg.NestedField, repeated bool) (ids []int) {
	var inner []iceberg.NestedField
	for _, field := range fields {
		nested, isNested := field.Type.(iceberg.NestedType)
		_, isStruct := field.Type.(*iceberg.StructType)
		if !isNested {
			ids = append(ids, field.ID)
		} else if isStruct || repeated {
			inner = append(inner, nested.Fields()...)
		}
	}
	if len(inner) == 0 {
		return ids
	}
	return append(ids, primitiveIDs(inner, repeated)...)
}
