package manifestfile

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/graphkeep/graphkeep/internal/tables/avrofile"
)

// Avro's deflate codec has no checksum, so the files that this package writes carry one in their header's
// metadata, which other readers ignore. It is the CRC-32C of the whole file with zeros in the checksum's place.
// Either key marks a file as having one, so damage to one key does not turn the check off.
const (
	checksumKey     = "graphkeep.checksum"
	checksumTypeKey = "graphkeep.checksum-type"
	checksumType    = "crc32c"
	blankChecksum   = "00000000"
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	// checksumLead precedes the checksum: its key, then its length as Avro writes that. The other values
	// of a header are JSON or numbers, which cannot hold that control character.
	checksumLead = append([]byte(checksumKey), byte(2*len(blankChecksum)))
)

// checksumOf returns the part of file that holds its checksum, and what belongs there. Both are nil if it has none.
func checksumOf(file []byte) (stored, computed []byte) {
	_, rest, found := bytes.Cut(file, checksumLead)
	if !found || len(rest) < len(blankChecksum) {
		return nil, nil
	}
	sum := crc32.Checksum(file[:len(file)-len(rest)], castagnoli)
	sum = crc32.Update(sum, castagnoli, []byte(blankChecksum))
	sum = crc32.Update(sum, castagnoli, rest[len(blankChecksum):])
	return rest[:len(blankChecksum)], fmt.Appendf(nil, "%08x", sum)
}

// verifyChecksum passes a file whose header promises no checksum.
func verifyChecksum(h avrofile.Header, file []byte) error {
	if h.Meta[checksumKey] == nil && h.Meta[checksumTypeKey] == nil {
		return nil
	}
	stored, computed := checksumOf(file)
	if stored == nil || !bytes.Equal(stored, computed) {
		return errors.New("the file does not match its checksum")
	}
	return nil
}
