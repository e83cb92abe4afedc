package compact

import (
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Kind is a sort of task.
type Kind string

// The kinds of task.
const (
	// Merge rewrites data files without their deleted rows, and indexes the result.
	Merge Kind = "merge"
	// Fold replaces a partition's delete files with one of positions, for the data files that stay.
	Fold Kind = "fold"
	// Index writes sidecars of a data file that stays.
	Index Kind = "index"
)

// Task is work on some files, which are of one partition unless it moves their rows. It needs no other task, and no manifest.
type Task struct {
	Kind  Kind
	Files []*tables.File
	// Rows are those that position deletes take: from Files in a merge, and from the data files that stay in a fold.
	Rows tables.Positions
	// Equality holds the equality delete files that may apply to a merge's files, or to a fold's Searched.
	Equality []*tables.File
	Searched []*tables.File
	// Arrange is nil for a merge that keeps the order of its rows.
	Arrange     *tables.Arrangement
	TargetBytes int64
	Indexes     []index.Kind
}

// Bytes is the size of the task's files, or its share of it.
func (t Task) Bytes() (bytes int64) {
	for _, file := range t.Files {
		bytes += file.Bytes
	}
	return bytes / int64(t.parts())
}

// parts is how many tasks share the task's files.
func (t Task) parts() int {
	if t.Arrange == nil || t.Arrange.Part == nil {
		return 1
	}
	return t.Arrange.Part.Of
}

// liveRows counts the rows of a merge's files that no position delete takes.
func (t Task) liveRows() (rows int64) {
	for _, file := range t.Files {
		rows += file.Rows - t.Rows.Count(file.Path)
	}
	return rows
}

// like returns a file of the task's partition.
func (t Task) like() *tables.File {
	if len(t.Files) > 0 {
		return t.Files[0]
	}
	return t.Searched[0]
}

// PackedTask is a Task in a form that can be stored.
type PackedTask struct {
	Kind        Kind                  `json:"kind"`
	Files       []tables.PackedFile   `json:"files"`
	Rows        map[string]packedRows `json:"rows,omitempty"`
	Equality    []tables.PackedFile   `json:"equality,omitempty"`
	Searched    []tables.PackedFile   `json:"searched,omitempty"`
	Arrange     *tables.Arrangement   `json:"arrange,omitzero"`
	TargetBytes int64                 `json:"target_bytes,omitzero"`
	Indexes     []index.Kind          `json:"indexes,omitempty"`
}

// Pack prepares a task of a table for another process.
func (t Task) Pack(table *tables.Table) (packed PackedTask, err error) {
	packed = PackedTask{Kind: t.Kind, Rows: map[string]packedRows{}, TargetBytes: t.TargetBytes, Indexes: t.Indexes, Arrange: t.Arrange}
	for path, rows := range t.Rows {
		if packed.Rows[path], err = packRows(rows); err != nil {
			return packed, err
		}
	}
	if packed.Files, err = table.PackFiles(t.Files); err != nil {
		return packed, err
	}
	if packed.Searched, err = table.PackFiles(t.Searched); err != nil {
		return packed, err
	}
	packed.Equality, err = table.PackFiles(t.Equality)
	return packed, err
}

// Unpack reverses Pack.
func (p PackedTask) Unpack(table *tables.Table) (task Task, err error) {
	task = Task{Kind: p.Kind, Rows: tables.Positions{}, TargetBytes: p.TargetBytes, Indexes: p.Indexes, Arrange: p.Arrange}
	for path, rows := range p.Rows {
		if task.Rows[path], err = rows.unpack(); err != nil {
			return task, err
		}
	}
	if task.Files, err = table.UnpackFiles(p.Files); err != nil {
		return task, err
	}
	if task.Searched, err = table.UnpackFiles(p.Searched); err != nil {
		return task, err
	}
	task.Equality, err = table.UnpackFiles(p.Equality)
	return task, err
}

// packedRows is a serialized 64-bit Roaring bitmap, or empty for no rows.
type packedRows []byte

func packRows(rows *roaring64.Bitmap) (packedRows, error) {
	if rows == nil {
		return nil, nil
	}
	packed, err := rows.ToBytes()
	if err != nil {
		return nil, fmt.Errorf("encode a set of rows: %w", err)
	}
	return packed, nil
}

func (p packedRows) unpack() (*roaring64.Bitmap, error) {
	rows := roaring64.New()
	if len(p) == 0 {
		return rows, nil
	}
	if err := rows.UnmarshalBinary(p); err != nil {
		return nil, fmt.Errorf("decode a set of rows: %w", err)
	}
	return rows, nil
}
