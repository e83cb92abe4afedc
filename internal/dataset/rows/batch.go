package rows

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/oklog/ulid/v2"

	"github.com/graphkeep/graphkeep/internal/graph"
)

// MaxIDBytes bounds an id, and an edge's from and to.
const MaxIDBytes = 1024

// Batch collects the lines of one table as Arrow columns.
type Batch struct {
	declared *graph.Type
	columns  []graph.Property
	byName   map[string]int
	builder  *array.RecordBuilder
	values   []jsontext.Value
}

// NewBatch starts an empty batch in the table's Arrow schema.
func NewBatch(declared *graph.Type, schema *arrow.Schema) *Batch {
	b := &Batch{declared: declared, columns: declared.Columns(), byName: map[string]int{}}
	b.builder, b.values = array.NewRecordBuilder(memory.DefaultAllocator, schema), make([]jsontext.Value, len(b.columns))
	for i, column := range b.columns {
		b.byName[column.Name] = i
	}
	return b
}

// Len counts the rows since the last Take.
func (b *Batch) Len() int { return b.builder.Field(0).Len() }

// Take returns the rows and empties the batch.
func (b *Batch) Take() arrow.RecordBatch { return b.builder.NewRecordBatch() }

// Append checks a line against the type, adds its row, and returns its id. A line without one gets the fallback or,
// if that is empty and the line is an edge, one that is minted. After an error the batch must be discarded.
func (b *Batch) Append(p *Parser, line Line, fallback string) (id string, minted bool, _ error) {
	if err := b.gather(line); err != nil {
		return "", false, err
	}
	if minted = isNull(b.values[0]) && fallback == "" && b.declared.IsEdge(); minted {
		fallback = ulid.Make().String()
	}
	if isNull(b.values[0]) && fallback != "" {
		b.values[0] = appendText(nil, fallback)
	}
	keys := len(b.columns) - len(b.declared.Properties)
	for i, column := range b.columns {
		var err error
		if i < keys {
			err = checkKey(b.values[i])
		}
		if err == nil {
			err = p.appendValue(b.builder.Field(i), column.Type, b.values[i])
		}
		if err != nil {
			name := column.Name
			if i < keys {
				name = keyFields[i]
			}
			return "", false, fmt.Errorf("field %q: %w", name, err)
		}
	}
	return string(unquote(b.values[0])), minted, nil
}

// keyFields are a line's names for the key columns.
var keyFields = [...]string{"id", "from", "to"}

// gather puts each column's value in b.values.
func (b *Batch) gather(line Line) error {
	clear(b.values)
	if !isNull(line.data) {
		return fmt.Errorf(`field "data": %w`, expected("an object of properties", line.data))
	}
	for _, property := range line.properties {
		i, known := b.byName[string(property.name)]
		if !known {
			return fmt.Errorf("field %.80q: %s has no such property", property.name, b.declared.Key)
		}
		b.values[i] = property.value
	}

	for i, outer := range [...]jsontext.Value{line.id, line.from, line.to} {
		switch {
		case isNull(outer):
		case i > 0 && !b.declared.IsEdge():
			return fmt.Errorf("field %q: only an edge has it", keyFields[i])
		case outer.Kind() == '"' && b.values[i].Kind() == '"' && !bytes.Equal(unquote(outer), unquote(b.values[i])):
			return fmt.Errorf("field %q differs from data.%s", keyFields[i], b.columns[i].Name)
		default:
			b.values[i] = outer
		}
	}
	return nil
}

func fitsKey(bytes int) bool { return bytes > 0 && bytes <= MaxIDBytes }

func checkKey(value jsontext.Value) error {
	switch {
	case isNull(value):
		return errors.New("it is missing")
	case value.Kind() != '"':
		return expected("a string in quotes", value)
	}
	if size := len(unquote(value)); !fitsKey(size) {
		return fmt.Errorf("it has %d bytes, and must have 1 to %d", size, MaxIDBytes)
	}
	return nil
}
