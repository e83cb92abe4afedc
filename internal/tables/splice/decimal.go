package splice

import (
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// decimal is an unscaled value in two's complement, with its lowest byte first, as Arrow holds it.
type decimal [16]byte

func (l *leaf) decimalOf(value []byte) (d decimal) {
	n := copy(d[:], value)
	if l.kind == format.FixedLenByteArray {
		slices.Reverse(d[:n])
	}
	for i := n; i < len(d) && int8(d[n-1]) < 0; i++ {
		d[i] = 0xff
	}
	return d
}

func (l *leaf) appendDecimal(out []byte, d decimal) []byte {
	if l.kind == format.FixedLenByteArray {
		slices.Reverse(d[:l.width])
	}
	return append(out, d[:l.width]...)
}

// serialize gives a value in Iceberg's form for bounds, which differs from Parquet's only for
// decimals: as few bytes as will do, with the highest first.
func (l *leaf) serialize(value []byte) []byte {
	if value == nil || l.decimal() == nil {
		return value
	}
	d := l.decimalOf(value)
	slices.Reverse(d[:])
	shortest := d[:]
	for len(shortest) > 1 && int8(shortest[0]) == int8(shortest[1])>>7 {
		shortest = shortest[1:]
	}
	return shortest
}
