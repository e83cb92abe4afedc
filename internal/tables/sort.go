package tables

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

const (
	// Rows beyond sortBytes go to a temporary file as sorted runs. A merge holds
	// one of each run's runPieces.
	sortBytes = 64 << 20
	runPieces = 128
	// keyFootprint is about what a row's sort key takes in memory.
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
		if _, unknown := field.Transform.(iceberg.UnknownTransform); unknown || path == nil || !field.Transform.CanTransform(source) {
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
	s := &sorter{columns: t.sortColumns(), limit: min(cmp.Or(t.TargetBytes(), sortBytes), sortBytes)}
	defer s.close()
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
	spill       *os.File
	// ends are the offsets in spill at which the runs end.
	ends []int64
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
	s.held, s.size = append(s.held, s.key(batch)), s.size+batch.NumRows()*keyFootprint
	for _, column := range batch.Columns() {
		s.size += int64(column.Data().SizeInBytes())
	}
	if s.size < s.limit {
		return nil
	}
	return s.writeRun(ctx)
}

// emitSorted gives the rows of parts in order, in at most that many pieces.
func emitSorted(ctx context.Context, parts []keyed, pieces int, emit func(arrow.RecordBatch) error) (err error) {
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
	for rows := range slices.Chunk(order, len(order)/pieces+1) {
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

func spillFailure(err error) error {
	if err == nil {
		return nil
	}
	return fault.Internal(err, "the temporary file of a sort cannot be used")
}

func (s *sorter) writeRun(ctx context.Context) (err error) {
	if len(s.held) == 0 {
		return nil
	}
	if s.spill == nil {
		if s.spill, err = os.CreateTemp("", "graphkeep-sort-"); err != nil {
			return spillFailure(err)
		}
		// Where an open file can lose its name, even a killed process leaves nothing.
		_ = os.Remove(s.spill.Name())
	}
	run := ipc.NewWriter(s.spill, ipc.WithSchema(s.held[0].rows.Schema()))
	err = errors.Join(emitSorted(ctx, s.held, runPieces, run.Write), run.Close())
	end, seekErr := s.spill.Seek(0, io.SeekCurrent)
	s.held, s.size, s.ends = nil, 0, append(s.ends, end)
	return spillFailure(cmp.Or(err, seekErr))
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
	return spillFailure(run.reader.Err())
}

// drain gives all the rows in order.
func (s *sorter) drain(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	if s.spill == nil {
		return emitSorted(ctx, s.held, 1+int(s.size/batchBytes), emit)
	}
	if err := s.writeRun(ctx); err != nil {
		return err
	}
	var runs []*sortedRun
	var start int64
	for _, end := range s.ends {
		reader, err := ipc.NewReader(io.NewSectionReader(s.spill, start, end-start))
		if err != nil {
			return spillFailure(err)
		}
		runs, start = append(runs, &sortedRun{reader: reader}), end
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
		if err := emitSorted(ctx, takeReady(runs), 1, emit); err != nil {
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

func (s *sorter) close() {
	if s.spill != nil {
		_, _ = s.spill.Close(), os.Remove(s.spill.Name()) // it holds nothing that is still needed
	}
}
