package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/dataset/rows"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/pipeline"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const (
	// tableWorkers is how many tables of one commit are prepared at once.
	tableWorkers = 8
	// restagings is how often a commit is tried again after a cleanup took its files.
	restagings = 3
)

// batch is the rows of one commit.
type batch struct {
	*loader
	txn      *graph.Txn
	tables   map[string]*pendingTable
	rows     uint64
	buffered int
	// bytes is the size of all the lines so far.
	bytes int
}

// pendingTable is one table's part of a batch.
type pendingTable struct {
	table *native.Table
	rows  *rows.Batch
	// buffered is the size of the lines in rows.
	buffered int
	stage    *tables.Stage
	writer   *tables.Writer
	files    []iceberg.DataFile
	ids      idSet
	// replaced holds the rows of this batch whose id a later one has.
	replaced []placed
	// removed holds the ids whose rows go, unless ids has a later one.
	removed []string
	opening opening

	finder *index.Finder
	// update is the result for the table state base, and holds while that is the head's.
	base   string
	update graph.Update
	// displaced counts the rows that the update replaces or removes.
	displaced uint64
	warning   string
}

// remove undoes what the batch has for an id so far, and deletes the table's row.
func (p *pendingTable) remove(id string) {
	earlier, added := p.ids.remove(id)
	if added {
		p.replaced = append(p.replaced, earlier)
	}
	p.removed = append(p.removed, id)
}

func (b *batch) table(ctx context.Context, key string) (*pendingTable, error) {
	if pending := b.tables[key]; pending != nil {
		return pending, nil
	}
	pending := &pendingTable{stage: tables.NewStage()}
	err := b.graph.View(ctx, func(_ graph.Ref, head *graph.Commit) (err error) {
		pending.table, err = openDeclared(ctx, b.graph, head, key)
		return err
	})
	if err != nil {
		return nil, err
	}
	schema, err := pending.table.ArrowSchema()
	if err != nil {
		return nil, err
	}
	pending.rows, b.tables[key] = rows.NewBatch(pending.table.Type, schema), pending
	return pending, nil
}

// added accounts for the row that was just appended to p.rows.
func (b *batch) added(ctx context.Context, p *pendingTable, id string, at origin, size int) error {
	here := placed{at, int32(len(p.files)), int32(p.rows.Len() - 1)}
	if p.writer != nil {
		here.position += int32(p.writer.Rows())
	}
	earlier, repeated := p.ids.put(id, here)
	if repeated && b.Mode == contract.LoadAppend {
		return at.refuse(fmt.Errorf("field \"id\": %q is also at %s; --mode merge keeps the later row", id, earlier.origin))
	} else if repeated {
		p.replaced = append(p.replaced, earlier)
	}
	b.bytes += size
	b.rows, b.buffered, p.buffered = b.rows+1, b.buffered+size, p.buffered+size
	if b.bytes > smallLoad {
		if err := b.shares.forBuffer(ctx); err != nil {
			return err
		}
	}
	if int64(b.buffered) < bufferBytes() {
		return nil
	}
	largest := slices.MaxFunc(slices.Collect(maps.Values(b.tables)), func(x, y *pendingTable) int { return x.buffered - y.buffered })
	b.buffered -= largest.buffered
	return largest.flush(ctx, b.TargetBytes)
}

// flush writes the buffered rows, and ends the fragment if it has reached limit bytes.
func (p *pendingTable) flush(ctx context.Context, limit int64) (err error) {
	if p.buffered = 0; p.rows.Len() > 0 {
		if p.writer == nil {
			if p.writer, err = p.table.NewWriter(ctx, p.stage, nil); err != nil {
				return err
			}
		}
		if err := p.writer.WriteGroup(p.rows.Take()); err != nil {
			return err
		}
	}
	if p.writer == nil || p.writer.Bytes() < limit && p.writer.Rows() < maxFragmentRows {
		return nil
	}
	file, err := p.writer.Close()
	if err != nil {
		return err
	}
	p.files, p.writer = append(p.files, file), nil
	return nil
}

// maxFragmentRows keeps a row's position within placed's 32 bits.
const maxFragmentRows = 1 << 30

func (b *batch) full() bool { return b != nil && b.BatchRows > 0 && b.rows == b.BatchRows }

func (b *batch) abort() {
	if b == nil {
		return
	}
	for _, p := range b.tables {
		if p.writer != nil {
			p.writer.Abort()
		}
	}
}

// commit returns nil if the batch changes nothing and has no key.
func (b *batch) commit(ctx context.Context, when condition) (*graph.Receipt, error) {
	var pending []*pendingTable
	for _, key := range slices.Sorted(maps.Keys(b.tables)) {
		if b.tables[key].ids.count+len(b.tables[key].removed) > 0 || b.overwrites(key) {
			pending = append(pending, b.tables[key])
		}
	}
	// The long part, writing the rows and searching for their ids, comes before
	// the commit takes its turn, which then only catches up with the head.
	err := b.graph.View(ctx, func(_ graph.Ref, head *graph.Commit) error {
		_, err := pipeline.Map(ctx, pending, tableWorkers, func(ctx context.Context, p *pendingTable) ([]index.Row, error) {
			if err := p.flush(ctx, 0); err != nil || b.overwrites(p.table.Key) {
				return nil, err
			}
			if p.finder == nil {
				p.finder = index.NewFinder(append(p.ids.list(), p.removed...))
			}
			if err := p.refresh(ctx, b.graph, head); err != nil {
				return nil, err
			}
			return p.finder.Find(ctx, p.table.Table)
		})
		return err
	})
	if err != nil {
		return nil, err
	}

	var receipt *graph.Receipt
	build := func(ctx context.Context, head *graph.Commit) (updates []graph.Update, err error) {
		if receipt, err = when.check(ctx, b.graph, head); receipt != nil || err != nil {
			return nil, err
		}
		updates, err = pipeline.Map(ctx, pending, tableWorkers, func(ctx context.Context, p *pendingTable) (graph.Update, error) {
			return b.build(ctx, p, head)
		})
		updates = withoutEmpty(updates)
		if when.key != "" && len(pending) > 0 {
			updates = append(updates, graph.Receipt{Digest: when.digest, Warning: warningOf(pending)}.Issue(when.key))
		}
		return updates, err
	}
	commit, err := restaging(func() (*graph.Commit, error) {
		for _, p := range pending {
			p.base = ""
		}
		return b.txn.Commit(ctx, graph.About{Actor: b.Actor, Kind: b.kind}, build)
	})
	if commit != nil {
		receipt = &graph.Receipt{Commit: commit.ID, Warning: warningOf(pending)}
	}
	return receipt, err
}

func warningOf(pending []*pendingTable) (warning string) {
	for _, p := range pending {
		warning = cmp.Or(warning, p.warning)
	}
	return warning
}

// withoutEmpty drops the zero updates, which stand for tables that did not change.
func withoutEmpty(updates []graph.Update) []graph.Update {
	return slices.DeleteFunc(updates, func(update graph.Update) bool { return update.Entry.Key == "" })
}

// restaging repeats a commit whose files a cleanup took. That cures the loss of
// metadata and delete files, which each try writes anew, but not of a load's
// rows, whose input is gone.
func restaging(commit func() (*graph.Commit, error)) (*graph.Commit, error) {
	for try := 0; ; try++ {
		if landed, err := commit(); try == restagings || !errors.Is(err, graph.ErrCondemned) {
			return landed, err
		}
	}
}

func (b *batch) overwrites(key string) bool {
	return b.Mode == contract.LoadOverwrite && !b.visited[key]
}

// refresh makes p.table the state at head.
func (p *pendingTable) refresh(ctx context.Context, g *graph.Graph, head *graph.Commit) error {
	entry, err := declaredEntry(ctx, g, head, p.table.Key)
	if err != nil || entry.Metadata == p.table.MetadataKey {
		return err
	}
	// A table's columns only ever widen, but another table's may be anything.
	if entry.UUID != p.table.UUID() {
		return fault.Conflict("table %q was dropped and created again during the load", entry.Key)
	}
	current, err := native.Open(ctx, g, entry)
	if err == nil {
		p.table = current
	}
	return err
}

// build stages the table's change on head. Rows may have moved since an earlier
// call, so their positions are found again.
func (b *batch) build(ctx context.Context, p *pendingTable, head *graph.Commit) (graph.Update, error) {
	if err := p.refresh(ctx, b.graph, head); err != nil || p.base == p.table.MetadataKey {
		return p.update, err
	}
	change := tables.Change{Operation: table.OpAppend, Add: tables.Additions(p.files...), Remove: map[string]bool{}}
	var existing []index.Row
	contents, err := p.table.Contents(ctx)
	if err != nil {
		return graph.Update{}, err
	}
	if b.overwrites(p.table.Key) {
		for _, file := range contents.Files() {
			change.Remove[file.Path] = true
		}
	} else if existing, err = p.finder.Find(ctx, p.table.Table); err != nil {
		return graph.Update{}, err
	}
	if len(existing) > 0 && b.Mode == contract.LoadAppend {
		first := slices.MinFunc(existing, func(x, y index.Row) int {
			return cmp.Compare(p.ids.get(x.ID).number, p.ids.get(y.ID).number)
		})
		refusal := fault.New(contract.CodeConflict, "%s: field \"id\": %s already has %q; --mode merge replaces it",
			p.ids.get(first.ID).origin, p.table.Key, first.ID)
		refusal.Disposition.Action = contract.RemedyFix
		return graph.Update{}, refusal
	}

	p.displaced = uint64(len(existing))
	if len(p.files)+len(existing) == 0 && !b.overwrites(p.table.Key) {
		p.update, p.base = graph.Update{}, p.table.MetadataKey
		return p.update, nil
	}
	p.warning = p.opening.remember(p.table.Table, &change, b.overwrites(p.table.Key))
	deleted, stage := positionsOf(existing), tables.NewStage()
	for _, row := range p.replaced {
		deleted.Add(p.files[row.file].FilePath(), int64(row.position))
	}
	deletes, err := p.table.WriteDeletes(ctx, stage, nil, deleted)
	if err != nil {
		return graph.Update{}, err
	}
	if change.Add = append(change.Add, tables.Additions(deletes...)...); len(deletes)+len(change.Remove) > 0 {
		change.Operation = table.OpOverwrite
	}
	if len(p.files)+len(change.Remove) == 0 {
		change.Operation = table.OpDelete
	}
	next, err := p.table.Apply(ctx, stage, change)
	if err == nil {
		p.update, err = next.Update(ctx, slices.Concat(p.stage.Keys(), stage.Keys()))
	}
	if err == nil {
		p.base = p.table.MetadataKey
	}
	return p.update, err
}
