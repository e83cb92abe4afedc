package splice

import (
	"bytes"
	"hash/maphash"

	"github.com/parquet-go/parquet-go/format"
)

var dictionarySeed = maphash.MakeSeed()

// dictionary numbers the distinct values of a column chunk.
type dictionary struct {
	// A chunk's pages use the dictionary until one does not, and never after.
	closed bool
	// values holds count values, as PLAIN encoding has them.
	values []byte
	count  int

	// entries is keyed by a value's hash, which spares a copy of each value.
	entries map[uint64]dictionaryEntry
	indexes []int32
}

// dictionaryEntry is a value's number, and where it starts in values.
type dictionaryEntry struct{ index, offset int32 }

func (d *dictionary) reset() {
	clear(d.entries)
	*d = dictionary{values: d.values[:0], entries: d.entries, indexes: d.indexes}
}

// number puts the indexes of a page's values in d.indexes. If the page is better
// off without the dictionary, it closes the dictionary as it was and reports false.
func (d *dictionary) number(l *leaf, p *page) bool {
	if d.closed || l.kind == format.Boolean || p.present == 0 && d.count == 0 {
		d.closed = true
		return false
	}
	if d.entries == nil {
		d.entries = map[uint64]dictionaryEntry{}
	}
	before, count := len(d.values), d.count
	// The page is worth it while what it adds to the dictionary is under half its own size.
	room := min(before+len(p.values)/2, pageBytes)
	d.indexes = d.indexes[:0]
	for values := p.values; len(values) > 0; {
		value := values[:l.size(values)]
		values = values[len(value):]
		hash := maphash.Bytes(dictionarySeed, value)
		entry, known := d.entries[hash]
		// A PLAIN value gives its own length, so it is no prefix of another. Two with one hash each get a number.
		if !known || !bytes.HasPrefix(d.values[entry.offset:], value) {
			entry = dictionaryEntry{int32(d.count), int32(len(d.values))}
			if d.values = append(d.values, value...); len(d.values) > room {
				d.values, d.count, d.closed = d.values[:before], count, true
				return false
			}
			d.entries[hash] = entry
			d.count++
		}
		d.indexes = append(d.indexes, entry.index)
	}
	return true
}
