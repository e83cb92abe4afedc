package splice

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// Arrow's reader takes its codecs from the same register.
func init() { compress.RegisterCodec(compress.Codecs.Lz4, hadoopLZ4{}) }

// compressPage returns data compressed, in buffer if it fits.
func compressPage(buffer, data []byte, kind compress.Compression, level int) ([]byte, error) {
	codec, err := compress.GetCodec(kind)
	if err != nil {
		return nil, err
	}
	buffer = slices.Grow(buffer[:0], int(codec.CompressBound(int64(len(data)))))
	if kind == compress.Codecs.Zstd && level == fastZstd {
		return fastZstdEncoder().EncodeAll(data, buffer), nil
	}
	return codec.EncodeLevel(buffer[:cap(buffer)], data, level), nil
}

// fastZstdEncoder has a window that suits a page. Arrow's take 16 MiB each, and die in garbage collections.
var fastZstdEncoder = sync.OnceValue(func() *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, // the options are valid
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20),
		zstd.WithZeroFrames(true), zstd.WithAllLitEntropyCompression(true))
	return encoder
})

// zstdDecoder stops at the end of the buffer that it is given, whatever size a frame claims.
var zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(0)) // the options are valid
	return decoder
})

// zstdSlack lets the decoder copy in whole words up to a page's last byte.
const zstdSlack = 64

// decompressPage returns the size bytes that body holds, in *buffer unless it is not compressed.
func decompressPage(buffer *[]byte, body []byte, kind format.CompressionCodec, size int) (data []byte, err error) {
	codec, err := compress.GetCodec(compress.Compression(kind))
	if err != nil {
		return nil, unsuited("an unusual codec")
	}
	if kind == format.Uncompressed {
		return body, nil
	}
	*buffer = slices.Grow((*buffer)[:0], size+zstdSlack)
	switch claimed, _ := snappy.DecodedLen(body); {
	case size == 0, kind == format.Snappy && claimed != size:
	case kind == format.Zstd:
		data, err = zstdDecoder().DecodeAll(body, *buffer)
	default:
		data, err = compress.Decode(codec, (*buffer)[:size], body)
	}
	if err != nil || len(data) != size {
		return nil, damaged("a page does not decompress to its size")
	}
	return data, nil
}

// hadoopLZ4 is Parquet's codec LZ4, which Java engines read and write: a series of frames, each
// of them its decompressed size and then LZ4 blocks, each after its own size.
type hadoopLZ4 struct{}

// hadoopFrameBytes fits in the 256 KiB buffer of Hadoop's reader, also where data does not compress.
const hadoopFrameBytes = 128 << 10

func (hadoopLZ4) CompressBound(n int64) int64 {
	return int64(lz4.CompressBlockBound(int(n))) + (n/hadoopFrameBytes+1)*32
}

func (h hadoopLZ4) EncodeLevel(dst, src []byte, _ int) []byte { return h.Encode(dst, src) }

func (hadoopLZ4) Encode(dst, src []byte) []byte {
	dst = dst[:0]
	for frame := range slices.Chunk(src, hadoopFrameBytes) {
		dst = slices.Grow(dst, 8+lz4.CompressBlockBound(len(frame)))
		size, _ := lz4.CompressBlock(frame, dst[len(dst)+8:cap(dst)], nil) // it fails only for lack of room
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(frame)))
		dst = binary.BigEndian.AppendUint32(dst, uint32(size))
		dst = dst[:len(dst)+size]
	}
	return dst
}

func (h hadoopLZ4) Decode(dst, src []byte) []byte {
	data, err := h.DecodeWithError(dst, src)
	if err != nil {
		panic(err) // as Arrow's other codecs do
	}
	return data
}

// DecodeWithError also takes one bare block, which early C++ writers stored under the same name.
func (hadoopLZ4) DecodeWithError(dst, src []byte) ([]byte, error) {
	size, err := decodeHadoopFrames(dst, src)
	if err != nil {
		size, err = lz4.UncompressBlock(src, dst)
	}
	return dst[:max(size, 0)], err
}

func decodeHadoopFrames(dst, src []byte) (filled int, _ error) {
	for frameEnd := 0; len(src) > 0; {
		if len(src) < 4 {
			return 0, errFrame
		}
		size := int(binary.BigEndian.Uint32(src))
		src = src[4:]
		if filled == frameEnd {
			frameEnd += size
			continue
		}
		if size > len(src) || frameEnd > len(dst) {
			return 0, errFrame
		}
		n, err := lz4.UncompressBlock(src[:size], dst[filled:frameEnd])
		if err != nil {
			return 0, err
		}
		filled, src = filled+n, src[size:]
	}
	if filled != len(dst) {
		return 0, errFrame
	}
	return filled, nil
}

var errFrame = errors.New("not Hadoop's LZ4 frames")
