package spill

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

const (
	// entryBytes is the size of an entry, and headerBytes that of a record in a run, apart from key and value.
	entryBytes  = 24
	headerBytes = 16
	// readBytes is what a merge holds of each run.
	readBytes = 32 << 10
	// lookahead is how many sorted records are fetched together.
	lookahead = 128
)

// Record is what a Sorter sorts: by Key, and then by Number.
type Record struct {
	Key    []byte
	Number int64
	Value  []byte
}

// Sorter sorts any number of records in a bounded memory.
type Sorter struct {
	limit   int64
	entries []entry
	data    []byte
	// touched keeps the compiler from dropping the reads of fetch.
	touched byte

	file File
	runs []io.Reader
}

// entry finds a key, followed by its value, in data.
type entry struct {
	number     int64
	offset     int
	key, value uint32
}

// NewSorter makes a sorter that holds about limit bytes.
func NewSorter(limit int64) *Sorter { return &Sorter{limit: limit} }

// Close frees the sorter's temporary file.
func (s *Sorter) Close() { s.file.Close() }

// Add copies a record in.
func (s *Sorter) Add(r Record) error {
	if len(s.entries) == cap(s.entries) {
		// By itself, append would grow these by a quarter, and so copy them far more often.
		s.entries, s.data = slices.Grow(s.entries, len(s.entries)), slices.Grow(s.data, len(s.data))
	}
	s.entries = append(s.entries, entry{r.Number, len(s.data), uint32(len(r.Key)), uint32(len(r.Value))})
	s.data = append(append(s.data, r.Key...), r.Value...)
	if int64(len(s.data)+(entryBytes+OrderBytes)*len(s.entries)) < s.limit {
		return nil
	}
	return Failure(s.writeRun())
}

func (s *Sorter) key(e entry) []byte { return s.data[e.offset:][:e.key] }

// eachHeld visits the records that are in memory, in order.
func (s *Sorter) eachHeld(visit func(Record) error) error {
	slices.SortFunc(s.entries, func(a, b entry) int { return cmp.Compare(a.number, b.number) })
	order := Order(len(s.entries), func(number int32) []byte { return s.key(s.entries[number]) })
	var room [lookahead]entry
	for numbers := range slices.Chunk(order, lookahead) {
		for _, e := range s.fetch(room[:len(numbers)], numbers) {
			if err := visit(Record{s.key(e), e.number, s.data[e.offset+int(e.key):][:e.value]}); err != nil {
				return err
			}
		}
	}
	return nil
}

// fetch copies some entries, and brings their records into the processor's cache. In loops this short, the
// processor waits for many reads at once.
func (s *Sorter) fetch(entries []entry, numbers []int32) []entry {
	for i, number := range numbers {
		entries[i] = s.entries[number]
	}
	for _, e := range entries {
		if e.offset < len(s.data) {
			s.touched += s.data[e.offset]
		}
	}
	return entries
}

func (s *Sorter) writeRun() error {
	if len(s.entries) == 0 {
		return nil
	}
	var encoded []byte
	err := s.eachHeld(func(r Record) error {
		encoded = binary.LittleEndian.AppendUint64(encoded[:0], uint64(r.Number))
		encoded = binary.LittleEndian.AppendUint32(encoded, uint32(len(r.Key)))
		encoded = binary.LittleEndian.AppendUint32(encoded, uint32(len(r.Value)))
		encoded = append(append(encoded, r.Key...), r.Value...)
		_, err := s.file.Write(encoded)
		return err
	})
	if err != nil {
		return err
	}
	run, err := s.file.EndRun()
	s.runs = append(s.runs, run)
	s.entries, s.data = s.entries[:0], s.data[:0]
	return err
}

// Drain visits all the records in order, and may be called once. A record is valid during the call.
func (s *Sorter) Drain(ctx context.Context, visit func(Record) error) error {
	if len(s.runs) == 0 {
		return s.eachHeld(visit)
	}
	if err := s.writeRun(); err != nil {
		return Failure(err)
	}
	s.entries, s.data = nil, nil
	var open cursors
	for _, run := range s.runs {
		c := &cursor{reader: bufio.NewReaderSize(run, readBytes)}
		if err := c.advance(); err != nil {
			return Failure(err)
		}
		open = append(open, c)
	}
	slices.SortFunc(open, (*cursor).compare)
	for visited := 0; len(open) > 0; visited++ {
		if visited%1024 == 0 && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := visit(open[0].Record); err != nil {
			return err
		}
		err := open[0].advance()
		switch {
		case errors.Is(err, io.EOF):
			open[0] = open[len(open)-1]
			open = open[:len(open)-1]
		case err != nil:
			return Failure(err)
		}
		open.sink()
	}
	return nil
}

// cursor is at one record of a run.
type cursor struct {
	Record
	// window is that of the key, and decides most comparisons.
	window window
	reader *bufio.Reader
	body   []byte
}

func (c *cursor) compare(other *cursor) int {
	return cmp.Or(bytes.Compare(c.Key, other.Key), cmp.Compare(c.Number, other.Number))
}

func (c *cursor) precedes(other *cursor) bool {
	switch a, b := &c.window, &other.window; {
	case a[0] != b[0]:
		return a[0] < b[0]
	case a[1] != b[1]:
		return a[1] < b[1]
	}
	return c.compare(other) < 0
}

// advance returns io.EOF at the run's end.
func (c *cursor) advance() error {
	header, err := c.reader.Peek(headerBytes)
	if errors.Is(err, io.EOF) && len(header) > 0 {
		return io.ErrUnexpectedEOF
	}
	if err != nil {
		return err
	}
	key, value := int(binary.LittleEndian.Uint32(header[8:])), int(binary.LittleEndian.Uint32(header[12:]))
	c.body = slices.Grow(c.body[:0], headerBytes+key+value)[:headerBytes+key+value]
	if _, err := io.ReadFull(c.reader, c.body); err != nil {
		return err
	}
	c.Record = Record{c.body[headerBytes:][:key], int64(binary.LittleEndian.Uint64(c.body)), c.body[headerBytes+key:]}
	c.window = windowOf(c.Key)
	return nil
}

// cursors is a heap with the least record first.
type cursors []*cursor

// sink moves the first cursor down to its place.
func (c cursors) sink() {
	for at, child := 0, 1; child < len(c); at, child = child, 2*child+1 {
		if child+1 < len(c) && c[child+1].precedes(c[child]) {
			child++
		}
		if !c[child].precedes(c[at]) {
			return
		}
		c[at], c[child] = c[child], c[at]
	}
}
