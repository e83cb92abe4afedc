package splice

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"
)

const (
	// maxUndecidedLevels bounds what is held in memory before it is clear whether a dictionary pays.
	maxUndecidedLevels = 1 << 20
	// From triedDictionaryBytes on, that is judged by compressing so much of a column of numbers both ways.
	triedDictionaryBytes = 128 << 10
)

// encoder turns runs of values into the pages of one column chunk. A chunk's pages use its
// dictionary until one does not, and never after. Its buffers serve chunk after chunk.
type encoder struct {
	chunkBuilder
	effort effort

	// pending is the page being filled. Its indexed says whether the dictionary is still open.
	pending     page
	pendingRows int
	plain       values
	dictionary  dictionary
	// undecided says that no indexed page has been written. Those that are full wait in held.
	undecided bool
	held      []page
	// spare holds the buffers of pages that were held.
	spare []page

	body, encoded []byte
}

func (e *encoder) start(l *leaf, options *Options, effort effort) {
	e.chunkBuilder.start(l, options, options.level(effort))
	e.effort, e.held = effort, nil
	e.dictionary.reset(l.width, options.dictionaryBytes(effort))
	e.undecided = l.kind != format.Boolean && effort != hardPlain && !e.column.NoDictionary
	e.startPage(e.undecided)
}

func (e *encoder) startPage(indexed bool) {
	p := &e.pending
	*p = page{repetition: p.repetition[:0], definition: p.definition[:0], indexes: p.indexes[:0], indexed: indexed}
	e.plain.reset(e.leaf.width)
	p.values, e.pendingRows = &e.plain, 0
	if indexed {
		p.values = &e.dictionary.entries
	}
}

func (e *encoder) pageBytes() int { return cmp.Or(e.options.PageBytes, defaultPageBytes) }

// take adds the rows of a page from the walker's place on.
func (e *encoder) take(w *walker) error {
	rowLimit, step := cmp.Or(e.options.PageRows, defaultPageRows), min(w.page.step(e.pageBytes()/8), 4<<10)
	for !w.done() {
		full := e.pendingRows >= rowLimit || len(e.plain.data)+2*len(e.pending.indexes)+e.pending.count/8 >= e.pageBytes()
		if full && w.page.startsRow(w.level) {
			if err := e.endPage(); err != nil {
				return err
			}
		}
		before := w.started
		r := w.advance(before+int64(rowLimit-e.pendingRows), step)
		if err := e.add(w.page, r); err != nil {
			return err
		}
		e.pendingRows += int(w.started - before)
	}
	return nil
}

func (e *encoder) add(p *page, r run) error {
	if e.pending.indexed {
		var fits bool
		e.pending.indexes, fits = e.dictionary.number(e.pending.indexes, p, r.firstValue, r.endValue)
		if fits {
			e.pending.addLevels(p, r)
			return nil
		}
		if !p.startsRow(r.firstLevel) {
			return unsuited("a row spans pages")
		}
		if err := e.flush(); err != nil {
			return err
		}
	}
	e.plain.addFrom(p, r.firstValue, r.endValue)
	e.pending.addLevels(p, r)
	return nil
}

// endPage writes the pending page, or holds it while the dictionary's worth is in doubt.
func (e *encoder) endPage() error {
	if !e.undecided {
		return e.writePending()
	}
	if e.effort == quick && e.dictionary.hopeless() {
		return e.closeDictionary()
	}
	e.hold()
	levels := 0
	for _, p := range e.held {
		levels += p.count
	}
	if levels < maxUndecidedLevels {
		return nil
	}
	return e.decide()
}

func (e *encoder) hold() {
	if e.pending.count > 0 {
		e.held, e.pending = append(e.held, e.pending), page{}
		if last := len(e.spare) - 1; last >= 0 {
			e.pending, e.spare = e.spare[last], e.spare[:last]
		}
		e.startPage(true)
	}
}

// decide writes the held pages: with the dictionary if it pays, and otherwise as plain values.
func (e *encoder) decide() error {
	held := e.held
	keep, err := e.keepsDictionary()
	if err != nil {
		return err
	}
	e.held, e.undecided = nil, false
	e.startPage(keep)
	for i := range held {
		if w := held[i].walk(e.leaf); keep {
			err = e.write(&held[i])
		} else {
			err = e.take(&w)
		}
		if err != nil {
			return err
		}
	}
	e.spare = append(e.spare, held...)
	return nil
}

func (e *encoder) keepsDictionary() (bool, error) {
	d := &e.dictionary
	switch {
	case d.count == 0:
		return false, nil
	case e.effort == hardIndexed:
		return true, nil
	case e.leaf.width == 0 || len(d.entries.data) < triedDictionaryBytes || !d.pays():
		return d.pays(), nil
	}
	// Numbers that are near their neighbours, as ascending keys are, compress far better than their indexes do.
	sample := &e.held[0]
	for i := range e.held {
		if e.held[i].present >= sample.present {
			sample = &e.held[i]
		}
	}
	indexes := sample.indexes[:min(len(sample.indexes), sample.step(triedDictionaryBytes))]
	plain := values{width: e.leaf.width}
	plain.gather(&d.entries, indexes)
	packed, err := new(rle.DictionaryEncoding).EncodeInt32(nil, indexes)
	if err != nil {
		return false, fmt.Errorf("encode a page: %w", err)
	}
	var sizes [3]float64
	for i, data := range [][]byte{plain.data, packed, d.entries.data[:triedDictionaryBytes]} {
		stored, err := e.compress(data)
		if err != nil {
			return false, err
		}
		sizes[i] = float64(len(stored.body))
	}
	entries := sizes[2] * float64(len(d.entries.data)) / triedDictionaryBytes
	return sizes[1]+entries*float64(len(indexes))/float64(d.count) <= sizes[0], nil
}

// closeDictionary makes all further pages plain.
func (e *encoder) closeDictionary() (err error) {
	if e.undecided {
		e.hold()
		err = e.decide()
	}
	if err == nil && e.pending.indexed {
		err = e.writePending()
		e.startPage(false)
	}
	return err
}

func (e *encoder) writePending() (err error) {
	if e.pending.count > 0 {
		err = e.write(&e.pending)
	}
	e.startPage(e.pending.indexed)
	return err
}

// flush writes all that was added, so that a stored page or the chunk's end may follow.
func (e *encoder) flush() error {
	if err := e.closeDictionary(); err != nil {
		return err
	}
	return e.writePending()
}

func (e *encoder) write(p *page) (err error) {
	e.body = e.body[:0]
	err = errors.Join(e.appendLevels(p.repetition, e.leaf.maxRepetition), e.appendLevels(p.definition, e.leaf.maxDefinition))
	switch {
	case err != nil:
	case p.indexed:
		e.encoded, err = new(rle.DictionaryEncoding).EncodeInt32(e.encoded[:0], p.indexes)
		e.body = append(e.body, e.encoded...)
	case e.leaf.kind == format.Boolean:
		for i, value := range p.values.data {
			if i%8 == 0 {
				e.body = append(e.body, 0)
			}
			e.body[len(e.body)-1] |= value << (i % 8)
		}
	default:
		e.body = append(e.body, p.values.data...)
	}
	if err != nil {
		return fmt.Errorf("encode a page: %w", err)
	}
	stored, err := e.compress(e.body)
	if err != nil {
		return err
	}
	return e.addPage(p, stored)
}

func (e *encoder) appendLevels(levels []uint8, most uint8) (err error) {
	if most > 0 {
		e.encoded, err = levelEncoding(most).EncodeLevels(e.encoded[:0], levels)
		e.body = append(little.AppendUint32(e.body, uint32(len(e.encoded))), e.encoded...)
	}
	return err
}

// finish returns the chunk. If pages of a stored dictionary were copied, that is already in place.
func (e *encoder) finish() (chunk, error) {
	if err := e.flush(); err != nil {
		return chunk{}, err
	}
	if e.indexedPages > 0 && e.out.dictionary == nil {
		if zero := e.leaf.absentZero(e.dictionary.has); zero != nil {
			e.dictionary.entries.add(zero)
		}
		stored, err := e.compress(e.dictionary.entries.data)
		if err == nil {
			err = e.setDictionary(stored, e.dictionary.entries.len())
		}
		if err != nil {
			return chunk{}, err
		}
	}
	return e.chunkBuilder.finish()
}
