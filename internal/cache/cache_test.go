package cache_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/cache"
)

func TestTheLeastRecentlyUsedValueGoesFirst(t *testing.T) {
	c := cache.New(100)
	held := func(key string) bool {
		_, err := cache.Load(c, key, func() (int, int, error) { return 0, 0, io.EOF })
		return err == nil
	}
	c.Put("a", 1, 40)
	c.Put("b", 2, 40)
	c.Put("b", 2, 40)
	require.True(t, held("a"))
	c.Put("c", 3, 40)
	c.Put("huge", 4, 60)
	require.Equal(t, []bool{true, false, false, true, false}, []bool{held("a"), held("b"), held("b"), held("c"), held("huge")})
}
