package tables

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/splice"
)

// splice is Rewrite for sources that store exactly the table's current columns.
// For any other it returns splice.ErrUnsuited, and leaves no file.
func (t *Table) splice(ctx context.Context, stage *Stage, sources []*File, dropped Positions) (_ iceberg.DataFile, err error) {
	out, err := t.newOutput(ctx, stage, sources[0], t.fragmentArgs(), ".parquet")
	if err != nil {
		return nil, err
	}
	defer out.Abort()
	s := &splicer{table: t}
	defer s.release(func(*splice.Source) bool { return false })
	if err := out.encode(func() error { return s.start(out.sink) }); err != nil {
		return nil, err
	}
	footer, err := s.join(ctx, sources, dropped)
	if err != nil {
		t.describe(&err, "a data file")
		return nil, cmp.Or(out.sink.err, err)
	}
	return out.complete(func() (*metadata.FileMetaData, error) { return metadata.NewFileMetaData(footer, nil) })
}

// splicer feeds one file's sources to a splice.Writer.
type splicer struct {
	table  *Table
	writer *splice.Writer
	// held are the large sources that are open.
	held []heldSource
}

type heldSource struct {
	io.Closer
	source *splice.Source
}

// start takes the Parquet schema from an empty file, so that both ways of rewriting agree on it.
func (s *splicer) start(out io.Writer) error {
	var template bytes.Buffer
	empty, err := s.table.encoder(&template, s.table.schema)
	if err != nil {
		return err
	}
	codec, err := s.table.codec()
	if err = cmp.Or(err, empty.Close()); err == nil {
		s.writer, err = splice.NewWriter(out, template.Bytes(), codec)
	}
	return err
}

func (s *splicer) join(ctx context.Context, files []*File, dropped Positions) (footer []byte, err error) {
	// Small files are fetched and parsed ahead. A large one is opened in its turn.
	ahead := pipeline.Ahead(ctx, files, readers, func(ctx context.Context, file *File) (_ *splice.Source, err error) {
		defer guard(&err)
		small, err := s.table.fetch(ctx, file)
		if err != nil || small.fetched == nil {
			return nil, err
		}
		return s.writer.Open(bytes.NewReader(small.fetched), int64(len(small.fetched)))
	})
	for source, err := range ahead {
		file := files[0]
		if files = files[1:]; source == nil && err == nil {
			source, err = s.openLarge(ctx, file)
		}
		if err == nil && source.Rows() != file.Rows {
			err = damaged(fmt.Errorf("%s holds %d rows, and its manifest says %d", file.Path, source.Rows(), file.Rows))
		}
		if err == nil {
			err = s.writer.Append(ctx, source, dropped[file.Path])
		}
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			return nil, err
		}
		s.release(s.writer.Holds)
	}
	return s.writer.Close(ctx)
}

func (s *splicer) openLarge(ctx context.Context, file *File) (_ *splice.Source, err error) {
	defer guard(&err)
	opened, err := s.table.open(ctx, source{File: file})
	if err != nil {
		return nil, err
	}
	source, err := s.writer.Open(opened, opened.Size())
	s.held = append(s.held, heldSource{opened, source})
	return source, err
}

// release closes the large sources that are no longer needed.
func (s *splicer) release(needed func(*splice.Source) bool) {
	s.held = slices.DeleteFunc(s.held, func(held heldSource) bool {
		if needed(held.source) {
			return false
		}
		_ = held.Close() // nothing was written
		return true
	})
}
