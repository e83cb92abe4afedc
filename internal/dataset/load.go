package dataset

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strconv"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset/rows"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/plural"
)

// Load describes a load.
type Load struct {
	Actor string
	contract.LoadQuery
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
	graph *graph.Graph
	// kind is that of the commits.
	kind   string
	layout rows.Layout
	// input is the digest of the options and of each line so far. It is kept only under an idempotency key.
	input  digester
	parser rows.Parser
	// line is room for a row of Parquet as a line.
	line   []byte
	batch  *batch
	shares shares
	// visited holds the tables of this load's earlier commits.
	visited map[string]bool
	result  contract.LoadResult
}

func newLoader(load Load, g *graph.Graph, kind string) *loader {
	return &loader{
		Load: load, graph: g, kind: kind, shares: shares{}, visited: map[string]bool{},
		input:  newDigester(load.Actor, string(load.Mode), load.Table, strconv.FormatUint(load.BatchRows, 10)),
		result: contract.LoadResult{Graph: g.Name},
	}
}

func (l *loader) close() {
	l.batch.abort()
	l.shares.release()
}

func (l *loader) checkOptions() (err error) {
	switch {
	case l.Mode != contract.LoadAppend && l.Mode != contract.LoadMerge && l.Mode != contract.LoadOverwrite:
		return fault.Invalid("mode %.40q is not append, merge or overwrite", l.Mode)
	case l.Format != "" && l.Format != contract.FormatCSV && l.Format != contract.FormatParquet:
		return fault.Invalid("format %.40q is not csv, which is also for TSV, or parquet", l.Format)
	case l.Table == "" && (l.Columns != "" || l.Decimal != "" || l.DateOrder != ""):
		return fault.Invalid("--columns, --decimal and --date-order are for the files of one --table")
	}
	if l.layout, err = rows.ParseLayout(l.Columns, l.Decimal, l.DateOrder); err != nil {
		return fault.Invalid("%v", err)
	}
	if l.IdempotencyKey != "" {
		return checkIdempotencyKey(l.IdempotencyKey)
	}
	return nil
}

// Run streams inputs into g. After an error the result counts the commits that stand.
func (load Load) Run(ctx context.Context, g *graph.Graph, inputs iter.Seq2[Input, error]) (contract.LoadResult, error) {
	l := newLoader(load, g, "load")
	defer l.close()
	if err := l.checkOptions(); err != nil {
		return l.result, err
	}
	for input, err := range inputs {
		if err == nil {
			err = l.read(ctx, input)
		}
		if err != nil {
			return l.result, l.partly(err)
		}
	}
	err := l.commit(ctx, l.condition(true))
	return l.result, l.partly(err)
}

// condition gives each commit of a load a receipt of its own, so a load that is sent again goes on where it stopped.
// The last one says that it is, so that no longer or shorter input passes for the same.
func (l *loader) condition(last bool) condition {
	if l.IdempotencyKey == "" {
		return condition{}
	}
	return condition{
		key:    newDigester("load", l.IdempotencyKey, strconv.FormatUint(l.result.Commits, 10)).String(),
		digest: newDigester(l.input.String(), strconv.FormatBool(last)).String(),
	}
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

func (l *loader) add(ctx context.Context, at origin, text []byte) error {
	if l.IdempotencyKey != "" {
		// Only now is it known that a full batch is not the last.
		if l.batch.full() {
			if err := l.commit(ctx, l.condition(false)); err != nil {
				return err
			}
		}
		l.input.add(text)
	}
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
	id, minted, err := pending.rows.Append(&l.parser, line, "")
	if err != nil {
		return at.refuse(err)
	}
	if minted && !l.visited[line.Table] {
		pending.opening.add(text)
	}
	return l.added(ctx, pending, id, at, len(text))
}

// added accounts for a row, and commits the batch that it fills.
func (l *loader) added(ctx context.Context, pending *pendingTable, id string, at origin, size int) error {
	if err := l.batch.added(ctx, pending, id, at, size); err != nil {
		return err
	}
	if l.IdempotencyKey == "" && l.batch.full() {
		return l.commit(ctx, condition{})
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

func (l *loader) commit(ctx context.Context, when condition) error {
	receipt, err := when.checkNow(ctx, l.graph)
	if err != nil || l.batch == nil {
		return err
	}
	if receipt == nil {
		if receipt, err = l.batch.commit(ctx, when); err != nil {
			return err
		}
	}
	l.batch.abort() // if it had committed before, its files are still open
	if receipt != nil {
		l.result.Rows += l.batch.rows
		l.result.Commits++
		l.result.Commit, l.result.Warning = receipt.Commit, cmp.Or(l.result.Warning, receipt.Warning)
	}
	for key := range l.batch.tables {
		l.visited[key] = true
	}
	l.batch = nil
	return nil
}
