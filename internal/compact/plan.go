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
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Rules say which files are worth rewriting.
type Rules struct {
	// TargetBytes is the size to merge files up to, for a table that sets none.
	TargetBytes int64
	// DeletedPercent is the share of deleted rows at which a file that is not small is rewritten.
	DeletedPercent int64
	// MinInputFiles is the fewest small files that are worth merging, unless together they are no longer small.
	MinInputFiles int64
	// QuietSeconds is how long a partition is left alone after an overwrite or a delete. To replace a file
	// fails another engine's running MERGE, UPDATE or DELETE of it, and Spark does not try again.
	QuietSeconds int64
	// CheckIndexes reads each sidecar whole, to find the damaged ones.
	CheckIndexes bool
	// Fits, if set, limits a plan to the tasks whose sizes add up to one that it accepts.
	Fits func(Size) bool
}

// IsSmall holds for no two files that together pass the target, and for no file that merging has
// filled. So runs converge.
func IsSmall(bytes, target int64) bool { return bytes < target/2 }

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
	contents *tables.Contents
	deletes  []tables.DeleteFile
	deleted  tables.Positions
	equality *tables.Equality
	// blobs are the ids of the binary columns.
	blobs []int
	// kept are the data files that no task rewrites. unexamined are those of them that the first release wrote.
	kept, unexamined []*tables.File
	// flawed holds the paths of the examined files that must be replaced.
	flawed map[string]bool
	// busy holds the partitions that are in their quiet period.
	busy map[tables.Partition]bool
}

// NewPlan reads a table's manifests and position deletes, and no data file.
func NewPlan(ctx context.Context, t *tables.Table, rules Rules) (_ *Plan, err error) {
	rules.TargetBytes = cmp.Or(t.TargetBytes(), rules.TargetBytes)
	p := &Plan{Table: t, rules: rules, flawed: map[string]bool{}}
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
	for _, files := range byPartition(p.contents.Fragments) {
		p.pack(files)
	}
	p.addFolds()
	p.unexamined = nil
	for _, file := range p.kept {
		p.addIndexing(ctx, file)
		if p.Table.Unexamined(file) {
			p.unexamined = append(p.unexamined, file)
		}
	}
}

func (p *Plan) fits(size Size) bool { return p.rules.Fits == nil || p.rules.Fits(size) }

// add reports false if the task does not fit, or has to wait.
func (p *Plan) add(task Task, size Size) bool {
	waits := task.Kind != Index && p.busy[task.Files[0].Partition]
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

// byPartition groups files, keeping their order within and between the groups.
func byPartition(files []*tables.File) [][]*tables.File {
	var groups [][]*tables.File
	places := map[tables.Partition]int{}
	for _, file := range files {
		if _, seen := places[file.Partition]; !seen {
			places[file.Partition] = len(groups)
			groups = append(groups, nil)
		}
		i := places[file.Partition]
		groups[i] = append(groups[i], file)
	}
	return groups
}

// pack divides one partition's files, in order, into merges of up to the target size.
func (p *Plan) pack(files []*tables.File) {
	var bin []*tables.File
	var size Size
	var bytes int64
	for _, file := range files {
		if !IsSmall(file.Bytes, p.rules.TargetBytes) && !p.needsRewrite(file) {
			p.kept = append(p.kept, file)
			continue
		}
		if bytes+p.liveBytes(file) > p.rules.TargetBytes || !p.fits(size.plus(p.sizeOf(file))) {
			p.addMerge(bin, size)
			bin, size, bytes = nil, Size{}, 0
		}
		bin, size, bytes = append(bin, file), size.plus(p.sizeOf(file)), bytes+p.liveBytes(file)
	}
	p.addMerge(bin, size)
}

// needsRewrite holds for a file that is worth rewriting even alone.
func (p *Plan) needsRewrite(f *tables.File) bool {
	deleted := p.deleted.Count(f.Path)
	return f.Rows == 0 || f.Displaced || p.flawed[f.Path] || p.equality.MayApply(f) ||
		deleted > 0 && (IsSmall(f.Bytes, p.rules.TargetBytes) || deleted*100 >= f.Rows*p.rules.DeletedPercent)
}

func (p *Plan) liveRows(f *tables.File) int64 { return f.Rows - p.deleted.Count(f.Path) }

func (p *Plan) liveBytes(f *tables.File) int64 {
	return int64(float64(f.Bytes) * float64(p.liveRows(f)) / float64(max(f.Rows, 1)))
}

// sizeOf measures the rewrite of one file.
func (p *Plan) sizeOf(f *tables.File) Size {
	size := Size{Files: 1, Rows: f.Rows, Bytes: f.Bytes}
	for _, id := range p.blobs {
		size.BlobBytes += f.Data.ColumnSizes()[id]
	}
	if index.Keys.Kept(p.Table) {
		size.IndexRows = p.liveRows(f)
	}
	return size
}

func (p *Plan) addMerge(files []*tables.File, size Size) {
	if len(files) == 0 {
		return
	}
	task := Task{Kind: Merge, Files: files, Rows: p.deletedFrom(files), TargetBytes: p.rules.TargetBytes}
	if slices.ContainsFunc(files, p.equality.MayApply) {
		task.Equality = p.equality.For(files[0].Partition)
	}
	enough := int64(len(files)) >= p.rules.MinInputFiles || !IsSmall(size.Bytes, p.rules.TargetBytes)
	worthwhile := len(files) > 1 && enough || slices.ContainsFunc(files, p.needsRewrite)
	if !worthwhile || !p.add(task, size) {
		p.kept = append(p.kept, files...)
	}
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

// addFolds replaces the position delete files of each partition that has several, or whose one
// names a data file that will not be there.
func (p *Plan) addFolds() {
	kept, seen, untidy := tables.ByPath(p.kept), map[tables.Partition]bool{}, map[tables.Partition]bool{}
	var files []*tables.File
	for _, d := range p.deletes {
		stale := len(d.Listed) == 0
		for path := range d.Listed {
			stale = stale || kept[path] == nil
		}
		untidy[d.Partition] = stale || seen[d.Partition]
		seen[d.Partition], files = true, append(files, d.File)
	}
	staying := map[tables.Partition][]*tables.File{}
	for _, file := range p.kept {
		staying[file.Partition] = append(staying[file.Partition], file)
	}
	for _, group := range byPartition(files) {
		if partition := group[0].Partition; untidy[partition] {
			p.add(Task{Kind: Fold, Files: group, Rows: p.deletedFrom(staying[partition])}, Size{})
		}
	}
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
		var rows, bytes int64
		for _, file := range task.Files {
			rows, bytes = rows+p.liveRows(file), bytes+p.liveBytes(file)
		}
		if task.Kind == Merge && rows > 0 {
			n += uint64(max((bytes+p.rules.TargetBytes/2)/max(p.rules.TargetBytes, 1), 1))
		}
	}
	return n
}

// Reasons says what the plan does, for people. It is empty if it does nothing.
func (p *Plan) Reasons() string {
	var dropped, folded, linked int64
	for _, task := range p.Tasks {
		switch {
		case task.Kind == Merge:
			for path := range task.Rows {
				dropped += task.Rows.Count(path)
			}
		case task.Kind == Fold:
			folded += int64(len(task.Files))
		case slices.Contains(task.Indexes, index.Adjacency):
			linked++
		}
	}
	var reasons []string
	add := func(count int64, format string) {
		if count > 0 {
			reasons = append(reasons, fmt.Sprintf(format, count))
		}
	}
	add(p.Size.Files, "rewrite %d small or partly deleted fragments")
	add(dropped, "drop %d deleted rows")
	add(folded, "fold %d delete files")
	add(int64(len(p.equality.Dangling(p.kept))), "apply %d equality delete files")
	add(int64(len(p.unexamined)), "examine %d fragments that the first release wrote")
	add(p.Size.IndexRows, "index %d rows")
	add(linked, "add %d kept fragments to the adjacency artifact")
	if work := p.contents.ManifestWork(); work != "" {
		reasons = append(reasons, work)
	}
	return strings.Join(reasons, ", ")
}

// Start returns the table's staged work before any task has added to it. Call Examine first.
func (p *Plan) Start() *Staged {
	s := &Staged{UUID: p.Table.UUID(), Sequence: p.contents.Sequence, QuietSeconds: p.rules.QuietSeconds}
	s.Examined = len(p.unexamined) > 0 && p.Left == 0
	for _, file := range p.equality.Files {
		s.Folded = append(s.Folded, file.Path)
	}
	s.MendsManifests = p.contents.ManifestWork() != ""
	return s
}
