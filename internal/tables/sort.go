package tables

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/budget/spill"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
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

type sortColumn struct {
	table.SortField
	path fieldPath
}

// sortColumns returns nothing for an order that cannot be computed. An order is
// advice to writers, and a fragment that claims none is always right.
func (t *Table) sortColumns() (columns []sortColumn) {
	for _, field := range t.Metadata.SortOrder().Fields() {
		path := pathTo(t.schema.Fields(), field.SourceID())
		source, _ := t.schema.FindTypeByID(field.SourceID())
		_, unknown := field.Transform.(iceberg.UnknownTransform)
		if unknown || path == nil || !field.Transform.CanTransform(source) {
			return nil
		}
		columns = append(columns, sortColumn{field, path})
	}
	return columns
}

// Sorts reports whether Rewrite puts rows in the table's sort order.
func (t *Table) Sorts() bool { return len(t.sortColumns()) > 0 }

func (r rewrite) sort(ctx context.Context) ([]iceberg.DataFile, error) {
	t, sources, dropped := r.table, r.sources, r.dropped
	w, err := t.newWriter(ctx, r.stage, fileKind{like: sources[0], sorted: true})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	w.rollAt(r.target)
	limit := min(cmp.Or(t.TargetBytes(), sortBytes), sortBytes)
	s := &sorter{columns: t.sortColumns(), limit: budget.Fit(limit)}
	defer s.file.Close()
	// The writer's own proof starts from the sorted rows, so these cover the sort.
	before, after := w.layout.NewSurvey(), w.layout.NewSurvey()
	for source, err := range t.sources(ctx, sources) {
		if err != nil {
			return nil, err
		}
		err = t.read(ctx, source, t.schema, func(first int64, batch arrow.RecordBatch) error {
			live, err := without(ctx, batch, first, dropped[source.Path])
			if err != nil {
				return err
			}
			return errors.Join(before.AddLive(batch, first, dropped[source.Path]), s.add(ctx, live))
		})
		if err != nil {
			return nil, err
		}
	}
	if err := w.parquet.Begin(ctx, splice.Origin{BytesPerRow: bytesPerRow(sources...)}); err != nil {
		return nil, err
	}
	err = s.drain(ctx, func(batch arrow.RecordBatch) error { return errors.Join(after.Add(batch), w.Write(batch)) })
	if err != nil {
		return nil, err
	}
	if !after.SameRows(before) {
		return nil, unproven("the sorted rows are not the live rows that were read")
	}
	return w.closeAll()
}

// keyed is rows with their sort keys.
type keyed struct {
	rows arrow.RecordBatch
	keys [][]byte
}

// sorter is an external merge sort.
type sorter struct {
	columns     []sortColumn
	limit, size int64
	held        []keyed
	file        spill.File
	runs        []io.Reader
}

func (s *sorter) key(batch arrow.RecordBatch) keyed {
	keys := make([][]byte, batch.NumRows())
	for row := range keys {
		var key []byte
		for _, column := range s.columns {
			source := column.path.at(batch, row)
			value := column.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: source, Valid: source != nil})
			switch start := len(key) + 1; {
			case value.Valid:
				key = appendKey(append(key, 1), value.Val.Any())
				for i := start; column.Direction == table.SortDESC && i < len(key); i++ {
					key[i] = ^key[i]
				}
			case column.NullOrder == table.NullsFirst:
				key = append(key, 0)
			default:
				key = append(key, 2)
			}
		}
		keys[row] = key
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
	run := ipc.NewWriter(&s.file)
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
		run := ipc.NewWriter(&s.file)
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
