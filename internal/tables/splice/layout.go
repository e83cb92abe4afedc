package splice

import (
	"bytes"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/parquet-go/parquet-go/format"
)

// Layout is the Parquet form of an Arrow schema whose fields have ids. It is safe for concurrent use.
type Layout struct {
	// empty is a file of that schema with no rows.
	empty *Source
}

// NewLayout stores types as Iceberg's specification says.
func NewLayout(schema *arrow.Schema) (*Layout, error) {
	var file bytes.Buffer
	properties := parquet.NewWriterProperties(
		parquet.WithStoreDecimalAsInteger(true), parquet.WithRootRepetition(parquet.Repetitions.Required))
	w, err := pqarrow.NewFileWriter(schema, &file, properties, pqarrow.DefaultWriterProps())
	if err == nil {
		err = w.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("convert a schema to Parquet: %w", err)
	}
	empty, err := openSource(bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		return nil, fmt.Errorf("convert a schema to Parquet: %v", err) //nolint:errorlint // no other reader would help
	}
	for _, l := range empty.leaves {
		if l.compare == nil {
			return nil, fmt.Errorf("the column %q has a type that cannot be written", l.element().Name)
		}
	}
	return &Layout{empty}, nil
}

// Annotate gives some fields, by id, logical types that Arrow does not have. Call it before any other method.
func (l *Layout) Annotate(logical map[int]format.LogicalTypeValue) {
	for i := range l.empty.footer.Schema {
		if element := &l.empty.footer.Schema[i]; logical[fieldID(element)] != nil {
			element.LogicalType.Value = logical[fieldID(element)]
		}
	}
}

// Open reads the footer of a file to append to a Writer of this layout, or returns ErrUnsuited.
// nullIfAbsent says whether a top-level field that the file lacks is null in all its rows.
func (l *Layout) Open(file io.ReaderAt, size int64, nullIfAbsent func(id int) bool) (*Source, error) {
	source, err := openSource(file, size)
	if err != nil {
		return nil, err
	}
	if err := source.match(l.empty.leaves, nullIfAbsent); err != nil {
		return nil, err
	}
	return source, nil
}
