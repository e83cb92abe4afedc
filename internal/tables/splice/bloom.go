package splice

import (
	"math"
	"slices"

	"github.com/parquet-go/parquet-go/bloom"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// bloomFilter returns the stored filter of the values with these hashes. It is sized for the
// number of distinct ones, which a writer that streams must guess.
func bloomFilter(hashes []uint64, falsePositives float64, maxBytes int) ([]byte, error) {
	slices.Sort(hashes)
	hashes = slices.Compact(hashes)
	// Each value sets one bit in each of the eight words of a block.
	needed := -float64(len(hashes)) / math.Log(1-math.Pow(falsePositives, 1.0/8))
	size := bloom.BlockSize
	for float64(size) < needed && 2*size <= maxBytes {
		size *= 2
	}
	filter := make(bloom.SplitBlockFilter, size/bloom.BlockSize)
	filter.InsertBulk(hashes)
	header, err := thrift.Marshal(compact, &format.BloomFilterHeader{
		NumBytes:    int32(size),
		Algorithm:   format.BloomFilterAlgorithm{Value: &format.SplitBlockAlgorithm{}},
		Hash:        format.BloomFilterHash{Value: &format.XxHash{}},
		Compression: format.BloomFilterCompression{Value: &format.BloomFilterUncompressed{}},
	})
	return append(header, filter.Bytes()...), err
}
