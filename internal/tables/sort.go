package tables

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/graphkeep/graphkeep/internal/budget/spill"
)

const (
	// Rows beyond sortBytes go to a temporary file as sorted runs. A merge holds
	// one of each run's runPieces, and takes at most mergedRuns at once.
	sortBytes  = 64 << 20
	runPieces  = 128
	mergedRuns = 64
	// keyFootprint is about what a row's sort key takes in memory, apart from its own bytes.
	keyFootprint = 64
)

// keyed is rows with their sort keys.
type keyed struct {
	rows arrow.RecordBatch
	keys [][]byte
}

// sorter is an external merge sort.
type sorter struct {
	appendKey   func(key []byte, batch arrow.RecordBatch, row int) []byte
	limit, size int64
	held        []keyed
	file        spill.File
	runs        []io.Reader
}

func (s *sorter) key(batch arrow.RecordBatch) keyed {
	keys := make([][]byte, batch.NumRows())
	var all []byte
	for row := range keys {
		start := len(all)
		all = s.appendKey(all, batch, row)
		keys[row] = all[start:len(all):len(all)]
	}
	return keyed{batch, keys}
}

func (s *sorter) add(ctx context.Context, batch arrow.RecordBatch) error {
	if batch.NumRows() == 0 {
		return nil
	}
	added := s.key(batch)
	s.held = append(s.held, added)
	s.size += sizeOf(batch)
	for _, key := range added.keys {
		s.size += int64(len(key)) + keyFootprint
	}
	if s.size < s.limit {
		return nil
	}
	return s.writeRun(ctx)
}

func sizeOf(batch arrow.RecordBatch) (size int64) {
	for _, column := range batch.Columns() {
		size += int64(column.Data().SizeInBytes())
	}
	return size
}

// emitSorted gives the rows of parts in order, in pieces of about that many bytes with their keys.
func emitSorted(ctx context.Context, parts []keyed, pieceBytes int64, emit func(arrow.RecordBatch) error) (err error) {
	if len(parts) == 0 {
		return nil
	}
	var keys [][]byte
	for _, part := range parts {
		keys = append(keys, part.keys...)
	}
	columns := make([]arrow.Array, parts[0].rows.NumCols())
	for i := range columns {
		chunks := make([]arrow.Array, len(parts))
		for j, part := range parts {
			chunks[j] = part.rows.Column(i)
		}
		if columns[i], err = array.Concatenate(chunks, memory.DefaultAllocator); err != nil {
			return fmt.Errorf("gather rows to sort: %w", err)
		}
	}
	all, order := array.NewRecordBatch(parts[0].rows.Schema(), columns, int64(len(keys))), make([]int32, len(keys))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(bytes.Compare(keys[a], keys[b]), cmp.Compare(a, b)) })
	rowBytes := sizeOf(all)/int64(len(order)) + keyFootprint
	for rows := range slices.Chunk(order, int(pieceBytes/rowBytes)+1) {
		piece, err := takeRows(ctx, all, rows)
		if err == nil {
			err = emit(piece)
		}
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			return err
		}
	}
	return nil
}

// writeRun moves the rows that are held to the file.
func (s *sorter) writeRun(ctx context.Context) error {
	if len(s.held) == 0 {
		return nil
	}
	held := s.held
	s.held, s.size = nil, 0
	run := ipc.NewWriter(&s.file, ipc.WithLZ4())
	return s.endRun(run, emitSorted(ctx, held, s.limit/runPieces, run.Write))
}

// endRun completes a run, unless its writing failed.
func (s *sorter) endRun(run *ipc.Writer, failure error) error {
	if failure != nil {
		return spill.Failure(failure)
	}
	if err := run.Close(); err != nil {
		return spill.Failure(err)
	}
	written, err := s.file.EndRun()
	s.runs = append(s.runs, written)
	return spill.Failure(err)
}

// sortedRun is a run being merged. It has ended when no keys are left.
type sortedRun struct {
	reader *ipc.Reader
	keyed
}

func (s *sorter) refill(run *sortedRun) error {
	if len(run.keys) == 0 && run.reader.Next() {
		batch := run.reader.RecordBatch()
		batch.Retain()
		run.keyed = s.key(batch)
	}
	return spill.Failure(run.reader.Err())
}

// drain gives all the rows in order.
func (s *sorter) drain(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	if len(s.runs) == 0 {
		return emitSorted(ctx, s.held, fittedBatchBytes(), emit)
	}
	if err := s.writeRun(ctx); err != nil {
		return err
	}
	for len(s.runs) > mergedRuns {
		count := min(mergedRuns, len(s.runs)-mergedRuns+1)
		oldest := s.runs[:count]
		s.runs = s.runs[count:]
		run := ipc.NewWriter(&s.file, ipc.WithLZ4())
		if err := s.endRun(run, s.merge(ctx, oldest, s.limit/runPieces, run.Write)); err != nil {
			return err
		}
	}
	return s.merge(ctx, s.runs, fittedBatchBytes(), emit)
}

// merge gives the rows of some runs in order.
func (s *sorter) merge(
	ctx context.Context, stored []io.Reader, pieceBytes int64, emit func(arrow.RecordBatch) error,
) error {
	var runs []*sortedRun
	for _, run := range stored {
		reader, err := ipc.NewReader(run)
		if err != nil {
			return spill.Failure(err)
		}
		runs = append(runs, &sortedRun{reader: reader})
	}
	for {
		for _, run := range runs {
			if err := s.refill(run); err != nil {
				return err
			}
		}
		if runs = slices.DeleteFunc(runs, func(run *sortedRun) bool { return len(run.keys) == 0 }); len(runs) == 0 {
			return nil
		}
		if err := emitSorted(ctx, takeReady(runs), pieceBytes, emit); err != nil {
			return err
		}
	}
}

// takeReady takes from the runs' pieces the rows that no unread row can precede,
// which is at least one whole piece.
func takeReady(runs []*sortedRun) (ready []keyed) {
	last := func(run *sortedRun) []byte { return run.keys[len(run.keys)-1] }
	bound := last(slices.MinFunc(runs, func(a, b *sortedRun) int { return bytes.Compare(last(a), last(b)) }))
	for _, run := range runs {
		if n := sort.Search(len(run.keys), func(i int) bool { return bytes.Compare(run.keys[i], bound) > 0 }); n > 0 {
			ready = append(ready, keyed{run.rows.NewSlice(0, int64(n)), run.keys[:n]})
			run.keyed = keyed{run.rows.NewSlice(int64(n), run.rows.NumRows()), run.keys[n:]}
		}
	}
	return ready
}
