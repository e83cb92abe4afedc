package splice

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/graphkeep/graphkeep/internal/budget"
)

// encodings turns the values of a page into the form that a list of values holds.
type encodings struct {
	bytes   []byte
	offsets []uint32
	out     values
}

// toPlain returns at most count values, which last until the next call.
func (e *encodings) toPlain(l *leaf, encoding format.Encoding, data []byte, count int) (plain []byte, err error) {
	if count == 0 {
		return nil, nil
	}
	if encoding != format.Plain {
		data, err = e.decode(l, encoding, data, count)
	}
	if err != nil {
		return nil, unsuited("a page's values do not decode")
	}
	if l.kind != format.Boolean {
		return data, nil
	}
	e.out.reset(1)
	for i := range min(count, len(data)*8) {
		e.out.data = append(e.out.data, data[i/8]>>(i%8)&1)
	}
	return e.out.data, nil
}

func (e *encodings) decode(l *leaf, encoding format.Encoding, data []byte, count int) (_ []byte, err error) {
	codec := parquet.LookupEncoding(encoding)
	switch {
	case encoding == format.ByteStreamSplit && l.width > 0:
		e.bytes, err = codec.DecodeFixedLenByteArray(e.bytes, data, l.width)
	case l.kind == format.Boolean && encoding == format.RLE:
		if !runsFit(data[min(4, len(data)):], 1, count) {
			return nil, ErrUnsuited
		}
		e.bytes, err = codec.DecodeBoolean(e.bytes, data)
	case deltaCount(data) != uint64(count):
		// The other encodings are deltas, whose decoders make room for as many values as the data claims.
		return nil, ErrUnsuited
	case encoding == format.DeltaByteArray && deltaCount(afterDeltas(data)) != uint64(count):
		// The lengths of the suffixes follow those of the prefixes, with a count of their own.
		return nil, ErrUnsuited
	case encoding == format.DeltaByteArray && sharedBytes(data) > budget.Fit(maxSharedBytes):
		return nil, ErrUnsuited
	case l.kind == format.Int32:
		numbers, err := codec.DecodeInt32(nil, data)
		return arrow.GetBytes(numbers), err
	case l.kind == format.Int64:
		numbers, err := codec.DecodeInt64(nil, data)
		return arrow.GetBytes(numbers), err
	case l.kind == format.FixedLenByteArray:
		e.bytes, err = codec.DecodeFixedLenByteArray(e.bytes, data, l.width)
	case l.kind == format.ByteArray:
		e.bytes, e.offsets, err = codec.DecodeByteArray(e.bytes, data, e.offsets)
		e.out.reset(0)
		for i := 1; err == nil && i < len(e.offsets); i++ {
			e.out.add(e.bytes[e.offsets[i-1]:e.offsets[i]])
		}
		return e.out.data, err
	default:
		return nil, ErrUnsuited
	}
	return e.bytes, err
}

// maxSharedBytes bounds what a page's values may repeat of each other. A general reader takes a few at a time.
const maxSharedBytes = 16 << 20

// sharedBytes adds up the prefixes that the values of a DELTA_BYTE_ARRAY page take from those before them.
func sharedBytes(data []byte) (sum int64) {
	prefixes, _ := parquet.DeltaBinaryPacked.DecodeInt32(nil, data) // the page's own decoder reports damage
	for _, length := range prefixes {
		sum += int64(max(length, 0))
	}
	return sum
}

// deltaCount reads the third number of a delta encoding's header, which is how many values follow.
func deltaCount(data []byte) uint64 {
	_, data = cutNumber(data)
	_, data = cutNumber(data)
	count, _ := cutNumber(data)
	return count
}

// afterDeltas returns what follows delta-encoded numbers.
func afterDeltas(data []byte) []byte {
	blockValues, data := cutNumber(data)
	miniblocks, data := cutNumber(data)
	count, data := cutNumber(data)
	_, data = cutNumber(data) // the first value
	for passed := uint64(1); passed < count; {
		_, data = cutNumber(data) // the block's least delta
		if miniblocks == 0 || miniblocks > uint64(len(data)) {
			return nil
		}
		widths, values := data[:miniblocks], blockValues/miniblocks
		data = data[miniblocks:]
		for i := 0; i < len(widths) && passed < count; i++ {
			data = data[min(values*uint64(widths[i])/8, uint64(len(data))):]
			passed += values
		}
	}
	return data
}

// cutNumber takes a number of variable length from the start of data. Nothing follows one that does not parse.
func cutNumber(data []byte) (number uint64, rest []byte) {
	number, size := binary.Uvarint(data)
	if size <= 0 {
		return 0, nil
	}
	return number, data[size:]
}

// runPadding is far more values than any writer adds to fill a page's last run.
const runPadding = 1 << 16

// runsFit reports whether run-length encoded values of a width in bits are at most about count.
// Their decoders make room for whatever a run claims, which a few damaged bytes can make gigabytes.
func runsFit(data []byte, width, count int) bool {
	room := uint64(count) + runPadding
	for len(data) > 0 {
		header, size := binary.Uvarint(data)
		values := header >> 1
		if size <= 0 || values > room {
			return false
		}
		if values > 0 && header&1 == 0 {
			size += (width + 7) / 8
		} else {
			values, size = values*8, size+int(values)*width
		}
		if values > room {
			return false
		}
		room, data = room-values, data[min(size, len(data)):]
	}
	return true
}
