package tables

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// unproven refuses a file that Graphkeep has just written.
func unproven(why string) error {
	return fault.New(contract.CodeInternal, "a new file failed its check, so the table was not published: %s", why)
}

// prove reads the file back from storage, and checks it against the rows that were read for it
// and against its manifest entry.
func (w *Writer) prove(entry iceberg.DataFile, written *splice.Summary) error {
	found, err := w.readBack(entry)
	if misstated, is := errors.AsType[*splice.Misstatement](err); is {
		return unproven(misstated.Error())
	}
	if err != nil {
		return fault.Internal(err, "a new file cannot be read back, so the table was not published")
	}
	if !found.SameRows(written) {
		return unproven("its rows are not the live rows that were read")
	}
	if claim := falseClaim(entry, w.schema, found, true); claim != "" {
		return unproven(claim)
	}
	return nil
}

func (w *Writer) readBack(entry iceberg.DataFile) (*splice.Summary, error) {
	if w.format == iceberg.AvroFile {
		return w.table.survey(w.ctx, w.table.FileOf(entry), w.schema)
	}
	return w.table.audit(w.ctx, entry.FilePath())
}

// survey describes some columns of a file, as the table's readers find them.
func (t *Table) survey(ctx context.Context, f *File, columns *iceberg.Schema) (*splice.Summary, error) {
	layout, err := layoutOf(columns)
	if err != nil {
		return nil, err
	}
	survey := layout.NewSurvey()
	err = t.ReadColumns(ctx, f, columns, func(_ int64, batch arrow.RecordBatch) error { return survey.Add(batch) })
	return survey.Summary(), err
}

func (t *Table) audit(ctx context.Context, location string) (*splice.Summary, error) {
	file, err := t.Files.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // nothing was written
	return splice.Audit(ctx, file, file.Size())
}

// falseClaim describes the first figure of a manifest entry that the file's values do not bear
// out, and is empty if there is none. Some writers do not count the rows in which a struct is null
// for the fields in it, which is accepted unless the check is exact.
func falseClaim(entry iceberg.DataFile, schema *iceberg.Schema, found *splice.Summary, exact bool) string {
	if entry.Count() != found.Rows {
		return fmt.Sprintf("its manifest entry says %s, and it holds %d",
			plural.Count(entry.Count(), "row"), found.Rows)
	}
	for _, c := range found.Columns {
		kind, known := schema.FindTypeByID(c.ID)
		if !known || c.Repeated {
			continue
		}
		if figure := falseFigure(entry, kind, c, exact); figure != "" {
			name, _ := schema.FindColumnName(c.ID)
			return fmt.Sprintf("its manifest entry has a false %s for column %.64q", figure, name)
		}
	}
	return ""
}

func falseFigure(entry iceberg.DataFile, kind iceberg.Type, c splice.Column, exact bool) string {
	count, counted := entry.ValueCounts()[c.ID]
	if counted && c.Nested && !exact && count < c.Count {
		c.Count, c.Nulls = count, c.Nulls-(c.Count-count)
	}
	nulls, nullsCounted := entry.NullValueCounts()[c.ID]
	nans, nansCounted := entry.NaNValueCounts()[c.ID]
	switch {
	case counted && count != c.Count:
		return "count of values"
	case nullsCounted && nulls != c.Nulls:
		return "count of nulls"
	case nansCounted && nans != c.NaNs:
		return "count of NaNs"
	case isShape(kind):
	case !inOrder(kind, entry.LowerBoundValues()[c.ID], c.Least):
		return "lower bound"
	case !inOrder(kind, c.Greatest, entry.UpperBoundValues()[c.ID]):
		return "upper bound"
	}
	return ""
}

// inOrder reports whether one value in Iceberg's binary form is no greater than another. It holds
// if either is absent, or is a NaN, which readers take for no bound.
func inOrder(kind iceberg.Type, first, second []byte) bool {
	if first == nil || second == nil {
		return true
	}
	a, aErr := boundValue(kind, first)
	b, bErr := boundValue(kind, second)
	if aErr != nil || bErr != nil {
		return false
	}
	return manifestfile.IsNaN(a) || manifestfile.IsNaN(b) || bytes.Compare(appendKey(nil, a), appendKey(nil, b)) <= 0
}

// boundValue decodes a bound, which may predate a widening of its column, or be cut short.
func boundValue(kind iceberg.Type, bound []byte) (any, error) {
	switch kind.(type) {
	case iceberg.StringType, iceberg.BinaryType, iceberg.FixedType, iceberg.UUIDType:
		return bound, nil
	case iceberg.Int64Type:
		if len(bound) == 4 {
			kind = iceberg.PrimitiveTypes.Int32
		}
	case iceberg.TimestampType, iceberg.TimestampNsType:
		if len(bound) == 4 {
			days, unit := int64(int32(binary.LittleEndian.Uint32(bound))), time.Nanosecond
			if kind.Equals(iceberg.PrimitiveTypes.Timestamp) {
				unit = time.Microsecond
			}
			return days * int64(24*time.Hour/unit), nil
		}
	case iceberg.Float64Type:
		if len(bound) == 4 {
			kind = iceberg.PrimitiveTypes.Float32
		}
	}
	literal, err := iceberg.LiteralFromBytes(kind, bound)
	if err != nil {
		return nil, err
	}
	return literal.Any(), nil
}
