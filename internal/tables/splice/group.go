package splice

import (
	"context"
	"errors"
	"math"
)

// tolerance is how much larger than its sources a row group may be before the writer works harder.
const tolerance = 1.02

// group is the encoded columns of a row group.
type group []chunk

func (g group) size() (bytes float64) {
	for i := range g {
		bytes += float64(g[i].size())
	}
	return bytes
}

// allowance is the size that pieces should stay within.
func allowance(pieces []piece) (bytes float64) {
	for _, p := range pieces {
		if p.allowance == 0 {
			return math.Inf(1)
		}
		bytes += p.allowance * p.share()
	}
	return bytes * tolerance
}

// encodeGroups makes one row group of pieces, unless that is larger than their sources were.
// Joined, pieces with different values need a wider dictionary than each had, or overflow it.
// Then each piece stays a row group of its own, if that is smaller.
func (w *Writer) encodeGroups(ctx context.Context, pieces []piece) ([]group, error) {
	joined, err := w.encodeGroup(ctx, pieces, w.efforts, w.read)
	if err != nil || len(pieces) == 1 || joined.size() <= allowance(pieces) {
		return []group{joined}, err
	}
	var apart []group
	var size float64
	for i := range pieces {
		g, err := w.encodeGroup(ctx, pieces[i:i+1], w.firstEfforts(), nil)
		if errors.Is(err, errOutgrown) {
			return []group{joined}, nil
		}
		if err != nil {
			return nil, err
		}
		apart, size = append(apart, g), size+g.size()
		if size*tolerance >= joined.size() {
			return []group{joined}, nil
		}
	}
	return apart, nil
}

// encodeGroup gives each column its effort. If the whole has grown, it tries harder on the
// columns that did, and notes in efforts what served them best.
func (w *Writer) encodeGroup(ctx context.Context, pieces []piece, efforts []effort, read []digest) (group, error) {
	g, room := make(group, len(w.leaves)), roomFor(pieces)
	newJoin := func(worker *worker, column int, e effort) *join {
		return &join{worker: worker, leaf: &w.leaves[column], column: column, options: &w.options, effort: e}
	}
	sizes := make([]float64, len(g))
	for _, p := range pieces {
		for column := range sizes {
			sizes[column] += p.sourceBytes(column) + p.stagedBytes(column)
		}
	}
	err := eachColumn(ctx, sizes, func(ctx context.Context, worker *worker, column int) (err error) {
		j := newJoin(worker, column, efforts[column])
		if read != nil {
			j.digest = &read[column]
		}
		g[column], err = j.run(ctx, pieces, room)
		if errors.Is(err, errOutgrown) && j.effort != hardIndexed {
			j.effort = hardIndexed
			g[column], err = j.run(ctx, pieces, room)
		}
		return err
	})
	if err != nil || g.size() <= allowance(pieces) {
		return g, err
	}
	return g, eachColumn(ctx, sizes, func(ctx context.Context, worker *worker, column int) error {
		var before float64
		for _, p := range pieces {
			before += p.sourceBytes(column)
		}
		tried := efforts[column]
		for _, e := range []effort{hardIndexed, hardPlain} {
			if e == tried || float64(g[column].size()) <= before {
				continue
			}
			// A try is of no use once it is larger than the chunk that it would replace.
			other, err := newJoin(worker, column, e).run(ctx, pieces, newRoom(g[column].size()))
			if errors.Is(err, errOutgrown) {
				continue
			}
			if err != nil {
				return err
			}
			if other.size() < g[column].size() {
				g[column], efforts[column] = other, e
			}
		}
		return nil
	})
}

func (w *Writer) firstEfforts() []effort {
	efforts := make([]effort, len(w.leaves))
	for i := range efforts {
		if w.options.Reencode {
			efforts[i] = patient
		}
	}
	return efforts
}
