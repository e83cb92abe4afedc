package tables

import (
	"compress/flate"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/avro/ocf"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tables/avrofile"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// The reasons why a source's pages are not joined.
var (
	errFromAvro = errors.New("the file is Avro")
	errToAvro   = errors.New("the table asks for Avro files")
)

func (f *File) isAvro() bool { return f.hasFormat(iceberg.AvroFile) }

// wantsAvro reports whether the table's properties ask for data files of that format.
func (t *Table) wantsAvro() bool {
	return strings.EqualFold(strings.TrimSpace(t.props[table.WriteFormatDefaultKey]), string(iceberg.AvroFile))
}

// avroRows gives the batches of an Avro file, which has no footer to count its rows. So the batch with the last row
// that its manifest entry counts comes only once the file is seen to end there.
type avroRows struct {
	file        *File
	reader      *avrofile.Reader
	limit, read int64
}

func newAvroRows(f *File, stored io.ReaderAt, size, limit int64) (*avroRows, error) {
	reader, err := avrofile.NewReader(stored, size)
	if errors.Is(err, avrofile.ErrUnsupported) {
		return nil, fault.Because(fault.Invalid("an Avro file is %.200s", err), ErrUnread)
	}
	if err != nil {
		return nil, err
	}
	r := &avroRows{file: f, reader: reader, limit: limit}
	if f.Rows == 0 {
		err = r.checkEnd()
	}
	return r, err
}

func (r *avroRows) Read() (arrow.RecordBatch, error) {
	batch, err := r.reader.Read(r.limit, fittedBatchBytes())
	if err != nil {
		return nil, err
	}
	r.read += batch.NumRows()
	if r.read >= r.file.Rows || batch.NumRows() == 0 {
		err = r.checkEnd()
	}
	return batch, err
}

func (r *avroRows) checkEnd() error {
	for {
		batch, err := r.reader.Read(batchRows, fittedBatchBytes())
		if err != nil {
			return err
		}
		if batch.NumRows() == 0 {
			return r.file.checkRows(r.read)
		}
		r.read += batch.NumRows()
	}
}

func (r *avroRows) Release() { r.reader.Close() }

// avroCodec is the table's, and nil for none.
func (t *Table) avroCodec() (ocf.Codec, error) {
	p := fileProperties{props: t.props, prefixes: []string{"write.avro."}}
	switch key, name := p.text("compression-codec"); strings.ToLower(name) {
	case "", "gzip":
		return ocf.DeflateCodec(p.level(flate.DefaultCompression, flate.BestCompression, flate.DefaultCompression)), p.err
	case "zstd":
		level := zstd.EncoderLevelFromZstd(p.level(-1<<17, 22, 1))
		codec, err := ocf.ZstdCodec([]zstd.EOption{zstd.WithEncoderLevel(level)}, nil)
		return codec, errors.Join(p.err, err)
	case "snappy":
		return ocf.SnappyCodec(), nil
	case "uncompressed":
	default:
		p.refuse(key, name, "a codec that can be written: gzip, zstd, snappy or uncompressed")
	}
	return nil, p.err
}

// avroEncoder is the encoder of a Writer of Avro files.
type avroEncoder struct {
	w    *Writer
	file *avrofile.Writer
	// survey measures the rows of the current file.
	survey *splice.Survey
	// filled says that it has a row. A header alone may pass a small target.
	filled bool
	// fileBytes and roll are as in RollAt.
	fileBytes int64
	roll      func(*splice.Summary) (io.Writer, error)

	origin   splice.Origin
	position int64
}

func newAvroEncoder(w *Writer) (*avroEncoder, error) {
	e := &avroEncoder{w: w}
	return e, e.start(w.file)
}

func (e *avroEncoder) start(out io.Writer) error {
	codec, err := e.w.table.avroCodec()
	if err != nil {
		return err
	}
	e.survey, e.filled = e.w.layout.NewSurvey(), false
	e.file, err = avrofile.NewWriter(out, e.w.schema, codec)
	if errors.Is(err, avrofile.ErrUnsupported) {
		return fault.Because(fault.Invalid("the table's column names cannot be stored in Avro: two escape alike"), err)
	}
	return err
}

func (e *avroEncoder) RollAt(bytes int64, roll func(*splice.Summary) (io.Writer, error)) {
	e.fileBytes, e.roll = bytes, roll
}

func (e *avroEncoder) Begin(_ context.Context, origin splice.Origin) error {
	e.origin, e.position = origin, 0
	return nil
}

func (e *avroEncoder) Write(ctx context.Context, batch arrow.RecordBatch) error {
	live, err := without(batch, e.position, e.origin.Dropped)
	if err != nil {
		return err
	}
	e.position += batch.NumRows()
	// first is the first of these rows that is in the current file.
	var first int64
	for row := range live.NumRows() {
		if e.full() {
			if err := e.survey.Add(live.NewSlice(first, row)); err != nil {
				return err
			}
			if err := e.nextFile(ctx); err != nil {
				return err
			}
			first = row
		}
		if err := e.file.WriteRow(live, int(row)); err != nil {
			return err
		}
		e.filled = true
	}
	return e.survey.Add(live.NewSlice(first, live.NumRows()))
}

func (e *avroEncoder) full() bool { return e.roll != nil && e.filled && e.w.Bytes() >= e.fileBytes }

func (e *avroEncoder) nextFile(ctx context.Context) error {
	written, err := e.Close(ctx)
	if err != nil {
		return err
	}
	out, err := e.roll(written)
	if err != nil {
		return err
	}
	return e.start(out)
}

// Flush does nothing, since the encoder holds no more than a block.
func (e *avroEncoder) Flush(context.Context) error { return nil }

func (e *avroEncoder) Close(context.Context) (*splice.Summary, error) {
	return e.survey.Stated(), e.file.Close()
}
