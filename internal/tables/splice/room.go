package splice

import (
	"errors"
	"math"
	"sync/atomic"

	"github.com/graphkeep/graphkeep/internal/budget"
)

// errOutgrown means that a row group is far larger than its pieces were stored. Long values
// that repeat make it so, when they no longer fit in one dictionary.
var errOutgrown = errors.New("the row group does not fit in memory")

// room is the memory that is left for the pages of a row group, whose columns are encoded at once.
type room struct{ left atomic.Int64 }

func newRoom(bytes int64) *room {
	r := &room{}
	r.left.Store(bytes)
	return r
}

// roomFor gives pieces twice what was expected of them. One row cannot be split, and has no limit.
func roomFor(pieces []piece) *room {
	if len(pieces) == 1 && pieces[0].kept() == 1 {
		return newRoom(math.MaxInt64)
	}
	var stored float64
	for _, p := range pieces {
		stored += float64(p.stored) * p.share()
	}
	return newRoom(2 * max(int64(stored), budget.Fit(defaultGroupBytes)))
}

func (r *room) take(bytes int) error {
	if r.left.Add(-int64(bytes)) < 0 {
		return errOutgrown
	}
	return nil
}

func (r *room) giveBack(bytes int) { r.left.Add(int64(bytes)) }

// halves splits pieces that keep more than one row. A half may be empty.
func halves(pieces []piece) (parts [2][]piece) {
	if middle := len(pieces) / 2; middle > 0 {
		return [2][]piece{pieces[:middle], pieces[middle:]}
	}
	p := pieces[0]
	middle := (p.first + p.end) / 2
	for i, half := range []piece{p.cut(p.first, middle), p.cut(middle, p.end)} {
		if half.kept() > 0 {
			parts[i] = []piece{half}
		}
	}
	return parts
}
