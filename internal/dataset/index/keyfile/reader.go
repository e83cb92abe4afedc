package keyfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sort"
	"sync"

	"github.com/klauspost/compress/zstd"
)

var errDamaged = errors.New("the key file is damaged")

var decoder = sync.OnceValue(func() *zstd.Decoder {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(1<<30)) // the options are valid
	return decoder
})

// Match is one entry of a key that was looked for.
type Match struct {
	Key   string
	Row   int64
	Value string
}

type blockRef struct {
	last           string
	offset, length int64
}

// Find returns the entries of keys, which are sorted and distinct. It fails if
// a part that it reads is damaged, or the file is about another subject.
func Find(file io.ReaderAt, size int64, subject string, keys []string) ([]Match, error) {
	blocks, err := readDirectory(file, size, subject)
	if err != nil {
		return nil, err
	}
	var matches []Match
	for len(keys) > 0 {
		blocks = blocks[sort.Search(len(blocks), func(i int) bool { return blocks[i].last >= keys[0] }):]
		if len(blocks) == 0 {
			break
		}
		block, err := readFrame(file, blocks[0].offset, blocks[0].length)
		if err != nil {
			return nil, err
		}
		var key []byte
		var row int64
		for len(block.rest) > 0 && len(keys) > 0 {
			key = append(key[:min(block.number(), uint64(len(key)))], block.field()...)
			row += block.signed()
			value := block.field()
			for len(keys) > 0 && keys[0] < string(key) {
				keys = keys[1:]
			}
			if len(keys) > 0 && keys[0] == string(key) {
				matches = append(matches, Match{keys[0], row, string(value)})
			}
		}
		if block.broken {
			return nil, errDamaged
		}
		blocks = blocks[1:]
	}
	return matches, nil
}

// Check reads the whole file, and fails if any Find could.
func Check(file io.ReaderAt, size int64, subject string) error {
	blocks, err := readDirectory(file, size, subject)
	for i := 0; err == nil && i < len(blocks); i++ {
		_, err = readFrame(file, blocks[i].offset, blocks[i].length)
	}
	return err
}

func readDirectory(file io.ReaderAt, size int64, subject string) ([]blockRef, error) {
	trailer := make([]byte, 4+len(magic))
	end := size - int64(len(trailer))
	if end < 0 {
		return nil, errDamaged
	}
	if n, err := file.ReadAt(trailer, end); n < len(trailer) {
		return nil, fmt.Errorf("read the key file's trailer: %w", err)
	}
	length := int64(binary.LittleEndian.Uint32(trailer))
	if string(trailer[4:]) != magic || length > end {
		return nil, errDamaged
	}
	directory, err := readFrame(file, end-length, length)
	if err != nil {
		return nil, err
	}
	if string(directory.field()) != subject {
		return nil, errors.New("the key file describes something else")
	}
	var blocks []blockRef
	var offset int64
	for len(directory.rest) > 0 {
		blocks = append(blocks, blockRef{string(directory.field()), offset, int64(directory.number() & (1<<32 - 1))})
		offset += blocks[len(blocks)-1].length
	}
	if directory.broken || offset != end-length {
		return nil, errDamaged
	}
	return blocks, nil
}

func readFrame(file io.ReaderAt, offset, length int64) (*cursor, error) {
	frame := make([]byte, length)
	if n, err := file.ReadAt(frame, offset); n < len(frame) {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	var header zstd.Header
	if err := header.Decode(frame); err != nil || !header.HasCheckSum {
		return nil, errDamaged
	}
	data, err := decoder().DecodeAll(frame, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return &cursor{rest: data}, nil
}

// cursor reads a frame's fields. Past a malformed one it is broken and empty.
type cursor struct {
	rest   []byte
	broken bool
}

func (c *cursor) take(n int) []byte {
	if n < 0 || n > len(c.rest) {
		c.rest, c.broken = nil, true
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) number() uint64 {
	value, n := binary.Uvarint(c.rest)
	if n == 0 {
		n = -1
	}
	c.take(n)
	return value
}

func (c *cursor) signed() int64 {
	zigzag := c.number()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

func (c *cursor) field() []byte { return c.take(int(c.number())) }
