// Package cache keeps the parsed forms of immutable objects within a byte budget.
package cache

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Cache evicts its least recently used values. Callers never modify a value.
type Cache struct {
	mu     sync.Mutex
	items  *simplelru.LRU[string, item]
	budget int
	used   int
}

type item struct {
	value any
	bytes int
}

// New makes a cache that holds about budget bytes.
func New(budget int) *Cache {
	c := &Cache{budget: budget}
	// NewLRU fails only for a size below one.
	c.items, _ = simplelru.NewLRU(math.MaxInt, func(_ string, evicted item) { c.used -= evicted.bytes })
	return c
}

// Put stores a value of about the given size.
func (c *Cache) Put(key string, value any, bytes int) {
	bytes += len(key)
	if bytes > c.budget/2 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.items.Remove(key)
	c.items.Add(key, item{value, bytes})
	for c.used += bytes; c.used > c.budget; {
		c.items.RemoveOldest()
	}
}

// Load returns the value under key, calling load for it and its size if there is none.
func Load[T any](c *Cache, key string, load func() (T, int, error)) (T, error) {
	c.mu.Lock()
	cached, _ := c.items.Get(key)
	c.mu.Unlock()
	if value, ok := cached.value.(T); ok {
		return value, nil
	}
	value, bytes, err := load()
	if err == nil {
		c.Put(key, value, bytes)
	}
	return value, err
}
