// Package keyfile is a sorted, checksummed file from keys to rows, each with an
// optional value. Finding a key reads one small block. The key index and the
// adjacency artifact are such files.
//
// A file is its blocks, its directory, and a trailer: the directory's length
// and the magic. Each block and the directory is a zstd frame with a checksum.
package keyfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// magic ends with the format's version.
	magic      = "GKKEYS\x00\x01"
	blockBytes = 32 << 10
	chunkBytes = 1 << 20
)

var encoder = sync.OnceValue(func() *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(64<<10)) // the options are valid
	return encoder
})

// Builder collects a file's entries in memory: 24 bytes each, besides key and value.
type Builder struct {
	entries []entry
	chunks  [][]byte
}

// entry finds a key, followed by its value, in a chunk.
type entry struct {
	row                       int64
	chunk, offset, key, value uint32
}

// NewBuilder makes room for the expected number of entries.
func NewBuilder(expected int64) *Builder { return &Builder{entries: make([]entry, 0, expected)} }

// Add records that a row has a key. The key is the concatenation of prefix and key.
func (b *Builder) Add(prefix, key string, row int64, value string) {
	last, size := len(b.chunks)-1, len(prefix)+len(key)+len(value)
	if last < 0 || len(b.chunks[last])+size > chunkBytes {
		b.chunks, last = append(b.chunks, nil), last+1
		if last > 0 {
			b.chunks[last] = make([]byte, 0, chunkBytes)
		}
	}
	b.entries = append(b.entries, entry{row, uint32(last), uint32(len(b.chunks[last])), uint32(len(prefix) + len(key)), uint32(len(value))})
	b.chunks[last] = append(append(append(b.chunks[last], prefix...), key...), value...)
}

func (b *Builder) key(e entry) []byte { return b.chunks[e.chunk][e.offset : e.offset+e.key] }

func (b *Builder) value(e entry) []byte { return b.chunks[e.chunk][e.offset+e.key:][:e.value] }

// Write sorts the entries and writes the file. A reader must present the same subject.
func (b *Builder) Write(w io.Writer, subject string) error {
	slices.SortFunc(b.entries, func(x, y entry) int {
		if order := bytes.Compare(b.key(x), b.key(y)); order != 0 {
			return order
		}
		return cmp.Compare(x.row, y.row)
	})
	directory := appendField(nil, []byte(subject))
	var block, frame, previous []byte
	var row int64
	for i, e := range b.entries {
		key, shared := b.key(e), 0
		for shared < min(len(key), len(previous)) && key[shared] == previous[shared] {
			shared++
		}
		block = appendField(binary.AppendUvarint(block, uint64(shared)), key[shared:])
		block = appendField(binary.AppendVarint(block, e.row-row), b.value(e))
		previous, row = key, e.row
		if len(block) < blockBytes && i < len(b.entries)-1 {
			continue
		}
		frame = encoder().EncodeAll(block, frame[:0])
		if _, err := w.Write(frame); err != nil {
			return fmt.Errorf("write a block of keys: %w", err)
		}
		directory = binary.AppendUvarint(appendField(directory, key), uint64(len(frame)))
		block, previous, row = block[:0], nil, 0
	}
	frame = encoder().EncodeAll(directory, frame[:0])
	if _, err := w.Write(append(binary.LittleEndian.AppendUint32(frame, uint32(len(frame))), magic...)); err != nil {
		return fmt.Errorf("write the directory of keys: %w", err)
	}
	return nil
}

func appendField(to, field []byte) []byte {
	return append(binary.AppendUvarint(to, uint64(len(field))), field...)
}
