package splice

import (
	"bytes"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/cespare/xxhash/v2"
)

// digest sums up a column's levels and values in order, however they are cut into pages or encoded.
// A writer takes one of the live rows that it reads, and Audit one of the rows that a file holds.
// It chooses the live rows by other code than the join does, so that a fault of one shows.
type digest struct {
	repetition, definition, values xxhash.Digest
}

func newDigests(columns int) []digest {
	digests := make([]digest, columns)
	for i := range digests {
		digests[i].repetition.Reset()
		digests[i].definition.Reset()
		digests[i].values.Reset()
	}
	return digests
}

func (d *digest) sum() [3]uint64 {
	return [3]uint64{d.repetition.Sum64(), d.definition.Sum64(), d.values.Sum64()}
}

// liveRows has a 1 for each position from first up to end that is not dropped. It is nil if none is.
func liveRows(dropped *roaring64.Bitmap, first, end int64) []byte {
	within := roaring64.New()
	within.AddRange(uint64(first), uint64(end))
	within.And(dropped)
	if within.IsEmpty() {
		return nil
	}
	live := bytes.Repeat([]byte{1}, int(end-first))
	for _, position := range within.ToArray() {
		live[position-uint64(first)] = 0
	}
	return live
}

// digester holds the scratch space for adding pages to digests.
type digester struct {
	plain values
	kept  page
}

func (s *digester) add(d *digest, p *page) {
	_, _ = d.repetition.Write(p.repetition) // a hash takes any bytes
	_, _ = d.definition.Write(p.definition)
	if !p.indexed {
		_, _ = d.values.Write(p.values.data)
		return
	}
	step := p.step(64 << 10)
	for first := 0; first < p.present; first += step {
		s.plain.reset(p.values.width)
		s.plain.addFrom(p, first, min(first+step, p.present))
		_, _ = d.values.Write(s.plain.data)
	}
}

// addLive adds the rows of a page that stay in a piece.
func (s *digester) addLive(d *digest, l *leaf, p *page, of piece) {
	if of.live == nil && p.startsRow(0) && p.row >= of.first && p.row+p.rows() <= of.end {
		s.add(d, p)
		return
	}
	kept := &s.kept
	*kept = page{repetition: kept.repetition[:0], definition: kept.definition[:0], indexes: kept.indexes[:0]}
	kept.values, kept.indexed = p.values, true
	row, value := p.row-1, int32(0)
	for level := range p.count {
		if p.startsRow(level) {
			row++
		}
		live := row >= of.first && row < of.end && (of.live == nil || of.live[row-of.first] == 1)
		if live && l.maxRepetition > 0 {
			kept.repetition = append(kept.repetition, p.repetition[level])
		}
		if live && l.maxDefinition > 0 {
			kept.definition = append(kept.definition, p.definition[level])
		}
		if l.maxDefinition > 0 && p.definition[level] != l.maxDefinition {
			continue
		}
		if live && p.indexed {
			kept.indexes = append(kept.indexes, p.indexes[value])
		} else if live {
			kept.indexes = append(kept.indexes, value)
		}
		value++
	}
	kept.present = len(kept.indexes)
	s.add(d, kept)
}
