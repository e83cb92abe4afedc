package splice

import (
	"bytes"
	"iter"
	"slices"
)

// Series gives a number to each position of a file.
type Series struct{ First, Step int64 }

// At is the number of a position.
func (s Series) At(position int64) int64 { return s.First + s.Step*position }

// seriesBytes is about the most that a number of a rising series takes once it is compressed.
const seriesBytes = 2

// Fill makes each null in some of a layout's columns, by field id, read as the number that a series has for its row.
// They are optional 64-bit columns at the top level, and the source need not have them.
func (l *Layout) Fill(source *Source, series map[int]Series) {
	for i, leaf := range l.empty.leaves {
		if s, found := series[fieldID(leaf.element())]; found {
			source.columns[i].series = &s
		}
	}
}

// addedBytes is about what the columns that the source lacks, and that are filled, add to each row.
func (s *Source) addedBytes() (added int64) {
	for _, column := range s.columns {
		if column.index < 0 && column.series != nil && column.series.Step != 0 {
			added += seriesBytes
		}
	}
	return added
}

// filled yields pages without nulls. One that had none can still be copied.
// absent says that the source lacks the column, and so has no dictionary of its own for it.
func (p piece) filled(pages iter.Seq2[*page, error], series Series, absent bool) iter.Seq2[*page, error] {
	return func(yield func(*page, error) bool) {
		full := page{values: &values{}}
		constant := page{values: &values{width: 8, data: little.AppendUint64(nil, uint64(series.First))}, indexed: true}
		for stored, err := range pages {
			switch {
			case err != nil, stored.present == stored.count:
			case absent && series.Step == 0:
				// As one entry of a dictionary, the number is looked up once and not for each row.
				constant.coverAll(stored)
				constant.indexes = make([]int32, stored.count)
				stored = &constant
			default:
				full.fill(stored, series, p.position)
				stored = &full
			}
			if !yield(stored, err) {
				return
			}
		}
	}
}

// coverAll gives p a value for each row of another page.
func (p *page) coverAll(stored *page) {
	p.row, p.count, p.present = stored.row, stored.count, stored.count
	p.definition = bytes.Repeat([]byte{1}, stored.count)
}

// fill makes p a copy of a page of a row group that starts at a position.
func (p *page) fill(stored *page, series Series, position int64) {
	p.coverAll(stored)
	p.values.reset(8)
	p.values.data = slices.Grow(p.values.data, 8*stored.count)
	next := 0
	for i, level := range stored.definition {
		if level == 0 {
			p.values.data = little.AppendUint64(p.values.data, uint64(series.At(position+stored.row+int64(i))))
		} else {
			p.values.addFrom(stored, next, next+1)
			next++
		}
	}
}
