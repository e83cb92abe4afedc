package spill

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
)

const (
	// OrderBytes is the memory that Order takes for each key.
	OrderBytes = 52
	// A window is windowBytes of a key, and then a byte that counts what the key has from their start, up to 16.
	windowBytes = 15
	// Up to fewKeys, or past deepest bytes, comparing keys is quicker than counting their bytes.
	fewKeys = 24
	deepest = 256
)

// Order returns the numbers below count in the order of their keys. Those with equal keys keep their own order.
func Order(count int, key func(number int32) []byte) []int32 {
	order, ascending := make([]int32, count), true
	for i := range int32(count) {
		order[i] = i
		ascending = ascending && (i == 0 || bytes.Compare(key(i-1), key(i)) <= 0)
	}
	if ascending {
		return order
	}
	items := make([]item, count)
	for i := range items {
		items[i].number = int32(i)
	}
	sortItems(items, make([]item, count), key, sharedBytes(count, key))
	for i, it := range items {
		order[i] = it.number
	}
	return order
}

// sharedBytes is the length of the prefix that all the keys have. There is at least one.
func sharedBytes(count int, key func(int32) []byte) int {
	shared := key(0)
	for i := int32(1); int(i) < count && len(shared) > 0; i++ {
		for other := key(i); !bytes.HasPrefix(other, shared); {
			shared = shared[:min(len(shared)-1, len(other), deepest)]
		}
	}
	return len(shared)
}

// item stands for a key by a window of it, so that sorting seldom has to reach for the key itself.
type item struct {
	window window
	number int32
}

// window compares as keys do, unless they agree in their first windowBytes and both go on.
type window [2]uint64

func windowOf(key []byte) window {
	var padded [windowBytes + 1]byte
	padded[windowBytes] = byte(copy(padded[:], key))
	return window{binary.BigEndian.Uint64(padded[:]), binary.BigEndian.Uint64(padded[8:])}
}

func (w window) goesOn() bool { return w[1]&0xff > windowBytes }

// sortItems sorts items whose keys agree in their first depth bytes.
func sortItems(items, scratch []item, key func(int32) []byte, depth int) {
	if len(items) <= fewKeys || depth > deepest {
		slices.SortStableFunc(items, func(a, b item) int {
			return bytes.Compare(key(a.number)[depth:], key(b.number)[depth:])
		})
		return
	}
	for i := range items {
		items[i].window = windowOf(key(items[i].number)[depth:])
	}
	sortByWord(items, scratch, 0)
	for half := range ties(items, 0) {
		sortByWord(half, scratch, 1)
		for whole := range ties(half, 1) {
			if whole[0].window.goesOn() {
				sortItems(whole, scratch, key, depth+windowBytes)
			}
		}
	}
}

// ties yields each stretch of several items that agree in one word of their windows.
func ties(items []item, word int) iter.Seq[[]item] {
	return func(yield func([]item) bool) {
		for start, end := 0, 0; start < len(items); start = end {
			for end < len(items) && items[end].window[word] == items[start].window[word] {
				end++
			}
			if end-start > 1 && !yield(items[start:end]) {
				return
			}
		}
	}
}

// sortByWord is a radix sort by one word of the windows, and by only those of its bytes in which they differ.
func sortByWord(items, scratch []item, word int) {
	if len(items) <= fewKeys {
		slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(a.window[word], b.window[word]) })
		return
	}
	var differing uint64
	for i := range items {
		differing |= items[i].window[word] ^ items[0].window[word]
	}
	from, to := items, scratch[:len(items)]
	for shift := 0; shift < 64; shift += 8 {
		if byte(differing>>shift) == 0 {
			continue
		}
		var starts [256]int32
		for i := range from {
			starts[byte(from[i].window[word]>>shift)]++
		}
		var next int32
		for digit, count := range starts {
			starts[digit], next = next, next+count
		}
		for i := range from {
			digit := byte(from[i].window[word] >> shift)
			to[starts[digit]] = from[i]
			starts[digit]++
		}
		from, to = to, from
	}
	copy(items, from)
}
