package rows

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/internal/graph"
)

// Encoder writes the rows of batches in one schema as load lines.
type Encoder struct {
	opening []byte
	// keys and properties give each column's member name, up to the colon.
	keys, properties []member
	// widen spells a float as the double that it equals, and not in its shortest form.
	widen bool
}

type member struct {
	name   []byte
	column int
	// key marks a column of ids, whose whole numbers become text.
	key bool
	// fills is the column of the table that a column of a Parquet file is for.
	fills string
}

// NewEncoder makes an encoder for batches of a declared table.
func NewEncoder(declared *graph.Type) *Encoder {
	e := newEncoder(declared)
	columns := declared.Columns()
	for i, column := range columns {
		if i < len(columns)-len(declared.Properties) {
			e.keys = append(e.keys, newMember(keyFields[i], i))
		} else {
			e.properties = append(e.properties, newMember(column.Name, i))
		}
	}
	return e
}

func newEncoder(declared *graph.Type) *Encoder {
	opening := `{"type":`
	if declared.IsEdge() {
		opening = `{"edge":`
	}
	quoted, _ := jsontext.AppendQuote([]byte(opening), declared.Name()) // a declared name is valid UTF-8
	return &Encoder{opening: quoted}
}

func newMember(name string, column int) member {
	quoted, _ := jsontext.AppendQuote(nil, name) // invalid UTF-8 is replaced, and then names no property
	return member{name: append(quoted, ':'), column: column}
}

// Append adds one row's line, with its newline, to out.
func (e *Encoder) Append(out []byte, batch arrow.RecordBatch, row int) (_ []byte, err error) {
	out = append(out, e.opening...)
	for _, key := range e.keys {
		if out, err = e.appendMember(append(out, ','), key, batch, row); err != nil {
			return nil, err
		}
	}
	out = append(out, `,"data":{`...)
	for i, property := range e.properties {
		if i > 0 {
			out = append(out, ',')
		}
		if out, err = e.appendMember(out, property, batch, row); err != nil {
			return nil, err
		}
	}
	return append(out, "}}\n"...), nil
}

func (e *Encoder) appendMember(out []byte, m member, batch arrow.RecordBatch, row int) ([]byte, error) {
	start := len(out) + len(m.name)
	out, err := e.appendCell(append(out, m.name...), batch.Column(m.column), row)
	if err != nil {
		return nil, fmt.Errorf("field %s %w", m.name, err)
	}
	if m.key && len(bytes.TrimLeft(out[start:], "-0123456789")) == 0 {
		out = append(slices.Insert(out, start, '"'), '"')
	}
	return out, nil
}

// Cells returns each value of a row as a load line spells it.
func Cells(batch arrow.RecordBatch, row int) (cells []jsontext.Value, err error) {
	var e Encoder
	cells = make([]jsontext.Value, batch.NumCols())
	for i, column := range batch.Columns() {
		if cells[i], err = e.appendCell(nil, column, row); err != nil {
			return nil, fmt.Errorf("column %q: %w", batch.ColumnName(i), err)
		}
	}
	return cells, nil
}

func (e *Encoder) appendCell(out []byte, column arrow.Array, i int) (_ []byte, err error) {
	if column.IsNull(i) || column.DataType().ID() == arrow.NULL {
		return append(out, "null"...), nil
	}
	switch column := column.(type) {
	case interface{ Value(int) string }:
		if out, err = jsontext.AppendQuote(out, column.Value(i)); err != nil {
			return nil, errors.New("the text is not valid UTF-8")
		}
		return out, nil
	case *array.Int32:
		return strconv.AppendInt(out, int64(column.Value(i)), 10), nil
	case *array.Int64:
		return strconv.AppendInt(out, column.Value(i), 10), nil
	case *array.Boolean, *array.Int8, *array.Int16, *array.Uint8, *array.Uint16, *array.Uint32, *array.Uint64:
		return append(out, column.ValueStr(i)...), nil
	case *array.Decimal128:
		return append(out, column.Value(i).ToString(column.DataType().(arrow.DecimalType).GetScale())...), nil
	case *array.Float16:
		return appendFloat(out, float64(column.Value(i).Float32()), 64), nil
	case *array.Float32:
		if e.widen {
			return appendFloat(out, float64(column.Value(i)), 64), nil
		}
		return appendFloat(out, float64(column.Value(i)), 32), nil
	case *array.Float64:
		return appendFloat(out, column.Value(i), 64), nil
	case *array.Date32:
		return appendTime(out, column.Value(i).ToTime(), time.DateOnly), nil
	case *array.Date64:
		return appendTime(out, column.Value(i).ToTime(), time.DateOnly), nil
	case *array.Timestamp:
		return appendTime(out, column.Value(i).ToTime(column.DataType().(*arrow.TimestampType).Unit), time.RFC3339Nano), nil
	case interface{ Value(int) []byte }:
		return append(base64.StdEncoding.AppendEncode(append(out, `"`+blobPrefix...), column.Value(i)), '"'), nil
	case *array.Dictionary:
		return e.appendCell(out, column.Dictionary(), column.GetValueIndex(i))
	case array.ListLike:
		out = append(out, '[')
		start, end := column.ValueOffsets(i)
		for element := start; element < end && err == nil; element++ {
			if element > start {
				out = append(out, ',')
			}
			out, err = e.appendCell(out, column.ListValues(), int(element))
		}
		return append(out, ']'), err
	}
	if extension, ok := column.DataType().(arrow.ExtensionType); ok && extension.ExtensionName() == "arrow.uuid" {
		return strconv.AppendQuote(out, column.ValueStr(i)), nil
	}
	return nil, fmt.Errorf("no property type holds a column of type %s", column.DataType().Name())
}

func appendTime(out []byte, instant time.Time, layout string) []byte {
	return append(instant.UTC().AppendFormat(append(out, '"'), layout), '"')
}

func appendFloat(out []byte, x float64, bits int) []byte {
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return append(out, `"NaN"`...)
	case math.IsInf(x, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(x, -1):
		return append(out, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e15):
		return strconv.AppendFloat(out, x, 'e', -1, bits)
	case x == math.Trunc(x):
		// The point keeps readers such as Python's from taking it for an integer, or dropping the sign of -0.
		return strconv.AppendFloat(out, x, 'f', 1, bits)
	}
	return strconv.AppendFloat(out, x, 'f', -1, bits)
}
