package tables

import (
	"context"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/pipeline"
)

// The field ids of a declared table's id column, and of a position delete's two columns.
const (
	idField       = 1
	pathField     = 2147483546
	positionField = 2147483545
)

// Positions is a set of rows: for each fragment's path, positions in that file.
type Positions map[string]*roaring64.Bitmap

// Add puts one row in the set.
func (p Positions) Add(path string, position int64) { p.of(path).Add(uint64(position)) }

// Has reports whether a row is in the set.
func (p Positions) Has(path string, position int64) bool {
	return p[path] != nil && p[path].Contains(uint64(position))
}

// Count is the number of the set's rows in one fragment.
func (p Positions) Count(path string) int64 {
	if p[path] == nil {
		return 0
	}
	return int64(p[path].GetCardinality())
}

// Merge adds the rows of another set.
func (p Positions) Merge(other Positions) {
	for path, positions := range other {
		p.of(path).Or(positions)
	}
}

func (p Positions) of(path string) *roaring64.Bitmap {
	if p[path] == nil {
		p[strings.Clone(path)] = roaring64.New()
	}
	return p[path]
}

// DeleteFile is a position delete file or a deletion vector, with its rows, which callers never modify.
type DeleteFile struct {
	*File
	Listed Positions
}

// ReadDeletes reads the position delete files among files.
func (t *Table) ReadDeletes(ctx context.Context, files []*File) ([]DeleteFile, error) {
	files = slices.DeleteFunc(slices.Clone(files), func(f *File) bool { return !f.Positional() })
	return pipeline.Map(ctx, files, readers, func(ctx context.Context, f *File) (DeleteFile, error) {
		listed, err := cache.Load(t.Cache, t.CacheKey("deletes", f.ID()), func() (Positions, int, error) {
			if f.Vector() {
				listed, err := t.readVector(ctx, f)
				return listed, 512 + 2*int(f.OwnBytes()), err
			}
			listed := Positions{}
			err := t.ReadColumns(ctx, f, iceberg.PositionalDeleteSchema, func(_ int64, batch arrow.RecordBatch) error {
				paths, positions := batch.Column(0).(*array.String), batch.Column(1).(*array.Int64)
				for i := range paths.Len() {
					listed.Add(paths.Value(i), positions.Value(i))
				}
				return nil
			})
			return listed, 512*len(listed) + 2*int(f.Rows), err
		})
		return DeleteFile{f, listed}, err
	})
}

// Applied returns the rows that position delete files take from fragments, by
// Iceberg's rule: in the same partition, and no older than the fragment. A vector stands in for all of those.
func Applied(deletes []DeleteFile, fragments []*File) Positions {
	byPath, vectored := ByPath(fragments), map[string]bool{}
	applies := func(d DeleteFile, path string) bool {
		f := byPath[path]
		return f != nil && f.Partition == d.Partition && f.Sequence <= d.Sequence
	}
	for _, d := range deletes {
		if d.Vector() && applies(d, d.Referent()) {
			vectored[d.Referent()] = true
		}
	}
	applied := Positions{}
	for _, d := range deletes {
		for path, positions := range d.Listed {
			if applies(d, path) && (d.Vector() || !vectored[path]) {
				applied.of(path).Or(positions)
			}
		}
	}
	for path, positions := range applied {
		if rows := uint64(byPath[path].Rows); positions.Maximum() >= rows {
			inFile := roaring64.New()
			inFile.AddRange(0, rows)
			positions.And(inFile)
		}
	}
	return applied
}

// CheckDeletes refuses position deletes that a rewrite could not carry over faithfully. Readers
// disagree on one that names a data file of another partition. One past a file's recorded rows
// takes nothing, provided that the file has no more.
func (t *Table) CheckDeletes(ctx context.Context, deletes []DeleteFile, fragments []*File) error {
	byPath, overrun := ByPath(fragments), map[string]*File{}
	for _, d := range deletes {
		for path, positions := range d.Listed {
			switch f := byPath[path]; {
			case f == nil || f.Sequence > d.Sequence:
			case f.Partition != d.Partition:
				return fault.Invalid("a position delete file names a fragment of another partition, " +
					"and readers disagree on whether it applies")
			case positions.Maximum() >= uint64(f.Rows):
				overrun[path] = f
			}
		}
	}
	return t.CheckRows(ctx, slices.Collect(maps.Values(overrun)))
}

// ByPath indexes files by their ID, which for a data file is its path.
func ByPath(files []*File) map[string]*File {
	byPath := make(map[string]*File, len(files))
	for _, file := range files {
		byPath[file.ID()] = file
	}
	return byPath
}

// Covering returns the position delete files whose bounds admit one of fragments.
func Covering(deletes, fragments []*File) []*File {
	paths := slices.Sorted(maps.Keys(ByPath(fragments)))
	apart := func(d *File) bool { return !d.Positional() || len(d.Within(paths)) == 0 }
	return slices.DeleteFunc(slices.Clone(deletes), apart)
}

// Within returns the sorted values that the bounds of the file's first column admit.
func (f *File) Within(sorted []string) []string {
	sorted = sorted[sort.SearchStrings(sorted, f.first):]
	return sorted[:sort.Search(len(sorted), func(i int) bool { return !f.mayHold(sorted[i]) })]
}

// Deleted returns the rows that deletes take from fragments.
func (t *Table) Deleted(ctx context.Context, deletes, fragments []*File) (Positions, error) {
	read, err := t.ReadDeletes(ctx, Covering(deletes, fragments))
	return Applied(read, fragments), err
}

// LiveRows counts the rows that no position delete takes.
func (t *Table) LiveRows(ctx context.Context) (rows int64, err error) {
	contents, err := t.Contents(ctx)
	if err != nil {
		return 0, err
	}
	deleted, err := t.Deleted(ctx, contents.Deletes, contents.Fragments)
	for _, fragment := range contents.Fragments {
		rows += fragment.Rows - deleted.Count(fragment.Path)
	}
	return rows, err
}

// WriteDeletes stages a position delete file, or deletion vectors, for rows in the partition of like,
// which is nil for an unpartitioned table. It returns no file for no rows.
func (t *Table) WriteDeletes(
	ctx context.Context, stage *Stage, like *File, rows Positions,
) ([]iceberg.DataFile, error) {
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(rows)), func(path string) bool { return rows.Count(path) == 0 })
	if len(paths) == 0 {
		return nil, nil
	}
	if t.Version().HasVectors() {
		return t.writeVectors(ctx, stage, like, paths, rows)
	}
	w, err := t.newWriter(ctx, stage, fileKind{content: iceberg.EntryContentPosDeletes, like: like})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	form, err := arrowSchema(iceberg.PositionalDeleteSchema)
	if err != nil {
		return nil, err
	}
	batch := array.NewRecordBuilder(memory.DefaultAllocator, form)
	pathColumn, positionColumn := batch.Field(0).(*array.StringBuilder), batch.Field(1).(*array.Int64Builder)
	for _, path := range paths {
		for positions := rows[path].Iterator(); positions.HasNext(); {
			pathColumn.Append(path)
			positionColumn.Append(int64(positions.Next()))
			if pathColumn.Len() == batchRows {
				if err := w.Write(batch.NewRecordBatch()); err != nil {
					return nil, err
				}
			}
		}
	}
	if err := w.Write(batch.NewRecordBatch()); err != nil {
		return nil, err
	}
	file, err := w.Close()
	if err != nil {
		return nil, err
	}
	return []iceberg.DataFile{file}, nil
}
