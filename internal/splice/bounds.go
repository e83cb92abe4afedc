package splice

import (
	"bytes"
	"math"

	"github.com/parquet-go/parquet-go/format"
)

// Bounds longer than these are left out of a chunk's statistics, and of the page index.
const (
	maxChunkBound = 4096
	maxPageBound  = 128
)

// bounds are the least and greatest of some values. They are nil for no values.
// With a NaN among the values they are never written: readers differ on where it sorts.
type bounds struct {
	least, greatest []byte
	nan             bool
}

func (l *leaf) boundsOf(values []byte) bounds {
	var b bounds
	for float := l.isFloat(); len(values) > 0; {
		size := l.size(values)
		value := values[:size]
		if values = values[size:]; l.width == 0 {
			value = value[4:]
		}
		switch {
		case float && math.IsNaN(l.float(value)):
			b.nan = true
		case b.least == nil:
			b.least, b.greatest = value, value
		case l.compare(value, b.greatest) > 0:
			b.greatest = value
		case l.compare(value, b.least) < 0:
			b.least = value
		}
	}
	b.least, b.greatest = bytes.Clone(b.least), bytes.Clone(b.greatest)
	if b.least != nil && l.isFloat() {
		// Parquet wants a bound of zero to cover both zeros.
		if l.float(b.least) == 0 {
			b.least[l.width-1] = 0x80
		}
		if l.float(b.greatest) == 0 {
			b.greatest[l.width-1] = 0
		}
	}
	return b
}

func (l *leaf) union(a, b bounds) bounds {
	if a.least == nil || b.least != nil && l.compare(b.least, a.least) < 0 {
		a.least = b.least
	}
	if a.greatest == nil || b.greatest != nil && l.compare(b.greatest, a.greatest) > 0 {
		a.greatest = b.greatest
	}
	a.nan = a.nan || b.nan
	return a
}

func (b bounds) within(limit int) bool {
	return b.least != nil && !b.nan && max(len(b.least), len(b.greatest)) <= limit
}

func (b bounds) statistics(nulls int64) format.Statistics {
	if !b.within(maxChunkBound) {
		return format.Statistics{NullCount: nulls}
	}
	return format.Statistics{NullCount: nulls, MinValue: b.least, MaxValue: b.greatest}
}
