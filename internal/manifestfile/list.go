package manifestfile

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/twmb/avro"
)

var listSchema = sync.OnceValue(func() *avro.Schema {
	return schemaOf(func(out io.Writer) error { return iceberg.WriteManifestList(2, out, 0, nil, new(int64), 0, nil) })
})

// Snapshot is a snapshot being written.
type Snapshot struct {
	ID, Sequence int64
	// Parent is nil for a table's first.
	Parent *int64
}

// ReadList returns the manifests of a list.
func ReadList(file []byte) ([]iceberg.ManifestFile, error) {
	if c, ok := open(file, listSchema()); ok {
		return records(c, func() iceberg.ManifestFile { return iceberg.NewManifestFile(2, "", 0, 0, 0).Build() })
	}
	return iceberg.ReadManifestList(bytes.NewReader(file))
}

// EncodeList returns the list of a snapshot's manifests.
func EncodeList(snapshot Snapshot, manifests []iceberg.ManifestFile) ([]byte, error) {
	parent := "null"
	if snapshot.Parent != nil {
		parent = strconv.FormatInt(*snapshot.Parent, 10)
	}
	file, err := encode(listSchema(), map[string][]byte{
		"snapshot-id": strconv.AppendInt(nil, snapshot.ID, 10), "parent-snapshot-id": []byte(parent),
		"sequence-number": strconv.AppendInt(nil, snapshot.Sequence, 10),
	}, manifests)
	if err != nil {
		return nil, fmt.Errorf("encode a manifest list: %w", err)
	}
	return file, nil
}
