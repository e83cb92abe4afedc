package splice

import (
	"bytes"
	"iter"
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
func (p piece) filled(pages iter.Seq2[*page, error], series Series) iter.Seq2[*page, error] {
	return func(yield func(*page, error) bool) {
		full := page{values: &values{}}
		for stored, err := range pages {
			if err == nil && stored.present < stored.count {
				full.fill(stored, series, p.position)
				stored = &full
			}
			if !yield(stored, err) {
				return
			}
		}
	}
}

// fill makes p a copy of a page of a row group that starts at a position.
func (p *page) fill(stored *page, series Series, position int64) {
	p.row, p.count, p.present = stored.row, stored.count, stored.count
	p.definition = bytes.Repeat([]byte{1}, stored.count)
	p.values.reset(8)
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
