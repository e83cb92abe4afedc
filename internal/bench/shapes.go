package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// A root holds the graph to measure, and a small one to warm the server up on.
const (
	measured = "measured"
	warmUp   = "warm"
)

// group is a number of tables of one size.
type group struct{ tables, fragments, rows int }

func (g group) String() string { return fmt.Sprintf("%dx%dx%d", g.tables, g.fragments, g.rows) }

type shape struct {
	name   string
	groups []group
}

var shapes = []shape{
	{"many-small", []group{{1, 1000, 100}}},
	{"bulk", []group{{1, 200, 10_000}}},
	{"wide", []group{{92, 19, 100}, {565, 1, 100}}},
}

// tenfold has ten times the tables if there are several, and otherwise ten times the fragments.
func (s shape) tenfold() shape {
	larger := shape{name: s.name}
	for _, g := range s.groups {
		if g.tables > 1 {
			g.tables *= 10
		} else {
			g.fragments *= 10
		}
		larger.groups = append(larger.groups, g)
	}
	return larger
}

func (s shape) schema(indexed bool) string {
	var text strings.Builder
	text.WriteString("nodes:\n")
	for i, g := range s.groups {
		for table := range g.tables {
			fmt.Fprintf(&text, "  T%d_%d: {index: %t, properties: {name: string, age: long, score: double}}\n", i, table, indexed)
		}
	}
	return text.String()
}

// people streams the rows of the shape's ith group, from its first fragment: a fragment of each table in turn.
func people(i int, g group, firstRow int) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		out, random := bufio.NewWriterSize(writer, 1<<16), rand.New(rand.NewPCG(uint64(i), 0))
		for n := range g.fragments * g.tables * g.rows {
			row := firstRow + n/(g.tables*g.rows)*g.rows + n%g.rows
			if _, err := fmt.Fprintf(out, `{"type":"T%d_%d","id":"p%09d","data":{"name":"name-%016x","age":%d,"score":%v}}`+"\n",
				i, n/g.rows%g.tables, row, random.Int64(), random.IntN(90), random.Float64()); err != nil {
				break
			}
		}
		writer.CloseWithError(out.Flush())
	}()
	return reader
}

func load(ctx context.Context, g *graph.Graph, rows io.ReadCloser, batchRows int) error {
	defer func() { _ = rows.Close() }()
	_, err := dataset.Load{Actor: actor, LoadQuery: contract.LoadQuery{Mode: contract.LoadAppend, BatchRows: uint64(batchRows)}, TargetBytes: 128 << 20}.
		Run(ctx, g, func(yield func(dataset.Input, error) bool) { yield(dataset.Input{Name: "people", Reader: rows}, nil) })
	return err
}

// build makes a root at dir with the shape's fragments, or with one fragment a table if atOnce.
func (s shape) build(ctx context.Context, dir string, indexed, atOnce bool) (*graph.Graph, error) {
	store, err := storage.NewLocal(dir)
	if err != nil {
		return nil, err
	}
	small := shape{groups: []group{{2, 20, 100}}}
	_, err = cluster.Apply(ctx, store, actor, contract.DeploymentRequest{Policy: "permit (principal, action, resource);", Graphs: []contract.GraphDeclaration{
		{Name: warmUp, Schema: small.schema(indexed)}, {Name: measured, Schema: s.schema(indexed)},
	}})
	if err != nil {
		return nil, err
	}
	if _, err := small.fill(ctx, dir, warmUp, false); err != nil {
		return nil, err
	}
	return s.fill(ctx, dir, measured, atOnce)
}

func (s shape) fill(ctx context.Context, dir, name string, atOnce bool) (*graph.Graph, error) {
	g, err := openGraph(ctx, dir, name)
	for i, tables := range s.groups {
		batchRows := tables.tables * tables.rows
		if atOnce {
			batchRows = 0
		}
		if err == nil {
			err = load(ctx, g, people(i, tables, 0), batchRows)
		}
	}
	return g, err
}

func openGraph(ctx context.Context, dir, name string) (*graph.Graph, error) {
	store, err := storage.NewLocal(dir)
	if err != nil {
		return nil, err
	}
	c, err := cluster.Open(ctx, store)
	if err != nil {
		return nil, err
	}
	state, err := c.State(ctx)
	if err != nil {
		return nil, err
	}
	return c.Graph(state, name)
}

// linkTree makes to a copy of a root. No file of a root is changed in place, so links are enough.
func linkTree(from, to string) error {
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			return os.Mkdir(filepath.Join(to, name), 0o700)
		}
		return os.Link(filepath.Join(from, name), filepath.Join(to, name))
	})
}
