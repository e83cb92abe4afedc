package tables

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/klauspost/compress/s2"

	"github.com/graphkeep/graphkeep/internal/budget/spill"
	"github.com/graphkeep/graphkeep/internal/pipeline"
)

const (
	// Rows beyond sortBytes go to a temporary file as sorted runs. A merge holds
	// one of each run's runPieces, and takes at most mergedRuns at once.
	sortBytes  = 64 << 20
	runPieces  = 128
	mergedRuns = 64
	// spillBlockBytes is what a run's compressor, and each of its readers, holds.
	spillBlockBytes = 64 << 10
)

// sorter is an external merge sort of batches whose last column holds each row's key.
type sorter struct {
	limit, size int64
	held        []arrow.RecordBatch
	file        spill.File
	runs        []io.Reader
}

func keysOf(batch arrow.RecordBatch) *array.Binary {
	return batch.Column(int(batch.NumCols()) - 1).(*array.Binary)
}

func (s *sorter) add(ctx context.Context, batch arrow.RecordBatch) error {
	if batch.NumRows() == 0 {
		return nil
	}
	s.held = append(s.held, batch)
	s.size += sizeOf(batch) + batch.NumRows()*spill.OrderBytes
	if s.size < s.limit {
		return nil
	}
	return s.spillHeld(ctx)
}

func sizeOf(batch arrow.RecordBatch) (size int64) {
	for _, column := range batch.Columns() {
		size += int64(column.Data().SizeInBytes())
	}
	return size
}

// sorted returns the rows of some batches in order.
func sorted(ctx context.Context, parts []arrow.RecordBatch) (arrow.RecordBatch, error) {
	schema := parts[0].Schema()
	joined := func(column int) (arrow.Array, error) {
		chunks := make([]arrow.Array, len(parts))
		for i, part := range parts {
			chunks[i] = part.Column(column)
		}
		return array.Concatenate(chunks, memory.DefaultAllocator)
	}
	keys, err := joined(schema.NumFields() - 1)
	if err != nil {
		return nil, fmt.Errorf("gather keys to sort: %w", err)
	}
	order := spill.Order(keys.Len(), func(row int32) []byte { return keys.(*array.Binary).Value(int(row)) })
	places := make([]int, schema.NumFields())
	for i := range places {
		places[i] = i
	}
	// One column at a time mostly fits in the processor's cache.
	cores := runtime.GOMAXPROCS(0)
	columns, err := pipeline.Map(ctx, places, cores, func(ctx context.Context, i int) (arrow.Array, error) {
		column, err := joined(i)
		if err != nil {
			return nil, err
		}
		return take(ctx, column, order)
	})
	if err != nil {
		return nil, fmt.Errorf("sort rows: %w", err)
	}
	return array.NewRecordBatch(schema, columns, int64(len(order))), nil
}

// emitSorted gives the rows of parts in order, in pieces of about that many bytes.
func emitSorted(
	ctx context.Context, parts []arrow.RecordBatch, pieceBytes int64, emit func(arrow.RecordBatch) error,
) error {
	if len(parts) == 0 {
		return nil
	}
	all, err := sorted(ctx, parts)
	if err != nil {
		return err
	}
	rows := all.NumRows()
	step := pieceBytes/(sizeOf(all)/rows+spill.OrderBytes) + 1
	for first := int64(0); first < rows; first += step {
		err := emit(all.NewSlice(first, min(first+step, rows)))
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			return err
		}
	}
	return nil
}

// spillHeld moves the rows that are held to the file.
func (s *sorter) spillHeld(ctx context.Context) error {
	if len(s.held) == 0 {
		return nil
	}
	held := s.held
	s.held, s.size = nil, 0
	return s.writeRun(func(emit func(arrow.RecordBatch) error) error {
		return emitSorted(ctx, held, s.limit/runPieces, emit)
	})
}

// writeRun stores what a function emits as a run.
func (s *sorter) writeRun(rows func(emit func(arrow.RecordBatch) error) error) error {
	compressed := s2.NewWriter(&s.file, s2.WriterConcurrency(1), s2.WriterBlockSize(spillBlockBytes))
	run := ipc.NewWriter(compressed)
	if err := cmp.Or(rows(run.Write), run.Close(), compressed.Close()); err != nil {
		return spill.Failure(err)
	}
	written, err := s.file.EndRun()
	s.runs = append(s.runs, written)
	return spill.Failure(err)
}

// sortedRun is a run being merged.
type sortedRun struct {
	reader *ipc.Reader
	// rows is what is left of the piece that was read last. If that is nothing after a refill, the run has ended.
	rows arrow.RecordBatch
}

func (r *sortedRun) empty() bool { return r.rows == nil || r.rows.NumRows() == 0 }

func (r *sortedRun) refill() error {
	if r.empty() && r.reader.Next() {
		r.rows = r.reader.RecordBatch()
		r.rows.Retain()
	}
	return spill.Failure(r.reader.Err())
}

// drain gives all the rows in order.
func (s *sorter) drain(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	if len(s.runs) == 0 {
		return emitSorted(ctx, s.held, fittedBatchBytes(), emit)
	}
	if err := s.spillHeld(ctx); err != nil {
		return err
	}
	for len(s.runs) > mergedRuns {
		count := min(mergedRuns, len(s.runs)-mergedRuns+1)
		oldest := s.runs[:count]
		s.runs = s.runs[count:]
		err := s.writeRun(func(emit func(arrow.RecordBatch) error) error {
			return mergeRuns(ctx, oldest, s.limit/runPieces, emit)
		})
		if err != nil {
			return err
		}
	}
	return mergeRuns(ctx, s.runs, fittedBatchBytes(), emit)
}

// mergeRuns gives the rows of some runs in order.
func mergeRuns(ctx context.Context, stored []io.Reader, pieceBytes int64, emit func(arrow.RecordBatch) error) error {
	var runs []*sortedRun
	for _, run := range stored {
		reader, err := ipc.NewReader(s2.NewReader(run, s2.ReaderMaxBlockSize(spillBlockBytes)))
		if err != nil {
			return spill.Failure(err)
		}
		runs = append(runs, &sortedRun{reader: reader})
	}
	// Each round frees at least one piece, and often little more, so the rounds are sorted several at a time.
	var ready []arrow.RecordBatch
	var readyRows, pieceRows int64
	for {
		for _, run := range runs {
			if err := run.refill(); err != nil {
				return err
			}
		}
		if runs = slices.DeleteFunc(runs, (*sortedRun).empty); len(runs) == 0 {
			return emitSorted(ctx, ready, pieceBytes, emit)
		}
		pieceRows = 0
		for _, run := range runs {
			pieceRows += run.rows.NumRows()
		}
		for _, rows := range takeReady(runs) {
			ready, readyRows = append(ready, rows), readyRows+rows.NumRows()
		}
		if readyRows < pieceRows/2 {
			continue
		}
		if err := emitSorted(ctx, ready, pieceBytes, emit); err != nil {
			return err
		}
		ready, readyRows = nil, 0
	}
}

// takeReady takes from the runs' pieces the rows that no unread row can precede,
// which is at least one whole piece.
func takeReady(runs []*sortedRun) (ready []arrow.RecordBatch) {
	last := func(run *sortedRun) []byte { return keysOf(run.rows).Value(int(run.rows.NumRows()) - 1) }
	bound := last(slices.MinFunc(runs, func(a, b *sortedRun) int { return bytes.Compare(last(a), last(b)) }))
	for _, run := range runs {
		keys := keysOf(run.rows)
		if n := sort.Search(keys.Len(), func(i int) bool { return bytes.Compare(keys.Value(i), bound) > 0 }); n > 0 {
			ready = append(ready, run.rows.NewSlice(0, int64(n)))
			run.rows = run.rows.NewSlice(int64(n), run.rows.NumRows())
		}
	}
	return ready
}
