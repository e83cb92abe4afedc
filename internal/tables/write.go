package tables

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// A row group is held in memory until it is complete, so its size bounds a
// writer's memory. A lookup decodes one page of each column, so pages are small.
const (
	rowGroupRows  = 1 << 19
	rowGroupBytes = 64 << 20
	pageBytes     = 256 << 10
)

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

// Writer writes one Parquet file of a table.
type Writer struct {
	describe table.DataFileArgs
	sink     *sink
	parquet  *pqarrow.FileWriter
	rows     int64
	buffered int64
}

// NewWriter starts a fragment in the partition of like, which is nil for an unpartitioned table.
func (t *Table) NewWriter(ctx context.Context, stage *Stage, like *File) (*Writer, error) {
	return t.newWriter(ctx, stage, like, table.DataFileArgs{Schema: t.schema, Content: iceberg.EntryContentData, Properties: t.props}, ".parquet")
}

func (t *Table) newWriter(ctx context.Context, stage *Stage, like *File, describe table.DataFileArgs, suffix string) (*Writer, error) {
	w, key := &Writer{describe: describe}, newKey(t.uuid, "data", suffix)
	w.describe.Format, w.describe.FilePath, w.describe.Spec = iceberg.ParquetFile, t.graph.Store.Location(key), *iceberg.UnpartitionedSpec
	if like != nil {
		spec := t.Metadata.PartitionSpecByID(like.Partition.Spec)
		if spec == nil {
			return nil, damaged(fmt.Errorf("table %s has no partition spec %d", t.Key, like.Partition.Spec))
		}
		w.describe.Spec, w.describe.PartitionValues = *spec, like.Data.Partition()
	}
	schema, err := arrowSchema(describe.Schema)
	if err != nil {
		return nil, err
	}
	properties, err := t.writerProperties()
	if err != nil {
		return nil, err
	}
	if w.sink, err = stage.create(ctx, key); err != nil {
		return nil, err
	}
	err = w.encode(func() (err error) {
		w.parquet, err = pqarrow.NewFileWriter(schema, w.sink, properties, pqarrow.DefaultWriterProps())
		return err
	})
	if err != nil {
		w.Abort()
		return nil, err
	}
	return w, nil
}

// encode runs a call of the Parquet writer, which reports some failures by
// panicking, and tells a failure of storage from rows that cannot be encoded.
func (w *Writer) encode(call func() error) (err error) {
	defer func() {
		if w.sink.err != nil {
			err = w.sink.err
		} else if err != nil {
			err = fault.Internal(err, "the rows cannot be encoded as Parquet")
		}
	}()
	defer guard(&err)
	return call()
}

func (t *Table) writerProperties() (*parquet.WriterProperties, error) {
	name := t.props.Get(table.ParquetCompressionKey, "zstd")
	codec, known := codecs[strings.ToLower(name)]
	if !known {
		return nil, fault.Invalid("the table asks for the codec %.32q, which cannot be written", name)
	}
	return parquet.NewWriterProperties(
		parquet.WithCompression(codec),
		parquet.WithCompressionLevel(t.props.GetInt(table.ParquetCompressionLevelKey, compress.DefaultCompressionLevel)),
		parquet.WithMaxRowGroupLength(rowGroupRows),
		parquet.WithDataPageSize(pageBytes),
		parquet.WithDictionaryPageSizeLimit(pageBytes),
		parquet.WithPageIndexEnabled(true),
		parquet.WithStoreDecimalAsInteger(true),
		parquet.WithRootRepetition(parquet.Repetitions.Required),
	), nil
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
	for _, column := range batch.Columns() {
		w.buffered += int64(column.Data().SizeInBytes())
	}
	return w.encode(func() error { return w.parquet.WriteBuffered(batch) })
}

// WriteGroup appends rows as a row group of their own, and so keeps none of them in memory.
func (w *Writer) WriteGroup(batch arrow.RecordBatch) error {
	w.rows += batch.NumRows()
	return w.encode(func() error { return w.parquet.Write(batch) })
}

// Close completes the file and describes it for a manifest.
func (w *Writer) Close() (file iceberg.DataFile, err error) {
	err = w.encode(func() (err error) {
		if err := w.parquet.Close(); err != nil {
			return err
		}
		if w.describe.Metadata, err = w.parquet.FileMetadata(); err != nil {
			return err
		}
		w.describe.FileSize = w.sink.size
		if file, err = table.DataFileFromMetadata(w.describe); err != nil {
			return err
		}
		return w.sink.complete()
	})
	return file, err
}

// Abort discards the file, unless it was closed.
func (w *Writer) Abort() { w.sink.file.Abort() }
