package compact

import (
	"context"
	"runtime"
	"slices"

	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
)

const (
	// Each part of a sort may have to read all its sources, so they are few.
	maxParts = 8
	// A part takes at least partBytes, if that lies between these numbers of files. Its last file may be a small one.
	partBytes                  = 2 << 30
	minPartFiles, maxPartFiles = 4, 16
)

// Split replaces each large sort with tasks for ranges of its keys, which it samples. Call it last.
func (p *Plan) Split(ctx context.Context) error {
	split, err := pipeline.Map(ctx, p.Tasks, runtime.GOMAXPROCS(0), p.split)
	if err == nil {
		p.Tasks = slices.Concat(split...)
	}
	return err
}

func (p *Plan) split(ctx context.Context, task Task) (tasks []Task, _ error) {
	count := p.partsFor(task)
	if count == 1 {
		return []Task{task}, nil
	}
	ctx, release, err := budget.Tasks.Take(ctx, p.Table.RewriteBytes())
	if err != nil {
		return nil, err
	}
	defer release()
	parts, err := p.Table.Split(ctx, task.Files, task.Rows, p.order, count)
	if len(parts) == 0 {
		return []Task{task}, err
	}
	for _, part := range parts {
		task.Arrange = &tables.Arrangement{ClusterBy: p.order.ClusterBy, Part: &part}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

// partsFor also splits a sort whose rows are too many for their places to be kept.
func (p *Plan) partsFor(task Task) int {
	if task.Arrange == nil || task.Arrange.Repartition {
		return 1
	}
	target, count := p.rules.TargetBytes, 1
	least := min(max(partBytes, minPartFiles*target), maxPartFiles*target)
	rows, bytes := task.liveRows(), p.groupOf(false, task.Files...).bytes
	for ; count < maxParts; count, rows, bytes = count*2, rows/2, bytes/2 {
		crowded := rows*int64(min(count, tables.PartSpread)) > tables.PlacedRows()
		if bytes/2 < least && (!crowded || bytes/2 < target) {
			break
		}
	}
	return count
}
