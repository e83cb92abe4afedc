package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// tableWork is a table from its plan until its last task has ended.
type tableWork struct {
	Started time.Time             `json:"started"`
	Outcome contract.TableOutcome `json:"outcome"`
	// Staged is nil if the table is not to be rewritten.
	Staged *compact.Staged `json:"staged"`

	artifact contract.ArtifactOutcome
}

// taskResult is how a task ended.
type taskResult struct {
	compact.Result
	Fallbacks int `json:"fallbacks,omitzero"`
	// Artifact is set if the task left part of the adjacency artifact out.
	Artifact contract.ArtifactOutcome `json:"artifact,omitzero"`
}

// execute runs one task. If it fails, it leaves no file.
func (o *Optimize) execute(ctx context.Context, cursor Cursor, t *tables.Table, task compact.Task) (taskResult, error) {
	done, err := compact.Execute(ctx, t, task, o.Bounds.ArtifactBytes-cursor.ArtifactBytes)
	if err != nil {
		o.delete(ctx, done.Files)
		return taskResult{}, err
	}
	result := taskResult{Result: done.Result, Fallbacks: done.Fallbacks}
	if done.Fallbacks > 0 {
		o.Log.InfoContext(ctx, "data files were merged through Arrow, which is slower",
			"table", t.Key, "files", done.Fallbacks, "reason", done.Fallback.Error())
	}
	if errors.Is(done.Unlinked, index.ErrTooLarge) {
		result.Artifact = overLimit(t.Key, o.Bounds.ArtifactBytes)
	} else if done.Unlinked != nil {
		result.Artifact = contract.ArtifactOutcome{Outcome: contract.ArtifactFailed, Detail: explain(ctx, o.Log, t.Key, done.Unlinked)}
	}
	return result, nil
}

func overLimit(key string, limit int64) contract.ArtifactOutcome {
	detail := fmt.Sprintf("%s would take the artifact past its limit of %d bytes", key, limit)
	return contract.ArtifactOutcome{Outcome: contract.ArtifactSkipped, Detail: fault.Cut(detail)}
}

// inParallel calls work with each number below count, as many at once as the run has tasks, until one fails.
func (o *Optimize) inParallel(ctx context.Context, count int, work func(ctx context.Context, i int) error) error {
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(cmp.Or(o.Tasks, runtime.GOMAXPROCS(0)))
	for i := range count {
		running.Go(func() error {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			return work(ctx, i)
		})
	}
	return running.Wait()
}

// executeHere runs all of a plan's tasks in this process. With an error, work still has the files of those that ended.
func (o *Optimize) executeHere(ctx context.Context, cursor Cursor, plan *compact.Plan, work *tableWork) error {
	progress := cursor.Progress()
	progress.Table, progress.TasksTotal, progress.BytesTotal = plan.Table.Key, uint64(len(plan.Tasks)), bytesOf(plan.Tasks)
	o.report(progress)
	var reporting sync.Mutex
	results := make([]taskResult, len(plan.Tasks))
	err := o.inParallel(ctx, len(results), func(ctx context.Context, i int) (err error) {
		if results[i], err = o.execute(ctx, cursor, plan.Table, plan.Tasks[i]); err != nil {
			return err
		}
		reporting.Lock()
		defer reporting.Unlock()
		progress.TasksDone++
		progress.BytesDone += uint64(plan.Tasks[i].Bytes())
		o.report(progress)
		return nil
	})
	for _, result := range results {
		work.add(result)
	}
	return err
}

func bytesOf(tasks []compact.Task) (bytes uint64) {
	for _, task := range tasks {
		bytes += uint64(task.Bytes())
	}
	return bytes
}

func (w *tableWork) add(task taskResult) {
	w.Staged.Add(task.Result)
	w.Outcome.ArrowFallbacks += uint64(task.Fallbacks)
	w.artifact = graver(w.artifact, task.Artifact)
}

// result charges the table's adjacency sidecars to the run, and leaves out those past its limit.
func (w *tableWork) result(cursor *Cursor, artifactLimit int64) tableResult {
	result := tableResult{Outcome: w.Outcome, Artifact: w.artifact}
	if w.Staged == nil {
		return result
	}
	var kept []index.Sidecar
	for _, sidecar := range w.Staged.Sidecars {
		switch {
		case sidecar.Kind != index.Adjacency:
		case cursor.ArtifactBytes+sidecar.Bytes > artifactLimit:
			result.Artifact = graver(result.Artifact, overLimit(w.Outcome.TypeKey, artifactLimit))
			continue
		default:
			cursor.ArtifactBytes += sidecar.Bytes
			result.Artifact = graver(result.Artifact, contract.ArtifactOutcome{Outcome: contract.ArtifactRefreshed})
		}
		kept = append(kept, sidecar)
	}
	w.Staged.Sidecars = kept
	result.Outcome.FragmentsRemoved, result.Outcome.FragmentsAdded = w.Staged.Count()
	if w.Staged.Empty() {
		result.Outcome.Outcome = contract.TableUnchanged
	} else {
		result.Staged = w.Staged
	}
	return result
}
