package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// conflict says why a staged table no longer fits the head.
type conflict string

func (c conflict) Error() string { return string(c) }

const (
	replaced  conflict = "the table was dropped or replaced during the run"
	rewritten conflict = "another commit removed a file that the rewrite had read"
	reclaimed conflict = "a cleanup removed a file that the run needed"
	reordered conflict = "another commit deleted rows by position from a file whose rows the rewrite had sorted"
	backdated conflict = "another commit added a file under an old sequence number, which changes what equality deletes apply to"
)

// destination is where the surviving rows of a source went.
type destination struct {
	path   string
	offset int64
	sorted bool
	// dropped and matched are as in stagedSource.
	dropped, matched *roaring64.Bitmap
}

// rebase stages the rewrite as a change to the table's state in entry.
func (s *stagedTable) rebase(ctx context.Context, g *graph.Graph, entry graph.Entry, named bool) (graph.Update, error) {
	if entry.UUID != s.UUID {
		return graph.Update{}, replaced
	}
	t, err := tables.Open(ctx, g, entry)
	if err != nil {
		return graph.Update{}, err
	}
	contents, err := t.Contents(ctx)
	if err == nil {
		err = cmp.Or(t.Rewritable(contents), checkBranches(t, named))
	}
	if err != nil {
		return graph.Update{}, err
	}
	change, moved, err := s.change(t, contents)
	if err != nil {
		return graph.Update{}, err
	}
	stage := tables.NewRewriteStage(g)
	if err := carryDeletes(ctx, t, stage, contents, moved, &change); err != nil {
		return graph.Update{}, err
	}
	next, err := t.Apply(ctx, stage, change)
	if err != nil {
		return graph.Update{}, err
	}
	before, err := survivors(ctx, t, contents, moved)
	if err != nil {
		return graph.Update{}, err
	}
	after, err := next.LiveRows(ctx)
	if err != nil {
		return graph.Update{}, err
	}
	if err := checkRows(after, before); err != nil {
		return graph.Update{}, err
	}
	return next.Update(ctx, slices.Concat(s.Files, stage.Keys()))
}

// change swaps sources for outputs, if all that the rewrite read is still live.
// The new files keep the sequence number of the snapshot that was read, so that
// every later delete still counts as later.
func (s *stagedTable) change(t *tables.Table, contents *tables.Contents) (tables.Change, map[string]destination, error) {
	change := tables.Change{Operation: table.OpReplace, Remove: map[string]bool{}, Sidecars: s.Sidecars}
	if s.Examined {
		change.Properties = tables.Examined(s.Sequence)
	}
	live, moved := tables.ByPath(contents.Files()), map[string]destination{}
	add := func(packed tables.Packed) (string, error) {
		file, err := t.Unpack(packed)
		if err != nil {
			return "", err
		}
		change.Add = append(change.Add, tables.Addition{Data: file, Sequence: &s.Sequence})
		return file.FilePath(), nil
	}
	for _, output := range s.Outputs {
		to := destination{sorted: output.Sorted}
		var err error
		if output.File != nil {
			if to.path, err = add(*output.File); err != nil {
				return change, nil, err
			}
		}
		for _, source := range output.Sources {
			if !s.stillLive(live[source.Path]) {
				return change, nil, rewritten
			}
			if to.dropped, err = source.Dropped.unpack(); err == nil {
				to.matched, err = source.Matched.unpack()
			}
			if err != nil {
				return change, nil, fmt.Errorf("decode dropped rows: %w", err)
			}
			change.Remove[source.Path], moved[source.Path] = true, to
			to.offset += live[source.Path].Rows - int64(to.dropped.GetCardinality())
		}
	}
	for _, path := range s.Folded {
		if !s.stillLive(live[path]) {
			return change, nil, rewritten
		}
		change.Remove[path] = true
	}
	for _, packed := range s.Residue {
		if _, err := add(packed); err != nil {
			return change, nil, err
		}
	}
	return change, moved, s.checkEquality(t, contents, change.Remove)
}

// stillLive is false for a file that was removed, even if it was then added again: other deletes apply to it now.
func (s *stagedTable) stillLive(file *tables.File) bool {
	return file != nil && file.Sequence <= s.Sequence
}

// checkEquality makes sure that each equality delete takes the same rows after the
// change: those that go apply to no fragment that stays, and those that stay
// and apply to a source are new enough to apply to its output.
func (s *stagedTable) checkEquality(t *tables.Table, contents *tables.Contents, remove map[string]bool) error {
	var going, old []*tables.File
	for _, file := range contents.Deletes {
		if remove[file.Path] {
			going = append(going, file)
		} else if file.Sequence <= s.Sequence {
			old = append(old, file)
		}
	}
	applied, missed := t.Equality(going), t.Equality(old)
	for _, fragment := range contents.Fragments {
		if remove[fragment.Path] && missed.MayApply(fragment) || !remove[fragment.Path] && applied.MayApply(fragment) {
			return backdated
		}
	}
	return nil
}

// survivors counts the rows that the table must hold after the change, before
// newer equality deletes: its live rows, less those that the rewrite matched.
func survivors(ctx context.Context, t *tables.Table, contents *tables.Contents, moved map[string]destination) (rows int64, err error) {
	deleted, err := t.Deleted(ctx, contents.Deletes, contents.Fragments)
	if err != nil {
		return 0, err
	}
	for path, to := range moved {
		deleted.Merge(tables.Positions{path: to.matched})
	}
	for _, fragment := range contents.Fragments {
		rows += fragment.Rows - deleted.Count(fragment.Path)
	}
	return rows, nil
}

// carryDeletes replaces the delete files that landed during the rewrite and name
// its sources. Unless the rewrite sorted, each such row has a known new place.
func carryDeletes(ctx context.Context, t *tables.Table, stage *tables.Stage, contents *tables.Contents, moved map[string]destination, change *tables.Change) error {
	sources := slices.DeleteFunc(slices.Clone(contents.Fragments), func(f *tables.File) bool { return !change.Remove[f.Path] })
	later := slices.DeleteFunc(tables.Covering(contents.Deletes, sources), func(f *tables.File) bool { return change.Remove[f.Path] })
	fragments := map[tables.Partition][]*tables.File{}
	for _, group := range byPartition(contents.Fragments) {
		fragments[group[0].Partition] = group
	}
	for _, files := range byPartition(later) {
		deletes, err := t.ReadDeletes(ctx, files)
		if err != nil {
			return err
		}
		local := fragments[files[0].Partition]
		if err := t.CheckDeletes(ctx, deletes, local); err != nil {
			return err
		}
		applied := tables.Applied(deletes, local)
		if !slices.ContainsFunc(local, func(f *tables.File) bool { return change.Remove[f.Path] && applied[f.Path] != nil }) {
			continue
		}
		carried := tables.Positions{}
		for path, positions := range applied {
			to, isSource := moved[path]
			if !isSource {
				carried[path] = positions
				continue
			}
			for rows := roaring64.AndNot(positions, to.dropped).Iterator(); rows.HasNext(); {
				if to.sorted {
					return reordered
				}
				position := rows.Next()
				carried.Add(to.path, to.offset+int64(position-to.dropped.Rank(position)))
			}
		}
		written, err := t.WriteDeletes(ctx, stage, files[0], carried)
		if err != nil {
			return err
		}
		change.Add = append(change.Add, tables.Additions(written...)...)
		for _, file := range files {
			change.Remove[file.Path] = true
		}
	}
	return nil
}
