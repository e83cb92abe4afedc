package splice

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"

	"github.com/graphkeep/graphkeep/internal/budget"
)

// worker holds the buffers for one column's work, which serve chunk after chunk.
type worker struct {
	decoder  decoder
	encoder  encoder
	digester digester
	// kept is what stays of a page that loses rows, and plain its values unless it is indexed.
	kept  page
	plain values
}

// workerBytes is about what a worker's buffers take.
const workerBytes = 2 * readAhead

var workers = sync.Pool{New: func() any { return &worker{} }}

// eachColumn works on several columns at once. It starts with the largest, so that none runs alone at the end.
func eachColumn(
	ctx context.Context, sizes []float64, work func(ctx context.Context, w *worker, column int) error,
) error {
	columns := make([]int, len(sizes))
	for i := range columns {
		columns[i] = i
	}
	slices.SortStableFunc(columns, func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) })
	running, ctx := errgroup.WithContext(ctx)
	cores := int64(runtime.GOMAXPROCS(0))
	// One more than the cores, so that a column waiting for storage leaves none idle.
	running.SetLimit(int(budget.Fit(cores*workerBytes)/workerBytes) + 1)
	for _, column := range columns {
		running.Go(func() (err error) {
			// The libraries' decoders may panic on a malformed page.
			defer func() {
				if cause := recover(); cause != nil {
					err = unsuited(fmt.Sprint(cause))
				}
			}()
			w := workers.Get().(*worker)
			err = work(ctx, w, column)
			workers.Put(w)
			return err
		})
	}
	return running.Wait()
}

// join is the work of building one column chunk from the same column of several pieces.
type join struct {
	*worker
	leaf    *leaf
	column  int
	options *Options
	effort  effort
	// digest, if set, is given the rows that the chunk must hold.
	digest *digest

	// verbatim holds while the chunk is a copy of one stored chunk, dictionary and all.
	verbatim bool
	// copied says that the last page was copied.
	copied bool
}

// run builds the chunk. If it fails, the room and the digest are as they were.
func (j *join) run(ctx context.Context, pieces []piece, room *room) (chunk, error) {
	var before digest
	if j.digest != nil {
		before = *j.digest
	}
	j.encoder.start(j.leaf, j.options, j.effort)
	j.encoder.room = room
	built, err := j.build(ctx, pieces)
	if err == nil {
		return built, nil
	}
	room.giveBack(j.encoder.out.pageBytes)
	j.encoder.out = chunk{}
	if j.digest != nil {
		*j.digest = before
	}
	return chunk{}, err
}

func (j *join) build(ctx context.Context, pieces []piece) (chunk, error) {
	j.verbatim = len(pieces) == 1 && pieces[0].kept() == pieces[0].rows
	for _, p := range pieces {
		j.encoder.dictionary.nextSource()
		filter := rowFilter{p.first, p.end, p.gaps}
		for page, err := range p.pages(&j.decoder, j.leaf, j.column) {
			if err == nil {
				err = context.Cause(ctx)
			}
			if err != nil {
				return chunk{}, err
			}
			if j.digest != nil {
				j.digester.addLive(j.digest, j.leaf, page, p)
			}
			if err := j.add(page, &filter); err != nil {
				return chunk{}, err
			}
		}
	}
	return j.encoder.finish()
}

func (j *join) add(p *page, filter *rowFilter) error {
	if j.copied && !p.startsRow(0) {
		return unsuited("a row spans pages")
	}
	j.copied = j.copyable(p, filter)
	j.verbatim = j.verbatim && j.copied
	if j.copied {
		return j.copy(p)
	}
	w := j.staying(p, filter).walk(j.leaf)
	return j.encoder.take(&w)
}

// staying returns the rows of a page that pass the filter, as a page that lasts until the next call.
func (j *join) staying(p *page, filter *rowFilter) *page {
	w := p.walk(j.leaf)
	if stays, until := filter.at(w.row()); stays && until >= p.row+p.rows() {
		return p
	}
	kept := &j.kept
	*kept = page{repetition: kept.repetition[:0], definition: kept.definition[:0], indexes: kept.indexes[:0]}
	j.plain.reset(j.leaf.width)
	kept.values, kept.indexed = &j.plain, p.indexed
	if p.indexed {
		kept.values = p.values
	}
	for !w.done() {
		stays, until := filter.at(w.row())
		r := w.advance(until, math.MaxInt)
		if !stays {
			continue
		}
		kept.addLevels(p, r)
		if p.indexed {
			kept.indexes = append(kept.indexes, p.indexes[r.firstValue:r.endValue]...)
		} else {
			j.plain.addFrom(p, r.firstValue, r.endValue)
		}
	}
	return kept
}

func (j *join) copyable(p *page, filter *rowFilter) bool {
	if j.effort != quick || p.stored == nil || !p.startsRow(0) || !j.options.allows(p) ||
		j.decoder.codec != format.CompressionCodec(j.options.Codec) {
		return false
	}
	if stays, until := filter.at(p.row); !stays || until < p.row+p.rows() {
		return false
	}
	if !p.indexed {
		return j.verbatim || p.stored.header.UncompressedPageSize >= minCopiedBytes
	}
	limit, size := j.options.DictionaryBytes, len(p.values.data)
	return j.verbatim && size > 0 && !j.encoder.column.NoDictionary && (limit == 0 || size <= 2*limit)
}

func (j *join) copy(p *page) error {
	err := j.encoder.flush()
	if err == nil && p.indexed && j.encoder.out.dictionary == nil {
		err = j.encoder.setDictionary(&j.decoder.storedDictionary, p.values.len())
	}
	if err != nil {
		return err
	}
	return j.encoder.addPage(p, p.stored)
}
