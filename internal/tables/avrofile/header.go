// Package avrofile reads and writes Iceberg's Avro data and delete files, as Arrow batches. The Avro library does the
// encoding, to and from Go structs that this package derives from a file's schema.
package avrofile

import (
	"errors"
	"fmt"
	"io"

	"github.com/twmb/avro"
)

// Magic starts every Avro container file.
const Magic = "Obj\x01"

// The keys of a header that Avro reserves.
const (
	SchemaKey = "avro.schema"
	CodecKey  = "avro.codec"
)

// A header is mostly its schema, and says its length nowhere.
const (
	usualHeaderBytes = 16 << 10
	maxHeaderBytes   = 16 << 20
)

// Header is the start of a container file. Blocks of records follow it.
type Header struct {
	Magic [4]byte           `avro:"magic"`
	Meta  map[string][]byte `avro:"meta"`
	Sync  [16]byte          `avro:"sync"`
}

var headerSchema = avro.MustParse(`{"type": "record", "name": "header", "fields": [
	{"name": "magic", "type": {"type": "fixed", "name": "magic", "size": 4}},
	{"name": "meta", "type": {"type": "map", "values": "bytes"}},
	{"name": "sync", "type": {"type": "fixed", "name": "sync", "size": 16}}]}`)

// CutHeader returns a file's header, and the bytes after it.
func CutHeader(file []byte) (h Header, rest []byte, err error) {
	if rest, err = headerSchema.Decode(file, &h); err != nil {
		return h, nil, fmt.Errorf("read an Avro header: %w", err)
	}
	if string(h.Magic[:]) != Magic || h.Meta[SchemaKey] == nil {
		return h, nil, errors.New("not an Avro file")
	}
	return h, rest, nil
}

// Encode returns the header as it is stored.
func (h Header) Encode() ([]byte, error) { return headerSchema.Encode(&h) }

// readHeader returns a file's header, and where its blocks start.
func readHeader(file io.ReaderAt, size int64) (Header, int64, error) {
	for length := int64(usualHeaderBytes); ; length *= 4 {
		start := make([]byte, min(length, size))
		if n, err := file.ReadAt(start, 0); n < len(start) {
			return Header{}, 0, err
		}
		h, rest, err := CutHeader(start)
		if err == nil || length >= min(size, maxHeaderBytes) {
			return h, int64(len(start) - len(rest)), err
		}
	}
}
