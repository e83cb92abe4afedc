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
	limit int64
	// held is the rows that are in no run.
	held []arrow.RecordBatch
	file spill.File
	runs []io.Reader
}

func keysOf(batch arrow.RecordBatch) *array.Binary {
	return batch.Column(int(batch.NumCols()) - 1).(*array.Binary)
}

// fill takes all the rows that read sends. It reads the rows of one run while it sorts and stores those of the last.
func (s *sorter) fill(ctx context.Context, read func(send func(arrow.RecordBatch) error) error) error {
	gather := func(sendRun func([]arrow.RecordBatch) error) error {
		var size int64
		return read(func(batch arrow.RecordBatch) error {
			if batch.NumRows() == 0 {
				return nil
			}
			s.held = append(s.held, batch)
			size += sizeOf(batch) + batch.NumRows()*spill.OrderBytes
			if size < s.limit {
				return nil
			}
			run := s.held
			s.held, size = nil, 0
			return sendRun(run)
		})
	}
	return pipeline.Pipe(ctx, 0, gather, func(run []arrow.RecordBatch) error { return s.spill(ctx, run) })
}

// sizeOf is the memory that a batch holds. The Parquet reader's buffers are often half empty.
func sizeOf(batch arrow.RecordBatch) (size int64) {
	var add func(arrow.ArrayData)
	add = func(data arrow.ArrayData) {
		for _, buffer := range data.Buffers() {
			if buffer != nil {
				size += int64(cap(buffer.Buf()))
			}
		}
		for _, child := range data.Children() {
			add(child)
		}
	}
	for _, column := range batch.Columns() {
		add(column.Data())
	}
	return size
}

// sorted returns the rows of some batches in order.
func sorted(ctx context.Context, parts []arrow.RecordBatch) (arrow.RecordBatch, error) {
	schema, keys, count := parts[0].Schema(), make([]*array.Binary, len(parts)), 0
	for i, part := range parts {
		keys[i], count = keysOf(part), count+int(part.NumRows())
	}
	rows := make([]pick, 0, count)
	for chunk, part := range parts {
		for row := range int32(part.NumRows()) {
			rows = append(rows, pick{int32(chunk), row})
		}
	}
	key := func(number int32) []byte { return keys[rows[number].chunk].Value(int(rows[number].row)) }
	order := make([]pick, count)
	for i, number := range spill.Order(count, key) {
		order[i] = rows[number]
	}
	chunked := make([][]arrow.Array, schema.NumFields())
	for _, part := range parts {
		for i, chunk := range part.Columns() {
			chunked[i] = append(chunked[i], chunk)
		}
	}
	// One column at a time mostly fits in the processor's cache.
	arrange := func(_ context.Context, chunks []arrow.Array) (arrow.Array, error) { return take(chunks, order) }
	columns, err := pipeline.Map(ctx, chunked, runtime.GOMAXPROCS(0), arrange)
	if err != nil {
		return nil, fmt.Errorf("sort rows: %w", err)
	}
	return array.NewRecordBatch(schema, columns, int64(count)), nil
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

// spill stores some rows as a run.
func (s *sorter) spill(ctx context.Context, rows []arrow.RecordBatch) error {
	if len(rows) == 0 {
		return nil
	}
	return s.writeRun(func(emit func(arrow.RecordBatch) error) error {
		return emitSorted(ctx, rows, s.limit/runPieces, emit)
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
	held := s.held
	s.held = nil
	if len(s.runs) == 0 {
		return emitSorted(ctx, held, fittedBatchBytes(), emit)
	}
	if err := s.spill(ctx, held); err != nil {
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
