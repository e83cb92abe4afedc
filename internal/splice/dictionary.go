package splice

import "github.com/parquet-go/parquet-go/format"

// dictionary numbers the distinct values of a column chunk.
type dictionary struct {
	// A chunk's pages use the dictionary until one does not, and never after.
	closed bool
	// values holds count values, as PLAIN encoding has them.
	values []byte
	count  int

	numbers map[string]int32
	indexes []int32
}

func (d *dictionary) reset() {
	clear(d.numbers)
	*d = dictionary{values: d.values[:0], numbers: d.numbers, indexes: d.indexes}
}

// number puts the indexes of a page's values in d.indexes. If the page is better
// off without the dictionary, it closes the dictionary as it was and reports false.
func (d *dictionary) number(l *leaf, p *page) bool {
	if d.closed || l.kind == format.Boolean || p.present == 0 && d.count == 0 {
		d.closed = true
		return false
	}
	if d.numbers == nil {
		d.numbers = map[string]int32{}
	}
	before, count := len(d.values), d.count
	// The page is worth it while what it adds to the dictionary is under half its own size.
	room := min(before+len(p.values)/2, pageBytes)
	d.indexes = d.indexes[:0]
	for values := p.values; len(values) > 0; {
		value := values[:l.size(values)]
		values = values[len(value):]
		index, known := d.numbers[string(value)]
		if !known {
			if d.values = append(d.values, value...); len(d.values) > room {
				d.values, d.count, d.closed = d.values[:before], count, true
				return false
			}
			index = int32(d.count)
			d.numbers[string(value)] = index
			d.count++
		}
		d.indexes = append(d.indexes, index)
	}
	return true
}
