package avrofile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/twmb/avro/ocf"

	"github.com/graphkeep/graphkeep/internal/storage"
)

var readCodecs = []string{"", "null", "deflate", "snappy", "zstandard"}

// Reader gives a file's rows. Columns carry their field ids as they do when they come from Parquet.
type Reader struct {
	file    *watched
	records *ocf.Reader
	form    rowForm
}

// watched remembers a failure of storage, which is no fault of the file.
type watched struct {
	io.ReaderAt
	err error
}

func (w *watched) ReadAt(p []byte, offset int64) (int, error) {
	n, err := w.ReaderAt.ReadAt(p, offset)
	if !errors.Is(err, io.EOF) {
		w.err = cmp.Or(w.err, err)
	}
	return n, err
}

// NewReader reads a file's header. An error of this or of Read is storage's own, ErrUnsupported or storage.ErrDamaged.
func NewReader(file io.ReaderAt, size int64) (*Reader, error) {
	r := &Reader{file: &watched{ReaderAt: file}}
	if err := r.start(size); err != nil {
		return nil, r.cause(err)
	}
	return r, nil
}

func (r *Reader) start(size int64) error {
	header, offset, err := readHeader(r.file, size)
	if err != nil {
		return err
	}
	if codec := string(header.Meta[CodecKey]); !slices.Contains(readCodecs, codec) {
		return fmt.Errorf("%w: it is compressed with %.32q", ErrUnsupported, codec)
	}
	if r.form, err = rowFormOf(header.Meta[SchemaKey]); err != nil {
		return err
	}
	header.Meta[SchemaKey] = []byte(r.form.plain.String())
	head, err := header.Encode()
	if err != nil {
		return err
	}
	blocks := bufio.NewReaderSize(io.NewSectionReader(r.file, offset, size-offset), int(min(size, 1<<20)))
	r.records, err = ocf.NewReader(io.MultiReader(bytes.NewReader(head), blocks))
	return err
}

func (r *Reader) cause(err error) error {
	if r.file.err != nil || errors.Is(err, ErrUnsupported) {
		return cmp.Or(r.file.err, err)
	}
	return fmt.Errorf("%w: %w", storage.ErrDamaged, err)
}

// Read returns up to so many rows, and fewer once they take about so many bytes. The batch is empty at the file's end.
func (r *Reader) Read(rows, bytes int64) (arrow.RecordBatch, error) {
	batch, record := array.NewRecordBuilder(memory.DefaultAllocator, r.form.columns), reflect.New(r.form.value)
	var added appender
	for ; rows > 0 && added.bytes < bytes; rows-- {
		record.Elem().SetZero()
		err := r.records.Decode(record.Interface())
		if errors.Is(err, io.EOF) && r.file.err == nil {
			break
		}
		for i := 0; err == nil && i < len(batch.Fields()); i++ {
			added.add(batch.Field(i), record.Elem().Field(i))
		}
		if err = cmp.Or(err, added.err); err != nil {
			return nil, r.cause(err)
		}
	}
	return batch.NewRecordBatch(), nil
}

// Close releases the codec, and leaves the file open.
func (r *Reader) Close() { _ = r.records.Close() }
