package compact

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/graphkeep/graphkeep/internal/tables"
)

// destination is where the surviving rows of a source went.
type destination struct {
	// files are its merge's, in whose rows its own start at offset.
	files  []*tables.File
	offset int64
	// dropped and matched are as in Source.
	dropped, matched *roaring64.Bitmap
	// places is as in Output.
	places string
}

// read returns the numbers that some of the source's rows have among those that its merge read and did not drop.
func (d destination) read(positions *roaring64.Bitmap) (rows []int64) {
	for each := roaring64.AndNot(positions, d.dropped).Iterator(); each.HasNext(); {
		position := each.Next()
		rows = append(rows, d.offset+int64(position-d.dropped.Rank(position)))
	}
	return rows
}

// place adds rows of a merge's output, numbered through all its files, to a set.
func place(files []*tables.File, rows []int64, into tables.Positions) {
	for _, row := range rows {
		rest := files
		for len(rest) > 1 && row >= rest[0].Rows {
			row, rest = row-rest[0].Rows, rest[1:]
		}
		into.Add(rest[0].Path, row)
	}
}

// move returns some rows under the places that they have after the merges. It reads each sort's places once.
func (r *rebase) move(ctx context.Context, rows tables.Positions) (tables.Positions, error) {
	moved, unsorted, outputs := tables.Positions{}, map[string][]int64{}, map[string][]*tables.File{}
	for path, positions := range rows {
		switch to, isSource := r.moved[path]; {
		case !isSource:
			moved[path] = positions
		case to.places == "":
			place(to.files, to.read(positions), moved)
		default:
			unsorted[to.places], outputs[to.places] = append(unsorted[to.places], to.read(positions)...), to.files
		}
	}
	for places, rows := range unsorted {
		slices.Sort(rows)
		if err := r.table.MoveRows(ctx, places, rows); err != nil {
			return nil, err
		}
		place(outputs[places], rows, moved)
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
	if !slices.ContainsFunc(data, replaced) {
		return nil
	}
	carried, err := r.move(ctx, applied)
	if err != nil {
		return err
	}
	written, err := r.table.WriteDeletes(ctx, r.stage, deletes[0], carried)
	r.change.Add = append(r.change.Add, tables.Additions(written...)...)
	for _, file := range deletes {
		r.change.Remove[file.Path] = true
	}
	return err
}
