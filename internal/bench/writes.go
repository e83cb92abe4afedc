package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/graphkeep/graphkeep/client"
)

func (b *bench) writes(ctx context.Context) error {
	for i, c := range []struct {
		name string
		group
	}{
		{"10 tables", group{10, 1, 1}},
		{"10,000 tables", group{10_000, 1, 1}},
		{"one table, after 10,000 commits to it", group{1, 10_000, 1}},
	} {
		root := filepath.Join(b.dir, fmt.Sprint("writes", i))
		if _, err := (shape{groups: []group{c.group}}).build(ctx, root, true, false); err != nil {
			return err
		}
		elapsed, err := b.oneRowWrites(ctx, root, c.fragments)
		if err != nil {
			return err
		}
		fmt.Printf("one-row write over HTTP, %s: %.1f ms\n", c.name, milliseconds(elapsed))
	}
	return nil
}

// oneRowWrites returns the median time of a commit of one new row.
func (b *bench) oneRowWrites(ctx context.Context, root string, firstRow int) (time.Duration, error) {
	s, err := b.serve(ctx, root)
	if err != nil {
		return 0, err
	}
	defer func() { _, _ = s.stop() }()
	var times []time.Duration
	for n := range 101 {
		started := time.Now()
		_, err := s.Graph(measured).Load(ctx, client.LoadOptions{}, func(yield func(client.File, error) bool) {
			yield(client.File{Name: "row", Reader: people(0, group{1, 1, 1}, firstRow+n)}, nil)
		})
		if err != nil {
			return 0, err
		}
		times = append(times, time.Since(started))
	}
	return median(times), nil
}
