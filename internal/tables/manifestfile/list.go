package manifestfile

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/twmb/avro"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/tables/avrofile"
)

var listSchema = sync.OnceValue(func() *avro.Schema {
	return schemaOf(func(out io.Writer) error { return iceberg.WriteManifestList(2, out, 0, nil, new(int64), 0, nil) })
})

// Snapshot is a snapshot being written.
type Snapshot struct {
	Version      Version
	ID, Sequence int64
	// FirstRowID is the first that the snapshot may give out, in a version that has them.
	FirstRowID int64
	// Parent is nil for a table's first.
	Parent *int64
}

// ReadList returns the manifests of a list. Avro has no trailer, so a list without a checksum
// that is cut at the end of a block reads as a shorter one. The caller must judge whether it is whole.
func ReadList(file []byte) ([]iceberg.ManifestFile, error) {
	c, err := open(file)
	if err != nil {
		return nil, err
	}
	var listed []iceberg.ManifestFile
	if schema := usualListSchema(c); schema != nil {
		blank := func() iceberg.ManifestFile { return iceberg.NewManifestFile(2, "", 0, 0, 0).Build() }
		listed, err = records(c, schema, blank)
	} else {
		listed, err = iceberg.ReadManifestList(bytes.NewReader(file))
	}
	if err != nil {
		return nil, err
	}
	for _, m := range listed {
		content := m.ManifestContent()
		if content != iceberg.ManifestContentData && content != iceberg.ManifestContentDeletes {
			return nil, fmt.Errorf("a manifest is listed with content %d", content)
		}
	}
	return listed, nil
}

// usualListSchema returns what decodes a list that has the same fields as ours, in any order, and otherwise nil.
func usualListSchema(c container) *avro.Schema {
	if !c.usual() {
		return nil
	}
	text := string(c.Meta[avrofile.SchemaKey])
	if text == listSchema().String() {
		return listSchema()
	}
	schema, _ := cache.Load(schemas, "list "+text, func() (*avro.Schema, int, error) {
		theirs, err := avro.Parse(text)
		if err != nil || !slices.Equal(fieldNames(theirs), fieldNames(listSchema())) {
			return nil, 0, err
		}
		resolved, err := avro.Resolve(theirs, listSchema())
		return resolved, parsedSchemaBytes, err
	})
	return schema
}

// parsedSchemaBytes is about what a list's schema takes in memory.
const parsedSchemaBytes = 64 << 10

func fieldNames(record *avro.Schema) (names []string) {
	for _, field := range record.Root().Fields {
		names = append(names, field.Name)
	}
	slices.Sort(names)
	return names
}

// LiveFiles is how many files a list says that a manifest holds. A version 1 list need not say.
func LiveFiles(listed iceberg.ManifestFile) (count int64, known bool) {
	added, existing := int64(listed.AddedDataFiles()), int64(listed.ExistingDataFiles())
	return added + existing, added >= 0 && existing >= 0
}

// List is an encoded manifest list.
type List struct {
	File []byte
	// AddedRows is how many row ids it gave out.
	AddedRows int64
}

// EncodeList returns the list of a snapshot's manifests.
func EncodeList(snapshot Snapshot, manifests []iceberg.ManifestFile) (list List, err error) {
	if snapshot.Version == Version2 {
		list.File, err = encodeList(snapshot, manifests)
	} else {
		list, err = encodeOtherList(snapshot, manifests)
	}
	if err != nil {
		return List{}, fmt.Errorf("encode a manifest list: %w", err)
	}
	return list, nil
}

func encodeList(snapshot Snapshot, manifests []iceberg.ManifestFile) ([]byte, error) {
	parent := "null"
	if snapshot.Parent != nil {
		parent = strconv.FormatInt(*snapshot.Parent, 10)
	}
	return encode(Version2, listSchema(), map[string][]byte{
		"snapshot-id": strconv.AppendInt(nil, snapshot.ID, 10), "parent-snapshot-id": []byte(parent),
		"sequence-number": strconv.AppendInt(nil, snapshot.Sequence, 10),
	}, manifests)
}
