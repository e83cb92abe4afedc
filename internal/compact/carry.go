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

// move adds to a set the new places of some of the source's rows, but for those that were dropped.
func (d destination) move(ctx context.Context, t *tables.Table, positions *roaring64.Bitmap, into tables.Positions) error {
	var rows []int64
	for each := roaring64.AndNot(positions, d.dropped).Iterator(); each.HasNext(); {
		position := each.Next()
		rows = append(rows, d.offset+int64(position-d.dropped.Rank(position)))
	}
	if d.places != "" && len(rows) > 0 {
		if err := t.MoveRows(ctx, d.places, rows); err != nil {
			return err
		}
	}
	for _, row := range rows {
		files := d.files
		for len(files) > 1 && row >= files[0].Rows {
			row, files = row-files[0].Rows, files[1:]
		}
		into.Add(files[0].Path, row)
	}
	return nil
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
	carried := tables.Positions{}
	for path, positions := range applied {
		to, isSource := r.moved[path]
		if !isSource {
			carried[path] = positions
			continue
		}
		if err := to.move(ctx, r.table, positions, carried); err != nil {
			return err
		}
	}
	written, err := r.table.WriteDeletes(ctx, r.stage, deletes[0], carried)
	r.change.Add = append(r.change.Add, tables.Additions(written...)...)
	for _, file := range deletes {
		r.change.Remove[file.Path] = true
	}
	return err
}
