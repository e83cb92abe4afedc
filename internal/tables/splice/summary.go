package splice

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/cespare/xxhash/v2"
	"github.com/parquet-go/parquet-go/format"
)

// Summary describes a set of rows, and the file that holds them if there is one.
type Summary struct {
	Rows    int64
	Columns []Column
	// Offsets are where the row groups start.
	Offsets []int64

	digests [][3]uint64
}

// Column describes one column's values.
type Column struct {
	ID int
	// Nested holds for a column inside a struct, and Repeated for one inside a list or a map.
	Nested, Repeated bool
	Bytes            int64
	// Count includes the nulls and the NaNs.
	Count, Nulls, NaNs int64
	// Least and Greatest are in Iceberg's binary form, or nil. They leave NaNs out.
	Least, Greatest []byte
}

func newSummary(footer *format.FileMetaData, leaves []leaf, tallies []tally, digests []digest) *Summary {
	s := &Summary{Rows: footer.NumRows, Columns: make([]Column, len(leaves))}
	for i, t := range tallies {
		l := &leaves[i]
		s.Columns[i] = Column{
			ID: fieldID(l.element()), Nested: len(l.nodes) > 1, Repeated: l.maxRepetition > 0,
			Count: t.count, Nulls: t.nulls, NaNs: t.nans, Least: l.serialize(t.least), Greatest: l.serialize(t.greatest),
		}
	}
	for _, group := range footer.RowGroups {
		s.Offsets = append(s.Offsets, group.FileOffset)
		for i := range group.Columns {
			s.Columns[i].Bytes += group.Columns[i].MetaData.TotalCompressedSize
		}
	}
	for i := range digests {
		s.digests = append(s.digests, digests[i].sum())
	}
	return s
}

// SameRows reports whether a file's audit found the live rows that its writer was given, in their order.
func (s *Summary) SameRows(written *Summary) bool {
	return s.Rows == written.Rows && slices.Equal(s.digests, written.digests)
}

// Survey measures rows that come through Arrow.
type Survey struct {
	leaves  []leaf
	tallies []tally
	rows    int64
	// sum adds up a hash of each row, so it does not depend on their order, and chain does.
	sum, chain uint64
}

// NewSurvey starts with no rows.
func (l *Layout) NewSurvey() *Survey {
	return &Survey{leaves: l.empty.leaves, tallies: make([]tally, len(l.empty.leaves))}
}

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
		s.leaves[i].measure(&s.tallies[i], &pages[i], nil)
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
			item += xxhash.Sum64(p.values.at(value))
			value++
		}
		hashes[row] = stir(hashes[row], item)
	}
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
