package tables

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// A sampled key is cut to sampledKeyBytes. What is left still divides the rows.
const sampledKeyBytes = 2 * int(keyBounds)

// point is where a row lies in an order: a key for each column that it clusters by, or else one for all its columns.
type point [][]byte

func (o Order) dimensions() int { return max(len(o.ClusterBy), 1) }

// pointOf returns a row's point in the memory of an earlier one.
func (o Order) pointOf(reused point, batch arrow.RecordBatch, row int) point {
	p := slices.Grow(reused[:0], o.dimensions())[:o.dimensions()]
	for i := range p {
		p[i] = p[i][:0]
	}
	for i, column := range o.columns {
		key := &p[min(i, len(p)-1)]
		*key = column.appendKey(*key, batch, row)
	}
	return p
}

// eachRow reads only the columns of an order, and visits every row of the sources, dropped or not.
// The result of locate holds until its next call.
func (r rewrite) eachRow(
	ctx context.Context, order Order, visit func(source int, position int64, locate func() point),
) error {
	t, ids := r.table, make([]int, len(order.columns))
	for i, column := range order.columns {
		ids[i] = column.SourceID()
	}
	set, err := t.newKeySet(ids)
	if err != nil {
		return err
	}
	order.columns = slices.Clone(order.columns)
	for i := range order.columns {
		order.columns[i].path = set.columns[i]
	}
	var p point
	number := 0
	for source, err := range t.sources(ctx, r.sources) {
		if err != nil {
			return err
		}
		err = t.read(ctx, source, set.schema, func(first int64, batch arrow.RecordBatch) error {
			row := 0
			locate := func() point {
				p = order.pointOf(p, batch, row)
				return p
			}
			for ; row < int(batch.NumRows()); row++ {
				visit(number, first+int64(row), locate)
			}
			return nil
		})
		if err != nil {
			return err
		}
		number++
	}
	return nil
}

// clipKeys cuts a row's keys to sampledKeyBytes.
func clipKeys(p point, _ int, _ int64) point {
	for i, key := range p {
		p[i] = key[:min(len(key), sampledKeyBytes)]
	}
	return p
}

// sample draws about size of the live rows, and gives their points a form.
func (r rewrite) sample(
	ctx context.Context, order Order, size int64, form func(p point, source int, position int64) point,
) (points []point, _ error) {
	live, _ := r.live()
	random := rand.New(rand.NewPCG(uint64(live), uint64(size)))
	err := r.eachRow(ctx, order, func(source int, position int64, locate func() point) {
		if random.Int64N(max(live, 1)) >= size || r.dropped.Has(r.sources[source].Path, position) {
			return
		}
		var kept point
		for _, key := range form(locate(), source, position) {
			kept = append(kept, bytes.Clone(key))
		}
		points = append(points, kept)
	})
	return points, err
}
