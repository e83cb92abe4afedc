package outside

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
)

// members are those of a JSON object, each as it was written.
type members map[string]json.RawMessage

// decompress goes by content, since writers name compressed metadata files in several ways.
func decompress(stored []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(stored, []byte("\x1f\x8b")):
		reader, err := gzip.NewReader(bytes.NewReader(stored))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(reader)
	case bytes.HasPrefix(stored, []byte("\x28\xb5\x2f\xfd")):
		reader, err := zstd.NewReader(bytes.NewReader(stored))
		if err != nil {
			return nil, err
		}
		defer reader.Close()
		return io.ReadAll(reader)
	}
	return stored, nil
}

// applyUpdates returns the metadata after a commit, and its text. Whatever the updates leave alone keeps the text
// that its writer gave it, so that nothing is lost that iceberg-go does not know or would spell otherwise.
func applyUpdates(base version, updates []table.Update) (table.Metadata, []byte, error) {
	var written, before, after members
	err := errors.Join(json.Unmarshal(base.text, &written), convert(base.Metadata, &before))
	if err != nil {
		return nil, nil, err
	}
	updated, err := table.UpdateTableMetadata(base.Metadata, updates, base.MetadataLocation)
	if err != nil {
		return nil, nil, err
	}
	err = convert(updated, &after)
	if err != nil {
		return nil, nil, err
	}
	for name := range before {
		if after[name] == nil {
			delete(written, name)
		}
	}
	for name, value := range after {
		switch {
		case bytes.Equal(value, before[name]):
		case name == "snapshots", name == "statistics", name == "partition-statistics":
			written[name], err = keepEntries(written[name], before[name], value)
			if err != nil {
				return nil, nil, fmt.Errorf("%s: %w", name, err)
			}
		default:
			written[name] = value
		}
	}
	text, err := json.Marshal(written)
	if err != nil {
		return nil, nil, err
	}
	// A catalog must never point at a file that does not read back.
	updated, err = table.ParseMetadataBytes(text)
	return updated, text, err
}

// keepEntries returns the list after, with the written text of each entry that is as it was before.
func keepEntries(written, before, after json.RawMessage) (json.RawMessage, error) {
	writtenEntries, writtenErr := entriesOf(written)
	beforeEntries, beforeErr := entriesOf(before)
	afterEntries, afterErr := entriesOf(after)
	err := errors.Join(writtenErr, beforeErr, afterErr)
	if err != nil {
		return nil, err
	}
	original := map[int64]json.RawMessage{}
	for _, e := range writtenEntries {
		original[e.snapshot] = e.text
	}
	unchanged := map[string]bool{}
	for _, e := range beforeEntries {
		unchanged[string(e.text)] = true
	}
	kept := make([]json.RawMessage, len(afterEntries))
	for i, e := range afterEntries {
		kept[i] = e.text
		if unchanged[string(e.text)] && len(original) == len(writtenEntries) {
			kept[i] = original[e.snapshot]
		}
	}
	return json.Marshal(kept)
}

// entry is an element of a list that has one for each snapshot at most.
type entry struct {
	snapshot int64
	text     json.RawMessage
}

func (e *entry) UnmarshalJSON(text []byte) error {
	var fields struct {
		Snapshot int64 `json:"snapshot-id"`
	}
	err := json.Unmarshal(text, &fields)
	*e = entry{fields.Snapshot, bytes.Clone(text)}
	return err
}

func entriesOf(list json.RawMessage) (entries []entry, err error) {
	if list != nil {
		err = json.Unmarshal(list, &entries)
	}
	return entries, err
}

// nextFile returns the location and the content of the metadata file after the one at base. A location is literal,
// so it is joined as text.
func nextFile(base string, metadata table.Metadata, text []byte) (location string, stored []byte, err error) {
	properties := metadata.Properties()
	dir := cmp.Or(properties[table.WriteMetadataPathKey], strings.TrimRight(metadata.Location(), "/")+"/metadata")
	stem := fmt.Sprintf("%s/%05d-%s", strings.TrimRight(dir, "/"), nextVersion(base), uuid.NewString())
	// Java and PyIceberg read no other codec.
	if !strings.EqualFold(properties[table.MetadataCompressionKey], table.MetadataCompressionCodecGzip) {
		return stem + ".metadata.json", text, nil
	}
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err = writer.Write(text)
	err = errors.Join(err, writer.Close())
	return stem + ".gz.metadata.json", compressed.Bytes(), err
}

// nextVersion counts on from a name such as 00007-UUID.metadata.json or v7.metadata.json. After any other name it
// starts again, as Java does.
func nextVersion(location string) int64 {
	name := strings.TrimPrefix(path.Base(location), "v")
	number := name[:max(strings.IndexAny(name, "-."), 0)]
	version, err := strconv.ParseInt(number, 10, 31)
	if err != nil {
		return 0
	}
	return version + 1
}
