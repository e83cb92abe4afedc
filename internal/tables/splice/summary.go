package splice

import (
	"slices"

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
