package rows

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
	"github.com/graphkeep/graphkeep/internal/textfile"
)

// MaxLineBytes bounds one line of input.
const MaxLineBytes = 64 << 20

// longLineBytes is the size from which a line is long, and that of a batch of Parquet rows.
const longLineBytes = 1 << 20

// NDJSON yields each line of a file, blank ones too, without the space around
// it. A line is valid until the next. It calls onLong before each further read of a long line.
func NDJSON(r io.Reader, gzipped bool, onLong func() error) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		text, err := textOf(r, gzipped)
		if err != nil {
			yield(nil, err)
			return
		}
		source := &lineSource{reader: text, onLong: onLong}
		lines := bufio.NewScanner(source)
		lines.Buffer(make([]byte, 64<<10), MaxLineBytes)
		lines.Split(source.split)
		for lines.Scan() {
			if !yield(bytes.TrimSpace(lines.Bytes()), nil) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(nil, readFailure(err))
		}
	}
}

func textOf(r io.Reader, gzipped bool) (io.Reader, error) {
	if !gzipped {
		return textfile.NewReader(r), nil
	}
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return nil, errors.New("the file is not gzip data")
	}
	return textfile.NewReader(unzipped), nil
}

// lineSource splits its text at LF, CRLF and CR.
type lineSource struct {
	reader io.Reader
	onLong func() error
	failed bool
	// searched is how much of the pending line has no line end. A long line arrives
	// in many reads, and must not be searched from its start after each.
	searched int
	afterCR  bool
}

func (s *lineSource) Read(p []byte) (int, error) {
	if s.searched >= longLineBytes {
		if err := s.onLong(); err != nil {
			s.failed = true
			return 0, err
		}
	}
	n, err := s.reader.Read(p)
	s.failed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}

func (s *lineSource) split(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	start := 0
	if s.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := max(s.searched, start)
	if i := slices.IndexFunc(data[from:], func(b byte) bool { return b == '\n' || b == '\r' }); i >= 0 {
		s.searched, s.afterCR = 0, data[from+i] == '\r'
		return from + i + 1, data[start : from+i], nil
	}
	// What precedes a failed read is not a last line, even if it looks whole.
	if s.searched = len(data); atEOF && !s.failed && len(data) > start {
		s.searched = 0
		return len(data), data[start:], nil
	}
	return 0, nil, nil
}

func readFailure(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("the line is longer than the limit of %d MiB", MaxLineBytes>>20)
	case corrupt, errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader):
		return errors.New("the gzip data is damaged")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the input is cut short")
	}
	return errors.New("the input cannot be read to its end")
}

// Parquet yields each row of a Parquet file as a line of the declared table.
// Columns are matched by name. A line is valid until the next. It calls onLong first if the rows are long.
func Parquet(
	ctx context.Context, r parquet.ReaderAtSeeker, declared *graph.Type, renames Renames, onLong func() error,
) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var records pqarrow.RecordReader
		var batchRows int64
		err := decodeParquet(func() (err error) {
			records, batchRows, err = openParquet(ctx, r)
			return err
		})
		if err != nil {
			yield(nil, err)
			return
		}
		defer records.Release()
		encoder, err := parquetEncoder(records.Schema(), declared, renames)
		if err == nil && batchRows == 1 {
			err = onLong()
		}

		var line []byte
		for more := true; err == nil; {
			if err = decodeParquet(func() error { more = records.Next(); return records.Err() }); err != nil || !more {
				break
			}
			batch := records.RecordBatch()
			for row := 0; row < int(batch.NumRows()) && err == nil; row++ {
				if line, err = encoder.Append(line[:0], batch, row); err == nil && !yield(line, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

var errNotParquet = errors.New("the file is not Parquet, or is damaged; " +
	"--table is for Parquet, and for CSV that is named .csv or .tsv or has --format csv")

// decodeParquet runs a call of the Parquet reader, which may panic on a damaged file.
func decodeParquet(call func() error) (err error) {
	defer func() {
		if recover() != nil || err != nil {
			err = errNotParquet
		}
	}()
	return call()
}

func openParquet(ctx context.Context, r parquet.ReaderAtSeeker) (_ pqarrow.RecordReader, batchRows int64, _ error) {
	properties := parquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled, properties.BufferSize = true, 256<<10
	stored, err := file.NewParquetReader(r, file.WithReadProps(properties))
	if err != nil {
		return nil, 0, err
	}
	all := make([]int, stored.MetaData().Schema.NumColumns())
	for i := range all {
		all[i] = i
	}
	batchRows, err = splice.BatchRows(stored, all, longLineBytes)
	if err != nil {
		return nil, 0, err
	}
	batches := pqarrow.ArrowReadProperties{BatchSize: min(batchRows, 1024)}
	columns, err := pqarrow.NewFileReader(stored, batches, memory.DefaultAllocator)
	if err != nil {
		return nil, 0, err
	}
	records, err := columns.GetRecordReader(ctx, nil, nil)
	return records, batchRows, err
}

func parquetEncoder(schema *arrow.Schema, declared *graph.Type, renames Renames) (*Encoder, error) {
	encoder, types := newEncoder(declared), map[string]graph.ValueType{}
	encoder.widen = true
	for _, column := range declared.Columns() {
		types[column.Name] = column.Type
	}
	var names []string
	for i, field := range schema.Fields() {
		names = append(names, field.Name)
		name, renamed := renames[field.Name]
		if !renamed {
			name = field.Name
		}
		wanted, known := types[name]
		m := newMember(name, i)
		switch {
		case renamed && name == "":
			continue
		case !known && declared.IsEdge() && (name == "from" || name == "to"):
			m.key, wanted.Scalar = true, graph.String
			encoder.keys = append(encoder.keys, m)
		case !known && strings.HasPrefix(name, "__index_level_"):
			continue // the row labels that pandas adds
		case !known:
			return nil, fmt.Errorf("column %.80q: %s has no such property", name, declared.Key)
		default:
			m.key = isKey(declared, name)
			encoder.properties = append(encoder.properties, m)
		}
		// In a line, bytes look like a string, and would be stored as their base64.
		if wanted.Scalar != graph.Blob && holdsBytes(field.Type) {
			return nil, fmt.Errorf("column %.80q holds bytes, and only a blob property takes them", field.Name)
		}
	}
	return encoder, renames.checkFound(names)
}

func holdsBytes(t arrow.DataType) bool {
	switch t := t.(type) {
	case arrow.ListLikeType:
		return holdsBytes(t.Elem())
	case *arrow.DictionaryType:
		return holdsBytes(t.ValueType)
	case arrow.BinaryDataType:
		return !t.IsUtf8()
	}
	return t.ID() == arrow.FIXED_SIZE_BINARY
}
