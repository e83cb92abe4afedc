package splice

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"slices"
)

var dictionarySeed = maphash.MakeSeed()

// dictionary numbers the distinct values of a column chunk.
type dictionary struct {
	entries values
	// limit bounds the size of the entries.
	limit int
	// numbers is keyed by a value's hash, which spares a copy of each value.
	numbers map[uint64]int32
	// renumbered gives our number, plus one, for each entry of the dictionary that pages now come with.
	renumbered []int32

	// count and plainBytes are of all the values numbered, as they would be without a dictionary.
	count, plainBytes int
}

func (d *dictionary) reset(width, limit int) {
	// To clear a map takes time by the most that it ever held.
	if d.numbers == nil || len(d.numbers) > 16<<10 {
		d.numbers = map[uint64]int32{}
	}
	clear(d.numbers)
	d.entries.reset(width)
	d.limit, d.count, d.plainBytes = limit, 0, 0
	d.nextSource()
}

// nextSource says that indexed pages will refer to another dictionary from now on.
func (d *dictionary) nextSource() { d.renumbered = d.renumbered[:0] }

// number appends the numbers of a page's values from first up to end. It reports false, with
// indexes as they were, if the dictionary is full.
func (d *dictionary) number(indexes []int32, p *page, first, end int) ([]int32, bool) {
	had, size := len(indexes), 0
	indexes = slices.Grow(indexes, end-first)
	if p.indexed && len(d.renumbered) < p.values.len() {
		d.renumbered = append(d.renumbered, make([]int32, p.values.len()-len(d.renumbered))...)
	}
	for i := first; i < end; i++ {
		var number int32
		if !p.indexed {
			number = d.find(p.values.at(i))
		} else if number = d.renumbered[p.indexes[i]] - 1; number < 0 {
			number = d.find(p.values.at(int(p.indexes[i])))
			d.renumbered[p.indexes[i]] = number + 1
		}
		if number < 0 {
			return indexes[:had], false
		}
		indexes = append(indexes, number)
		size += d.entries.offset(int(number)+1) - d.entries.offset(int(number))
	}
	d.count, d.plainBytes = d.count+end-first, d.plainBytes+size
	return indexes, true
}

// find returns a value's number, or -1 if it is new and does not fit. Two values with one hash
// take turns in the map, and may each get several numbers.
func (d *dictionary) find(value []byte) int32 {
	hash := maphash.Bytes(dictionarySeed, value)
	if number, known := d.numbers[hash]; known && bytes.Equal(d.entries.at(int(number)), value) {
		return number
	}
	if len(d.entries.data)+len(value) > d.limit {
		return -1
	}
	number := int32(d.entries.len())
	d.entries.add(value)
	d.numbers[hash] = number
	return number
}

func (d *dictionary) has(value []byte) bool {
	number, known := d.numbers[maphash.Bytes(dictionarySeed, value)]
	return known && bytes.Equal(d.entries.at(int(number)), value)
}

// pays reports whether the values so far take clearly less room with the dictionary than without.
func (d *dictionary) pays() bool {
	indexBytes := d.count * bits.Len(uint(d.entries.len())) / 8
	return len(d.entries.data)+indexBytes < d.plainBytes*3/4
}

// hopeless reports whether values repeat so seldom that they must come from a set of about a million or more.
func (d *dictionary) hopeless() bool {
	return d.count >= 8<<10 && d.count-d.entries.len() < d.count/200
}
