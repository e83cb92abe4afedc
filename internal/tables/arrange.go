package tables

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// Arrangement says how Arrange lays rows out.
type Arrangement struct {
	// ClusterBy is as in Order.
	ClusterBy []int `json:"cluster_by,omitempty"`
	// Repartition moves the rows, of any partitions, to the table's current spec.
	Repartition bool `json:"repartition,omitzero"`
	// Part, if set, says which of the rows to take.
	Part *Part `json:"part,omitzero"`
}

// Arrange is Rewrite, but sorts the rows across all the files that it stages.
// Unless they change partitions, or are too many, it also stages their new places.
func (t *Table) Arrange(
	ctx context.Context, stage *Stage, sources []*File, dropped Positions, target int64, how Arrangement,
) (_ Rewritten, err error) {
	defer t.describe(&err, "a data file")
	a := &arranger{rewrite: rewrite{t, stage, sources, dropped, target}, order: t.Order(how.ClusterBy)}
	if a.layout, err = layoutOf(t.rewrittenSchema()); err != nil {
		return Rewritten{}, err
	}
	switch {
	case how.Repartition:
		err = a.repartition(ctx)
	case how.Part != nil:
		err = a.sortPart(ctx, how.Part)
	default:
		err = a.sortRun(ctx, newRun(a.order), uncut(a.order))
	}
	return a.result, err
}

// arranger is one call of Arrange. Rows are sorted by their group, which is their new partition or their cell, and
// then by the order's columns. No file holds two groups.
type arranger struct {
	rewrite
	order  Order
	layout *splice.Layout
	run    Run
	cells  *cells
	// spec and its fields are set if the rows change partitions.
	spec       *iceberg.PartitionSpec
	partitions []sortColumn

	// places holds where each row went, by the number that it has in a column of its own through the sort.
	places        []uint32
	read, written int64
	point         point

	writer *Writer
	group  []byte
	result Rewritten
}

func (a *arranger) sortRun(ctx context.Context, run Run, extents []float64) (err error) {
	a.run = run
	if live, _ := a.live(); live <= PlacedRows() {
		a.places = make([]uint32, live)
	}
	if a.cells, err = a.cellsOf(ctx, a.order, extents); err != nil {
		return err
	}
	if err := a.sort(ctx); err != nil || len(a.places) == 0 {
		return err
	}
	a.result.Sorted.Places, err = a.table.writePlaces(ctx, a.stage, a.places)
	return err
}

func (a *arranger) sortPart(ctx context.Context, part *Part) error {
	taken, err := a.narrow(ctx, part)
	if err != nil || taken.IsEmpty() {
		return err
	}
	if err := a.sortRun(ctx, part.Run, part.Extents); err != nil || len(a.places) == 0 {
		return err
	}
	a.result.Sorted.Taken, err = a.table.writeTaken(ctx, a.stage, taken)
	return err
}

func (a *arranger) repartition(ctx context.Context) error {
	// Rows that change partitions are sorted, but only a later run can divide each new partition into cells.
	if a.order.dimensions() == 1 {
		a.run = newRun(a.order)
	}
	a.spec = new(a.table.Metadata.PartitionSpec())
	for _, field := range a.spec.Fields() {
		column, computable := a.table.columnOf(table.SortField{SourceIDs: field.SourceIDs, Transform: field.Transform})
		if _, void := field.Transform.(iceberg.VoidTransform); void {
			column = sortColumn{}
		} else if !computable {
			return fault.Invalid("rows cannot move to the current partition spec, whose field %.80q cannot be computed", field.Name)
		}
		a.partitions = append(a.partitions, column)
	}
	return a.sort(ctx)
}

func (a *arranger) appendGroup(key []byte, batch arrow.RecordBatch, row int) []byte {
	for _, column := range a.partitions {
		if column.path != nil {
			key = column.appendKey(key, batch, row)
		}
	}
	if a.cells == nil {
		return key
	}
	a.point = a.order.pointOf(a.point, batch, row)
	return binary.BigEndian.AppendUint32(key, a.cells.find(a.point))
}

func (a *arranger) appendKey(key []byte, batch arrow.RecordBatch, row int) []byte {
	key = a.appendGroup(key, batch, row)
	for i, column := range a.order.columns {
		if a.cells != nil {
			key = append(key, a.point[i]...)
		} else {
			key = column.appendKey(key, batch, row)
		}
	}
	return key
}

// waitingBatches is how far a sort's merge may run ahead of its writer.
const waitingBatches = 4

func (a *arranger) sort(ctx context.Context) error {
	s := &sorter{limit: budget.Fit(sortBytes)}
	defer s.file.Close()
	defer a.abort()
	a.result.Sorted.Rows, _ = a.live()
	// The writer's own proof starts from the sorted rows, so these cover the sort.
	before, after := a.layout.NewRowSurvey(), a.layout.NewRowSurvey()
	read := func(send func(arrow.RecordBatch) error) error { return a.readLive(ctx, before, send) }
	if err := s.fill(ctx, read); err != nil {
		return err
	}
	drain := func(send func(arrow.RecordBatch) error) error { return s.drain(ctx, send) }
	err := pipeline.Pipe(ctx, waitingBatches, drain, func(batch arrow.RecordBatch) error {
		batch = a.placed(batch)
		return errors.Join(after.Add(batch), a.write(ctx, batch))
	})
	if err != nil {
		return err
	}
	if !after.SameRows(before) {
		return unproven("the sorted rows are not the live rows that were read")
	}
	return a.endGroup()
}

// readLive sends the live rows of the sources, ready to sort, and shows them to a survey.
func (a *arranger) readLive(ctx context.Context, survey *splice.Survey, send func(arrow.RecordBatch) error) error {
	t := a.table
	for source, err := range t.sources(ctx, a.sources) {
		if err != nil {
			return err
		}
		err = t.read(ctx, source, t.rewrittenSchema(), func(first int64, batch arrow.RecordBatch) error {
			live, err := without(batch, first, a.dropped[source.Path])
			if err != nil {
				return err
			}
			return errors.Join(survey.AddLive(batch, first, a.dropped[source.Path]), send(a.keyed(live)))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// usualKeyBytes bounds the room that is set aside for each row's key.
const usualKeyBytes = 64

// keyed adds a column of row numbers, and one of sort keys.
func (a *arranger) keyed(batch arrow.RecordBatch) arrow.RecordBatch {
	rows := int(batch.NumRows())
	numbers, ends, keys := make([]int64, rows), make([]int32, rows+1), []byte{}
	for row := range rows {
		keys = a.appendKey(keys, batch, row)
		if row == 0 {
			keys = slices.Grow(keys, min(len(keys), usualKeyBytes)*(rows-1))
		}
		numbers[row], ends[row+1] = a.read, int32(len(keys))
		a.read++
	}
	added := []arrow.Array{
		flatColumn(arrow.PrimitiveTypes.Int64, rows, nil, arrow.GetBytes(numbers)),
		flatColumn(arrow.BinaryTypes.Binary, rows, nil, arrow.GetBytes(ends), keys),
	}
	fields := batch.Schema().Fields()
	for _, column := range added {
		fields = append(fields, arrow.Field{Type: column.DataType()})
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), slices.Concat(batch.Columns(), added), batch.NumRows())
}

// placed notes where the next sorted rows go, and returns them without their numbers and keys.
func (a *arranger) placed(batch arrow.RecordBatch) arrow.RecordBatch {
	own := int(batch.NumCols()) - 2
	for _, number := range batch.Column(own).(*array.Int64).Int64Values() {
		if number < int64(len(a.places)) {
			a.places[number] = uint32(a.written)
		}
		a.written++
	}
	form := arrow.NewSchema(batch.Schema().Fields()[:own], nil)
	return array.NewRecordBatch(form, batch.Columns()[:own], batch.NumRows())
}

func (a *arranger) write(ctx context.Context, batch arrow.RecordBatch) error {
	for rows := int(batch.NumRows()); rows > 0; rows = int(batch.NumRows()) {
		if group := a.appendGroup(nil, batch, 0); a.writer == nil || !bytes.Equal(group, a.group) {
			a.group = group
			if err := a.startGroup(ctx, batch); err != nil {
				return err
			}
		}
		end := int64(sort.Search(rows, func(row int) bool { return !bytes.Equal(a.appendGroup(nil, batch, row), a.group) }))
		if err := a.writer.Write(batch.NewSlice(0, end)); err != nil {
			return err
		}
		batch = batch.NewSlice(end, int64(rows))
	}
	return nil
}

// startGroup starts the files of the group of a batch's first row.
func (a *arranger) startGroup(ctx context.Context, batch arrow.RecordBatch) (err error) {
	if err := a.endGroup(); err != nil {
		return err
	}
	kind := fileKind{like: a.sources[0], rewritten: true, run: a.run, keys: a.order.Keys()}
	if len(a.order.ClusterBy) == 0 && !a.order.None() {
		kind.sortOrder = new(a.table.Metadata.SortOrder().OrderID())
	}
	if a.spec != nil {
		if kind.like, err = a.partitionOf(batch); err != nil {
			return err
		}
	}
	if a.writer, err = a.table.newWriter(ctx, a.stage, kind); err != nil {
		return err
	}
	target := a.target
	if a.cells != nil {
		// A cell is about one file, and its overflow would be a sliver.
		target += target / 2
	}
	a.writer.rollAt(target)
	rows, bytes := a.live()
	return a.writer.encoder.Begin(ctx, splice.Origin{BytesPerRow: float64(bytes) / float64(max(rows, 1))})
}

// partitionOf returns a stand-in for a file in the new partition of a batch's first row.
func (a *arranger) partitionOf(batch arrow.RecordBatch) (*File, error) {
	values := map[int]any{}
	for i, field := range a.spec.Fields() {
		values[field.FieldID] = nil
		if column := a.partitions[i]; column.path != nil && column.value(batch, 0).Valid {
			values[field.FieldID] = owned(column.value(batch, 0).Val.Any())
		}
	}
	entry, err := iceberg.NewDataFileBuilder(*a.spec, iceberg.EntryContentData, "new", iceberg.ParquetFile, values, nil, nil, 1, 1)
	if err != nil {
		return nil, fmt.Errorf("describe a partition: %w", err)
	}
	return a.table.FileOf(entry.Build()), nil
}

// owned keeps a value from holding the whole batch that it is in.
func owned(value any) any {
	switch v := value.(type) {
	case string:
		return strings.Clone(v)
	case []byte:
		return append([]byte{}, v...)
	}
	return value
}

func (a *arranger) endGroup() error {
	if a.writer == nil {
		return nil
	}
	files, err := a.writer.closeAll()
	a.result.Files = append(a.result.Files, files...)
	return err
}

func (a *arranger) abort() {
	if a.writer != nil {
		a.writer.Abort()
	}
}
