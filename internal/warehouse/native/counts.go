package native

import (
	"context"

	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/rules"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// counts reads all the manifests of the current snapshot.
func (t *Table) counts(ctx context.Context) (graph.Counts, error) {
	contents, err := t.Contents(ctx)
	if err != nil {
		return graph.Counts{}, err
	}
	counts := t.countFiles(contents)
	counts.Rows = max(counts.Rows-counts.DeletedRows, 0)
	// Counts do not show whether files overlap.
	if t.Order(nil).None() && t.Properties()[rules.ClusterProperty] == "" {
		counts.Rules = graph.CountingRules
	}
	return counts, nil
}

// countsAfter is counts for a catalog table that a client made of base, which is nil for a new one. Of a large table
// it reads only the manifests that changed. The sums are still exact, but only a run can say that there is no work.
func (t *Table) countsAfter(ctx context.Context, base *Table) (graph.Counts, error) {
	// Rows stops at zero, and then no longer tells how many rows the data files hold.
	if base == nil || base.pinned.Rows <= 0 {
		return t.counts(ctx)
	}
	difference, err := t.Since(ctx, base.Table)
	if err != nil {
		return graph.Counts{}, err
	}
	if difference == nil {
		return t.counts(ctx)
	}
	before, added, removed := base.pinned, t.countFiles(difference.Added), t.countFiles(difference.Removed)
	counts := graph.Counts{
		DeletedRows: before.DeletedRows + added.DeletedRows - removed.DeletedRows,
		Bytes:       before.Bytes + added.Bytes - removed.Bytes,
		Fragments:   before.Fragments + added.Fragments - removed.Fragments,
		DeleteFiles: before.DeleteFiles + added.DeleteFiles - removed.DeleteFiles,
		PairBytes:   added.PairBytes, TargetBytes: added.TargetBytes, Irregular: added.Irregular,
	}
	stored := before.Rows + before.DeletedRows + added.Rows - removed.Rows
	counts.Rows = max(stored-counts.DeletedRows, 0)
	pairRemains := before.PairBytes > 0 && removed.Fragments == 0
	if pairRemains && (counts.PairBytes == 0 || before.PairBytes < counts.PairBytes) {
		counts.PairBytes = before.PairBytes
	}
	return counts, nil
}

// countFiles counts some or all of the table's files. Its Rows include the deleted ones.
func (t *Table) countFiles(contents *tables.Contents) graph.Counts {
	counts := graph.Counts{
		Fragments:   int64(len(contents.Fragments)),
		DeleteFiles: int64(len(contents.Deletes)),
		PairBytes:   pairBytes(contents.Fragments),
		TargetBytes: t.TargetBytes(),
		Irregular:   t.Rewritable(contents) != nil || contents.ManifestWork() != "",
	}
	for _, fragment := range contents.Fragments {
		counts.Rows += fragment.Rows
		counts.Bytes += fragment.Bytes
		if index.Keys.Lacks(t.Table, fragment) {
			counts.UnindexedRows += fragment.Rows
		}
		if index.Adjacency.Lacks(t.Table, fragment) {
			counts.UnlinkedRows += fragment.Rows
		}
		counts.Irregular = counts.Irregular || fragment.Rows == 0 || fragment.Displaced || t.Unexamined(fragment)
	}
	for _, deletes := range contents.Deletes {
		counts.Bytes += deletes.Bytes
		if deletes.Positional() {
			counts.DeletedRows += deletes.Rows
		}
	}
	return counts
}

// pairBytes is as in graph.Counts.
func pairBytes(fragments []*tables.File) (least int64) {
	smallest := map[tables.Partition]int64{}
	for _, fragment := range fragments {
		other, seen := smallest[fragment.Partition]
		if pair := max(other, fragment.Bytes, 1); seen && (least == 0 || pair < least) {
			least = pair
		}
		if !seen || fragment.Bytes < other {
			smallest[fragment.Partition] = fragment.Bytes
		}
	}
	return least
}
