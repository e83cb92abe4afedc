package rows

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/graphkeep/graphkeep/internal/textfile"
)

// MaxLineBytes bounds one line of input.
const MaxLineBytes = 64 << 20

// longLineBytes is the size from which a line is long, and that of a batch of Parquet rows.
const longLineBytes = 1 << 20

// NDJSON yields each line of a file, blank ones too, without the space around
// it. A line is valid until the next. It calls onLong before each further read of a long line.
func NDJSON(r io.Reader, gzipped bool, onLong func() error) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		text, err := textOf(r, gzipped)
		if err != nil {
			yield(nil, err)
			return
		}
		source := &lineSource{reader: text, onLong: onLong}
		lines := bufio.NewScanner(source)
		lines.Buffer(make([]byte, 64<<10), MaxLineBytes)
		lines.Split(source.split)
		for lines.Scan() {
			if !yield(bytes.TrimSpace(lines.Bytes()), nil) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(nil, readFailure(err))
		}
	}
}

func textOf(r io.Reader, gzipped bool) (io.Reader, error) {
	r = bufio.NewReaderSize(r, 64<<10) // the decoders read only 4 KiB at a time
	if !gzipped {
		return textfile.NewReader(r), nil
	}
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return nil, errors.New("the file is not gzip data")
	}
	return textfile.NewReader(unzipped), nil
}

// lineSource splits its text at LF, CRLF and CR.
type lineSource struct {
	reader io.Reader
	onLong func() error
	failed bool
	// searched is how much of the pending line has no line end. A long line arrives
	// in many reads, and must not be searched from its start after each.
	searched int
	afterCR  bool
}

func (s *lineSource) Read(p []byte) (int, error) {
	if s.searched >= longLineBytes {
		if err := s.onLong(); err != nil {
			s.failed = true
			return 0, err
		}
	}
	n, err := s.reader.Read(p)
	s.failed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}

func (s *lineSource) split(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	start := 0
	if s.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := max(s.searched, start)
	if i := lineEnd(data[from:]); i >= 0 {
		s.searched, s.afterCR = 0, data[from+i] == '\r'
		return from + i + 1, data[start : from+i], nil
	}
	// What precedes a failed read is not a last line, even if it looks whole.
	if s.searched = len(data); atEOF && !s.failed && len(data) > start {
		s.searched = 0
		return len(data), data[start:], nil
	}
	return 0, nil, nil
}

// lineEnd finds the first LF or CR. It looks at a little at a time, since a file may have only one of the two.
func lineEnd(text []byte) int {
	const step = 512
	for start := 0; start < len(text); start += step {
		part, _, hasLF := bytes.Cut(text[start:min(start+step, len(text))], []byte{'\n'})
		if i := bytes.IndexByte(part, '\r'); i >= 0 {
			return start + i
		}
		if hasLF {
			return start + len(part)
		}
	}
	return -1
}

func readFailure(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("the line is longer than the limit of %d MiB", MaxLineBytes>>20)
	case corrupt, errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader):
		return errors.New("the gzip data is damaged")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the input is cut short")
	}
	return errors.New("the input cannot be read to its end")
}
