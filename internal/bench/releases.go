package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// release is one build's commands on a root of its own, which each turn puts back as it was.
type release struct {
	binary, root string
	env          []string
	seconds      []float64
}

func (r *release) run(ctx context.Context, args ...string) error {
	command := exec.CommandContext(ctx, r.binary, append(args, "--target", r.root)...)
	command.Env = r.env
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", r.binary, args[0], err, output)
	}
	return nil
}

// race is a command that this build and the first release each run on a graph of their own making.
type race struct {
	name, schema string
	// setUp is a command that is not timed.
	setUp, timed []string
	// env is for this build's timed command.
	env []string
}

func (b *bench) race(ctx context.Context, c race) error {
	dir, err := os.MkdirTemp(b.dir, "race")
	if err != nil {
		return err
	}
	schema := filepath.Join(dir, "schema.yaml")
	if err := os.WriteFile(schema, []byte(c.schema), 0o600); err != nil {
		return err
	}
	ours := &release{binary: b.binary, root: filepath.Join(dir, "ours")}
	first := &release{binary: b.first, root: filepath.Join(dir, "first")}
	for _, r := range []*release{ours, first} {
		err := r.run(ctx, "init", "--schema", schema, "--graph", measured)
		if err == nil && c.setUp != nil {
			err = r.run(ctx, c.setUp...)
		}
		if err = cmp.Or(err, linkTree(r.root, r.root+"-pristine")); err != nil {
			return err
		}
	}
	ours.env = slices.Concat(os.Environ(), c.env)
	for range b.runs {
		for _, r := range []*release{ours, first} {
			if err := linkTree(r.root+"-pristine", r.root); err != nil {
				return err
			}
			syscall.Sync()
			started := time.Now()
			if err := r.run(ctx, c.timed...); err != nil {
				return err
			}
			r.seconds = append(r.seconds, time.Since(started).Seconds())
		}
	}
	fmt.Printf("%s: %.2f s, the first release %.2f s, ratio %.2f\n",
		c.name, median(ours.seconds), median(first.seconds), median(ours.seconds)/median(first.seconds))
	return nil
}

func (b *bench) loads(ctx context.Context) error {
	one := group{1, 1, 2_000_000}
	schema := shape{groups: []group{one}}.schema(true)
	lines := filepath.Join(b.dir, "people.ndjson")
	columns := strings.TrimSuffix(lines, "ndjson") + "parquet"
	if err := writeFile(lines, people(0, one, 0)); err != nil {
		return err
	}
	if _, err := peer[int](ctx, b, "parquet", lines, columns); err != nil {
		return err
	}
	if err := b.race(ctx, race{name: "load of NDJSON", schema: schema, timed: []string{"load", lines}}); err != nil {
		return err
	}
	timed := []string{"load", "--table", "node:T0_0", columns}
	return b.race(ctx, race{name: "load of Parquet", schema: schema, timed: timed})
}

// index times an optimize whose only work is the key index of rows that one load wrote.
func (b *bench) index(ctx context.Context) error {
	lines := filepath.Join(b.dir, "scattered.ndjson")
	if err := writeFile(lines, scattered(20_000_000)); err != nil {
		return err
	}
	return b.race(ctx, race{
		name: "index of 20 million scattered ids", schema: "nodes:\n  T: {}\n",
		setUp: []string{"load", lines}, timed: []string{"optimize"},
		env: []string{fmt.Sprint("GRAPHKEEP_MEMORY_BYTES=", 512<<20)},
	})
}

// scattered streams nodes whose ids are the numbers below count, far out of order.
func scattered(count int) io.Reader {
	const prime = 12_345_701
	reader, writer := io.Pipe()
	go func() {
		out := bufio.NewWriterSize(writer, 1<<16)
		for n := range count {
			_, _ = fmt.Fprintf(out, `{"type":"T","id":"p%08d"}`+"\n", n*prime%count) // Flush has the error
		}
		writer.CloseWithError(out.Flush())
	}()
	return reader
}

func writeFile(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Close())
}
