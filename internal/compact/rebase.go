package compact

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"reflect"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// The conflicts of a merge with another commit.
const (
	rewritten tables.Conflict = "another commit removed a file that the rewrite had read"
	reordered tables.Conflict = "another commit deleted rows by position from a file whose rows the rewrite had sorted"
	backdated tables.Conflict = "another commit added a file under an old sequence number, " +
		"which changes what equality deletes apply to"
	rescoped tables.Conflict = "another commit added equality deletes while the rewrite moved rows to other partitions"
	upgraded tables.Conflict = "the table's format version changed during the run"
	numbered tables.Conflict = "another commit gave ids to rows that the rewrite had read"
	// Busy is also why a table whose every task has to wait is deferred.
	Busy tables.Conflict = "an overwrite or a delete touched the partition within its quiet period"
)

// Rebased is staged work as a change to its table's current state.
type Rebased struct {
	Table *tables.Table
	// Files are the keys of the staged files that Table needs.
	Files []string
	// Conflicts has one for each merge that no longer fits, and is left out.
	Conflicts []tables.Conflict

	Removed, Added, AddedBytes, RemovedDeletes uint64
	Effect                                     *contract.TableEffect
}

// Rebase stages the manifests of the table with all the work that still fits it. If there were
// merges and none does, its error is the first one's tables.Conflict.
func Rebase(ctx context.Context, t *tables.Table, stage *tables.Stage, staged *Staged) (Rebased, error) {
	r := &rebase{
		Staged: staged, table: t, stage: stage,
		change: tables.Change{Operation: table.OpReplace, Remove: map[string]bool{}},
		moved:  map[string]destination{}, disturbed: map[tables.Partition]bool{},
		converted: tables.Positions{},
	}
	for _, step := range []func(context.Context) error{r.read, r.swapMerges, r.foldDeletes, r.carryDeletes, r.apply} {
		if err := step(ctx); err != nil {
			return Rebased{}, err
		}
	}
	return r.result, nil
}

type rebase struct {
	*Staged
	table *tables.Table
	stage *tables.Stage

	contents *tables.Contents
	live     map[string]*tables.File
	// deleted holds the rows that position deletes now take.
	deleted tables.Positions
	// folded are the delete files that the plan knew and that are still there. foldedGone says that some are not.
	folded     []*tables.File
	foldedGone bool
	// fileGone leaves vectors out of that, which every writer replaces. The file may have held equality deletes.
	fileGone bool
	// unknown holds the equality deletes that the plan did not know, though they are as old as what it read.
	unknown *tables.Equality
	// lateEquality says that there are newer ones.
	lateEquality bool
	busy         map[tables.Partition]bool

	// moved holds the sources of the merges that fit. disturbed holds the partitions of those that do not,
	// and those in their quiet period.
	moved     map[string]destination
	disturbed map[tables.Partition]bool
	// converted holds the rows of staying files that equality deletes took, and position deletes now do.
	converted tables.Positions
	change    tables.Change
	result    Rebased
}

func (r *rebase) removes(file *tables.File) bool { return r.change.Remove[file.ID()] }

// stillLive is nil for a file that was removed, even if it was then added again: other deletes apply to it now.
func (r *rebase) stillLive(path string) *tables.File {
	if file := r.live[path]; file != nil && file.Sequence <= r.Sequence {
		return file
	}
	return nil
}

func (r *rebase) read(ctx context.Context) (err error) {
	if r.table.Version() != r.version() {
		return upgraded
	}
	if r.contents, err = r.table.Contents(ctx); err != nil {
		return err
	}
	if err := r.table.Rewritable(r.contents); err != nil {
		return err
	}
	r.live = tables.ByPath(r.contents.Files())
	for _, id := range r.Folded {
		if file := r.stillLive(id); file != nil {
			r.folded = append(r.folded, file)
		} else {
			r.foldedGone, r.fileGone = true, r.fileGone || !tables.IsVectorID(id)
		}
	}
	known := tables.ByPath(r.folded)
	r.unknown = r.table.Equality(slices.DeleteFunc(slices.Clone(r.contents.Deletes), func(f *tables.File) bool {
		return known[f.ID()] != nil || f.Sequence > r.Sequence
	}))
	r.lateEquality = slices.ContainsFunc(r.contents.Deletes, func(f *tables.File) bool {
		return !f.Positional() && f.Sequence > r.Sequence
	})
	if r.busy, err = r.table.Touched(ctx, time.Duration(r.QuietSeconds)*time.Second); err != nil {
		return err
	}
	if err := r.checkLateDeletes(ctx); err != nil {
		return err
	}
	r.deleted, err = r.table.Deleted(ctx, r.contents.Deletes, r.contents.Fragments)
	return err
}

// checkLateDeletes refuses, as a plan does, a position delete that only some readers apply. Left
// behind in its own partition, it would no longer name the row, and those readers would see the row return.
func (r *rebase) checkLateDeletes(ctx context.Context) error {
	late := slices.DeleteFunc(slices.Clone(r.contents.Deletes), func(f *tables.File) bool { return f.Sequence <= r.Sequence })
	read, err := r.table.ReadDeletes(ctx, late)
	if err != nil || len(read) == 0 {
		return err
	}
	return r.table.CheckDeletes(ctx, read, r.contents.Fragments)
}

func (r *rebase) swapMerges(context.Context) error {
	for _, output := range r.Outputs {
		err := r.swap(output)
		conflict, conflicts := errors.AsType[tables.Conflict](err)
		if !conflicts && err != nil {
			return err
		}
		if !conflicts {
			continue
		}
		r.result.Conflicts = append(r.result.Conflicts, conflict)
		for _, source := range output.Sources {
			if file := r.live[source.Path]; file != nil {
				r.disturbed[file.Partition] = true
			}
		}
	}
	if len(r.Outputs) > 0 && len(r.moved) == 0 {
		return r.result.Conflicts[0]
	}
	return nil
}

// swap puts a merge's files in the place of its sources, or changes nothing.
func (r *rebase) swap(output Output) error {
	if err := tables.CheckParts(output.Parts); err != nil {
		return err
	}
	files, err := r.unpack(output.files())
	if err != nil {
		return err
	}
	into := &merged{files, output.Parts}
	places, offset := make([]destination, len(output.Sources)), int64(0)
	for i, source := range output.Sources {
		places[i] = destination{merged: into, offset: offset}
		if places[i].dropped, err = source.Dropped.unpack(); err != nil {
			return err
		}
		if places[i].matched, err = source.Matched.unpack(); err != nil {
			return err
		}
		if err := r.checkSource(source, places[i], output); err != nil {
			return err
		}
		offset += r.live[source.Path].Rows - int64(places[i].dropped.GetCardinality())
	}
	for i, source := range output.Sources {
		r.change.Remove[source.Path], r.moved[source.Path] = true, places[i]
		r.result.Removed++
	}
	for _, file := range files {
		r.add(file)
		r.result.Added++
		r.result.AddedBytes += uint64(file.Bytes)
	}
	return nil
}

// checkSource returns the conflict, if any, that keeps a merge from replacing one of its sources.
func (r *rebase) checkSource(source Source, to destination, output Output) error {
	file, deleted := r.stillLive(source.Path), cmp.Or(r.deleted[source.Path], roaring64.New())
	restored := roaring64.AndNot(to.dropped, roaring64.Or(deleted, to.matched))
	switch {
	case file == nil, !restored.IsEmpty(), r.fileGone && !to.matched.IsEmpty():
		return rewritten
	case !reflect.DeepEqual(file.Data.FirstRowID(), source.FirstRowID):
		return numbered
	case r.busy[file.Partition]:
		return Busy
	case r.unknown.MayApply(file):
		return backdated
	case output.Repartitioned && r.lateEquality:
		return rescoped
	case !output.placed() && !roaring64.AndNot(deleted, to.dropped).IsEmpty():
		return reordered
	}
	return nil
}

func (r *rebase) unpack(packed []tables.Packed) ([]*tables.File, error) {
	files := make([]*tables.File, len(packed))
	for i := range packed {
		data, err := r.table.Unpack(packed[i])
		if err != nil {
			return nil, err
		}
		files[i] = r.table.FileOf(data)
	}
	return files, nil
}

// add gives a staged file the sequence number of the snapshot that was read, so that every later
// delete still counts as later.
func (r *rebase) add(file *tables.File) {
	r.change.Add = append(r.change.Add, tables.Addition{Data: file.Data, Sequence: &r.Sequence})
}

// foldDeletes removes the delete files that the work has made needless. A fold assumes that all its
// partition's merges land. Where it cannot be used, carryDeletes deals with the files that it was for.
func (r *rebase) foldDeletes(context.Context) error {
	remainders, err := r.unpack(r.Remainders)
	if err != nil {
		return err
	}
	maps.Copy(r.disturbed, r.busy)
	r.noteLateVectors(remainders)
	if err := r.convert(); err != nil {
		return err
	}
	subject := slices.DeleteFunc(slices.Clone(r.contents.Fragments), func(f *tables.File) bool {
		return r.change.Remove[f.Path] || r.converted[f.Path] != nil
	})
	for _, file := range r.table.Equality(r.folded).Dangling(subject) {
		r.change.Remove[file.Path] = true
	}
	if r.foldedGone {
		return nil
	}
	for _, file := range r.folded {
		if file.Positional() && !r.disturbed[file.Partition] {
			r.change.Remove[file.ID()] = true
		}
	}
	for _, file := range remainders {
		orphaned := file.Vector() && r.stillLive(file.Referent()) == nil
		if !r.disturbed[file.Partition] && !orphaned {
			r.add(file)
		}
	}
	return nil
}

// noteLateVectors keeps a fold from giving a data file a second vector.
func (r *rebase) noteLateVectors(remainders []*tables.File) {
	folded, others := tables.ByPath(r.folded), map[string]bool{}
	for _, file := range r.contents.Deletes {
		if file.Vector() && folded[file.ID()] == nil {
			others[file.Referent()] = true
		}
	}
	for _, file := range remainders {
		if file.Vector() && others[file.Referent()] {
			r.disturbed[file.Partition] = true
		}
	}
}

// convert notes the matches of the folds that can be used.
func (r *rebase) convert() (err error) {
	for _, searched := range r.Searched {
		// If the file was removed and added again, other deletes apply to it, and the fold's would take the wrong rows.
		if file := r.live[searched.Path]; file != nil && r.stillLive(file.Path) == nil {
			r.disturbed[file.Partition] = true
		}
	}
	for _, searched := range r.Searched {
		file := r.stillLive(searched.Path)
		if file == nil || r.foldedGone || r.disturbed[file.Partition] {
			continue
		}
		if r.converted[file.Path], err = searched.Matched.unpack(); err != nil {
			return err
		}
	}
	return nil
}

// apply makes the change, and checks that it leaves the table as many rows.
func (r *rebase) apply(ctx context.Context) (err error) {
	if r.Examined && len(r.result.Conflicts) == 0 {
		r.change.Set = tables.Examined(r.Sequence)
	}
	r.recordFiles()
	if len(r.change.Add)+len(r.change.Remove)+len(r.change.Set) == 0 && r.contents.ManifestWork() == "" {
		if slices.ContainsFunc(r.folded, func(f *tables.File) bool { return r.busy[f.Partition] }) {
			return Busy
		}
		return rewritten
	}
	r.result.RemovedDeletes = uint64(len(r.change.Remove)) - r.result.Removed
	if r.result.Table, err = r.table.Apply(ctx, r.stage, r.change); err != nil {
		return err
	}
	after, err := r.result.Table.LiveRows(ctx)
	if err != nil {
		return err
	}
	next, err := r.result.Table.Contents(ctx)
	if err != nil {
		return err
	}
	r.result.Effect = EffectOf(r.table, r.table.Order(r.ClusterBy), r.contents.Fragments, next.Fragments)
	return checkRows(after, r.survivors())
}

// recordFiles names the sidecars of the data files that will be live, and notes the staged files that the change needs.
func (r *rebase) recordFiles() {
	// A staged file's name is unique. Its location may differ between processes that see the warehouse
	// under different paths.
	needed := map[string]bool{}
	for _, added := range r.change.Add {
		needed[path.Base(added.Data.FilePath())] = true
	}
	sidecars := slices.DeleteFunc(slices.Clone(r.Sidecars), func(s index.Sidecar) bool {
		stays := r.live[s.Fragment] != nil && !r.change.Remove[s.Fragment]
		return !s.Kind.Kept(r.table) || !stays && !needed[path.Base(s.Fragment)]
	})
	index.Record(r.table, &r.change, sidecars)
	for _, sidecar := range sidecars {
		needed[path.Base(sidecar.Key)] = true
	}
	r.result.Files = slices.DeleteFunc(slices.Clone(r.Files), func(key string) bool { return !needed[path.Base(key)] })
}

// survivors counts the rows that the table must hold after the change, before
// newer equality deletes: its live rows, less those that the merges and folds matched.
func (r *rebase) survivors() (rows int64) {
	gone := tables.Positions{}
	gone.Merge(r.deleted)
	gone.Merge(r.converted)
	for path, to := range r.moved {
		gone.Merge(tables.Positions{path: to.matched})
	}
	for _, file := range r.contents.Fragments {
		rows += file.Rows - gone.Count(file.Path)
	}
	return rows
}
