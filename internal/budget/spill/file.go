// Package spill keeps what does not fit in memory in temporary files.
package spill

import (
	"bufio"
	"io"
	"os"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// File is a temporary file of runs, which are written one after another. The zero value is ready,
// and touches no disk until it is written.
type File struct {
	file   *os.File
	buffer *bufio.Writer
	// start is where the run that is being written starts, and end where it has got to.
	start, end int64
}

// Failure gives an error of a temporary file its public words.
func Failure(err error) error {
	if err == nil {
		return nil
	}
	return fault.Internal(err, "the temporary file of a sort cannot be used")
}

// Write adds to the current run.
func (f *File) Write(p []byte) (int, error) {
	if f.file == nil {
		file, err := os.CreateTemp("", "graphkeep-sort-")
		if err != nil {
			return 0, err
		}
		// Where an open file can lose its name, even a killed process leaves nothing.
		_ = os.Remove(file.Name())
		f.file, f.buffer = file, bufio.NewWriterSize(file, 64<<10)
	}
	n, err := f.buffer.Write(p)
	f.end += int64(n)
	return n, err
}

// EndRun returns a reader of what was written since the last call, which must be something.
func (f *File) EndRun() (io.Reader, error) {
	run := io.NewSectionReader(f.file, f.start, f.end-f.start)
	f.start = f.end
	return run, f.buffer.Flush()
}

// Close discards the runs.
func (f *File) Close() {
	if f.file != nil {
		_ = f.file.Close()
		_ = os.Remove(f.file.Name())
	}
}
