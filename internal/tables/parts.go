package tables

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/cespare/xxhash/v2"
)

// A large sort is split into parts, each a range or a box of the order's keys, which any process may sort. No rows pass
// between processes: each part reads the sources, and keeps its own. Their files together are one run.

const (
	samplePerPart = 4096
	// PartSpread is how many times its share of the rows a part may get, since keys repeat and a sample errs.
	PartSpread = 2

	resorted Conflict = "another commit changed the table's order while its rows were sorted"
)

// Part is one share of a split sort.
type Part struct {
	Run Run `json:"run"`
	// Of is the number of parts.
	Of int `json:"of"`
	// Its rows lie on the given side of all the Cuts.
	Cuts []Cut `json:"cuts"`
	// Extents is as for a cutter.
	Extents []float64 `json:"extents"`
}

// Cut is one side of a value in one dimension of an order.
type Cut struct {
	Dimension int    `json:"dimension"`
	At        []byte `json:"at"`
	Below     bool   `json:"below"`
}

func (p *Part) holds(row point) bool {
	for _, cut := range p.Cuts {
		if below := bytes.Compare(row[cut.Dimension], cut.At) < 0; below != cut.Below {
			return false
		}
	}
	return true
}

// untie lets a cut fall among the rows of a frequent key. With several dimensions, another one divides them better.
func untie(p point, source int, position int64) point {
	p = clipKeys(p, source, position)
	if len(p) == 1 {
		p[0] = binary.BigEndian.AppendUint64(p[0], rowDigest(source, position))
	}
	return p
}

// Split divides a sort into up to count parts of like size, by a sample of its keys.
// It returns none if nearly all rows have one value in each column to cluster by.
func (t *Table) Split(
	ctx context.Context, sources []*File, dropped Positions, order Order, count int,
) (_ []Part, err error) {
	defer t.describe(&err, "a data file")
	r := rewrite{table: t, sources: sources, dropped: dropped}
	points, err := r.sample(ctx, order, int64(count)*samplePerPart, untie)
	if err != nil || len(points) == 0 {
		return nil, err
	}
	whole := Part{Run: newRun(order), Extents: uncut(order)}
	parts := new(cutter).cut(points, count, whole.Extents).parts(whole)
	if len(parts) == 1 {
		return nil, nil
	}
	for i := range parts {
		parts[i].Of = len(parts)
	}
	return parts, nil
}

// parts returns one for each leaf, given the part that they make up.
func (c *cells) parts(whole Part) []Part {
	if c.below == nil {
		return []Part{whole}
	}
	side := func(below bool, share float64) Part {
		cuts := append(slices.Clone(whole.Cuts), Cut{c.column, c.at, below})
		return Part{Run: whole.Run, Cuts: cuts, Extents: scaled(whole.Extents, c.column, share)}
	}
	return append(c.below.parts(side(true, c.share)), c.above.parts(side(false, 1-c.share))...)
}

// Sorted describes the rows that one call of Arrange wrote. A row's number counts the live rows before it in the sources.
type Sorted struct {
	Rows int64 `json:"rows"`
	// Places is the key of the file that says where each row went, unless there is none.
	Places string `json:"places,omitzero"`

	// The rest is set for a part. Run is its run's id, and Taken is the key of the file of its rows' numbers.
	Run   string `json:"run,omitzero"`
	Taken string `json:"taken,omitzero"`
	// Digest is a sum over its rows, and Whole the same over those of all parts.
	Digest uint64 `json:"digest,omitzero"`
	Whole  uint64 `json:"whole,omitzero"`
}

// CheckParts proves that each live row of a sort is in exactly one of its parts.
func CheckParts(parts []Sorted) error {
	var sum uint64
	for _, part := range parts {
		sum += part.Digest
	}
	if slices.ContainsFunc(parts, func(part Sorted) bool { return part.Whole != sum }) {
		return unproven("the parts of a sort do not hold each of its rows once")
	}
	return nil
}

func rowDigest(source int, position int64) uint64 {
	var row [16]byte
	binary.LittleEndian.PutUint64(row[:], uint64(source))
	binary.LittleEndian.PutUint64(row[8:], uint64(position))
	return xxhash.Sum64(row[:])
}

// narrow drops the rows of other parts, and the sources that hold no others. It returns the numbers of those left.
func (a *arranger) narrow(ctx context.Context, part *Part) (*roaring64.Bitmap, error) {
	if part.Run.Signature != a.order.Signature() {
		return nil, resorted
	}
	own, taken, sorted := Positions{}, roaring64.New(), &a.result.Sorted
	var number uint64
	err := a.eachRow(ctx, a.order, func(source int, position int64, locate func() point) {
		path := a.sources[source].Path
		if a.dropped.Has(path, position) {
			return
		}
		digest := rowDigest(source, position)
		if part.holds(untie(locate(), source, position)) {
			own.Add(path, position)
			taken.Add(number)
			sorted.Digest += digest
		}
		sorted.Whole += digest
		number++
	})
	sorted.Run = part.Run.ID
	a.sources = slices.DeleteFunc(slices.Clone(a.sources), func(f *File) bool { return own[f.Path] == nil })
	for _, source := range a.sources {
		own[source.Path].Flip(0, uint64(source.Rows))
	}
	a.dropped = own
	return taken, err
}
