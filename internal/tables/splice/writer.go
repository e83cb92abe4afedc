// Package splice writes Graphkeep's Parquet files. Rows come from other Parquet files, page by
// page, or from Arrow batches, and all pass through one encoder, which alone decides on
// dictionaries, checksums, bounds and counts.
//
// Every page of a source is decoded, so damage is found and statistics are exact. But a page that
// needs no change is copied as it is stored, which spares most of the cost: compression.
package splice

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/parquet-go/parquet-go/format"

	"github.com/graphkeep/graphkeep/internal/budget"
)

const (
	// Inputs are joined into row groups of up to joinedRows. A larger one is split only for the
	// options' sake, or at maxGroupRows, since each part would repeat its dictionaries.
	joinedRows   = 1 << 20
	maxGroupRows = 1 << 26
	// maxHeldBytes bounds the memory of a row group's inputs, beyond their stored pages.
	maxHeldBytes = 64 << 20
	// footerEntryBytes is about what a parsed footer takes for each column chunk.
	footerEntryBytes = 1 << 10
)

// Writer writes one file, or a series of them.
type Writer struct {
	layout  *Layout
	file    fileWriter
	leaves  []leaf
	options Options
	efforts []effort
	// read sums up the live rows of all inputs.
	read []digest

	// fileBytes and roll are as in RollAt, and unset if there is one file.
	fileBytes int64
	roll      func(*Summary) (io.Writer, error)

	staging staging
	// pieces are the next row group, and rows, stored and held their sums.
	pieces             []piece
	rows, stored, held int64
}

// NewWriter starts a file.
func (l *Layout) NewWriter(out io.Writer, options Options) (*Writer, error) {
	w := &Writer{layout: l, leaves: l.empty.leaves, options: options, read: newDigests(len(l.empty.leaves))}
	w.efforts = w.firstEfforts()
	return w, w.file.start(out, l)
}

// RollAt makes the writer end a file at about a size. roll is given the file's description, and says where the next goes.
func (w *Writer) RollAt(bytes int64, roll func(*Summary) (io.Writer, error)) {
	w.fileBytes, w.roll = bytes, roll
	w.options.GroupBytes = min(cmp.Or(w.options.GroupBytes, defaultGroupBytes), bytes)
}

// rollIfFull never ends a file under half the size, which the next run would merge again.
func (w *Writer) rollIfFull(next int64) error {
	if w.roll == nil || w.file.offset < w.fileBytes/2 || w.file.offset+next <= w.fileBytes+w.fileBytes/10 {
		return nil
	}
	summary, err := w.closeFile()
	if err != nil {
		return err
	}
	out, err := w.roll(summary)
	if err != nil {
		return err
	}
	w.file, w.read = fileWriter{}, newDigests(len(w.leaves))
	return w.file.start(out, w.layout)
}

// Append adds a source's rows, less those at the dropped positions. The source must stay open
// until Holds is false, or Close has returned. After any error the file is unusable.
func (w *Writer) Append(ctx context.Context, source *Source, dropped *roaring64.Bitmap) error {
	if err := w.Begin(ctx, Origin{}); err != nil {
		return err
	}
	var position, pageBytes int64
	for i := range source.footer.RowGroups {
		pageBytes += storedBytes(&source.footer.RowGroups[i])
	}
	for i := range source.footer.RowGroups {
		group := &source.footer.RowGroups[i]
		in := &input{
			source: source, group: group, resumes: make([][]resumePoint, len(w.leaves)),
			rows: group.NumRows, dropped: dropped, position: position,
			stored: storedBytes(group), held: int64(len(group.Columns)) * footerEntryBytes,
		}
		// A table that asks for a weaker codec than its files have asks for larger files.
		codec := compress.Compression(group.Columns[0].MetaData.Codec)
		if codec == w.options.Codec || w.options.Codec == compress.Codecs.Zstd {
			in.allowance = float64(source.size) * float64(in.stored) / float64(max(pageBytes, 1))
			in.allowance += float64(in.rows * source.addedBytes())
		} else {
			in.stored = max(in.stored, min(group.TotalByteSize, 16*in.stored))
		}
		if err := w.add(ctx, in); err != nil {
			return err
		}
		position += group.NumRows
	}
	return nil
}

func storedBytes(group *format.RowGroup) (bytes int64) {
	for i := range group.Columns {
		bytes += max(group.Columns[i].MetaData.TotalCompressedSize, 0)
	}
	return bytes
}

// add puts an input in the next row group, or in equal parts in several if it is too large for one.
func (w *Writer) add(ctx context.Context, in *input) error {
	byteLimit := w.options.groupBytes()
	parts := max(divideUp(in.stored, byteLimit), divideUp(in.rows, cmp.Or(w.options.GroupRows, maxGroupRows)), 1)
	step := divideUp(in.rows, parts)
	for first := int64(0); first < in.rows; first += step {
		p := in.cut(first, min(first+step, in.rows))
		if p.kept() == 0 {
			continue
		}
		stored := int64(float64(in.stored) * float64(p.kept()) / float64(in.rows))
		if w.rows+p.kept() > cmp.Or(w.options.GroupRows, joinedRows) || w.stored+stored > byteLimit {
			if err := w.writePieces(ctx); err != nil {
				return err
			}
		}
		w.pieces = append(w.pieces, p)
		w.rows, w.stored, w.held = w.rows+p.kept(), w.stored+stored, w.held+in.held
	}
	if w.held < budget.Fit(maxHeldBytes) {
		return nil
	}
	return w.writePieces(ctx)
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

// Holds reports whether the writer will still read a source.
func (w *Writer) Holds(source *Source) bool {
	return slices.ContainsFunc(w.pieces, func(p piece) bool { return p.source == source })
}

// Flush ends a row group, so that the writer holds no rows.
func (w *Writer) Flush(ctx context.Context) error {
	if err := w.endStaging(ctx); err != nil {
		return err
	}
	return w.writePieces(ctx)
}

func (w *Writer) writePieces(ctx context.Context) error {
	err := w.writeGroups(ctx, w.pieces, w.stored)
	w.pieces, w.rows, w.stored, w.held = nil, 0, 0, 0
	return err
}

// writeGroups writes pieces that should take about stored bytes, in halves if they do not fit in memory.
func (w *Writer) writeGroups(ctx context.Context, pieces []piece, stored int64) error {
	if len(pieces) == 0 {
		return nil
	}
	if err := w.rollIfFull(stored); err != nil {
		return err
	}
	read := slices.Clone(w.read)
	groups, err := w.encodeGroups(ctx, pieces)
	if errors.Is(err, errOutgrown) {
		w.read = read
		for _, half := range halves(pieces) {
			if err := w.writeGroups(ctx, half, stored/2); err != nil {
				return err
			}
		}
		return nil
	}
	for _, g := range groups {
		if err == nil {
			err = w.file.writeGroup(g)
		}
	}
	return err
}

// Close completes the file, and describes it. A column has bounds only if they may be stated.
func (w *Writer) Close(ctx context.Context) (*Summary, error) {
	if err := w.Flush(ctx); err != nil {
		return nil, err
	}
	return w.closeFile()
}

func (w *Writer) closeFile() (*Summary, error) {
	tallies := make([]tally, len(w.leaves))
	for i, t := range w.file.tallies {
		tallies[i] = w.leaves[i].stated(t)
	}
	summary := newSummary(&w.file.footer, w.leaves, tallies, w.read)
	return summary, w.file.close()
}
