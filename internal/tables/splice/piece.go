package splice

import (
	"iter"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/parquet-go/parquet-go/format"
)

// input is consecutive rows on their way into the output: a source's row group, or rows that came through Arrow.
type input struct {
	rows int64
	// dropped holds the positions of the rows to leave out. The first row's is position.
	dropped  *roaring64.Bitmap
	position int64
	// stored is about what the rows will take in the output, and held what they take in memory until then.
	stored, held int64
	// allowance is the rows' share of the file that they come from, or 0 if there is none to compare with.
	allowance float64

	source *Source
	group  *format.RowGroup
	// resumes holds, for each column, the pages in which pieces of the group ended.
	resumes [][]resumePoint

	// staged holds each column's pages, if there is no source.
	staged [][]page
}

// piece is the part of an input that goes into one row group: its rows from first up to end.
type piece struct {
	*input
	first, end int64
	// gaps holds the sorted rows to leave out, which the join goes by.
	gaps []int64
	// live has a 1 for each row that stays, which the digest goes by. It is nil if all stay.
	live []byte
}

func (in *input) cut(first, end int64) piece {
	p := piece{input: in, first: first, end: end}
	if in.dropped == nil {
		return p
	}
	positions := in.dropped.Iterator()
	positions.AdvanceIfNeeded(uint64(in.position + first))
	for positions.HasNext() && positions.PeekNext() < uint64(in.position+end) {
		p.gaps = append(p.gaps, int64(positions.Next())-in.position)
	}
	p.live = liveRows(in.dropped, in.position+first, in.position+end)
	return p
}

func (p piece) kept() int64 { return p.end - p.first - int64(len(p.gaps)) }

// share is the piece's part of its input.
func (p piece) share() float64 { return float64(p.end-p.first) / float64(p.rows) }

// sourceBytes is what one of the output's columns takes in the piece's source, or 0 if that is unknown.
func (p piece) sourceBytes(column int) float64 {
	if p.source == nil || p.source.columns[column].index < 0 {
		return 0
	}
	return p.share() * float64(p.group.Columns[p.source.columns[column].index].MetaData.TotalCompressedSize)
}

// stagedBytes is what the plain values of a column take, if the piece came through Arrow.
func (p piece) stagedBytes(column int) (bytes float64) {
	if p.source != nil {
		return 0
	}
	for _, staged := range p.staged[column] {
		bytes += float64(len(staged.values.data))
	}
	return p.share() * bytes
}

// rowFilter says which rows of a piece stay, for rows that never go back.
type rowFilter struct {
	first, end int64
	gaps       []int64
}

// at reports whether a row stays, and the next row for which that may differ.
func (f *rowFilter) at(row int64) (stays bool, until int64) {
	for len(f.gaps) > 0 && f.gaps[0] < row {
		f.gaps = f.gaps[1:]
	}
	switch {
	case row < f.first:
		return false, f.first
	case row >= f.end:
		return false, math.MaxInt64
	case len(f.gaps) == 0:
		return true, f.end
	case f.gaps[0] == row:
		return false, row + 1
	}
	return true, f.gaps[0]
}

// pages yields the pages of a column that hold the piece's rows, and perhaps others.
func (p piece) pages(d *decoder, l *leaf, column int) iter.Seq2[*page, error] {
	if p.source != nil && p.source.columns[column].series != nil {
		stored := p.source.columns[column]
		return p.filled(p.storedPages(d, l, column), *stored.series, stored.index < 0)
	}
	return p.storedPages(d, l, column)
}

func (p piece) storedPages(d *decoder, l *leaf, column int) iter.Seq2[*page, error] {
	return func(yield func(*page, error) bool) {
		switch {
		case p.source == nil:
			for i := range p.staged[column] {
				staged := &p.staged[column][i]
				if staged.row < p.end && staged.row+staged.rows() > p.first && !yield(staged, nil) {
					return
				}
			}
		case p.source.columns[column].index < 0:
			p.nulls(l, yield)
		default:
			if err := p.decode(d, l, column, yield); err != nil {
				yield(nil, err)
			}
		}
	}
}

var zeros [defaultPageRows]uint8

func (p piece) nulls(l *leaf, yield func(*page, error) bool) {
	for row := p.first; row < p.end; row += int64(len(zeros)) {
		levels := zeros[:min(int64(len(zeros)), p.end-row)]
		nulls := &page{row: row, count: len(levels), definition: levels, values: &values{width: l.width}}
		if l.maxRepetition > 0 {
			nulls.repetition = levels
		}
		if !yield(nulls, nil) {
			return
		}
	}
}

func (p piece) decode(d *decoder, l *leaf, column int, yield func(*page, error) bool) error {
	if err := d.open(p.source, p.group, p.source.columns[column], l); err != nil {
		return err
	}
	// Without these, each piece of a large row group would read it from its start.
	resumes := &p.resumes[column]
	for _, at := range slices.Backward(*resumes) {
		if at.row <= p.first {
			if err := d.resume(at); err != nil {
				return err
			}
			break
		}
	}
	for {
		page, err := d.next()
		if err != nil {
			return err
		}
		if page == nil && d.page.row == p.rows {
			return nil
		}
		if page == nil || page.row+page.rows() > p.rows {
			return unsuited("a column has more or fewer rows than its row group")
		}
		last := page.row+page.rows() > p.end
		if last && page.startsRow(0) && (len(*resumes) == 0 || (*resumes)[len(*resumes)-1].row < page.row) {
			*resumes = append(*resumes, resumePoint{d.stored.offset, page.row})
		}
		if !yield(page, nil) || last {
			return nil
		}
	}
}
