package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// tablePlan is the work that one table needs.
type tablePlan struct {
	table *tables.Table
	// named says that the request named the table.
	named    bool
	contents *tables.Contents
	deletes  []tables.DeleteFile
	// flawed holds the paths of the examined fragments that must be replaced.
	flawed map[string]bool
	// unexamined are the kept fragments that the first release wrote, and that may be flawed.
	unexamined []*tables.File
	// Each bin becomes one fragment.
	bins [][]*tables.File
	// kept are the fragments in no bin.
	kept    []*tables.File
	deleted tables.Positions
	// folded are the delete files to remove. What they take from kept fragments
	// goes to one new file for each of their partitions.
	folded []*tables.File
	// equality are the equality delete files. Each fragment that one may apply to
	// is in a bin, so all of them go. Their rows are not in deleted until staging.
	equality *tables.Equality
	// lacking are the kept fragments that need each kind of sidecar.
	lacking map[tables.SidecarKind][]*tables.File
	measures
}

// clean reports, from a commit's counts alone, that a table needs nothing.
func (b Bounds) clean(entry graph.Entry) bool {
	return !b.dirty(entry) && entry.DeleteFiles == 0 && entry.Rules >= graph.CountingRules
}

// dirty reports, from a commit's counts alone, that a table needs a run. A table
// with delete files may be neither clean nor dirty: it depends on where they fall.
func (b Bounds) dirty(entry graph.Entry) bool {
	mergeable := entry.PairBytes > 0 && isSmall(entry.PairBytes, cmp.Or(entry.TargetBytes, b.TargetFileBytes))
	return mergeable || entry.Irregular || entry.UnindexedRows+entry.UnlinkedRows > 0
}

// isSmall holds for no two fragments that together pass the target, and for no
// fragment that merging has filled. So runs converge.
func isSmall(bytes, target int64) bool { return bytes < target/2 }

// plan returns nil for a table that needs nothing. For a table that the request named, it does not
// trust the commit's counts, and reads the table's sidecars to find damaged ones.
func (b Bounds) plan(ctx context.Context, g *graph.Graph, entry graph.Entry, named bool) (*tablePlan, error) {
	if !named && b.clean(entry) {
		return nil, nil
	}
	t, err := tables.Open(ctx, g, entry)
	if err != nil {
		return nil, err
	}
	p := &tablePlan{table: t, named: named}
	if err := p.read(ctx); err != nil {
		return nil, err
	}
	p.layOut(ctx, b)
	if len(p.reasons()) == 0 {
		return nil, nil
	}
	if err := checkBranches(t, named); err != nil {
		return nil, err
	}
	return p, nil
}

// checkBranches leaves a table to its writer while that is likely to fast-forward main to a branch.
func checkBranches(t *tables.Table, named bool) error {
	if branch, ahead := t.BranchAhead(); ahead && !named {
		return conflict(fmt.Sprintf("branch %.80q is ahead of main, and could not be fast-forwarded after a rewrite; "+
			"name the table in a run to optimize it all the same", branch))
	}
	return nil
}

func (p *tablePlan) read(ctx context.Context) (err error) {
	t := p.table
	if p.contents, err = t.Contents(ctx); err != nil {
		return err
	}
	if err := t.Rewritable(p.contents); err != nil {
		return err
	}
	if p.deletes, err = t.ReadDeletes(ctx, p.contents.Deletes); err != nil {
		return err
	}
	p.deleted, p.equality = tables.Applied(p.deletes, p.contents.Fragments), t.Equality(p.contents.Deletes)
	return t.CheckDeletes(ctx, p.deletes, p.contents.Fragments)
}

// layOut decides what happens to each file.
func (p *tablePlan) layOut(ctx context.Context, b Bounds) {
	t := p.table
	p.bins, p.kept, p.folded, p.unexamined, p.measures = nil, nil, nil, nil, measures{}
	for _, fragments := range byPartition(p.contents.Fragments) {
		p.pack(fragments, cmp.Or(t.TargetBytes(), b.TargetFileBytes), b.DeletedPercent)
	}
	p.fold(p.deletes)
	p.lacking = map[tables.SidecarKind][]*tables.File{}
	for _, fragment := range p.kept {
		for _, kind := range []tables.SidecarKind{tables.KeyIndex, tables.Adjacency} {
			if t.Lacks(kind, fragment) || p.named && t.Keeps(kind) && !t.Intact(ctx, kind, fragment) {
				p.lacking[kind] = append(p.lacking[kind], fragment)
			}
		}
		if t.Unexamined(fragment) {
			p.unexamined = append(p.unexamined, fragment)
		}
	}
	p.measure()
}

// examine reads the unexamined fragments, and adds those that are flawed to the plan.
func (p *tablePlan) examine(ctx context.Context, b Bounds, log *slog.Logger) error {
	p.flawed = map[string]bool{}
	// A new layout may keep a fragment that was to be merged.
	for examined := map[string]bool{}; ; p.layOut(ctx, b) {
		flawed := len(p.flawed)
		for _, fragment := range p.unexamined {
			if examined[fragment.Path] {
				continue
			}
			flaw, err := p.table.Examine(ctx, fragment)
			if err != nil {
				return err
			}
			examined[fragment.Path] = true
			if flaw != "" {
				p.flawed[fragment.Path] = true
				log.InfoContext(ctx, "a data file will be replaced", "table", p.table.Key, "file", fragment.Path, "flaw", flaw)
			}
		}
		if len(p.flawed) == flawed {
			return nil
		}
	}
}

// byPartition groups files, keeping their order within and between the groups.
func byPartition(files []*tables.File) [][]*tables.File {
	var groups [][]*tables.File
	index := map[tables.Partition]int{}
	for _, file := range files {
		i, seen := index[file.Partition]
		if !seen {
			i, index[file.Partition], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], file)
	}
	return groups
}

// pack fills bins with one partition's fragments, in order.
func (p *tablePlan) pack(fragments []*tables.File, target, deletedPercent int64) {
	// needed holds for a fragment that is worth rewriting even alone.
	needed := func(f *tables.File) bool {
		deleted := p.deleted.Count(f.Path)
		return f.Rows == 0 || f.Displaced || p.flawed[f.Path] || p.equality.MayApply(f) ||
			deleted > 0 && (isSmall(f.Bytes, target) || deleted*100 >= f.Rows*deletedPercent)
	}
	var bin []*tables.File
	var size int64
	closeBin := func() {
		if len(bin) > 1 || len(bin) == 1 && needed(bin[0]) {
			p.bins = append(p.bins, bin)
		} else {
			p.kept = append(p.kept, bin...)
		}
		bin, size = nil, 0
	}
	for _, fragment := range fragments {
		if !isSmall(fragment.Bytes, target) && !needed(fragment) {
			p.kept = append(p.kept, fragment)
			continue
		}
		live := int64(float64(fragment.Bytes) * float64(p.live(fragment)) / float64(max(fragment.Rows, 1)))
		if size+live > target {
			closeBin()
		}
		bin, size = append(bin, fragment), size+live
	}
	closeBin()
}

func (p *tablePlan) live(fragment *tables.File) int64 {
	return fragment.Rows - p.deleted.Count(fragment.Path)
}

// fold chooses the delete files to replace: all those of a partition that has
// several, or whose one names a fragment that will not be there.
func (p *tablePlan) fold(deletes []tables.DeleteFile) {
	kept, seen, untidy := tables.ByPath(p.kept), map[tables.Partition]bool{}, map[tables.Partition]bool{}
	for _, d := range deletes {
		stale := len(d.Listed) == 0
		for path := range d.Listed {
			stale = stale || kept[path] == nil
		}
		untidy[d.Partition] = stale || seen[d.Partition]
		seen[d.Partition] = true
	}
	for _, d := range deletes {
		if untidy[d.Partition] {
			p.folded = append(p.folded, d.File)
		}
	}
}

func (p *tablePlan) measure() {
	var blobs []int
	if fields, err := iceberg.IndexByID(p.table.Schema()); err == nil {
		for id, field := range fields {
			if _, blob := field.Type.(iceberg.BinaryType); blob {
				blobs = append(blobs, id)
			}
		}
	}
	for _, source := range slices.Concat(p.bins...) {
		p.fragments, p.rows, p.bytes = p.fragments+1, p.rows+source.Rows, p.bytes+source.Bytes
		for _, id := range blobs {
			p.blobBytes += source.Data.ColumnSizes()[id]
		}
		if p.table.Keeps(tables.KeyIndex) {
			p.indexRows += p.live(source)
		}
	}
	for _, fragment := range p.lacking[tables.KeyIndex] {
		p.indexRows += fragment.Rows
	}
}

// outputs counts the fragments that the bins will become.
func (p *tablePlan) outputs() (n uint64) {
	for _, bin := range p.bins {
		if slices.ContainsFunc(bin, func(f *tables.File) bool { return p.live(f) > 0 }) {
			n++
		}
	}
	return n
}

// reasons says what the plan does, for people. It is empty if it does nothing.
func (p *tablePlan) reasons() string {
	var dropped int64
	for _, source := range slices.Concat(p.bins...) {
		dropped += p.deleted.Count(source.Path)
	}
	var reasons []string
	add := func(count int64, format string) {
		if count > 0 {
			reasons = append(reasons, fmt.Sprintf(format, count))
		}
	}
	add(p.fragments, "rewrite %d small or partly deleted fragments")
	add(dropped, "drop %d deleted rows")
	add(int64(len(p.folded)), "fold %d delete files")
	add(int64(len(p.equality.Files)), "apply %d equality delete files")
	add(int64(len(p.unexamined)), "examine %d fragments that the first release wrote")
	add(p.indexRows, "index %d rows")
	add(int64(len(p.lacking[tables.Adjacency])), "add %d kept fragments to the adjacency artifact")
	if work := p.contents.ManifestWork(); work != "" {
		reasons = append(reasons, work)
	}
	return strings.Join(reasons, ", ")
}
