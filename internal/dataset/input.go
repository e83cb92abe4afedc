package dataset

import (
	"cmp"
	"context"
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

// lines returns an input as load lines, of which the nth is the file's nth line or row.
func (l *loader) lines(
	ctx context.Context, input Input, name *inputName,
) (_ iter.Seq2[[]byte, error], release func(), _ error) {
	plainName, gzipped := strings.CutSuffix(strings.ToLower(input.Name), ".gz")
	format := cmp.Or(l.Format, formatsByEnding[path.Ext(plainName)])
	onLongLine := func() error { return l.shares.forLongLine(ctx) }
	if l.Table == "" {
		if format == contract.FormatParquet || l.Format != "" {
			return nil, nil, needsTable(name)
		}
		text := rows.NDJSON(input.Reader, gzipped, onLongLine)
		if format == contract.FormatCSV {
			text = unlessTabular(text)
		}
		return text, func() {}, nil
	}
	pending, err := l.pending(ctx, l.Table)
	if err != nil {
		return nil, nil, err
	}
	if format == contract.FormatCSV {
		return rows.CSV(input.Reader, gzipped, pending.table.Type, l.layout, onLongLine), func() {}, nil
	}
	file, release, err := seekable(input.Reader)
	if err != nil {
		return nil, nil, err
	}
	if err := l.shares.forBuffer(ctx); err != nil {
		release()
		return nil, nil, err
	}
	name.unit = "row"
	return rows.Parquet(ctx, file, pending.table.Type, l.layout.Renames, onLongLine), release, nil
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
