package spill

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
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
)

// Record is what a Sorter sorts: by Key, and then by Number.
type Record struct {
	Key    []byte
	Number int64
	Value  []byte
}

func (r Record) compare(other Record) int {
	if order := bytes.Compare(r.Key, other.Key); order != 0 {
		return order
	}
	return cmp.Compare(r.Number, other.Number)
}

// Sorter sorts any number of records in a bounded memory.
type Sorter struct {
	limit   int64
	entries []entry
	data    []byte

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
	s.entries = append(s.entries, entry{r.Number, len(s.data), uint32(len(r.Key)), uint32(len(r.Value))})
	s.data = append(append(s.data, r.Key...), r.Value...)
	if int64(len(s.data)+entryBytes*len(s.entries)) < s.limit {
		return nil
	}
	return Failure(s.writeRun())
}

func (s *Sorter) key(e entry) []byte { return s.data[e.offset:][:e.key] }

// eachHeld visits the records that are in memory, in order.
func (s *Sorter) eachHeld(visit func(Record) error) error {
	slices.SortFunc(s.entries, func(a, b entry) int {
		if order := bytes.Compare(s.key(a), s.key(b)); order != 0 {
			return order
		}
		return cmp.Compare(a.number, b.number)
	})
	for _, e := range s.entries {
		if err := visit(Record{s.key(e), e.number, s.data[e.offset+int(e.key):][:e.value]}); err != nil {
			return err
		}
	}
	return nil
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
		heap.Push(&open, c)
	}
	for len(open) > 0 {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := visit(open[0].Record); err != nil {
			return err
		}
		err := open[0].advance()
		switch {
		case errors.Is(err, io.EOF):
			heap.Pop(&open)
		case err != nil:
			return Failure(err)
		default:
			heap.Fix(&open, 0)
		}
	}
	return nil
}

// cursor is at one record of a run.
type cursor struct {
	Record
	reader *bufio.Reader
	header [headerBytes]byte
	body   []byte
}

// advance returns io.EOF at the run's end.
func (c *cursor) advance() error {
	if _, err := io.ReadFull(c.reader, c.header[:]); err != nil {
		return err
	}
	key, value := int(binary.LittleEndian.Uint32(c.header[8:])), int(binary.LittleEndian.Uint32(c.header[12:]))
	c.body = slices.Grow(c.body[:0], key+value)[:key+value]
	c.Record = Record{c.body[:key], int64(binary.LittleEndian.Uint64(c.header[:])), c.body[key:]}
	_, err := io.ReadFull(c.reader, c.body)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// cursors is a heap with the least record first.
type cursors []*cursor

func (c cursors) Len() int           { return len(c) }
func (c cursors) Less(i, j int) bool { return c[i].compare(c[j].Record) < 0 }
func (c cursors) Swap(i, j int)      { c[i], c[j] = c[j], c[i] }
func (c *cursors) Push(added any)    { *c = append(*c, added.(*cursor)) }

func (c *cursors) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
