package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// A large table's plan is stored in batches of tasks, which any process may run. Each task's result
// is stored as it ends, so no crash costs more than the tasks in hand:
//
//	runs/NONCE/PLAN/table.json               the table's work before any task
//	runs/NONCE/PLAN/unclaimed                in a warehouse that is not atomic: no commit can name the results' files
//	runs/NONCE/PLAN/BATCH/tasks.json         one batch
//	runs/NONCE/PLAN/BATCH/TASK-ID.done.json  one attempt's result of one task

// A batch ends once its tasks weigh batchBytes, which makes the cost of handing it out small.
// To open a file takes about as long as to read fileWeight bytes.
const (
	batchBytes = 16 << 20
	fileWeight = 256 << 10

	resultSuffix = ".done.json"
	// journalWorkers is how many of a journal's objects are read or written at once.
	journalWorkers = 16
)

var (
	planFormat   = storage.Format[tableWork]{Name: "table plan", Version: 1}
	batchFormat  = storage.Format[[]compact.PackedTask]{Name: "task batch", Version: 1}
	resultFormat = storage.Format[taskResult]{Name: "task result", Version: 1}
)

// Spread is a stored plan.
type Spread struct {
	Plan    string `json:"plan"`
	Table   string `json:"table"`
	UUID    string `json:"uuid,omitzero"`
	Batches int    `json:"batches"`
	Tasks   uint64 `json:"tasks"`
	Bytes   uint64 `json:"bytes"`
}

// BatchResult counts the tasks of a batch that have ended well.
type BatchResult struct {
	Tasks uint64 `json:"tasks"`
	Bytes uint64 `json:"bytes"`
	// Stopped says that the other batches need not run: the run is cancelled, or the table has a fault.
	Stopped bool `json:"stopped,omitzero"`
}

func divide(tasks []compact.Task) (batches [][]compact.Task) {
	var first int
	var weight int64
	for i, task := range tasks {
		weight += task.Bytes() + fileWeight*int64(len(task.Files)+len(task.Searched))
		if weight >= batchBytes || i == len(tasks)-1 {
			batches, first, weight = append(batches, tasks[first:i+1]), i+1, 0
		}
	}
	return batches
}

func (o *Optimize) planKey(s *Spread) string { return o.prefix() + s.Plan + "/table.json" }

func (o *Optimize) batchPrefix(s *Spread, batch int) string {
	return fmt.Sprintf("%s%s/%d/", o.prefix(), s.Plan, batch)
}

func (o *Optimize) storePlan(ctx context.Context, t *tables.Table, work *tableWork, batches [][]compact.Task) (*Spread, error) {
	s := &Spread{Plan: storage.NewID(), Table: t.Key, UUID: t.UUID(), Batches: len(batches)}
	for _, tasks := range batches {
		s.Tasks, s.Bytes = s.Tasks+uint64(len(tasks)), s.Bytes+bytesOf(tasks)
	}
	keys, err := pipeline.Map(ctx, numbers(len(batches)), journalWorkers, func(ctx context.Context, batch int) (_ string, err error) {
		packed := make([]compact.PackedTask, len(batches[batch]))
		for i, task := range batches[batch] {
			if packed[i], err = task.Pack(t); err != nil {
				return "", err
			}
		}
		key := o.batchPrefix(s, batch) + "tasks.json"
		return key, write(ctx, o, batchFormat, key, &packed)
	})
	if err == nil {
		err = write(ctx, o, planFormat, o.planKey(s), work)
	}
	if err == nil && !o.Warehouse.Atomic() {
		err = write(ctx, o, planFormat, o.prefix()+s.Plan+unclaimedSuffix, &tableWork{})
	}
	if err == nil {
		err = o.sync(ctx, append(keys, o.planKey(s)))
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func numbers(count int) []int {
	all := make([]int, count)
	for i := range all {
		all[i] = i
	}
	return all
}

// RunBatch runs those tasks of a batch of the cursor's stored plan that have no result yet. A fault
// of the table is no error here: the next Rewrite meets it too, and makes it the table's outcome.
func (o *Optimize) RunBatch(ctx context.Context, cursor Cursor, batch int) (done BatchResult, err error) {
	b, err := o.readBatch(ctx, cursor.Spread, batch)
	if err == nil {
		done, err = o.completeBatch(ctx, cursor, b)
	}
	if err != nil && !errors.Is(context.Cause(ctx), record.ErrCancelled) && o.ofTheRun(ctx, err) {
		return done, cmp.Or(context.Cause(ctx), err)
	}
	done.Stopped = err != nil
	return done, nil
}

// batch is a stored batch, with the results that its tasks have so far.
type batch struct {
	prefix  string
	tasks   []compact.PackedTask
	results []*taskResult
}

func (o *Optimize) readBatch(ctx context.Context, s *Spread, number int) (*batch, error) {
	b := &batch{prefix: o.batchPrefix(s, number)}
	tasks, err := read(ctx, o, batchFormat, b.prefix+"tasks.json")
	if err != nil {
		return nil, err
	}
	b.tasks, b.results = *tasks, make([]*taskResult, len(*tasks))
	for object, err := range o.Warehouse.Staging().List(ctx, b.prefix) {
		if err != nil {
			return nil, journalFault(err, "listed")
		}
		digits, _, _ := strings.Cut(path.Base(object.Key), "-")
		task, err := strconv.Atoi(digits)
		if err != nil || task >= len(b.results) || b.results[task] != nil {
			continue
		}
		// A result that a crash cut short is as none.
		b.results[task], err = read(ctx, o, resultFormat, object.Key)
		if err != nil && !errors.Is(err, storage.ErrDamaged) {
			return nil, err
		}
	}
	return b, nil
}

func (o *Optimize) completeBatch(ctx context.Context, cursor Cursor, b *batch) (done BatchResult, err error) {
	t, err := o.Warehouse.Load(ctx, cursor.Pin, cursor.Spread.Table)
	if err != nil {
		return done, err
	}
	if uuid := cursor.Spread.UUID; uuid != "" && uuid != t.UUID() {
		return done, warehouse.Replaced
	}
	for i, packed := range b.tasks {
		task, err := packed.Unpack(t)
		if err == nil && b.results[i] == nil {
			b.results[i], err = o.executeStored(ctx, cursor, t, task, fmt.Sprint(b.prefix, i, "-", storage.NewID(), resultSuffix))
		}
		if err != nil {
			return done, err
		}
		done.Tasks, done.Bytes = done.Tasks+1, done.Bytes+uint64(task.Bytes())
	}
	return done, nil
}

// executeStored runs a task, and stores its result under a key once its files are durable.
func (o *Optimize) executeStored(ctx context.Context, cursor Cursor, t *tables.Table, task compact.Task, key string) (*taskResult, error) {
	result, err := o.execute(ctx, cursor, t, task)
	if err != nil {
		return nil, err
	}
	// Work that is done is kept, also by a worker that is stopping.
	ctx = context.WithoutCancel(ctx)
	if err := o.sync(ctx, result.Files); err != nil {
		o.delete(ctx, result.Files)
		return nil, err
	}
	// The write may land though it fails, and then another attempt will count on the files.
	if err := write(ctx, o, resultFormat, key, &result); err != nil {
		return nil, err
	}
	return &result, o.sync(ctx, []string{key})
}

// gather collects the results of the cursor's stored plan, and runs any task that has none.
func (o *Optimize) gather(ctx context.Context, cursor Cursor) (*tableWork, error) {
	work, err := read(ctx, o, planFormat, o.planKey(cursor.Spread))
	if err != nil {
		return nil, err
	}
	batches, err := pipeline.Map(ctx, numbers(cursor.Spread.Batches), journalWorkers, func(ctx context.Context, number int) (*batch, error) {
		b, err := o.readBatch(ctx, cursor.Spread, number)
		if err == nil && !slices.Contains(b.results, nil) {
			b.tasks = nil // they are the bulk of a plan
		}
		return b, err
	})
	if err != nil {
		return work, err
	}
	unfinished := slices.DeleteFunc(slices.Clone(batches), func(b *batch) bool { return b.tasks == nil })
	err = o.inParallel(ctx, len(unfinished), func(ctx context.Context, i int) error {
		_, err := o.completeBatch(ctx, cursor, unfinished[i])
		return err
	})
	if err != nil {
		return work, err
	}
	for _, b := range batches {
		for _, result := range b.results {
			work.add(*result)
		}
	}
	return work, nil
}
