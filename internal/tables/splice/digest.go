package splice

import (
	"bytes"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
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
	plain           values
	hashes, entries []uint64
	kept            page
}

func (s *digester) add(d *digest, p *page) {
	_, _ = d.repetition.Write(p.repetition) // a hash takes any bytes
	_, _ = d.definition.Write(p.definition)
	switch {
	case p.values.width == 0:
		_, _ = d.values.Write(arrow.GetBytes(s.hashesOf(p)))
	case !p.indexed:
		_, _ = d.values.Write(p.values.data)
	default:
		for indexes := range slices.Chunk(p.indexes, p.step(16<<10)) {
			s.plain.reset(p.values.width)
			s.plain.gather(p.values, indexes)
			_, _ = d.values.Write(s.plain.data)
		}
	}
}

// hashesOf returns the hash of each of a page's byte arrays. A small dictionary's entries are hashed only once.
func (s *digester) hashesOf(p *page) []uint64 {
	s.hashes = resized(s.hashes, p.present)
	switch {
	case !p.indexed:
		hashEach(s.hashes, p.values)
	case p.values.len() < p.present/2:
		s.entries = resized(s.entries, p.values.len())
		hashEach(s.entries, p.values)
		gather(s.hashes, s.entries, p.indexes)
	default:
		for i, index := range p.indexes {
			s.hashes[i] = xxhash.Sum64(p.values.at(int(index)))
		}
	}
	return s.hashes
}

func hashEach(hashes []uint64, list *values) {
	for i := range hashes {
		hashes[i] = xxhash.Sum64(list.at(i))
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
	if l.maxRepetition == 0 && p.present == p.count && of.live != nil && p.row >= of.first && p.row+p.rows() <= of.end {
		kept.keepLive(p, of.live[p.row-of.first:][:p.count])
		s.add(d, kept)
		return
	}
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

// keepLive gives p the live rows of a page that has one value for each row.
func (p *page) keepLive(from *page, live []byte) {
	indexes, count := resized(p.indexes, len(live)), 0
	for row, stays := range live {
		indexes[count] = int32(row)
		count += int(stays)
	}
	p.indexes, p.present = indexes[:count], count
	if from.indexed {
		gather(p.indexes, from.indexes, p.indexes)
	}
	p.definition = append(p.definition, from.definition[:min(count, len(from.definition))]...)
}
