package dataset

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset/rows"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/plural"
)

// Input is one file of a load.
type Input struct {
	// Name is for messages. If it ends in .gz, NDJSON is decompressed.
	Name   string
	Reader io.Reader
}

// Load describes a load.
type Load struct {
	Actor string
	Mode  contract.LoadMode
	// BatchRows is the number of rows in each commit. With 0 the load is one commit.
	BatchRows uint64
	// Table, if set, says that the inputs are Parquet files of that table.
	Table string
	// TargetBytes is the size at which a fragment is ended.
	TargetBytes int64
	// Authorize, if set, may refuse a table before a batch takes its first row.
	Authorize func(key string) error
}

// origin is where a row came from.
type origin struct {
	input  *inputName
	number int64
}

type inputName struct{ name, unit string }

func (o origin) String() string { return fmt.Sprintf("%s %s %d", o.input.name, o.input.unit, o.number) }

func (o origin) refuse(err error) error { return fault.Invalid("%s: %v", o, err) }

// loader is a load in progress.
type loader struct {
	Load
	graph  *graph.Graph
	parser rows.Parser
	batch  *batch
	shares shares
	// overwritten holds the tables that an earlier commit of this load has emptied.
	overwritten map[string]bool
	result      contract.LoadResult
}

// Run streams inputs into g. After an error the result counts the commits that stand.
func (load Load) Run(ctx context.Context, g *graph.Graph, inputs iter.Seq2[Input, error]) (contract.LoadResult, error) {
	l := &loader{Load: load, graph: g, overwritten: map[string]bool{}, result: contract.LoadResult{Graph: g.Name}}
	if l.Mode != contract.LoadAppend && l.Mode != contract.LoadMerge && l.Mode != contract.LoadOverwrite {
		return l.result, fault.Invalid("mode %.40q is not append, merge or overwrite", l.Mode)
	}
	l.shares = shares{}
	defer l.shares.release()
	defer func() { l.batch.abort() }()
	for input, err := range inputs {
		if err == nil {
			err = l.read(ctx, input)
		}
		if err != nil {
			return l.result, l.partly(err)
		}
	}
	return l.result, l.partly(l.commit(ctx))
}

// partly adds to an error what earlier batches of the load have committed.
func (l *loader) partly(err error) error {
	if err == nil || l.result.Commits == 0 {
		return err
	}
	public := fault.Public(err)
	public.Message += fmt.Sprintf("; the first %s %s loaded, in %s up to %s", plural.Count(l.result.Rows, "row"),
		plural.Word(l.result.Rows, "stays", "stay"), plural.Count(l.result.Commits, "commit"), l.result.Commit)
	public.Disposition.Effects = contract.EffectsUnknown
	if public.Disposition.Action == contract.RemedyFix {
		return public
	}
	return fault.Because(public, err)
}

func (l *loader) read(ctx context.Context, input Input) error {
	at := origin{input: &inputName{fmt.Sprintf("%.200q", input.Name), "line"}}
	onLongLine := func() error { return l.shares.forLongLine(ctx) }
	lines := rows.NDJSON(input.Reader, strings.HasSuffix(strings.ToLower(input.Name), ".gz"), onLongLine)
	if l.Table != "" {
		file, release, err := seekable(input.Reader)
		if err != nil {
			return err
		}
		defer release()
		if err := l.shares.forBuffer(ctx); err != nil {
			return err
		}
		pending, err := l.pending(ctx, l.Table)
		if err != nil {
			return err
		}
		at.input.unit, lines = "row", rows.Parquet(ctx, file, pending.table.Type, onLongLine)
	} else if strings.HasSuffix(strings.ToLower(input.Name), ".parquet") {
		return fault.Invalid("%s: a Parquet file needs --table, the key of the table that it fills", at.input.name)
	}

	for line, err := range lines {
		if at.number++; err != nil {
			return cmp.Or(context.Cause(ctx), at.refuse(err))
		}
		if len(line) > 0 {
			if err := l.add(ctx, at, line); err != nil {
				return err
			}
		}
	}
	return context.Cause(ctx)
}

func (l *loader) add(ctx context.Context, at origin, text []byte) error {
	line, err := l.parser.Parse(text)
	if err != nil {
		return at.refuse(err)
	}
	pending, err := l.pending(ctx, line.Table)
	if fault.Is(err, contract.CodeBadRequest) {
		return at.refuse(err)
	} else if err != nil {
		return err
	}
	id, err := pending.rows.Append(&l.parser, line)
	if err != nil {
		return at.refuse(err)
	}
	if err := l.batch.added(ctx, pending, id, at, len(text)); err != nil {
		return err
	}
	if l.batch.rows == l.BatchRows {
		return l.commit(ctx)
	}
	if l.batch.bytes > smallLoad {
		return l.shares.forBuffer(ctx)
	}
	return nil
}

func (l *loader) pending(ctx context.Context, key string) (*pendingTable, error) {
	if l.batch == nil {
		ref, err := l.graph.Ref(ctx)
		if err != nil {
			return nil, err
		}
		l.batch = &batch{loader: l, txn: l.graph.Begin(ref), tables: map[string]*pendingTable{}}
	}
	if l.Authorize != nil && l.batch.tables[key] == nil {
		if err := l.Authorize(key); err != nil {
			return nil, err
		}
	}
	return l.batch.table(ctx, key)
}

func (l *loader) commit(ctx context.Context) error {
	if l.batch == nil {
		return nil
	}
	commit, err := l.batch.commit(ctx)
	if err != nil {
		return err
	}
	if commit != nil {
		l.result.Rows, l.result.Commits, l.result.Commit = l.result.Rows+l.batch.rows, l.result.Commits+1, commit.ID
	}
	for key := range l.batch.tables {
		l.overwritten[key] = true
	}
	l.batch = nil
	return nil
}

// seekable returns r for random access, through a temporary file if it is a stream.
func seekable(r io.Reader) (_ parquet.ReaderAtSeeker, release func(), err error) {
	if file, ok := r.(parquet.ReaderAtSeeker); ok {
		if _, err := file.Seek(0, io.SeekCurrent); err == nil {
			return file, func() {}, nil
		}
	}
	spool, err := os.CreateTemp("", "graphkeep-load-")
	if err == nil {
		release = func() { _, _ = spool.Close(), os.Remove(spool.Name()) }
		if _, err = io.Copy(spool, r); err != nil {
			release()
		}
	}
	if err != nil {
		return nil, nil, fault.Internal(err, "the Parquet input cannot be copied to a temporary file")
	}
	return spool, release, nil
}
