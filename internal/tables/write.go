package tables

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/splice"
)

// A row group is held in memory until it is complete, so its size bounds a
// writer's memory. A lookup decodes one page of each column, so pages are small.
const (
	rowGroupRows  = 1 << 19
	rowGroupBytes = 64 << 20
	pageBytes     = 256 << 10
)

// zstdLevel is for a table that sets none. It is also pyarrow's default.
const zstdLevel = 1

var codecs = map[string]compress.Compression{
	"zstd": compress.Codecs.Zstd, "snappy": compress.Codecs.Snappy, "gzip": compress.Codecs.Gzip,
	"brotli": compress.Codecs.Brotli, "lz4": compress.Codecs.Lz4Raw, "lz4_raw": compress.Codecs.Lz4Raw,
	"uncompressed": compress.Codecs.Uncompressed,
}

// ArrowSchema is the form of the batches that the table's writers take and its readers give.
func (t *Table) ArrowSchema() (*arrow.Schema, error) { return arrowSchema(t.schema) }

func arrowSchema(schema *iceberg.Schema) (*arrow.Schema, error) {
	converted, err := table.SchemaToArrowSchema(schema, nil, true, false)
	if err != nil {
		return nil, fmt.Errorf("convert the table's schema: %w", err)
	}
	return converted, nil
}

// output is a Parquet file being staged, and what its manifest entry will say.
type output struct {
	describe table.DataFileArgs
	sink     *sink
	// unbounded holds the ids of the columns whose bounds would not cover every value.
	unbounded map[int]bool
	// spec and partition say where the file belongs.
	spec      *iceberg.PartitionSpec
	partition map[int]any
}

func (t *Table) fragmentArgs() table.DataFileArgs {
	return table.DataFileArgs{Schema: t.schema, Content: iceberg.EntryContentData, Properties: t.props}
}

// newOutput starts a file in the partition of like, which is nil for an unpartitioned table.
func (t *Table) newOutput(ctx context.Context, stage *Stage, like *File, describe table.DataFileArgs, suffix string) (_ *output, err error) {
	o, key := &output{describe: describe}, newKey(t.uuid, "data", suffix)
	o.describe.Format, o.describe.FilePath, o.describe.Spec = iceberg.ParquetFile, t.graph.Store.Location(key), *iceberg.UnpartitionedSpec
	if like != nil {
		if o.spec = t.Metadata.PartitionSpecByID(like.Partition.Spec); o.spec == nil {
			return nil, damaged(fmt.Errorf("table %s has no partition spec %d", t.Key, like.Partition.Spec))
		}
		o.partition = like.Data.Partition()
	}
	o.sink, err = stage.create(ctx, key)
	return o, err
}

// encode runs a call of a Parquet writer, which may report a failure by
// panicking, and tells a failure of storage from rows that cannot be encoded.
func (o *output) encode(call func() error) (err error) {
	defer func() {
		if o.sink.err != nil {
			err = o.sink.err
		} else if err != nil {
			err = fault.Internal(err, "the rows cannot be encoded as Parquet")
		}
	}()
	defer guard(&err)
	return call()
}

// complete closes the file, which has that footer, and describes it for a manifest.
func (o *output) complete(footer func() (*metadata.FileMetaData, error)) (file iceberg.DataFile, err error) {
	err = o.encode(func() (err error) {
		written, err := footer()
		if err != nil {
			return err
		}
		o.describe.Metadata, o.describe.FileSize = written, o.sink.size
		o.dropFalseBounds(written)
		if file, err = table.DataFileFromMetadata(o.describe); err != nil {
			return err
		}
		// Given the spec, the library would guess null partition values from the file's bounds.
		if o.spec != nil {
			if file, err = relabel(file, o.spec, o.partition); err != nil {
				return err
			}
		}
		return o.sink.complete()
	})
	return file, err
}

// relabel describes a Parquet file anew, in a partition and with its format spelt as every reader knows it.
func relabel(file iceberg.DataFile, spec *iceberg.PartitionSpec, partition map[int]any) (iceberg.DataFile, error) {
	b, err := iceberg.NewDataFileBuilder(*spec, file.ContentType(), file.FilePath(), iceberg.ParquetFile, partition, nil, nil, file.Count(), file.FileSizeBytes())
	if err != nil {
		return nil, fmt.Errorf("describe a file: %w", err)
	}
	b.ColumnSizes(file.ColumnSizes()).ValueCounts(file.ValueCounts()).NullValueCounts(file.NullValueCounts()).NaNValueCounts(file.NaNValueCounts()).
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
	return b.Build(), nil
}

// Abort discards the file, unless it was closed.
func (o *output) Abort() { o.sink.file.Abort() }

// Writer writes one Parquet file of a table.
type Writer struct {
	*output
	parquet  *pqarrow.FileWriter
	rows     int64
	buffered int64
}

// NewWriter starts a fragment in the partition of like, which is nil for an unpartitioned table.
func (t *Table) NewWriter(ctx context.Context, stage *Stage, like *File) (*Writer, error) {
	return t.newWriter(ctx, stage, like, t.fragmentArgs(), ".parquet")
}

func (t *Table) newWriter(ctx context.Context, stage *Stage, like *File, describe table.DataFileArgs, suffix string) (_ *Writer, err error) {
	w := &Writer{}
	if w.output, err = t.newOutput(ctx, stage, like, describe, suffix); err != nil {
		return nil, err
	}
	err = w.encode(func() (err error) {
		w.parquet, err = t.encoder(w.sink, describe.Schema)
		return err
	})
	if err != nil {
		w.Abort()
		return nil, err
	}
	return w, nil
}

// codec is the compression that the table asks for.
func (t *Table) codec() (splice.Codec, error) {
	name := t.props.Get(table.ParquetCompressionKey, "zstd")
	kind, known := codecs[strings.ToLower(name)]
	if !known {
		return splice.Codec{}, fault.Invalid("the table asks for the codec %.32q, which cannot be written", name)
	}
	level := compress.DefaultCompressionLevel
	if kind == compress.Codecs.Zstd {
		level = zstdLevel
	}
	return splice.Codec{Kind: kind, Level: t.props.GetInt(table.ParquetCompressionLevelKey, level)}, nil
}

func (t *Table) encoder(out io.Writer, schema *iceberg.Schema) (*pqarrow.FileWriter, error) {
	form, err := arrowSchema(schema)
	if err != nil {
		return nil, err
	}
	codec, err := t.codec()
	if err != nil {
		return nil, err
	}
	properties := []parquet.WriterProperty{
		parquet.WithCompression(codec.Kind),
		parquet.WithCompressionLevel(codec.Level),
		parquet.WithMaxRowGroupLength(rowGroupRows),
		parquet.WithDataPageSize(pageBytes),
		parquet.WithDictionaryPageSizeLimit(pageBytes),
		parquet.WithPageIndexEnabled(true),
		parquet.WithStoreDecimalAsInteger(true),
		parquet.WithRootRepetition(parquet.Repetitions.Required),
	}
	// A dictionary of values that do not repeat saves nothing, and pages that
	// refer to one cannot be copied into another file.
	for _, field := range form.Fields() {
		properties = append(properties,
			parquet.WithDictionaryCostFallbackFor(field.Name, true), parquet.WithDictionaryCostFallbackFor(field.Name+".list.element", true))
	}
	return pqarrow.NewFileWriter(form, out, parquet.NewWriterProperties(properties...), pqarrow.DefaultWriterProps())
}

// Path is the location that the table's manifests will give the file.
func (w *Writer) Path() string { return w.describe.FilePath }

// Rows counts the rows written so far.
func (w *Writer) Rows() int64 { return w.rows }

// Bytes counts the bytes of the completed row groups.
func (w *Writer) Bytes() int64 { return w.sink.size }

// Write appends rows.
func (w *Writer) Write(batch arrow.RecordBatch) error {
	if batch.NumRows() == 0 {
		return nil
	}
	if w.buffered >= rowGroupBytes {
		if err := w.encode(w.parquet.NewBufferedRowGroupChecked); err != nil {
			return err
		}
		w.buffered = 0
	}
	w.rows += batch.NumRows()
	w.noteNaNs(batch.Schema().Fields(), batch.Columns())
	for _, column := range batch.Columns() {
		w.buffered += int64(column.Data().SizeInBytes())
	}
	return w.encode(func() error { return w.parquet.WriteBuffered(batch) })
}

// WriteGroup appends rows as a row group of their own, and so keeps none of them in memory.
func (w *Writer) WriteGroup(batch arrow.RecordBatch) error {
	w.rows += batch.NumRows()
	w.noteNaNs(batch.Schema().Fields(), batch.Columns())
	return w.encode(func() error { return w.parquet.Write(batch) })
}

// Close completes the file and describes it for a manifest.
func (w *Writer) Close() (iceberg.DataFile, error) {
	if err := w.encode(w.parquet.Close); err != nil {
		return nil, err
	}
	return w.complete(w.parquet.FileMetadata)
}
