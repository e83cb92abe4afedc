package splice

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/require"
)

func TestARunThatClaimsFarMoreValuesThanItsPageIsNotDecoded(t *testing.T) {
	repeated := func(count uint64) []byte { return append(binary.AppendUvarint(nil, count<<1), 0) }
	packed := func(groups uint64) []byte { return append(binary.AppendUvarint(nil, groups<<1|1), 0) }
	for name, c := range map[string]struct {
		runs []byte
		fits bool
	}{
		"an exact run":     {repeated(5), true},
		"a padded group":   {packed(1), true},
		"a long run":       {repeated(math.MaxInt32), false},
		"many groups":      {packed(1 << 28), false},
		"runs that add up": {append(repeated(runPadding), repeated(runPadding)...), false},
	} {
		d := &decoder{page: page{present: 5}}
		d.dictionary.reset(0)
		d.dictionary.add([]byte("entry"))
		_, levels := decodeLevels(nil, c.runs, 1, 5)
		prefixed := append(little.AppendUint32(nil, uint32(len(c.runs))), c.runs...)
		_, booleans := d.encodings.toPlain(&leaf{kind: format.Boolean}, format.RLE, prefixed, 5)
		for _, err := range []error{levels, booleans, d.readIndexes(append([]byte{1}, c.runs...))} {
			require.Equal(t, c.fits, err == nil, name)
		}
	}
}

func TestAPageThatClaimsFarMoreSuffixesThanValuesIsNotDecoded(t *testing.T) {
	// A header has the values of a block, its miniblocks, the count and the first value.
	header := func(count uint64) []byte { return append(binary.AppendUvarint([]byte{0x80, 1, 4}, count), 0) }
	for _, column := range []*leaf{{kind: format.ByteArray}, {kind: format.FixedLenByteArray, width: 1}} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := new(encodings).toPlain(column, format.DeltaByteArray, slices.Concat(header(1), header(1<<26)), 1)
		runtime.ReadMemStats(&after)
		require.ErrorIs(t, err, ErrUnsuited)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
	}
}

func TestWhatFollowsDeltasIsFoundAtEveryCountAndWidth(t *testing.T) {
	random, rest := rand.New(rand.NewPCG(1, 1)), []byte("the rest")
	for count := range 400 {
		numbers := make([]int32, count)
		for i := range numbers {
			numbers[i] = random.Int32() >> (count % 32)
		}
		encoded, err := parquet.DeltaBinaryPacked.EncodeInt32(nil, numbers)
		require.NoError(t, err)
		require.Equal(t, rest, afterDeltas(slices.Concat(encoded, rest)), count)
	}
}
