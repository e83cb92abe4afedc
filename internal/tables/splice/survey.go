package splice

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/cespare/xxhash/v2"
	"github.com/parquet-go/parquet-go/format"
)

// Survey measures rows that come through Arrow.
type Survey struct {
	leaves []leaf
	// tallies is nil if only the rows are to be compared.
	tallies []tally
	rows    int64
	// sum adds up a hash of each row, so it does not depend on their order, and chain does.
	sum, chain uint64
}

// NewSurvey starts with no rows.
func (l *Layout) NewSurvey() *Survey {
	return &Survey{leaves: l.empty.leaves, tallies: make([]tally, len(l.empty.leaves))}
}

// NewRowSurvey is NewSurvey for a caller that needs only SameRows.
func (l *Layout) NewRowSurvey() *Survey { return &Survey{leaves: l.empty.leaves} }

// Add takes a batch with the schema of the layout.
func (s *Survey) Add(batch arrow.RecordBatch) error { return s.AddLive(batch, 0, nil) }

// AddLive takes a batch whose first row has a position. SameRows leaves out the rows at the dropped positions.
func (s *Survey) AddLive(batch arrow.RecordBatch, first int64, dropped *roaring64.Bitmap) error {
	if batch.NumRows() == 0 {
		return nil
	}
	pages, err := shred(s.leaves, batch)
	if err != nil {
		return err
	}
	hashes := make([]uint64, batch.NumRows())
	for i := range pages {
		if s.tallies != nil {
			s.leaves[i].measure(&s.tallies[i], &pages[i], nil)
		}
		hashRows(hashes, &s.leaves[i], &pages[i])
	}
	for row, hash := range hashes {
		if dropped == nil || !dropped.Contains(uint64(first)+uint64(row)) {
			s.sum, s.chain, s.rows = s.sum+hash, stir(s.chain, hash), s.rows+1
		}
	}
	return nil
}

// hashRows stirs a plain page into the hashes of its rows.
func hashRows(hashes []uint64, l *leaf, p *page) {
	if l.maxRepetition == 0 && p.present == p.count {
		hashDense(hashes, p.values)
		return
	}
	row, value := -1, 0
	for level := range p.count {
		var item uint64
		if p.startsRow(level) {
			row++
		} else {
			item = uint64(p.repetition[level]) << 8
		}
		if l.maxDefinition > 0 && p.definition[level] != l.maxDefinition {
			item += uint64(p.definition[level]) + 1
		} else {
			item += hashValue(p.values.at(value))
			value++
		}
		hashes[row] = stir(hashes[row], item)
	}
}

// hashDense is hashRows for a page with one value in each row.
func hashDense(hashes []uint64, list *values) {
	switch list.width {
	case 4:
		for row, word := range arrow.GetData[uint32](list.data) {
			hashes[row] = stir(hashes[row], hashWord(uint64(word), 4))
		}
	case 8:
		for row, word := range arrow.GetData[uint64](list.data) {
			hashes[row] = stir(hashes[row], hashWord(word, 8))
		}
	default:
		for row := range hashes {
			hashes[row] = stir(hashes[row], hashValue(list.at(row)))
		}
	}
}

func hashValue(value []byte) uint64 {
	switch len(value) {
	case 1:
		return hashWord(uint64(value[0]), 1)
	case 4:
		return hashWord(uint64(little.Uint32(value)), 4)
	case 8:
		return hashWord(little.Uint64(value), 8)
	}
	return xxhash.Sum64(value)
}

// hashWord adds a number of its own for each size, so that no short value hashes as a level or as a longer one does.
func hashWord(word, size uint64) uint64 { return scramble(word + size*0x243f6a8885a308d3) }

// scramble gives each word another, in which every bit depends on all of its own.
func scramble(word uint64) uint64 {
	word = (word ^ word>>30) * 0xbf58476d1ce4e5b9
	word = (word ^ word>>27) * 0x94d049bb133111eb
	return word ^ word>>31
}

func stir(hash, item uint64) uint64 {
	stirred := (hash ^ item) * 0x9e3779b97f4a7c15
	return stirred ^ stirred>>29
}

// Summary describes the rows so far. Its SameRows compares it with another survey's.
func (s *Survey) Summary() *Summary { return s.summary(s.tallies) }

// Stated is Summary with the bounds that a Writer would state.
func (s *Survey) Stated() *Summary {
	tallies := slices.Clone(s.tallies)
	for i := range tallies {
		tallies[i] = s.leaves[i].stated(s.leaves[i].coverZeros(tallies[i]))
	}
	return s.summary(tallies)
}

func (s *Survey) summary(tallies []tally) *Summary {
	summary := newSummary(&format.FileMetaData{NumRows: s.rows}, s.leaves, tallies, nil)
	summary.digests = [][3]uint64{{s.chain}}
	return summary
}

// SameRows reports whether two surveys saw the same rows, in any order.
func (s *Survey) SameRows(other *Survey) bool { return s.rows == other.rows && s.sum == other.sum }
