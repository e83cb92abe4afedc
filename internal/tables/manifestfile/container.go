package manifestfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/graphkeep/graphkeep/internal/tables/avrofile"
)

// maxBlockBytes bounds what one block inflates to, as the Avro library's own reader does.
const maxBlockBytes = 64 << 20

// An Avro container file is a header and then blocks, each of them an Avro record.
var blockSchema = avro.MustParse(`{"type": "record", "name": "block", "fields": [
	{"name": "count", "type": "long"},
	{"name": "data", "type": "bytes"},
	{"name": "sync", "type": {"type": "fixed", "name": "sync", "size": 16}}]}`)

type block struct {
	Count int64    `avro:"count"`
	Data  []byte   `avro:"data"`
	Sync  [16]byte `avro:"sync"`
}

// container is an Avro file whose header has been read.
type container struct {
	avrofile.Header
	blocks []byte
}

// open reads a file's header, and verifies its checksum if it has one.
func open(file []byte) (c container, err error) {
	if c.Header, c.blocks, err = avrofile.CutHeader(file); err != nil {
		return c, err
	}
	return c, verifyChecksum(c.Header, file)
}

// usual reports whether records can read the file: it is deflated, and of Iceberg format version 2.
func (c container) usual() bool {
	return c.has(avrofile.CodecKey, deflate{}.Name()) && c.has("format-version", "2")
}

// reader returns the file with its header as it now is.
func (c container) reader() (io.Reader, error) {
	head, err := c.Encode()
	return io.MultiReader(bytes.NewReader(head), bytes.NewReader(c.blocks)), err
}

func (c container) has(key, value string) bool { return string(c.Meta[key]) == value }

// records decodes each record into a value from blank.
func records[T any](c container, schema *avro.Schema, blank func() T) (all []T, err error) {
	for rest := c.blocks; len(rest) > 0; {
		var b block
		if rest, err = blockSchema.Decode(rest, &b); err != nil {
			return nil, fmt.Errorf("read a block: %w", err)
		}
		data, err := deflate{}.Decompress(b.Data)
		for n := b.Count; n > 0 && err == nil; n-- {
			all = append(all, blank())
			data, err = schema.Decode(data, all[len(all)-1])
		}
		if err != nil {
			return nil, fmt.Errorf("decode a block: %w", err)
		}
		if b.Count < 0 || b.Sync != c.Sync || len(data) > 0 {
			return nil, errors.New("a block does not end where it should")
		}
	}
	return all, nil
}

// encode returns a container of the records, with a checksum.
func encode[T any](version Version, schema *avro.Schema, meta map[string][]byte, records []T) ([]byte, error) {
	var file bytes.Buffer
	meta["format-version"] = fmt.Append(nil, int(version))
	meta[checksumTypeKey] = []byte(checksumType)
	meta[checksumKey] = []byte(blankChecksum)
	w, err := ocf.NewWriter(&file, schema, ocf.WithMetadata(meta), ocf.WithCodec(deflate{}))
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		if err := w.Encode(record); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	place, checksum := checksumOf(file.Bytes())
	copy(place, checksum)
	return file.Bytes(), nil
}

// schemaOf returns the schema of the file that write makes.
func schemaOf(write func(io.Writer) error) *avro.Schema {
	var file bytes.Buffer
	var h avrofile.Header
	err := write(&file)
	if err == nil {
		h, _, err = avrofile.CutHeader(file.Bytes())
	}
	if err != nil {
		panic(fmt.Sprint("iceberg-go cannot write an empty file: ", err))
	}
	return avro.MustParse(string(h.Meta[avrofile.SchemaKey]))
}

// deflate is Avro's codec of that name, with its state reused from block to block.
type deflate struct{}

var (
	compressors = sync.Pool{New: func() any {
		w, _ := flate.NewWriter(nil, flate.BestSpeed) // only the level can be wrong
		return w
	}}
	decompressors = sync.Pool{New: func() any { return flate.NewReader(nil) }}
)

func (deflate) Name() string { return "deflate" }
func (deflate) Close() error { return nil }

func (deflate) Compress(data []byte) ([]byte, error) {
	var out bytes.Buffer
	w := compressors.Get().(*flate.Writer)
	defer compressors.Put(w)
	w.Reset(&out)
	_, err := w.Write(data)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

func (deflate) Decompress(stored []byte) ([]byte, error) {
	r := decompressors.Get().(io.ReadCloser)
	defer decompressors.Put(r)
	if err := r.(flate.Resetter).Reset(bytes.NewReader(stored), nil); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(r, maxBlockBytes+1))
	if len(data) > maxBlockBytes {
		return nil, fmt.Errorf("a block holds more than %d bytes", maxBlockBytes)
	}
	return data, err
}
