package compact

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/graphkeep/graphkeep/internal/tables"
)

// merged is the files of one Output, and its parts.
type merged struct {
	files []*tables.File
	parts []tables.Sorted
}

// place adds a row of the output, counted through all its files, to a set.
func (m *merged) place(row int64, into tables.Positions) {
	rest := m.files
	for len(rest) > 1 && row >= rest[0].Rows {
		row, rest = row-rest[0].Rows, rest[1:]
	}
	into.Add(rest[0].Path, row)
}

// destination is where the surviving rows of a source went.
type destination struct {
	*merged
	// offset is the number of its first one among the rows that the merge read and did not drop.
	offset int64
	// dropped and matched are as in Source.
	dropped, matched *roaring64.Bitmap
}

// move returns some rows under the places that they have after the merges. It reads each sort's places once.
func (r *rebase) move(ctx context.Context, rows tables.Positions) (tables.Positions, error) {
	moved, sorted := tables.Positions{}, map[*merged]*roaring64.Bitmap{}
	for path, positions := range rows {
		to, isSource := r.moved[path]
		if !isSource {
			moved[path] = positions
			continue
		}
		if len(to.parts) > 0 && sorted[to.merged] == nil {
			sorted[to.merged] = roaring64.New()
		}
		for position := range roaring64.Values(roaring64.AndNot(positions, to.dropped)) {
			number := to.offset + int64(position-to.dropped.Rank(position))
			if len(to.parts) > 0 {
				sorted[to.merged].Add(uint64(number))
			} else {
				to.place(number, moved)
			}
		}
	}
	for output, numbers := range sorted {
		places, err := r.table.MoveRows(ctx, output.parts, numbers)
		if err != nil {
			return nil, err
		}
		for _, row := range places {
			output.place(row, moved)
		}
	}
	return moved, nil
}

// carryDeletes replaces the remaining delete files that name a merge's source, such as those which
// landed during the merge. Each row that they take has a known new place, or was dropped.
func (r *rebase) carryDeletes(ctx context.Context) error {
	var sources []*tables.File
	partitions := map[tables.Partition][]*tables.File{}
	for _, file := range r.contents.Fragments {
		partitions[file.Partition] = append(partitions[file.Partition], file)
		if r.change.Remove[file.Path] {
			sources = append(sources, file)
		}
	}
	remaining := slices.DeleteFunc(tables.Covering(r.contents.Deletes, sources), r.removes)
	for _, deletes := range byPartition(remaining) {
		if r.table.Version().HasVectors() && slices.ContainsFunc(deletes, func(f *tables.File) bool { return !f.Vector() }) {
			// Such a file may name other data files too, whose rows must join their vectors.
			partition := deletes[0].Partition
			deletes = slices.DeleteFunc(slices.Clone(r.contents.Deletes), func(f *tables.File) bool {
				return f.Partition != partition || !f.Positional() || r.removes(f)
			})
		}
		if err := r.carry(ctx, deletes, partitions[deletes[0].Partition]); err != nil {
			return err
		}
	}
	return nil
}

// carry deals with delete files of one partition, which has those data files.
func (r *rebase) carry(ctx context.Context, deletes, data []*tables.File) error {
	read, err := r.table.ReadDeletes(ctx, deletes)
	if err != nil {
		return err
	}
	if err := r.table.CheckDeletes(ctx, read, data); err != nil {
		return err
	}
	applied := tables.Applied(read, data)
	replaced := func(f *tables.File) bool { return r.change.Remove[f.Path] && applied[f.Path] != nil }
	// A vector goes with its data file, even if it takes no row.
	if !slices.ContainsFunc(data, replaced) && !r.table.Version().HasVectors() {
		return nil
	}
	carried, err := r.move(ctx, applied)
	if err != nil {
		return err
	}
	written, err := r.table.WriteDeletes(ctx, r.stage, deletes[0], carried)
	r.change.Add = append(r.change.Add, tables.Additions(written...)...)
	for _, file := range deletes {
		r.change.Remove[file.ID()] = true
	}
	return err
}
