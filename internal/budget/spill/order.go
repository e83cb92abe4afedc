package spill

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	// OrderBytes is the memory that Order takes for each key.
	OrderBytes = 36
	// A window is windowBytes of a key, and then a byte that counts what the key has from their start, up to 8.
	windowBytes = 7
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
	sortItems(items, make([]item, count), key, 0)
	for i, it := range items {
		order[i] = it.number
	}
	return order
}

// item stands for a key by a window of it, so that sorting seldom has to reach for the key itself.
type item struct {
	window uint64
	number int32
}

// window compares as keys do, unless they agree in their first windowBytes and both go on.
func window(key []byte) uint64 {
	if len(key) > windowBytes {
		return binary.BigEndian.Uint64(key)&^0xff | (windowBytes + 1)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:]) | uint64(len(key))
}

func goesOn(window uint64) bool { return window&0xff > windowBytes }

// sortItems sorts items whose keys agree in their first depth bytes.
func sortItems(items, scratch []item, key func(int32) []byte, depth int) {
	if len(items) <= fewKeys || depth > deepest {
		slices.SortStableFunc(items, func(a, b item) int {
			return bytes.Compare(key(a.number)[depth:], key(b.number)[depth:])
		})
		return
	}
	for i := range items {
		items[i].window = window(key(items[i].number)[depth:])
	}
	sortWindows(items, scratch)
	for len(items) > 0 {
		tied := 1
		for tied < len(items) && items[tied].window == items[0].window {
			tied++
		}
		if tied > 1 && goesOn(items[0].window) {
			sortItems(items[:tied], scratch, key, depth+windowBytes)
		}
		items = items[tied:]
	}
}

// sortWindows is a radix sort, by only those bytes in which the windows differ.
func sortWindows(items, scratch []item) {
	var differing uint64
	for _, it := range items {
		differing |= it.window ^ items[0].window
	}
	from, to := items, scratch[:len(items)]
	for shift := 0; shift < 64; shift += 8 {
		if byte(differing>>shift) == 0 {
			continue
		}
		var starts [256]int32
		for _, it := range from {
			starts[byte(it.window>>shift)]++
		}
		var next int32
		for digit, count := range starts {
			starts[digit], next = next, next+count
		}
		for _, it := range from {
			digit := byte(it.window >> shift)
			to[starts[digit]] = it
			starts[digit]++
		}
		from, to = to, from
	}
	copy(items, from)
}
