// Package budget divides the process's memory among the work that holds rows. Work waits for a
// share of its pool, and keeps within it by sizing each buffer with Fit.
//
// Each kind of work has a pool of its own, so that clients who stall cannot hold up a rewrite,
// and an export that feeds a load cannot wait for it.
package budget

import (
	"context"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sync/semaphore"
)

// Pool is the part of the budget for one kind of work. Work that needs several takes them in this order.
type Pool int

// The pools.
const (
	// Tasks is for rewrites, with their equality keys, sorts and indexes.
	Tasks Pool = iota
	Exports
	Loads
	// LongLines is for the loads that must hold a very long line.
	LongLines
)

// eighths is how much of the budget each pool has.
var eighths = [...]int64{Tasks: 4, Exports: 2, Loads: 1, LongLines: 1}

const (
	// buffers is how many of the largest buffers make up the budget.
	buffers = 16
	// unknownLimit stands for the memory of a machine that does not tell.
	unknownLimit = 4 << 30
	// leastOverhead is the least room that the runtime is given beyond the budget, for caches and garbage.
	leastOverhead = 256 << 20
)

type budget struct {
	bytes int64
	pools [len(eighths)]*semaphore.Weighted
}

func (b *budget) size(pool Pool) int64 { return b.bytes / 8 * eighths[pool] }

var current atomic.Pointer[budget]

func init() { Set(Default()) }

// Default is half of the memory that the container or the machine has.
func Default() int64 {
	limit, err := memlimit.FromSystem()
	if err != nil {
		limit = unknownLimit
	}
	container, err := memlimit.FromCgroup()
	if err == nil {
		limit = min(limit, container)
	}
	return int64(limit / 2)
}

// Bytes is the size of the budget.
func Bytes() int64 { return current.Load().bytes }

// Set gives the budget a size. Shares that are already held do not count against a new size.
func Set(bytes int64) {
	if old := current.Load(); old != nil && old.bytes == bytes {
		return
	}
	b := &budget{bytes: bytes}
	for pool := range b.pools {
		b.pools[pool] = semaphore.NewWeighted(b.size(Pool(pool)))
	}
	current.Store(b)
}

// LimitRuntime makes Go collect garbage before the process is far over the budget, unless GOMEMLIMIT says when.
func LimitRuntime() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(Bytes() + max(Bytes()/2, leastOverhead))
	}
}

// Fit is the size for a buffer that would best have the wanted size.
func Fit(wanted int64) int64 { return min(wanted, Bytes()/buffers) }

// heldKey marks the context of work that has a share of a pool.
type heldKey struct{ Pool }

// Take waits in turn for a share. Work that needs more than the pool has gets all of it, and so runs alone.
// Work under the returned context is part of this share, and does not wait for the pool again.
// release may be called more than once.
func (p Pool) Take(ctx context.Context, bytes int64) (_ context.Context, release func(), _ error) {
	if ctx.Value(heldKey{p}) != nil {
		return ctx, func() {}, nil
	}
	b := current.Load()
	bytes = min(bytes, b.size(p))
	err := b.pools[p].Acquire(ctx, bytes)
	if err != nil {
		return ctx, nil, context.Cause(ctx)
	}
	return context.WithValue(ctx, heldKey{p}, true), sync.OnceFunc(func() { b.pools[p].Release(bytes) }), nil
}
