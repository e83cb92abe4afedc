package splice

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/parquet-go/parquet-go/bloom"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Misstatement is a claim of a file's footer or indexes that its values do not bear out.
type Misstatement struct{ Column, Claim string }

func (m *Misstatement) Error() string {
	return fmt.Sprintf("the file has false or unsafe %s for column %.64q", m.Claim, m.Column)
}

// Audit reads every page of a file, and describes what it finds. It returns a *Misstatement if the
// footer, a page index or a Bloom filter says otherwise, or states a bound that this package would
// not. It shares no code with the writer's own account of the values.
func Audit(ctx context.Context, file io.ReaderAt, size int64) (*Summary, error) {
	source, err := openSource(file, size)
	if err != nil {
		return nil, err
	}
	if source.Rows() != source.footer.NumRows {
		return nil, damaged("the row groups do not add up to the file's rows")
	}
	tallies, digests := make([]tally, len(source.leaves)), newDigests(len(source.leaves))
	sizes := make([]float64, len(source.leaves))
	for _, group := range source.footer.RowGroups {
		for column := range sizes {
			sizes[column] += float64(group.Columns[column].MetaData.TotalCompressedSize)
		}
	}
	err = eachColumn(ctx, sizes, func(ctx context.Context, w *worker, column int) error {
		a := audit{worker: w, source: source, leaf: &source.leaves[column], file: &tallies[column], digest: &digests[column]}
		if a.leaf.compare == nil {
			return unsuited("an unusual column type")
		}
		for i := range source.footer.RowGroups {
			if err := a.chunk(ctx, &source.footer.RowGroups[i], column); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return newSummary(&source.footer, source.leaves, tallies, digests), nil
}

// audit is the reading of one column.
type audit struct {
	*worker
	source *Source
	leaf   *leaf
	file   *tally
	digest *digest
	seen   []bool

	// These are the current chunk's, and empty if it has none.
	bounds  format.ColumnIndex
	offsets format.OffsetIndex
	bloom   bloom.SplitBlockFilter
}

func (a *audit) misstated(claim string) error {
	return &Misstatement{strings.Join(a.leaf.path(), "."), claim}
}

func (a *audit) chunk(ctx context.Context, group *format.RowGroup, column int) error {
	if err := a.readIndexes(&group.Columns[column]); err != nil {
		return err
	}
	if err := a.decoder.open(a.source, group, sourceColumn{index: column}, a.leaf); err != nil {
		return err
	}
	var all tally
	for number := 0; ; number++ {
		p, err := a.decoder.next()
		if err == nil {
			err = context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		if p == nil {
			break
		}
		var found tally
		a.leaf.measure(&found, p, &a.seen)
		if err := a.page(number, p, found); err != nil {
			return err
		}
		a.leaf.absorb(&all, found)
		a.digester.add(a.digest, p)
	}
	a.leaf.absorb(a.file, all)

	m := &group.Columns[column].MetaData
	if a.decoder.page.row != group.NumRows || m.NumValues != all.count || m.Statistics.NullCount != all.nulls {
		return a.misstated("counts")
	}
	if !a.leaf.covers(m.Statistics.MinValue, m.Statistics.MaxValue, all) {
		return a.misstated("bounds")
	}
	return nil
}

func (a *audit) readIndexes(chunk *format.ColumnChunk) (err error) {
	a.bounds, a.offsets, a.bloom = format.ColumnIndex{}, format.OffsetIndex{}, nil
	if chunk.ColumnIndexLength > 0 {
		err = a.source.readStruct(Span{chunk.ColumnIndexOffset, int64(chunk.ColumnIndexLength)}, &a.bounds)
	}
	if err == nil && chunk.OffsetIndexLength > 0 {
		err = a.source.readStruct(Span{chunk.OffsetIndexOffset, int64(chunk.OffsetIndexLength)}, &a.offsets)
	}
	if err != nil || chunk.MetaData.BloomFilterLength == 0 {
		return err
	}
	stored, err := a.source.read(Span{chunk.MetaData.BloomFilterOffset, int64(chunk.MetaData.BloomFilterLength)})
	if err != nil {
		return err
	}
	var header format.BloomFilterHeader
	reader := compact.NewReaderFromBytes(stored)
	if thrift.NewDecoder(reader).Decode(&header) != nil || int(header.NumBytes) != len(stored)-reader.BytesRead() {
		return a.misstated("Bloom filters")
	}
	a.bloom = bloom.MakeSplitBlockFilter(bytes.Clone(stored[reader.BytesRead():]))
	return nil
}

func (a *audit) page(number int, p *page, found tally) error {
	if at := a.offsets.PageLocations; len(at) > 0 {
		if number >= len(at) || at[number].FirstRowIndex != p.row || at[number].Offset != a.decoder.stored.offset {
			return a.misstated("page offsets")
		}
	}
	if index := &a.bounds; len(index.NullPages) > 0 {
		switch {
		case number >= min(len(index.NullPages), len(index.MinValues), len(index.MaxValues)),
			index.NullPages[number] != (p.present == 0),
			number < len(index.NullCounts) && index.NullCounts[number] != found.nulls:
			return a.misstated("page counts")
		case !a.leaf.covers(append([]byte{}, index.MinValues[number]...), append([]byte{}, index.MaxValues[number]...), found):
			return a.misstated("page bounds")
		}
	}
	if len(a.bloom) > 0 {
		for value := range p.distinct(&a.seen) {
			if !a.bloom.Check(xxhash.Sum64(value)) {
				return a.misstated("Bloom filters")
			}
		}
	}
	return nil
}

// covers reports whether every reader finds the values between two bounds. A nil bound is absent.
func (l *leaf) covers(lower, upper []byte, found tally) bool {
	switch {
	case lower == nil && upper == nil, found.count == found.nulls:
		return true
	case found.nans > 0, l.isUUID() && !bytes.Equal(lower, upper):
		return false
	case l.width > 0 && (len(lower) != l.width || len(upper) != l.width):
		return false
	}
	return (lower == nil || l.compare(lower, found.least) <= 0) && (upper == nil || l.compare(upper, found.greatest) >= 0)
}

// measure adds a page to what was found.
func (l *leaf) measure(found *tally, p *page, seen *[]bool) {
	page := tally{count: int64(p.count), nulls: int64(p.count - p.present)}
	if p.present > 0 && (l.kind == format.Int32 || l.kind == format.Int64) {
		page.least, page.greatest = extremeIntegers(p)
		l.absorb(found, page)
		return
	}
	floats := l.isFloat()
	for value := range p.distinct(seen) {
		if !floats || !isNaN(value) {
			l.reach(&page, value)
		} else if page.nans == 0 {
			page.nans = p.nans()
		}
	}
	l.absorb(found, page)
}

// extremeIntegers finds the least and the greatest of a page's values, which are integers of 4 or 8 bytes.
func extremeIntegers(p *page) (least, greatest []byte) {
	data, width, indexed := p.values.data, p.values.width, p.indexed
	low, high := int64(math.MaxInt64), int64(math.MinInt64)
	for i := range p.present {
		if indexed {
			i = int(p.indexes[i])
		}
		var number int64
		if width == 4 {
			number = int64(int32(little.Uint32(data[4*i:])))
		} else {
			number = int64(little.Uint64(data[8*i:]))
		}
		low, high = min(low, number), max(high, number)
	}
	return little.AppendUint64(nil, uint64(low))[:width], little.AppendUint64(nil, uint64(high))[:width]
}

func (l *leaf) absorb(found *tally, more tally) {
	found.count, found.nulls, found.nans = found.count+more.count, found.nulls+more.nulls, found.nans+more.nans
	if more.least != nil {
		l.reach(found, bytes.Clone(more.least))
		l.reach(found, bytes.Clone(more.greatest))
	}
}

// reach stretches what was found to a value.
func (l *leaf) reach(found *tally, value []byte) {
	if found.least == nil || l.compare(value, found.least) < 0 {
		found.least = value
	}
	if found.greatest == nil || l.compare(value, found.greatest) > 0 {
		found.greatest = value
	}
}
