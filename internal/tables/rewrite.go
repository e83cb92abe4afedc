package tables

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// Rewritten is the result of a Rewrite.
type Rewritten struct {
	Files []iceberg.DataFile
	// Fallbacks counts the sources that could not be joined page by page, and went through Arrow.
	// Fallback says why the first did.
	Fallbacks int
	Fallback  error
	// Sorted is set by Arrange.
	Sorted Sorted
}

// Rewrite stages data files of about the target size, which hold the rows of sources that are
// not in dropped. The sources share a partition. Rows keep their order.
func (t *Table) Rewrite(
	ctx context.Context, stage *Stage, sources []*File, dropped Positions, target int64,
) (_ Rewritten, err error) {
	defer t.describe(&err, "a data file")
	r := rewrite{table: t, stage: stage, sources: sources, dropped: dropped, target: target}
	result, err := r.merge(ctx, nil)
	if errors.Is(err, splice.ErrUnsuited) {
		// A page turned out unusual, and part of its file may be in the output already.
		return r.merge(ctx, err)
	}
	return result, err
}

// RewriteBytes is about the most memory that a Rewrite takes, or the Match before it or an index after.
func (t *Table) RewriteBytes() int64 {
	// A Rewrite reports properties that are not valid.
	options, _ := t.fileOptions(iceberg.EntryContentData)
	return options.MemoryBytes()
}

// rewrite is the arguments of one Rewrite.
type rewrite struct {
	table   *Table
	stage   *Stage
	sources []*File
	dropped Positions
	target  int64
}

func (r rewrite) merge(ctx context.Context, unsuited error) (Rewritten, error) {
	t, sources := r.table, r.sources
	kind := fileKind{like: sources[0], rewritten: true, reencode: slices.ContainsFunc(sources, t.Unexamined)}
	if only := sources[0]; len(sources) == 1 {
		// What is left of one file has its place in its run.
		kind.run, kind.sortOrder, kind.keys = only.Run(), only.Data.SortOrderID(), longBounded(only)
	}
	w, err := t.newWriter(ctx, r.stage, kind)
	if err != nil {
		return Rewritten{}, err
	}
	defer w.Abort()
	w.rollAt(r.target)
	m := &merger{table: t, layout: w.layout, out: w.encoder, dropped: r.dropped, unsuited: unsuited}
	if m.joiner, _ = w.encoder.(*splice.Writer); m.joiner == nil {
		m.unsuited = errToAvro
	}
	defer m.closeAll()
	if err := m.addAll(ctx, sources); err != nil {
		return Rewritten{}, err
	}
	m.result.Files, err = w.closeAll()
	return m.result, err
}

// merger feeds one file's sources to its writer.
type merger struct {
	table  *Table
	layout *splice.Layout
	out    encoder
	// joiner is out, if that takes pages.
	joiner  *splice.Writer
	dropped Positions
	// unsuited, if set, is why every source goes through Arrow.
	unsuited error

	// held are the large sources that are open.
	held   []heldSource
	result Rewritten
}

type heldSource struct {
	io.Closer
	pages *splice.Source
}

// readySource is a source, with its pages or the reason why they cannot be joined. A large one has neither yet.
type readySource struct {
	source
	pages    *splice.Source
	unsuited error
}

func (m *merger) addAll(ctx context.Context, files []*File) error {
	// Small files are fetched and parsed ahead. A large one is opened in its turn.
	ahead := pipeline.Ahead(ctx, files, readers, func(ctx context.Context, file *File) (s readySource, err error) {
		s.source, err = m.table.fetch(ctx, file)
		if err == nil && s.fetched != nil {
			err = m.parse(&s, bytes.NewReader(s.fetched), int64(len(s.fetched)))
		}
		return s, err
	})
	for s, err := range ahead {
		if err == nil {
			err = m.add(ctx, s)
		}
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			return err
		}
		m.closeUnless(m.joiner.Holds)
	}
	return nil
}

func (m *merger) parse(s *readySource, file io.ReaderAt, size int64) (err error) {
	defer guard(&err)
	if s.unsuited = m.unsuited; s.isAvro() {
		s.unsuited = errFromAvro
	}
	if s.unsuited != nil {
		return nil
	}
	projection := m.table.projectionOf(s.File)
	s.pages, err = m.layout.Open(file, size, func(id int) bool {
		field, _ := m.table.schema.FindFieldByID(id)
		return projection.leavesNull(field)
	})
	if errors.Is(err, splice.ErrUnsuited) {
		s.unsuited = err
		return nil
	}
	if err != nil {
		return err
	}
	m.layout.Fill(s.pages, s.inherited())
	return s.checkRows(s.pages.Rows())
}

func (m *merger) add(ctx context.Context, s readySource) error {
	if s.fetched == nil {
		file, err := m.table.Files.Open(ctx, s.Path)
		if err != nil {
			return err
		}
		err = m.parse(&s, file, file.Size())
		m.held = append(m.held, heldSource{file, s.pages})
		if err != nil {
			return err
		}
	}
	if s.unsuited == nil {
		return m.joiner.Append(ctx, s.pages, m.dropped[s.Path])
	}
	m.result.Fallbacks++
	m.result.Fallback = cmp.Or(m.result.Fallback, s.unsuited)
	origin := splice.Origin{Dropped: m.dropped[s.Path], BytesPerRow: bytesPerRow(s.File)}
	if err := m.out.Begin(ctx, origin); err != nil {
		return err
	}
	return m.table.read(ctx, s.source, m.table.rewrittenSchema(), func(_ int64, batch arrow.RecordBatch) error {
		return m.out.Write(ctx, batch)
	})
}

func bytesPerRow(files ...*File) float64 {
	var bytes, rows int64
	for _, file := range files {
		bytes, rows = bytes+file.Bytes, rows+file.Rows
	}
	return float64(bytes) / float64(max(rows, 1))
}

func (m *merger) closeAll() { m.closeUnless(func(*splice.Source) bool { return false }) }

func (m *merger) closeUnless(needed func(*splice.Source) bool) {
	m.held = slices.DeleteFunc(m.held, func(held heldSource) bool {
		if held.pages != nil && needed(held.pages) {
			return false
		}
		_ = held.Close() // nothing was written
		return true
	})
}
