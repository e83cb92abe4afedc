// Package keyfile is a sorted, checksummed file from keys to rows, each with an
// optional value. Finding a key reads one small block. The key index and the
// adjacency artifact are such files.
//
// A file is its blocks, its directory, and a trailer: the directory's length
// and the magic. Each block and the directory is a zstd frame with a checksum.
package keyfile

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/budget/spill"
)

const (
	// magic ends with the format's version.
	magic      = "GKKEYS\x00\x01"
	blockBytes = 32 << 10
	// sortBytes bounds the entries that are in memory.
	sortBytes = 128 << 20
)

var encoder = sync.OnceValue(func() *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(64<<10)) // the options are valid
	return encoder
})

// Builder collects a file's entries, in a temporary file if they are many.
type Builder struct {
	sorter *spill.Sorter
	added  []byte
}

// NewBuilder starts a file.
func NewBuilder() *Builder { return &Builder{sorter: spill.NewSorter(budget.Fit(sortBytes))} }

// Close frees the temporary file.
func (b *Builder) Close() { b.sorter.Close() }

// Add records that a row has a key. The key is the concatenation of prefix and key.
func (b *Builder) Add(prefix, key string, row int64, value string) error {
	b.added = append(append(append(b.added[:0], prefix...), key...), value...)
	end := len(prefix) + len(key)
	return b.sorter.Add(spill.Record{Key: b.added[:end], Number: row, Value: b.added[end:]})
}

// Write sorts the entries and writes the file. A reader must present the same subject.
func (b *Builder) Write(ctx context.Context, w io.Writer, subject string) error {
	blocks := &blockWriter{out: w, directory: appendField(nil, []byte(subject))}
	if err := b.sorter.Drain(ctx, blocks.add); err != nil {
		return err
	}
	if err := blocks.endBlock(); err != nil {
		return err
	}
	frame := encoder().EncodeAll(blocks.directory, nil)
	if _, err := w.Write(append(binary.LittleEndian.AppendUint32(frame, uint32(len(frame))), magic...)); err != nil {
		return fmt.Errorf("write the directory of keys: %w", err)
	}
	return nil
}

// blockWriter writes sorted entries as blocks, and lists those in the directory.
type blockWriter struct {
	out                     io.Writer
	directory, block, frame []byte
	// key and row are those of the block's last entry.
	key []byte
	row int64
}

func (w *blockWriter) add(entry spill.Record) error {
	shared := 0
	for shared < min(len(entry.Key), len(w.key)) && entry.Key[shared] == w.key[shared] {
		shared++
	}
	w.block = appendField(binary.AppendUvarint(w.block, uint64(shared)), entry.Key[shared:])
	w.block = appendField(binary.AppendVarint(w.block, entry.Number-w.row), entry.Value)
	w.key, w.row = append(w.key[:0], entry.Key...), entry.Number
	if len(w.block) < blockBytes {
		return nil
	}
	return w.endBlock()
}

func (w *blockWriter) endBlock() error {
	if len(w.block) == 0 {
		return nil
	}
	w.frame = encoder().EncodeAll(w.block, w.frame[:0])
	if _, err := w.out.Write(w.frame); err != nil {
		return fmt.Errorf("write a block of keys: %w", err)
	}
	w.directory = binary.AppendUvarint(appendField(w.directory, w.key), uint64(len(w.frame)))
	w.block, w.key, w.row = w.block[:0], w.key[:0], 0
	return nil
}

func appendField(to, field []byte) []byte {
	return append(binary.AppendUvarint(to, uint64(len(field))), field...)
}
