package splice

import (
	"encoding/binary"
	"math"
	"testing"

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
