package splice

import (
	"bytes"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/format"
)

// Bounds longer than these are left out of a chunk's statistics, and of the page index.
const (
	maxChunkBound = 4096
	maxPageBound  = 128
)

// tally is what the writer knows of some values of one column: a page's, a chunk's or a file's.
type tally struct {
	// least and greatest are nil if there is no value but NaN.
	least, greatest    []byte
	count, nulls, nans int64
}

func isNaN(value []byte) bool { return math.IsNaN(float(value)) }

func (l *leaf) tallyOf(p *page, seen *[]bool) tally {
	t := tally{count: int64(p.count), nulls: int64(p.count - p.present)}
	switch {
	case p.present == 0:
		return t
	case l.kind == format.Int32:
		t.least, t.greatest = integerBounds[int32](p)
		return t
	case l.kind == format.Int64:
		t.least, t.greatest = integerBounds[int64](p)
		return t
	}
	floats, anyNaN := l.isFloat(), false
	for value := range p.distinct(seen) {
		switch {
		case floats && isNaN(value):
			anyNaN = true
		case t.least == nil:
			t.least, t.greatest = value, value
		case l.compare(value, t.greatest) > 0:
			t.greatest = value
		case l.compare(value, t.least) < 0:
			t.least = value
		}
	}
	if anyNaN {
		t.nans = p.nans()
	}
	return l.coverZeros(t)
}

func integerBounds[T int32 | int64](p *page) (least, greatest []byte) {
	numbers := arrow.GetData[T](p.values.data)
	if !p.indexed {
		return arrow.GetBytes([]T{slices.Min(numbers)}), arrow.GetBytes([]T{slices.Max(numbers)})
	}
	low := numbers[p.indexes[0]]
	high := low
	for _, index := range p.indexes {
		low, high = min(low, numbers[index]), max(high, numbers[index])
	}
	return arrow.GetBytes([]T{low}), arrow.GetBytes([]T{high})
}

// coverZeros copies the bounds. Engines differ on whether the two zeros are equal, so a bound of zero covers both.
func (l *leaf) coverZeros(t tally) tally {
	floats := l.isFloat()
	t.least, t.greatest = bytes.Clone(t.least), bytes.Clone(t.greatest)
	if floats && t.least != nil && float(t.least) == 0 {
		t.least[l.width-1] = 0x80
	}
	if floats && t.greatest != nil && float(t.greatest) == 0 {
		t.greatest[l.width-1] = 0
	}
	return t
}

// absentZero returns the zero that a set of floats lacks, if it has the other. A dictionary or a Bloom filter needs
// both: Iceberg's Java reader looks a filter's zero up by its bits, and skips a row group that SQL says matches.
func (l *leaf) absentZero(has func(value []byte) bool) []byte {
	if !l.isFloat() {
		return nil
	}
	positive, negative := make([]byte, l.width), make([]byte, l.width)
	negative[l.width-1] = 0x80
	switch hasPositive := has(positive); {
	case hasPositive == has(negative):
		return nil
	case hasPositive:
		return negative
	}
	return positive
}

func (l *leaf) union(a, b tally) tally {
	if a.least == nil || b.least != nil && l.compare(b.least, a.least) < 0 {
		a.least = b.least
	}
	if a.greatest == nil || b.greatest != nil && l.compare(b.greatest, a.greatest) > 0 {
		a.greatest = b.greatest
	}
	a.count, a.nulls, a.nans = a.count+b.count, a.nulls+b.nulls, a.nans+b.nans
	return a
}

// bounded reports whether bounds may be stated: in a page index, a footer or a manifest. Readers
// skip data by them, so they must hold in every reader's order. Readers differ on where a NaN
// sorts, and Java compares UUIDs as signed numbers where the others compare bytes.
func (l *leaf) bounded(t tally) bool {
	return t.least != nil && t.nans == 0 && l.isOrdered() && (!l.isUUID() || bytes.Equal(t.least, t.greatest))
}

// stated leaves out the bounds that may not be stated.
func (l *leaf) stated(t tally) tally {
	if !l.bounded(t) {
		t.least, t.greatest = nil, nil
	}
	return t
}

func (t tally) within(limit int) bool { return max(len(t.least), len(t.greatest)) <= limit }

func (l *leaf) statistics(t tally, wanted bool) format.Statistics {
	if !wanted || !l.bounded(t) || !t.within(maxChunkBound) {
		return format.Statistics{NullCount: t.nulls}
	}
	return format.Statistics{NullCount: t.nulls, MinValue: t.least, MaxValue: t.greatest}
}
