package tables

import (
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// The ends of the names of files. The first release's data files have no word before ".parquet".
const (
	avroSuffix    = ".data.avro"
	dataSuffix    = ".data.parquet"
	deletesSuffix = ".deletes.parquet"
)

// ArrowSchema is the form of the batches that the table's writers take and its readers give.
func (t *Table) ArrowSchema() (*arrow.Schema, error) { return arrowSchema(t.schema) }

func arrowSchema(schema *iceberg.Schema) (*arrow.Schema, error) {
	converted, err := table.SchemaToArrowSchema(schema, nil, true, false)
	if err != nil {
		return nil, fmt.Errorf("convert the table's schema: %w", err)
	}
	fields := converted.Fields()
	for i := range fields {
		fields[i] = asStored(fields[i])
	}
	return arrow.NewSchema(fields, new(converted.Metadata())), nil
}

// layoutOf escapes column names as Java does. Readers find a column by its id, but PyIceberg
// then filters by the stored name, and takes a dot in it for nesting.
func layoutOf(schema *iceberg.Schema) (*splice.Layout, error) {
	schema, err := iceberg.SanitizeColumnNames(schema)
	if err != nil {
		return nil, fault.Because(fault.Invalid("the table's column names cannot be stored in Parquet: "+
			"one is empty, or two escape alike"), err)
	}
	form, err := arrowSchema(schema)
	if err != nil {
		return nil, err
	}
	logical, err := annotations(schema)
	if err != nil {
		return nil, err
	}
	layout, err := splice.NewLayout(form)
	if err == nil {
		layout.Annotate(logical)
	}
	return layout, err
}

// fileKind says what sort of file to write.
type fileKind struct {
	content iceberg.ManifestEntryContent
	// like is a file of the same partition, and nil for an unpartitioned table.
	like *File
	// run is the sorted run that the file belongs to, and sortOrder the id of the table's order that its rows are in.
	run       Run
	sortOrder *int
	// keys are the ids of the columns by which the run is divided.
	keys []int
	// reencode is as in splice.Options.
	reencode bool
	// rewritten says that the rows come from other files, and have the columns of rewrittenSchema.
	rewritten bool
}

// encoder turns rows into files of one format. Its methods are described at splice.Writer.
type encoder interface {
	RollAt(bytes int64, roll func(*splice.Summary) (io.Writer, error))
	Begin(ctx context.Context, origin splice.Origin) error
	Write(ctx context.Context, batch arrow.RecordBatch) error
	Flush(ctx context.Context) error
	Close(ctx context.Context) (*splice.Summary, error)
}

// Writer writes one file of a table.
type Writer struct {
	fileKind
	// ctx is the writer's for its whole life, as it is its file's.
	ctx    context.Context
	table  *Table
	schema *iceberg.Schema
	modes  map[int]metricsMode
	layout *splice.Layout
	format iceberg.FileFormat
	// suffix ends the names of its files.
	suffix string

	file    *StagedFile
	encoder encoder
	rows    int64
	// rolled holds the files that were ended at the target size.
	rolled []iceberg.DataFile
}

// NewWriter starts a data file in the partition of like, which is nil for an unpartitioned table.
func (t *Table) NewWriter(ctx context.Context, stage *Stage, like *File) (*Writer, error) {
	return t.newWriter(ctx, stage, fileKind{like: like})
}

func (t *Table) newWriter(ctx context.Context, stage *Stage, kind fileKind) (*Writer, error) {
	w := &Writer{fileKind: kind, ctx: ctx, table: t, schema: t.schema, format: iceberg.ParquetFile, suffix: dataSuffix}
	if kind.content == iceberg.EntryContentData {
		w.modes = t.metricsModes(kind.keys)
		w.modes[iceberg.RowIDFieldID], w.modes[iceberg.LastUpdatedSequenceNumberFieldID] = noMetrics, noMetrics
	} else {
		// Whole paths as bounds let a reader skip the file.
		w.schema, w.suffix = iceberg.PositionalDeleteSchema, deletesSuffix
		w.modes = map[int]metricsMode{pathField: fullBounds, positionField: fullBounds}
	}
	if kind.rewritten {
		w.schema = t.rewrittenSchema()
	}
	if kind.rewritten && t.wantsAvro() {
		w.format, w.suffix = iceberg.AvroFile, avroSuffix
	}
	var err error
	if w.layout, err = layoutOf(w.schema); err != nil {
		return nil, err
	}
	if w.file, err = w.create(stage); err != nil {
		return nil, err
	}
	if w.encoder, err = w.newEncoder(); err != nil {
		w.Abort()
		return nil, err
	}
	return w, nil
}

func (w *Writer) create(stage *Stage) (*StagedFile, error) {
	return stage.Create(w.ctx, w.table.Files, w.table.NewKey(DataFolder, w.run.tag()+w.suffix))
}

func (w *Writer) newEncoder() (encoder, error) {
	if w.format == iceberg.AvroFile {
		return newAvroEncoder(w)
	}
	options, err := w.table.fileOptions(w.content)
	if err != nil {
		return nil, err
	}
	options.Reencode = w.reencode
	return w.layout.NewWriter(w.file, options)
}

// Path is the location that the table's manifests will give the file.
func (w *Writer) Path() string { return w.table.Files.Location(w.file.Key) }

// Rows counts the rows written so far.
func (w *Writer) Rows() int64 { return w.rows }

// Bytes counts the bytes of the completed row groups.
func (w *Writer) Bytes() int64 { return w.file.Size }

// Write appends rows.
func (w *Writer) Write(batch arrow.RecordBatch) error {
	w.rows += batch.NumRows()
	return w.encoder.Write(w.ctx, batch)
}

// WriteGroup appends rows and ends the row group, and so keeps none of them in memory.
func (w *Writer) WriteGroup(batch arrow.RecordBatch) error {
	if err := w.Write(batch); err != nil {
		return err
	}
	return w.encoder.Flush(w.ctx)
}

// Abort discards the file, unless it was closed.
func (w *Writer) Abort() { w.file.Abort() }

// Close completes the file and describes it for a manifest. If its stage proves files, it reads the file back.
func (w *Writer) Close() (iceberg.DataFile, error) {
	written, err := w.encoder.Close(w.ctx)
	if err != nil {
		return nil, err
	}
	return w.complete(written)
}

// MinRolledBytes keeps a very small target size from making files that are mostly footer.
const MinRolledBytes = 64 << 10

// rollAt makes the writer end its file at about a size, and go on in another.
func (w *Writer) rollAt(bytes int64) {
	w.encoder.RollAt(max(bytes, MinRolledBytes), func(written *splice.Summary) (io.Writer, error) {
		entry, err := w.complete(written)
		if err != nil {
			return nil, err
		}
		next, err := w.create(w.file.stage)
		if err != nil {
			return nil, err
		}
		w.rolled, w.file = append(w.rolled, entry), next
		return next, nil
	})
}

// closeAll is Close for a writer that may have rolled.
func (w *Writer) closeAll() ([]iceberg.DataFile, error) {
	last, err := w.Close()
	return append(w.rolled, last), err
}

func (w *Writer) complete(written *splice.Summary) (iceberg.DataFile, error) {
	if err := w.file.Complete(); err != nil {
		return nil, err
	}
	entry, err := w.entry(written)
	if err == nil && w.file.stage.proves {
		err = w.prove(entry, written)
	}
	return entry, err
}

// newEntry starts the description of a completed file in the partition of like, which is nil for an unpartitioned table.
func (t *Table) newEntry(
	like *File, content iceberg.ManifestEntryContent, format iceberg.FileFormat, file *StagedFile, rows int64,
) (*iceberg.DataFileBuilder, error) {
	spec, partition := iceberg.UnpartitionedSpec, map[int]any(nil)
	if like != nil {
		spec, partition = t.Metadata.PartitionSpecByID(like.Partition.Spec), like.Data.Partition()
	}
	if spec == nil {
		return nil, damaged(fmt.Errorf("table %s has no partition spec %d", t.Key, like.Partition.Spec))
	}
	location := t.Files.Location(file.Key)
	entry, err := iceberg.NewDataFileBuilder(*spec, content, location, format, partition, nil, nil, rows, file.Size)
	if err != nil {
		return nil, fmt.Errorf("describe a file: %w", err)
	}
	return entry, nil
}

func (w *Writer) entry(written *splice.Summary) (iceberg.DataFile, error) {
	entry, err := w.table.newEntry(w.like, w.content, w.format, w.file, written.Rows)
	if err != nil {
		return nil, err
	}
	addMetrics(entry, w.schema, w.modes, written)
	if w.sortOrder != nil {
		entry.SortOrderID(*w.sortOrder)
	}
	return entry.Build(), nil
}

// relabel describes a Parquet file anew, in a partition and with its format spelt as every reader knows it.
func relabel(file iceberg.DataFile, spec *iceberg.PartitionSpec, partition map[int]any) (iceberg.DataFile, error) {
	b, err := iceberg.NewDataFileBuilder(*spec, file.ContentType(), file.FilePath(), iceberg.ParquetFile, partition,
		nil, nil, file.Count(), file.FileSizeBytes())
	if err != nil {
		return nil, fmt.Errorf("describe a file: %w", err)
	}
	b.ColumnSizes(file.ColumnSizes()).ValueCounts(file.ValueCounts()).
		NullValueCounts(file.NullValueCounts()).NaNValueCounts(file.NaNValueCounts()).
		LowerBoundValues(file.LowerBoundValues()).UpperBoundValues(file.UpperBoundValues())
	if offsets := file.SplitOffsets(); offsets != nil {
		b.SplitOffsets(offsets)
	}
	if ids := file.EqualityFieldIDs(); ids != nil {
		b.EqualityFieldIDs(ids)
	}
	if order := file.SortOrderID(); order != nil {
		b.SortOrderID(*order)
	}
	if referenced := file.ReferencedDataFile(); referenced != nil {
		b.ReferencedDataFile(*referenced)
	}
	if first := file.FirstRowID(); first != nil {
		b.FirstRowID(*first)
	}
	return b.Build(), nil
}
