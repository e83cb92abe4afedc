package rows

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/plural"
)

const (
	// The header is looked for among the first headerRows rows, within the first sampleBytes.
	headerRows  = 20
	sampleBytes = 256 << 10
)

// CSV yields a line of the declared table for each row of a CSV or TSV file, and an empty one for each other line of
// the file. A line is valid until the next. It calls onLong before each further read of a long row.
func CSV(r io.Reader, gzipped bool, declared *graph.Type, layout Layout, onLong func() error) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		text, err := textOf(r, gzipped)
		if err != nil {
			yield(nil, err)
			return
		}
		s := &sheet{headings: newHeadings(declared, layout.Renames), opening: newEncoder(declared).opening}
		if err := s.open(text, layout, onLong); err != nil {
			yield(nil, err)
			return
		}
		for number := 1; ; number++ {
			line, at, err := s.next()
			if errors.Is(err, io.EOF) {
				return
			}
			for ; number < at; number++ {
				if !yield(nil, nil) {
					return
				}
			}
			if !yield(line, err) || err != nil {
				return
			}
		}
	}
}

// dialect is how a file separates its cells, and where its header is.
type dialect struct {
	separator rune
	// padded says that spaces around cells are only for the eye.
	padded                  bool
	headerLine, headerCells int
}

func (d dialect) reader(text io.Reader) *csv.Reader {
	records := csv.NewReader(text)
	records.Comma, records.FieldsPerRecord, records.ReuseRecord = d.separator, -1, true
	records.TrimLeadingSpace = d.padded && d.separator != '\t'
	return records
}

// dialectOf tries each separator, and takes the row that names most of the table's columns for the header.
func (h headings) dialectOf(sample []byte) (best dialect, found bool) {
	most := 0
	for _, separator := range ",;\t|" {
		for _, padded := range []bool{false, true} {
			tried := dialect{separator: separator, padded: padded}
			records := tried.reader(bytes.NewReader(sample))
			for range headerRows {
				cells, err := records.Read()
				if known := h.known(cells); err == nil && known > most {
					most, best = known, tried
					best.headerLine, _ = records.FieldPos(0)
					best.headerCells = len(cells)
					best.padded = padded || isPadded(cells)
				}
			}
		}
	}
	return best, most > 0
}

func (h headings) known(cells []string) int {
	columns := map[string]bool{}
	for _, cell := range cells {
		for _, column := range h.read(cell).fills {
			columns[column.Name] = true
		}
	}
	return len(columns)
}

// isPadded holds for a header with space at every separator.
func isPadded(cells []string) bool {
	for i := 1; i < len(cells); i++ {
		if !strings.HasPrefix(cells[i], " ") && !strings.HasSuffix(cells[i-1], " ") {
			return false
		}
	}
	return len(cells) > 1
}

// sheet is a CSV file that is being read.
type sheet struct {
	headings
	dialect
	spelling spelling
	source   *rowSource
	records  *csv.Reader
	// header is nil until it has been read.
	header  []heading
	opening []byte
	line    []byte
	// totalAt is the number of the latest row of data, if that looks like a row of totals.
	totalAt int
}

func (s *sheet) open(text io.Reader, layout Layout, onLong func() error) error {
	buffered := bufio.NewReaderSize(text, sampleBytes)
	sample, err := buffered.Peek(sampleBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return readFailure(err)
	}
	s.source = &rowSource{reader: buffered, onLong: onLong, endsAtCR: endsAtCR(sample)}
	if s.source.endsAtCR {
		sample = bytes.ReplaceAll(sample, []byte("\r"), []byte("\n"))
	}
	var found bool
	s.dialect, found = s.dialectOf(sample)
	switch {
	case found:
	case len(bytes.TrimSpace(sample)) == 0:
		return errors.New("the file is empty, without even a header")
	case bytes.IndexByte(sample, 0) >= 0:
		return errors.New("the file is not UTF-8 text; save it as CSV UTF-8")
	default:
		return fmt.Errorf("no header names a column of %s, such as %q; add one, or name its columns with --columns",
			s.declared.Key, s.declared.Columns()[len(s.declared.Columns())-1].Name)
	}
	s.spelling = spelling{decimal: layout.Decimal, order: layout.DateOrder, semicolons: s.separator == ';'}
	s.records = s.reader(s.source)
	return nil
}

var quoted = regexp.MustCompile(`"[^"]*("|$)`)

// endsAtCR holds for the files of Excel for Mac, whose rows end in CR alone.
func endsAtCR(sample []byte) bool {
	outside := quoted.ReplaceAll(sample, nil)
	return bytes.IndexByte(outside, '\n') < 0 && bytes.IndexByte(outside, '\r') >= 0
}

// next reads a row, and returns its line, which is empty if it holds no data, and its number in the file.
func (s *sheet) next() (line []byte, at int, _ error) {
	cells, err := s.records.Read()
	s.source.pending = 0
	if problem, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, problem.StartLine, errors.New("a quote is out of place or never closed; " +
			"put quotes around a whole cell, and write each quote in it twice")
	}
	if errors.Is(err, io.EOF) && s.totalAt > 0 {
		return nil, 0, fmt.Errorf("the file ends in a row of totals, at line %d; delete it or, if it is data, %s",
			s.totalAt, s.header[0].vouch())
	}
	if errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	if err != nil {
		return nil, 0, readFailure(err)
	}
	at, _ = s.records.FieldPos(0)
	filled := func(cell string) bool { return strings.TrimSpace(cell) != "" }
	switch {
	case !slices.ContainsFunc(cells, filled):
	case slices.ContainsFunc(cells, func(cell string) bool { return !utf8.ValidString(cell) }):
		err = errors.New("the text is not valid UTF-8; save the file as CSV UTF-8")
	case at < s.headerLine:
		if len(slices.DeleteFunc(cells, func(cell string) bool { return !filled(cell) })) >= min(s.headerCells, 3) {
			err = fmt.Errorf("this row is above the header, which is line %d, and is more than a title", s.headerLine)
		}
	case s.header == nil:
		s.header, err = s.readAll(cells)
	case !s.repeatsHeader(cells):
		line, err = s.encode(cells)
		s.totalAt = 0
		if !s.header[0].named && totalLabel.MatchString(cells[0]) {
			s.totalAt = at
		}
	}
	return line, at, err
}

var totalLabel = regexp.MustCompile(`^\s*(Grand |GRAND )?(Totals?|TOTALS?|Sum|SUM):?\s*$`)

// vouch says how to have a column taken as it is.
func (h heading) vouch() string {
	target := ""
	if len(h.fills) > 0 {
		target = h.fills[0].Name
	}
	return fmt.Sprintf("say so with --columns %q", h.name+"="+target)
}

// repeatsHeader finds the seam of two files that were joined.
func (s *sheet) repeatsHeader(cells []string) bool {
	return len(cells) > 1 && slices.EqualFunc(cells, s.header, func(cell string, h heading) bool {
		return strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff")) == h.name
	})
}

func (s *sheet) encode(cells []string) (_ []byte, err error) {
	needed := func(h heading) bool { return h.role != vacant }
	if slices.ContainsFunc(s.header[min(len(cells), len(s.header)):], needed) ||
		strings.TrimSpace(strings.Join(cells[min(len(cells), len(s.header)):], "")) != "" {
		return nil, fmt.Errorf("the row has %s, and the header %d; a cell that holds %q needs quotes around it",
			plural.Count(len(cells), "cell"), len(s.header), s.separator)
	}
	s.line = append(append(s.line[:0], s.opening...), `,"data":{`...)
	for i, cell := range cells[:min(len(cells), len(s.header))] {
		if s.padded {
			cell = strings.TrimSpace(cell)
		}
		if err := s.appendCell(s.header[i], cell); err != nil {
			return nil, fmt.Errorf("column %.80q: %w", s.header[i].name, err)
		}
	}
	s.line = append(bytes.TrimSuffix(s.line, []byte(",")), "}}"...)
	return s.line, nil
}

func (s *sheet) appendCell(h heading, cell string) (err error) {
	switch {
	case h.role == vacant && strings.TrimSpace(cell) != "":
		return fmt.Errorf("it holds %.60q, and names no property of %s", cell, s.declared.Key)
	case h.role == typeName && cell != "" && !s.isOwnType(cell):
		return fmt.Errorf("the row is a %.60q, and the table is %s; if it belongs there, --columns %q leaves the column out",
			cell, s.declared.Key, h.name+"=")
	}
	for _, column := range h.fills {
		// A property's name needs no escapes.
		s.line = append(append(append(s.line, '"'), column.Name...), `":`...)
		if isKey(s.declared, column.Name) {
			s.line, err = appendKey(s.line, h, cell)
		} else {
			s.line, err = s.spelling.appendValue(s.line, column.Type, cell)
		}
		if err != nil {
			return err
		}
		s.line = append(s.line, ',')
	}
	return nil
}

func (s *sheet) isOwnType(labels string) bool {
	own := func(label string) bool { return folded(label) == folded(s.declared.Name()) }
	return slices.ContainsFunc(strings.FieldsFunc(labels, func(r rune) bool { return r == ':' || r == ';' }), own)
}

// rowSource bounds a row, which a quote that is never closed would make as long as the file.
type rowSource struct {
	reader   io.Reader
	onLong   func() error
	endsAtCR bool
	// pending is about how much of the present row has been read.
	pending int
}

func (s *rowSource) Read(p []byte) (int, error) {
	if s.pending > MaxLineBytes {
		return 0, bufio.ErrTooLong
	}
	if s.pending >= longLineBytes {
		if err := s.onLong(); err != nil {
			return 0, err
		}
	}
	n, err := s.reader.Read(p)
	s.pending += n
	if s.endsAtCR {
		copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	}
	return n, err
}
