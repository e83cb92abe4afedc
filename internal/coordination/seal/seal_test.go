package seal

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage"
)

func TestAValueOpensOnlyWithItsKeyDatabaseAndRow(t *testing.T) {
	box := NewBox(Key{1}, "db")
	sealed := box.Seal([]byte("private"), "ab", "c")
	require.NotEqual(t, sealed, box.Seal([]byte("private"), "ab", "c"))
	value, err := box.Open(sealed, "ab", "c")
	require.NoError(t, err)
	require.Equal(t, "private", string(value))

	_, err = box.Open(sealed, "a", "bc")
	require.ErrorIs(t, err, storage.ErrDamaged)
	_, err = box.Open(sealed[:5], "ab", "c")
	require.ErrorIs(t, err, storage.ErrDamaged)
	for _, other := range []*Box{NewBox(Key{2}, "db"), NewBox(Key{1}, "another")} {
		_, err = other.Open(sealed, "ab", "c")
		require.ErrorIs(t, err, storage.ErrDamaged)
		require.NotEqual(t, box.Hash("host"), other.Hash("host"))
		require.NotEqual(t, box.Check(), other.Check())
	}
}

func TestKeysAreParsedAndNeverShown(t *testing.T) {
	key := strings.Repeat("aB", 32)
	keys, err := Parse(" " + key + ",\r\n" + strings.Repeat("00", 32) + "\n")
	require.NoError(t, err)
	require.Len(t, keys, 2)
	require.Equal(t, "(secret) (secret)", fmt.Sprintf("%v %x", keys[0], keys[1]))
	for _, text := range []string{" , ", key[:62], key + "00", key[:63] + "z", key + ",aBaB"} {
		_, err := Parse(text)
		require.Error(t, err)
		require.NotContains(t, err.Error(), "aB")
	}
}
