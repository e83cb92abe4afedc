// Command bench measures a built graphkeep on a graph's tables, beside Lance, Delta Lake and its own first release.
// `.ci/bench graph` runs it, and docs/performance.md gives its method and its results.
package main

import (
	"cmp"
	"context"
	_ "embed"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

//go:embed peers.py
var peersScript string

// bench is one invocation.
type bench struct {
	binary string
	// first is the first release's binary, and python an interpreter that has the peers.
	first, python string
	dir           string
	runs          int
	shapes        []shape
}

func main() {
	var b bench
	flag.StringVar(&b.binary, "binary", "graphkeep", "the program to measure")
	flag.StringVar(&b.first, "first", "", "the first release of it")
	flag.StringVar(&b.python, "python", "python", "a Python with pylance, deltalake and pyiceberg")
	flag.IntVar(&b.runs, "runs", 5, "how many runs each median is of")
	only := flag.String("only", "shapes,scale,writes,loads,index", "the parts to run")
	name := flag.String("shape", "", "the one shape to measure, instead of all")
	flag.Parse()
	b.shapes = slices.DeleteFunc(slices.Clone(shapes), func(s shape) bool { return *name != "" && s.name != *name })
	if len(b.shapes) == 0 {
		log.Fatalf("there is no shape %q", *name)
	}
	if err := b.run(strings.Split(*only, ",")); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(only []string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if b.dir, err = os.MkdirTemp("", "graphkeep-bench-"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(b.dir) }()
	parts := map[string]func(context.Context) error{
		"shapes": b.besidePeers, "scale": b.scale, "writes": b.writes, "loads": b.loads, "index": b.index,
	}
	for _, name := range only {
		part, known := parts[name]
		if !known {
			return fmt.Errorf("there is no part %q", name)
		}
		if err := part(ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// peer runs a command of peers.py, and decodes what it prints.
func peer[T any](ctx context.Context, b *bench, args ...string) (result T, err error) {
	var stderr strings.Builder
	command := exec.CommandContext(ctx, b.python, append([]string{"-c", peersScript}, args...)...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return result, fmt.Errorf("run a peer: %w\n%s", err, &stderr)
	}
	return result, json.Unmarshal(output, &result)
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
