package compact

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Executed is how a task went.
type Executed struct {
	Result
	// Fallbacks and Fallback are as in tables.Rewritten.
	Fallbacks int
	Fallback  error
	// Unlinked is why an adjacency sidecar was not written. Those only speed up reads, so the task went on without.
	Unlinked error
}

// Execute stages a task's files under new names, so it may run any number of times, also at once.
// It first waits for its share of memory.
// adjacencyBytes bounds its adjacency sidecars. With an error, Files still lists what was written.
func Execute(ctx context.Context, t *tables.Table, task Task, adjacencyBytes int64) (Executed, error) {
	e := &executor{Task: task, table: t, stage: tables.NewRewriteStage(), adjacencyBytes: adjacencyBytes}
	err := e.run(ctx)
	e.done.Files = e.stage.Keys()
	return e.done, err
}

type executor struct {
	Task
	table          *tables.Table
	stage          *tables.Stage
	adjacencyBytes int64
	done           Executed
}

func (e *executor) run(ctx context.Context) (err error) {
	defer pipeline.Recover(&err)
	ctx, release, err := budget.Tasks.Take(ctx, e.memoryBytes())
	if err != nil {
		return err
	}
	defer release()
	switch e.Kind {
	case Merge:
		return e.merge(ctx)
	case Fold:
		return e.fold(ctx)
	case Index:
		return e.index(ctx, e.Files[0], e.Indexes)
	}
	return fmt.Errorf("a task is of the unknown kind %q", e.Kind)
}

func (e *executor) memoryBytes() int64 {
	if e.Arrange == nil {
		return e.table.RewriteBytes()
	}
	return e.table.RewriteBytes() + tables.SortBytes(e.liveRows(), e.parts())
}

// match returns the rows that the task's equality deletes take from some data files.
func (e *executor) match(ctx context.Context, files []*tables.File) (tables.Positions, error) {
	equality, all := e.table.Equality(e.Equality), tables.Positions{}
	for _, partition := range byPartition(files) {
		matched, err := equality.Match(ctx, partition)
		if err != nil {
			return nil, err
		}
		all.Merge(matched)
	}
	return all, nil
}

func (e *executor) merge(ctx context.Context) error {
	matched, err := e.match(ctx, e.Files)
	if err != nil {
		return err
	}
	dropped := tables.Positions{}
	dropped.Merge(e.Rows)
	dropped.Merge(matched)
	output := Output{Sources: make([]Source, len(e.Files))}
	var live int64
	for i, file := range e.Files {
		source := &output.Sources[i]
		source.Path, source.FirstRowID = file.Path, file.Data.FirstRowID()
		if source.Dropped, err = packRows(dropped[file.Path]); err != nil {
			return err
		}
		if source.Matched, err = packRows(matched[file.Path]); err != nil {
			return err
		}
		live += file.Rows - dropped.Count(file.Path)
	}
	if live > 0 || e.parts() > 1 {
		err = e.write(ctx, dropped, live, &output)
	} else {
		// Nothing else would open these files, and the count of live rows rests on their entries.
		err = e.table.CheckRows(ctx, e.Files)
	}
	e.done.Outputs = []Output{output}
	return err
}

func (e *executor) write(ctx context.Context, dropped tables.Positions, live int64, output *Output) (err error) {
	var rewritten tables.Rewritten
	if e.Arrange == nil {
		rewritten, err = e.table.Rewrite(ctx, e.stage, e.Files, dropped, e.TargetBytes)
	} else {
		rewritten, err = e.table.Arrange(ctx, e.stage, e.Files, dropped, e.TargetBytes, *e.Arrange)
		output.Sorted, output.Repartitioned = true, e.Arrange.Repartition
		output.Parts = []tables.Sorted{rewritten.Sorted}
	}
	if e.parts() > 1 {
		// Rebase checks that the parts add up.
		live = rewritten.Sorted.Rows
	}
	if err != nil {
		return err
	}
	e.done.Fallbacks, e.done.Fallback = rewritten.Fallbacks, rewritten.Fallback
	var written int64
	for _, file := range rewritten.Files {
		written += file.Count()
		if err := e.index(ctx, e.table.FileOf(file), index.Kinds); err != nil {
			return err
		}
	}
	packed, err := e.pack(rewritten.Files)
	if err != nil {
		return err
	}
	output.addFiles(packed)
	return checkRows(written, live)
}

func (e *executor) pack(files []iceberg.DataFile) (packed []tables.Packed, err error) {
	packed = make([]tables.Packed, len(files))
	for i, file := range files {
		if packed[i], err = e.table.Pack(file); err != nil {
			return nil, err
		}
	}
	return packed, nil
}

// checkRows compares the rows of new files, or of the table as it will be
// published, with what the manifests and delete files say of the old.
func checkRows(written, live int64) error {
	if written != live {
		return fault.New(contract.CodeInternal,
			"the rewrite holds %s and its sources hold %s, so it was not published",
			plural.Count(written, "row"), plural.Count(live, "live row"))
	}
	return nil
}

func (e *executor) fold(ctx context.Context) error {
	rows, err := e.match(ctx, e.Searched)
	if err != nil {
		return err
	}
	for _, file := range e.Searched {
		matched, err := packRows(rows[file.Path])
		if err != nil {
			return err
		}
		e.done.Searched = append(e.done.Searched, Source{Path: file.Path, Matched: matched})
	}
	rows.Merge(e.Rows)
	files, err := e.table.WriteDeletes(ctx, e.stage, e.like(), rows)
	if err != nil {
		return err
	}
	for _, file := range e.Files {
		e.done.Folded = append(e.done.Folded, file.ID())
	}
	e.done.Remainders, err = e.pack(files)
	return err
}

// index writes a data file's sidecars of those kinds that the table keeps.
func (e *executor) index(ctx context.Context, file *tables.File, kinds []index.Kind) error {
	if slices.Contains(kinds, index.Keys) && index.Keys.Kept(e.table) {
		sidecar, err := index.Keys.Write(ctx, e.table, e.stage, file, math.MaxInt64)
		if err != nil {
			return err
		}
		e.done.Sidecars = append(e.done.Sidecars, sidecar)
	}
	if slices.Contains(kinds, index.Adjacency) && index.Adjacency.Kept(e.table) && e.done.Unlinked == nil {
		e.done.Unlinked = e.link(ctx, file)
	}
	return context.Cause(ctx)
}

func (e *executor) link(ctx context.Context, file *tables.File) error {
	if e.adjacencyBytes <= 0 {
		return index.ErrTooLarge
	}
	sidecar, err := index.Adjacency.Write(ctx, e.table, e.stage, file, e.adjacencyBytes)
	if err != nil {
		return err
	}
	e.done.Sidecars = append(e.done.Sidecars, sidecar)
	e.adjacencyBytes -= sidecar.Bytes
	return nil
}
