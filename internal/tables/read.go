package tables

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"path"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

const (
	// A file up to smallFile is fetched whole, ahead of its turn. Larger ones are streamed.
	smallFile = 1 << 20
	// A batch holds at most batchRows rows, and about batchBytes if rows are wide.
	batchRows  = 16 << 10
	batchBytes = 8 << 20
)

// fittedBatchBytes is the size of a batch. Each is copied several times on its way.
func fittedBatchBytes() int64 { return budget.Fit(8*batchBytes) / 8 }

// source is a file on its way to being read.
type source struct {
	*File
	fetched []byte
}

// fetch gets a small file in one request.
func (t *Table) fetch(ctx context.Context, f *File) (s source, err error) {
	defer t.describe(&err, "a data file")
	s.File = f
	if f.Bytes <= smallFile {
		s.fetched, err = t.Files.Read(ctx, f.Path)
	}
	return s, err
}

// sources yields files in order, fetching the small ones ahead.
func (t *Table) sources(ctx context.Context, files []*File) iter.Seq2[source, error] {
	return pipeline.Ahead(ctx, files, readers, t.fetch)
}

func (t *Table) open(ctx context.Context, s source) (storage.Reader, error) {
	if s.fetched != nil {
		return inMemory{bytes.NewReader(s.fetched)}, nil
	}
	return t.Files.Open(ctx, s.Path)
}

// storedRows gives a file's rows with the columns and types that it stores.
type storedRows interface {
	Read() (arrow.RecordBatch, error)
	Release()
}

// fileReader gives one file's rows in the form of a table schema,
// matching columns by field id.
type fileReader struct {
	table   *Table
	file    storage.Reader
	checked *splice.Checked
	records storedRows
	// wanted and form are the schema to give.
	wanted     []iceberg.NestedField
	form       *arrow.Schema
	mapping    iceberg.NameMapping
	projection projection
	// inherited is as in File, and position that of the next row.
	inherited map[int]splice.Series
	position  int64
}

// reader opens a file for the columns of wanted, in batches of at most limit rows.
func (t *Table) reader(ctx context.Context, s source, wanted *iceberg.Schema, limit int64) (r *fileReader, err error) {
	defer t.describe(&err, "a data file")
	r = &fileReader{table: t, wanted: wanted.Fields(), mapping: t.mapping(), projection: t.projectionOf(s.File)}
	r.inherited = s.inherited()
	if r.form, err = arrowSchema(wanted); err != nil {
		return nil, err
	}
	opened, err := t.open(ctx, s)
	if err != nil {
		return nil, err
	}
	r.file, r.checked = opened, splice.Check(opened)
	if err := r.start(ctx, s, limit); err != nil {
		return nil, errors.Join(cmp.Or(r.checked.Err(), err), opened.Close())
	}
	return r, nil
}

func (r *fileReader) start(ctx context.Context, s source, limit int64) (err error) {
	defer guard(&err)
	if s.isAvro() {
		r.records, err = newAvroRows(s.File, r.file, r.file.Size(), limit)
		return err
	}
	properties := parquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled, properties.BufferSize = s.fetched == nil, 256<<10
	section := io.NewSectionReader(r.checked, 0, r.file.Size())
	stored, err := file.NewParquetReader(section, file.WithReadProps(properties))
	if err != nil {
		return damaged(err)
	}
	var rows int64
	var chunks []splice.Span
	for _, group := range stored.MetaData().RowGroups {
		rows += group.NumRows
		for _, chunk := range group.Columns {
			m := chunk.MetaData
			span := splice.ChunkSpan(m.GetDictionaryPageOffset(), m.DataPageOffset, m.TotalCompressedSize)
			chunks = append(chunks, span)
		}
	}
	if err := s.checkRows(rows); err != nil {
		return err
	}
	r.checked.Guard(chunks)
	// An Arrow schema that the writer left would bring back its dictionaries, views and zones.
	stored.MetaData().FileMetaData.KeyValueMetadata = nil
	columns, err := pqarrow.NewFileReader(stored, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	if err != nil {
		return damaged(err)
	}
	if s.Rows == 0 {
		return nil
	}
	leaves, err := r.leaves(columns.Manifest, stored.MetaData().Schema)
	if err != nil {
		return err
	}
	if limit > 1 {
		fitting, err := splice.BatchRows(stored, leaves, fittedBatchBytes())
		if err != nil {
			return damaged(err)
		}
		limit = min(limit, fitting)
	}
	columns.Props.BatchSize = limit
	r.records, err = columns.GetRecordReader(ctx, leaves, nil)
	return damaged(err)
}

// leaves returns the file's columns under the wanted fields, and at least one, to count rows by.
func (r *fileReader) leaves(manifest *pqarrow.SchemaManifest, stored *schema.Schema) ([]int, error) {
	roots := make([]arrow.Field, len(manifest.Fields))
	for i, root := range manifest.Fields {
		roots[i] = *root.Field
	}
	needed := map[schema.Node]bool{}
	for _, field := range r.wanted {
		at, _, err := find(roots, r.mapping, field.ID)
		if err != nil {
			return nil, err
		}
		if at >= 0 {
			needed[stored.Root().Field(at)] = true
		}
	}
	var leaves []int
	for i := range stored.NumColumns() {
		if needed[stored.ColumnRoot(i)] || len(needed) == 0 && stored.ColumnRoot(i) == stored.ColumnRoot(0) {
			leaves = append(leaves, i)
		}
	}
	return leaves, nil
}

// next returns the next batch, or io.EOF.
func (r *fileReader) next(ctx context.Context) (_ arrow.RecordBatch, err error) {
	if r.records == nil {
		return nil, io.EOF
	}
	defer func() {
		if err != io.EOF { //nolint:errorlint // an EOF inside a wrapped error is a cut file
			r.table.describe(&err, "a data file")
		}
	}()
	defer guard(&err)
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	batch, err := r.records.Read()
	if err = cmp.Or(r.checked.Err(), err); err != nil {
		return nil, readFailure(err)
	}
	// The Parquet reader reuses its batch, and a caller may keep ours.
	batch.Retain()
	stored := group{batch.Schema().Fields(), batch.Columns(), int(batch.NumRows()), r.mapping, never}
	columns, err := r.projection.group(ctx, r.wanted, r.form.Fields(), stored)
	if err != nil {
		return nil, err
	}
	for i, field := range r.wanted {
		if series, found := r.inherited[field.ID]; found {
			columns[i] = inherit(columns[i], series, r.position)
		}
	}
	r.position += batch.NumRows()
	return array.NewRecordBatch(r.form, columns, batch.NumRows()), nil
}

// readFailure names the one cause that Arrow's reader gives only in its text.
func readFailure(err error) error {
	if errors.Is(err, arrow.ErrInvalid) && strings.Contains(err.Error(), "INT96") {
		return fault.Because(
			fault.Invalid("a file has an INT96 timestamp outside the years 1678 to 2261, which cannot be read"),
			errors.Join(err, ErrUnread))
	}
	return err
}

func (r *fileReader) close() {
	if r.records != nil {
		r.records.Release()
	}
	_ = r.file.Close() // nothing was written
}

// checkRows compares the rows that a file's footer counts with its manifest entry.
func (f *File) checkRows(stored int64) error {
	if stored == f.Rows {
		return nil
	}
	return fault.Invalid("the file %.100q holds %s, and its manifest entry says %d",
		path.Base(f.Path), plural.Count(stored, "row"), f.Rows)
}

// CheckRows counts the rows of files, by their footers if they have them, and refuses any whose manifest entry
// has another number.
func (t *Table) CheckRows(ctx context.Context, files []*File) error {
	_, err := pipeline.Map(ctx, files, readers, func(ctx context.Context, f *File) (struct{}, error) {
		if f.isAvro() {
			return struct{}{}, t.ReadColumns(ctx, f, iceberg.NewSchema(0), func(int64, arrow.RecordBatch) error { return nil })
		}
		r, err := t.reader(ctx, source{File: f}, iceberg.NewSchema(0), 1)
		if err == nil {
			r.close()
		}
		return struct{}{}, err
	})
	return err
}

// read calls visit with each batch of a file and the position of its first row.
func (t *Table) read(
	ctx context.Context, s source, wanted *iceberg.Schema, visit func(first int64, batch arrow.RecordBatch) error,
) error {
	r, err := t.reader(ctx, s, wanted, batchRows)
	if err != nil {
		return err
	}
	defer r.close()
	var position int64
	for position < s.Rows {
		batch, err := r.nextOf(ctx, s)
		if err != nil {
			return err
		}
		if err := visit(position, batch); err != nil {
			return err
		}
		position += batch.NumRows()
	}
	return nil
}

// without returns the rows of a batch whose positions are not in dropped.
func without(batch arrow.RecordBatch, first int64, dropped *roaring64.Bitmap) (arrow.RecordBatch, error) {
	if dropped == nil {
		return batch, nil
	}
	positions, end := dropped.Iterator(), uint64(first+batch.NumRows())
	if positions.AdvanceIfNeeded(uint64(first)); !positions.HasNext() || positions.PeekNext() >= end {
		return batch, nil
	}
	kept := make([]pick, 0, batch.NumRows())
	for row := range int32(batch.NumRows()) {
		if !dropped.Contains(uint64(first) + uint64(row)) {
			kept = append(kept, pick{row: row})
		}
	}
	return takeRows(batch, kept)
}

// Scan calls visit with the table's live rows, oldest first. A batch is valid during the call.
func (t *Table) Scan(ctx context.Context, visit func(arrow.RecordBatch) error) error {
	contents, err := t.Contents(ctx)
	if err != nil {
		return err
	}
	deleted, err := t.Deleted(ctx, contents.Deletes, contents.Fragments)
	if err != nil {
		return err
	}
	for s, err := range t.sources(ctx, contents.Fragments) {
		if err != nil {
			return err
		}
		err = t.read(ctx, s, t.schema, func(first int64, batch arrow.RecordBatch) error {
			live, err := without(batch, first, deleted[s.Path])
			if err != nil {
				return err
			}
			return visit(live)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ReadColumns calls visit with some columns of each batch of a file, deleted rows included,
// and its first row's position.
func (t *Table) ReadColumns(
	ctx context.Context, f *File, columns *iceberg.Schema, visit func(first int64, batch arrow.RecordBatch) error,
) error {
	s, err := t.fetch(ctx, f)
	if err != nil {
		return err
	}
	return t.read(ctx, s, columns, visit)
}

// ReadRow returns a batch of one row of a Parquet file.
func (t *Table) ReadRow(ctx context.Context, f *File, position int64) (arrow.RecordBatch, error) {
	s, err := t.fetch(ctx, f)
	if err != nil {
		return nil, err
	}
	r, err := t.reader(ctx, s, t.schema, 1)
	if err != nil {
		return nil, err
	}
	defer r.close()
	if err := r.seek(position); err != nil {
		return nil, err
	}
	return r.nextOf(ctx, s)
}
