// Command bench measures a built graphkeep, beside Lance. docs/performance.md
// gives its method and its results.
//
//	source .ci/tools && go build -o graphkeep ./cmd/graphkeep && go run ./internal/bench -binary ./graphkeep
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
	dir    string
	runs   int
	shapes []shape
}

func main() {
	var b bench
	flag.StringVar(&b.binary, "binary", "graphkeep", "the program to measure")
	flag.IntVar(&b.runs, "runs", 5, "how many runs each median is of")
	only := flag.String("only", "lance,indexed,scale,writes", "the parts to run")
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
	parts := map[string]func(context.Context) error{"lance": b.besideLance, "indexed": b.indexed, "scale": b.scale, "writes": b.writes}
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
func peer[T any](ctx context.Context, args ...string) (result T, err error) {
	var stderr strings.Builder
	command := exec.CommandContext(ctx, "python", append([]string{"-c", peersScript}, args...)...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return result, fmt.Errorf("run the peer, which needs `source .ci/tools`: %w\n%s", err, &stderr)
	}
	return result, json.Unmarshal(output, &result)
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
