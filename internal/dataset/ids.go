package dataset

import (
	"hash/maphash"
	"slices"
)

var idSeed = maphash.MakeSeed()

// placed is where a row came from, and its position in the batch's nth file.
type placed struct {
	origin
	file, position int32
}

// idSet holds the place of the latest row for each id. A map would do the same, but for millions of ids it
// took longer than the rest of a load, since it hashes each again as it grows and is full of pointers to trace.
// The zero value is empty.
type idSet struct {
	text    []byte
	entries []idEntry
	inputs  []*inputName
	// slots is a hash table that is at most half full.
	slots []idSlot
	count int
}

// idEntry is a placed without pointers. Its id ends at end in the text, and starts where the last entry's ends.
type idEntry struct {
	end            int
	number         int64
	file, position int32
	input          int32
	present        bool
}

// idSlot counts entries from one, and so is free if that is zero.
type idSlot struct{ hash, entry uint32 }

func (s *idSet) start(entry int) int {
	if entry == 0 {
		return 0
	}
	return s.entries[entry-1].end
}

// entry returns the entry of an id, and adds one that is not present if there is none.
func (s *idSet) entry(id string) *idEntry {
	if 2*len(s.entries) >= len(s.slots) {
		s.grow()
	}
	hash, last := uint32(maphash.String(idSeed, id)), uint32(len(s.slots)-1)
	at := hash & last
	for ; s.slots[at].entry != 0; at = (at + 1) & last {
		n := int(s.slots[at].entry - 1)
		if s.slots[at].hash == hash && string(s.text[s.start(n):s.entries[n].end]) == id {
			return &s.entries[n]
		}
	}
	s.text = append(s.text, id...)
	s.entries = append(s.entries, idEntry{end: len(s.text)})
	s.slots[at] = idSlot{hash, uint32(len(s.entries))}
	return &s.entries[len(s.entries)-1]
}

func (s *idSet) grow() {
	old := s.slots
	s.slots = make([]idSlot, max(2*len(old), 8))
	s.entries, s.text = slices.Grow(s.entries, len(s.entries)), slices.Grow(s.text, len(s.text))
	last := uint32(len(s.slots) - 1)
	for _, slot := range old {
		if slot.entry == 0 {
			continue
		}
		at := slot.hash & last
		for s.slots[at].entry != 0 {
			at = (at + 1) & last
		}
		s.slots[at] = slot
	}
}

func (s *idSet) placeOf(e *idEntry) (_ placed, present bool) {
	if !e.present {
		return placed{}, false
	}
	return placed{origin{s.inputs[e.input], e.number}, e.file, e.position}, true
}

// get returns the place of an id that is present.
func (s *idSet) get(id string) placed {
	place, _ := s.placeOf(s.entry(id))
	return place
}

// put returns the place that the id had before.
func (s *idSet) put(id string, place placed) (earlier placed, had bool) {
	if len(s.inputs) == 0 || s.inputs[len(s.inputs)-1] != place.input {
		s.inputs = append(s.inputs, place.input)
	}
	e := s.entry(id)
	earlier, had = s.placeOf(e)
	*e = idEntry{e.end, place.number, place.file, place.position, int32(len(s.inputs) - 1), true}
	if !had {
		s.count++
	}
	return earlier, had
}

// remove returns the place that the id had.
func (s *idSet) remove(id string) (earlier placed, had bool) {
	e := s.entry(id)
	earlier, had = s.placeOf(e)
	e.present = false
	if had {
		s.count--
	}
	return earlier, had
}

// list returns the ids that are present.
func (s *idSet) list() []string {
	text, ids := string(s.text), make([]string, 0, s.count)
	for n, e := range s.entries {
		if e.present {
			ids = append(ids, text[s.start(n):e.end])
		}
	}
	return ids
}
