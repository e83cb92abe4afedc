package rows

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// Columns is some rows of a Parquet file.
type Columns struct {
	batch   arrow.RecordBatch
	encoder *Encoder
	// ready is as readyColumns returns it.
	ready []arrow.Array
}

// Len counts the rows.
func (c *Columns) Len() int { return int(c.batch.NumRows()) }

// AppendLine adds a row to out as a line of the table.
func (c *Columns) AppendLine(out []byte, row int) ([]byte, error) {
	return c.encoder.Append(out, c.batch, row)
}

// Parquet yields the rows of a Parquet file for the declared table, some at a time, each valid until the next.
// Columns are matched by name. It calls onLong first if the rows are long.
func Parquet(
	ctx context.Context, r parquet.ReaderAtSeeker, declared *graph.Type, renames Renames, onLong func() error,
) iter.Seq2[*Columns, error] {
	return func(yield func(*Columns, error) bool) {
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
		for more := true; err == nil; {
			if err = decodeParquet(func() error { more = records.Next(); return records.Err() }); err != nil || !more {
				break
			}
			batch := records.RecordBatch()
			if !yield(&Columns{batch, encoder, readyColumns(batch, encoder, declared)}, nil) {
				return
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
		m.fills = name
		switch {
		case renamed && name == "":
			continue
		case !known && declared.IsEdge() && (name == "from" || name == "to"):
			m.key, m.fills, wanted.Scalar = true, keyNames[name], graph.String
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
