package tables

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// Place is a row of one state of a table: its fragment's index in the contents, and its position there.
type Place struct {
	Fragment int
	Row      int64
}

// RowVisitor is given a row of a batch, which is valid during the call.
type RowVisitor func(at Place, batch arrow.RecordBatch, row int) (more bool, _ error)

// ScanFrom visits the live rows of a table of Parquet files, in the order of Scan, from a place on.
func (t *Table) ScanFrom(ctx context.Context, at Place, visit RowVisitor) error {
	contents, err := t.Contents(ctx)
	if err != nil {
		return err
	}
	for s, err := range t.sources(ctx, contents.Fragments[min(at.Fragment, len(contents.Fragments)):]) {
		if err != nil {
			return err
		}
		deleted, err := t.Deleted(ctx, contents.Deletes, []*File{s.File})
		if err != nil {
			return err
		}
		more, err := t.readFrom(ctx, s, at, func(at Place, batch arrow.RecordBatch, row int) (bool, error) {
			if deleted.Has(s.Path, at.Row) {
				return true, nil
			}
			return visit(at, batch, row)
		})
		if !more || err != nil {
			return err
		}
		at = Place{Fragment: at.Fragment + 1}
	}
	return nil
}

// resumedBatchRows is small because a visitor may want few rows.
const resumedBatchRows = 1024

func (t *Table) readFrom(ctx context.Context, s source, at Place, visit RowVisitor) (more bool, err error) {
	if at.Row >= s.Rows {
		return true, nil
	}
	r, err := t.reader(ctx, s, t.schema, resumedBatchRows)
	if err != nil {
		return false, err
	}
	defer r.close()
	if err := r.seek(at.Row); err != nil {
		return false, err
	}
	for at.Row < s.Rows {
		batch, err := r.nextOf(ctx, s)
		if err != nil {
			return false, err
		}
		for row := range int(batch.NumRows()) {
			if more, err := visit(at, batch, row); !more || err != nil {
				return false, err
			}
			at.Row++
		}
	}
	return true, nil
}

// seek moves to a row of a Parquet file.
func (r *fileReader) seek(position int64) (err error) {
	if position == r.position {
		return nil
	}
	defer r.table.describe(&err, "a data file")
	defer guard(&err)
	r.position = position
	err = r.records.(pqarrow.RecordReader).SeekToRow(position)
	return cmp.Or(r.checked.Err(), err)
}

// nextOf is next for a file that must have more rows.
func (r *fileReader) nextOf(ctx context.Context, s source) (arrow.RecordBatch, error) {
	batch, err := r.next(ctx)
	if err == io.EOF { //nolint:errorlint // next returns it bare
		err = damaged(fmt.Errorf("%s ends at row %d of %d", s.Path, r.position, s.Rows))
		r.table.describe(&err, "a data file")
	}
	return batch, err
}
