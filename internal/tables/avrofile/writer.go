package avrofile

import (
	"encoding/json"
	"fmt"
	"io"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/twmb/avro/ocf"
)

// Writer writes one file.
type Writer struct {
	records *ocf.Writer
	record  reflect.Value
}

// NewWriter starts a file, and takes over the codec, which is nil for none.
func NewWriter(out io.Writer, schema *iceberg.Schema, codec ocf.Codec) (*Writer, error) {
	declaration, err := json.Marshal(declareRecord("table", schema.Fields()...))
	if err != nil {
		return nil, fmt.Errorf("convert a schema to Avro: %w", err)
	}
	form, err := rowFormOf(declaration)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	records, err := ocf.NewWriter(out, form.plain, ocf.WithSchema(string(declaration)), ocf.WithCodec(codec))
	return &Writer{records, reflect.New(form.value)}, err
}

// WriteRow adds one row of a batch whose columns are the schema's.
func (w *Writer) WriteRow(batch arrow.RecordBatch, row int) error {
	record := w.record.Elem()
	record.SetZero()
	for i, column := range batch.Columns() {
		set(record.Field(i), column, row)
	}
	return w.records.Encode(w.record.Interface())
}

// Close writes the last block.
func (w *Writer) Close() error { return w.records.Close() }
