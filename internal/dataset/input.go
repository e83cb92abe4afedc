package dataset

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"os"
	"path"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset/rows"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// Input is one file of a load.
type Input struct {
	// Name is for messages. Its ending tells the format, and .gz that the text is compressed.
	Name   string
	Reader io.Reader
}

var formatsByEnding = map[string]contract.LoadFormat{
	".csv": contract.FormatCSV, ".tsv": contract.FormatCSV, ".tab": contract.FormatCSV,
	".parquet": contract.FormatParquet,
}

// read adds the rows of an input to the load.
func (l *loader) read(ctx context.Context, input Input) error {
	at := origin{input: &inputName{fmt.Sprintf("%.200q", input.Name), "line"}}
	plainName, gzipped := strings.CutSuffix(strings.ToLower(input.Name), ".gz")
	format := cmp.Or(l.Format, formatsByEnding[path.Ext(plainName)])
	onLongLine := func() error { return l.shares.forLongLine(ctx) }
	if l.Table == "" {
		if format == contract.FormatParquet || l.Format != "" {
			return needsTable(at.input)
		}
		text := rows.NDJSON(input.Reader, gzipped, onLongLine)
		if format == contract.FormatCSV {
			text = unlessTabular(text)
		}
		return l.addLines(ctx, at, text)
	}
	pending, err := l.pending(ctx, l.Table)
	if err != nil {
		return err
	}
	if format == contract.FormatCSV {
		return l.addLines(ctx, at, rows.CSV(input.Reader, gzipped, pending.table.Type, l.layout, onLongLine))
	}
	file, release, err := seekable(input.Reader)
	if err != nil {
		return err
	}
	defer release()
	if err := l.shares.forBuffer(ctx); err != nil {
		return err
	}
	at.input.unit = "row"
	return l.addColumns(ctx, at, rows.Parquet(ctx, file, pending.table.Type, l.layout.Renames, onLongLine))
}

// addLines takes load lines, of which the nth is the file's nth line.
func (l *loader) addLines(ctx context.Context, at origin, lines iter.Seq2[[]byte, error]) error {
	for line, err := range lines {
		if at.number++; err != nil {
			return cmp.Or(context.Cause(ctx), at.refuse(err))
		}
		if len(line) > 0 {
			if err := l.add(ctx, at, line); err != nil {
				return err
			}
		}
	}
	return context.Cause(ctx)
}

func (l *loader) addColumns(ctx context.Context, at origin, batches iter.Seq2[*rows.Columns, error]) error {
	for columns, err := range batches {
		if err != nil {
			at.number++
			return cmp.Or(context.Cause(ctx), at.refuse(err))
		}
		for row := range columns.Len() {
			at.number++
			if err := l.addRow(ctx, at, columns, row); err != nil {
				return err
			}
		}
	}
	return context.Cause(ctx)
}

func (l *loader) addRow(ctx context.Context, at origin, columns *rows.Columns, row int) error {
	// A receipt, and the opening of edges without ids, are digests of lines.
	if columns.Ready() && l.IdempotencyKey == "" {
		pending, err := l.pending(ctx, l.Table)
		if err != nil {
			return err
		}
		if !columns.LacksIDs() || l.visited[l.Table] || pending.opening.lines == openingLines {
			id, size := pending.rows.Copy(columns, row)
			return l.added(ctx, pending, id, at, size)
		}
	}
	line, err := columns.AppendLine(l.line[:0], row)
	if err != nil {
		return at.refuse(err)
	}
	l.line = line
	return l.add(ctx, at, line)
}

func needsTable(name *inputName) error {
	return fault.Invalid("%s: a Parquet file needs --table, the key of the table that it fills, and so does CSV", name.name)
}

// unlessTabular passes on load lines from a file that is only named like CSV.
func unlessTabular(lines iter.Seq2[[]byte, error]) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for line, err := range lines {
			if len(line) > 0 && line[0] != '{' {
				err = fault.Invalid("a CSV file needs --table, the key of the table that it fills")
			}
			if !yield(line, err) {
				return
			}
		}
	}
}

// seekable returns r for random access, through a temporary file if it is a stream.
func seekable(r io.Reader) (_ parquet.ReaderAtSeeker, release func(), err error) {
	if file, ok := r.(parquet.ReaderAtSeeker); ok {
		if _, err := file.Seek(0, io.SeekCurrent); err == nil {
			return file, func() {}, nil
		}
	}
	return spool(r)
}

// spool copies a stream to a temporary file.
func spool(r io.Reader) (_ *io.SectionReader, release func(), err error) {
	var size int64
	file, err := os.CreateTemp("", "graphkeep-load-")
	if err == nil {
		release = func() { _, _ = file.Close(), os.Remove(file.Name()) }
		if size, err = io.Copy(file, r); err != nil {
			release()
		}
	}
	if err != nil {
		return nil, nil, fault.Internal(err, "the input cannot be copied to a temporary file")
	}
	return io.NewSectionReader(file, 0, size), release, nil
}
