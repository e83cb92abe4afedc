package tables

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sort"
)

// Clustering cuts the space of its columns into one box for each file, by halving a sample of the rows again and
// again. Only ranks count, so skew and common prefixes do no harm. A space-filling curve over the same ranks would
// end its files wherever they filled up, and so give them larger boxes, which overlap.

const (
	samplePerCell = 256
	maxCells      = 1024
)

// cells is a tree of cuts. A leaf has no branches, and a number.
type cells struct {
	// A row goes below if the key of its column is less than at, as that share of them is.
	column       int
	at           []byte
	share        float64
	below, above *cells
	number       uint32
}

func (c *cells) find(p point) uint32 {
	for c.below != nil {
		if bytes.Compare(p[c.column], c.at) < 0 {
			c = c.below
		} else {
			c = c.above
		}
	}
	return c.number
}

// cutter numbers the leaves in order.
type cutter struct{ next uint32 }

// cut divides points into about count cells of like size. extents holds, for each column, the share of its ranks that they span.
func (c *cutter) cut(points []point, count int, extents []float64) *cells {
	for count > 1 && slices.Max(extents) > 0 {
		column := slices.Index(extents, slices.Max(extents))
		slices.SortFunc(points, func(a, b point) int { return bytes.Compare(a[column], b[column]) })
		below := nearestStep(points, column, len(points)*(count/2)/count)
		share := float64(below) / float64(len(points))
		belowCount := int(math.Round(share * float64(count)))
		if belowCount < 1 || belowCount >= count {
			// Nearly all have one value in this column.
			extents = scaled(extents, column, 0)
			continue
		}
		node := &cells{column: column, at: points[below][column], share: share}
		node.below = c.cut(points[:below], belowCount, scaled(extents, column, share))
		node.above = c.cut(points[below:], count-belowCount, scaled(extents, column, 1-share))
		return node
	}
	c.next++
	return &cells{number: c.next}
}

// nearestStep returns the place nearest to wanted at which the column's value changes, or an end.
func nearestStep(points []point, column, wanted int) int {
	value := points[wanted][column]
	start := sort.Search(len(points), func(i int) bool { return bytes.Compare(points[i][column], value) >= 0 })
	end := sort.Search(len(points), func(i int) bool { return bytes.Compare(points[i][column], value) > 0 })
	if start > 0 && (wanted-start <= end-wanted || end == len(points)) {
		return start
	}
	return end
}

func uncut(order Order) []float64 { return slices.Repeat([]float64{1}, order.dimensions()) }

func scaled(extents []float64, column int, factor float64) []float64 {
	extents = slices.Clone(extents)
	extents[column] *= factor
	return extents
}

// cellsOf returns nil for an order that needs none, or for rows that fill one file.
func (r rewrite) cellsOf(ctx context.Context, order Order, extents []float64) (*cells, error) {
	_, bytes := r.live()
	count := int(min((bytes+r.target/2)/r.target, maxCells))
	if order.dimensions() < 2 || count < 2 {
		return nil, nil
	}
	points, err := r.sample(ctx, order, int64(count)*samplePerCell, clipKeys)
	if err != nil || len(points) == 0 {
		return nil, err
	}
	return new(cutter).cut(points, count, extents), nil
}

// live counts the rows to write, and about the bytes of their values.
func (r rewrite) live() (rows, bytes int64) {
	for _, source := range r.sources {
		var values int64
		for _, size := range source.Data.ColumnSizes() {
			values += size
		}
		if values <= 0 || values > source.Bytes {
			values = source.Bytes
		}
		left := source.Rows - r.dropped.Count(source.Path)
		rows, bytes = rows+left, bytes+int64(float64(values)*float64(left)/float64(max(source.Rows, 1)))
	}
	return rows, bytes
}
