// Package compact is the optimizing of one table. NewPlan divides it into tasks, Execute carries
// one out, and Rebase makes their results a change to the table as it is by then. It knows no
// warehouse, and nothing of runs.
package compact

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Rules say which files are worth rewriting.
type Rules struct {
	// TargetBytes is the size to merge files up to.
	TargetBytes int64
	// DeletedPercent is the share of deleted rows at which a file that is not small is rewritten.
	DeletedPercent int64
	// MinInputFiles is the fewest small files that are worth merging, unless together they are no longer small.
	MinInputFiles int64
	// QuietSeconds is how long a partition is left alone after an overwrite or a delete. To replace a file
	// fails another engine's running MERGE, UPDATE or DELETE of it, and Spark does not try again.
	QuietSeconds int64
	// Frugal is for runs that come often. However little a file costs to rewrite, it is not rewritten for less.
	Frugal bool
	// ClusterBy holds the ids of the columns to cluster by. With none, the table's sort order applies.
	ClusterBy []int
	// Where, if set, leaves alone the data files for which it is false.
	Where func(*tables.File) bool
	// Reshapes also splits oversized files, moves rows to the current partition spec, and makes all sorted runs one.
	// All rewrites every file.
	Reshapes, All bool
	// CheckIndexes reads each sidecar whole, to find the damaged ones.
	CheckIndexes bool
	// Fits, if set, limits a plan to the tasks whose sizes add up to one that it accepts.
	Fits func(Size) bool
}

// Size measures some work.
type Size struct {
	// Files, Rows, Bytes and BlobBytes are of the data files that it rewrites.
	Files, Rows, Bytes, BlobBytes int64
	// IndexRows counts the rows whose keys it indexes.
	IndexRows int64
}

func (s Size) plus(other Size) Size {
	return Size{
		s.Files + other.Files, s.Rows + other.Rows, s.Bytes + other.Bytes,
		s.BlobBytes + other.BlobBytes, s.IndexRows + other.IndexRows,
	}
}

// Plan is the work that one table needs.
type Plan struct {
	Table *tables.Table
	Tasks []Task
	// Size is that of all the tasks.
	Size Size
	// Left counts the tasks that did not fit, and Waiting those of them that the quiet period holds back.
	Left, Waiting int

	rules    Rules
	order    tables.Order
	contents *tables.Contents
	deletes  []tables.DeleteFile
	deleted  tables.Positions
	equality *tables.Equality
	// blobs are the ids of the binary columns.
	blobs []int
	// proposed are the merges that are worth while, until it is known which fit.
	proposed []Task
	// kept are the data files that no task rewrites. unexamined are those of them that the first release wrote.
	kept, unexamined []*tables.File
	// flawed holds the paths of the examined files that must be replaced.
	flawed map[string]bool
	// busy holds the partitions that are in their quiet period.
	busy map[tables.Partition]bool
}

// NewPlan reads a table's manifests and position deletes, and no data file.
func NewPlan(ctx context.Context, t *tables.Table, rules Rules) (_ *Plan, err error) {
	p := &Plan{Table: t, rules: rules, order: t.Order(rules.ClusterBy), flawed: map[string]bool{}}
	if p.contents, err = t.Contents(ctx); err != nil {
		return nil, err
	}
	if err := t.Rewritable(p.contents); err != nil {
		return nil, err
	}
	if p.deletes, err = t.ReadDeletes(ctx, p.contents.Deletes); err != nil {
		return nil, err
	}
	if err := t.CheckDeletes(ctx, p.deletes, p.contents.Fragments); err != nil {
		return nil, err
	}
	if p.busy, err = t.Touched(ctx, time.Duration(rules.QuietSeconds)*time.Second); err != nil {
		return nil, err
	}
	p.deleted, p.equality = tables.Applied(p.deletes, p.contents.Fragments), t.Equality(p.contents.Deletes)
	fields, err := iceberg.IndexByID(t.Schema())
	for id, field := range fields {
		if _, blob := field.Type.(iceberg.BinaryType); blob {
			p.blobs = append(p.blobs, id)
		}
	}
	p.layOut(ctx)
	return p, err
}

// layOut decides what happens to each file.
func (p *Plan) layOut(ctx context.Context) {
	p.Tasks, p.Size, p.Left, p.Waiting, p.kept = nil, Size{}, 0, 0, nil
	var staying, moving []*tables.File
	for _, file := range p.contents.Fragments {
		switch {
		case !p.selects(file):
			p.kept = append(p.kept, file)
		case p.rules.Reshapes && file.Partition.Spec != p.Table.Metadata.DefaultPartitionSpec():
			moving = append(moving, file)
		default:
			staying = append(staying, file)
		}
	}
	p.repartition(moving)
	for _, files := range byPartition(staying) {
		if p.order.None() {
			p.pack(files)
		} else {
			p.arrange(files)
		}
	}
	p.addMerges()
	p.addFolds()
	p.unexamined = nil
	for _, file := range p.kept {
		p.addIndexing(ctx, file)
		if p.Table.Unexamined(file) {
			p.unexamined = append(p.unexamined, file)
		}
	}
}

func (p *Plan) selects(f *tables.File) bool { return p.rules.Where == nil || p.rules.Where(f) }

func (p *Plan) fits(size Size) bool { return p.rules.Fits == nil || p.rules.Fits(size) }

// add reports false if the task does not fit, or has to wait.
func (p *Plan) add(task Task, size Size) bool {
	waits := task.Kind != Index && p.busy[task.like().Partition]
	if waits {
		p.Waiting++
	}
	if waits || task.Kind != Fold && !p.fits(p.Size.plus(size)) {
		p.Left++
		return false
	}
	p.Tasks, p.Size = append(p.Tasks, task), p.Size.plus(size)
	return true
}

func byPartition(files []*tables.File) [][]*tables.File {
	return groupBy(files, func(f *tables.File) tables.Partition { return f.Partition })
}

// groupBy keeps the order of files within and between the groups.
func groupBy[K comparable](files []*tables.File, keyOf func(*tables.File) K) (groups [][]*tables.File) {
	places := map[K]int{}
	for _, file := range files {
		key := keyOf(file)
		if _, seen := places[key]; !seen {
			places[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], file)
	}
	return groups
}

func (p *Plan) liveRows(f *tables.File) int64 { return f.Rows - p.deleted.Count(f.Path) }

func (p *Plan) liveBytes(f *tables.File) int64 {
	return int64(float64(f.Bytes) * float64(p.liveRows(f)) / float64(max(f.Rows, 1)))
}

// sizeOf measures the rewrite of some files.
func (p *Plan) sizeOf(files ...*tables.File) (size Size) {
	for _, f := range files {
		size = size.plus(Size{Files: 1, Rows: f.Rows, Bytes: f.Bytes})
		for _, id := range p.blobs {
			size.BlobBytes += f.Data.ColumnSizes()[id]
		}
		if index.Keys.Kept(p.Table) {
			size.IndexRows += p.liveRows(f)
		}
	}
	return size
}

// addMerges takes the proposed merges. If not all may fit, those go first that remove the most files for their bytes.
func (p *Plan) addMerges() {
	if p.rules.Fits != nil {
		benefit := func(t Task) float64 { return float64(int64(len(t.Files))-p.outputsOf(t)) / float64(t.Bytes()) }
		slices.SortStableFunc(p.proposed, func(a, b Task) int { return cmp.Compare(benefit(b), benefit(a)) })
	}
	for _, task := range p.proposed {
		task.Rows, task.TargetBytes = p.deletedFrom(task.Files), p.rules.TargetBytes
		task.Equality = p.equality.For(task.Files)
		if !p.add(task, p.sizeOf(task.Files...)) {
			p.kept = append(p.kept, task.Files...)
		}
	}
	p.proposed = nil
}

func (p *Plan) deletedFrom(files []*tables.File) tables.Positions {
	rows := tables.Positions{}
	for _, file := range files {
		if positions := p.deleted[file.Path]; positions != nil {
			rows[file.Path] = positions
		}
	}
	return rows
}

// addFolds replaces the position delete files of each partition that has several, or whose one names a data file
// that will not be there. It also turns equality deletes into positions, for the data files that stay.
// In a version with vectors it leaves no position delete file, and no vector of a file that is gone.
func (p *Plan) addFolds() {
	kept, folds, untidy := tables.ByPath(p.kept), map[tables.Partition]*Task{}, map[tables.Partition]bool{}
	var partitions []tables.Partition
	foldOf := func(partition tables.Partition) *Task {
		if folds[partition] == nil {
			folds[partition], partitions = &Task{Kind: Fold}, append(partitions, partition)
		}
		return folds[partition]
	}
	// named holds the staying files whose deleted rows a fold writes anew.
	named := map[string]bool{}
	for _, d := range p.deletes {
		if d.Vector() {
			continue
		}
		fold := foldOf(d.Partition)
		stale := len(d.Listed) == 0 || p.Table.Version().HasVectors()
		for path := range d.Listed {
			stale, named[path] = stale || kept[path] == nil, true
		}
		untidy[d.Partition] = stale || len(fold.Files) > 0
		fold.Files = append(fold.Files, d.File)
	}
	for _, file := range p.worthSearching() {
		fold := foldOf(file.Partition)
		fold.Searched, untidy[file.Partition], named[file.Path] = append(fold.Searched, file), true, true
	}
	for _, d := range p.deletes {
		if d.Vector() && (kept[d.Referent()] == nil || named[d.Referent()]) {
			fold := foldOf(d.Partition)
			fold.Files, untidy[d.Partition] = append(fold.Files, d.File), true
		}
	}
	staying := map[tables.Partition][]*tables.File{}
	for _, file := range p.kept {
		if named[file.Path] {
			staying[file.Partition] = append(staying[file.Partition], file)
		}
	}
	selected := map[tables.Partition]bool{}
	for _, file := range p.contents.Fragments {
		selected[file.Partition] = selected[file.Partition] || p.selects(file)
	}
	for _, partition := range partitions {
		if fold := folds[partition]; untidy[partition] && (selected[partition] || p.rules.Where == nil) {
			fold.Rows, fold.Equality = p.deletedFrom(staying[partition]), p.equality.For(fold.Searched)
			p.add(*fold, Size{})
		}
	}
}

// worthSearching returns the kept files under an equality delete that can go once they are searched. Under one that
// another file keeps alive, each run would search them again. Those in their quiet period are there to be counted.
func (p *Plan) worthSearching() []*tables.File {
	barred := func(f *tables.File) bool { return !p.selects(f) || p.needsRewrite(f) }
	stuck := slices.DeleteFunc(slices.Clone(p.kept), func(f *tables.File) bool { return !barred(f) && !p.busy[f.Partition] })
	removable := p.Table.Equality(p.equality.Dangling(stuck))
	return slices.DeleteFunc(slices.Clone(p.kept), func(f *tables.File) bool {
		return barred(f) || !removable.MayApply(f) && (!p.busy[f.Partition] || !p.equality.MayApply(f))
	})
}

func (p *Plan) addIndexing(ctx context.Context, file *tables.File) {
	t, task, size := p.Table, Task{Kind: Index, Files: []*tables.File{file}}, Size{}
	for _, kind := range index.Kinds {
		if kind.Lacks(t, file) || p.rules.CheckIndexes && kind.Kept(t) && !kind.Intact(ctx, t, file) {
			task.Indexes = append(task.Indexes, kind)
		}
	}
	if slices.Contains(task.Indexes, index.Keys) {
		size.IndexRows = file.Rows
	}
	if len(task.Indexes) > 0 {
		p.add(task, size)
	}
}

// Examine reads the files of the first release that the plan would keep, and adds the flawed ones to it.
func (p *Plan) Examine(ctx context.Context, log *slog.Logger) error {
	examined := map[string]bool{}
	for {
		flawed := len(p.flawed)
		for _, file := range p.unexamined {
			if examined[file.Path] {
				continue
			}
			flaw, err := p.Table.Examine(ctx, file)
			if err != nil {
				return err
			}
			examined[file.Path] = true
			if flaw != "" {
				p.flawed[file.Path] = true
				log.InfoContext(ctx, "a data file will be replaced",
					"table", p.Table.Key, "file", file.Path, "flaw", flaw)
			}
		}
		if len(p.flawed) == flawed {
			return nil
		}
		// The new layout may keep a file that was to be merged.
		p.layOut(ctx)
	}
}

// Outputs is about how many data files the plan will write.
func (p *Plan) Outputs() (n uint64) {
	for _, task := range p.Tasks {
		n += uint64(p.outputsOf(task))
	}
	return n
}

func (p *Plan) outputsOf(task Task) int64 {
	if task.Kind != Merge || !slices.ContainsFunc(task.Files, func(f *tables.File) bool { return p.liveRows(f) > 0 }) {
		return 0
	}
	return max((p.groupOf(false, task.Files...).bytes+p.rules.TargetBytes/2)/max(p.rules.TargetBytes, 1), 1)
}

// Reasons says what the plan does, for people. It is empty if it does nothing.
func (p *Plan) Reasons() string {
	var sorted, moved, dropped, folded, searched, linked int64
	for _, task := range p.Tasks {
		switch {
		case task.Kind == Merge:
			if task.Arrange != nil && task.Arrange.Repartition {
				moved += int64(len(task.Files))
			} else if task.Arrange != nil {
				sorted += int64(len(task.Files))
			}
			for path := range task.Rows {
				dropped += task.Rows.Count(path)
			}
		case task.Kind == Fold:
			folded += int64(len(task.Files))
			searched += int64(len(task.Searched))
		case slices.Contains(task.Indexes, index.Adjacency):
			linked++
		}
	}
	var reasons []string
	add := func(format string, count int64, noun string) {
		if count > 0 {
			reasons = append(reasons, fmt.Sprintf(format, plural.Count(count, noun)))
		}
	}
	merged, ordering := "small or partly deleted fragment", "sort %s"
	if p.rules.Reshapes {
		merged = "fragment"
	}
	if len(p.order.ClusterBy) > 0 {
		ordering = "cluster %s"
	}
	add("rewrite %s", p.Size.Files-sorted-moved, merged)
	add(ordering, sorted, "fragment")
	add("move the rows of %s to the current partition spec", moved, "fragment")
	add("drop %s", dropped, "deleted row")
	add("fold %s", folded, "delete file")
	add("apply %s", int64(len(p.equality.Dangling(p.kept))), "equality delete file")
	add("turn the equality deletes of %s into positions", searched, "kept fragment")
	add("examine %s that the first release wrote", int64(len(p.unexamined)), "fragment")
	add("index %s", p.Size.IndexRows, "row")
	add("add %s to the adjacency artifact", linked, "kept fragment")
	if work := p.contents.ManifestWork(); work != "" {
		reasons = append(reasons, work)
	}
	return strings.Join(reasons, ", ")
}

// Start returns the table's staged work before any task has added to it. Call Examine first.
func (p *Plan) Start() *Staged {
	s := &Staged{UUID: p.Table.UUID(), Sequence: p.contents.Sequence, QuietSeconds: p.rules.QuietSeconds, ClusterBy: p.rules.ClusterBy}
	s.Version = p.Table.Version()
	s.Examined = len(p.unexamined) > 0 && p.Left == 0
	for _, file := range p.equality.Files {
		s.Folded = append(s.Folded, file.Path)
	}
	s.MendsManifests = p.contents.ManifestWork() != ""
	return s
}
