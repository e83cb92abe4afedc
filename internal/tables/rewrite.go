package tables

import (
	"context"
	"errors"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/splice"
)

// Rewrite stages one fragment that holds the rows of sources that are not in
// dropped. The sources share a partition. Unless the table Sorts, rows keep their order.
func (t *Table) Rewrite(ctx context.Context, stage *Stage, sources []*File, dropped Positions) (iceberg.DataFile, error) {
	if t.Sorts() {
		return t.rewriteSorted(ctx, stage, sources, dropped)
	}
	if file, err := t.splice(ctx, stage, sources, dropped); !errors.Is(err, splice.ErrUnsuited) {
		return file, err
	}
	w, err := t.NewWriter(ctx, stage, sources[0])
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	if err := t.scan(ctx, sources, dropped, w.Write); err != nil {
		return nil, err
	}
	return w.Close()
}
