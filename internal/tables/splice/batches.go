package splice

import (
	"bytes"
	"cmp"
	"context"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/graphkeep/graphkeep/internal/budget"
)

// maxStagedBytes bounds the rows from Arrow that are held as one input.
const maxStagedBytes = 64 << 20

// pageOverhead is about what a staged page takes apart from its levels and values.
const pageOverhead = 256

// Origin describes the file that batches come from.
type Origin struct {
	// Dropped holds the positions of the rows to leave out.
	Dropped *roaring64.Bitmap
	// BytesPerRow is what the file takes, which the output should not exceed. It is 0 if there is no file.
	BytesPerRow float64
}

// staging collects batches as an input.
type staging struct {
	origin Origin
	// position counts the origin's rows so far.
	position int64
	input    *input
	// dictionaries keep long values that repeat from filling the memory, and so from making row groups small.
	// A column has none if its values are short or its dictionary is full.
	dictionaries []*dictionary
}

// Begin says where the batches that follow come from.
func (w *Writer) Begin(ctx context.Context, origin Origin) error {
	err := w.endStaging(ctx)
	w.staging = staging{origin: origin}
	return err
}

// Write adds rows, which have the schema of the writer's layout. It may keep the batch's buffers until a Flush.
func (w *Writer) Write(ctx context.Context, batch arrow.RecordBatch) error {
	if batch.NumRows() == 0 {
		return nil
	}
	pages, err := shred(w.leaves, batch)
	if err != nil {
		return err
	}
	s := &w.staging
	if s.input == nil {
		s.start(pages)
	}
	for column := range pages {
		s.add(column, &pages[column])
	}
	s.input.rows, s.position = s.input.rows+batch.NumRows(), s.position+batch.NumRows()
	if s.input.held < budget.Fit(maxStagedBytes) {
		return nil
	}
	return w.endStaging(ctx)
}

func (s *staging) start(first []page) {
	s.input = &input{dropped: s.origin.Dropped, position: s.position, staged: make([][]page, len(first))}
	s.dictionaries = make([]*dictionary, len(first))
	const longValue = 32
	for column, p := range first {
		if len(p.values.data) > longValue*p.present {
			s.dictionaries[column] = &dictionary{}
			s.dictionaries[column].reset(p.values.width, defaultDictionaryBytes)
		}
	}
}

func (s *staging) add(column int, p *page) {
	// A batch's buffer may be several times as large as its values.
	if data := p.values.data; cap(data) > len(data)+len(data)/4 {
		p.values.data = bytes.Clone(data)
	}
	size := len(p.values.data) + 4*len(p.values.ends)
	if d := s.dictionaries[column]; d != nil {
		before := len(d.entries.data)
		if indexes, fits := d.number(nil, p, 0, p.present); fits {
			p.values, p.indexed, p.indexes = &d.entries, true, indexes
			size = len(d.entries.data) - before + 4*len(indexes)
		} else {
			s.dictionaries[column] = nil
		}
	}
	p.row = s.input.rows
	s.input.staged[column] = append(s.input.staged[column], *p)
	s.input.held += int64(pageOverhead + size + len(p.repetition) + len(p.definition))
}

func (w *Writer) endStaging(ctx context.Context) error {
	in := w.staging.input
	if in == nil {
		return nil
	}
	w.staging.input, w.staging.dictionaries = nil, nil
	in.allowance = w.staging.origin.BytesPerRow * float64(in.rows)
	in.stored = min(cmp.Or(int64(in.allowance), in.held), in.held)
	return w.add(ctx, in)
}
