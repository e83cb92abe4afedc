package splice

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// No file can be made to fill one stretch of a dictionary's slots, since these are secret.
var (
	dictionarySeed   = maphash.MakeSeed()
	dictionaryFactor = rand.Uint64() | 1
)

const (
	// A dictionary starts with fewestSlots, and keeps about half of them free. Up to cachedSlots stay in the cache.
	fewestSlots = 1 << 10
	cachedSlots = 16 << 10
	// lookahead is how many values are looked up together.
	lookahead = 128
	// unknown stands for a number that has not been looked up.
	unknown = -1
)

// dictionary numbers the distinct values of a column chunk.
type dictionary struct {
	entries values
	// limit bounds the size of the entries.
	limit int
	// slots is a hash table of the entries' numbers, plus one. Unlike a map it holds no copy of a value.
	slots []int32
	// renumbered gives our number for each entry of the dictionary that pages now come with.
	renumbered []int32
	// fresh is scratch space, and touched keeps the compiler from dropping the reads of touch.
	fresh   []int32
	touched byte

	// count and plainBytes are of all the values numbered, as they would be without a dictionary.
	count, plainBytes int
}

func (d *dictionary) reset(width, limit int) {
	d.entries.reset(width)
	d.resize(fewestSlots)
	d.limit, d.count, d.plainBytes = limit, 0, 0
	d.nextSource()
}

func (d *dictionary) resize(slots int) {
	d.slots = resized(d.slots, slots)
	clear(d.slots)
	for number := range d.entries.len() {
		at := hashEntry(d.entries.at(number)) & uint32(slots-1)
		for d.slots[at] != 0 {
			at = (at + 1) & uint32(slots-1)
		}
		d.slots[at] = int32(number) + 1
	}
}

// nextSource says that indexed pages will refer to another dictionary from now on.
func (d *dictionary) nextSource() { d.renumbered = d.renumbered[:0] }

// number appends the numbers of a page's values from first up to end. It reports false, with
// indexes as they were, if the dictionary is full.
func (d *dictionary) number(indexes []int32, p *page, first, end int) ([]int32, bool) {
	had := len(indexes)
	indexes = slices.Grow(indexes, end-first)[:had+end-first]
	added := indexes[had:]
	var fits bool
	if p.indexed {
		fits = d.renumber(added, p.values, p.indexes[first:end])
	} else {
		for i := range added {
			added[i] = int32(first + i)
		}
		fits = d.findAll(p.values, added)
	}
	if !fits {
		return indexes[:had], false
	}
	d.count, d.plainBytes = d.count+len(added), d.plainBytes+d.entries.sizeOf(added)
	return indexes, true
}

// renumber looks each entry of another dictionary up only once.
func (d *dictionary) renumber(ours []int32, entries *values, theirs []int32) bool {
	for len(d.renumbered) < entries.len() {
		d.renumbered = append(d.renumbered, unknown)
	}
	renumbered, fresh := d.renumbered, d.fresh[:0]
	for _, index := range theirs {
		if renumbered[index] == unknown {
			renumbered[index], fresh = 0, append(fresh, index)
		}
	}
	d.fresh = fresh
	found := append(ours[:0], fresh...)
	if !d.findAll(entries, found) {
		d.nextSource()
		return false
	}
	for i, index := range fresh {
		renumbered[index] = found[i]
	}
	gather(ours, renumbered, theirs)
	return true
}

// findAll replaces indexes into a list with the numbers of those values. It reports false if a new one does not fit.
func (d *dictionary) findAll(list *values, indexes []int32) bool {
	var room [lookahead]uint32
	for batch := range slices.Chunk(indexes, lookahead) {
		hashes := room[:len(batch)]
		var fits bool
		switch list.width {
		case 4:
			fits = findWords(d, arrow.GetData[uint32](list.data), batch, hashes)
		case 8:
			fits = findWords(d, arrow.GetData[uint64](list.data), batch, hashes)
		default:
			fits = d.findBytes(list, batch, hashes)
		}
		if !fits {
			return false
		}
		if 2*d.entries.len() > len(d.slots) {
			d.resize(4 * len(d.slots))
		}
	}
	return true
}

// findBytes is findAll for one batch, with room for its hashes.
func (d *dictionary) findBytes(list *values, batch []int32, hashes []uint32) bool {
	for i, index := range batch {
		hashes[i] = hashEntry(list.at(int(index)))
	}
	d.touch(hashes)
	for i, index := range batch {
		value := list.at(int(index))
		slot := d.slot(value, hashes[i])
		if *slot == 0 && !d.insert(slot, value) {
			return false
		}
		batch[i] = *slot - 1
	}
	return true
}

// findWords is findBytes for values that fit in a register, which it compares without a call.
func findWords[T uint32 | uint64](d *dictionary, words []T, batch []int32, hashes []uint32) bool {
	for i, index := range batch {
		hashes[i] = hashWordEntry(uint64(words[index]))
	}
	d.touch(hashes)
	slots, last, entries := d.slots, uint32(len(d.slots)-1), arrow.GetData[T](d.entries.data)
	for i, index := range batch {
		at := hashes[i] & last
		for slots[at] != 0 && entries[slots[at]-1] != words[index] {
			at = (at + 1) & last
		}
		if slots[at] == 0 {
			if !d.insert(&slots[at], arrow.GetBytes(words[index:index+1])) {
				return false
			}
			entries = arrow.GetData[T](d.entries.data)
		}
		batch[i] = slots[at] - 1
	}
	return true
}

// insert gives a new value the next number, in its empty slot, and reports whether it fits.
func (d *dictionary) insert(slot *int32, value []byte) bool {
	if len(d.entries.data)+len(value) > d.limit {
		return false
	}
	d.entries.add(value)
	*slot = int32(d.entries.len())
	return true
}

// touch brings the slots of some hashes, and their entries, into the processor's cache. No read here waits for
// another value's, so the processor makes many at once, where a lookup would wait for each in turn.
func (d *dictionary) touch(hashes []uint32) {
	if len(d.slots) <= cachedSlots {
		return
	}
	slots, entries, sum := d.slots, &d.entries, byte(0)
	var numbers [lookahead]int32
	for i, hash := range hashes {
		numbers[i] = slots[hash&uint32(len(slots)-1)]
	}
	for _, number := range numbers[:len(hashes)] {
		sum += entries.data[entries.offset(int(max(number-1, 0)))]
	}
	d.touched = sum
}

func hashEntry(value []byte) uint32 {
	switch len(value) {
	case 1:
		return hashWordEntry(uint64(value[0]))
	case 4:
		return hashWordEntry(uint64(little.Uint32(value)))
	case 8:
		return hashWordEntry(little.Uint64(value))
	}
	return uint32(maphash.Bytes(dictionarySeed, value))
}

func hashWordEntry(word uint64) uint32 { return uint32(scramble(word * dictionaryFactor)) }

// slot returns the slot that holds a value's number, or else the empty one that would.
func (d *dictionary) slot(value []byte, hash uint32) *int32 {
	slots, last := d.slots, uint32(len(d.slots)-1)
	at := hash & last
	for slots[at] != 0 && !bytes.Equal(d.entries.at(int(slots[at]-1)), value) {
		at = (at + 1) & last
	}
	return &slots[at]
}

func (d *dictionary) has(value []byte) bool { return *d.slot(value, hashEntry(value)) != 0 }

// pays reports whether the values so far take clearly less room with the dictionary than without.
func (d *dictionary) pays() bool {
	indexBytes := d.count * bits.Len(uint(d.entries.len())) / 8
	return len(d.entries.data)+indexBytes < d.plainBytes*3/4
}

// hopeless reports whether values repeat so seldom that they must come from a set of about a million or more.
func (d *dictionary) hopeless() bool {
	return d.count >= 8<<10 && d.count-d.entries.len() < d.count/200
}
