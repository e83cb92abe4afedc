package splice

import (
	"bytes"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// values is a list of one column's values as PLAIN encoding has them, but for booleans, which take a byte each.
type values struct {
	data []byte
	// width is 0 for byte arrays, each of which has its length in the four bytes before it.
	width int
	// ends holds the offset at which each byte array ends.
	ends []int32
	// longest is the size of the largest byte array.
	longest int
}

func (v *values) reset(width int) { *v = values{data: v.data[:0], width: width, ends: v.ends[:0]} }

// parse makes the list the first count values of data, and reports whether they are all there.
func (v *values) parse(width int, data []byte, count int) bool {
	v.reset(width)
	end := width * count
	for ; width == 0 && count > 0 && end+4 <= len(data); count-- {
		size := 4 + int(little.Uint32(data[end:]))
		end += size
		v.ends, v.longest = append(v.ends, int32(end)), max(v.longest, size)
	}
	if end > len(data) || width == 0 && count > 0 {
		return false
	}
	v.data = data[:end]
	return true
}

func (v *values) len() int {
	if v.width > 0 {
		return len(v.data) / v.width
	}
	return len(v.ends)
}

func (v *values) offset(i int) int {
	if v.width > 0 || i == 0 {
		return i * v.width
	}
	return int(v.ends[i-1])
}

// plain is the encoding of the values from first up to end.
func (v *values) plain(first, end int) []byte { return v.data[v.offset(first):v.offset(end)] }

// at is one value, without its length.
func (v *values) at(i int) []byte {
	if v.width > 0 {
		return v.data[i*v.width : (i+1)*v.width]
	}
	return v.data[v.offset(i)+4 : v.ends[i]]
}

func (v *values) add(value []byte) {
	if v.width == 0 {
		v.data = little.AppendUint32(v.data, uint32(len(value)))
		v.ends, v.longest = append(v.ends, int32(len(v.data)+len(value))), max(v.longest, 4+len(value))
	}
	v.data = append(v.data, value...)
}

// sizeOf is the size of the values at some indexes.
func (v *values) sizeOf(indexes []int32) (size int) {
	if v.width > 0 {
		return v.width * len(indexes)
	}
	for _, index := range indexes {
		size += int(v.ends[index]) - v.offset(int(index))
	}
	return size
}

// resized returns a slice of that length, in the old one's memory if it fits. Its elements may be anything.
func resized[T any](old []T, length int) []T { return slices.Grow(old[:0], length)[:length] }

// gather adds the values of another list at some indexes.
func (v *values) gather(from *values, indexes []int32) {
	had, size := len(v.data), v.width*len(indexes)
	switch v.width {
	case 4:
		v.data = slices.Grow(v.data, size)[:had+size]
		gather(arrow.GetData[uint32](v.data[had:]), arrow.GetData[uint32](from.data), indexes)
	case 8:
		v.data = slices.Grow(v.data, size)[:had+size]
		gather(arrow.GetData[uint64](v.data[had:]), arrow.GetData[uint64](from.data), indexes)
	default:
		for _, index := range indexes {
			v.add(from.at(int(index)))
		}
	}
}

func gather[T any](to, from []T, indexes []int32) {
	for i, index := range indexes {
		to[i] = from[index]
	}
}

// addFrom adds a page's values from first up to end.
func (v *values) addFrom(p *page, first, end int) {
	if p.indexed {
		v.gather(p.values, p.indexes[first:end])
		return
	}
	if v.width == 0 {
		shift := int32(len(v.data) - p.values.offset(first))
		for _, offset := range p.values.ends[first:end] {
			v.ends = append(v.ends, offset+shift)
		}
		v.longest = max(v.longest, p.values.longest)
	}
	v.data = append(v.data, p.values.plain(first, end)...)
}

// page is a part of one column, decoded.
type page struct {
	// count is the number of levels: values, nulls and empty lists. present counts the values alone.
	count, present int
	// A kind of level that is always 0 is left empty.
	repetition, definition []uint8
	// If the page is indexed, values is a dictionary, and indexes says which entry each value is.
	values  *values
	indexed bool
	indexes []int32

	// row counts the rows of the column that start before the page.
	row int64
	// stored is the page as its file holds it, if the output could hold the same bytes.
	stored *storedPage
}

// rows counts the rows that start in the page.
func (p *page) rows() int64 {
	if len(p.repetition) == 0 {
		return int64(p.count)
	}
	return int64(bytes.Count(p.repetition, []byte{0}))
}

func (p *page) startsRow(level int) bool { return len(p.repetition) == 0 || p.repetition[level] == 0 }

// step is how many of the page's values surely fit in that many bytes, and at least one.
func (p *page) step(bytes int) int { return max(bytes/max(p.values.width, p.values.longest, 1), 1) }

// distinct yields each value of the page, and a dictionary's entry only once. seen is scratch space.
func (p *page) distinct(seen *[]bool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !p.indexed {
			for i := 0; i < p.present && yield(p.values.at(i)); i++ {
			}
			return
		}
		marks := resized(*seen, p.values.len())
		clear(marks)
		*seen = marks
		for _, index := range p.indexes {
			marks[index] = true
		}
		for index, marked := range marks {
			if marked && !yield(p.values.at(index)) {
				return
			}
		}
	}
}

// nans counts the NaNs in a page of floats.
func (p *page) nans() (n int64) {
	for i := range p.present {
		if p.indexed {
			i = int(p.indexes[i])
		}
		if isNaN(p.values.at(i)) {
			n++
		}
	}
	return n
}

// run is some consecutive levels of a page, and the values that go with them.
type run struct{ firstLevel, endLevel, firstValue, endValue int }

// walker cuts a page into runs.
type walker struct {
	page          *page
	maxDefinition uint8
	level, value  int
	// started counts the rows that start before level.
	started int64
}

func (p *page) walk(l *leaf) walker {
	return walker{page: p, maxDefinition: l.maxDefinition, started: p.row}
}

func (w *walker) done() bool { return w.level == w.page.count }

// row is the row that the next level belongs to.
func (w *walker) row() int64 {
	if w.page.startsRow(w.level) {
		return w.started
	}
	return w.started - 1
}

// advance returns the run up to the start of a row: of until, or of the first one past that many levels.
func (w *walker) advance(until int64, levels int) run {
	p, r := w.page, run{firstLevel: w.level, firstValue: w.value}
	if len(p.repetition) == 0 {
		rows := min(until-w.started, int64(levels), int64(p.count-w.level))
		w.level, w.started = w.level+int(rows), w.started+rows
	}
	for ; w.level < len(p.repetition); w.level++ {
		if p.repetition[w.level] != 0 {
			continue
		}
		if w.started >= until || w.level-r.firstLevel >= levels {
			break
		}
		w.started++
	}
	if p.present == p.count {
		w.value = w.level
	} else {
		w.value += bytes.Count(p.definition[r.firstLevel:w.level], []byte{w.maxDefinition})
	}
	r.endLevel, r.endValue = w.level, w.value
	return r
}

// addLevels adds the levels of another page's run, and counts its values.
func (p *page) addLevels(from *page, r run) {
	if len(from.repetition) > 0 {
		p.repetition = append(p.repetition, from.repetition[r.firstLevel:r.endLevel]...)
	}
	if len(from.definition) > 0 {
		p.definition = append(p.definition, from.definition[r.firstLevel:r.endLevel]...)
	}
	p.count, p.present = p.count+r.endLevel-r.firstLevel, p.present+r.endValue-r.firstValue
}
