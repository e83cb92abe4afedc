// Package textfile turns the bytes of a user's text file into UTF-8.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes bounds a schema, policy, token or settings file.
const MaxBytes = 16 << 20

// NewReader decodes r by its byte order mark, and passes it on unchanged if it has none.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read returns the text of a file of at most MaxBytes.
func Read(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(NewReader(file), MaxBytes+1))
	if err != nil {
		return "", fmt.Errorf("read %s: %w", name, err)
	}
	if len(data) > MaxBytes {
		return "", fmt.Errorf("%s is larger than the limit of %d MiB", name, MaxBytes>>20)
	}
	return string(data), nil
}
